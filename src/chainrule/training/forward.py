"""A model's quantities over the rows of a dataset, by the checked code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from chainrule.backends.batching import over_points
from chainrule.backends.program import build_program
from chainrule.ir.errors import ChainruleError
from chainrule.ir.system import Equation, System, needed
from chainrule.numeric.compiled import Compiled
from chainrule.numeric.soundness import is_chunked
from chainrule.training.dataset import Dataset


class Forward:
    """Takes only the arguments that `names` need, so a prediction can do without its target."""

    def __init__(
        self,
        system: System,
        names: Sequence[str],
        sizes: Mapping[str, int],
        more: Sequence[Equation] = (),
        gradients: Sequence[Equation] = (),
    ) -> None:
        everything = needed([*system.equations, *more, *gradients], names)
        used = set(names).union(*[equation.body.names for equation in everything])
        equations = [equation for equation in everything if equation not in gradients]
        arguments = [replace(v, value=None) for v in system.arguments if v.name in used]
        results = {name: name for name in names}
        program = build_program(arguments, equations, gradients, names[0], results, sizes)
        self.compiled = Compiled(program, replace(system, equations=tuple(equations), sizes=sizes), gradients)
        self.program = program

    def __call__(self, data: Dataset, params: Mapping[str, Any], strict: bool = False) -> dict[str, Any]:
        """A model that takes one row at a time gives each result for each row.

        If `strict`, a result that is not finite is refused, with its cause.
        """
        known = {**data.constants, **params}
        if data.is_chunked and data.by_row:
            return self._lazily(data, known)
        if not data.by_row:
            return self._once(known | dict(data.arrays), strict)
        if self.program.is_scalar:
            found = self._once(known | dict(data.arrays), strict)
            return {name: np.broadcast_to(value, data.count) for name, value in found.items()}
        rows = [self._once(known | dict(data.take(row).arrays), strict) for row in range(data.count)]
        return {name: np.array([row[name] for row in rows]) for name in self.program.results}

    def _lazily(self, data: Dataset, known: Mapping[str, Any]) -> dict[str, Any]:
        program = over_points(self.program, data.arrays)
        found = Compiled(program, self.compiled.system).unchecked(self._keyed({**known, **data.arrays}))[1]
        return {
            name: value if is_chunked(value) else np.broadcast_to(value, (data.count, *np.shape(value)))
            for name, value in found.items()
        }

    def _keyed(self, known: Mapping[str, Any]) -> dict[str, Any]:
        return {v.key: known[v.name] for v in self.program.arguments if v.name in known}

    def _once(self, known: Mapping[str, Any], strict: bool) -> dict[str, Any]:
        values = self._keyed(known)
        try:
            results = (self.compiled(**values) if strict else self.compiled.unchecked(values))[1]
        except MemoryError:
            raise ChainruleError("The model's arrays do not fit in memory.", "Use fewer rows.") from None
        return results
