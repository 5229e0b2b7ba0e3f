"""Points on every side of a formula's corners, however far from 0 or close together they lie."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from math import log

from chainrule.checking.samples import Sample
from chainrule.evaluation.point import to_float
from chainrule.evaluation.precise import Number
from chainrule.ir import ops
from chainrule.ir.expr import Expr, as_number

_ANALYTIC = frozenset(
    ("exp", "e^", "ln", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "sigmoid", "erf")
)
_MAGNITUDES = [10.0**power for power in (-30, -12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 12, 30)]
_MOST_CONSTANTS, _MOST_HALVINGS, _MOST_PROBES = 12, 24, 400
Signs = tuple[int | None, ...]


def has_branches(e: Expr) -> bool:
    """Whether an identity with this part in it may hold on one stretch and fail on another."""
    if e.op is ops.POW:
        exponent = as_number(e.args[1])
        return exponent is None or exponent.denominator != 1
    return e.op is ops.WHERE or (e.op is ops.CALL and e.name not in _ANALYTIC)


def switches(parts: Sequence[Expr]) -> Iterator[Expr]:
    """The formulas whose signs choose between branches."""
    for part in parts:
        if part.op is ops.CMP or (part.op is ops.CALL and has_branches(part)):
            yield from (a - b for a, b in combinations(part.args, 2))
        if part.op in (ops.CALL, ops.POW) and (has_branches(part) or part.name in ("ln", "log")):
            yield part.args[0]


def constants_in(parts: Sequence[Expr]) -> list[float]:
    sizes = {abs(to_float(part.value)) for part in parts if part.op is ops.NUM}
    return sorted(size for size in sizes if 1e-300 < size < 1e300)[-_MOST_CONSTANTS:]


def _moved(base: Sample, name: str, value: float) -> Sample:
    own = base.evaluator

    def lookup(other: str, subscripts: tuple[int, ...]) -> Number:
        usual = own.lookup(other, subscripts)
        if other != name:
            return usual
        return own.mp.mpf(value) * (1 + usual / 1000 if subscripts else 1)  # equal entries would tie

    sample = Sample(base.env, lookup, own.sizes, own.unspecified, base.freed)
    sample.is_far_out = True
    return sample


def across(base: Sample, name: str, guards: Sequence[Expr], constants: Sequence[float]) -> list[Sample]:
    """As one name runs along the real line: points for each pattern of signs that the guards take."""
    seen: dict[float, Signs] = {}

    def signs(x: float) -> Signs:
        if x not in seen:
            sample = _moved(base, name, x)
            values = [sample.value(guard, dict.fromkeys(guard.free, 0)) for guard in guards]
            seen[x] = tuple(None if value is None else (value > 0) - (value < 0) for value in values)
        return seen[x]

    sizes = [*_MAGNITUDES, *[constant * factor for constant in constants for factor in (0.5, 1, 2)]]
    grid = sorted({sign * size for size in sizes for sign in (1, -1)})
    gaps = [(a, b) for a, b in pairwise(grid) if signs(a) != signs(b)]
    # A narrow stretch may hide where the signs change.
    for _ in range(_MOST_HALVINGS):
        halves = [half for a, b in gaps for half in ((a, (a + b) / 2), ((a + b) / 2, b))]
        gaps = [(a, b) for a, b in halves if len(seen) < _MOST_PROBES and signs(a) != signs(b)]
    # A guard that is 0 throughout marks no corner.
    live = [place for place in range(len(guards)) if any(pattern[place] for pattern in seen.values())]
    chosen: dict[Signs, list[float]] = {}
    # The plainest first. A constant itself may be a corner but for rounding.
    for x in sorted(seen, key=lambda x: (abs(x) in constants, x not in grid, abs(log(abs(x) or 1e-300)))):
        if all(seen[x][place] != 0 for place in live):
            chosen.setdefault(seen[x], []).append(x)
    # At one point alone, such as the top of a bump, two formulas may agree by chance.
    return [_moved(base, name, x) for points in chosen.values() for x in points[:2]]
