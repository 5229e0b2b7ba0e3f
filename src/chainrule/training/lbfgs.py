"""SciPy's L-BFGS on the generated loss and gradient, over all rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from chainrule.ir.errors import ChainruleError
from chainrule.training.choice import choose_loop
from chainrule.training.faults import divergence
from chainrule.training.record import Mark, Progress, Record, marked_epochs

_BOTTOMLESS = -1e12  # times the size of the first loss
_MOST_RESTARTS = 20


class Lbfgs:
    """An epoch is one iteration. `job.options.epochs` is only a limit."""

    def __init__(self, record: Record, progress: Progress) -> None:
        self.record, self.job, self.progress = record, record.job, progress
        self.loop, self.state = choose_loop(self.job), self.job.first_state()
        self.marked = set(marked_epochs(self.job.options.epochs, len(record.theta)))
        self.loss, self.gradient = self.measure(record.theta)
        self.latest = self.gradient

    def measure(self, theta: Any) -> tuple[float, Any]:
        state, totals = self.loop(self.state._replace(theta=theta), 1, None)
        is_finite = math.isfinite(totals[0]) and np.isfinite(state.memory).all()
        return float(totals[0]) if is_finite else math.nan, state.memory[0]

    def objective(self, theta: Any) -> tuple[float, Any]:
        loss, gradient = self.measure(theta)
        if math.isnan(loss):
            # Outside the domain, show the line search the far side of a valley, so that it backs off.
            return self.loss + abs(self.gradient @ (theta - self.record.theta)), -self.gradient
        self.latest = gradient
        return loss, gradient

    def accept(self, intermediate_result: Any) -> None:
        record, theta = self.record, intermediate_result.x.copy()
        record.losses.append(self.loss)
        record.theta, self.loss, self.gradient = theta, float(intermediate_result.fun), self.latest
        if len(record.losses) - 1 in self.marked:
            record.marks.append(Mark(len(record.losses) - 1, theta))
        self.progress(len(record.losses), 0, self.loss)

    def run(self) -> None:
        from scipy.optimize import minimize

        record, limit = self.record, self.job.options.epochs
        if math.isnan(self.loss):
            raise divergence(record, 0, record.theta)
        steepness = float(np.abs(self.gradient).max())
        flat = 1e-12 * min(1.0, steepness)
        # On badly scaled data a search can stall early. A fresh one from there shows whether it did.
        for _ in range(_MOST_RESTARTS):
            before, left = self.loss, limit - len(record.losses)
            settings = {
                "maxiter": left,
                "maxfun": 50 * left,
                "maxls": 50,
                "maxcor": 20,
                "ftol": 0,
                "gtol": flat,
            }
            with np.errstate(all="ignore"):
                minimize(
                    self.objective,
                    record.theta,
                    jac=True,
                    method="L-BFGS-B",
                    callback=self.accept,
                    options=settings,
                )
            if len(record.losses) >= limit or before - self.loss <= 1e-13 * abs(before):
                break
        if record.losses and self.loss < _BOTTOMLESS * max(1, abs(record.losses[0]), steepness):
            raise self.bottomless()
        if len(record.losses) >= limit:
            record.notes.append(f"L-BFGS reached its limit of {limit:,} iterations before it converged.")
        if not record.losses:
            record.losses.append(self.loss)
        if not record.marks or record.marks[-1].epoch != len(record.losses) - 1:
            record.marks.append(Mark(len(record.losses) - 1, record.theta))

    def bottomless(self) -> ChainruleError:
        system = self.job.system
        return ChainruleError(
            f"Training diverged: by iteration {len(self.record.losses)}, "
            f"{system.output} had fallen to {self.loss:.3g}.",
            "The loss seems to have no lowest value. Check its sign.",
            system.definitions[system.output].source.place_of(),
        )
