"""A query's formula, from text or SymPy to index form."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError, Source
from chainrule.ir.expr import ONE, Expr, names_in_order, sym, walk
from chainrule.ir.names import canonical, parse_name
from chainrule.ir.system import Equation, Variable, sizes_in
from chainrule.lowering import Lowering, Scope, origin_of
from chainrule.lowering.counting import Letter
from chainrule.lowering.origins import from_one
from chainrule.printing.layout import is_used_as_number
from chainrule.read.declarations import read_declarations
from chainrule.read.inference import (
    free_indices,
    ranges_in,
    size_names_in,
    with_lengths_for_bounds,
)
from chainrule.read.macros import without_macros
from chainrule.read.shapes import take_shapes
from chainrule.read.statements import Statement, read_statement
from chainrule.read.subscripts import index_names, labels_in, resolve_subscripts
from chainrule.read.valued import read_with_values
from chainrule.read.vocabulary import Vocabulary

if TYPE_CHECKING:
    from chainrule.read.from_sympy import SympyReader


@dataclass(eq=False)
class Formula:
    equation: Equation  # its name is that of the left side, or ""
    statement: Statement
    vocabulary: Vocabulary
    arrays: Mapping[str, Variable] = field(default_factory=dict)
    symbols: Mapping[str, Any] = field(default_factory=dict)  # the caller's SymPy symbols, by name
    inferred: Sequence[str] = ()  # the arrays that nobody declared
    indices: Sequence[Letter] = ()  # as the user wrote them, the free ones first

    @property
    def written(self) -> Expr:
        return self.equation.written or self.equation.body

    @property
    def sides(self) -> tuple[Expr | None, Expr]:
        """As it was read."""
        if self.statement.is_relation:
            return self.written.args[0], self.written.args[1].args[0]
        return self.statement.left, self.written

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

    @cached_property
    def labels(self) -> list[str]:
        """Those that count from 1, like the o of u_o. In index form they count from 0."""
        return [name for name in self.inferred if self.arrays[name].classes]

    @property
    def free_letters(self) -> Sequence[Letter]:
        """Those of the result's first axes."""
        left = self.equation.written_left
        return self.indices[: len(left.args) if left else 0]

    @property
    def scope(self) -> Scope:
        return Scope(self.variables, self.size_names, from_one=self.labels)


def read_formula(
    formula: Any,
    wrt: Collection[str] = (),
    valued: Mapping[str, tuple[int, ...]] | None = None,
    given: str = "",
) -> Formula:
    """`valued` has the shape of each value that the caller holds. Names are in text spelling."""
    return Parsed(formula, wrt, valued or {}, given).lowered()


class Parsed:
    """A formula in written form, before its shapes are known."""

    def __init__(
        self,
        formula: Any,
        wrt: Collection[str],
        valued: Mapping[str, tuple[int, ...]],
        given: str,
        relations: bool = False,
    ) -> None:
        self.valued, self.vocabulary = valued, Vocabulary()
        declared = read_declarations(Source(given), 0, "input", self.vocabulary) if given.strip() else []
        self.arrays = {variable.name: variable for variable in declared}
        self.vocabulary.declare(
            [*valued, *self.arrays, *sizes_in(*[size for v in declared for size in v.shape])]
        )
        self.vocabulary.valued.update(canonical(name) for name, shape in valued.items() if not shape)
        self.differentiate_by(wrt)
        self.symbols: dict[str, Any] = {}
        if isinstance(formula, str):
            shapes = {canonical(name): shape for name, shape in valued.items() if shape}
            self.statement = read_with_values(without_macros(formula), self.vocabulary, shapes, relations)
        else:
            reader = self.sympy_reader
            self.statement = reader.statement(formula, relations)
            self.arrays, self.symbols = reader.arrays | self.arrays, reader.symbols

    @cached_property
    def sympy_reader(self) -> SympyReader:
        from chainrule.read.from_sympy import SympyReader

        return SympyReader(self.vocabulary)

    def differentiate_by(self, names: Collection[str]) -> None:
        self.vocabulary.declare(names)
        self.vocabulary.wrt.update(map(canonical, names))

    def part(self, thing: Any) -> Expr:
        """Another formula in the same names, in written form."""
        if isinstance(thing, str):
            return read_statement(Source(thing), self.vocabulary).right
        return self.sympy_reader.statement(thing).right

    def lowered(self) -> Formula:
        statement, vocabulary, arrays = self.statement, self.vocabulary, dict(self.arrays)
        left, indices = statement.left, list[Letter]()
        name = left.name if left is not None and left.op in (ops.SYM, ops.APPLY) else ""
        if not statement.needs_lowering:
            equation = Equation(name, (), statement.right, source=statement.source)
        elif not (statement.has_tensors or vocabulary.shaped):
            equation = Lowering(Scope(), statement.source).equation_for(name, (), statement.right)
        else:
            equation, indices = _with_arrays(name, statement, vocabulary, arrays, self.valued)
        inferred = [key for key in arrays if key not in self.arrays]
        return Formula(equation, statement, vocabulary, arrays, self.symbols, inferred, indices)


def _with_arrays(
    name: str,
    statement: Statement,
    vocabulary: Vocabulary,
    arrays: dict[str, Variable],
    valued: Mapping[str, tuple[int, ...]],
) -> tuple[Equation, list[Letter]]:
    resolve_subscripts(statement, vocabulary)
    left = statement.left
    specs = left.args if left is not None and left.op is ops.SYM else ()
    name = left.name if left is not None and specs else name
    if statement.source.text:
        taken = {*filter(vocabulary.knows, statement.right.names), *sym("", *specs).names}
        statement.right = with_lengths_for_bounds(
            statement.right, {k: v.shape for k, v in arrays.items()}, taken
        )
    _refuse_values_of_entries(statement, {vocabulary.spelling(key) for key, shape in valued.items() if shape})
    # SymPy's symbols are scalars.
    scalars = {} if statement.source.text else {p.name: () for p in walk(statement.right) if p.op is ops.SYM}
    for part in walk(statement.right):
        if part.op is ops.SYM and part.args:
            scalars.pop(part.name, None)
    by = [vocabulary.spelling(each) for each in vocabulary.wrt]
    shapes = take_shapes([statement], vocabulary, arrays, {**scalars, **valued}, by)
    arrays.update({key: Variable(key, shape=shape) for key, shape in shapes.items()})
    right = statement.right
    _refuse_unknown_starts(statement)
    labels = _labels(right, arrays)
    arrays.update(labels)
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
    numbers = [
        name
        for name in right.names - subscripts
        if vocabulary.knows(name) or len(name) > 1 or name not in "ijklpq"
    ]
    _refuse_escaped_indices(
        statement, free := free_indices(right, dict.fromkeys([*arrays, *sizes, *numbers]))
    )
    lowering = Lowering(Scope(arrays, sizes, from_one=labels), statement.source, latex=statement.latex)
    equation = lowering.equation_for(name, specs or free, right)
    is_one_number = set(equation.shape) == {ONE} and not (specs or free or right.name in ("list", "row"))
    return equation.as_scalar() if is_one_number else equation, lowering.letters


def _labels(e: Expr, arrays: Mapping[str, Variable]) -> dict[str, Variable]:
    """Each label that nobody declared, with as many classes as the axis that it subscripts is long."""
    labels = {from_one(label): label.name for label in labels_in(e)}
    found: dict[str, Variable] = {}
    for entry in walk(e) if labels else ():
        shape = arrays[entry.name].shape if entry.op is ops.SYM and entry.name in arrays else ()
        for subscript, size in zip(entry.args, shape, strict=False):
            if name := labels.get(subscript):
                found[name] = Variable(name, shape=arrays[name].shape if name in arrays else (), classes=size)
    return found


def _refuse_unknown_starts(statement: Statement) -> None:
    for part in walk(statement.right) if not origin_of(statement.right) else ():
        for index in part.args[1:] if part.op is ops.OVER else ():
            if index.op is ops.SYM and is_used_as_number(index, part.args[0]):
                sign, i = "\\" + part.name, index.name
                raise ChainruleError(
                    f"{i} stands as a number here, so it matters whether it starts at 0 or at 1.",
                    f"Write {sign}_{{{i}=1}}^n or {sign}_{{{i}=0}}^{{n-1}}.",
                    statement.source.place_of(part),
                )


def _refuse_values_of_entries(statement: Statement, arrays: set[str]) -> None:
    for part in walk(statement.right):
        for name in sorted(part.names & arrays) if part.op is ops.OVER else ():
            scripts = parse_name(name)
            if any((spec.args[0] if spec.args else spec).name in scripts[2:] for spec in part.args[1:]):
                whole = scripts._replace(sub="", sup="").spelled()
                raise ChainruleError(
                    f"{name} is one entry under this sum, but is given an array.",
                    f"Give the array as {whole}.",
                    statement.source.place_of(sym(name)),
                )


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
