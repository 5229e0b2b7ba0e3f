"""Rewriting equations into forms that keep their digits in floating point. Each rewrite is recorded."""

from __future__ import annotations

from collections.abc import Iterable

from chainrule.ir import ops
from chainrule.ir.expr import (
    INF,
    ONE,
    PI,
    TWO,
    ZERO,
    Expr,
    add,
    call,
    compare,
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
from chainrule.ir.functions import function_of
from chainrule.ir.indices import rebound, reduction, total
from chainrule.ir.steps import Step
from chainrule.ir.system import Equation
from chainrule.rewrite.exponentials import Exponentials
from chainrule.rewrite.forms import expand
from chainrule.rewrite.normal import is_call, normalize, opened, same
from chainrule.rewrite.recognise import exponent_of, recognise
from chainrule.rewrite.terms import Term, summands, term_of, terms_of

_OVERFLOW = "The exponentials would overflow on their own, though their ratio is modest."
_LOGARITHM = "The logarithm is taken first, since what is inside it would overflow or round to 0 or 1."
_NEAR_ONE = "Subtracting two numbers that are almost equal would lose every digit."


def _negated(u: Expr) -> Expr:
    return (
        u.args[0]
        if u.op is ops.NEG
        else normalize(neg(u))
        if u.op is not ops.ADD or len(u.args) < 4
        else neg(u)
    )


class Stabiliser:
    def __init__(self, equations: Iterable[Equation]) -> None:
        self.exponentials = Exponentials(equations)
        self.rewrites: dict[Expr, Step] = {}
        self.done: dict[Expr, Expr] = {}
        self.final: set[Expr] = set()  # products that are already rewritten

    def stable(self, e: Expr) -> Expr:
        """Outermost first, so that a logarithm sees its whole argument as it was written."""
        if e.op is ops.SYM or (not has(e, ops.CALL) and not self.exponentials.hides_exponential(e)):
            return e
        e = _with_masks_inside(e)
        result = self.done.get(e)
        if result is None:
            better, why = self.rewritten(e)
            if better is not e:
                self.done[e] = e  # a rule may keep a part as it is
                given = self.exponentials.given(add(*e.args))
                self.rewrites[e] = Step("stable form", e, better, given=given, note=why)
            result = self.done[e] = better.with_args([self.stable(arg) for arg in better.args])
        return result

    def rewritten(self, e: Expr) -> tuple[Expr, str]:
        if e.op is ops.ADD:
            return self.difference(e) if len(e.args) == 2 else self.pair_within(e), _NEAR_ONE
        if e.op in (ops.DIV, ops.MUL):
            return self.product(e), _OVERFLOW
        if e.op is ops.POW and e.args[1].op is ops.NEG:
            return self.product(e), _OVERFLOW
        name = function_of(e.name).name if e.op is ops.CALL else ""
        if name not in ("ln", "log2", "log10", "logb"):
            return e, ""
        logarithm = self.logarithm(e.args[0])
        base = {"ln": None, "log2": TWO, "log10": num(10)}.get(name, e.args[-1])
        return e if logarithm is None else logarithm / call("ln", base) if base else logarithm, _LOGARITHM

    def seen(self, e: Expr) -> Expr:
        return (
            self.exponentials.inlined(e) if e.op is not ops.SYM or e.name in self.exponentials.bodies else e
        )

    def difference(self, e: Expr) -> Expr:
        for mine, other in (e.args, e.args[::-1]):
            core = mine.args[0] if mine.op is ops.NEG else mine
            rest = other if core is mine else _negated(other)
            if (combined := self.combined(core, rest)) is not None:
                return combined if core is mine else _negated(combined)
            squared = core.op is ops.POW and core.args[1] is TWO
            written = core.args[0] if squared else core
            if written.op not in (ops.SYM, ops.CALL, ops.DIV):
                continue
            seen = self.seen(written)
            if seen.op is not ops.CALL:
                continue
            sign = -1 if mine.op is ops.NEG else 1
            better = _beside(written, seen, squared, other if sign > 0 else _negated(other))
            if better is not None:
                return better if sign > 0 else _negated(better)
        return e

    def pair_within(self, e: Expr) -> Expr:
        """The same for a 1 and its partner among more terms, as in the derivative of x·(1 + tanh u)."""
        for one in (ONE, neg(ONE)) if len(e.args) < 9 else ():
            for other in e.args if one in e.args else ():
                pair = add(one, other)
                if other is not one and (better := self.difference(pair)) is not pair:
                    rest = list(e.args)
                    rest[rest.index(other)] = better
                    rest.remove(one)
                    return add(*rest)
        return e

    def combined(self, e: Expr, other: Expr) -> Expr | None:
        """A stable form of e + other, where e is a share of a sum of exponentials or that sum's logarithm."""
        if other.op is not ops.NEG or e.op not in (ops.DIV, ops.CALL):
            return None
        taken = other.args[0]
        if e.op is ops.DIV and taken is ONE and len(_exponents(normalize(e.args[1])) or ()) > 2:
            return normalize(add(e.args[0], neg(e.args[1])) / e.args[1])
        if is_call(e, "softplus"):
            exponents = [ZERO, e.args[0]]
        else:
            exponents = (_exponents(normalize(e.args[0])) if is_call(e, "ln") else None) or []
        if any(same(u, taken) for u in exponents):
            return _log_of_sum([normalize(add(u, other)) for u in exponents])
        if len(exponents) == 2 and ZERO in exponents:
            u = exponents[exponents[0] is ZERO]
            y = normalize(taken / u)
            if y.op is ops.SYM:
                return add(mul(1 - y, call("softplus", u)), mul(y, call("softplus", _negated(u))))
        return None

    def product(self, e: Expr) -> Expr:
        leaves = _leaves(e)
        if e in self.final or not any(
            self.exponentials.overflows(leaf) or is_call(leaf, "cosh") for leaf in leaves
        ):
            return e
        start = normalize(self.exponentials.opened(e))
        parts = [recognise(start)]
        factors = term_of(parts[0]).factors
        large = [(base, power) for base, power in factors if self.exponentials.overflows(base)]
        is_damped = any(power < 0 for _, power in large) or any(
            is_call(base, "sigmoid") for base, _ in factors
        )
        if is_damped and any(base.op is ops.ADD and power > 0 for base, power in large):
            parts = [recognise(part) for part in summands(expand(start, self.exponentials.overflows))]
        result = add(*map(_shifted, parts))
        self.final.update(walk(result))
        return e if result is start else result

    def logarithm_of_power(self, e: Expr) -> Expr | None:
        """For p^y, where p is a sigmoid or its complement, and so positive."""
        base = (
            self.difference(e.args[0]) if e.args[0].op is ops.ADD and len(e.args[0].args) == 2 else e.args[0]
        )
        found = _logarithm_of(self.seen(base))
        return found and mul(e.args[1], found)

    def logarithm(self, argument: Expr) -> Expr | None:
        inside = self.difference(argument) if argument.op is ops.ADD and len(argument.args) == 2 else argument
        if inside.size > 2000 and inside.op is ops.ADD and len(inside.args) > 2:
            return None
        if inside.op is ops.DET:
            return node(ops.LOGDET, inside.args)
        term = term_of(self.seen(inside))
        if (share := _log_of_share(term)) is not None:
            return share
        logarithms, rest = [], term.with_factors(())
        for base, power in term.factors:
            found = self.logarithm_of_power(base) if base.op is ops.POW else _logarithm_of(base)
            if found is None:
                rest.times(base, power)
            else:
                logarithms.append(
                    found if power == 1 else _negated(found) if power == -1 else mul(ratio(power), found)
                )
        if logarithms:
            return add(*logarithms, *([call("ln", rest.built())] if rest.built() is not ONE else []))
        if argument.op is ops.ADD and len(argument.args) == 2 and ONE in argument.args and argument.names:
            return call("log1p", argument.args[argument.args[0] is ONE])
        return None


def _with_masks_inside(e: Expr) -> Expr:
    """A sum of where(c, e^u, 0) as a sum of e^where(c, u, -inf), which the rules for exponentials know."""

    def rule(part: Expr) -> Expr:
        masked = part.args[0] if part.op is ops.SUM else part
        if (
            masked is part
            or masked.op is not ops.WHERE
            or masked.args[2] is not ZERO
            or not is_call(masked.args[1], "exp")
        ):
            return part
        return total(call("exp", where(masked.args[0], masked.args[1].args[0], neg(INF))), part.args[1:])

    return rewrite(e, rule) if has(e, ops.WHERE) and has(e, *ops.BINDERS) else e


def _leaves(e: Expr) -> list[Expr]:
    if e.op in (ops.MUL, ops.DIV, ops.NEG) or e.op is ops.SUM:
        return [leaf for arg in e.args for leaf in _leaves(arg)]
    return _leaves(e.args[0]) if e.op is ops.POW else [e]


def _beside(written: Expr, seen: Expr, squared: bool, other: Expr) -> Expr | None:
    """A stable form of f(u) + other, where f may come close to -other."""
    name, u = function_of(seen.name).name, seen.args[0]
    less_one = other is neg(ONE)
    if squared:
        return neg(call("sech", u) ** 2) if name == "tanh" and less_one else None
    if name == "sigmoid" and less_one:
        return neg(call("sigmoid", _negated(u)))
    if name == "sigmoid" and other.op is ops.NEG and other.args[0].op is ops.SYM:
        y = other.args[0]
        return add(mul(1 - y, written), neg(mul(y, call("sigmoid", _negated(u)))))
    if name == "tanh" and (less_one or other is ONE):
        return neg(2 * call("sigmoid", neg(2 * u))) if less_one else 2 * call("sigmoid", 2 * u)
    if name == "erf" and (less_one or other is ONE):
        return neg(call("erfc", u)) if less_one else call("erfc", _negated(u))
    if name == "exp" and less_one:
        return call("expm1", u)
    return neg(2 * call("sin", u / 2) ** 2) if name == "cos" and less_one else None


def _exponents(e: Expr) -> list[Expr] | None:
    """The u's of a sum of positive multiples of e^u."""
    found = []
    for term in terms_of(e) if e.op is ops.ADD else ():
        u = exponent_of(term)
        if u is None and [power for _, power in term.factors] == [1] and term.factors[0][0].op is ops.SUM:
            u = _logarithm_of(term.factors[0][0])
        if u is None or term.coefficient <= 0:
            return None
        found.append(u if term.coefficient == 1 else add(u, call("ln", ratio(term.coefficient))))
    return found if any(u.names for u in found) else None


def _logarithm_of(base: Expr) -> Expr | None:
    if base.op is ops.CALL:
        name, u = function_of(base.name).name, base.args[0]
        if name == "normal_pdf":
            _, mean, spread = function_of(name).filled(base.args)
            distance = normalize(add(u, neg(mean)) / spread)
            return add(neg(distance**2 / 2), neg(call("ln", normalize(spread * call("sqrt", 2 * PI)))))
        if name in ("cosh", "sech"):
            size = call("abs", u)
            small = call("log1p", 2 * call("sinh", u / 2) ** 2)
            value = where(
                compare("<", size, num(40)),
                small,
                add(size, call("softplus", -2 * size), neg(call("ln", TWO))),
            )
            return value if name == "cosh" else neg(value)
        return u if name == "exp" else neg(call("softplus", _negated(u))) if name == "sigmoid" else None
    if base.op is ops.SOFTMAX:
        return node(ops.LOG_SOFTMAX, base.args)
    if base.op is ops.SUM and is_call(base.args[0], "exp"):
        return reduction(ops.LOGSUMEXP, base.args[0].args[0], base.args[1:])
    exponents = _exponents(base)
    return None if exponents is None else _log_of_sum(exponents)


def _log_of_share(term: Term) -> Expr | None:
    """For e^a/(e^a + e^b + ...), which is close to 1 when a leads."""
    above = exponent_of(term.with_factors(factor for factor in term.factors if factor[1] > 0))
    below = [(_exponents(base), power) for base, power in term.factors if power < 0]
    if above is None or term.coefficient != 1 or len(below) != 1 or below[0][1] != -1 or not below[0][0]:
        return None
    return neg(_log_of_sum([normalize(add(u, neg(above))) for u in below[0][0]]))


def _log_of_sum(exponents: list[Expr]) -> Expr:
    if len(exponents) > 8:
        top = call("max", *exponents)
        return add(top, call("ln", add(*[call("exp", add(u, neg(top))) for u in exponents])))
    result, *others = sorted(exponents, key=lambda u: u is not ZERO)
    for u in others:
        result = call("softplus", u) if result is ZERO else call("logaddexp", result, u)
    return result


def _shifted(e: Expr) -> Expr:
    """Exponentials over a sum of exponentials, all divided by the largest; e^u·σ(-u) as σ(u)."""
    term, bound = opened(term_of(e))
    exponent, rest, changed = list[Expr](), term.with_factors(()), _cancel_against_sigmoids(term)
    for base, power in term.factors:
        exponents = _exponents(base) if power < 0 else None
        if is_call(base, "exp"):
            exponent.append(mul(ratio(power), base.args[0]))
        elif exponents or (power < 0 and base.op is ops.SUM and is_call(base.args[0], "exp")):
            top = (
                call("max", *exponents)
                if exponents
                else reduction(ops.MAX, base.args[0].args[0], base.args[1:])
            )
            if exponents:
                bottom = add(*[call("exp", add(u, neg(top))) for u in exponents])
            else:
                inner = rebound(base, base)
                bottom = total(call("exp", add(inner.args[0].args[0], neg(top))), inner.args[1:])
            exponent.append(mul(ratio(power), top))
            rest.times(bottom, power)
            changed = True
        else:
            rest.times(base, power)
    if not (changed or len(exponent) > 1):
        return e
    return total(rest.times(call("exp", normalize(add(*exponent))) if exponent else ONE).built(), bound)


def _cancel_against_sigmoids(term: Term) -> bool:
    changed = False
    for exponential, _ in term.factors:
        for sigmoid, _ in term.factors if is_call(exponential, "exp") else ():
            times = min(term.power_of(exponential), term.power_of(sigmoid))
            if is_call(sigmoid, "sigmoid") and times >= 1 and same(exponential.args[0], neg(sigmoid.args[0])):
                term.times(exponential, -times).times(sigmoid, -times).times(
                    call("sigmoid", exponential.args[0]), times
                )
                changed = True
    return changed
