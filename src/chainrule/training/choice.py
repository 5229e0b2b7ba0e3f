"""The choice of a training loop, by a rough count of what each would take, compiling included.

It goes by the job alone, never by the clock or by what is compiled already, so a run repeats to the last bit.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from chainrule.backends.batching import POINTS
from chainrule.backends.loops.statements import Flattener, Statement
from chainrule.ir import ops
from chainrule.ir.expr import walk
from chainrule.ir.indices import shape_of
from chainrule.numeric.backends import function_type, has_numba, require_numba
from chainrule.rewrite.shapes import length
from chainrule.training import floats
from chainrule.training.job import Job, Loop
from chainrule.training.loops import numpy_loop, python_loop
from chainrule.training.stepwise import stepwise_loop

Maker = Callable[[Job], Loop]

_MOST_ROWS_IN_PYTHON = 16
_LIKELY_ITERATIONS = 100  # of L-BFGS
_MOST_COMPILED = 3000  # operations
_MOST_IN_ONE_LOOP = 8_000_000  # operations in an update; beyond that, BLAS and threads win
_WEIGHT_OF_A_CALL = 8  # exp and its like, in operations
# In seconds.
_PYTHON_OPERATION, _NUMPY_CALL, _NUMPY_ENTRY, _FUSED_ENTRY = 3e-8, 5e-7, 2.5e-10, 6e-11
_BLAS_ENTRY = 1e-11
_MACHINE_START, _MACHINE_COMPILING = 0.04, 6e-4
_FUSED_START, _FUSED_COMPILING, _FUSED_UPDATE = 0.5, 4e-3, 8e-5


def choose_loop(job: Job) -> Loop:
    return loop_maker(job)(job)


def plain_loop(job: Job) -> Loop:
    """One that takes any job, and compiles nothing."""
    is_usual = job.options.dtype == "float64" and not job.data.is_chunked
    return numpy_loop(job) if is_usual else stepwise_loop(job)


def fused_loop(job: Job) -> Loop:
    return stepwise_loop(job, function_type("numba"))


def whole_loop(job: Job) -> Loop:
    from chainrule.training.machine import machine_loop

    return machine_loop(job)


def loop_maker(job: Job) -> Maker:
    backend = job.options.backend
    if backend == "numba":
        require_numba()
    is_small = job.batch <= _MOST_ROWS_IN_PYTHON and job.options.dtype == "float64"
    is_spread = job.data.is_chunked and job.batches == 1
    in_python = backend == "auto" and is_small and not is_spread and floats.can_print(job.program)
    plain = python_loop if in_python else plain_loop
    if backend == "numpy" or not has_numba() or job.program.nodes > 2 * _MOST_COMPILED:
        return plain
    count = _Count(job)
    updates = _LIKELY_ITERATIONS if job.options.optimizer == "lbfgs" else job.options.epochs * job.batches
    if count.fits_one_loop and not is_spread:
        maker, start = whole_loop, _MACHINE_START + _MACHINE_COMPILING * count.operations
        each = _FUSED_ENTRY * (count.entries + count.products)
    else:
        maker, start = fused_loop, _FUSED_START + _FUSED_COMPILING * count.operations
        each = _FUSED_UPDATE + _FUSED_ENTRY * count.entries + _BLAS_ENTRY * count.products
    if in_python:
        plain_each = _PYTHON_OPERATION * count.entries
    else:
        calls = count.operations * (job.batch if job.data.by_row and not job.program.is_scalar else 1)
        plain_each = _NUMPY_CALL * calls + _NUMPY_ENTRY * count.entries + _BLAS_ENTRY * count.products
    return maker if backend == "numba" or start + updates * each < updates * plain_each else plain


class _Count:
    """The operations in the code of one update, and the entries that they run over."""

    def __init__(self, job: Job) -> None:
        self.sizes = {**job.sizes, job.row_size or POINTS.name: job.batch}
        statements = Flattener(job.batched.shapes, blas=False).add(job.batched.assignments).statements
        rule = sum(equation.body.size for equation in job.rule.equations) // 2
        self.operations = rule + sum(map(_operations, statements))
        work = {s: _operations(s) * self.turns(s) for s in statements}
        self.products = sum(count for s, count in work.items() if _is_product(s))
        self.entries = rule * len(job.first_state().theta) + sum(work.values()) - self.products
        is_own = all(statement.mode != "library" for statement in statements)
        is_short = self.entries + self.products <= _MOST_IN_ONE_LOOP
        self.fits_one_loop = is_own and is_short and self.operations <= _MOST_COMPILED

    def turns(self, statement: Statement) -> int:
        return prod(length(size, self.sizes) for size in shape_of(statement.domain))


def _operations(statement: Statement) -> int:
    parts = [part for part in walk(statement.body) if part.args and part.op is not ops.SYM]
    weights = [_WEIGHT_OF_A_CALL if part.op is ops.CALL else max(1, len(part.args) - 1) for part in parts]
    return (statement.mode != "set") + sum(weights)


def _is_product(statement: Statement) -> bool:
    """Whether it sums over more entries than any of its arrays has, as a product of matrices does."""
    widest = max((len(read.free) for read in statement.reads), default=0)
    return statement.mode == "sum" and 0 < widest < len(statement.domain)
