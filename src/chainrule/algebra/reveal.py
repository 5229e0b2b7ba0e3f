"""Seeing exponentials through names: after `E = exp(Z)` and `s = sum(E)`, `E/s` is a softmax."""

from __future__ import annotations

from collections.abc import Iterable

from chainrule.algebra.normal import is_call, tidy
from chainrule.algebra.recognise import recognise
from chainrule.algebra.terms import term_of
from chainrule.core.expr import Expr, as_number
from chainrule.core.indices import is_sum
from chainrule.core.system import Equation, unfold
from chainrule.functions import function_of

_MOST_PARTS = 60


class Revealer:
    """Knows the names that are arithmetic on exp, sigmoid, tanh and softmax alone."""

    def __init__(self, equations: Iterable[Equation]) -> None:
        self.revealed: dict[str, Equation] = {}
        self.sources: dict[str, tuple[Equation, ...]] = {}
        self.parts: dict[str, int] = {}
        for equation in equations:
            parts = self._count(equation.body)
            if parts and parts <= _MOST_PARTS:
                self.sources[equation.name] = (*self.given(equation.body), equation)
                self.revealed[equation.name] = equation.with_body(self.reveal(equation.body))
                self.parts[equation.name] = parts

    def _count(self, e: Expr) -> int | None:
        """How many exponential parts a formula has; None if it has anything else that varies."""
        if not e.names:
            return 0
        if e.op == "sym":
            return self.parts.get(e.data)
        if e.op == "call":
            return 1 if function_of(e.data).name in ("exp", "sigmoid", "tanh", "normal_pdf") else None
        if is_sum(e) or (e.op == "pow" and as_number(e.args[1]) is not None):
            return self._count(e.args[0])
        if e.op not in ("add", "mul", "div", "neg"):
            return None
        found = 0
        for arg in e.args:
            parts = self._count(arg)
            if parts is None:
                return None
            found += parts
        return found

    def _outside_calls(self, e: Expr) -> list[Expr]:
        if e.op == "sym":
            return [e] if e.data in self.revealed else []
        if e.op == "call" or not self.hides_exponential(e):
            return []
        return [found for arg in e.args for found in self._outside_calls(arg)]

    def hides_exponential(self, e: Expr) -> bool:
        return not self.revealed.keys().isdisjoint(e.names)

    def given(self, e: Expr) -> tuple[Equation, ...]:
        """The equations that revealing a formula relies on."""
        return tuple(dict.fromkeys(eq for part in self._outside_calls(e) for eq in self.sources[part.data]))

    def opened(self, e: Expr) -> Expr:
        if e.op == "sym":
            return unfold(e, self.revealed.get)
        if e.op == "call" or not self.hides_exponential(e):
            return e
        return e.with_args([self.opened(arg) for arg in e.args])

    def reveal(self, e: Expr) -> Expr:
        opened = self.opened(e)
        return opened if opened.op in ("call", "sym") else recognise(tidy(opened))

    def overflows(self, e: Expr) -> bool:
        """Whether a factor is an exponential or a sum of them, as opposed to a bounded function of one."""
        e = self.revealed[e.data].body if e.op == "sym" and e.data in self.revealed else e
        if e.op == "add" or is_sum(e):
            return any(map(self.overflows, e.args))
        if e.op in ("mul", "div", "neg", "pow"):
            return any(base is not e and self.overflows(base) for base, _ in term_of(e).factors)
        return is_call(e, "exp")
