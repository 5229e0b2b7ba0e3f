"""Formulas that are NaN or infinite just where float64 may have got another formula wrong."""

from __future__ import annotations

from chainrule.backends.gates import is_partial
from chainrule.ir import ops
from chainrule.ir.expr import INF, ZERO, Expr, add, call, compare, walk, where
from chainrule.ir.functions import function_of

_LOST = 10**6


def hidden_poles(e: Expr) -> Expr:
    """Quotients and logarithms whose infinity the formula around them would hide, as in 1/(1/x)."""
    found: dict[Expr, None] = {}
    seen: set[tuple[Expr, bool]] = set()
    waiting = [(e, False)]
    while waiting:
        part, is_hidden = visit = waiting.pop()
        if visit in seen or part.op is ops.WHERE or not part.names:
            continue
        seen.add(visit)
        if is_hidden and is_partial(part):
            found[part] = None
        shows = len(part.args) if part.op in (ops.ADD, ops.MUL, ops.NEG) else int(part.op is ops.DIV)
        waiting += [(arg, is_hidden or place >= shows) for place, arg in enumerate(part.args)]
    return add(*[part for part in found if part.op is not ops.CALL or function_of(part.name).domain])


def cancellations(e: Expr) -> Expr:
    """Infinite where a sum is so much smaller than its terms that most of its digits are rounding."""
    flags = []
    for part in walk(e):
        if part.op is ops.ADD and part.names and part.size > len(part.args) + 2:
            terms = add(*[call("abs", term) for term in part.args])
            flags.append(where(compare("<", _LOST * call("abs", part), terms), INF, ZERO))
    return add(*flags)
