"""A query's formula, from text or SymPy to index form."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError, Source
from chainrule.ir.expr import ONE, Expr, as_number, has, names_in_order, num, sym, walk
from chainrule.ir.indices import Shape
from chainrule.ir.names import canonical
from chainrule.ir.system import Equation, Variable, sizes_in
from chainrule.lowering import Lowering, Scope, origin_of
from chainrule.read.declarations import read_declarations
from chainrule.read.inference import free_indices, infer_shapes, ranges_in, size_names_in, spare_sizes
from chainrule.read.statements import Statement, read_statement
from chainrule.read.subscripts import index_names, resolve_subscripts
from chainrule.read.tokens import tokenize
from chainrule.read.vocabulary import Vocabulary

_BOLD = re.compile(r"\\(?:mathbf|boldsymbol|bm|vec)(?![a-z])")


@dataclass(eq=False)
class Formula:
    equation: Equation  # its name is that of the left side, or ""
    statement: Statement
    vocabulary: Vocabulary
    arrays: Mapping[str, Variable] = field(default_factory=dict)
    symbols: Mapping[str, Any] = field(default_factory=dict)  # the caller's SymPy symbols, by name

    @property
    def written(self) -> Expr:
        return self.equation.written or self.equation.body

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """Those of the formula in the order written, then any others that were declared."""
        found = {name: self.arrays.get(name) or Variable(name) for name in names_in_order(self.equation.body)}
        return found | dict(self.arrays)

    @cached_property
    def size_names(self) -> list[str]:
        shapes = [size for v in self.arrays.values() for size in (*v.shape, v.classes) if size]
        return sizes_in(*shapes, self.equation.body, *self.equation.indices)

    @cached_property
    def taken(self) -> frozenset[str]:
        return frozenset([*self.variables, *self.size_names, self.equation.name])

    @cached_property
    def in_index_notation(self) -> bool:
        return any(
            part.op in (ops.OVER, ops.PICK) or (part.op is ops.SYM and part.args)
            for part in walk(self.written)
        )

    @property
    def lacks_shapes(self) -> bool:
        """Whether it is written about vectors, by norms or bold letters, but was read in scalars."""
        is_about_vectors = _BOLD.search(self.statement.source.text) or has(
            self.written, ops.TENSOR, ops.TRANSPOSE
        )
        return bool(is_about_vectors) and not self.arrays

    @property
    def counts_from_one(self) -> bool:
        return bool(origin_of(self.written))

    @property
    def scope(self) -> Scope:
        return Scope(self.variables, self.size_names)


def read_formula(
    formula: Any,
    wrt: Collection[str] = (),
    valued: Mapping[str, tuple[int, ...]] | None = None,
    given: str = "",
) -> Formula:
    """`valued` has the shape of each value that the caller holds. Names are in text spelling."""
    vocabulary, valued = Vocabulary(), valued or {}
    arrays = (
        {v.name: v for v in read_declarations(Source(given), 0, "input", vocabulary)} if given.strip() else {}
    )
    if wrt or valued or arrays:
        sizes = sizes_in(*[size for variable in arrays.values() for size in variable.shape])
        vocabulary.declare([*wrt, *valued, *arrays, *sizes])
        vocabulary.wrt.update(map(canonical, wrt))
    symbols: dict[str, Any] = {}
    if isinstance(formula, str):
        array_values = {canonical(k) for k, shape in valued.items() if shape} if valued else set()
        statement = _from_text(formula, vocabulary, array_values)
        if array_values and not vocabulary.shaped:
            _refuse_possible_matrix_products(
                statement, vocabulary, {canonical(k): v for k, v in valued.items()}
            )
    else:
        from chainrule.read.from_sympy import SympyReader

        reader = SympyReader(vocabulary)
        statement, symbols = reader.statement(formula), reader.symbols
        arrays = reader.arrays | arrays
    left = statement.left
    name = left.name if left is not None and left.op in (ops.SYM, ops.APPLY) else ""
    if not statement.needs_lowering:
        equation = Equation(name, (), statement.right, source=statement.source)
    else:
        equation = _lowered(name, statement, vocabulary, arrays, valued)
    return Formula(equation, statement, vocabulary, arrays, symbols)


def _from_text(text: str, vocabulary: Vocabulary, array_values: set[str]) -> Statement:
    try:
        statement = read_statement(Source(text), vocabulary)
        if not ((statement.has_tensors or _BOLD.search(text)) and array_values - vocabulary.shaped):
            return statement
    except ChainruleError:
        if not array_values - vocabulary.shaped:
            raise
    # Arrays only broadcast, unless the formula treats them as vectors and matrices.
    vocabulary.shaped |= array_values
    return read_statement(Source(text), vocabulary)


def _refuse_possible_matrix_products(
    statement: Statement, vocabulary: Vocabulary, shapes: Mapping[str, tuple[int, ...]]
) -> None:
    """With no shapes declared, `W x` of a matrix and a vector could broadcast or multiply."""
    if all(len(shape) < 2 for shape in shapes.values()):
        return
    for part in walk(statement.right):
        name = part.args[0].name if part.op is ops.POW and part.args[0].op is ops.SYM else ""
        if name[:1].isupper() and len(shapes.get(canonical(name), ())) == 2 and as_number(part.args[1]) == -1:
            remedy = f"Write inv({name}) or 1/{name}."
            raise ChainruleError(
                "This may be an inverse or the entries' reciprocals.", remedy, statement.source.place_of(part)
            )
    for left, right in pairwise(tokenize(statement.source, vocabulary)):
        a, b = (shapes.get(canonical(t[1]), ()) if t[0] == "name" else () for t in (left, right))
        if len(a) + len(b) > 2 and a and b and (a != b or left[1].isupper()) and a[-1] == b[0] > 1:
            raise statement.source.error(
                left[2],
                right[3],
                f"{left[1]} {right[1]} may be a matrix product or a product entry by entry.",
                f"Write {left[1]} @ {right[1]} or {left[1]}*{right[1]}.",
            )


def _lowered(
    name: str,
    statement: Statement,
    vocabulary: Vocabulary,
    arrays: dict[str, Variable],
    valued: Mapping[str, tuple[int, ...]],
) -> Equation:
    if not (statement.has_tensors or vocabulary.shaped):
        return Lowering(Scope(), statement.source).equation_for(name, (), statement.right)
    resolve_subscripts(statement, vocabulary)
    right, left = statement.right, statement.left
    specs = left.args if left is not None and left.op is ops.SYM else ()
    name = left.name if left is not None and specs else name
    spare = spare_sizes({*right.names, *vocabulary.declared})
    known = {key: variable.shape for key, variable in arrays.items()}
    shapes = infer_shapes(right, specs, known, spare)
    for spelling, shape in valued.items():
        spelling = vocabulary.spelling(spelling)
        if shape and spelling in right.names and spelling not in known:
            shapes.setdefault(spelling, tuple(map(num, shape)))
    if not shapes and not arrays:
        shapes = _lone_vector(right, valued, next(spare))
    arrays.update({key: Variable(key, shape=shape) for key, shape in shapes.items()})
    sizes = sizes_in(*[size for v in arrays.values() for size in (*v.shape, v.classes) if size])
    sizes += size_names_in(right, *specs)
    sizes += [
        arg.name
        for p in walk(right)
        if p.name in ("eye", "ones", "zeros")
        for arg in p.args
        if arg.op is ops.SYM
    ]
    subscripts = {idx.name for idx in index_names(right)}
    scalars = [
        name
        for name in right.names - subscripts
        if vocabulary.knows(name) or len(name) > 1 or name not in "ijklpq"
    ]
    _refuse_escaped_indices(
        statement, free := free_indices(right, dict.fromkeys([*arrays, *sizes, *scalars]))
    )
    lowering = Lowering(Scope(arrays, sizes), statement.source, latex=statement.latex)
    equation = lowering.equation_for(name, specs or free, right)
    return equation.as_scalar() if set(equation.shape) == {ONE} and not (specs or free) else equation


def _lone_vector(e: Expr, valued: Mapping[str, object], size: Expr) -> dict[str, Shape]:
    """In sum(x^2) and softmax(z), the one name inside can only be a vector."""
    whole = [part for part in walk(e) if part.op is ops.TENSOR and len(part.args) == 1]
    inside = {name for part in whole for name in part.names}
    takes_vector = all(part.name not in ("tr", "det", "inv", "eye", "ones") for part in whole)
    return dict.fromkeys(inside, (size,)) if len(inside) == 1 and takes_vector and not valued else {}


def _refuse_escaped_indices(statement: Statement, free: list[Expr]) -> None:
    bound = {spec.args[0] for spec in ranges_in(statement.right)}
    bound |= {spec for part in walk(statement.right) if part.op is ops.OVER for spec in part.args[1:]}
    for idx in bound.intersection(free):
        outside = [p for p in walk(statement.right) if p.op is ops.SYM and sym(idx.name) in p.args]
        raise ChainruleError(
            f"The index {idx.name} stands outside the sum that runs over it.",
            "Put brackets around all that is summed, or give the sum another index.",
            statement.source.place_of(outside[-1] if outside else None),
        )
