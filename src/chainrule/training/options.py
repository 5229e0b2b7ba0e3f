"""The options of a run: the caller's, then the train line's, then the defaults."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from chainrule.ir.errors import ChainruleError, listed, nearest
from chainrule.numeric.backends import dtype_named, one_of
from chainrule.read.settings import TRAIN_OPTIONS, optimizer_named, option_value

_COMMON = ("epochs", "seed", "holdout")
_FIRST_ORDER = (*_COMMON, "lr", "batch", "shuffle")
_TAKES = {
    "sgd": _FIRST_ORDER,
    "momentum": (*_FIRST_ORDER, "momentum"),
    "adam": (*_FIRST_ORDER, "beta1", "beta2", "eps"),
    "lbfgs": _COMMON,
}
_DEFAULTS: dict[str, dict[str, Any]] = {"sgd": {"lr": 0.1}, "lbfgs": {"epochs": 20_000}}


@dataclass(frozen=True)
class Options:
    optimizer: str = "sgd"
    lr: float = 0.001
    epochs: int = 100
    batch: int | None = None  # all rows
    shuffle: bool = True
    seed: int = 0
    momentum: float = 0.9
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    holdout: float = 0.0
    backend: str = "auto"
    dtype: str = "float64"

    def to_dict(self) -> dict[str, Any]:
        precision = ["dtype"] if self.dtype != "float64" else []
        return {name: getattr(self, name) for name in ("optimizer", *_TAKES[self.optimizer], *precision)}


def options_from(line: Mapping[str, Any], given: Mapping[str, Any]) -> Options:
    given = {name: value for name, value in given.items() if value is not None}
    written = line.get("optimizer", "sgd")
    optimizer = optimizer_named(str(given.pop("optimizer", written)))
    takes = _TAKES[optimizer]
    backend = one_of(("auto", "numpy", "numba"), given.pop("backend", "auto"), "back end")
    dtype = dtype_named(given.pop("dtype", None))
    if optimizer == "lbfgs" and dtype != "float64":
        raise ChainruleError(f"lbfgs cannot converge in {dtype}.", "Leave dtype out, or choose adam.")
    # A count of epochs says nothing about a count of iterations, nor the other way round.
    stale = ["epochs"] if (optimizer == "lbfgs") != (written == "lbfgs") else []
    kept = {
        name: value
        for name, value in line.items()
        if name != "optimizer" and name not in stale and (name in takes or optimizer == written)
    }
    chosen = kept | given
    for name in chosen:
        if name not in TRAIN_OPTIONS:
            remedy = (
                nearest(name, ["optimizer", "backend", "dtype", *TRAIN_OPTIONS])
                + f"{optimizer} takes {listed(takes, 20)}."
            )
            raise ChainruleError(f"{name} is not an option of training.", remedy)
        # lbfgs sees all rows at once, so their order makes no difference.
        if name not in takes and name != "shuffle":
            users = listed([other for other, names in _TAKES.items() if name in names])
            raise ChainruleError(f"{optimizer} has no use for {name}.", f"Leave it out, or choose {users}.")
    checked = {name: option_value(name, value) for name, value in chosen.items()}
    return Options(optimizer, backend=backend, dtype=dtype, **(_DEFAULTS.get(optimizer, {}) | checked))
