"""CSV and TSV files, a block of lines at a time, so that memory follows the numbers and not the text."""

from __future__ import annotations

import csv
import io
import os
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from chainrule.files import decoded
from chainrule.ir.errors import ChainruleError
from chainrule.training import bulk, cells
from chainrule.training.tables import SAMPLE_ROWS, Table, header_row, is_blank, refuse_summary

_LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 1 << 19, 1 << 22
_THREADS, _LONGEST_ROW, _SAMPLE_CELLS = 2, 100_000, 6000
T = TypeVar("T")
_DELIMITERS = ",;\t| "


def _is_utf8(raw: bytes) -> bool:
    return raw.isascii() or raw.decode(errors="ignore").encode() == raw


def _blocks(path: str, size: int) -> Iterator[bytes]:
    """A file as UTF-8, in runs of whole lines that end outside quotation marks."""
    with open(path, "rb") as file:
        while raw := file.read(size):
            is_wide = b"\0" in raw  # in UTF-16 a line does not end at the byte 10
            parts = [raw, file.read() if is_wide else file.readline()]
            quotes = sum(part.count(b'"') for part in parts if b'"' in part)
            while quotes % 2 and parts[-1]:
                parts.append(file.readline())
                quotes += parts[-1].count(b'"')
            raw = b"".join(parts)
            raw = raw.removeprefix(BOM_UTF8) if _is_utf8(raw) and not is_wide else decoded(raw, path).encode()
            if b"\0" in raw:
                raise ChainruleError(f"{path} is not a text file.", "Save the table as CSV, xlsx or npz.")
            yield (raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in raw else raw).rstrip(b"\x1a")


def _in_threads(work: Callable[[bytes], T], blocks: Iterable[bytes]) -> Iterator[T]:
    """Like a pool's map, but with only a few blocks in memory at a time."""
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[Future[T]] = deque()
        for block in blocks:
            waiting.append(pool.submit(work, block))
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _lines(block: bytes) -> list[str]:
    return io.StringIO(block.decode()).readlines()


class Delimited(Table):
    def __init__(self, path: str, wanted: Collection[str]) -> None:
        self.name = path
        self.block_bytes = min(_MOST_BLOCK_BYTES, _LEAST_BLOCK_BYTES + os.path.getsize(path) // 20)
        self.reader = bulk.reader_for(os.path.getsize(path))
        lines = _lines(next(_blocks(path, _LEAST_BLOCK_BYTES), b""))
        if is_blank(lines):
            raise ChainruleError(f"{path} is empty.", "A table has a row of column names, then its rows.")
        self.delimiter = max(_DELIMITERS, key=lambda delimiter: self._merit(lines[:60], delimiter, wanted))
        rows = list(islice(self._rows(lines, 0), SAMPLE_ROWS))
        top = header_row([row for _, row in rows], wanted)[0]
        self.header_line, header = rows[top] if rows else (0, [])
        self.headers = list(map(cells.text_of, header))
        self.sample = [row for _, row in rows[top + 1 :]]
        self.line_numbers: list[Any] = []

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
        sample = self.sample[: max(10, _SAMPLE_CELLS // max(1, len(places)))]
        samples = {place: [row[place] for row in sample if place < len(row)] for place in places}
        text = {place for place in places if cells.is_text(samples[place])}
        mark = cells.decimal_mark((cell for place in places for cell in samples[place]), self.delimiter)
        parts: dict[int, list[Any]] = {place: [] for place in places}
        self.line_numbers, before = [], self.header_line
        last: list[tuple[int, list[str]]] = []
        kinds = [bulk.UNUSED] * len(self.headers)
        for place in places:
            kinds[place] = bulk.LABEL if place in text else bulk.NUMBER

        def read(block: bytes) -> tuple[bytes, int, dict[int, Any] | None]:
            count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10)) + (not block.endswith(b"\n"))
            blank_at_end = len(block[-99:]) - len(block[-99:].rstrip(b"\n")) - block.endswith(b"\n")
            return block, count, self._regular(block, count - blank_at_end, kinds, mark)

        for block, count, found in _in_threads(read, self._body()):
            if found is None:
                rows = list(self._rows(_lines(block), before))
                found = self._irregular(rows, places, text, mark)
                self.line_numbers.append(np.array([number for number, _ in rows], int))
                last = rows[-1:] or last
            else:
                end = before + len(found[0])
                self.line_numbers.append(range(before + 1, end + 1))
                tail = block[-_LONGEST_ROW:].rstrip(b"\n").rpartition(b"\n")[2].decode(errors="ignore")
                last = list(self._rows([tail], end - 1))
            for place in places:
                parts[place].append(found[place])
            before += count
        for number, row in last:
            refuse_summary(row, number, self.name, self.sample)
        return [np.concatenate(parts.pop(place) or [[]]) for place in places]

    def _body(self) -> Iterator[bytes]:
        blocks = _blocks(self.name, self.block_bytes)
        yield from next(blocks, b"").split(b"\n", self.header_line)[self.header_line :]
        yield from blocks

    def _regular(self, block: bytes, count: int, kinds: list[str], mark: str) -> dict[int, Any] | None:
        """The columns of a block with one good row on each line, or None if it needs a closer look."""
        if mark != ".":
            if b"." in block or self.delimiter == "," or (b"," in block and not mark):
                return None
            block = block.replace(b",", b".")
        if not block or block.isspace() or (b'"' in block and block.count(b'"') % 2):
            return None
        try:
            columns = self.reader(block, self.delimiter, kinds)
        except ValueError:
            return None
        for column, kind in zip(columns, kinds, strict=True):
            if len(column) != count or (kind == bulk.NUMBER and not np.isfinite(column).all()):
                return None
            if kind == bulk.LABEL:
                # Equal labels share one string, with any commas put back.
                labels = {cell: cell if mark == "." else cell.replace(".", ",") for cell in set(column)}
                column[:] = [labels[cell] for cell in column]
                if any(not label.strip() or '"' in label for label in labels):
                    return None
        return dict(enumerate(columns))

    def _irregular(
        self, rows: list[tuple[int, list[str]]], places: Sequence[int], text: set[int], mark: str
    ) -> dict[int, Any]:
        width = len(self.headers)
        for number, row in rows:
            if len(row) > width and not is_blank(row[width:]):
                raise ChainruleError(
                    f"In {self.name}, row {number} has {len(row)} cells, but the header has {width}.",
                    f'Put any cell that holds "{self.delimiter}" in quotation marks, or name every column.',
                )

        def column(place: int) -> Any:
            held = [row[place] if place < len(row) else "" for _, row in rows]
            if place in text:
                return np.array(held, object)
            return cells.numbers(held, mark, lambda row: self.cell_name(rows[row][0], place))

        return {place: column(place) for place in places}
