"""A loop that calls compiled functions once an update: for large updates, float32 and Dask arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from chainrule.backends.program import build_program
from chainrule.ir.errors import ChainruleError
from chainrule.ir.expr import Expr, replace, sym
from chainrule.ir.system import Equation, Variable
from chainrule.numeric.compiled import Compiled
from chainrule.training.job import Job, Loop, State


def stepwise_loop(job: Job, kind: type[Compiled] = Compiled) -> Loop:
    dtype, keys = job.options.dtype, {v.name: v.key for v in job.program.arguments}
    if (kind, job.rule.title) not in job.compiled:
        job.compiled[kind, job.rule.title] = (
            kind(job.batched, job.system, dtype=dtype),
            _rule_function(job, kind),
        )
    gradient, update = job.compiled[kind, job.rule.title]

    def typed(name: str, array: Any) -> Any:
        return array if job.system.variables[name].classes else np.asarray(array, dtype)

    constants = {keys[name]: typed(name, value) for name, value in job.data.constants.items()}
    is_chunked = job.data.is_chunked
    columns = {keys[name]: a if is_chunked else typed(name, a) for name, a in job.data.arrays.items()}

    def batches(order: Any) -> Iterator[Mapping[str, Any]]:
        for first in range(0, job.data.count if order is None else len(order), job.batch):
            rows = slice(first, first + job.batch) if order is None else order[first : first + job.batch]
            yield {key: column[rows] for key, column in columns.items()}

    def step(state: State, batch: Mapping[str, Any]) -> tuple[State, float]:
        params = {
            keys[p]: state.theta[place].reshape(np.shape(job.start[p])) for p, place in job.places.items()
        }
        loss, grads = gradient.unchecked({**constants, **batch, **params})
        return update(state, np.concatenate([np.ravel(grads[keys[p]]) for p in job.places])), float(loss)

    def loop(state: State, passes: int, orders: Any) -> tuple[State, Any]:
        totals = [0.0] * passes
        try:
            for number in range(passes):
                for batch in batches(None if orders is None else orders[number]):
                    state, loss = step(state, batch)
                    totals[number] += loss
        except ChainruleError:  # a matrix became singular
            return state, [math.nan] * passes
        return state, totals

    return loop


def _rule_function(job: Job, kind: type[Compiled]) -> Callable[[State, Any], State]:
    """The update rule, compiled as a model of scalars that is given arrays."""
    rule, latest, equations = job.rule, dict[Expr, Expr](), []
    for equation in rule.equations:
        equations.append(Equation(f"new {equation.name}", (), replace(equation.body, latest)))
        latest[equation.left] = equations[-1].left
    arguments = [Variable(name) for name in ("theta", "g", "t", *rule.memory, *rule.settings)]
    results = {name: f"new {name}" for name in rule.memory}
    value = latest.get(sym("theta"), sym("theta")).name
    function = kind(
        build_program(arguments, equations, [], value, results), job.system, dtype=job.options.dtype
    )

    def update(state: State, gradient: Any) -> State:
        memory = dict(zip(rule.memory, state.memory, strict=True))
        values = {
            "theta": state.theta,
            "g": gradient,
            "t": float(state.updates + 1),
            **memory,
            **job.settings,
        }
        theta, kept = function.unchecked(values)
        return State(theta, np.reshape(list(kept.values()), state.memory.shape), state.updates + 1)

    return update
