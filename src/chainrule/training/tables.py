"""Named columns out of a workbook, an npz file, a data frame or a dict of arrays."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from chainrule.ir.errors import ChainruleError, listed
from chainrule.ir.names import canonical
from chainrule.numeric.soundness import is_chunked
from chainrule.training import cells
from chainrule.training.cells import Where

SAMPLE_ROWS, _MOST_TITLE_ROWS = 300, 50
_NUMERIC = re.compile(r"[-+\d.,;\s]*")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|mean|average)\b\W*", re.I)


@lru_cache(maxsize=10_000)
def folded(header: str) -> str:
    """What headers share when they differ only in letter case, spaces or the spelling of a name."""
    text = cells.text_of(header).casefold().removeprefix("# ")  # as numpy.savetxt writes the first
    words = re.sub(r"[\s_\-\u200b\ufeff]+", "_", text).strip("_")
    return unicodedata.normalize("NFKC", canonical(words)).replace("_", "")


class Table:
    name: str
    headers: list[str]

    def columns(self, places: Sequence[int]) -> list[Any]:
        """Each as finite float64 numbers or, if it holds labels, as an array of objects."""
        raise NotImplementedError

    def row_number(self, row: int) -> int:
        """As an editor or a spreadsheet counts."""
        return row + 1

    def cell_name(self, row_number: int, place: int) -> str:
        return f"In {self.name}, row {row_number} of column {self.headers[place]}"

    def where(self, place: int) -> Where:
        return lambda row: self.cell_name(self.row_number(row), place)

    def find(self, wanted: str) -> int | None:
        places = [place for place, header in enumerate(self.headers) if header == wanted]
        key = folded(wanted)
        places = places or [place for place, header in enumerate(self.headers) if folded(header) == key]
        if len(places) > 1:
            numbers = listed([str(place + 1) for place in places])
            raise ChainruleError(
                f"In {self.name}, columns {numbers} are each called {wanted}.",
                "Rename all but one.",
            )
        return places[0] if places else None


def is_blank(row: Iterable[Any]) -> bool:
    return not any(cell is not None and str(cell).strip() for cell in row)


def header_row(rows: Sequence[Sequence[Any]], wanted: Collection[str]) -> tuple[int, int]:
    """Which row is the header, below any title, and how many of the wanted names it has."""
    exact, keys = set(wanted), set(map(folded, wanted))
    filled = [[cell for cell in row if not is_blank([cell])] for row in rows[:_MOST_TITLE_ROWS]]
    usual = Counter(len(row) for row in filled if row).most_common(1)

    def merit(place: int) -> tuple[int, bool, int]:
        words = [cell for cell in filled[place] if isinstance(cell, str)]
        names = keys.intersection(folded(w[:200]) for w in words if w in exact or not _NUMERIC.fullmatch(w))
        return len(names), bool(usual) and len(filled[place]) >= usual[0][0], -place

    best = max(range(len(filled)), key=merit, default=0)
    return best, merit(best)[0] if filled else 0


def refuse_summary(last_row: Sequence[Any], number: int, name: str, earlier: Iterable[Sequence[Any]]) -> None:
    """A row of totals would pass for data wherever its caption is in a column that no input reads."""
    caption = next((cell for cell in last_row if not is_blank([cell])), "")
    if _SUMMARY.fullmatch(cells.text_of(caption)) and sum(caption in row for row in earlier) <= 1:
        raise ChainruleError(
            f'In {name}, row {number} is marked "{caption}", so it sums up the others.', "Delete that row."
        )


def refuse_totals(table: Table, columns: Sequence[Any]) -> None:
    """A last row that adds up every column in use, where that can hardly be chance."""
    numbers = [column for column in columns if column.dtype.kind == "f" and column.ndim == 1]
    count = len(numbers[0]) if numbers else 0
    if count < 3 or not all(np.isclose(c[:-1].sum(), c[-1], rtol=1e-9, atol=0) for c in numbers):
        return
    earlier_gap, last_gap = (
        table.row_number(row + 1) - table.row_number(row) for row in (count - 3, count - 2)
    )
    is_set_off = last_gap > earlier_gap
    is_wide = len(numbers) > 1 and count > 3 and max(abs(column[-1]) for column in numbers) > 1
    if is_set_off or (is_wide and (count > 5 or any((column % 1).any() for column in numbers))):
        raise ChainruleError(
            f"In {table.name}, row {table.row_number(count - 1)} is the sum of the rows above it.",
            "If it is a row of totals, delete it. If it is data, move it up.",
        )


class Arrays(Table):
    """Columns, or whole arrays, that are in memory already."""

    def __init__(self, name: str, arrays: Iterable[tuple[Any, Any]]) -> None:
        pairs = list(arrays)
        self.name, self.headers = name, [str(key) for key, _ in pairs]
        self.arrays = [array for _, array in pairs]

    def columns(self, places: Sequence[int]) -> list[Any]:
        return [self.column(place) for place in places]

    def column(self, place: int) -> Any:
        held, header = self.arrays[place], self.headers[place]
        if is_chunked(held) or hasattr(held, "to_dask_array"):
            from chainrule.training.streaming import checked_column

            return checked_column(held, header)
        try:
            array = np.ma.filled(held.astype(object), np.nan) if np.ma.is_masked(held) else np.asarray(held)
        except (ValueError, TypeError, RuntimeError):
            raise ChainruleError(
                f"In {self.name}, {header} is not an array with rows of equal length.",
                "Give each row every entry.",
            ) from None
        if array.dtype.kind in "cmM":
            raise ChainruleError(
                f"In {self.name}, {header} holds {array.dtype}.", "Convert it to real numbers."
            )
        flat, width = array.reshape(-1), max(1, array[:1].size if array.ndim else 1)

        def where(entry: int) -> str:
            return self.where(place)(entry // width)

        if array.dtype.kind in "biuf":
            finite = np.isfinite(flat)
            if not finite.all():
                raise cells.bad_cell(flat[finite.argmin()], where(int(finite.argmin())))
            return array.astype(np.float64, copy=False)
        sample = flat[:SAMPLE_ROWS].tolist()
        if array.size == len(np.atleast_1d(array)) and cells.is_text(sample):
            return np.array([cells.text_of(cell) for cell in flat], object)
        return cells.numbers(flat.tolist(), cells.decimal_mark(sample), where).reshape(array.shape)


class Sheet(Arrays):
    """The one sheet of a workbook that has the wanted columns."""

    def __init__(self, path: str, wanted: Collection[str]) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with CalamineWorkbook.from_path(path) as book:
                sheets = {
                    title: book.get_sheet_by_name(title).to_python(skip_empty_area=False)
                    for title in book.sheet_names
                }
        except CalamineError as error:
            raise ChainruleError(f"Cannot read {path} as a workbook: {error}.", "Save it again.") from None
        merits = {title: (header_row(rows, wanted)[1], bool(rows)) for title, rows in sheets.items()}
        best = [title for title, merit in merits.items() if merit == max(merits.values())]
        if len(best) > 1 and merits[best[0]][0]:
            raise ChainruleError(
                f"In {path}, the sheets {listed(best)} each have the model's columns.",
                "Save the one that you mean as a file of its own.",
            )
        rows = sheets[best[0]] or [[]]
        top = header_row(rows, wanted)[0]
        self.numbers = [place + 1 for place in range(top + 1, len(rows)) if not is_blank(rows[place])]
        body = [rows[number - 1] for number in self.numbers]
        if body:
            refuse_summary(body[-1], self.numbers[-1], path, body)
        columns = [np.array([row[place] for row in body], object) for place in range(len(rows[top]))]
        super().__init__(path, zip(map(cells.text_of, rows[top]), columns, strict=True))

    def row_number(self, row: int) -> int:
        return self.numbers[row]
