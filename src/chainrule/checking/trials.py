"""The values that a backward function is tried at, and what it should return there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from chainrule.backends.module import open_sizes
from chainrule.backends.program import build_program
from chainrule.checking.names import Names
from chainrule.ir.errors import ChainruleError
from chainrule.ir.system import Variable
from chainrule.numeric.compiled import Compiled
from chainrule.rewrite.shapes import length

_ORDINARY, _ATTEMPTS = 6, 60


@dataclass(frozen=True)
class Trial:
    kind: str  # "ordinary", "equal sizes", "zeros", "extreme" or "extreme inputs"
    words: str
    sizes: dict[str, int]
    values: dict[str, Any]  # of every name and every gradient


class Trials:
    def __init__(self, names: Names) -> None:
        self.names, system, backward = names, names.system, names.backward
        self.arguments = [*system.arguments, *filter(None, [backward.upstream])]
        gradients = backward.derive(names.gradients.values())
        everything = {equation.name: equation.name for equation in (*system.equations, *gradients)}
        self.program = build_program(self.arguments, system.equations, gradients, system.output, everything)
        self.compute = Compiled(self.program, system, gradients)

    def __iter__(self) -> Iterator[Trial]:
        ordinary = [trial for seed in range(_ORDINARY) if (trial := self.first("ordinary", "", 1, seed))]
        if not ordinary:
            raise ChainruleError(
                "No point was found at which the model and its gradients have values.",
                "Check the model's domain.",
            )
        yield from ordinary
        for kind, words, scale in (
            ("zeros", "some entries are 0", 1),
            ("zeros", "every parameter is 0", 0),
            ("extreme", "the parameters are of size 30", 30),
            ("extreme", "the parameters are of size 1000", 1000),
            ("extreme", "the parameters are of size 1e-8", 1e-8),
            ("extreme inputs", "the inputs are of size 1000", 1000),
        ):
            yield from filter(
                None, [self.first(kind, words, scale, seed) for seed in range(2 if scale else 1)]
            )

    def first(self, kind: str, words: str, scale: float, seed: int) -> Trial | None:
        """The first of some seeded points that lies inside the model's domain."""
        for attempt in range(_ATTEMPTS if kind == "ordinary" else _ATTEMPTS // 6):
            dice = np.random.default_rng([seed, attempt])
            order = count(2 + (seed + attempt // 2) % 3) if kind != "equal sizes" else count(3, 0)
            shuffled = [self.names.size_names[k] for k in dice.permutation(len(self.names.size_names))]
            sizes = dict(zip(shuffled, order, strict=False))
            try:
                drawn = {
                    v.name: self._draw(v, sizes, dice, kind, scale, attempt % 2 == 1) for v in self.arguments
                }
                keyed = {variable.key: drawn[variable.name] for variable in self.arguments}
                for variable in self.names.variables.values():
                    for size in variable.shape:
                        length(size, sizes)
                _, results = self.compute(**keyed, **{name: sizes[name] for name in open_sizes(self.program)})
            except ChainruleError:
                continue
            values = {**drawn, **{name: np.asarray(value, float) for name, value in results.items()}}
            if self._is_usable(values):
                return Trial(kind, words, {name: sizes[name] for name in self.names.size_names}, values)
        return None

    def _is_usable(self, values: dict[str, Any]) -> bool:
        system = self.names.system
        needed = [system.output, *[self.names.backward.names[v.name] for v in system.parameters]]
        # What rounding does to a nearly singular point is no fault of the user's.
        return all(np.abs(values[name]).max(initial=0) < 1e12 for name in needed)

    def _draw(
        self, variable: Variable, sizes: dict[str, int], dice: np.random.Generator, kind: str, scale: float,
        is_positive: bool,
    ) -> np.ndarray:  # fmt: skip
        shape = [length(size, sizes) for size in variable.shape]
        if variable.classes:
            return np.asarray(dice.integers(length(variable.classes, sizes), size=shape))
        if variable.onehot:
            return np.asarray(np.eye(shape[-1])[dice.integers(shape[-1], size=shape[:-1])])
        drawn = dice.uniform(0.1, 0.9, shape) if is_positive else dice.uniform(-1.5, 1.5, shape)
        values = np.round(drawn, 3) + 0.0005
        if kind == "zeros" and scale:
            values = values * (dice.random(shape) < 0.5)
        is_scaled = (variable in self.names.system.parameters) != (kind == "extreme inputs")
        return np.asarray(values * scale if is_scaled else values)
