"""A progress bar, which appears only on a terminal and only once a run has gone on for a while."""

from __future__ import annotations

import shutil
import sys
from time import monotonic

_QUIET_SECONDS, _SECONDS_BETWEEN, _WIDTH = 0.5, 0.1, 24


class Bar:
    def __init__(self, wanted: bool | None = None) -> None:
        self.is_wanted = bool(sys.stderr and sys.stderr.isatty()) if wanted is None else wanted
        self.due, self.drawn = monotonic() + (0 if wanted else _QUIET_SECONDS), 0
        self.first: tuple[float, float] | None = None  # the pace is measured from here, after any set-up

    def __call__(self, done: float, total: int, loss: float) -> None:
        """A total of 0 means that the end is not known."""
        now = monotonic()
        began, done_then = self.first = self.first or (now, done)
        if not self.is_wanted or now < self.due:
            return
        self.due = now + _SECONDS_BETWEEN
        line = f"iteration {done:,}  loss {loss:.5g}"
        if total:
            bar = ("#" * int(_WIDTH * done / total)).ljust(_WIDTH, "-")
            line = f"[{bar}] epoch {int(done):,}/{total:,}  loss {loss:.5g}"
        if total and done > done_then:
            left = round((now - began) * (total - done) / (done - done_then))
            line += f"  {left // 60}:{left % 60:02} left"
        line = line[: shutil.get_terminal_size().columns - 1]
        print("\r" + line.ljust(self.drawn), end="", file=sys.stderr, flush=True)
        self.drawn = len(line)

    def clear(self) -> None:
        if self.drawn:
            print("\r" + " " * self.drawn + "\r", end="", file=sys.stderr, flush=True)
