"""Names, their subscripts, and the ranges of the indices in those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from chainrule.algebra.lower.origins import FROM_ZERO, Axis, axis_of
from chainrule.algebra.lower.products import Products
from chainrule.algebra.lower.tensors import REDUCTIONS
from chainrule.algebra.lower.values import Scope, Value
from chainrule.algebra.normal import same, tidy
from chainrule.algebra.shapes import is_size
from chainrule.core.errors import Source
from chainrule.core.expr import ONE, ZERO, Expr, as_number, node, sym, walk
from chainrule.core.system import NO_SOURCE
from chainrule.printing.text import brief, shape_text, to_text


class Indexing(Products):
    def __init__(self, scope: Scope, source: Source = NO_SOURCE, equation: str = "") -> None:
        super().__init__(source, equation)
        self.scope = scope
        self.local: dict[str, Value] = {}  # indices, and the parameters of a user's function
        self.origin = 0  # what indices count from
        self.origins: dict[Axis, int] = {}
        self.bounded: set[str] = set()  # the indices in scope that have bounds

    def value(self, e: Expr) -> Value:
        raise NotImplementedError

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
