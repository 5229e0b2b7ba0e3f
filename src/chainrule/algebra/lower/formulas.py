"""One walk over a written formula, which gives its index form and settles what each sign means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from chainrule.algebra.lower.origins import FROM_ZERO, Axis, axis_of, origin_of, origins_of
from chainrule.algebra.lower.tensors import REDUCTIONS, TensorCall, reduced
from chainrule.algebra.lower.values import Arrays, Scope, Value
from chainrule.algebra.normal import same, tidy
from chainrule.algebra.shapes import is_size
from chainrule.core.errors import Source
from chainrule.core.expr import ONE, ZERO, E, Expr, as_number, call, mul, node, sym, walk
from chainrule.core.indices import index, renumber, size_of, substitute
from chainrule.core.system import NO_SOURCE, Equation
from chainrule.printing.text import brief, shape_text, to_text


class Lowering(Arrays):
    def __init__(
        self, scope: Scope, source: Source = NO_SOURCE, equation: str = "", latex: bool = False
    ) -> None:
        super().__init__(source, equation)
        self.scope, self.latex = scope, latex
        self.local: dict[str, Value] = {}  # indices, and the parameters of a user's function
        self.calling: list[str] = []
        self.calls: dict[object, Value] = {}
        self.origin = 0  # what indices count from
        self.origins: dict[Axis, int] = {}
        self.bounded: set[str] = set()  # the indices in scope that have bounds

    def equation_for(self, name: str, subscripts: Sequence[Expr], written: Expr) -> Equation:
        """`name[subscripts] = written`, where a subscript is an index's name or a range."""
        self.origin, self.origins = origin_of(written), origins_of(written, subscripts)
        with self.indices(subscripts, written) as indices:
            value = self.value(written)
        if indices and value.axes:
            raise self.error(
                written,
                f"the left side has indices, so the right side must be one entry, but {value.described()}.",
                "Give every array on the right its subscripts.",
            )
        old = (*indices, *value.axes)
        new = tuple(index(place, size_of(idx)) for place, idx in enumerate(old))
        body = renumber(substitute(value.body, dict(zip(old, new, strict=True))), new)
        return Equation(name, new, body, value.written, sym(name, *subscripts), source=self.source)

    def value(self, e: Expr) -> Value:
        value: Value = getattr(self, "_" + e.op, self._entrywise)(e)
        if e in self.source.spans:
            self.source.spans.setdefault(value.body, self.source.spans[e])
        return value

    def _entrywise(self, e: Expr) -> Value:
        values = [self.value(arg) for arg in e.args]
        return self.combined(e, self.with_labels_aligned(values) if e.op == "cmp" else values)

    def with_labels_aligned(self, values: list[Value]) -> list[Value]:
        """Labels count from 0. Compared with an index that counts from 1, the first class is 1 too."""
        counts_from_one = any(
            v.written.data in self.local and v.body.op == "add" and v.body.free for v in values
        )
        labels = [self.scope.variables.get(v.body.data) if v.body.op == "sym" else None for v in values]
        return [
            value._replace(body=value.body + 1) if counts_from_one and label and label.classes else value
            for value, label in zip(values, labels, strict=True)
        ]

    def combined(self, e: Expr, values: Sequence[Value]) -> Value:
        axes, bodies = self.broadcast(values, e)
        row = len(axes) == 1 and all(value.row for value in values if value.axes)
        return Value(axes, e.with_args(bodies), e.with_args([value.written for value in values]), row)

    def _group(self, e: Expr) -> Value:
        value = self.value(e.args[0])
        return value._replace(written=e.with_args([value.written]))

    def _call(self, e: Expr) -> Value:
        value = self._entrywise(e)
        if e.data == "|" and value.rank == 2 and same(*value.shape):
            raise self.error(e, "|...| of a square matrix is ambiguous.", "Write det(...) or abs(...).")
        return value

    def _sym(self, e: Expr) -> Value:
        name = e.data
        variable = self.scope.variables.get(name)
        if name in self.local:
            value = self.local[name]._replace(written=sym(name))
        elif name in self.scope.sizes:
            value = Value((), node("size", name), node("size", name))
        else:
            axes = self.new_axes(variable.shape) if variable else ()
            value = Value(axes, sym(name, *axes), sym(name))
        return self.subscripted(value, e.args, e)._replace(written=e) if e.args else value

    def _pick(self, e: Expr) -> Value:
        value = self.value(e.args[0])
        return self.subscripted(value, e.args[1:], e)._replace(
            written=e.with_args((value.written, *e.args[1:]))
        )

    def subscripted(self, value: Value, subscripts: Sequence[Expr], e: Expr) -> Value:
        if len(subscripts) > value.rank:
            raise self.error(
                e,
                f"{value.described()}, but has {len(subscripts)} subscript(s) here.",
                "Declare its shape, or multiply with * if a product is meant.",
            )
        lowered = [
            self.subscript(e, place, part, value.shape[place]) for place, part in enumerate(subscripts)
        ]
        # A vector of labels picks a row for each label, as in NumPy.
        if any(part.axes for part in lowered[1:]):
            raise self.error(e, "only the first subscript may be a whole array.", "Write P[i,t[i]].")
        rest = self.new_axes(value.shape[len(subscripts) :])
        return Value(lowered[0].axes + rest, value.at([*(part.body for part in lowered), *rest]), e)

    def origin_for(self, entry: Expr, place: int, subscript: Expr) -> int:
        array = self.scope.variables.get(entry.data)
        if (array and array.from_zero) or entry.data == FROM_ZERO:
            return 0 if not subscript.names or subscript.names & self.bounded else self.origin
        if subscript.names and subscript.names.isdisjoint(self.bounded):
            return self.origin
        return self.origins.get(axis_of(entry, place), self.origin)

    def subscript(self, whole: Expr, place: int, written: Expr, size: Expr) -> Value:
        value, origin = self.value(written), self.origin_for(whole, place, written)
        body = tidy(value.body - origin if origin and value.body.op != "sym" else value.body)
        for part in walk(body):
            label = self.scope.variables.get(part.data) if part.op == "sym" else None
            if part.op == "sym" and (label is None or label.classes is None):
                raise self.error(
                    whole,
                    f"{part.data} is used as a subscript, but is neither an index here nor an integer input.",
                    f"Put {part.data} on the left side, sum over it, or declare labels: input t[n] in K.",
                )
            if part is body and label and label.classes and not same(label.classes, size):
                raise self.error(
                    whole,
                    f"{part.data} counts up to {to_text(label.classes)}, but this axis has size "
                    f"{to_text(size)}.",
                    f"Declare it with: in {to_text(size)}",
                )
            whole_number = part.op != "num" or part.data.denominator == 1
            if part.op not in ("idx", "sym", "size", "num", "add", "mul", "neg") or not whole_number:
                raise self.error(
                    whole,
                    "a subscript must be a sum of whole multiples, as 2*i + k is, or a label: t[i].",
                    "For groups, give the array an axis for them. For any other pattern, pass it as labels.",
                )
        fixed, most = as_number(body), as_number(size)
        if fixed is not None and (fixed < 0 or (most is not None and fixed >= most)):
            raise self.error(
                whole,
                f"the subscript {brief(written)} is outside an axis of size {to_text(size)}.",
                f"Subscripts start at {origin} here, and never wrap around.",
            )
        return value._replace(body=body)

    @contextmanager
    def indices(self, specs: Sequence[Expr], body: Expr) -> Iterator[list[Expr]]:
        """Bring indices into scope. A spec is a name, `name:size`, or a name with two bounds."""
        outer, bounded, made = dict(self.local), self.bounded, list[Expr]()
        for spec in specs:
            named = spec.args[0] if spec.op == "range" else spec
            if named.op != "sym" or named.args or self.local.get(named.data) is not outer.get(named.data):
                raise self.error(
                    spec, f"{brief(spec)} cannot be an index here.", "Use a new letter, such as j."
                )
            self.check_not_a_size(named, body)
            first, size = self.extent(spec, named, body)
            (idx,) = self.new_axes([size])
            self.local[named.data] = Value((), idx if first is ZERO else idx + first, named)
            self.bounded = self.bounded - {named.data} | ({named.data} if spec.data == "bounds" else set())
            made.append(idx)
        yield made
        self.local, self.bounded = outer, bounded

    def check_not_a_size(self, named: Expr, body: Expr) -> None:
        def used_as_number(e: Expr) -> bool:
            arguments = e.args[:1] if e.op in ("pick", "tensor") else () if e.op in ("sym", "cmp") else e.args
            return e is named or any(map(used_as_number, arguments))

        if (named.data in self.scope.sizes or named.data in self.scope.variables) and used_as_number(body):
            raise self.error(
                named, f"{named.data} is both an index and a name of its own.", "Rename the index."
            )

    def extent(self, spec: Expr, named: Expr, body: Expr) -> tuple[Expr, Expr]:
        """An index's first value, and how many it takes."""
        if spec.op == "range":
            ends = [self.value(end).body for end in spec.args[1:]]
            first = tidy(ends[0]) if spec.data == "bounds" else ZERO
            size = tidy(ends[1] - first + 1 if spec.data == "bounds" else ends[0])
            count = as_number(size)
            if not is_size(size) or (count is not None and (count < 1 or count.denominator != 1)):
                raise self.error(
                    spec,
                    f"the range of {named.data} must be made of sizes and whole numbers, and not be empty.",
                    "For a bound that is another index, sum over all and mask: where(j <= i, ..., 0).",
                )
            return first, size
        sizes = self.axes_subscripted(named, body) or self.sizes_of_partners(named, body)
        if not sizes or not all(same(size, sizes[0]) for size in sizes):
            found = (
                f"axes of sizes {shape_text(tuple(dict.fromkeys(sizes)))}" if sizes else "no axis on its own"
            )
            raise self.error(
                named,
                f"the range of the index {named.data} is not clear: it subscripts {found}.",
                f"Check the subscripts, or give its range, as in {named.data}:n.",
            )
        return (ONE if self.origin else ZERO), sizes[0]

    def axes_subscripted(self, named: Expr, e: Expr) -> list[Expr]:
        if named.data not in e.names:
            return []
        if e.op in ("tensor", "over") and any(named in (s, *s.args[:1]) for s in self.index_specs(e)):
            return []
        shape: Sequence[Expr] = ()
        if e.op == "pick" and named in e.args[1:]:
            shape = (ZERO, *self.value(e.args[0]).shape)
        elif e.op == "sym" and named in e.args:
            shape = self._sym(sym(e.data)).shape
            if len(shape) < len(e.args):
                self._sym(e)
        found = [size for arg, size in zip(e.args, shape, strict=False) if arg is named]
        return found + [size for arg in e.args for size in self.axes_subscripted(named, arg)]

    def sizes_of_partners(self, named: Expr, body: Expr) -> list[Expr]:
        """In kronecker(t[i], j), j runs through the classes of t; in i <= j, as far as i."""
        found: list[Expr] = []
        entries = [part for part in walk(body) if part.op == "sym" and part.args]
        for part in walk(body):
            is_pair = (part.data == "kronecker" or part.op == "cmp") and named in part.args
            for other in part.args if is_pair else ():
                label = self.scope.variables.get(other.data) if other.op == "sym" else None
                if label and label.classes:
                    found.append(label.classes)
                elif other.op == "sym" and other is not named:
                    found += [size for entry in entries for size in self.axes_subscripted(other, entry)]
        return found

    def index_specs(self, e: Expr) -> Sequence[Expr]:
        """The indices that a reduction runs over; none if its arguments are axes or values."""
        if e.op == "over":
            return e.args[1:]
        if e.data not in (*REDUCTIONS, "array") or len(e.args) < 2:
            return ()
        subscripts = [
            s
            for part in walk(e.args[0])
            if part.op in ("sym", "pick")
            for s in part.args[part.op == "pick" :]
        ]
        subscripts += [arg for part in walk(e.args[0]) if part.data == "kronecker" for arg in part.args]
        used = frozenset().union(*[subscript.names for subscript in subscripts])

        def is_index(spec: Expr) -> bool:
            return spec.op == "range" or (spec.op == "sym" and not spec.args and spec.data in used)

        return e.args[1:] if all(map(is_index, e.args[1:])) else ()

    def _over(self, e: Expr) -> Value:
        specs = self.index_specs(e)
        with self.indices(specs, e.args[0]) as over:
            value = self.value(e.args[0])
        written = node("over", e.data, (value.written, *specs))
        if e.data == "array":
            return Value((*over, *value.axes), value.body, written)
        return Value(value.axes, reduced(self, e.data, value.body, over), written)

    def _tensor(self, e: Expr) -> Value:
        if self.index_specs(e):
            return self._over(e)
        values = [self.value(arg) for arg in e.args]
        if e.data in ("max", "min") and len(values) > 1:
            is_axis = [
                v.body.op == "axis" or any(v.body is s and s.op != "num" for s in values[0].shape)
                for v in values[1:]
            ]
            if not all(is_axis):
                if any(value.body.op == "axis" for value in values):
                    raise self.error(e, f"{e.data} takes either axes or further values, not both.")
                return self.combined(node("call", e.data, e.args), values)
        if e.data == "logsumexp" and len(values) > 1 and not values[0].axes:
            spelled = call("ln", node("add", None, tuple(call("exp", arg) for arg in e.args)))
            return self.value(spelled)._replace(written=e)
        return TensorCall(
            self, e, self.with_labels_aligned(values) if e.data == "kronecker" else values
        ).result()

    def _transpose(self, e: Expr) -> Value:
        return self.transpose(self.value(e.args[0]), e)

    def _pow(self, e: Expr) -> Value:
        base, exponent = map(self.value, e.args)
        square = base.rank == 2 and same(*base.shape)
        if base.rank == 2 and as_number(exponent.body) == -1 and not e.data:
            return TensorCall(self, node("tensor", "inv", e.args[:1]), [base]).result()
        if square and self.latex and not e.data:
            raise self.error(
                e,
                f"{base.described()}, so its power is ambiguous.",
                r"Write A A for the matrix product, or A^{\odot 2} for each entry's power.",
            )
        value = self.combined(node("pow", "⊙" if square else None, e.args), [base, exponent])
        first, second = value.body.args
        return value._replace(body=call("e^", second) if first is E else first**second)

    def _matmul(self, e: Expr) -> Value:
        return self._mul(node("mul", ("@",) * (len(e.args) - 1), e.args))

    def _mul(self, e: Expr) -> Value:
        values = [self.value(arg) for arg in e.args]
        if not isinstance(e.data, tuple) or not (any(value.axes for value in values) or "@" in e.data):
            return self.entrywise_product(values, e)
        # Juxtaposition binds first: r ⊙ U h is r ⊙ (U h).
        runs, signs = [values[0]], []
        for sign, value in zip(e.data, values[1:], strict=True):
            if sign == " ":
                runs[-1] = self.side_by_side(runs[-1], value, e)
            else:
                runs.append(value)
                signs.append(sign)
        result = runs[0]
        for sign, value in zip(signs, runs[1:], strict=True):
            if sign == "@" or (sign == "·" and result.rank == value.rank == 1):
                result = self.matmul(result, value if sign == "@" else value._replace(row=False), e)
            elif sign in "·×" and result.axes and value.axes:
                raise self.ambiguous_product(result, value, e)
            else:
                result = self.entrywise_product([result, value], e)
        return result

    def ambiguous_product(self, left: Value, right: Value, e: Expr) -> Exception:
        return self.error(
            e,
            f"{left.described()} and {right.described()}, so this product is ambiguous.",
            "Write @ for the matrix or inner product, and * or ⊙ for the product entry by entry.",
        )

    def side_by_side(self, left: Value, right: Value, e: Expr) -> Value:
        if left.rank == right.rank == 1 and not left.row:
            if right.row:
                plain = right.written.args[0] if right.written.op == "transpose" else right.written
                return self.outer(left, right, node("tensor", "outer", (left.written, plain)))
            if left.written.op == right.written.op == "sym":
                raise self.ambiguous_product(left, right, e)
        elif left.axes and right.axes:
            return self.matmul(left, right, e)
        return self.entrywise_product([left, right], e)

    def entrywise_product(self, values: Sequence[Value], e: Expr) -> Value:
        axes, bodies = self.broadcast(values, e)
        arrays = [value for value in values if value.axes]
        kind = "⊙" if len(arrays) > 1 else "scale" if arrays and values[-1].axes else None
        parts = [value.written for value in values]
        if (
            len(values) == 2
            and parts[0].op == "mul"
            and parts[0].data in (kind, None)
            and e.args[0] is not parts[0]
        ):
            parts[:1] = parts[0].args
        return Value(
            axes, mul(*bodies), node("mul", kind, tuple(parts)), len(axes) == 1 and all(a.row for a in arrays)
        )

    def _apply(self, e: Expr) -> Value:
        function = self.scope.functions[e.data]
        if len(e.args) != len(function.parameters):
            raise self.error(
                e,
                f"{e.data} takes {len(function.parameters)} argument(s), not {len(e.args)}.",
                f"It is defined as {to_text(function.left)}.",
            )
        if e.data in self.calling:
            raise self.error(e, f"{e.data} is defined through itself.", "A function cannot call itself.")
        values = [self.value(arg) for arg in e.args]
        key = (e.data, *[value[:2] for value in values])
        if key not in self.calls:
            outer = self.local, self.source, self.origin, self.origins
            self.origin, self.origins = origin_of(function.body), origins_of(function.body)
            self.local, self.source = dict(zip(function.parameters, values, strict=True)), function.source
            self.calling.append(e.data)
            self.calls[key] = self.value(function.body)
            self.calling.pop()
            self.local, self.source, self.origin, self.origins = outer
        return self.calls[key]._replace(written=e.with_args([value.written for value in values]))

    def _diff(self, e: Expr) -> Value:
        formula, variable = map(self.value, e.args)
        if variable.body.op != "sym":
            raise self.error(e, f"{brief(variable.written)} is not a variable to differentiate by.")
        written = e.with_args([formula.written, variable.written])
        return Value(formula.axes + variable.axes, e.with_args([formula.body, variable.body]), written)

    def _range(self, e: Expr) -> Value:
        raise self.error(e, "a range stands only on the left side, or as the index of a reduction.")

    def _dots(self, e: Expr) -> Value:
        raise self.error(
            e, "these dots follow no regular pattern.", r"Write a sum, such as x_1 + \dots + x_n."
        )
