"""Rows that sum up others, and so are not data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chainrule.ir.errors import ChainruleError
from chainrule.training.tables.cells import text_of
from chainrule.training.tables.table import Column

_TOTAL = re.compile(r"\W*((grand|overall)\W*)?totals?\W*(\(.*\))?|\W*sub\W?totals?\b.*", re.I)
_STATISTIC = re.compile(r"\W*(sum|summe|gesamt|mean|average|avg)\W*", re.I)
# These may be data too: "Average" is a rating, and "Total Recall" a film.
_HINT = re.compile(r"total|summe|gesamt|\b(sum|mean|average|avg)\b|^\W*(all|overall|Σ|∑)\W*$", re.I | re.M)
_ROUNDING = 0.005


def summaries(name: str, columns: Iterable[Column], numbers: Sequence[Any], lines: Any) -> dict[int, str]:
    """The captioned rows that sum up others, with their captions. `numbers` are the columns in use."""
    captions = _captions(columns)
    if not captions:
        return {}
    totals = [row for row, word in captions.items() if _TOTAL.fullmatch(word)]
    found = {*_summing(numbers, list(captions), len(lines)), *_summing(numbers, totals, len(lines))}
    found.update(row for row in totals if any(np.isnan(column[row]) for column in numbers))
    # Among many rows with one caption, a few agree by chance.
    others = {word for row, word in captions.items() if row not in found}
    for row, word in captions.items():
        is_last_statistic = row == len(lines) - 1 and _STATISTIC.fullmatch(word)
        is_sure = _TOTAL.fullmatch(word) or (is_last_statistic and list(captions.values()).count(word) == 1)
        if is_sure and row not in found:
            raise ChainruleError(
                f'In {name}, row {lines[row]} is marked "{word}", but does not sum up the others.',
                "If it is a summary, delete that row. If it is data, word that cell in another way.",
            )
    return {row: word for row, word in captions.items() if word not in others}


def _captions(columns: Iterable[Column]) -> dict[int, str]:
    captions: dict[int, str] = {}
    for column in columns:
        if _HINT.search("\n".join(column.words)):
            hinted = column.by_word([bool(_HINT.search(word)) for word in column.words], False)
            for row in np.flatnonzero(hinted).tolist():
                if not _TOTAL.fullmatch(captions.get(row, "")):
                    captions[row] = text_of(column.cell(row))
    return dict(sorted(captions.items()))


def _summing(numbers: Sequence[Any], captioned: Sequence[int], count: int) -> list[int]:
    """Those that hold the sums or the means of the rows just above, of those just below, or of all."""
    rows = np.array(captioned, int)
    spans: list[tuple[Any, Any]] = [
        (np.append(0, rows[:-1]), rows),
        (rows, np.append(rows[1:], count)),
        (0, rows),
        (0, count),
    ]
    agreeing, filled = np.zeros((len(spans), len(rows))), np.zeros(len(rows))
    for column in numbers if captioned else ():
        is_counted, stated = np.isfinite(column), column[rows]
        is_counted[rows] = False
        sums, counts = (
            np.append(0, np.cumsum(part)) for part in (np.where(is_counted, column, 0), is_counted)
        )
        filled += np.isfinite(stated)
        for agrees, (first, end) in zip(agreeing, spans, strict=True):
            total, many = sums[end] - sums[first], counts[end] - counts[first]
            near = [np.isclose(stated, value, _ROUNDING, 0) for value in (total, total / np.maximum(many, 1))]
            agrees += (many > 0) & (near[0] | near[1])
    return list(rows[2 * agreeing.max(axis=0, initial=0) > filled].tolist())


def refuse_bare_totals(name: str, numbers: Sequence[Any], lines: Any) -> None:
    """A first or last row with no caption, which adds up every column in use."""
    if not numbers or len(lines) < 3:
        return
    for row, rest, beside in ((-1, slice(-1), -2), (0, slice(1, None), 1)):
        if not all(np.isclose(column[rest].sum(), column[row], rtol=1e-9, atol=0) for column in numbers):
            continue
        is_set_off = abs(lines[row] - lines[beside]) > np.diff(lines).min()
        if any(column[row] for column in numbers) and (is_set_off or not _is_patterned(numbers)):
            raise ChainruleError(
                f"In {name}, row {lines[row]} is the sum of the other rows.",
                "If it is a row of totals, delete it. If it is data, move it in among the others.",
            )


def _is_patterned(numbers: Sequence[Any]) -> bool:
    """A truth table, a count such as 1, 2, 3, or a few rows on one line through 0: these add up unasked."""
    block = np.column_stack(numbers)
    is_counting = (np.diff(block, 2, axis=0) == 0).all(axis=0) & (block[0] != block[1])
    is_proportional = len(numbers) > 1 and len(block) < 6 and np.linalg.matrix_rank(block) == 1
    return bool(np.isin(block, (0, 1)).all() or is_counting.any() or is_proportional)
