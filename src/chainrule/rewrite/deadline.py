"""A time limit for SymPy's searches, which works in any thread and leaves no process behind."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def within(seconds: float, work: Callable[[], T]) -> T:
    """Run the work in this thread, and raise TimeoutError if it takes longer. Limits may nest."""
    import mpmath

    class Expired(BaseException):
        """Not an Exception, so that SymPy's handlers let it through; and this call's own, for nesting."""

    if seconds <= 0:
        raise TimeoutError
    thread, done, lock = ctypes.c_ulong(threading.get_ident()), threading.Event(), threading.Lock()
    precision, is_running = mpmath.mp.prec, True

    def interrupt() -> None:
        wait = min(seconds, threading.TIMEOUT_MAX)
        while not done.wait(wait):
            with lock:
                if is_running:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Expired))
            wait = 0.1  # again, in case a bare `except` swallowed it

    watcher = threading.Thread(target=interrupt, daemon=True)
    try:
        try:
            watcher.start()
            return work()
        finally:
            with lock:
                is_running = False
            # An interruption on its way arrives in this call. Revoking it would hang a traced Python 3.11.
            done.set()
    except Expired:
        is_running = False
        mpmath.mp.prec = precision  # the work may have been stopped before it could put this back
        raise TimeoutError from None
    finally:
        done.set()
        if watcher.is_alive():
            watcher.join()


class Budget:
    """One time limit that several searches share."""

    def __init__(self, seconds: float) -> None:
        self.seconds = self.left = seconds
        self.ran_out = False  # whether any search was stopped

    def spend(self, work: Callable[[], T], share: float = 1.0) -> T | None:
        """The work's result, or None if it takes more than this share of the time that is left."""
        start = time.monotonic()
        try:
            return within(self.left * share, work)
        except TimeoutError:
            self.ran_out = True
            return None
        finally:
            self.left -= time.monotonic() - start
