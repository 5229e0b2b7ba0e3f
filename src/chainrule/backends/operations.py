"""How many arithmetic operations a formula takes, in the sizes. A call of a function counts as one."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

from chainrule.backends.cse import Assignment
from chainrule.ir import ops
from chainrule.ir.expr import Expr, add, mul, num, ratio
from chainrule.ir.indices import in_order, shape_of, size_of
from chainrule.ir.stack import recursive

# For each entry. A softmax takes a maximum, a difference, an exponential, a sum and a quotient.
_OF_ROWS = {ops.SOFTMAX: 5, ops.LOG_SOFTMAX: 5, ops.LOGSUMEXP: 4}
# Times the cube of the side.
_OF_MATRICES = {
    ops.INV: Fraction(2),
    ops.ADJ: Fraction(2),
    ops.DET: Fraction(2, 3),
    ops.LOGDET: Fraction(2, 3),
}


def entries(indices: Iterable[Expr]) -> Expr:
    return mul(*shape_of(in_order(frozenset(indices))))


def operations(assignment: Assignment) -> Expr:
    counts: dict[Expr, Expr] = {}
    for e in (assignment.body, *[scatter.value for scatter in assignment.scatters]):
        _count(e, counts)
    return add(*counts.values(), *[entries(scatter.over) for scatter in assignment.scatters])


@recursive
def _count(e: Expr, counts: dict[Expr, Expr]) -> None:
    """What is worked out from numbers, sizes and indices alone is free."""
    if e in counts or not e.names or e.op is ops.SYM:
        return
    if e.op in _OF_MATRICES:
        counts[e] = mul(
            ratio(_OF_MATRICES[e.op]), size_of(e.args[0].args[1]) ** num(3), entries(e.args[0].free)
        )
    elif e.op in _OF_ROWS:
        row = e if e.op is ops.LOGSUMEXP else e.args[0]
        counts[e] = mul(num(_OF_ROWS[e.op]), entries([*row.free, *row.args[1:]]))
    elif e.op in ops.REDUCTIONS:
        counts[e] = entries([*e.free, *e.args[1:]])
    elif e.op in (ops.ADD, ops.MUL):
        # Factors with fewer axes are joined first.
        parts = sorted(e.args, key=lambda arg: len(arg.free))
        named = [place for place in range(1, len(parts)) if any(part.names for part in parts[: place + 1])]
        counts[e] = add(
            *[entries(idx for part in parts[: place + 1] for idx in part.free) for place in named]
        )
    elif e.op not in (ops.ARRAY, ops.WHERE, ops.NEG):
        counts[e] = entries(e.free)
    for arg in e.args:
        _count(arg, counts)
