"""Epochs of a first-order rule, in short stretches between which the run is checked and recorded."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from chainrule.training.faults import divergence
from chainrule.training.job import State
from chainrule.training.loops import choose_loop
from chainrule.training.record import FEW_ROWS, Mark, Progress, Record, marked_epochs

# A stretch goes by work and not by the clock, so that a run repeats to the last bit.
_WORK_IN_STRETCH = 20_000_000


def _is_sound(state: State, totals: Any) -> bool:
    return (
        all(map(math.isfinite, totals)) and np.isfinite(state.theta).all() and np.isfinite(state.memory).all()
    )


class Descent:
    def __init__(self, record: Record, progress: Progress) -> None:
        self.record, self.job, self.progress = record, record.job, progress
        self.loop, self.state = choose_loop(self.job), self.job.first_state()
        self.most_updates = max(1, _WORK_IN_STRETCH // self.job.work)
        is_shuffled = self.job.options.shuffle and self.job.batches > 1
        self.random = np.random.default_rng([self.job.options.seed, 2]) if is_shuffled else None

    def run(self) -> None:
        job, losses = self.job, self.record.losses
        is_replayed = job.data.count <= FEW_ROWS and len(self.state.theta) <= 1000
        for epoch in marked_epochs(job.options.epochs, len(self.state.theta)):
            while len(losses) < epoch:
                self.epochs(min(epoch - len(losses), max(1, self.most_updates // job.batches)))
            before = self.state
            orders = self.epochs(1)
            replay = (before, None if orders is None else orders[0]) if is_replayed else (None, None)
            self.record.marks.append(Mark(epoch, self.state.theta, *replay))

    def epochs(self, count: int) -> Any:
        job, losses = self.job, self.record.losses
        is_long = job.batches > self.most_updates
        orders = np.tile(np.arange(job.data.count), (count, 1)) if self.random or is_long else None
        if self.random and orders is not None:
            orders = self.random.permuted(orders, axis=1)
        if not losses and job.batches > 1:
            self.record.first_rows = np.arange(job.batch) if orders is None else orders[0, : job.batch].copy()
        totals = [self.long_epoch(orders)] if is_long else self.advance(count, orders)
        losses += [float(total) / job.batches for total in totals]
        self.progress(len(losses), job.options.epochs, losses[-1])
        return orders

    def long_epoch(self, orders: Any) -> float:
        job, total = self.job, 0.0
        rows = self.most_updates * job.batch
        for first in range(0, job.data.count, rows):
            total += self.advance(1, orders[:, first : first + rows])[0]
            share = min(1, (first + rows) / job.data.count)
            self.progress(len(self.record.losses) + share, job.options.epochs, total / (share * job.batches))
        return total

    def advance(self, passes: int, orders: Any) -> Any:
        state, totals = self.loop(self.state, passes, orders)
        if not _is_sound(state, totals):
            self.refuse(passes, orders)
        self.state, self.record.theta = state, state.theta
        return totals

    def refuse(self, passes: int, orders: Any) -> NoReturn:
        """Go through the stretch again, an update at a time, to the first that fails."""
        job, state, epoch = self.job, self.state, len(self.record.losses)
        for number in range(passes):
            order = np.arange(job.data.count) if orders is None else orders[number]
            for first in range(0, len(order), job.batch):
                rows = order[first : first + job.batch]
                after, totals = self.loop(state, 1, rows[None] if job.data.arrays else None)
                if not _is_sound(after, totals):
                    raise divergence(self.record, epoch + number, state.theta, rows)
                state = after
        raise divergence(self.record, epoch + passes - 1, state.theta, rows)
