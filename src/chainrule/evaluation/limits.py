"""Limits at ±∞: SymPy finds them, and values far out must bear them out."""

from __future__ import annotations

import math
from typing import Any

from chainrule.evaluation.point import lookup_in, settled, to_float
from chainrule.evaluation.precise import Evaluator, UndefinedError
from chainrule.ir.expr import Expr
from chainrule.rewrite.deadline import within

_SECONDS, _MOST_SIZE = 2.0, 80


def limit_at_infinity(e: Expr, name: str, side: int) -> Any:
    """The limit, in SymPy, of a formula in one variable; None if it has none, or none can be confirmed."""
    if e.size > _MOST_SIZE or e.names - {name}:
        return None
    try:
        far = [_value(e, name, side * (10**power + 0.37)) for power in (2, 4, 8, 12)]
    except UndefinedError:
        return None
    import sympy as sp

    from chainrule.rewrite.to_sympy import to_sympy

    x = sp.Symbol(name, positive=True)
    formula = to_sympy(e, {name: side * x})
    if formula.has(sp.Piecewise):  # SymPy's limit reads only the first branch
        formula = formula.replace(sp.Piecewise, lambda *rows: next(v for v, c in rows if c.subs(x, 10**12)))
    try:
        found = within(_SECONDS, lambda: sp.limit(formula, x, sp.oo))
    except (TimeoutError, NotImplementedError, ValueError, TypeError, sp.PoleError):
        return None
    if found in (sp.oo, -sp.oo):
        sign = 1 if found > 0 else -1
        return (
            found if sign * far[-1] > 0 and (sign * far[-1] > sign * far[-2] or math.isinf(far[-1])) else None
        )
    if not (found.is_number and found.is_real) or found.has(sp.AccumBounds, sp.Limit):
        return None
    gaps = [abs(value - float(found)) for value in far]
    return found if gaps[-1] <= max(gaps[0] / 2, 1e-12) else None


def _value(e: Expr, name: str, x: float) -> float:
    return to_float(settled(e, lambda bits: Evaluator(lookup_in({name: x}), bits=bits))[0])
