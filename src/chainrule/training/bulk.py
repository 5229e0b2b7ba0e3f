"""A block of regular CSV lines as columns, at the speed of a compiled reader."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

NUMBER, LABEL, UNUSED = "f8", "O", "S1"
_WORTH_IMPORTING_PANDAS = 30_000_000  # bytes

# From UTF-8 lines, their delimiter and each column's kind, to the columns. A ValueError if they do not fit.
Reader = Callable[[bytes, str, Sequence[str]], list[Any]]


def reader_for(size: int) -> Reader:
    """Both give the same numbers, and pandas is the faster once it is loaded."""
    return with_pandas if size > _WORTH_IMPORTING_PANDAS and find_spec("pandas") else with_numpy


def with_numpy(block: bytes, delimiter: str, kinds: Sequence[str]) -> list[Any]:
    fields = [("", "U1" if kind == UNUSED else kind) for kind in kinds]
    records = np.loadtxt(block.decode().split("\n"), fields, None, delimiter, ndmin=1, quotechar='"')
    return [records[f"f{place}"].copy() for place in range(len(kinds))]


def with_pandas(block: bytes, delimiter: str, kinds: Sequence[str]) -> list[Any]:
    import pandas as pd

    # Left to find the numbers itself, pandas cannot take True for 1.
    others = {place: kind for place, kind in enumerate(kinds) if kind != NUMBER}
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    precision: dict[str, Any] = {} if is_exact else {"float_precision": "round_trip"}
    frame = pd.read_csv(
        io.BytesIO(block), sep=delimiter, header=None, dtype=others or None, na_filter=False,
        low_memory=False, **precision,
    )  # fmt: skip
    columns = [frame[place].to_numpy() for place in frame.columns]
    pairs = list(zip(kinds, columns, strict=True))
    if any(kind == NUMBER and column.dtype.kind not in "if" for kind, column in pairs):
        raise ValueError("a column of numbers holds something else")
    return [column.astype(kind, copy=kind == LABEL) for kind, column in pairs]
