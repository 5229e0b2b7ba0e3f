"""Whether a stationary point is a minimum, a maximum or a saddle, at one value of the parameters."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from chainrule.calculus.extrema.problem import Problem
from chainrule.calculus.extrema.trials import ArrayTrial, Trial
from chainrule.ir.expr import call, num
from chainrule.ir.system import Equation

_FLAT = 1e-11  # of the largest curvature, once every axis is scaled to curvature 1
_BESIDE, _BITS_BESIDE = num(Fraction(1, 2**80)), 4000


def _blocks(problem: Problem, trial: Trial) -> tuple[Any, Any] | None:
    """The Hessian, and a row for each direction that is closed to the unknowns."""
    found, shapes = {}, {}
    for (first, second), working in problem.hessian.items():
        block, rank = trial.array(working.body, working.indices), len(problem.variables[first].shape)
        if block is None or not np.isfinite(block).all():
            return None
        shapes[first] = block.shape[:rank]
        found[first, second] = block.reshape(int(np.prod(shapes[first])), -1)
        found.setdefault((second, first), found[first, second].T)
    whole = np.block([[found[row, column] for column in problem.wrt] for row in problem.unknowns])
    size, start = whole.shape[1], 0
    closed = [whole[size:]]
    for name in problem.wrt:
        places = start + np.arange(len(found[name, name])).reshape(shapes[name])
        start += places.size
        if name in problem.definite:
            closed.append(np.eye(size)[places.ravel()] - np.eye(size)[places.T.ravel()])
    return whole[:size], np.vstack(closed)


def by_curvature(problem: Problem, trial: Trial, free: int = 0) -> str:
    """The second-derivative test. Along a family with `free` parameters, so many curvatures are 0."""
    if (blocks := _blocks(problem, trial)) is None:
        return "undecided"
    hessian, closed = blocks
    scale = np.sqrt(abs(hessian.diagonal()))
    scale[scale == 0] = 1
    hessian, closed = hessian / np.outer(scale, scale), closed / scale
    least = _FLAT * abs(hessian).max()
    if (closed := closed[closed.any(axis=1)]).size:
        closed /= abs(closed).max(axis=1, keepdims=True)
        along = np.linalg.svd(closed)[2][np.linalg.matrix_rank(closed) :]
        hessian = along @ hessian @ along.T
    curvatures = np.linalg.eigvalsh(hessian)
    up, down = int((curvatures > least).sum()), int((curvatures < -least).sum())
    if up and down:
        return "saddle"
    if not up + down or up + down + free < len(curvatures):
        return "undecided"
    return "minimum" if up else "maximum"


def by_slopes(problem: Problem, trial: Trial) -> str:
    """The first-derivative test, for one scalar unknown: the slope just before the point, and just after."""
    if not problem.is_on_a_line or isinstance(trial, ArrayTrial):
        return "undecided"
    (name,), signs = problem.wrt, []
    for side in (-1, 1):
        given = [
            Equation(name, (), eq.body + side * _BESIDE) if eq.name == name else eq for eq in trial.given
        ]
        beside = Trial(trial.source, given, _BITS_BESIDE)
        slope = beside.numbers(call("sign", problem.gradient[name].body), ())
        signs.append(int(slope[0]) if slope and beside.numbers(problem.objective, ()) else 0)
    if 0 in signs:
        return "undecided"
    return "saddle" if signs[0] == signs[1] else "minimum" if signs[1] > 0 else "maximum"
