"""The cells of a table as numbers or labels, however they were typed."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from chainrule.ir.errors import ChainruleError

Where = Callable[[int], str]  # names the cell at a place in a column

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?", "-", "--", "—"}
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_WRITTEN = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_QUANTITY = re.compile(r"\W{0,3}\d.*|[A-Z]{3} \d[\d.,]*|#[A-Z/0]+[!?]|[-+]?inf(inity)?")


def text_of(cell: Any) -> str:
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    return "" if cell is None else " ".join(unicodedata.normalize("NFC", str(cell)).split())


def readings(cell: Any) -> dict[str, float]:
    """The number that a cell is, for each decimal mark under which it is one."""
    if isinstance(cell, (int, float, np.number, np.bool_)):
        return dict.fromkeys(".,", float(cell))
    text = text_of(cell).replace("−", "-")
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _WRITTEN.items()
        if pattern.fullmatch(text)
    }


def decimal_mark(cells: Iterable[Any], delimiter: str = "") -> str:
    """The decimal mark that the cells show, or "" if they leave 1,234 open to two readings."""
    shown, doubtful = set[str](), set[str]()
    for cell in cells:
        found = readings(cell)
        if len(found) == 1:
            shown.update(found)
        elif len(set(found.values())) == 2:
            doubtful.add("," if "," in cell else ".")
    if shown:
        return shown.pop() if len(shown) == 1 else ""
    usual = "," if delimiter == ";" else "."
    return usual if doubtful == {usual} or (not doubtful and usual == ".") else ""


def is_missing(cell: Any) -> bool:
    return text_of(cell).lower() in _MISSING


def is_text(cells: Iterable[Any]) -> bool:
    """Whether most of a column is words."""
    kinds = [not readings(cell) for cell in cells if not is_missing(cell)]
    return 2 * sum(kinds) > len(kinds)


def bad_cell(cell: Any, where: str) -> ChainruleError:
    if is_missing(cell):
        shown = f" ({text_of(cell)})" if text_of(cell) else ""
        return ChainruleError(f"{where} is empty{shown}.", "Fill it in, or delete the row.")
    return ChainruleError(
        f'{where} holds "{text_of(cell)[:60]}", which is not a finite number.',
        "Write a plain number there, without a unit, or delete the row.",
    )


def numbers(cells: Sequence[Any], mark: str, where: Where) -> Any:
    found = np.empty(len(cells))
    for place, cell in enumerate(cells):
        if mark == "." and isinstance(cell, str) and _PLAIN.fullmatch(cell):
            values = {float(cell)}
        else:
            by_mark = readings(cell)
            values = {by_mark[mark]} if mark in by_mark else set(by_mark.values())
        if len(values) == 2:
            raise ChainruleError(
                f'{where(place)} holds "{text_of(cell)}", which may be {min(values, key=abs):g} '
                f"or {max(values, key=abs):g}.",
                "Save the table with commas between cells, decimal points and no thousands separators.",
            )
        found[place] = values.pop() if values else math.nan
        if not math.isfinite(found[place]):
            raise bad_cell(cell, where(place))
    return found


def numbered(cells: Any, known: Sequence[Any] | None, is_class: bool, where: Where) -> tuple[Any, list[Any]]:
    """Each label's number, and the labels: those `known` from training, or else those here, sorted."""
    cells = cells.tolist()
    if known and isinstance(known[0], str):
        cells = list(map(label_text, cells))
    clean = {cell: cell if isinstance(cell, float) else text_of(cell) for cell in dict.fromkeys(cells)}
    words = [label for label in clean.values() if isinstance(label, str)]
    has_quantities = not is_class and known is None and any(map(_QUANTITY.fullmatch, words))
    first_spelling: dict[str, Any] = {}
    for cell, label in clean.items():
        if is_missing(label) or (has_quantities and not readings(label)):
            raise bad_cell(cell, where(cells.index(cell)))
        earlier = first_spelling.setdefault(_loosely(label_text(label)), label)
        if isinstance(label, str) and len(label) > 1 and earlier != label:
            raise ChainruleError(
                f'{where(cells.index(cell))} holds "{label}", and an earlier row "{earlier}".',
                "Spell one label in one way, or tell two labels apart by more than letter case or a stop.",
            )
        if known is not None and label not in known:
            raise ChainruleError(
                f'{where(cells.index(cell))} holds "{label_text(label)}", a label that training did not see.',
                f"The labels are {', '.join(map(label_text, known[:30]))}.",
            )
    labels = list(known) if known is not None else sorted(set(clean.values()))
    number = {label: place for place, label in enumerate(labels)}
    return np.array([number[clean[cell]] for cell in cells], float), labels


def _loosely(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".,;").replace("\u200b", "")


def label_text(label: Any) -> str:
    return label if isinstance(label, str) else f"{label:.15g}"
