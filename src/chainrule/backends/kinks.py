"""Kinks that cancel: max(z, 0) + ln(1 + e^-|z|) is smooth, though its parts' conventions miss its slope.

Where several functions bend at one place, the gradient is also taken from each side. If the sides agree,
that is the gradient.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from chainrule.ir import ops
from chainrule.ir.expr import ONE, ZERO, Expr, add, call, calls, compare, has, neg, num, rewrite, walk, where
from chainrule.ir.system import Equation, unfold
from chainrule.rewrite.fingerprint import outline
from chainrule.rewrite.forms import expand
from chainrule.rewrite.normal import normalize
from chainrule.rewrite.terms import Term, terms_of

_BENDING = ("abs", "|", "sign", "step", "relu", "leaky_relu", "elu", "max", "min")
_MOST_NODES, _MOST_ALIASES = 400, 3
_TOLERANCE = num(Fraction(1, 10_000))
_STRICT, _LOOSE = {">=": ">", "<=": "<"}, {">": ">=", "<": "<="}


def with_shared_kinks(forward: Sequence[Equation], backward: Sequence[Equation]) -> Sequence[Equation]:
    bodies = [eq.body for eq in forward if calls(eq.body, *_BENDING) or has(eq.body, ops.CMP)]
    bends = [part for part in walk(*bodies) if _argument(part) is not None]
    if len(bends) < 2:
        return backward
    kinks = _Kinks(forward)
    places = [kinks.place(part) for part in bends]
    counts = Counter(place.mark for place in places if place)
    for place in {place.mark: place for place in places if place and counts[place.mark] > 1}.values():
        backward = kinks.resolved(place, backward)
    return backward


class _Place(NamedTuple):
    mark: int  # shared by all multiples of one formula, at whichever entry
    direction: int
    names: frozenset[str]


def _argument(e: Expr) -> Expr | None:
    """What is 0 at the kink of a function or a condition."""
    if not e.names or (e.op is not ops.CMP and not (e.op is ops.CALL and e.name in _BENDING)):
        return None
    if e.op is ops.CMP or e.name in ("max", "min"):
        return e.args[0] - e.args[1] if len(e.args) == 2 else None
    return e.args[0]


class _Kinks:
    def __init__(self, forward: Sequence[Equation]) -> None:
        self.aliases = {eq.name: eq for eq in forward if _is_multiple(eq.body)}
        self.switches = {eq.name: eq for eq in forward if _is_switch(eq.body)}
        self.known: dict[Expr, _Place | None] = {}

    def place(self, e: Expr) -> _Place | None:
        if e not in self.known and (u := _argument(e)):
            for _ in range(_MOST_ALIASES):
                u = unfold(u, self.aliases.get)
            self.known[e] = _place_of(expand(u) if u.size < _MOST_NODES else normalize(u))
        return self.known.get(e)

    def resolved(self, kink: _Place, backward: Sequence[Equation]) -> list[Equation]:
        passing: dict[str, Equation] = {}  # the gradients that hand a convention on
        result = []
        for equation in backward:
            body = unfold(unfold(equation.body, passing.get), self.switches.get)
            right, left = (self.sided(body, kink, side) for side in (1, -1))
            if right is not left and body.size <= _MOST_NODES:
                if equation.by in kink.names:
                    equation = equation.with_body(_agreed(body, right, left))
                else:
                    passing[equation.name] = equation.with_body(body)
            result.append(equation)
        return result

    def sided(self, e: Expr, kink: _Place, side: int) -> Expr:
        """With each jump on the kink taken just beside it."""

        def rule(part: Expr) -> Expr:
            place = self.place(part) if part.op is ops.CMP or part.name in ("step", "sign") else None
            if place is None or place.mark != kink.mark:
                return part
            is_above = side * place.direction > 0
            if part.op is ops.CALL:
                above = compare(">=" if is_above else ">", part.args[0], ZERO)
                return where(above, ONE, ZERO if part.name == "step" else neg(ONE))
            if part.name in ("==", "!="):
                return compare(part.name, ZERO, ONE)
            signs = _LOOSE if is_above == part.name.startswith(">") else _STRICT
            return compare(signs.get(part.name, part.name), *part.args)

        return rewrite(e, rule)


def _place_of(u: Expr) -> _Place | None:
    terms = {outline(Term(1, term.factors).built()): term.coefficient for term in terms_of(u)}
    if not u.names or not terms:
        return None
    lead = terms[min(terms)]
    mark = hash(frozenset((key, Fraction(coefficient, lead)) for key, coefficient in terms.items()))
    return _Place(mark, 1 if lead > 0 else -1, u.names)


def _is_multiple(e: Expr) -> bool:
    return len(e.names) == 1 and not has(e, ops.CALL, ops.POW, ops.WHERE, *ops.BINDERS)


def _is_switch(e: Expr) -> bool:
    if e.op is ops.WHERE:
        return not (e.args[1].names or e.args[2].names)
    return e.op is ops.CALL and e.name in ("sign", "step")


def _agreed(body: Expr, right: Expr, left: Expr) -> Expr:
    """The choice is made in the smallest part that differs, so that no matrix product is done thrice."""
    differing = [
        k
        for k, parts in enumerate(zip(body.args, right.args, left.args, strict=False))
        if len(set(parts)) > 1
    ]
    if body.op in (ops.ADD, ops.NEG, ops.MUL, ops.SUM) and len(differing) == 1:
        args, (k,) = list(body.args), differing
        args[k] = _agreed(body.args[k], right.args[k], left.args[k])
        return body.with_args(args)
    right, left = normalize(right), normalize(left)
    gap, change = call("abs", add(right, neg(left))), call("abs", add(right, neg(body)))
    return where(compare("<", gap, _TOLERANCE * change), right, body)
