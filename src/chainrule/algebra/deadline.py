"""A time limit for SymPy's searches, which works in any thread and leaves no process behind."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class _Expired(BaseException):
    """Not an Exception, so that SymPy's own handlers let it through."""


def within(seconds: float, work: Callable[[], T]) -> T:
    """Run the work in this thread, and raise TimeoutError if it takes longer."""
    thread, done, lock = ctypes.c_ulong(threading.get_ident()), threading.Event(), threading.Lock()

    def interrupt() -> None:
        wait = seconds
        while not done.wait(wait):
            with lock:
                if not done.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Expired))
            wait = 0.1  # again, in case a bare `except` swallowed it

    watcher = threading.Thread(target=interrupt, daemon=True)
    try:
        try:
            watcher.start()
            return work()
        finally:
            with lock:
                done.set()
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, None)
    except _Expired:
        raise TimeoutError from None
    finally:
        done.set()
        watcher.join()
