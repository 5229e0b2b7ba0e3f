"""A table's columns bound to a model's inputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from chainrule.ir.errors import ChainruleError, listed, nearest
from chainrule.ir.expr import ONE, Expr, as_number
from chainrule.ir.limits import MAX_ENTRIES
from chainrule.ir.system import System, Variable
from chainrule.numeric.soundness import is_chunked
from chainrule.numeric.values import sizes_from
from chainrule.printing.text import shape_text
from chainrule.training.cells import bad_cell, label_text, numbered
from chainrule.training.sources import open_table
from chainrule.training.tables import Arrays, Table, refuse_totals

Labels = Mapping[str, Sequence[Any]]  # by input; for one of its several columns, by "X[2]"
_ROWS_IN_CACHE = 4096


@dataclass(frozen=True)
class Dataset:
    arrays: Mapping[str, Any] = field(default_factory=dict)  # by input, with the rows on the first axis
    constants: Mapping[str, Any] = field(default_factory=dict)  # inputs that are the same for every row
    by_row: bool = True  # whether the model takes one row at a time, and not a batch
    labels: Labels = field(default_factory=dict)
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the headers behind each input
    name: str = ""
    spare: Sequence[str] = ()  # the columns that no input reads

    @cached_property
    def count(self) -> int:
        return len(next(iter(self.arrays.values()))) if self.arrays else 1

    @property
    def is_chunked(self) -> bool:
        """Whether the rows are in Dask arrays. If any input's are, all are."""
        return any(map(is_chunked, self.arrays.values()))

    def take(self, rows: Any) -> Dataset:
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        if self.is_chunked:
            from chainrule.training.streaming import aligned, in_memory

            whole, part = next(iter(self.arrays.values())), next(iter(arrays.values()))
            is_few = part.ndim < whole.ndim or len(part) <= whole.chunksize[0]
            arrays = in_memory(arrays) if is_few else aligned(arrays)
        return replace(self, arrays=arrays)

    def having(self, arrays: Mapping[str, Any]) -> Dataset:
        return replace(self, arrays={**self.arrays, **arrays})

    @property
    def values(self) -> dict[str, Any]:
        """What the model takes at once: the first row, or all rows."""
        return {**self.constants, **(self.take(0) if self.by_row else self).arrays}

    def label_notes(self) -> list[str]:
        return [
            f"The labels of {name} are numbered from 0: {listed(map(label_text, labels), 12)}."
            for name, labels in self.labels.items()
            if list(labels) != list(range(len(labels)))
        ]


def load(
    system: System,
    data: Any = None,
    folder: Path = Path(),
    labels: Labels | None = None,
    optional: Collection[str] = (),
    fixed: Collection[str] = (),
) -> Dataset:
    """`data` stands in for the model's own. The table may lack `optional` inputs; `fixed` ones ignore it.

    `labels` are those of an earlier run, whose parameters depend on how they were numbered.
    """
    inputs = [v for v in system.arguments if v.role == "input"]
    own, listing = system.data, system.data.columns if system.data else {}
    for name in [*listing, *(own.inline if own else ())]:
        if own and name not in [v.name for v in inputs]:
            known = [v.name for v in inputs]
            remedy = nearest(name, known) + f"Its inputs are {listed(known) or 'none'}."
            raise ChainruleError(f"{name} is not an input of this model.", remedy, own.source.place_of())
    if data is None and own:
        data = folder / own.path if own.path else own.inline or None
    wanted = [name for v in inputs for name in (v.name, *listing.get(v.name, ()))]
    table = open_table({} if data is None else data, wanted)
    places = {}
    for v in inputs:
        is_optional = v.name in optional or (v.value is not None and v.name not in listing)
        if data is None and not is_optional:
            raise ChainruleError(
                f"There is no data for {v.name}.",
                'Give a table with --data or, in the model, a line such as: data "rows.csv"',
                v.source.place_of(v.name),
            )
        if v.name not in fixed and (found := _places(v, listing.get(v.name), table, is_optional)):
            places[v.name] = found
    if data is not None and not places:
        raise _missing(next((v.name for v in inputs if v.name not in fixed), "for this model"), table)
    return _bound(system, table, places, labels)


def _missing(header: str, table: Table, hint: str = "") -> ChainruleError:
    present = list(filter(None, table.headers))
    return ChainruleError(
        f"There is no column {header} in {table.name}. Its columns are {listed(present, 40) or 'none'}.",
        nearest(header, present) + (hint or "Name the columns in the first row, or correct the data line."),
    )


def _places(variable: Variable, headers: Sequence[str] | None, table: Table, is_optional: bool) -> list[int]:
    found = [table.find(header) for header in headers or ()]
    if found and None not in found:
        return [place for place in found if place is not None]
    own = table.find(variable.name)
    if own is not None and (len(found) < 2 or (isinstance(table, Arrays) and np.ndim(table.arrays[own]) > 1)):
        return [own]
    if is_optional:
        return []
    if headers:
        raise _missing(headers[found.index(None)], table)
    example = "(a, b)" if len(variable.shape) > 1 and not variable.onehot else "a"
    raise _missing(
        variable.name,
        table,
        f'Say which to use, on the data line or with --columns "{variable.name} = {example}".',
    )


def _bound(system: System, table: Table, places: Mapping[str, list[int]], known: Labels | None) -> Dataset:
    used = list(dict.fromkeys(place for found in places.values() for place in found))
    columns = dict(zip(used, table.columns(used), strict=True))
    if type(table) is not Arrays:
        refuse_totals(table, list(columns.values()))
    labels, arrays = dict(known or {}), {}
    for name, found in places.items():
        variable, parts = system.variables[name], []
        is_class = variable.onehot or variable.classes is not None
        for number, place in enumerate(found):
            key, column = name if len(found) == 1 else f"{name}[{number}]", columns[place]
            if not column.size:
                raise ChainruleError(f"There are no rows in {table.name}.", "Add some below the header.")
            if len(found) > 1 and column.ndim not in (1, 2):
                raise ChainruleError(
                    f"In {table.name}, {table.headers[place]} is not a column.",
                    "Give it a value for each row.",
                )
            if column.dtype == object and known is not None and key not in known and not is_class:
                raise bad_cell(column[0], table.where(place)(0))  # training had numbers here
            if is_chunked(column):
                is_spread = variable.onehot and len(found) == 1 and column.size == len(column)
                parts.append(_lazy_onehot(variable, column, system) if is_spread else column)
                continue
            classes = _classes(variable, column, system) if len(found) == 1 else None
            if column.dtype == object or classes is not None or _spells(column, labels.get(key, ())):
                column, labels[key] = numbered(
                    column.reshape(-1), labels.get(key) or classes or None, is_class, table.where(place)
                )
                column = _onehot(name, column, len(labels[key])) if classes is not None else column
            parts.append(column)
        _refuse_unequal({table.headers[place]: part for place, part in zip(found, parts, strict=True)})
        arrays[name] = _side_by_side(parts) if len(parts) > 1 else parts[0]
    constants = {
        v.name: np.asarray(v.value, float)[()]
        for v in system.arguments
        if v.role == "input" and v.name not in arrays and v.value is not None
    }
    constants |= {name: arrays.pop(name)[()] for name in list(arrays) if not arrays[name].ndim}
    by_row = _arrange(system, arrays, constants)
    _refuse_unequal(arrays)
    constants = {name: np.asarray(value)[()] for name, value in constants.items()}
    if any(map(is_chunked, arrays.values())):
        from chainrule.training.streaming import aligned

        arrays = aligned(arrays)
    headers = {name: [table.headers[place] for place in found] for name, found in places.items()}
    spare = [header for place, header in enumerate(table.headers) if header and place not in columns]
    return Dataset(arrays, constants, by_row, labels, headers, table.name if places else "", spare)


def _side_by_side(parts: Sequence[Any]) -> Any:
    """np.column_stack, in stretches of rows that stay in the cache."""
    if any(map(is_chunked, parts)):
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
    stacked = np.empty((len(parts[0]), sum(part[0].size for part in parts)))
    for first in range(0, len(stacked), _ROWS_IN_CACHE):
        rows = slice(first, first + _ROWS_IN_CACHE)
        stacked[rows] = np.column_stack([part[rows] for part in parts])
    return stacked


def _spells(column: Any, labels: Sequence[Any]) -> bool:
    """Whether some numbers are labels such as "3" beside "many". Otherwise they are the labels' numbers."""
    return bool(labels) and column.ndim == 1 and any(label_text(cell) in labels for cell in np.unique(column))


def _classes(variable: Variable, column: Any, system: System) -> list[Any] | None:
    """For one column that a one-hot input must spread out: its labels, or [] if the data decides them."""
    if not variable.onehot or column.size != len(np.atleast_1d(column)):
        return None
    count = _class_count(variable, system)
    if count and column.dtype != object and np.isin(column, np.arange(count)).all():
        return [float(label) for label in range(count)]
    return []


def _class_count(variable: Variable, system: System) -> int:
    """As the model fixes it, or 0."""
    given = {v.name: np.asarray(v.value) for v in system.parameters if v.value is not None}
    size = variable.shape[-1]
    return int(as_number(size) or {**system.sizes, **sizes_from(system.parameters, given)}.get(size.name, 0))


def _lazy_onehot(variable: Variable, column: Any, system: System) -> Any:
    """A Dask column holds the classes' numbers. Any other number makes a row of zeros, which is refused."""
    count = _class_count(variable, system) or int(column.max()) + 1
    return (column.reshape(-1, 1) == np.arange(count)).astype(float)


def _onehot(name: str, numbers: Any, count: int) -> Any:
    if len(numbers) * count > MAX_ENTRIES:
        raise ChainruleError(
            f"{name} would have {len(numbers):,} rows of {count:,} classes, "
            f"past the limit of {MAX_ENTRIES:,} entries.",
            f"Check that its column holds classes. For many, declare: input {name}[n] in K",
        )
    return (numbers[:, None] == np.arange(count)).astype(float)


def _arrange(system: System, arrays: dict[str, Any], constants: dict[str, Any]) -> bool:
    """Give each array the axes that its input needs. Returns whether the model takes one row at a time."""
    shapes = {name: system.variables[name].shape for name in arrays}
    by_row = not arrays or any(
        not shape or (arrays[name].ndim > len(shape) and (arrays[name].shape[-1] > 1 or shape[0] is ONE))
        for name, shape in shapes.items()
    )
    for name, shape in shapes.items():
        array, rank = arrays[name], len(shape) + by_row
        if (array.ndim, rank) == (1, 2):
            arrays[name] = array[:, None]
        elif array.shape[1:] == (1,) and rank == 1:
            arrays[name] = array[:, 0]
        elif array.ndim != rank:
            declared = shape_text(shape) if shape else "a scalar"
            raise ChainruleError(
                f"{name} is {declared}, but its data has shape {list(array.shape)}.",
                f"Its data needs {rank} {'axis' if rank == 1 else 'axes'}, with the rows first"
                + (", since other inputs take one row at a time." if by_row and shape else "."),
                system.variables[name].source.place_of(name),
            )
    if not by_row:
        axis: Expr = Counter(shape[0] for shape in shapes.values()).most_common(1)[0][0]
        constants |= {name: arrays.pop(name) for name, shape in shapes.items() if shape[0] is not axis}
    return by_row


def _refuse_unequal(arrays: Mapping[str, Any]) -> None:
    counts = {name: len(array) if array.ndim else 1 for name, array in arrays.items()}
    if len(set(counts.values())) > 1:
        each = listed([f"{name} has {count}" for name, count in counts.items()])
        raise ChainruleError(f"The numbers of rows differ: {each}.", "Give every input a value in every row.")
