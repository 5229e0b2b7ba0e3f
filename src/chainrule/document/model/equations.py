"""The model as it was read, its symbols, and the forward pass."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from chainrule.autodiff.backprop import Backward
from chainrule.document.blocks import (
    Block,
    Equations,
    Inline,
    Math,
    Paragraph,
    Rich,
    Row,
    Section,
    Table,
    say,
    series,
)
from chainrule.document.model.context import ModelContext, form_of
from chainrule.document.numbers import term_values
from chainrule.document.working import along_rows, math, row, shape_math, shape_words
from chainrule.evaluation.verdicts import verdict_of
from chainrule.ir import ops
from chainrule.ir.expr import Expr, call, has, sym, walk
from chainrule.ir.indices import shape_of
from chainrule.ir.names import parse_name
from chainrule.ir.system import Equation, System, Variable
from chainrule.printing.breaking import pieces
from chainrule.printing.latex import PLAIN, Style, to_latex
from chainrule.rewrite.lift import lift
from chainrule.rewrite.normal import normalize
from chainrule.rewrite.recognise import has_exponential, recognise

_MOST_JOINS = 8
_LEGEND = {
    "⊙": say("{} multiplies entry by entry.", Math(r"\odot")),
    "axis": say(
        "A subscript on {} or {} names the axis that it removes, by its size.",
        Math(r"\operatorname{sum}"),
        Math(r"\operatorname{mean}"),
    ),
    "delta": say("{} is 1 where {}, and 0 elsewhere.", Math(r"\delta_{ij}"), Math("i = j")),
    "step": say("{} is 1 where {}, and 0 elsewhere.", Math(r"\operatorname{step}(u)"), Math("u > 0")),
}


def legend(*formulas: Expr, style: Style = PLAIN) -> list[Block]:
    """A sentence on each sign in these formulas that a reader may not know."""
    used, sigmoid = set(), math(call("sigmoid", sym("u")), style)
    sentences = {**_LEGEND, "sigmoid": say("{} is the sigmoid, {}.", sigmoid, Math("1/(1 + e^{-u})"))}
    for part in walk(*formulas):
        if part.op in (ops.MUL, ops.CALL) and part.name in sentences:
            used.add(part.name)
        elif part.op is ops.DELTA or (
            part.op is ops.TENSOR and part.name in ("sum", "mean") and len(part.args) > 1
        ):
            used.add("delta" if part.op is ops.DELTA else "axis")
    words = [part for sign, sentence in sentences.items() if sign in used for part in (*sentence, " ")]
    return [Paragraph(words[:-1], is_aside=True)] if words else []


def sides_of(equation: Equation) -> tuple[Expr, Expr]:
    """As it was written."""
    left = equation.written_left or sym(equation.name)
    plain = left.with_args([arg.args[0] if arg.op is ops.RANGE else arg for arg in left.args])
    return plain, equation.written or equation.body


def in_notation(backward: Backward, left: Expr, body: Expr) -> tuple[Expr, Expr]:
    """An equation in index form, without indices if it has such a form, or with only that of its steps."""
    if not has(body, ops.IDX):
        return left, body
    is_softmax = has(body, ops.SUM) and has_exponential(body)
    body = recognise(normalize(body)) if is_softmax else normalize(body)
    if backward.stepper and (found := backward.recurrences.get(left.name)):
        form = backward.stepper.step_form(body, left.args, found.places[left.name])
        return (form.entry(left.name), form.whole) if form else (left, body)
    matrix = lift(body, left.args, backward.shapes)
    return (left, body) if matrix is None else (sym(left.name), matrix)


def uses_parts(equation: Equation, system: System) -> bool:
    return any(
        name in system.definitions and system.definitions[name].part_of for name in equation.body.names
    )


def short_sides(equation: Equation, backward: Backward) -> tuple[Expr, Expr]:
    """In the names of its parts, if it has any."""
    is_short = equation.part_of or uses_parts(equation, backward.system)
    return in_notation(backward, equation.left, equation.body) if is_short else sides_of(equation)


def stated_before(equation: Equation, backward: Backward) -> list[tuple[Expr, Expr]]:
    """The stated entries that are shown ahead of an equation: all of a recurrence's, ahead of its first."""
    recurrence, system = backward.recurrences.get(equation.name), backward.system
    if recurrence is None:
        return list(equation.stated)
    own = [each for each in system.equations if each.name in recurrence.places and not each.part_of]
    return [sides for each in own for sides in each.stated] if equation is own[0] else []


def shape_remark(
    context: ModelContext, entry: Expr, indices: Sequence[Expr], is_matrix_form: bool
) -> list[Inline]:
    names = [context.symbol(name) for name in along_rows(entry, indices)] if is_matrix_form else []
    shape = shape_words(shape_of(indices))
    return say("{}; one {} for each row", shape, series(names)) if names else list(shape)


def parts_section(context: ModelContext) -> list[Block]:
    """The names that the derivation adds, and the stages that it joins."""
    system, style, blocks = context.system, context.style, list[Block]()
    if any(equation.part_of for equation in system.equations):
        shown = [
            equation for equation in system.equations if equation.part_of or uses_parts(equation, system)
        ]
        groups = _groups(context, shown)
        rows = []
        for group in context.shown(groups):
            left, right = short_sides(group[0], context.backward)
            meaning = system.variables[group[0].name].meaning if group[0].part_of else ""
            remark = _remark(context, group, meaning)
            if group[0].indices:
                shape = shape_remark(context, group[0].body, group[0].indices, not left.args)
                remark = say("{}, {}", remark, shape) if remark else shape
            rows.append(Row(pieces(left, style), [pieces(right, style)], remark))
        left, right = short_sides(shown[0], context.backward)
        opening = say(
            "The chain rule takes one step at a time, so each step needs a name. Write {} for {}{}:",
            math(left, style),
            math(right, style),
            ", and so on" if len(shown) > 2 else "",
        )
        blocks += [Paragraph(opening), Equations(rows), *more(context.left_out(groups))]
    for step in context.backward.joins[:_MOST_JOINS]:
        stages = sorted(step.given, key=lambda equation: context.places[equation.name])
        names = series([context.symbol(equation.name) for equation in stages])
        left, right = in_notation(context.backward, step.before, step.after)
        verdict = verdict_of(step, context.setting)
        words = say(
            "Together, the equations for {} are one known function, which is differentiated as a whole:",
            names,
        )
        blocks += [Paragraph(words), Equations([row(left, [right], style, [verdict], given=1)])]
    return [Section(["Naming the parts"], blocks)] if blocks else []


def equations_latex(system: System) -> str:
    pairs = [(f.left, f.body) for f in system.functions.values()] + [
        sides_of(eq) for eq in system.equations[:60] if not eq.part_of
    ]
    rows = [" &= ".join(to_latex(side, Style(system.taken)) for side in pair) for pair in pairs]
    return (
        r"$$\begin{aligned}"
        + r" \\ ".join(rows + [r"&\vdots"] * (len(system.equations) > 60))
        + r"\end{aligned}$$"
    )


def more(count: int) -> list[Block]:
    return [Paragraph([f"{count:,} more, of other forms, are left out."], is_aside=True)] if count else []


def _groups(context: ModelContext, equations: Iterable[Equation]) -> list[list[Equation]]:
    return context.patterns(equations, lambda equation: form_of(equation.body))


def _remark(context: ModelContext, group: list[Equation], caption: str = "") -> list[Inline]:
    others = context.likewise([context.symbol(equation.name) for equation in group[1:]])
    return [*filter(None, [caption, "; " if caption and others else ""]), *others]


def stated(system: System, names: Collection[str]) -> list[Block]:
    """Some of the functions and equations, as they were written."""
    style = Style(system.taken)
    sides = [(f.left, f.body, f.caption) for f in system.functions.values() if f.name in names]
    sides += [(*sides_of(eq), eq.caption) for eq in system.equations if eq.name in names]
    rows = [
        Row(pieces(left, style), [pieces(right, style)], say("{}", caption)) for left, right, caption in sides
    ]
    return [Equations(rows)] if rows else []


def _broadcasting(system: System) -> list[Block]:
    """A word on it, if an equation in matrix notation adds or multiplies arrays of unequal rank."""
    for equation in system.equations:
        if len(equation.indices) > 1 and not sides_of(equation)[0].args:
            for part in walk(equation.body):
                if part.op is ops.SYM and part.args and set(part.args) < set(equation.indices):
                    words = "Beside a matrix, a vector such as {} is repeated along the axis that it lacks."
                    return [Paragraph(say(words, math(sym(part.name), PLAIN)), is_aside=True)]
    return []


def model_section(context: ModelContext) -> Section:
    system = context.system
    groups = _groups(context, [equation for equation in system.equations if not equation.part_of])
    rows = [
        row(f.left, [f.body], context.style, [f.caption] if f.caption else [])
        for f in system.functions.values()
    ]
    for group in context.shown(groups):
        rows += [
            row(left, [right], context.style) for left, right in stated_before(group[0], context.backward)
        ]
        left, right = sides_of(group[0])
        rows.append(
            Row(
                pieces(left, context.style),
                [pieces(right, context.style)],
                _remark(context, group, group[0].caption),
            )
        )
    written = [sides_of(group[0])[1] for group in context.shown(groups)]
    return Section(
        ["The model"],
        [
            Equations(rows),
            *more(context.left_out(groups)),
            *legend(*written, style=context.style),
            *_broadcasting(system),
            symbols_table(context),
        ],
    )


def _role(variable: Variable, system: System) -> str:
    if variable.name in system.outputs:
        return "loss" if system.is_loss else "output"
    return {"param": "parameter"}.get(variable.role, variable.role)


def _meaning(context: ModelContext, variable: Variable) -> list[Inline]:
    equation = context.system.definitions.get(variable.name)
    parts: list[Rich] = [
        [words] for words in [variable.meaning or (equation.caption if equation else "")] if words
    ]
    parts += [["each row sums to 1"]] if variable.onehot else []
    parts += (
        [[{"spd": "symmetric and positive definite"}.get(variable.fact, variable.fact)]]
        if variable.fact
        else []
    )
    parts += (
        [say("whole numbers from 0 to {}", math(variable.classes - 1, context.style))]
        if variable.classes
        else []
    )
    return say("; ".join(["{}"] * len(parts)), *parts)


def symbols_table(context: ModelContext) -> Table:
    system = context.system
    parts = {equation.name for equation in system.equations if equation.part_of}
    groups = context.patterns(
        [v for v in context.variables.values() if v.name not in parts],
        lambda v: (_role(v, system), parse_name(v.name).stem),
    )
    columns: dict[str, list[Rich]] = {"Symbol": [], "Role": [], "Shape": [], "Value": [], "Meaning": []}
    for first, *others in context.shown(groups):
        value = context.values.get(first.name, first.value) if not (first.shape or others) else None
        span = say(", …, {} ({})", context.symbol(others[-1].name), f"{len(others) + 1:,}") if others else []
        columns["Symbol"].append([context.symbol(first.name), *span])
        columns["Role"].append([_role(first, system)])
        columns["Shape"].append([] if system.is_scalar else [shape_math(first.shape)])
        is_given = isinstance(value, float) and first.role != "intermediate"
        columns["Value"].append([context.value(first.name, value)] if is_given else [])
        columns["Meaning"].append(_meaning(context, first))
    kept = {header: cells for header, cells in columns.items() if any(cells)}
    align = "".join({"Value": "r", "Meaning": "p"}.get(header, "l") for header in kept)
    return Table([[header] for header in kept], list(zip(*kept.values(), strict=True)), align)


def value_row(context: ModelContext, name: str) -> Row:
    is_given = any(variable.name == name for variable in context.takes)
    return Row(pieces(sym(name), context.style), [[context.array(name)]], given=int(is_given))


def forward_section(context: ModelContext) -> Section:
    groups = _groups(context, context.system.equations)
    rounding = (
        f"Numbers are carried at full precision, and rounded to {context.digits} decimals only to print."
    )
    if not context.system.is_scalar:
        given = [value_row(context, variable.name) for variable in context.system.arguments]
        rows = [value_row(context, equation.name) for equation in context.system.equations]
        for made, equation in zip(rows, context.system.equations, strict=True):
            left, right = short_sides(equation, context.backward)
            made.sides = [*([] if left.args else [pieces(right, context.style)]), *made.sides]
            made.given = len(made.sides) - 1
        return Section(
            ["Forward pass"],
            [
                Paragraph(["The inputs and parameters have these values."]),
                Equations(given),
                Paragraph(["Each equation then gives the next quantity. ", rounding]),
                Equations(rows),
            ],
        )
    rows = []
    for group in context.shown(groups):
        equation = group[0]
        left, right = short_sides(equation, context.backward)
        stages = [
            context.with_numbers(right),
            term_values(equation.body, context.values, context.digits, context.scene),
        ]
        rows.append(
            row(
                left,
                [right, *stages, context.number(equation.name)],
                context.style,
                _remark(context, group),
                given=1,
            )
        )
    opening = Paragraph(
        ["Each equation in turn: the formula, the numbers put in, and the result. ", rounding]
    )
    return Section(["Forward pass"], [opening, Equations(rows), *more(context.left_out(groups))])
