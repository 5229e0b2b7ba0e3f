"""Steps, numbers and tables as terminal text."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

from chainrule.document.subject import Subject
from chainrule.ir.expr import Expr
from chainrule.ir.steps import Move, Step
from chainrule.printing.breaking import elided
from chainrule.printing.numbers import full_digits, rounded_digits
from chainrule.printing.text import brief, to_text

_MOST_STEPS = 60


def faint(text: str) -> str:
    return f"\033[2m{text}\033[0m" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text


def text_of(e: Expr, subject: Subject) -> str:
    return to_text(elided(e), subject.style.taken)


def _move(move: Move, subject: Subject) -> str:
    taken = subject.style.taken
    if move.law is None:
        is_cited = move.rule in ("reuse forward values", "use a fact")
        return f"{brief(move.before, taken)} = {brief(move.after, taken)}" if is_cited else ""
    named = ", ".join(f"{to_text(name)} = {brief(part, taken)}" for name, part in move.bindings)
    return " = ".join(map(to_text, move.law)) + (f", with {named}" if named else "")


def step_lines(subject: Subject, steps: Sequence[Step], indent: str = "  ") -> list[str]:
    lines = []
    for step in steps[:_MOST_STEPS]:
        moves = list(
            dict.fromkeys(
                filter(None, [_move(move, subject) for move in step.moves[:4] if move.rule == step.rule])
            )
        )
        notes = dict.fromkeys(filter(None, [step.note, *(move.note for move in step.moves)]))
        heading = f"{step.rule} ({subject.verdict(step)})" + (f": {moves[0]}" if moves else "")
        lines.append(f"{indent}= {text_of(step.after, subject)}")
        lines += [faint(f"{indent}      {words}") for words in (heading, *moves[1:], *notes)]
    if len(steps) > _MOST_STEPS:
        lines.append(faint(f"{indent}... and {len(steps) - _MOST_STEPS} more steps, which --json lists"))
    return lines


def number_text(value: Any, digits: int | None = None) -> str:
    def one(x: Any) -> str:
        return full_digits(float(x)) if digits is None else rounded_digits(float(x), digits)

    if not getattr(value, "ndim", 0):
        return one(value)
    import numpy as np

    text = np.array2string(
        value, separator=", ", formatter={"float_kind": one}, threshold=200, max_line_width=110
    )
    return "\n" + text if value.ndim > 1 else text


def table_text(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headers, *rows, strict=True)]
    lines = [headers, ["-" * width for width in widths], *rows]
    return "\n".join(
        "  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)) for line in lines
    )
