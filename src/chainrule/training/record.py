"""What a run leaves behind."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from chainrule.training.choice import plain_loop
from chainrule.training.dataset import Dataset
from chainrule.training.job import Job, State
from chainrule.training.predictions import Predictor, Score
from chainrule.training.rules import GRADIENT_ONLY

Progress = Callable[[float, int, float], None]  # epochs done, epochs in all, and the latest loss
FEW_ROWS = 6
_FIRST_EPOCHS, _MOST_MARKS, _MOST_KEPT_ENTRIES = 10, 100, 4_000_000


class Mark(NamedTuple):
    """The parameters after an epoch. For a few rows, also what it takes to go through the epoch again."""

    epoch: int
    theta: Any
    before: State | None = None
    order: Any = None


def marked_epochs(epochs: int, entries: int) -> list[int]:
    """The first epochs, where most happens, then round counts, and the last."""
    most = max(2, min(_MOST_MARKS, _MOST_KEPT_ENTRIES // entries))
    counts = {*range(1, min(_FIRST_EPOCHS, most) + 1), epochs}
    counts.update(-(-epochs * k // most) for k in range(1, most))
    if most == _MOST_MARKS:
        counts.update(k * 10**power for power in range(1, 8) for k in range(1, 10))
        counts.update(range(_FIRST_EPOCHS, 40, 2))
    return sorted(count - 1 for count in counts if count <= epochs)


@dataclass(eq=False)
class Record:
    job: Job
    held: Dataset | None
    predictor: Predictor
    theta: Any
    losses: list[float] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    first_rows: Any = None  # those of the first update
    is_interrupted: bool = False
    notes: list[str] = field(default_factory=list)

    @cached_property
    def params(self) -> dict[str, Any]:
        return self.job.params(self.theta)

    @cached_property
    def score(self) -> Score:
        return self.predictor.score(self.job.data, self.params)

    @cached_property
    def held_score(self) -> Score | None:
        return self.predictor.score(self.held, self.params) if self.held else None

    def first_gradient(self) -> Any:
        data = self.job.data if self.first_rows is None else self.job.data.take(self.first_rows)
        job = replace(self.job, rule=GRADIENT_ONLY, data=data)
        return plain_loop(job)(job.first_state(), 1, None)[0].memory[0]

    @cached_property
    def _loop(self) -> Any:
        return plain_loop(self.job)

    def seen_predictions(self, mark: Mark) -> Any:
        """Each row's prediction just before the update that it was part of, or None if not kept."""
        job, state = self.job, mark.before
        if state is None or not self.predictor.roles:
            return None
        order = np.arange(job.data.count) if mark.order is None else mark.order
        parts = []
        for first in range(0, len(order), job.batch):
            rows = order[first : first + job.batch]
            parts.append(self.predictor.predict(job.data.take(rows), job.params(state.theta)))
            state = self._loop(state, 1, rows[None])[0]
        return np.concatenate(parts)[np.argsort(order)]
