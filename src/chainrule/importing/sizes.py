"""Sizes as unknowns, which the operators tie to one another. Each has its length in the example."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import sympy as sp

Size = Any  # a SymPy formula in the unknowns
ONE: Size = sp.S.One


class Sizes:
    """Tying two sizes only narrows what a model takes, so the example always stays a case of it."""

    def __init__(self) -> None:
        self.lengths: dict[Size, Any] = {}  # of each unknown, oldest first
        self.varying: set[Size] = set()  # those that may differ from the example's, as a batch does
        self.roles: list[tuple[str, Size]] = []  # the letters that operators suggest
        self._solved: dict[Size, Size] = {}

    def new(self, length: int, varying: bool = False) -> Size:
        if length == 1:
            return ONE
        unknown = sp.Symbol(f"size{len(self.lengths):06}", integer=True, positive=True)
        self.lengths[unknown] = sp.Integer(length)
        if varying:
            self.varying.add(unknown)
        return unknown

    def suggest(self, letter: str, size: Size) -> None:
        self.roles.append((letter, size))

    def resolved(self, size: Size) -> Size:
        """In the unknowns that are still free."""
        size = sp.sympify(size)
        solved = [unknown for unknown in size.free_symbols if unknown in self._solved]
        for unknown in solved:
            self._solved[unknown] = self.resolved(self._solved[unknown])
        return size.xreplace({unknown: self._solved[unknown] for unknown in solved}) if solved else size

    def unknowns(self, *sizes: Size) -> list[Size]:
        found = {unknown for size in sizes for unknown in self.resolved(size).free_symbols}
        return sorted(found & self.lengths.keys(), key=lambda unknown: unknown.name)

    def length(self, size: Size) -> int:
        return size if isinstance(size, int) else int(size.xreplace(self.lengths))

    def varies(self, size: Size) -> bool:
        return not self.varying.isdisjoint(self.resolved(size).free_symbols)

    def at_its_widths(self, size: Size) -> Size:
        """With numbers for all but the varying unknowns."""
        fixed = {u: self.lengths[u] for u in self.unknowns(size) if u not in self.varying}
        return self.resolved(size).xreplace(fixed)

    def are_same(self, a: Size, b: Size) -> bool:
        a, b = self.resolved(a), self.resolved(b)
        return bool(a == b or sp.expand(a - b) == 0)

    def solve(self, unknown: Size, formula: Size) -> None:
        self._solved[unknown] = formula

    def pin(self, unknowns: Iterable[Size]) -> None:
        """They become the numbers of the example."""
        for unknown in self.unknowns(*unknowns):
            self._solved[unknown] = self.lengths[unknown]

    def pin_varying(self, *sizes: Size) -> None:
        self.pin(self.varying.intersection(self.unknowns(*sizes)))

    def tie(self, a: Size, b: Size) -> None:
        """Two sizes that must be equal, as they are in the example."""
        while not self.are_same(a, b):
            assert self.length(a) == self.length(b)
            a, b = self.resolved(a), self.resolved(b)
            moving = sp.expand(self.at_its_widths(a) - self.at_its_widths(b)).free_symbols
            unknowns = [u for u in reversed(self.unknowns(a, b)) if u in moving or not self.varies(u)]
            unknowns = [u for u in unknowns if u in moving] or unknowns
            if not (self._pair(unknowns, a, b) or self._eliminate(unknowns, a - b)):
                self.pin(unknowns or [a, b])

    def _pair(self, unknowns: list[Size], a: Size, b: Size) -> bool:
        """In B*T = B2*T2, it is B that is B2."""
        for later in unknowns:
            for earlier in unknowns[unknowns.index(later) + 1 :]:
                is_opposite = a.has(later) != a.has(earlier) and b.has(later) != b.has(earlier)
                if is_opposite and self.lengths[later] == self.lengths[earlier]:
                    self._solved[later] = earlier
                    return True
        return False

    def _eliminate(self, unknowns: list[Size], gap: Size) -> bool:
        found = []
        for unknown in unknowns:
            rest, term = sp.expand(gap).as_independent(unknown, as_Add=True)
            multiple = sp.expand(term / unknown)
            if term != 0 and rest != 0 and not multiple.has(unknown):
                formula = sp.cancel(-rest / multiple) if multiple.free_symbols else -rest / multiple
                is_divided = sp.denom(sp.together(formula)) != 1
                if self.varies(formula) == self.varies(unknown) and not (is_divided and self.varies(unknown)):
                    found.append((is_divided, unknown, formula))
        if found:
            _, unknown, formula = min(found, key=lambda each: each[0])
            self._solved[unknown] = formula
        return bool(found)

    def factors(self, size: Size, first: int) -> tuple[Size, Size]:
        """A size that does not vary as two, of which the first has this length."""
        size = self.resolved(size)
        for factor in size.args if size.is_Mul and sp.denom(size) == 1 else ():
            if self.length(factor) == first:
                return factor, size / factor
        parts = self.new(first), self.new(self.length(size) // first)
        self.tie(size, parts[0] * parts[1])
        return parts
