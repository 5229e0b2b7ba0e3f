"""Gradients that are finite on the edge of a domain, though their formula multiplies infinity by 0 there."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from chainrule.ir import ops
from chainrule.ir.expr import (
    INF,
    ONE,
    TWO,
    ZERO,
    Expr,
    Rational,
    as_number,
    call,
    calls,
    compare,
    has,
    node,
    rewrite,
    walk,
    where,
)
from chainrule.ir.stack import recursive
from chainrule.ir.system import Equation, unfold
from chainrule.rewrite.fingerprint import outline
from chainrule.rewrite.normal import is_call, normalize
from chainrule.rewrite.terms import Term, term_of, terms_of


class Edges:
    """Masked scores, norms of 0, and powers and roots of 0."""

    def __init__(self, forward: Sequence[Equation], inputs: Collection[str]) -> None:
        self.masked: set[str] = set()
        self.norms = {
            eq.name for eq in forward if is_call(eq.body, "sqrt") and _is_sum_of_squares(eq.body.args[0])
        }
        for equation in forward:
            if self.is_masked(equation.body):
                self.masked.add(equation.name)
        bodies = [eq.body for eq in forward if has(eq.body, ops.POW) or calls(eq.body, "sqrt", "cbrt")]
        roots = [part for part in walk(*bodies) if _is_root(part)]
        self.has_any = bool(roots or self.masked)
        self.bases = {outline(normalize(e.args[0])) for e in roots if e.op is ops.POW and e.args[1].names}
        self.roots = {eq.name for eq in forward if any(map(_is_root, _factors(eq.body)))} if roots else set()
        self.roots -= self.norms
        self.steep: set[str] = set()  # the gradients that a root may make infinite
        self.inputs, self.by = inputs, ""
        self.multiples = {eq.name: eq for eq in forward if roots and eq.body.op in (ops.MUL, ops.DIV)}

    def guard(self, equation: Equation) -> Equation:
        self.by = equation.by
        body = rewrite(equation.body, self.finite_logarithm) if self.bases else equation.body
        if any(self.is_steep(*factor) for term in terms_of(body) for factor in term.factors):
            self.steep.add(equation.name)
        return equation.with_body(self.finite(body))

    @recursive
    def is_masked(self, e: Expr) -> bool:
        if not has(e, ops.CONST) and self.masked.isdisjoint(e.names):
            return False
        passes_on = e.op in (ops.ADD, ops.NEG, ops.MUL, ops.DIV, ops.WHERE)
        return e is INF or e.op is ops.SYM or (passes_on and any(map(self.is_masked, e.args)))

    def finite_logarithm(self, e: Expr) -> Expr:
        """u^p·ln(u) goes to 0 with u."""
        if is_call(e, "ln") and outline(normalize(e.args[0])) in self.bases:
            return e.with_args([where(compare("==", e.args[0], ZERO), ONE, e.args[0])])
        return e

    @recursive
    def finite(self, e: Expr) -> Expr:
        """Only factors of the gradient itself: inside a function, as in exp(M/t), infinity is meant."""
        if e.op in (ops.ADD, ops.NEG, ops.SUM):
            return e.with_args([self.finite(arg) for arg in e.args])
        if e.op not in (ops.MUL, ops.DIV):
            return self.finite_factor(e, 1) if e.op is ops.SYM else e
        term = term_of(e)
        factors = [(self.finite_factor(base, power), power) for base, power in term.factors]
        return self.gated(e if factors == term.factors else term.with_factors(factors).built())

    def finite_factor(self, base: Expr, power: Rational) -> Expr:
        is_norm = (power, base.op) == (-1, ops.SYM) and base.name in self.norms
        if is_norm or (2 * power == -1 and _is_sum_of_squares(base)):
            return where(compare("==", base, ZERO), INF, base)  # the convention at 0, as for abs
        if power == 1 and base.op is ops.SYM and base.name in self.masked:
            return where(compare("==", call("abs", base), INF), ZERO, base)
        return self.finite(base) if power == 1 and base.op is not ops.SYM else base

    def is_steep(self, base: Expr, power: Rational) -> bool:
        if base.op is ops.SYM and base.name in (self.steep if power > 0 else self.roots):
            return True
        return _is_root(base) or (power < 0 and power.denominator != 1 and _may_vanish(base))

    def gated(self, e: Expr) -> Expr:
        """Where a factor that stays fixed is 0, the term does not vary, however steep its root is."""
        term = term_of(e)
        risks = [factor for factor in term.factors if self.is_steep(*factor)]
        zeros = [
            compare("==", gate, ZERO)
            for gate, power in (term_of(unfold(e, self.multiples.get)).factors if risks else ())
            if power > 0 and self.is_fixed(gate) and all(_are_nested(gate, base) for base, _ in risks)
        ]
        if not zeros:
            return e
        rest = term.with_factors(factor for factor in term.factors if factor not in risks)
        is_zero = node(ops.OR, tuple(zeros)) if len(zeros) > 1 else zeros[0]
        return rest.times(where(is_zero, ZERO, Term(1, risks).built())).built()

    def is_fixed(self, e: Expr) -> bool:
        if e.op is ops.SYM:
            return e.name in self.inputs and e.name != self.by
        return bool(e.free) and not e.names and e.op is not ops.DELTA


def _factors(e: Expr) -> tuple[Expr, ...]:
    return e.args if e.op is ops.MUL else (e,)


def _are_nested(a: Expr, b: Expr) -> bool:
    """If not, a condition on both would be a larger array than either."""
    return a.free <= b.free or b.free <= a.free


def _may_vanish(e: Expr) -> bool:
    """Not so a number, or a variance with its ε."""
    has_floor = e.op is ops.ADD and any(
        t.op is ops.NUM or (t.op is ops.SYM and e.free and not t.args) for t in e.args
    )
    return bool(e.names) and not has_floor


def _is_root(e: Expr) -> bool:
    """Whether its slope may be infinite where its value is 0."""
    if e.op is ops.POW:
        exponent = as_number(e.args[1])
        return (exponent is None or exponent.denominator != 1) and _may_vanish(e.args[0])
    return e.op is ops.CALL and e.name in ("sqrt", "cbrt") and _may_vanish(e.args[0])


def _is_sum_of_squares(e: Expr) -> bool:
    terms = e.args if e.op is ops.ADD else e.args[:1] if e.op is ops.SUM else ()
    return bool(terms) and all(term.op is ops.POW and term.args[1] is TWO for term in terms)
