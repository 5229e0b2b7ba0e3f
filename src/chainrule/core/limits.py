"""The stated limits on input, and the room that Python needs to reach them."""

from __future__ import annotations

import gc
import sys
from _thread import allocate_lock
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from chainrule.core.errors import ChainruleError

MAX_NESTING = 250
MAX_CHARACTERS = 5_000_000
MAX_EQUATIONS = 100_000
MAX_DIGITS = 4_000
MAX_ORDER = 20
MAX_PRINTED_NODES = 2_000_000
MAX_ENTRIES = 100_000_000

_FRAMES = 60 * MAX_NESTING
_lock = allocate_lock()
_callers = 0
_restore = (0, False)

P = ParamSpec("P")
T = TypeVar("T")


def _enter() -> None:
    global _callers, _restore
    with _lock:
        if not _callers:
            _restore = (sys.getrecursionlimit(), gc.isenabled())
            sys.setrecursionlimit(max(_restore[0], _FRAMES))
            gc.disable()
        _callers += 1


def _leave() -> None:
    global _callers
    with _lock:
        _callers -= 1
        if not _callers:
            sys.setrecursionlimit(_restore[0])
            if _restore[1]:
                gc.enable()


def roomy(function: Callable[P, T]) -> Callable[P, T]:
    """Run symbolic work with a deep stack, and without the cycle collector rescanning big trees."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        _enter()
        try:
            return function(*args, **kwargs)
        except RecursionError:
            raise ChainruleError(
                "The formula is nested too deeply to work on.", "Name its inner parts in a model."
            ) from None
        finally:
            _leave()

    return run
