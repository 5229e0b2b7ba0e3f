"""Memory that one call, or one block of rows, leaves to the next.

The allocator gives large arrays back to the system, which must then map and clear each page again.
"""

from __future__ import annotations

from math import prod
from typing import Any
from weakref import finalize

import numpy as np

MOST_SPARE_BYTES = 256 << 20
_LEAST_ENTRIES, _ALIGNMENT = 1 << 15, 64

# By identity, oldest first. A finalizer may run at any moment, so `pop` stands in for a lock.
spares: dict[int, memoryview] = {}


def empty(shape: tuple[int, ...], dtype: Any) -> Any:
    count = prod(shape)
    if count < _LEAST_ENTRIES:
        return np.empty(shape, dtype)
    buffer = _taken(count * np.dtype(dtype).itemsize)
    array = np.frombuffer(buffer, dtype, count)
    finalize(array, _keep, buffer).atexit = False  # every view of the array keeps it alive
    return array.reshape(shape)


def times(a: Any, b: Any) -> Any:
    if a.ndim < 2 or b.ndim < 2 or a.size * b.shape[-1] < _LEAST_ENTRIES * a.shape[-1]:
        return a @ b
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return np.matmul(a, b, out=empty((*stack, a.shape[-2], b.shape[-1]), np.result_type(a, b)))


def _taken(size: int) -> memoryview:
    fitting = [spare for spare in spares.copy().values() if size <= len(spare) <= 3 * size]
    fitting.reverse()  # the latest of a size is the likeliest to be in the cache
    for spare in sorted(fitting, key=len):
        if spares.pop(id(spare), None) is not None:
            return spare
    whole = np.empty(size + _ALIGNMENT, np.uint8)
    return whole[-whole.ctypes.data % _ALIGNMENT :][:size].data


def _keep(buffer: memoryview) -> None:
    if len(buffer) > MOST_SPARE_BYTES:
        return
    spares[id(buffer)] = buffer
    held = spares.copy()
    excess = sum(map(len, held.values())) - MOST_SPARE_BYTES
    for key, oldest in held.items():
        if excess <= 0:
            break
        spares.pop(key, None)
        excess -= len(oldest)
