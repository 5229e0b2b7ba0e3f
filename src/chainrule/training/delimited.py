"""CSV and TSV files, a block of lines at a time, so that memory follows the numbers and not the text."""

from __future__ import annotations

import csv
import io
import warnings
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from chainrule.core.errors import ChainruleError
from chainrule.read.files import decoded
from chainrule.training import cells
from chainrule.training.tables import SAMPLE_ROWS, Table, header_row, is_blank, refuse_summary

_BLOCK_BYTES = 1 << 19
_DELIMITERS = ",;\t| "


def _blocks(path: str) -> Iterator[list[str]]:
    """The lines of a file, in runs that end outside quotation marks."""
    with open(path, "rb") as file:
        while raw := file.read(_BLOCK_BYTES):
            is_wide = b"\0" in raw  # in UTF-16 a line does not end at the byte 10
            parts = [raw, file.read() if is_wide else file.readline()]
            quotes = sum(part.count(b'"') for part in parts if b'"' in part)
            while quotes % 2 and parts[-1]:
                parts.append(file.readline())
                quotes += parts[-1].count(b'"')
            raw = b"".join(parts)
            text = raw.decode() if raw.isascii() and not is_wide else decoded(raw, path)
            yield io.StringIO(text.rstrip("\x1a"), newline=None).readlines()


class Delimited(Table):
    def __init__(self, path: str, wanted: Collection[str]) -> None:
        self.name = path
        lines = next(_blocks(path), [])
        if is_blank(lines):
            raise ChainruleError(f"{path} is empty.", "A table has a row of column names, then its rows.")
        self.delimiter = max(_DELIMITERS, key=lambda delimiter: self._merit(lines[:60], delimiter, wanted))
        rows = list(islice(self._rows(lines, 0), SAMPLE_ROWS))
        top = header_row([row for _, row in rows], wanted)[0]
        self.header_line, header = rows[top] if rows else (0, [])
        self.headers = list(map(cells.text_of, header))
        self.sample = [row for _, row in rows[top + 1 :]]
        self.line_numbers: list[Sequence[int]] = []

    def _merit(self, lines: list[str], delimiter: str, wanted: Collection[str]) -> tuple[Any, ...]:
        """The right delimiter shows the wanted names, and rows as wide as their header."""
        try:
            rows = [row for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True) if row]
        except csv.Error:
            return (-1,)
        top, names = header_row(rows, wanted)
        fitting = [len(row) == len(rows[top]) for row in rows[top + 1 :]]
        fits = 2 * sum(fitting) >= len(fitting)
        is_split = bool(rows) and len(rows[top]) > 1
        return names if fits or delimiter != " " else 0, fits, is_split and delimiter != " ", is_split

    def _rows(self, lines: list[str], before: int) -> Iterator[tuple[int, list[str]]]:
        """Each row that has something in it, with the number of its line."""
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        ended = 0
        try:
            for row in reader:
                # A quotation that never closes would swallow the rows after it.
                if reader.line_num == len(lines) > ended + 1 and "".join(lines[ended:]).count('"') % 2:
                    raise csv.Error("a quotation mark is never closed")
                ended = reader.line_num
                if not is_blank(row):
                    yield before + ended, row
        except csv.Error as error:
            raise ChainruleError(
                f"In {self.name}, row {before + ended + 1} cannot be read: {error}.",
                "Save the table again, as CSV.",
            ) from None

    def row_number(self, row: int) -> int:
        return int(np.concatenate(self.line_numbers)[row])

    def columns(self, places: Sequence[int]) -> list[Any]:
        samples = {place: [row[place] for row in self.sample if place < len(row)] for place in places}
        text = {place for place in places if cells.is_text(samples[place])}
        mark = cells.decimal_mark((cell for place in places for cell in samples[place]), self.delimiter)
        parts: dict[int, list[Any]] = {place: [] for place in places}
        self.line_numbers, before = [], 0
        last: list[tuple[int, list[str]]] = []
        for lines in _blocks(self.name):
            if not before:
                before, lines = self.header_line, lines[self.header_line :]
            found = self._regular(lines, places, text, mark)
            if found is None:
                rows = list(self._rows(lines, before))
                found = self._irregular(rows, places, text, mark)
                self.line_numbers.append([number for number, _ in rows])
                last = rows[-1:] or last
            else:
                self.line_numbers.append(range(before + 1, before + len(lines) + 1))
                last = list(self._rows(lines[-1:], before + len(lines) - 1))
            for place, part in zip(places, found, strict=True):
                parts[place].append(part)
            before += len(lines)
        for number, row in last:
            refuse_summary(row, number, self.name, self.sample)
        return [np.concatenate(parts.pop(place)) for place in places]

    def _regular(
        self, lines: list[str], places: Sequence[int], text: set[int], mark: str
    ) -> list[Any] | None:
        """The columns by NumPy's reader, or None if any line needs a closer look."""
        if mark != ".":
            joined = "".join(lines)
            if "." in joined or self.delimiter == "," or ("," in joined and not mark):
                return None
            lines = joined.replace(",", ".").removesuffix("\n").split("\n")
        kinds = [
            "O" if place in text else "f8" if place in places else "U1" for place in range(len(self.headers))
        ]
        try:
            with warnings.catch_warnings(action="ignore"):
                records = np.loadtxt(
                    lines, [("", kind) for kind in kinds], None, self.delimiter, ndmin=1, quotechar='"'
                )
        except ValueError:
            return None
        found = [records[f"f{place}"].copy() for place in places]
        for column in found:
            if column.dtype == object:
                # Equal labels share one string, with any commas put back.
                labels = {cell: cell if mark == "." else cell.replace(".", ",") for cell in set(column)}
                column[:] = [labels[cell] for cell in column]
                if any(not label.strip() or '"' in label for label in labels):
                    return None
            elif not np.isfinite(column).all():
                return None
        return found if len(records) == len(lines) > 0 and not lines[-1].count('"') % 2 else None

    def _irregular(
        self, rows: list[tuple[int, list[str]]], places: Sequence[int], text: set[int], mark: str
    ) -> list[Any]:
        width = len(self.headers)
        for number, row in rows:
            if len(row) > width and not is_blank(row[width:]):
                raise ChainruleError(
                    f"In {self.name}, row {number} has {len(row)} cells, but the header has {width}.",
                    f'Put quotation marks around any cell that holds "{self.delimiter}", or name every column.',
                )

        def column(place: int) -> Any:
            held = [row[place] if place < len(row) else "" for _, row in rows]
            if place in text:
                return np.array(held, object)
            return cells.numbers(held, mark, lambda row: self.cell_name(rows[row][0], place))

        return [column(place) for place in places]
