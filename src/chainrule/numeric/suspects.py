"""Formulas that are NaN or infinite just where float64 may have got another formula wrong."""

from __future__ import annotations

from chainrule.codegen.gates import is_partial
from chainrule.core.expr import INF, ZERO, Expr, add, call, compare, walk, where
from chainrule.functions import function_of

_LOST = 10**6


def hidden_poles(e: Expr) -> Expr:
    """Quotients and logarithms whose infinity the formula around them would hide, as in 1/(1/x)."""
    found: dict[Expr, None] = {}
    seen: set[tuple[Expr, bool]] = set()
    waiting = [(e, False)]
    while waiting:
        part, is_hidden = visit = waiting.pop()
        if visit in seen or part.op == "where" or not part.names:
            continue
        seen.add(visit)
        if is_hidden and is_partial(part):
            found[part] = None
        shows = {"add": len(part.args), "mul": len(part.args), "neg": 1, "div": 1}.get(part.op, 0)
        waiting += [(arg, is_hidden or place >= shows) for place, arg in enumerate(part.args)]
    return add(*[part for part in found if part.op != "call" or function_of(part.data).domain])


def cancellations(e: Expr) -> Expr:
    """Infinite where a sum is so much smaller than its terms that most of its digits are rounding."""
    flags = []
    for part in walk(e):
        if part.op == "add" and part.names and part.size > len(part.args) + 2:
            terms = add(*[call("abs", term) for term in part.args])
            flags.append(where(compare("<", _LOST * call("abs", part), terms), INF, ZERO))
    return add(*flags)
