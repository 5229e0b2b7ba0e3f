"""The one small normal form: constants folded, like terms collected, sums cut to what they need.

It keeps the order of terms, multiplies nothing out, and never makes a formula's domain smaller.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from chainrule.algebra.fingerprint import fingerprint
from chainrule.algebra.terms import Term, sum_of, term_of
from chainrule.core.expr import ONE, ZERO, E, Expr, as_number, call, mul, rewrite
from chainrule.core.indices import element, is_sum, rebound, size_of, total
from chainrule.functions import function_of

COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq,
    "!=": operator.ne,
}  # fmt: skip
_NAMES_ONLY = frozenset(("mul", "sym"))
_PRODUCTS = frozenset(("neg", "mul", "div", "pow"))


def tidy(e: Expr) -> Expr:
    if not e.args or e.tidied is True:
        return e
    if e.tidied is None:
        result = _tidy(e)
        e.tidied = result
        result.tidied = True
        return result
    known: Expr = e.tidied
    return known


def same(a: Expr, b: Expr) -> bool:
    return a is b or fingerprint(tidy(a)) == fingerprint(tidy(b))


def _tidy(e: Expr) -> Expr:
    if (
        e.op == "mul"
        and len(set(e.args)) == len(e.args)
        and e.kinds == _NAMES_ONLY
        and e.size == len(e.args) + 1
    ):
        return e  # the commonest product by far
    if e.op == "add":
        return sum_of([_term(part) for part in e.args])
    if e.op in _PRODUCTS or (e.op == "call" and e.data in ("sqrt", "cbrt")):
        return sum_of([_term(e)])
    args = [tidy(arg) for arg in e.args]
    if is_sum(e):
        return _tidy_sum(args[0], args[1:])
    if e.op == "call":
        return _tidy_call(e.with_args(args))
    if e.op == "entry" and e.data == "inv" and args[0].args[0].data == "inv":
        inner = args[0].args[0]
        if inner.op == "entry" and inner.args[1:] == args[0].args[1:] and not inner.args[0].free:
            return tidy(element(inner.args[0], args[1:]))
    if e.op == "and":
        open_parts = [arg for arg in args if not _truth(arg)] or args[:1]
        return e.with_args(open_parts) if len(open_parts) > 1 else open_parts[0]
    if e.op == "where":
        holds = _truth(args[0])
        if holds is not None or args[1] is args[2]:
            return args[1] if holds else args[2]
    if e.op == "delta":
        sides = [
            ZERO if side.op == "idx" and size_of(side) is ONE and ZERO in args else side for side in args
        ]
        difference = as_number(tidy(sides[0] - sides[1]))
        if difference is not None:
            return ZERO if difference else ONE
        if all(side.op == "add" and side.args[-1] is ONE for side in args):  # both count from 1
            return e.with_args([tidy(side - 1) for side in args])
    return e.with_args(args)


def _term(e: Expr) -> Term:
    """A product as a term. Its sign stays outside any bracket that it multiplies."""
    if e.op == "neg":
        term = _term(e.args[0])
        term.coefficient = -term.coefficient
        return term
    if e.op not in _PRODUCTS and not (e.op == "call" and e.data in ("sqrt", "cbrt")):
        return term_of(tidy(e))
    args = [tidy(arg) for arg in e.args]
    if e.op == "pow" and as_number(args[1]) is None and args[0] in (ONE, E):
        return term_of(ONE if args[0] is ONE else call("e^", args[1]))
    return term_of(e.with_args(args))


def _truth(condition: Expr) -> bool | None:
    if condition.op != "cmp":
        return None
    a, b = condition.args
    if (condition.data == "<=" and a is ZERO and b.op == "idx") or (
        condition.data == "<" and a.op == "idx" and b is size_of(a)
    ):
        return True
    left, right = map(as_number, condition.args)
    if condition.args[0] is condition.args[1]:
        left = right = 0
    return None if left is None or right is None else bool(COMPARISONS[condition.data](left, right))


def _tidy_call(e: Expr) -> Expr:
    function, argument = function_of(e.data), e.args[0]
    if function.name == "ln" and is_call(argument, "exp"):
        return argument.args[0]
    return function.exact.get(argument, e)


def is_call(e: Expr, name: str) -> bool:
    return e.op == "call" and function_of(e.data).name == name


def opened(term: Term, bound: Sequence[Expr] = (), only_dependent: bool = False) -> tuple[Term, list[Expr]]:
    """The term with the sums among its factors drawn out in front, and all the indices summed over."""
    flat, indices = term.with_factors(()), list(bound)
    around = [idx for base, _ in term.factors for idx in base.free]
    for base, power in term.factors:
        if is_sum(base) and power == 1 and not (only_dependent and base.free.isdisjoint(bound)):
            inner = rebound(base, *around, *indices)
            indices += inner.args[1:]
            flat.times(inner.args[0])
        else:
            flat.times(base, power)
    return flat, indices


def _tidy_sum(body: Expr, bound: list[Expr]) -> Expr:
    """Take out what does not depend on the indices, and part the sums that share none."""
    term, bound = opened(term_of(body), bound, only_dependent=True)
    result, waiting = term.with_factors(()), []
    for base, power in term.factors:
        if base.free.isdisjoint(bound):
            result.times(base, power)
        else:
            waiting.append((base, power))
    while bound:
        linked = {bound[0]}
        while True:
            inside = [factor for factor in waiting if not linked.isdisjoint(factor[0].free)]
            reached = linked.union(*[base.free.intersection(bound) for base, _ in inside])
            if reached == linked:
                break
            linked = reached
        if inside:
            part = total(Term(1, inside, term.decimal).built(), [idx for idx in bound if idx in linked])
            part.tidied = True
            result.times(part)
        else:
            result.times(tidy(size_of(bound[0])))
        bound = [idx for idx in bound if idx not in linked]
    return sum_of([result])


def nested(e: Expr) -> Expr:
    """Sums over many indices as sums inside sums, in the order that keeps each partial result small."""
    return rewrite(e, lambda part: _nest(part) if is_sum(part) and len(part.args) > 2 else part)


def _nest(e: Expr) -> Expr:
    term, bound = term_of(e.args[0]), list(e.args[1:])
    factors = [Term(1, [factor], term.decimal).built() for factor in term.factors]

    def plan(idx: Expr) -> tuple[int, int, list[Expr], list[Expr]]:
        inside = [factor for factor in factors if idx in factor.free]
        reach = frozenset({idx}).union(*[factor.free for factor in inside])
        elsewhere = frozenset().union(*[factor.free for factor in factors if factor not in inside])
        summed = [other for other in bound if other in reach and other not in elsewhere]
        shared = [other for other in summed if all(other in factor.free for factor in inside)]
        summed = summed if len(inside) <= 2 and len(shared) == len(summed) else shared
        return len(reach) - len(summed), len(reach), inside, summed

    while bound:
        _, _, inside, summed = min(map(plan, bound), key=lambda found: found[:2])
        place = factors.index(inside[0]) if inside else 0
        factors = [factor for factor in factors if factor not in inside]
        factors.insert(place, total(mul(*inside), summed))
        bound = [idx for idx in bound if idx not in summed]
    scale = term.with_factors(()).built()
    return mul(*factors) if scale is ONE else mul(scale, *factors)
