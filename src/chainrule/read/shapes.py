"""Shapes for the names that nobody declared, from the notation and the values."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import islice, pairwise

from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError, listed
from chainrule.ir.expr import (
    ONE,
    Expr,
    add,
    as_number,
    calls,
    has,
    node,
    num,
    replace,
    rewrite,
    sym,
    walk,
)
from chainrule.ir.indices import Shape
from chainrule.ir.names import GREEK, Name, canonical, parse_name
from chainrule.ir.system import Definition, Variable, sizes_in
from chainrule.lowering import Scope
from chainrule.lowering.values import OPEN_SIZE
from chainrule.printing.text import brief, shape_text
from chainrule.read.inference import infer_shapes, size_names_in, spare_sizes
from chainrule.read.ranks import Reading, least_odd
from chainrule.read.sizes import Ties
from chainrule.read.statements import Statement
from chainrule.read.subscripts import index_names, labels_in, numbered_entries
from chainrule.read.vocabulary import Vocabulary

_MOST_NAMES, _MOST_READINGS = 60, 40
_OF_MATRICES = frozenset(
    ("norm", "tr", "det", "logdet", "inv", "solve", "dot", "inner", "outer", "diag", "eye")
)
_USUALLY_SCALARS = frozenset(
    (*"cknmt", "alpha", "gamma", "epsilon", "eta", "lambda", "lr", "rho", "sigma", "tau")
)
_NABLA = re.compile(r"∇|\\nabla")
_DECLARE = 'Declare the shapes, as in --given "X[n,d], w[d]", or with input and param in a model.'


def take_shapes(
    statements: Sequence[Statement],
    vocabulary: Vocabulary,
    known: Mapping[str, Variable],
    valued: Mapping[str, tuple[int, ...]] | None = None,
    by: Collection[str] = (),
    functions: Mapping[str, Definition] | None = None,
) -> dict[str, Shape]:
    """The shape of each array in some statements that is not `known` and that none of them defines.

    Each statement needs only those before it, was parsed with `tensors`, and has had `resolve_subscripts`.
    Its right side may be a CHAIN, and is rewritten where shapes settle a meaning, as for I and x_1. `valued`
    has the shapes of values, and `by` what is differentiated by. Two readings that differ are refused.
    """
    return _Inference(statements, vocabulary, known, valued or {}, by, functions or {}).shapes()


def has_matrix_notation(e: Expr, vocabulary: Vocabulary) -> bool:
    stems = {parse_name(name)[:2] for name in vocabulary.bold}
    return any(parse_name(name)[:2] in stems for name in e.names if stems) or any(
        map(_is_matrix_notation, walk(e))
    )


def needs_shapes(e: Expr, undeclared: Collection[str]) -> bool:
    """Whether a formula whose arrays are all declared has an I, an x_1 or a vector of ones to settle."""
    names = [name for name in e.names if name in undeclared]
    return any(_is_identity(name) or parse_name(name).sub[:1].isdigit() for name in names) or has(
        e, ops.SIZE, ops.FN
    )


def _is_matrix_notation(e: Expr) -> bool:
    if e.op is ops.TENSOR:
        return e.name in _OF_MATRICES or OPEN_SIZE in e.args
    pairs = zip(e.signs, pairwise(e.args), strict=False)
    return e.op is ops.TRANSPOSE or any(
        sign == "@" or (sign == " " and _is_inverse(a) and b.names) for sign, (a, b) in pairs
    )


def has_inverse_in_front(e: Expr) -> bool:
    """As in A^-1 b, of a formula whose products have not kept their signs."""
    products = [part for part in walk(e) if part.op is ops.MUL] if has(e, ops.POW) and e.size < 2000 else []
    return any(_is_inverse(factor) for part in products for factor in part.args[:-1])


def _is_capital(name: str) -> bool:
    return parse_name(name).stem[:1].isupper() and parse_name(name).is_letter


def _is_inverse(e: Expr) -> bool:
    return e.op is ops.POW and as_number(e.args[1]) == -1 and any(map(_is_capital, e.args[0].names))


def _is_like_a_loss(e: Expr) -> bool:
    is_named_so = "#" in e.name or e.name[:1].isupper() or parse_name(e.name).stem in ("l", "ell")
    return e.op is ops.FN and (len(e.args) > 1 or is_named_so)


def may_be_of_a_matrix(e: Expr) -> Expr | None:
    """A part that a book writes alike for a number and for a matrix: |S|, or S^{-1}."""
    found = (part for part in walk(e) if _is_inverse(part) or (part.op is ops.CALL and part.name == "|"))
    return next(
        (
            part
            for part in found
            if part.args[0].op is ops.SYM and not part.args[0].args and _is_capital(part.args[0].name)
        ),
        None,
    )


class _Inference:
    def __init__(
        self,
        statements: Sequence[Statement],
        vocabulary: Vocabulary,
        known: Mapping[str, Variable],
        valued: Mapping[str, tuple[int, ...]],
        by: Collection[str],
        functions: Mapping[str, Definition],
    ) -> None:
        self.statements, self.vocabulary, self.known, self.by, self.functions = (
            statements,
            vocabulary,
            known,
            by,
            functions,
        )
        self.valued = {
            vocabulary.spelling(name): shape
            for name, shape in valued.items()
            if vocabulary.spelling(name) not in known
        }
        self.lefts = [s.left if s.left is not None and s.left.op is ops.SYM else None for s in statements]
        self.rights = [self.with_calls_opened(s.right) for s in statements]
        self.whole = add(*self.rights)
        self.defined = {
            left.name
            for left, right in zip(self.lefts, self.rights, strict=True)
            if left and left.name not in right.names
        }
        self.sizes = sizes_in(*[size for v in known.values() for size in (*v.shape, v.classes) if size])
        for left, right in zip(self.lefts, self.rights, strict=True):
            self.sizes += size_names_in(right, *(left.args if left else ()))
        parts = list(walk(self.whole, *filter(None, self.lefts)))
        self.sizes += [
            a.name for p in parts if p.name in ("eye", "ones", "zeros") for a in p.args if a.op is ops.SYM
        ]
        self.uses: dict[str, list[Expr]] = {}
        for part in parts:
            if part.op is ops.SYM:
                self.uses.setdefault(part.name, []).append(part)
        indices = {idx.name for idx in index_names(self.whole)}
        indices |= {spec.args[0].name for spec in parts if spec.op is ops.RANGE}
        self.fixed = {name: len(v.shape) for name, v in known.items()} | {
            name: len(shape) for name, shape in self.valued.items()
        }
        self.open = [
            name
            for name in self.uses
            if name not in self.fixed and name not in indices and name not in self.sizes
        ]
        self.is_gradient = any(_NABLA.search(statement.source.text) for statement in statements)
        self.is_declared = any(v.shape for v in known.values())
        self.is_bold = bool(vocabulary.bold) and not any("\\vec" in s.source.text for s in statements)

    def with_calls_opened(self, e: Expr, depth: int = 4) -> Expr:
        def rule(part: Expr) -> Expr:
            function = self.functions.get(part.name) if part.op is ops.APPLY else None
            if function is None or len(part.args) != len(function.parameters) or part.size > 200:
                return part
            body = self.with_calls_opened(function.body, depth - 1)
            return replace(body, dict(zip(map(sym, function.parameters), part.args, strict=True)))

        return rewrite(e, rule) if depth and ops.APPLY in e.kinds else e

    def subscripts_of(self, name: str) -> int:
        return max(len(use.args) for use in self.uses[name])

    def shapes(self) -> dict[str, Shape]:
        plain = {name: self.subscripts_of(name) for name in self.open}
        if not self.needs_a_search():
            self.refuse_a_possible_matrix(plain)
            return self.sized(plain, self.statements)
        choices = {name: self.choices(name) for name in self.open}
        choices |= {
            f"{call.name}()": self.ways_to_apply(call) for call in walk(self.whole) if call.op is ops.FN
        }
        readings = list(islice(least_odd(choices, self.oddness), _MOST_READINGS))
        if not readings:
            raise ChainruleError("The shapes of these names cannot be told from the formula.", _DECLARE)
        different = {self.meaning(reading): reading for reading in reversed(readings)}
        if len(different) > 1:
            raise self.ambiguous(sorted(different.values(), key=readings.index)[:3])
        self.refuse_stars(readings[0])
        return self.sized(readings[0], self.statements)

    def needs_a_search(self) -> bool:
        names = set(self.open) - self.defined
        if (
            any(self.fixed.values())
            and len(names) < _MOST_NAMES
            and any(map(_is_like_a_loss, walk(self.whole)))
        ):
            return True
        if not (names or has(self.whole, ops.FN)) or (len(names) > _MOST_NAMES and self.is_declared):
            return False
        has_arrays = any(self.fixed.values())
        if has_matrix_notation(self.whole, self.vocabulary) or (has_arrays and any(map(_is_identity, names))):
            return True
        parts = list(walk(self.whole))
        # In A x, a matrix is followed by what it multiplies. Under ∇, a capital is one.

        for part in parts:
            for sign, (a, b) in zip(part.signs, pairwise(part.args), strict=False):
                is_matrix = (
                    self.fixed.get(a.name, 2 * (self.is_gradient and a.op is ops.SYM and _is_capital(a.name)))
                    == 2
                )
                if (
                    sign == " "
                    and is_matrix
                    and not a.args
                    and b.name in names
                    and (b.name in self.by or a.name in self.fixed)
                ):
                    return True
        if self.is_declared:
            return False
        has_matrices = any(len(shape) > 1 for shape in self.valued.values())
        is_reduced = any(p.op is ops.TENSOR and len(p.args) == 1 and p.name != "list" for p in parts)
        return has_matrices or is_reduced or (has_arrays and any("·" in part.signs for part in parts))

    def choices(self, name: str) -> dict[int, int]:
        """Each rank that a name may have, with how odd that is for its letter."""
        count, parts = self.subscripts_of(name), parse_name(name)
        if name in self.defined:
            return dict.fromkeys(range(count, 3), 0) or {count: 0}
        if _is_identity(name) and not count:
            if any(part.op is ops.POW and part.args[0] is sym(name) for part in walk(self.whole)):
                return {0: 0}
            return {0: 3, 2: 0}
        if any(use in self.bold for use in self.uses[name]):
            costs = (0, 0, 0)
        elif count:
            costs = (0, 1, 1 if _is_capital(name) else 8)
        elif _is_capital(name):
            costs = (
                (3, 3, 0)
                if has_matrix_notation(self.whole, self.vocabulary) or len(self.open) > 1
                else (3, 0, 1)
            )
        elif name in self.broadcast:
            costs = (0, 6, 12)
        else:
            costs = (0, 3 if parts.stem in _USUALLY_SCALARS else 0, 9)
        return {count + extra: cost for extra, cost in enumerate(costs)}

    def ways_to_apply(self, call: Expr) -> dict[int, int]:
        """How odd it is for an unspecified function to make one number of arrays, and to go entry by entry."""
        if _is_like_a_loss(call):
            return {0: 0, 1: 1}
        return {0: 1 if self.is_gradient or (call.name == "f" and not self.is_declared) else 3, 1: 0}

    @cached_property
    def bold(self) -> dict[Expr, int]:
        """The rank of each name or entry that is set in bold."""
        typed = [parse_name(name) for name in self.vocabulary.bold]
        forms = {(name.spelled(), 0) for name in typed}
        forms |= {(name._replace(sub="").spelled(), name.sub.count(",") + 1) for name in typed if name.sub}
        forms |= {(name._replace(sup="").spelled(), 1) for name in typed if name.sup}
        uses = [
            use
            for each in self.uses.values()
            for use in each
            if (canonical(use.name), len(use.args)) in forms
        ]
        return {use: 2 if _is_capital(use.name) else 1 for use in uses}

    @cached_property
    def broadcast(self) -> frozenset[str]:
        """Where the arrays are declared or bold, other small letters are scalars if they can be."""

        def is_plain(name: str) -> bool:
            parts = parse_name(name)
            if (
                any(use in self.bold or use.args for use in self.uses[name])
                or _is_capital(name)
                or name in self.defined
            ):
                return False
            if self.is_declared:  # but x_0 is of a kind with x
                return not (
                    parts.sub and canonical(parts._replace(sub="").spelled()) in self.vocabulary.shaped
                )
            return self.is_bold and parts.stem not in GREEK

        return frozenset(
            [*filter(is_plain, self.open), *self.sizes, *[n for n, rank in self.fixed.items() if not rank]]
        )

    def reading(self, ranks: Mapping[str, Collection[int]]) -> Reading:
        fixed = {name: (rank,) for name, rank in self.fixed.items()}
        return Reading({**fixed, **ranks}, self.bold, self.broadcast, any(s.latex for s in self.statements))

    def oddness(self, ranks: Mapping[str, Collection[int]]) -> int:
        return self.reading(ranks).oddness(list(zip(self.lefts, self.rights, strict=True)), 2)

    def meaning(self, ranks: Mapping[str, int]) -> tuple[int, ...]:
        """Two readings give one result if they agree on the ranks of all factors and variables."""
        reading = self.reading({name: (rank,) for name, rank in ranks.items()})
        operands = [arg for part in walk(self.whole) if part.op in (ops.MUL, ops.TENSOR) for arg in part.args]
        return tuple(map(reading.rank, [*operands, *self.rights, *map(sym, self.by)]))

    def ambiguous(self, readings: list[dict[str, int]], part: Expr | None = None) -> ChainruleError:
        names = [name for name in self.open if name not in self.defined]
        differing = [name for name in names if len({reading[name] for reading in readings}) > 1]
        options = []
        for reading in readings:
            shapes = {name: v.shape for name, v in self.known.items()} | self.sized(
                reading, [copy(s) for s in self.statements]
            )
            declared = [
                name + (shape_text(shapes[name]) if shapes.get(name) else "")
                for name in dict.fromkeys([*self.known, *names])
                if not (_is_identity(name) and reading.get(name))
            ]
            options.append(f'--given "{", ".join(declared)}"')
        where = next(
            (s.source for s in self.statements if differing[0] in s.right.names), self.statements[0].source
        )
        return ChainruleError(
            f"The shape of {listed(differing)} can be read in more than one way, and the results differ.",
            f"Add {' or '.join(options)}. In a model, declare them so with input or param.",
            where.place_of(part or sym(differing[0])),
        )

    def refuse_a_possible_matrix(self, plain: dict[str, int]) -> None:
        part = may_be_of_a_matrix(add(*[s.right for s in self.statements if s.latex]))
        if part is not None and part.args[0].name in plain.keys() - self.defined and not self.is_declared:
            choices = {name: self.choices(name) for name in self.open} | {part.args[0].name: {2: 0}}
            raise self.ambiguous(
                [next(least_odd(choices, self.oddness), plain | {part.args[0].name: 2}), plain], part
            )

    def refuse_stars(self, ranks: dict[str, int]) -> None:
        """* goes entry by entry, but those who write A*x beside a norm or a transpose may mean A x."""
        reading = self.reading({name: (rank,) for name, rank in ranks.items()})
        inferred = {name for name, rank in ranks.items() if rank and name not in self.defined}
        for statement in self.statements:
            for part in walk(statement.right) if "*" in statement.source.text else ():
                pairs = [
                    pair for sign, pair in zip(part.signs, pairwise(part.args), strict=False) if sign == "*"
                ]
                for left, right in pairs:
                    is_plain = all(reading.rank(e) == 1 and e.op is not ops.TRANSPOSE for e in (left, right))
                    if reading.rank(left) and reading.rank(right) and not is_plain and inferred & part.names:
                        a, b = brief(left), brief(right)
                        raise ChainruleError(
                            f"{a}*{b} may be a matrix product or a product entry by entry.",
                            f"Write {a} @ {b} or {a} ⊙ {b}.",
                            statement.source.place_of(part),
                        )

    def settled(self, ranks: Mapping[str, int], e: Expr) -> Expr:
        """A part whose meaning the ranks decide: l(o, y) as one number, and the bars of a bold vector as its length."""
        if e.op is ops.FN and not ranks.get(e.name + "()", 1) and e.args[0].name != ops.WHOLE:
            return e.with_args([node(ops.GROUP, (arg,), ops.WHOLE) for arg in e.args])
        if e.op is ops.CALL and e.name == "|":
            reading = self.reading({name: (rank,) for name, rank in ranks.items()})
            if reading.has_bold(e) and reading.rank(e.args[0]) == 1:
                return node(ops.TENSOR, e.args, "norm")
        return e

    def sized(self, ranks: Mapping[str, int], statements: Sequence[Statement]) -> dict[str, Shape]:
        """The shapes of a reading. Products and sums tie their sizes together."""
        ties, all_ranks = Ties(), {name: rank for name, rank in {**self.fixed, **ranks}.items() if rank}
        identities = {
            name: _identity(name)
            for name, rank in ranks.items()
            if rank == 2 and _is_identity(name) and not self.subscripts_of(name)
        }
        shapes = {name: v.shape for name, v in self.known.items()}
        in_use = {name: rank for name, rank in all_ranks.items() if name in self.uses or name in self.known}
        for statement, left in zip(statements, self.lefts, strict=True):
            right = numbered_entries(statement.right, in_use, self.vocabulary)
            right = (
                rewrite(right, partial(self.settled, ranks))
                if has(right, ops.FN) or calls(right, "|")
                else right
            )
            statement.right = ties.opened(
                replace(right, {sym(name): eye for name, eye in identities.items()}) if identities else right
            )
            shapes |= infer_shapes(statement.right, left.args if left else (), shapes, ties)
        for name in (
            self.uses.keys() & all_ranks.keys() - self.known.keys() - identities.keys() - self.defined
        ):
            lengths = self.valued.get(name, (0,) * all_ranks[name])
            own = [ties.of_length(length) if length else next(ties) for length in lengths]
            for size, length in zip(shapes.get(name, ()), own, strict=False):
                ties.tie(length, size) if length is not ONE else None
            shapes[name] = (*shapes.get(name, ()), *own[len(shapes.get(name, ())) :])
        found = {
            name: shapes[name]
            for name in self.uses
            if name in shapes and name not in self.known and name not in self.defined
        }
        sizes = self.sizes
        if ties.count:
            variables = {**self.known, **{name: Variable(name, shape=shape) for name, shape in found.items()}}
            labels = {
                p.name: Variable(p.name, shape=found.get(p.name, ()), classes=next(ties))
                for p in labels_in(self.whole)
                if p.name not in self.known
            }
            ties.find(
                statements, variables | labels, Scope(sizes=sizes, functions=self.functions, from_one=labels)
            )
        spare = spare_sizes({*self.uses, *self.vocabulary.declared, *sizes})
        found = {name: tuple(ties.settled(size, spare) for size in shape) for name, shape in found.items()}
        for statement in statements if ties.count else ():
            statement.right = ties.settled(statement.right, spare)
        return found


def _is_identity(name: str) -> bool:
    parts = parse_name(name)
    return parts._replace(sub="") == Name("I") and (len(parts.sub) < 2 or parts.sub.isdecimal())


def _identity(name: str) -> Expr:
    """The size of I_n is that of what it stands beside, like that of I, unless it is a number."""
    size = parse_name(name).sub
    return node(ops.TENSOR, (num(int(size)) if size.isdecimal() else OPEN_SIZE,), "eye")
