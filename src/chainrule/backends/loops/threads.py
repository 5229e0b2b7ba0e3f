"""A compiled loop shared among threads. It holds no lock and no memory, so any thread may call it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numba.core import config

THREADS: int = vars(config)["NUMBA_NUM_THREADS"]  # by default, the cores that this process may use
WORK_FOR_A_THREAD = 3_000_000  # less is done before a thread has woken
_WORK_TO_MERGE = 100  # an entry of a thread's own copy of a total
_MERGE = {"sum": np.add, "max": np.maximum, "min": np.minimum}


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork leaves the threads behind."""
    return ThreadPoolExecutor(THREADS, "chainrule")


class Kernel:
    """`shared` says which arguments every turn of the loop reduces into, and how."""

    def __init__(self, compiled: Callable[..., None], dtype: str, shared: Mapping[int, str]) -> None:
        self.compiled, self.dtype, self.shared = compiled, np.dtype(dtype), shared

    def merged(self, arguments: tuple[Any, ...]) -> int:
        return sum(arguments[place].size for place in self.shared)

    def __call__(self, count: int, scratch: int, work: float, *arguments: Any) -> None:
        if work < 2 * WORK_FOR_A_THREAD or work < _WORK_TO_MERGE * self.merged(arguments):
            self.compiled(0, count, np.empty(scratch, self.dtype), *arguments)
            return
        parts = min(THREADS, count, int(work // WORK_FOR_A_THREAD))
        calls: list[tuple[Any, ...]] = []
        for part in range(parts):
            own = [a.copy() if part and place in self.shared else a for place, a in enumerate(arguments)]
            calls.append(
                (count * part // parts, count * (part + 1) // parts, np.empty(scratch, self.dtype), *own)
            )
        others = [_pool(os.getpid()).submit(self.compiled, *call) for call in calls[1:]]
        self.compiled(*calls[0])
        for other, call in zip(others, calls[1:], strict=True):
            if other.cancel():  # every thread is busy with another caller's loop
                self.compiled(*call)
            else:
                other.result()
            for place, mode in self.shared.items():
                _MERGE[mode](arguments[place], call[3 + place], out=arguments[place])
