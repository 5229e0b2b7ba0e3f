"""Entries picked by subscripts, and tensors joined or padded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sympy as sp

from chainrule.importing.arrays import Array, Kind, position
from chainrule.importing.combining import Operand, compared, laid_along, positions, where
from chainrule.importing.sizes import Size
from chainrule.importing.tensors import Tensor, aligned, common_axes


def is_subscript(index: Tensor, size: Size) -> bool:
    """Whether the notation takes it in square brackets. If it is an input, that now holds labels."""
    sizes, source, views = index.graph.sizes, index.array, []
    while source.kind in (Kind.SLICE, Kind.PERMUTE, Kind.GATHER) or source.is_spread:
        views.append(source)
        source = source.operands[0]
    if source.kind is Kind.FORMULA:
        return not source.is_condition and not source.detail.has(sp.Abs, sp.Min, sp.Max, sp.Piecewise)
    if source.kind is Kind.ARGUMENT:
        classes = size if source.detail.classes is None else source.detail.classes
        if not _holds_labels(source.detail.tensor, sizes.length(size)):
            return False
    elif source.kind is Kind.CALL and source.text.startswith(("argmax", "argmin")):
        classes = source.detail[0]
    else:
        return False
    if sizes.length(classes) != sizes.length(size):
        return False
    sizes.tie(classes, size)
    if source.kind is Kind.ARGUMENT:
        source.detail.classes = classes
    for view in views:
        view.is_inline = True
    return True


def _holds_labels(tensor: Any, count: int) -> bool:
    return not tensor.is_floating_point() and (tensor.is_meta or 0 <= tensor.min() <= tensor.max() < count)


def gathered(x: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """The indices pick along the last dimensions of x. They broadcast against the dimensions before those."""
    rank = x.rank - len(indices)
    indices = [index.of_rank(rank) for index in indices]
    shape = [next((t.size(dim) for t in (x, *indices) if t.dims[dim]), 1) for dim in range(rank)]
    x, left = x.merged(*range(rank, x.rank)), list[Tensor]()
    for index in map(_unspread, indices):
        dim = rank + len(left)
        if (simpler := _without_subscript(x, dim, index)) is None:
            left.append(index)
        else:
            x = simpler
    return (_at_subscripts(x, left) if left else x).expanded(shape)


def _unspread(index: Tensor) -> Tensor:
    if not index.array.is_spread:
        return index
    (own,) = index.array.places
    if any(0 < len(set(run) & set(own)) < len(run) for run in index.dims):
        return index
    dims = tuple(tuple(own.index(axis) for axis in run if axis in own) for run in index.dims)
    return Tensor(index.graph, index.array.operands[0], dims)


def _without_subscript(x: Tensor, dim: int, index: Tensor) -> Tensor | None:
    """As a slice where it is one, and by comparing where the notation takes no such subscript."""
    if not x.dims[dim]:
        return x.without([dim])
    array = index.array
    if array.kind is Kind.FORMULA and not array.is_condition and array.rank < 2:
        start = array.detail.xreplace({position(0): 0})
        if not array.rank:
            return x.selected(dim, start)
        target = index.dims.index((0,)) if (0,) in index.dims else None
        if target is not None and not x.dims[target] and array.detail - start == position(0):
            if x.length(dim) == x.graph.sizes.length(array.shape[0]):
                x.graph.sizes.tie(x.size(dim), array.shape[0])
            return x.cut(dim, start, array.shape[0]).transposed(dim, target).without([dim])
    if is_subscript(index, x.size(dim)):
        return None
    wide = index.with_dims([*index.dims, *[()] * (x.rank - index.rank)])
    return where(compared("==", wide, positions(x, dim)), x, 0).reduced("sum", [dim]).without([dim])


def _at_subscripts(x: Tensor, indices: Sequence[Tensor]) -> Tensor:
    graph, rank = x.graph, x.rank - len(indices)
    x, *indices = aligned([x, *[index.with_dims([*index.dims, *[()] * len(indices)]) for index in indices]])
    shape, dims, (own, *places) = common_axes([x, *indices])
    picked = [run[0] for run in dims[rank:]]
    kept = [axis for axis in range(len(shape)) if axis not in picked]
    subscripts: list[tuple[Array, tuple[int, ...]]] = []
    for axis in own:
        if axis in picked:
            subscripts.append((indices[picked.index(axis)].array, places[picked.index(axis)]))
        else:
            subscripts.append((graph.formula(position(0), [shape[axis]]), (axis,)))
    arrays, along = (
        [array for array, _ in subscripts],
        [tuple(map(kept.index, axes)) for _, axes in subscripts],
    )
    shape, dims = [shape[axis] for axis in kept], tuple(tuple(map(kept.index, run)) for run in dims[:rank])
    formulas = [
        graph.formula_of(array, list(map(position, axes))) for array, axes in zip(arrays, along, strict=True)
    ]
    if None not in formulas and (formula := graph.formula_of(x.array, formulas)) is not None:
        return Tensor(graph, graph.formula(formula, shape), dims)
    return Tensor(graph, laid_along(graph, Kind.GATHER, shape, [x.array, *arrays], [(), *along]), dims)


def taken(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """With the dimensions of the index in place of one of x."""
    dim %= x.rank
    spaced = x.with_dims([*x.dims[:dim], *[()] * index.rank, *x.dims[dim + 1 :], x.dims[dim]])
    return gathered(spaced, [index.with_dims([*index.dims, *[()] * (x.rank - dim - 1)])])


def reindexed(x: Tensor, dim: int, shape: Sequence[Size], subscript: Callable[..., Any]) -> Tensor:
    """With new dimensions in place of one, whose subscript is a formula in theirs."""
    formula = subscript(*map(position, range(len(shape))))
    return taken(x, dim, Tensor.of(x.graph, x.graph.formula(formula, shape)))


def shifted_into(base: Operand, x: Tensor, dim: int, size: Size, start: Size, step: int = 1) -> Tensor:
    """A dimension of this size, with x from `start` on, and `base` elsewhere."""
    graph, place = x.graph, position(0) - start
    inside = sp.And(place >= 0, place < step * x.size(dim), sp.Eq(sp.Mod(place, step), 0))
    along = positions(x, dim, size)
    test = Tensor(graph, graph.formula(inside, along.array.shape), along.dims)
    if not x.dims[dim]:
        return where(test, x, base)
    index = Tensor(graph, graph.formula(sp.floor(place / step), along.array.shape), along.dims)
    spaced = x.merged(dim).unsqueezed(-1).transposed(dim % x.rank, -1)
    moved = _at_subscripts(spaced, [index])
    # Its subscript runs past the edge, which only the `where` in the same equation allows.
    (moved.array.operands[0] if moved.array.is_spread else moved.array).is_inline = True
    return where(test, moved, base)


def concatenated(pieces: Sequence[Tensor], dim: int) -> Tensor:
    if len(pieces) == 1:
        return pieces[0]
    graph, dim = pieces[0].graph, dim % pieces[0].rank
    pieces = [x.merged(dim) for x in pieces]
    lengths = [x.size(dim) for x in pieces]
    # Each piece's own dimension is set apart, so that only the others are aligned.
    apart = [
        x.with_dims(
            [*x.dims[:dim], (), *x.dims[dim + 1 :], *[x.dims[dim] * (j == k) for j in range(len(pieces))]]
        )
        for k, x in enumerate(pieces)
    ]
    rank = pieces[0].rank
    pieces = [
        x.with_dims(x.dims[rank + k if j == dim else j] for j in range(rank))
        for k, x in enumerate(aligned(apart))
    ]
    first = next((x for x in pieces if x.dims[dim]), None)
    counts = [1 if j == dim else len(run) for j, run in enumerate(pieces[0].dims)]
    keys = [(j, k) for j, count in enumerate(counts) for k in range(count)]
    keys = sorted(keys, key=lambda key: first.dims[key[0]][key[1]]) if first else keys
    axis, arrays = keys.index((dim, 0)), []
    for x, length in zip(pieces, lengths, strict=True):
        array = x.stored_as([x.dims[j][k] for j, k in keys if x.dims[j]]).array
        shape = [length if key == (dim, 0) else x.parts(key[0])[key[1]] for key in keys]
        arrays.append(graph.reshaped(array, shape))
    shape[axis] = sum(lengths)
    option = "" if axis == len(keys) - 1 else f", axis = {axis}"
    text = f"concat({', '.join(f'{{{k}}}' for k in range(len(arrays)))}{option})"
    dims = tuple(tuple(keys.index((j, k)) for k in range(count)) for j, count in enumerate(counts))
    return Tensor(graph, graph.new(Kind.CALL, shape, arrays, text=text, detail=()), dims)


def padded(x: Tensor, dim: int, before: Size, after: Size, filling: float = 0) -> Tensor:
    """A negative width cuts."""
    sizes, size = x.graph.sizes, x.size(dim)
    cuts = [-width if sizes.length(sp.sympify(width)) < 0 else 0 for width in (before, after)]
    x, before, after = x.cut(dim, cuts[0], size - sum(cuts)), before + cuts[0], after + cuts[1]
    if before == after == 0:
        return x
    if filling or not x.dims[dim]:
        return shifted_into(filling, x, dim, x.size(dim) + before + after, before)
    x = x.merged(dim)
    (axis,), shape = x.dims[dim], list(x.array.shape)
    shape[axis] += before + after
    text = "pad({0}" + ", 0, 0" * (len(shape) - axis - 1) + ", {1}, {2})"
    widths = (sp.sympify(before), sp.sympify(after))
    return Tensor(x.graph, x.graph.new(Kind.CALL, shape, [x.array], text=text, detail=widths), x.dims)
