"""One run, from a model and its rows to a record."""

from __future__ import annotations

import math

from chainrule.autodiff.backprop import Backward
from chainrule.ir.errors import ChainruleError, listed
from chainrule.ir.system import System
from chainrule.training.dataset import Dataset
from chainrule.training.descent import Descent, StreamedDescent
from chainrule.training.faults import divergence, runaway
from chainrule.training.job import make_job
from chainrule.training.lbfgs import Lbfgs
from chainrule.training.options import Options
from chainrule.training.predictions import Predictor, roles_of
from chainrule.training.record import Progress, Record

_RUNAWAY = 1e6  # a loss that ends so many times higher than it began has diverged, finite or not


def fit(backward: Backward, data: Dataset, options: Options, progress: Progress) -> Record:
    system = backward.system
    notes = [*constant_notes(system, data), *data.label_notes()]
    job, held = make_job(backward, data, options)
    predictor = Predictor(system, job.sizes, data, roles_of(system, data.arrays))
    record = Record(job, held, predictor, job.first_state().theta, notes=notes)
    # The loops check nothing, so the checked code sees every row first, and the shortest batch.
    first_loss = predictor.loss(job.data, job.start)
    if held:
        predictor.loss(held, job.start)
    if job.batches > 1:
        predictor.loss(job.data.take(slice(job.data.count % job.batch or job.batch)), job.start)
    descent = StreamedDescent if job.data.is_chunked and job.batches > 1 else Descent
    try:
        (Lbfgs if options.optimizer == "lbfgs" else descent)(record, progress).run()
    except KeyboardInterrupt:
        record.is_interrupted = True
        notes.append(f"Stopped after {len(record.losses):,} whole epochs. What was learned so far is kept.")
    last_loss = predictor.loss(job.data, record.params)
    if not math.isfinite(last_loss):
        raise divergence(record, max(0, len(record.losses) - 1), record.theta)
    ceiling = _RUNAWAY * max(1.0, abs(first_loss))
    if last_loss > ceiling and not record.is_interrupted:
        raise runaway(record, first_loss, last_loss, ceiling)
    if last_loss - first_loss > 0.01 * abs(first_loss) + 1e-12:
        notes.append(
            f"The loss rose from {first_loss:.4g} to {last_loss:.4g}. "
            f"The rate is probably too high: try lr = {options.lr / 10:g}."
        )
    return record


def constant_notes(system: System, data: Dataset) -> list[str]:
    """Inputs that keep the model's own value, since the table has no column for them."""
    names = [name for name in data.constants if name not in data.columns and name in system.consumers]
    if not names or not data.arrays:
        return []
    roles = roles_of(system)
    essential = [name for name in names if roles and name in (roles.target, *roles.features)]
    is_listed = bool(system.data and (system.data.columns or system.data.inline))
    lacks_target = roles is not None and roles.target in names
    if essential and not is_listed and (data.spare or lacks_target):
        present = [header for headers in data.columns.values() for header in headers]
        listing = ", ".join(f"{name} = {headers[0]}" for name, headers in data.columns.items() if headers)
        raise ChainruleError(
            f"There is no column {essential[0]} in {data.name}. "
            f"Its columns are {listed([*present, *data.spare], 40)}.",
            f"Bind one to it with --columns. To keep the model's value for {essential[0]} in every row, "
            f'list only the others: --columns "{listing}".',
        )
    return [f"With no column in {data.name}, the model's own value is used for {listed(names)}."]
