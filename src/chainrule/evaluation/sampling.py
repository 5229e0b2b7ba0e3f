"""Seeded points to test at: unequal sizes, and values of either sign, zeros among them."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

from chainrule.evaluation.precise import Evaluator, Number
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError
from chainrule.ir.expr import Expr, walk
from chainrule.ir.indices import size_of
from chainrule.ir.system import Equation, System, Variable, sizes_in
from chainrule.rewrite.shapes import length

# The first three are always tried; the rest only until enough points lie inside the domain.
RANGES = (
    (-2, 2),
    (0.05, 0.95),
    (0, 0),
    (-2, 2),
    *[(0.01, 0.12), (1.1, 4), (-4, -1.1), (0.1, 3), (5, 120), (-0.9, 0.9)] * 4,
    (200, 5000),
    (-120, -5),
    (200, 5000),
    (-120, -5),
)
_LARGEST_LITERAL, _MOST_ENTRIES = 6, 20


@dataclass(frozen=True)
class Setting:
    """What the names in a step stand for."""

    variables: Mapping[str, Variable] = field(default_factory=dict)
    system: System | None = None
    gradients: Mapping[str, str] = field(default_factory=dict)  # the name of each name's gradient


class Point:
    def __init__(self, number: int, roots: Sequence[Expr], setting: Setting, shrink: bool = True) -> None:
        self.number, self.setting = number, setting
        self.low, self.high = RANGES[number]
        self.random = random.Random(number)
        self.values: dict[tuple[str, tuple[int, ...]], float] = {}
        self.sizes = self._choose_sizes(roots, shrink)

    @property
    def has_zeros(self) -> bool:
        return self.low == self.high

    def _choose_sizes(self, roots: Sequence[Expr], shrink: bool) -> dict[Any, int]:
        known = self.setting.variables
        used = [known[name] for root in roots for name in sorted(root.names) if name in known]
        ranges = [size_of(part) for part in walk(*roots) if part.op is ops.IDX]
        ranges += [size for variable in used for size in (*variable.shape, variable.classes) if size]
        keys: list[Any] = sizes_in(*roots, *ranges)
        keys += dict.fromkeys(
            s.value for s in ranges if shrink and s.op is ops.NUM and s.value > _LARGEST_LITERAL
        )
        for attempt in range(200):
            # A lone size must vary too, or 2/n could pass for 1.
            first = 2 + (self.number % 3 if len(keys) <= 2 else 0)
            pool = range(first, first + len(keys) + attempt // 20)
            sizes = dict(zip(keys, self.random.sample(pool, len(keys)), strict=True))
            try:
                if all(length(size, sizes) > (size.op is not ops.NUM and attempt < 100) for size in ranges):
                    break
            except ChainruleError:
                continue
        return sizes

    def draw(self, name: str, subscripts: tuple[int, ...]) -> float:
        if (name, subscripts) not in self.values:
            dice = random.Random(f"{self.number} {name} {subscripts}")
            low, high = (self.low, self.high) if not self.has_zeros else (0.2, 1.5)
            is_zero = self.has_zeros and (not self.values or dice.random() < 0.6)
            self.values[name, subscripts] = 0.0 if is_zero else round(dice.uniform(low, high), 3) or 0.0007
        return self.values[name, subscripts]

    def evaluator(self, given: Sequence[Equation], bits: int) -> Evaluator:
        def lookup(name: str, subscripts: tuple[int, ...]) -> Number:
            variable = self.setting.variables.get(name)
            if variable and variable.classes:
                dice = random.Random(f"{self.number} {name} {subscripts}")
                label = self.values[name, subscripts] = dice.randrange(length(variable.classes, self.sizes))
                return label
            if variable and variable.onehot:
                # Any row that sums to 1: that is all that a step may assume.
                row = [
                    abs(self.draw(name, (*subscripts[:-1], k))) + 0.1
                    for k in range(length(variable.shape[-1], self.sizes))
                ]
                return evaluator.mp.mpf(row[subscripts[-1]]) / evaluator.mp.fsum(row)
            return evaluator.mp.mpf(self.draw(name, subscripts))

        def unspecified(e: Expr, args: list[Number]) -> Number:
            """A smooth stand-in whose derivatives are known: 3 plus two waves."""
            name, orders = e.name, e.orders
            dice, mp, value = random.Random(name), evaluator.mp, 0 if any(orders) else 3
            for _ in range(2):
                rates = [mp.mpf(dice.uniform(0.4, 1.4)) for _ in args]
                phase = mp.fdot(rates, map(evaluator.real, args)) + dice.random() + sum(orders) * mp.pi / 2
                value += mp.sin(phase) * prod(rate**order for rate, order in zip(rates, orders, strict=True))
            return value

        evaluator = Evaluator(
            lookup, self.sizes, {equation.name: equation for equation in given}, bits, unspecified
        )
        return evaluator

    def entries(self, indices: Sequence[Expr]) -> Iterator[dict[Expr, int]]:
        """All entries if they are few; else a sample that favours equal indices, where deltas are 1."""
        lengths = [length(size_of(idx), self.sizes) for idx in indices]
        if prod(lengths) <= _MOST_ENTRIES:
            yield from (dict(zip(indices, at, strict=True)) for at in product(*map(range, lengths)))
            return
        dice = random.Random(self.number)
        for count in range(_MOST_ENTRIES if len(indices) > 3 else _MOST_ENTRIES // 2):
            usual = {n: dice.randrange(n) for n in lengths}
            yield {
                idx: usual[n] if dice.random() > (0, 0.3, 0.3, 1)[count % 4] else dice.randrange(n)
                for idx, n in zip(indices, lengths, strict=True)
            }

    def work(self, e: Expr) -> int:
        """Roughly how many operations one entry takes."""
        if e.op in ops.BINDERS:
            return prod(length(size_of(idx), self.sizes) for idx in e.args[1:]) * self.work(e.args[0])
        return max([1, *[self.work(arg) for arg in e.args if arg.free or e.size < 500]])
