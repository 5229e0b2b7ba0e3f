"""What `diff` and `eval` print alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chainrule.cli.options import note
from chainrule.cli.terminal import number_text, table_text, text_of
from chainrule.document.numbers import substituted
from chainrule.document.subject import Subject, given_values, table_of
from chainrule.ir import ops
from chainrule.ir.errors import listed
from chainrule.ir.expr import has
from chainrule.ir.names import canonical
from chainrule.printing.text import to_text


def as_read(subject: Subject) -> str:
    assert subject.formula is not None
    left, sign = subject.formula.statement.left, subject.formula.statement.sign
    return (f"{to_text(left)} {sign} " if left else "") + text_of(subject.formula.written, subject)


def note_unused(subject: Subject, values: Mapping[str, Any]) -> None:
    written = {canonical(name) for name in subject.asked.names}
    if unused := [name for name in subject.query.ignored(values) if name not in written]:
        note(
            f"{listed(unused)} {'does' if len(unused) == 1 else 'do'} not occur in the formula, and "
            "so changes nothing."
        )


def value_lines(subjects: list[Subject], values: Mapping[str, Any], digits: int | None) -> list[str]:
    """A table for lists, and the substitution for a single point."""
    if any(hasattr(value, "shape") for value in values.values()) and (table := table_of(subjects, values)):
        rows = [[number_text(cell, digits) for cell in cells] for cells in zip(*table[1], strict=True)]
        return [table_text([text_of(e, subjects[0]) for e in table[0]], rows)]
    lines = []
    for subject in subjects:
        value, given = subject.at(values), given_values(subject, values)
        shown = subject.result if subject.working.solved else subject.asked
        stages = [text_of(shown, subject)]
        if subject.query.is_scalar and not hasattr(value, "shape") and not has(shown, ops.FN):
            stages.append(text_of(substituted(shown, given, 15), subject))
        head, *rest = dict.fromkeys([*stages, number_text(value, digits)])
        lines += (
            [text_of(subject.asked, subject), f"  = {head}"] if subject.wrt and len(subjects) > 1 else [head]
        )
        lines += [f"  = {stage}" for stage in rest]
        if subject.working.solved and subject.query.uses_convention(values):
            note("there is no derivative at this point; the value is the convention's.")
    return lines
