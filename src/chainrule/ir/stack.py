"""Recursion over deep trees, within whatever recursion limit the host has set.

Python counts frames for each thread. So a walk that has used half of its allowance goes on in a new
thread, and waits for it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from chainrule.ir.errors import ChainruleError

SHALLOW = 30  # a tree of fewer nodes fits in the other half

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def deeper(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)`, with room on the stack."""
    try:
        sys._getframe(sys.getrecursionlimit() // 2)
    except ValueError:
        pass
    else:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function, *args).result()
    return function(*args)


def recursive(function: F) -> F:
    """For a function or a method that calls itself on the parts of its first argument."""
    place = function.__code__.co_varnames[0] == "self"

    def guarded(*args: Any) -> Any:
        is_shallow = getattr(args[place], "size", SHALLOW) < SHALLOW
        return function(*args) if is_shallow else deeper(function, *args)

    return cast(F, guarded)


def refusing_depth(function: Callable[P, T]) -> Callable[P, T]:
    """For work that hands a whole formula to SymPy, whose recursion is its own."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except RecursionError:
            raise ChainruleError(
                "The formula is nested too deeply for SymPy.",
                "Name its inner parts in a model, or raise Python's limit with sys.setrecursionlimit.",
            ) from None

    return run
