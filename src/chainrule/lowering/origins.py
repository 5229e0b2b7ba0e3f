"""Whether an array's subscripts count from 0 or from 1, which only the bounds of its sums can tell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chainrule.ir import ops
from chainrule.ir.expr import ONE, ZERO, Expr, as_number, replace, sym, walk
from chainrule.rewrite.normal import normalize

FROM_ZERO = "from 0"  # the data of a pick that SymPy made
Axis = tuple[Expr, int]  # an array without its subscripts, and the place of one


class Use(NamedTuple):
    axis: Axis
    subscript: Expr
    ranges: Mapping[Expr, Expr]  # of the indices in the subscript that have one


def axis_of(entry: Expr, place: int) -> Axis:
    return (entry.args[0] if entry.op is ops.PICK else sym(entry.name)), place


def uses_in(written: Expr, left: Sequence[Expr] = ()) -> Iterator[Use]:
    """Each subscript of a written formula, with the ranges in force where it stands."""
    waiting = [(written, {spec.args[0]: spec for spec in left if spec.op is ops.RANGE})]
    while waiting:
        e, ranges = waiting.pop()
        if e.op in (ops.OVER, ops.TENSOR):
            unranged = {idx: spec for idx, spec in ranges.items() if idx not in e.args[1:]}
            ranges = unranged | {spec.args[0]: spec for spec in e.args[1:] if spec.op is ops.RANGE}
        for place, subscript in enumerate(e.args[e.op is ops.PICK :] if e.op in (ops.SYM, ops.PICK) else ()):
            own = {idx: spec for idx, spec in ranges.items() if idx.name in subscript.names}
            yield Use(
                axis_of(e, place), subscript, own if subscript.op is not ops.SYM or not subscript.args else {}
            )
        waiting += [(arg, ranges) for arg in reversed(e.args) if arg.args]


def origin_of(written: Expr) -> int:
    """The formula's own habit: 1 if its sums have bounds, none of them starting at 0."""
    firsts = [part.args[1] for part in walk(written) if part.op is ops.RANGE and part.name == "bounds"]
    return int(bool(firsts) and ZERO not in firsts)


def origins_of(written: Expr, left: Sequence[Expr] = ()) -> dict[Axis, int]:
    """For each axis that a sum with bounds runs along: 0 if some subscript on it reaches 0, else 1."""
    found: dict[Axis, int] = {}
    for axis, subscript, ranges in uses_in(written, left):
        if any(spec.name == "bounds" for spec in ranges.values()):
            firsts = {idx: spec.args[1] if spec.name == "bounds" else ZERO for idx, spec in ranges.items()}
            lowest = as_number(
                normalize(replace(subscript, {sym(name): ONE for name in subscript.names} | firsts))
            )
            found[axis] = min(found.get(axis, 1), int(lowest is None or lowest > 0))
    return found
