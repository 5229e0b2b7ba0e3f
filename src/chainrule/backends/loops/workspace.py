"""Memory that one block of rows leaves to the next.

The allocator gives large arrays back to the system, which must then map and clear each page again.
"""

from __future__ import annotations

from math import prod
from typing import Any
from weakref import finalize

import numpy as np

from chainrule.backends.threads import spare_buffers

_LEAST_BYTES, _ALIGNMENT = 1 << 17, 64


def empty(shape: tuple[int, ...], dtype: Any) -> Any:
    spares = spare_buffers()
    if spares is None or (size := prod(shape) * np.dtype(dtype).itemsize) < _LEAST_BYTES:
        return np.empty(shape, dtype)
    fitting = [place for place, spare in enumerate(spares) if size <= len(spare) <= 3 * size]
    if fitting:
        buffer = spares.pop(min(fitting, key=lambda place: len(spares[place])))
    else:
        whole = np.empty(size + _ALIGNMENT, np.uint8)
        buffer = whole[-whole.ctypes.data % _ALIGNMENT :].data
    array = np.frombuffer(buffer, dtype, prod(shape))
    finalize(array, spares.append, buffer)  # every view of it keeps it alive
    return array.reshape(shape)


def times(a: Any, b: Any) -> Any:
    if spare_buffers() is None or min(a.ndim, b.ndim) < 2:
        return a @ b
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return np.matmul(a, b, out=empty((*stack, a.shape[-2], b.shape[-1]), np.result_type(a, b)))
