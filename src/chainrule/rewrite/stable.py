"""The table of forms that keep their digits in floating point. Each rewrite is recorded as a step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from chainrule.ir import ops
from chainrule.ir.expr import (
    INF,
    ONE,
    TWO,
    ZERO,
    Expr,
    add,
    call,
    calls,
    has,
    mul,
    neg,
    node,
    num,
    ratio,
    rewrite,
    walk,
    where,
)
from chainrule.ir.functions import cos, exp, function_of, ln, sech, sigmoid, sin, tanh
from chainrule.ir.indices import total
from chainrule.ir.ops import Kind
from chainrule.ir.stack import recursive
from chainrule.ir.steps import Step
from chainrule.ir.system import Equation
from chainrule.rewrite.driver import Rule, first_applied
from chainrule.rewrite.exponentials import Exponentials
from chainrule.rewrite.forms import expand
from chainrule.rewrite.logarithms import exponents_of, log_of_share, log_of_sum, logarithm_of, shifted
from chainrule.rewrite.matching import Bindings, U, V, negated
from chainrule.rewrite.normal import is_call, normalize, same
from chainrule.rewrite.recognise import recognise
from chainrule.rewrite.terms import summands, term_of


class Stabiliser:
    """Applies the table to formulas that may use the names of these equations."""

    def __init__(self, equations: Iterable[Equation]) -> None:
        self.exponentials = Exponentials(equations)
        self.rewrites: dict[Expr, Step] = {}
        self.done: dict[Expr, Expr] = {}
        self.final: set[Expr] = set()  # products that are already rewritten

    @recursive
    def stable(self, e: Expr) -> Expr:
        """Outermost first, so that a logarithm sees its whole argument as it was written."""
        if e.op is ops.SYM or not (has(e, ops.CALL) or self.exponentials.hides_exponential(e)):
            return e
        e = _with_masks_inside(e)
        if e not in self.done:
            self.done[e] = better = e  # a rule may keep a part as it is
            if found := first_applied(self.rules_for(e), e, self, self.seen):
                rule, better = found
                given = self.exponentials.given(add(*e.args))
                self.rewrites[e] = Step(rule.name, e, better, given=given, note=rule.reason)
            self.done[e] = better.with_args([self.stable(arg) for arg in better.args])
        return self.done[e]

    def rules_for(self, e: Expr) -> Sequence[Rule]:
        """Most parts of a large model have no operand that a rule is about."""
        if e.op is ops.ADD:
            terms = [term.args[0] if term.op is ops.NEG else term for term in e.args]
            if all(
                term.op not in (ops.CALL, ops.DIV, ops.POW) and term.name not in self.exponentials.bodies
                for term in terms
            ):
                return ()
        elif e.op is not ops.CALL and not (
            calls(e, "exp", "e^", "cosh") or self.exponentials.hides_exponential(e)
        ):
            return ()
        return _BY_KIND.get(e.op, ())

    def seen(self, e: Expr) -> Expr:
        """With the names that hide an exponential written out."""
        is_opaque = e.op is ops.SYM and e.name not in self.exponentials.bodies
        return e if is_opaque else self.exponentials.inlined(e)

    def without_cancellation(self, e: Expr) -> Expr:
        found = (
            first_applied(DIFFERENCES, e, self, self.seen) if e.op is ops.ADD and len(e.args) == 2 else None
        )
        return found[1] if found else e


def _with_masks_inside(e: Expr) -> Expr:
    """A sum of where(c, e^u, 0) as a sum of e^where(c, u, -inf), which the rules for exponentials know."""

    def rule(part: Expr) -> Expr:
        if part.op is not ops.SUM or part.args[0].op is not ops.WHERE:
            return part
        condition, then, otherwise = part.args[0].args
        if otherwise is not ZERO or not is_call(then, "exp"):
            return part
        return total(call("exp", where(condition, then.args[0], neg(INF))), part.args[1:])

    return rewrite(e, rule) if has(e, ops.WHERE) and has(e, ops.SUM) else e


def _either_way(e: Expr, stable_difference: Callable[[Expr, Expr], Expr | None]) -> Expr:
    """For a sum of two terms that is a - b or b - a."""
    for mine, other in (e.args, e.args[::-1]):
        is_negative = mine.op is ops.NEG
        taken = other if is_negative else other.args[0] if other.op is ops.NEG else None
        found = taken and stable_difference(mine.args[0] if is_negative else mine, taken)
        if found:
            return negated(found) if is_negative else found
    return e


def _share_less_one(share: Expr, taken: Expr) -> Expr | None:
    """For one exponential over a sum of several."""
    if share.op is not ops.DIV or taken is not ONE or len(exponents_of(normalize(share.args[1])) or ()) <= 2:
        return None
    return normalize(add(share.args[0], neg(share.args[1])) / share.args[1])


def _logarithm_less_exponent(logarithm: Expr, taken: Expr) -> Expr | None:
    """ln(e^a + e^b) - a, and ln(1 + e^u) - y·u."""
    exponents = [ZERO, logarithm.args[0]] if is_call(logarithm, "softplus") else []
    if is_call(logarithm, "ln"):
        exponents = exponents_of(normalize(logarithm.args[0])) or []
    if any(same(u, taken) for u in exponents):
        return log_of_sum([normalize(add(u, neg(taken))) for u in exponents])
    if len(exponents) == 2 and ZERO in exponents:
        u = exponents[exponents[0] is ZERO]
        y = normalize(taken / u)
        if y.op is ops.SYM:
            return add(mul(1 - y, call("softplus", u)), mul(y, call("softplus", negated(u))))
    return None


@recursive
def _leaves(e: Expr) -> list[Expr]:
    if e.op in (ops.MUL, ops.DIV, ops.NEG, ops.SUM):
        return [leaf for arg in e.args for leaf in _leaves(arg)]
    return _leaves(e.args[0]) if e.op is ops.POW else [e]


def _ratio(e: Expr, stabiliser: Stabiliser) -> Expr:
    overflows = stabiliser.exponentials.overflows
    if e in stabiliser.final or not any(overflows(leaf) or is_call(leaf, "cosh") for leaf in _leaves(e)):
        return e
    start = normalize(stabiliser.exponentials.opened(e))
    parts = [recognise(start)]
    factors = term_of(parts[0]).factors
    large = [(base, power) for base, power in factors if overflows(base)]
    is_damped = any(power < 0 for _, power in large) or any(is_call(base, "sigmoid") for base, _ in factors)
    if is_damped and any(base.op is ops.ADD and power > 0 for base, power in large):
        parts = [recognise(part) for part in summands(expand(start, overflows))]
    result = add(*map(shifted, parts))
    stabiliser.final.update(walk(result))
    return e if result is start else result


def _logarithm(e: Expr, stabiliser: Stabiliser) -> Expr:
    found = _natural_logarithm(e.args[0], stabiliser)
    base = {"ln": None, "log2": TWO, "log10": num(10)}.get(function_of(e.name).name, e.args[-1])
    if found is None:
        return e
    return found / ln(base) if base else found


def _natural_logarithm(argument: Expr, stabiliser: Stabiliser) -> Expr | None:
    inside = stabiliser.without_cancellation(argument)
    if inside.op is ops.DET:
        return node(ops.LOGDET, inside.args)
    term = term_of(stabiliser.seen(inside))
    if (share := log_of_share(term)) is not None:
        return share
    logarithms, rest = [], term.with_factors(())
    for base, power in term.factors:
        if base.op is ops.POW:  # p^y, where p is a sigmoid or its complement, and so positive
            inner = logarithm_of(stabiliser.seen(stabiliser.without_cancellation(base.args[0])))
            found = inner and mul(base.args[1], inner)
        else:
            found = logarithm_of(base)
        if found is None:
            rest.times(base, power)
        else:
            logarithms.append(
                found if power == 1 else negated(found) if power == -1 else mul(ratio(power), found)
            )
    if logarithms:
        return add(*logarithms, *([ln(rest.built())] if rest.built() is not ONE else []))
    if argument.op is ops.ADD and len(argument.args) == 2 and ONE in argument.args and argument.names:
        return call("log1p", argument.args[argument.args[0] is ONE])
    return None


def _is_pair(e: Expr) -> bool:
    return len(e.args) == 2


def _is_logarithm(e: Expr) -> bool:
    return function_of(e.name).name in ("ln", "log2", "log10", "logb")


def _is_name(found: Bindings) -> bool:
    return found[V].op is ops.SYM


_NAME = "stable form"
_OVERFLOW = "The exponentials would overflow on their own, though their ratio is modest."
_LOGARITHM = "The logarithm is taken first, since what is inside it would overflow or round to 0 or 1."
_NEAR = "Subtracting two numbers that are almost equal would lose every digit."

# Each also stands for its negative, and for two terms of a longer sum.
DIFFERENCES = (
    Rule(_NAME, _NEAR, _is_pair, lambda e, _: _either_way(e, _share_less_one)),
    Rule(_NAME, _NEAR, _is_pair, lambda e, _: _either_way(e, _logarithm_less_exponent)),
    Rule(_NAME, _NEAR, sigmoid(U) - 1, -sigmoid(-U)),
    Rule(_NAME, _NEAR, sigmoid(U) - V, mul(1 - V, sigmoid(U)) - mul(V, sigmoid(-U)), guard=_is_name),
    Rule(_NAME, _NEAR, tanh(U) ** 2 - 1, -(sech(U) ** 2)),
    Rule(_NAME, _NEAR, tanh(U) - 1, -(2 * sigmoid(-(2 * U)))),
    Rule(_NAME, _NEAR, tanh(U) + 1, 2 * sigmoid(2 * U)),
    Rule(_NAME, _NEAR, call("erf", U) - 1, -call("erfc", U)),
    Rule(_NAME, _NEAR, call("erf", U) + 1, call("erfc", -U)),
    Rule(_NAME, _NEAR, exp(U) - 1, call("expm1", U)),
    Rule(_NAME, _NEAR, cos(U) - 1, -(2 * sin(U / 2) ** 2)),
)
RATIOS = (Rule(_NAME, _OVERFLOW, lambda e: e.op is not ops.POW or e.args[1].op is ops.NEG, _ratio),)
LOGARITHMS = (Rule(_NAME, _LOGARITHM, _is_logarithm, _logarithm),)

_BY_KIND: dict[Kind, Sequence[Rule]] = {
    ops.ADD: DIFFERENCES, ops.MUL: RATIOS, ops.DIV: RATIOS, ops.POW: RATIOS, ops.CALL: LOGARITHMS,
}  # fmt: skip
