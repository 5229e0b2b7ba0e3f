"""A branch that is not taken must not bring a NaN into a gradient: where a gate is 0, so is the product."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from chainrule.backends.edges import Edges
from chainrule.backends.kinks import with_shared_kinks
from chainrule.ir import ops
from chainrule.ir.expr import (
    ZERO,
    Expr,
    Rational,
    as_number,
    calls,
    compare,
    has,
    rewriter,
    where,
)
from chainrule.ir.functions import function_of
from chainrule.ir.stack import recursive
from chainrule.ir.system import Equation
from chainrule.rewrite.normal import is_call
from chainrule.rewrite.terms import Term, summands, term_of

_TOTAL = frozenset((
    "sigmoid", "tanh", "sech", "sin", "cos", "atan", "abs", "sign", "step", "relu", "leaky_relu", "max",
    "min", "erf",
    "erfc", "softplus", "silu", "gelu", "floor", "ceil", "normal_cdf", "normal_pdf", "elu", "logaddexp",
    "round", "clip", "logsigmoid", "log_normal_cdf",
))  # fmt: skip
_SWITCHES = frozenset(("step", "sign"))


def guarded(
    forward: Sequence[Equation], backward: Sequence[Equation], inputs: Collection[str] = ()
) -> list[Equation]:
    """The backward equations, with each product of a gate and something that may be undefined guarded."""
    if not backward:
        return []
    backward = with_shared_kinks(forward, backward)
    edges = Edges(forward, inputs)
    if edges.has_any:
        backward = [edges.guard(equation) for equation in backward]
    if not any(has(equation.body, ops.WHERE) or calls(equation.body, *_SWITCHES) for equation in backward):
        return list(backward)
    gates = _Gates()
    for equation in forward:
        if gates.may_fail(equation.body):
            gates.failing.add(equation.name)
    return [gates.guard(equation) for equation in backward]


class _Gates:
    def __init__(self) -> None:
        self.failing: set[str] = set()  # forward values that may be NaN
        self.unbounded: set[str] = set()  # gradients that may be infinite
        self.gated: set[str] = set()  # gradients that a `where` may set to 0
        self.known: dict[Expr, bool] = {}
        self.rewrite = rewriter(lambda e: self.product(e) if e.op in (ops.MUL, ops.DIV) else e)

    @recursive
    def may_fail(self, e: Expr) -> bool:
        if e not in self.known:
            self.known[e] = bool(e.names) and (
                (e.op is ops.SYM and e.name in self.failing)
                or is_partial(e)
                or any(map(self.may_fail, e.args))
            )
        return self.known[e]

    @recursive
    def is_gate(self, e: Expr) -> bool:
        if e.op is ops.WHERE:
            return ZERO in e.args[1:] or any(map(self.is_gate, e.args[1:]))
        if e.op is ops.SYM:
            return e.name in self.gated
        if e.op in (ops.MUL, ops.NEG, ops.DIV):
            return any(power > 0 and self.is_gate(base) for base, power in term_of(e).factors)
        return e.op is ops.ADD and all(map(self.is_gate, e.args))

    def guard(self, equation: Equation) -> Equation:
        body = self.rewrite(equation.body)
        if self.is_gate(equation.body):
            self.gated.add(equation.name)
        for part in summands(equation.body):
            if any(
                self.is_unbounded(base, power)
                for base, power in term_of(part).factors
                if base.op is not ops.SUM
            ):
                self.unbounded.add(equation.name)
        return equation.with_body(body)

    def is_unbounded(self, base: Expr, power: Rational) -> bool:
        return (power < 0 and bool(base.names)) or (base.op is ops.SYM and base.name in self.unbounded)

    def product(self, e: Expr) -> Expr:
        term = term_of(e)
        for gate, power in term.factors:
            is_switch = any(is_call(gate, name) for name in _SWITCHES)
            if power < 0 or not (is_switch or self.is_gate(gate)):
                continue
            risks = [
                (base, exponent)
                for base, exponent in term.factors
                if base is not gate
                and base.free <= gate.free
                and (
                    self.is_unbounded(base, exponent)
                    or (not is_switch and (self.may_fail(base) or exponent % 1 != 0))
                )
            ]
            if risks:
                rest = term.with_factors(f for f in term.factors if f not in risks and f[0] is not gate)
                if gate.op is ops.WHERE and power == 1 and ZERO in gate.args[1:]:
                    branches = [
                        Term(1, risks, term.decimal).times(branch).built() for branch in gate.args[1:]
                    ]
                    return rest.times(gate.with_args([gate.args[0], *branches])).built()
                inside = Term(1, [(gate, power), *risks], term.decimal).built()
                return rest.times(where(compare("==", gate, ZERO), ZERO, inside)).built()
        return e


def is_partial(e: Expr) -> bool:
    if e.op is ops.POW:
        exponent = as_number(e.args[1])
        return exponent is None or exponent < 0 or exponent % 1 != 0
    return (e.op is ops.DIV and bool(e.args[1].names)) or (
        e.op is ops.CALL and function_of(e.name).name not in _TOTAL
    )
