"""The document of a query: a formula's value or its derivative."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chainrule.algebra.limits import limit_at_infinity
from chainrule.core.errors import ChainruleError
from chainrule.core.expr import has, num, sym
from chainrule.core.expr import replace as swap
from chainrule.core.limits import roomy
from chainrule.document.blocks import (
    Block,
    Equations,
    Math,
    Page,
    Paragraph,
    Row,
    Section,
    Table,
    say,
    series,
)
from chainrule.document.figures import curves_plot
from chainrule.document.model.equations import legend
from chainrule.document.numbers import array_piece, check_digits, number, substituted, term_values
from chainrule.document.subject import Subject, differentiated, given_values, table_of
from chainrule.document.working import math, rewrite_blocks, row, shape_math, steps_block, tally
from chainrule.printing.breaking import pieces
from chainrule.printing.numbers import exact, literal
from chainrule.read.from_sympy import SympyReader
from chainrule.read.vocabulary import Vocabulary

_MOST_TABLE_ROWS = 60


@roomy
def derivative_page(subject: Subject, values: Mapping[str, Any], digits: int = 4) -> Page:
    title = "A gradient" if subject.formula is None else "A derivative" if subject.wrt else "A formula"
    blocks = query_blocks(subject, values, check_digits(digits))
    return Page(title, [*blocks, *tally(blocks)])


def query_blocks(subject: Subject, values: Mapping[str, Any], digits: int) -> list[Block]:
    working, formula = subject.working, subject.formula
    blocks: list[Block] = []
    if formula is not None:
        left = formula.statement.left
        read = (
            row(
                left,
                [formula.written],
                subject.style,
                sign=r"\leftarrow" if formula.statement.sign == ":=" else "=",
            )
            if left
            else row(formula.written, [], subject.style)
        )
        blocks += [Paragraph(["The formula, as it was read:"]), Equations([read])]
    if working.steps:
        by = series([math(sym(name), subject.style) for name in subject.wrt])
        is_entry = working.matrix is None and working.indices
        entry = say(
            "entry {}, of shape {}",
            Math(", ".join(math(idx, subject.style).latex for idx in working.indices)),
            shape_math(subject.shape),
        )
        remark = entry if is_entry else [shape_math(subject.shape)] if working.indices else []
        blocks += (
            [
                Paragraph(
                    say("Its derivative by {}:", by) if subject.wrt else ["With its derivatives worked out:"]
                )
            ]
            if formula
            else []
        )
        blocks += [Equations([row(subject.asked, [working.result], subject.style, remark)], is_result=True)]
        blocks += [*legend(working.result), *[Paragraph([note], is_aside=True) for note in subject.notes]]
        blocks.append(Section(["Working"], [steps_block(subject)]))
    blocks += _value_section(subject, values, digits) if values or not subject.setting.variables else []
    blocks += _behaviour_section(subject, values) if formula is not None else []
    if not has(working.body, "fn") and working.body.names and working.body.size < 2000:
        rewrites = rewrite_blocks(subject.query.rewrites, subject.style, subject.verdict)
        blocks += [Section(["Computing it"], rewrites)] if rewrites else []
    return blocks


def _value_section(subject: Subject, values: Mapping[str, Any], digits: int) -> list[Block]:
    value, given, style = subject.at(values), given_values(subject, values), subject.style
    with_formula = [subject]
    if subject.wrt and subject.formula and subject.formula.equation.body.names <= given.keys():
        with_formula.insert(0, differentiated(subject, []))
    if table := table_of(with_formula, values):
        headers, columns = table
        rows = [
            [[number(cell, digits)] for cell in cells]
            for cells in list(zip(*columns, strict=True))[:_MOST_TABLE_ROWS]
        ]
        caption = (
            [f"The first {len(rows)} of {len(columns[0]):,} rows."] if len(rows) < len(columns[0]) else []
        )
        return [
            Section(
                ["Values"], [Table([[math(e, style)] for e in headers], rows, "r" * len(headers), caption)]
            )
        ]
    known = [Row(pieces(sym(name), style), [[array_piece(held, digits)]]) for name, held in given.items()]
    if not subject.query.is_scalar or hasattr(value, "shape"):
        result = Row(pieces(subject.asked, style), [[array_piece(value, digits)]])
        return [Section(["Value"], [Equations(known), Equations([result], is_result=True)])]
    shown = subject.result if subject.working.steps else subject.asked
    can_substitute = subject.working.body.names <= given.keys() and not has(shown, "fn")
    stages = (
        [substituted(shown, given, max(digits, 8)), term_values(subject.working.body, given, digits)]
        if can_substitute
        else []
    )
    point = series(
        [Math(f"{math(sym(name), style).latex} = {number(held, 15).latex}") for name, held in given.items()]
    )
    blocks: list[Block] = [Paragraph(say("At {}:", point))] if given else []
    blocks.append(Equations([row(shown, [*stages, literal(value, digits)], style)], is_result=True))
    if subject.formula and subject.query.uses_convention(values):
        blocks.append(
            Paragraph(["There is no derivative at this point; the value is the convention's."], is_aside=True)
        )
    return [Section(["Value"], blocks)]


def _behaviour_section(subject: Subject, values: Mapping[str, Any]) -> list[Block]:
    """A plot and the limits, for a formula in one variable once the others have values."""
    assert subject.formula is not None
    given, names = given_values(subject, values), subject.formula.equation.body.names
    open_names = [name for name in names if name not in given or hasattr(given[name], "shape")]
    moving = list(dict.fromkeys([*subject.wrt, *open_names])) or (list(names) if len(names) == 1 else [])
    if (
        len(moving) != 1
        or not subject.query.is_scalar
        or has(subject.working.question, "fn")
        or subject.working.body.size > 2000
    ):
        return []
    (name,) = moving
    fixed = {other: value for other, value in given.items() if other != name}
    curves = [differentiated(subject, []), subject if subject.wrt else differentiated(subject, [name])]
    try:
        plot = curves_plot(curves, name, fixed, given.get(name))
    except ChainruleError:
        plot = None
    body = swap(
        curves[0].working.body, {sym(other): num(exact(float(value))) for other, value in fixed.items()}
    )
    rows = []
    for side, place in ((-1, r"-\infty"), (1, r"\infty")):
        found = limit_at_infinity(body, name, side) if name in body.names else None
        if found is not None:
            head = rf"\lim_{{{math(sym(name), subject.style).latex} \to {place}}} "
            inside = pieces(subject.formula.written, subject.style)
            left = [
                (head + (r"\bigl(" if len(inside) > 1 else ""), 5.0),
                *inside,
                *([(r"\bigr)", 1.0)] if len(inside) > 1 else []),
            ]
            rows.append(Row(left, [pieces(SympyReader(Vocabulary()).read(found), subject.style)]))
    blocks: list[Block] = [*filter(None, [plot]), *([Equations(rows)] if rows else [])]
    return [Section(["How it behaves"], blocks)] if blocks else []
