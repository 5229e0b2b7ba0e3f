"""A model in which what `stop` holds fixed is an input, so that nudging a value leaves it alone."""

from __future__ import annotations

from dataclasses import replace as changed

from chainrule.ir.expr import Expr, calls, rewrite
from chainrule.ir.indices import in_order
from chainrule.ir.system import Equation, System, Variable
from chainrule.rewrite.normal import is_call


def with_stops_held(system: System) -> tuple[System, list[Equation]]:
    """The model with those inputs, and the equations that give their values."""
    held: list[Equation] = []

    def rule(e: Expr) -> Expr:
        if not is_call(e, "stop"):
            return e
        held.append(Equation(f"held {len(held)}", tuple(in_order(e.free)), e))
        return held[-1].left

    equations = [
        eq.with_body(rewrite(eq.body, rule)) if calls(eq.body, "stop") else eq for eq in system.equations
    ]
    inputs = {equation.name: Variable(equation.name, "input", equation.shape) for equation in held}
    return changed(system, variables={**system.variables, **inputs}, equations=tuple(equations)), held
