"""Declarations and equations, from a file or from SymPy, into a checked and ordered system."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Any

from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError, listed, nearest
from chainrule.ir.expr import ONE, Expr, diff, names_in_order, rewrite, sym, walk
from chainrule.ir.indices import Shape
from chainrule.ir.limits import MAX_EQUATIONS
from chainrule.ir.names import canonical, parse_name
from chainrule.ir.stack import recursive
from chainrule.ir.system import Data, Definition, Equation, System, Variable, sizes_in
from chainrule.lowering import Lowering, Scope
from chainrule.printing.text import shape_text
from chainrule.read.inference import (
    infer_shapes,
    size_names_in,
    spare_sizes,
    with_lengths_for_bounds,
)
from chainrule.read.shapes import needs_shapes, take_shapes
from chainrule.read.statements import Statement
from chainrule.read.subscripts import index_names
from chainrule.read.vocabulary import Vocabulary


@dataclass
class Draft:
    """A model as it was said, not yet checked."""

    variables: dict[str, Variable] = field(default_factory=dict)
    statements: dict[str, Statement] = field(default_factory=dict)
    functions: dict[str, Definition] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    output: str = ""
    is_loss: bool | None = None
    closed: bool = False  # whether an undeclared name is an error
    title: str = ""
    train: dict[str, Any] = field(default_factory=dict)
    data: Data | None = None
    vocabulary: Vocabulary | None = None  # of a file, whose notation may tell shapes

    def refuse_second(self, name: str, place: Any) -> None:
        earlier = self.variables.get(name) or self.statements.get(name) or self.functions.get(name)
        if earlier is not None:
            first = earlier.source.place_of(name)
            raise ChainruleError(
                f"{name} is defined twice" + (f"; the first time is on line {first.line}." if first else "."),
                "Give each quantity a name of its own, such as h1 and h2. An input or a parameter "
                "has no equation.",
                place,
            )


def assemble(draft: Draft) -> System:
    if not draft.statements:
        raise ChainruleError("The model has no equation.", "Add one, such as: loss L = (w*x - y)^2")
    if len(draft.statements) > MAX_EQUATIONS:
        raise ChainruleError(
            f"A model may have at most {MAX_EQUATIONS:,} equations.", "Use vectors and matrices."
        )
    variables = dict(draft.variables)
    sizes = {*draft.sizes, *sizes_in(*[s for v in variables.values() for s in (*v.shape, v.classes) if s])}
    for name in sizes & (variables.keys() | draft.statements.keys()):
        owner = variables.get(name) or draft.statements[name]
        raise ChainruleError(
            f"{name} is both a size and a variable.", "Rename one.", owner.source.place_of(name)
        )
    scope = Scope(variables, sizes, draft.functions, _namer(draft, variables, sizes))
    equations = []
    order = _order(draft)
    _take_shapes(draft, order, variables, sizes)
    for name in order:
        *parts, equation = _equations(name, draft, variables, sizes, scope)
        variables[name] = Variable(name, "intermediate", equation.shape, source=equation.source)
        equations += [*parts, equation]
    output = draft.output or next(reversed(draft.statements))
    if draft.is_loss and variables[output].shape:
        raise ChainruleError(
            f"The loss {output} must be a scalar, but is {shape_text(variables[output].shape)}.",
            f"Reduce it with sum(...) or mean(...), or declare it as: output {output} = ...",
            draft.statements[output].source.place_of(),
        )
    is_loss = draft.is_loss is not False and not variables[output].shape
    arguments = {name: v for name, v in variables.items() if v.role != "intermediate"}
    return System(
        arguments | variables,
        tuple(equations),
        output,
        is_loss,
        draft.title,
        draft.sizes,
        draft.functions,
        draft.train,
        draft.data,
    )


def _namer(draft: Draft, variables: dict[str, Variable], sizes: set[str]) -> Callable[[str, Shape], str]:
    taken: set[str] = set()

    def new_name(start: str, shape: Shape) -> str:
        if not taken:
            used = [name for statement in draft.statements.values() for name in statement.right.names]
            taken.update(map(canonical, (*variables, *sizes, *draft.statements, *draft.functions, *used)))
        stem = parse_name(start).stem or "u"
        name = next(name for number in count(1) if canonical(name := f"{stem}{number}") not in taken)
        taken.add(canonical(name))
        variables[name] = Variable(name, "intermediate", shape)
        return name

    return new_name


@recursive
def _uses(e: Expr, draft: Draft, calling: tuple[str, ...] = ()) -> frozenset[str]:
    """The names that a formula needs, through the user's functions and derivatives too."""
    names = e.names
    for part in walk(e):
        if part.op is ops.APPLY and part.name not in calling:
            function = draft.functions[part.name]
            names |= _uses(function.body, draft, (*calling, part.name)).difference(function.parameters)
        elif part.op is ops.FN:
            names |= {part.name} & draft.statements.keys()
    return names


def _order(draft: Draft) -> list[str]:
    """The order written, unless an equation needs a later one."""
    needs = {
        name: (_uses(s.right, draft) if s.needs_lowering else s.right.names)
        for name, s in draft.statements.items()
    }
    for name, statement in draft.statements.items():
        if statement.has_tensors:
            needs[name] -= {idx.name for idx in index_names(statement.right)}
    seen: set[str] = set()
    for name in needs:
        if any(used in needs and used not in seen for used in needs[name]):
            break
        seen.add(name)
    else:
        return list(needs)
    graph = {name: sorted(used for used in names if used in needs) for name, names in needs.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise ChainruleError(
            f"The equations go in a circle: {' needs '.join(cycle[:9])}.",
            "A name is defined once, and not through itself. Give each stage a name of its own.",
            draft.statements[cycle[0]].source.place_of(sym(cycle[1])),
        ) from None


def _equations(
    name: str, draft: Draft, variables: dict[str, Variable], sizes: set[str], scope: Scope
) -> list[Equation]:
    """A name's equation, after those of any parts of it that were named."""
    statement, parts = draft.statements[name], list[Equation]()
    right, specs = statement.right, statement.left.args if statement.left else ()
    if not statement.needs_lowering and not specs:
        equation = Equation(name, (), right, source=statement.source)
    else:
        right = rewrite(right, lambda part: _as_derivative(part, draft))
        if statement.has_tensors or specs:
            right = _with_shapes(right, specs, draft, variables, sizes)
        lowering = Lowering(scope, statement.source, name, statement.latex)
        equation, parts = lowering.equation_for(name, specs, right), lowering.parts
        if name == (draft.output or next(reversed(draft.statements))) and set(equation.shape) == {ONE}:
            equation = equation.as_scalar()
    equation.caption = statement.caption
    for each in (*parts, equation):
        if not variables.keys() >= each.body.names:
            _declare_free_names(each, draft, variables, sizes)
    return [*parts, equation]


def _as_derivative(e: Expr, draft: Draft) -> Expr:
    """dy/dx, where the model defines y."""
    if e.op is not ops.FN or e.name not in draft.statements:
        return e
    result = sym(e.name)
    for variable, order in zip(e.args, e.orders, strict=True):
        for _ in range(order):
            result = diff(result, variable)
    return result


def _take_shapes(draft: Draft, order: list[str], variables: dict[str, Variable], sizes: set[str]) -> None:
    """Where no name has a shape, all are inferred. Where some have, those declared without are scalars."""
    statements = [draft.statements[name] for name in order]
    has_shapes = any(variable.shape for variable in variables.values())
    if draft.vocabulary is None or not (
        has_shapes or any(s.has_tensors for s in statements) or draft.functions
    ):
        return
    shapes = {name: variable.shape for name, variable in variables.items()}
    for statement in statements if draft.closed else ():
        taken = {*sizes, *variables, *(statement.left.names if statement.left else ())}
        statement.right = (
            with_lengths_for_bounds(statement.right, shapes, taken)
            if statement.has_tensors
            else statement.right
        )
    known = {name: v for name, v in variables.items() if has_shapes or v.value is not None or v.classes}
    names = frozenset().union(*[statement.right.names for statement in statements])
    undeclared = names - known.keys() - draft.statements.keys() - sizes
    if draft.closed and has_shapes and not any(needs_shapes(s.right, undeclared) for s in statements):
        return
    found = take_shapes(
        statements, draft.vocabulary, known, dict.fromkeys(sizes, ()), functions=draft.functions
    )
    for name, shape in found.items():
        if name in variables or not draft.closed:
            variables.setdefault(name, Variable(name)).shape = shape
            sizes.update(sizes_in(*shape))


def _with_shapes(
    right: Expr, specs: tuple[Expr, ...], draft: Draft, variables: dict[str, Variable], sizes: set[str]
) -> Expr:
    known = {name: variable.shape for name, variable in variables.items()}
    if draft.closed:
        return with_lengths_for_bounds(right, known, {*sizes, *variables, *sym("", *specs).names})
    spare = spare_sizes({*right.names, *variables, *sizes, *draft.statements})
    for name, shape in infer_shapes(right, specs, known, spare).items():
        variables[name] = Variable(name, shape=shape)
        sizes.update(sizes_in(*shape))
    sizes.update(size_names_in(right, *specs))
    return right


def _declare_free_names(
    equation: Equation, draft: Draft, variables: dict[str, Variable], sizes: set[str]
) -> None:
    unknown = [name for name in names_in_order(equation.body) if name not in variables]
    if unknown and draft.closed:
        known = [*variables, *draft.statements, *sizes]
        sources = [equation.source, *[function.source for function in draft.functions.values()]]
        source = next((source for source in sources if sym(unknown[0]) in source.spans), sources[0])
        raise ChainruleError(
            f"{listed(unknown)} {'is' if len(unknown) == 1 else 'are'} not declared.",
            nearest(unknown[0], known[:5000]) + f"Declare a new name first: input {unknown[0]}",
            source.place_of(sym(unknown[0])),
        )
    variables.update({name: Variable(name, source=equation.source) for name in unknown})
