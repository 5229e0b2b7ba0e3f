"""Inequalities: a bound on a name, which is assumed, or a comparison of values, which is judged."""

from __future__ import annotations

from contextlib import suppress

from chainrule.checking.chains import Chain
from chainrule.checking.findings import Finding
from chainrule.checking.posing import Solver
from chainrule.checking.reading import unreadable
from chainrule.checking.samples import NoValueError
from chainrule.ir import ops
from chainrule.ir.expr import ONE, ZERO, compare, where


def taken(solver: Solver, chain: Chain, is_remark: bool) -> list[Finding]:
    """The finding on one inequality. A remark that holds at some values only, as in a sentence, gets none."""
    comparer, (left, right) = solver.comparer, chain.terms
    env, sign, link = comparer.env, right.side.sign, (left.side.text, right.side.text)
    if right.misfit:
        return [Finding("wrong", right.misfit, link=link)]
    test = where(compare(sign, env.resolve(left.body), env.resolve(right.body)), ONE, ZERO)
    for name, bound in ((left, right), (right, left)):
        if (
            name.body.op is ops.SYM
            and bound.is_numbers
            and not env.definition(name.body.name)
            and not test.free
        ):
            env.names.bounds[name.body.name, (sign[0] == ">") == (name is left)] = test
            solver.bounds.append(test)
            return [] if is_remark else [Finding("right", f"A bound on {name.side.text}.")]
    values = set()
    with suppress(NoValueError):
        values = {comparer.at_model.value(test, at) for at in comparer.at_model.entries(chain.indices)}
    if values == {0}:
        return [Finding("wrong", f"It is not true that {link[0]} {sign} {link[1]}.", link=link)]
    if values == {1} or comparer.at_samples(test, ONE, chain.indices) is True:
        return [Finding("right")]
    if not is_remark:
        raise unreadable(right.side, "This inequality does not hold at all values.", "Say where it holds.")
    return []
