"""A line of working that remembers how it got here."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from chainrule.ir.expr import Expr
from chainrule.ir.indices import unshadowed
from chainrule.ir.steps import Move, Step
from chainrule.ir.system import Equation
from chainrule.rewrite.fingerprint import fingerprint

_LONG = 2000


class Recorder:
    def __init__(self, line: Expr, steps: Iterable[Step] = ()) -> None:
        self.line, self.steps = line, list(steps)

    def branch(self) -> Recorder:
        return Recorder(self.line, self.steps)

    def take(self, other: Recorder) -> None:
        self.line, self.steps = other.line, other.steps

    def record(
        self,
        rule: str,
        after: Expr,
        moves: Iterable[Move] = (),
        given: Iterable[Equation] = (),
        note: str = "",
    ) -> bool:
        """Write the next line, if it differs. A mere change of order or letters is no step of its own."""
        if after is self.line:
            return False
        after = unshadowed(after) if after.size < _LONG and after.free else after
        if self.steps and fingerprint(after) == fingerprint(self.line):
            self.amend(after)
            return False
        self.steps.append(Step(rule, self.line, after, tuple(moves), tuple(given), note))
        self.line = after
        return True

    def amend(self, after: Expr, rule: str = "simplify") -> None:
        """Merge a trivial move into the last step."""
        if not self.steps:
            self.record(rule, after)
        elif after is not self.line:
            self.steps[-1] = replace(self.steps[-1], after=after)
            self.line = after
