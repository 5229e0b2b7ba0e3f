"""The model as it was read, its symbols, and the forward pass."""

from __future__ import annotations

from collections.abc import Collection

from chainrule.core.expr import Expr, call, sym, walk
from chainrule.core.names import parse_name
from chainrule.core.system import Equation, System, Variable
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
)
from chainrule.document.model.study import Study, form_of
from chainrule.document.numbers import term_values
from chainrule.document.working import math, row, shape_math
from chainrule.printing.breaking import pieces
from chainrule.printing.latex import PLAIN, Style, to_latex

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
        if part.op in ("mul", "call") and part.data in sentences:
            used.add(part.data)
        elif part.op == "delta" or (
            part.op == "tensor" and part.data in ("sum", "mean") and len(part.args) > 1
        ):
            used.add("delta" if part.op == "delta" else "axis")
    words = [part for sign, sentence in sentences.items() if sign in used for part in (*sentence, " ")]
    return [Paragraph(words[:-1], is_aside=True)] if words else []


def sides_of(equation: Equation) -> tuple[Expr, Expr]:
    left = equation.written_left or sym(equation.name)
    plain = left.with_args([arg.args[0] if arg.op == "range" else arg for arg in left.args])
    return plain, equation.written or equation.body


def equations_latex(system: System) -> str:
    pairs = [(f.left, f.body) for f in system.functions.values()] + [
        sides_of(eq) for eq in system.equations[:60]
    ]
    rows = [" &= ".join(to_latex(side, Style(system.taken)) for side in pair) for pair in pairs]
    return (
        r"$$\begin{aligned}"
        + r" \\ ".join(rows + [r"&\vdots"] * (len(system.equations) > 60))
        + r"\end{aligned}$$"
    )


def more(count: int) -> list[Block]:
    return [Paragraph([f"{count:,} more, of other forms, are left out."], is_aside=True)] if count else []


def _groups(study: Study) -> list[list[Equation]]:
    return study.patterns(study.system.equations, lambda equation: form_of(equation.body))


def _remark(study: Study, group: list[Equation], caption: str = "") -> list[Inline]:
    others = study.likewise([study.symbol(equation.name) for equation in group[1:]])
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
                if part.op == "sym" and part.args and set(part.args) < set(equation.indices):
                    words = "Beside a matrix, a vector such as {} is repeated along the axis that it lacks."
                    return [Paragraph(say(words, math(sym(part.data), PLAIN)), is_aside=True)]
    return []


def model_section(study: Study) -> Section:
    system, groups = study.system, _groups(study)
    rows = [
        row(f.left, [f.body], study.style, [f.caption] if f.caption else [])
        for f in system.functions.values()
    ]
    for group in study.shown(groups):
        left, right = sides_of(group[0])
        rows.append(
            Row(
                pieces(left, study.style),
                [pieces(right, study.style)],
                _remark(study, group, group[0].caption),
            )
        )
    written = [sides_of(group[0])[1] for group in study.shown(groups)]
    return Section(
        ["The model"],
        [
            Equations(rows),
            *more(study.left_out(groups)),
            *legend(*written, style=study.style),
            *_broadcasting(system),
            symbols_table(study),
        ],
    )


def _role(variable: Variable, system: System) -> str:
    if variable.name == system.output:
        return "loss" if system.is_loss else "output"
    return {"param": "parameter"}.get(variable.role, variable.role)


def _meaning(study: Study, variable: Variable) -> list[Inline]:
    equation = study.system.definitions.get(variable.name)
    parts: list[Rich] = [
        [words] for words in [variable.meaning or (equation.caption if equation else "")] if words
    ]
    parts += [["each row sums to 1"]] if variable.onehot else []
    parts += (
        [say("whole numbers from 0 to {}", math(variable.classes - 1, study.style))]
        if variable.classes
        else []
    )
    return say("; ".join(["{}"] * len(parts)), *parts)


def symbols_table(study: Study) -> Table:
    system = study.system
    groups = study.patterns(study.variables.values(), lambda v: (_role(v, system), parse_name(v.name).stem))
    columns: dict[str, list[Rich]] = {"Symbol": [], "Role": [], "Shape": [], "Value": [], "Meaning": []}
    for first, *others in study.shown(groups):
        value = study.values.get(first.name, first.value) if not (first.shape or others) else None
        span = say(", …, {} ({})", study.symbol(others[-1].name), f"{len(others) + 1:,}") if others else []
        columns["Symbol"].append([study.symbol(first.name), *span])
        columns["Role"].append([_role(first, system)])
        columns["Shape"].append([] if system.is_scalar else [shape_math(first.shape)])
        is_given = isinstance(value, float) and first.role != "intermediate"
        columns["Value"].append([study.value(first.name, value)] if is_given else [])
        columns["Meaning"].append(_meaning(study, first))
    kept = {header: cells for header, cells in columns.items() if any(cells)}
    align = "".join({"Value": "r", "Meaning": "p"}.get(header, "l") for header in kept)
    return Table([[header] for header in kept], list(zip(*kept.values(), strict=True)), align)


def value_row(study: Study, name: str) -> Row:
    is_given = any(variable.name == name for variable in study.takes)
    return Row(pieces(sym(name), study.style), [[study.array(name)]], given=int(is_given))


def forward_section(study: Study) -> Section:
    groups = _groups(study)
    rounding = f"Numbers are carried at full precision, and rounded to {study.digits} decimals only to print."
    if not study.system.is_scalar:
        given = [value_row(study, variable.name) for variable in study.system.arguments]
        rows = [value_row(study, equation.name) for equation in study.system.equations]
        for made, equation in zip(rows, study.system.equations, strict=True):
            left, right = sides_of(equation)
            made.sides = [*([] if left.args else [pieces(right, study.style)]), *made.sides]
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
    for group in study.shown(groups):
        equation = group[0]
        left, right = sides_of(equation)
        stages = [
            study.with_numbers(right),
            term_values(equation.body, study.values, study.digits, study.scene),
        ]
        rows.append(
            row(
                left,
                [right, *stages, study.number(equation.name)],
                study.style,
                _remark(study, group),
                given=1,
            )
        )
    opening = Paragraph(
        ["Each equation in turn: the formula, the numbers put in, and the result. ", rounding]
    )
    return Section(["Forward pass"], [opening, Equations(rows), *more(study.left_out(groups))])
