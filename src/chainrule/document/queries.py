"""The document of a query: a formula's value or its derivative."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from chainrule.document.blocks import (
    Block,
    Cell,
    Equations,
    Math,
    Page,
    Paragraph,
    Plot,
    Row,
    Section,
    Table,
    say,
    series,
)
from chainrule.document.figures import curves_plot, ordinal
from chainrule.document.model.equations import legend
from chainrule.document.numbers import answer, array_piece, check_digits, number, substituted, term_values
from chainrule.document.subject import Subject, differentiated, given_values, table_of
from chainrule.document.working import math, rewrite_blocks, row, shape_words, steps_block, tally
from chainrule.evaluation.limits import limit_at_infinity
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError
from chainrule.ir.expr import has, num, sym
from chainrule.ir.expr import replace as swap
from chainrule.printing.breaking import pieces
from chainrule.printing.numbers import exact, literal
from chainrule.printing.text import shape_text, to_text
from chainrule.read.from_sympy import SympyReader
from chainrule.read.vocabulary import Vocabulary

_MOST_TABLE_ROWS = 60
Values = Mapping[str, Any]


def derivative_page(subject: Subject, values: Values, digits: int = 4) -> Page:
    title = "A gradient" if subject.formula is None else "A derivative" if subject.wrt else "A formula"
    blocks = query_blocks(subject, values, check_digits(digits))
    return Page(title, [*blocks, *_cells(subject, values), *tally(blocks)])


def query_blocks(subject: Subject, values: Values, digits: int) -> list[Block]:
    working, formula = subject.working, subject.formula
    blocks: list[Block] = [Paragraph(["The formula, as it was read:"]), as_read(subject)] if formula else []
    if working.steps:
        by = series([math(sym(name), subject.style) for name in dict.fromkeys(subject.wrt)])
        lead = (
            say("Its {}derivative by {}:", ordinal(len(subject.wrt)), by)
            if subject.wrt
            else ["With its derivatives worked out:"]
        )
        blocks += [*([Paragraph(lead)] if formula else []), *result_blocks(subject)]
        blocks.append(Section(["Working"], [steps_block(subject)]))
    if values or not subject.setting.variables:
        shown = value_blocks(subject, values, digits)
        blocks.append(Section(["Values" if isinstance(shown[0], Table) else "Value"], shown))
    if formula and moving_name(subject, values):
        blocks += _behaviour_section(subject, values)
    if not has(working.body, ops.FN) and working.body.names and working.body.size < 2000:
        rewrites = rewrite_blocks(subject.query.rewrites, subject.style, subject.verdict)
        blocks += [Section(["Computing it"], rewrites, "everything", is_answer=True)] if rewrites else []
    return blocks


def as_read(subject: Subject) -> Equations:
    assert subject.formula is not None
    statement, written = subject.formula.statement, subject.formula.written
    if not statement.left:
        return Equations([row(written, [], subject.style)])
    sign = r"\leftarrow" if statement.sign == ":=" else "="
    return Equations([row(statement.left, [written], subject.style, sign=sign)])


def result_blocks(subject: Subject) -> list[Block]:
    working, style = subject.working, subject.style
    remark = shape_words(subject.shape) if working.indices else []
    indices, entry = Math(", ".join(math(idx, style).latex for idx in working.indices)), list[Block]()
    if working.matrix is None and working.indices:
        remark = say("entry {}; {}", indices, remark)
    elif working.indices and subject.formula and subject.formula.in_index_notation:
        entry = [
            Equations(
                [Row([(rf"\text{{entry }} {indices.latex}", 7)], [pieces(working.entry, style)], given=0)]
            )
        ]
    result = Equations([row(subject.asked, [working.result], style, remark)], is_result=True)
    return [
        result,
        *entry,
        *legend(working.result, style=style),
        *[Paragraph([note], is_aside=True) for note in subject.notes],
    ]


def table_blocks(subjects: Sequence[Subject], values: Values, digits: int) -> list[Block]:
    """A column for each list among the values, and for each subject; nothing if there is no list."""
    if not (table := table_of(list(subjects), values)):
        return []
    headers, columns = table
    given = len(columns) - len(subjects)
    rows = [
        [[(number if place < given else answer)(cell, digits)] for place, cell in enumerate(cells)]
        for cells in zip(*[column[:_MOST_TABLE_ROWS] for column in columns], strict=True)
    ]
    caption = [f"The first {len(rows)} of {len(columns[0]):,} rows."] if len(rows) < len(columns[0]) else []
    return [Table([[math(e, subjects[0].style)] for e in headers], rows, "r" * len(headers), caption)]


def value_blocks(subject: Subject, values: Values, digits: int) -> list[Block]:
    value, given, style = subject.at(values), given_values(subject, values), subject.style
    with_formula = [subject]
    if subject.wrt and subject.formula and subject.formula.equation.body.names <= given.keys():
        with_formula.insert(0, differentiated(subject, []))
    if table := table_blocks(with_formula, values, digits):
        return table
    if not subject.query.is_scalar or hasattr(value, "shape"):
        known = [Row(pieces(sym(name), style), [[array_piece(held, digits)]]) for name, held in given.items()]
        result = Row(pieces(subject.asked, style), [[array_piece(value, digits)]])
        return [Equations(known), Equations([result], is_result=True)]
    shown = subject.result if subject.working.steps else subject.asked
    stages = [shown]
    if subject.working.body.names <= given.keys() and not has(shown, ops.FN):
        stages += filter(
            None,
            [substituted(shown, given, max(digits, 8)), term_values(subject.working.body, given, digits)],
        )
    point = [
        Math(f"{math(sym(name), style).latex} = {number(held, 15).latex}") for name, held in given.items()
    ]
    blocks: list[Block] = [Paragraph(say("At {}:", series(point)))] if given else []
    blocks.append(Equations([row(subject.asked, [*stages, literal(value, digits)], style)], is_result=True))
    if subject.formula and subject.query.uses_convention(values):
        words = "There is no derivative at this point; the value is the convention's."
        blocks.append(Paragraph([words], is_aside=True))
    return blocks


def moving_name(subject: Subject, values: Values) -> str | None:
    """The one name that a scalar formula varies with, once the others have their values."""
    assert subject.formula is not None
    given, names = given_values(subject, values), subject.formula.equation.body.names
    open_names = [name for name in names if name not in given or hasattr(given[name], "shape")]
    moving = list(dict.fromkeys([*subject.wrt, *open_names])) or list(names)
    is_plain = (
        subject.query.is_scalar
        and not has(subject.working.question, ops.FN)
        and subject.working.body.size <= 2000
    )
    return moving[0] if is_plain and len(moving) == 1 else None


def plot_of(
    curves: Sequence[Subject], values: Values, span: tuple[float, float] | None = None
) -> Plot | None:
    """A formula, and perhaps a derivative of it."""
    fixed, name = given_values(curves[-1], values), moving_name(curves[-1], values) or ""
    marked = fixed.pop(name, None)
    return curves_plot(curves, name, fixed, marked, span)


def limit_blocks(subject: Subject, values: Values) -> list[Block]:
    assert subject.formula is not None
    name, style = moving_name(subject, values) or "", subject.style
    fixed = {
        sym(other): num(exact(float(held)))
        for other, held in given_values(subject, values).items()
        if other != name
    }
    body, rows = swap(differentiated(subject, []).working.body, fixed), []
    inside = pieces(subject.formula.written, style)
    if len(inside) > 1:
        inside = [(r"\bigl(", 1.0), *inside, (r"\bigr)", 1.0)]
    for side, place in ((-1, r"-\infty"), (1, r"\infty")):
        found = limit_at_infinity(body, name, side) if name in body.names else None
        if found is not None:
            head = rf"\lim_{{{math(sym(name), style).latex} \to {place}}} \,"
            rows.append(
                Row([(head, 5.0), *inside], [pieces(SympyReader(Vocabulary()).read(found), style)], given=0)
            )
    return [Equations(rows)] if rows else []


def _behaviour_section(subject: Subject, values: Values) -> list[Block]:
    slope = subject if subject.wrt else differentiated(subject, [moving_name(subject, values) or ""])
    try:
        plot = plot_of([differentiated(subject, []), slope], values)
    except ChainruleError:
        plot = None
    blocks: list[Block] = [*([replace(plot, is_answer=True)] if plot else []), *limit_blocks(subject, values)]
    return [Section(["How it behaves"], blocks)] if blocks else []


def _cells(subject: Subject, values: Values) -> list[Block]:
    """The same query in Python, for a notebook."""
    if subject.formula is None or subject.formula.written.size > 2000:
        return []
    formula = repr(to_text(subject.formula.written, subject.style.taken))
    shapes = [
        v.name
        + shape_text(v.shape)
        + " onehot" * v.onehot
        + (f" in {to_text(v.classes)}" if v.classes else "")
        for v in subject.setting.variables.values()
        if v.shape
    ]
    given = [f"given={', '.join(shapes)!r}"] if shapes else []
    plain = repr(
        {name: held.tolist() if hasattr(held, "tolist") else float(held) for name, held in values.items()}
    )
    if not subject.wrt:
        lines = [f"cr.evaluate({', '.join([formula, plain, *given])})"]
    else:
        lines = [f"d = cr.diff({', '.join([formula, *map(repr, subject.wrt), *given])})\nd"]
        lines += [f"d.at({plain})"] if values else []
    return [Cell("import chainrule as cr"), *map(Cell, lines)]
