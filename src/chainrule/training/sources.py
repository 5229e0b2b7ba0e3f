"""Whatever a user gives as data, as a table."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from chainrule.ir.errors import ChainruleError
from chainrule.training.delimited import Delimited
from chainrule.training.tables import Arrays, Sheet, Table

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_table(data: Any, wanted: Collection[str]) -> Table:
    """`wanted` are the names being looked for, by which a header is told from a title."""
    if isinstance(data, (str, os.PathLike)):
        try:
            return _from_file(os.fspath(data), wanted)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise ChainruleError(f"Cannot read {data}: {reason}.", "Check the path.") from None
    if isinstance(data, Mapping):
        return Arrays("the data", data.items())
    names = getattr(data, "column_names", None) or getattr(getattr(data, "dtype", None), "names", None)
    names = getattr(data, "columns", None) if names is None else names
    if names is None:
        raise ChainruleError(
            f"Data must have named columns, and a {type(data).__name__} has none.",
            'Give a path, a data frame, or arrays by input: {"X": X, "y": y}.',
        )
    return Arrays("the data", [(name, data[name]) for name in names])


def _from_file(path: str, wanted: Collection[str]) -> Table:
    ending = Path(path).suffix.lower()
    if os.path.exists(path) and not os.path.isfile(path):
        raise ChainruleError(f"{path} is not a regular file.", "Save the table to a file, and name that.")
    if ending in _WORKBOOKS:
        return Sheet(path, wanted)
    if ending not in (".npz", ".npy"):
        return Delimited(path, wanted)
    try:
        with np.load(path, allow_pickle=False) as archive:
            return Arrays(path, archive.items())
    except (ValueError, TypeError, EOFError, BadZipFile):
        raise ChainruleError(
            f"{path} is not an archive of named arrays of numbers or text.",
            'Write it with numpy.savez("rows.npz", X=X, y=y).',
        ) from None
