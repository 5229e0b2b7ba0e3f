"""Seeing exponentials through names: after `E = exp(Z)` and `s = sum(E)`, `E/s` is a softmax."""

from __future__ import annotations

from collections.abc import Iterable

from chainrule.ir import ops
from chainrule.ir.expr import Expr, as_number
from chainrule.ir.functions import function_of
from chainrule.ir.stack import recursive
from chainrule.ir.system import Equation, unfold
from chainrule.rewrite.normal import is_call, normalize
from chainrule.rewrite.recognise import recognise
from chainrule.rewrite.terms import term_of

_MOST_PARTS = 60


class Exponentials:
    """Knows the names that are arithmetic on exp, sigmoid, tanh and softmax alone."""

    def __init__(self, equations: Iterable[Equation]) -> None:
        self.bodies: dict[str, Equation] = {}
        self.sources: dict[str, tuple[Equation, ...]] = {}
        self.parts: dict[str, int] = {}
        for equation in equations:
            parts = self._count(equation.body)
            if parts and parts <= _MOST_PARTS:
                self.sources[equation.name] = (*self.given(equation.body), equation)
                self.bodies[equation.name] = equation.with_body(self.inlined(equation.body))
                self.parts[equation.name] = parts

    @recursive
    def _count(self, e: Expr) -> int | None:
        """How many exponential parts a formula has; None if it has anything else that varies."""
        if not e.names:
            return 0
        if e.op is ops.SYM:
            return self.parts.get(e.name)
        if e.op is ops.CALL:
            return 1 if function_of(e.name).name in ("exp", "sigmoid", "tanh", "normal_pdf") else None
        if e.op is ops.SUM or (e.op is ops.POW and as_number(e.args[1]) is not None):
            return self._count(e.args[0])
        if e.op not in (ops.ADD, ops.MUL, ops.DIV, ops.NEG):
            return None
        found = 0
        for arg in e.args:
            parts = self._count(arg)
            if parts is None:
                return None
            found += parts
        return found

    @recursive
    def _outside_calls(self, e: Expr) -> list[Expr]:
        if e.op is ops.SYM:
            return [e] if e.name in self.bodies else []
        if e.op is ops.CALL or not self.hides_exponential(e):
            return []
        return [found for arg in e.args for found in self._outside_calls(arg)]

    def hides_exponential(self, e: Expr) -> bool:
        return not self.bodies.keys().isdisjoint(e.names)

    def given(self, e: Expr) -> tuple[Equation, ...]:
        """The equations that inlining a formula relies on."""
        return tuple(dict.fromkeys(eq for part in self._outside_calls(e) for eq in self.sources[part.name]))

    @recursive
    def opened(self, e: Expr) -> Expr:
        if e.op is ops.SYM:
            return unfold(e, self.bodies.get)
        if e.op is ops.CALL or not self.hides_exponential(e):
            return e
        return e.with_args([self.opened(arg) for arg in e.args])

    def inlined(self, e: Expr) -> Expr:
        opened = self.opened(e)
        return opened if opened.op in (ops.CALL, ops.SYM) else recognise(normalize(opened))

    @recursive
    def overflows(self, e: Expr) -> bool:
        """Whether a factor is an exponential or a sum of them, as opposed to a bounded function of one."""
        e = self.bodies[e.name].body if e.op is ops.SYM and e.name in self.bodies else e
        if e.op is ops.ADD or e.op is ops.SUM:
            return any(map(self.overflows, e.args))
        if e.op in (ops.MUL, ops.DIV, ops.NEG, ops.POW):
            return any(base is not e and self.overflows(base) for base, _ in term_of(e).factors)
        return is_call(e, "exp")
