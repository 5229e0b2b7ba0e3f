"""The gradients that code computes. The gradient of a stable form is stable too.

ln(p) has the slope 1/p, and the chain rule then multiplies by p again. Where no rule has cancelled the two,
code takes its gradients from the stable forms of the forward pass, in which that p never appears.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from chainrule.autodiff.backprop import Backward
from chainrule.ir import ops
from chainrule.ir.expr import Expr, as_number, has, walk
from chainrule.ir.system import Equation, needed
from chainrule.rewrite.fingerprint import outline
from chainrule.rewrite.stable import Stabiliser
from chainrule.rewrite.terms import term_of


def gradients_for_code(backward: Backward, wrt: Sequence[str]) -> list[Equation]:
    """Like `backward.derive(wrt)`, and under the same names."""
    system, derived = backward.system, backward.derive(wrt)
    used = {equation.by: equation for equation in needed(derived, [backward.names[name] for name in wrt])}
    risky = {
        name: equation
        for name, equation in used.items()
        if has(equation.body, ops.DIV) or (has(equation.body, ops.POW) and any(_poles(equation.body)))
    }
    if not risky and not any(has(equation.body, ops.DIV) for equation in system.live):
        return derived
    stabiliser = Stabiliser(system.live)
    stable, is_called_for = [], False
    for equation in system.equations:
        stable.append(equation.with_body(stabiliser.stable(equation.body)))
        if stable[-1] is equation:
            continue
        passed = {given.name for step in stabiliser.steps(equation.body) for given in step.given}
        if passed & set(wrt):  # its own gradient needs the path that the stable form leaves out
            stable[-1] = equation
            continue
        touched = passed.union(equation.body.names, stable[-1].body.names) & risky.keys()
        kept = set(_poles(stable[-1].body))
        skipped = passed - stable[-1].body.names
        is_called_for |= len(skipped) > 1 or not used.keys().isdisjoint(skipped)
        is_called_for |= any(not kept.issuperset(_poles(risky[name].body)) for name in touched)
    if not is_called_for:
        return derived
    return backward.twin(replace(system, equations=tuple(stable))).derive(wrt)


def _poles(e: Expr) -> Iterator[int]:
    """A mark for each thing that the formula divides by, or raises to a power that may be negative."""
    for part in walk(e):
        if part.op is ops.DIV:
            yield from (outline(base) for base, _ in term_of(part.args[1]).factors if base.names)
        elif part.op is ops.POW and part.args[0].names and as_number(part.args[1]) is None:
            yield outline(part)
