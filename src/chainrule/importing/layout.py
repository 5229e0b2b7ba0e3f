"""Which arrays get an equation of their own, and which of those need indices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from chainrule.importing.arrays import Array, Kind, formulas_in, in_order
from chainrule.importing.formulas import holes
from chainrule.importing.sizes import Size, Sizes

_LONGEST = 14  # operations in one equation
_REFERENCES = (Kind.ARGUMENT, Kind.STEP, Kind.PREVIOUS, Kind.STEPS)
_VIEWS = (Kind.SLICE, Kind.PERMUTE)


class Layout:
    def __init__(self, sizes: Sizes, outputs: Sequence[Array]) -> None:
        self.sizes, self.arrays = sizes, in_order(outputs)
        self.named: set[Array] = set(outputs)
        self.indexed: set[Array] = set()  # those that, written out, need indices
        uses = Counter[Array]()
        for array in self.arrays:
            uses.update(self._reads(array))
            if array.kind is Kind.STEPS and array.operands[0].loop:
                self.named.update([array.operands[0], *array.operands[0].loop.states.values()])
        self._weights: dict[Array, int] = {}
        self._mentions: dict[Array, set[Size]] = {}  # the sizes that its text may hold
        for array in self.arrays:
            self._place(array, uses[array])
        self._name_subscripted()

    @property
    def equations(self) -> list[Array]:
        return sorted(self.named, key=lambda array: array.age)

    def _reads(self, array: Array) -> list[Array]:
        if array.kind is Kind.ENTRYWISE:
            return [array.operands[hole] for hole in holes(array.text)]
        return list(array.operands)

    def _place(self, array: Array, uses: int) -> None:
        if array.kind in (Kind.CALL, Kind.RESHAPE, Kind.STEP, Kind.PREVIOUS):
            self.named.update(each for each in array.operands if each in self.indexed)
        if (
            array.kind is Kind.PREVIOUS
            and not (array.operands[0].is_uniform or self._is_cheap(array.operands[0]))
            or array.kind is Kind.STEP
        ):
            self._name(array.operands[0])
        elif array.kind in (Kind.SLICE, Kind.GATHER) and not array.is_inline:
            source = array.operands[0]
            is_light = source.kind is Kind.ENTRYWISE and self._cost(source) < 2 and array.kind is Kind.GATHER
            if not (is_light or self._is_cheap(source)):
                self._name(source)
        while self._weight(array) > _LONGEST and self._name(max(array.operands, key=self._cost)):
            pass
        self._weights[array] = self._weight(array)
        is_shaped = array.kind is Kind.RESHAPE or array.is_spread
        own = [*array.shape] if is_shaped else list(formulas_in(array.detail))
        if array.kind is Kind.SLICE:
            own = [
                e
                for cut, size in zip(array.detail, array.operands[0].shape, strict=True)
                if cut != (0, size, 1)
                for e in formulas_in(cut)
            ]
        inner = [
            self._mentions[each]
            for each in array.operands
            if each in self._mentions and each not in self.named
        ]
        self._mentions[array] = set(self.sizes.unknowns(*own)).union(*inner)
        operands = array.operands[:2] if array.kind is Kind.GATHER else array.operands
        inline = [each for each in operands if each not in self.named]
        if self._needs_indices(array) or not self.indexed.isdisjoint(inline):
            self.indexed.add(array)
        if array.is_layer or (uses > 1 and not self._is_cheap(array)):
            self._name(array)

    def _name_subscripted(self) -> None:
        """What only matrix form can say is named before it gets subscripts, but for a stack of products."""
        waiting = list(self.indexed)
        for array in waiting:
            for each in array.operands:
                if each in self.named or each.kind in _REFERENCES:
                    continue
                if each.kind not in (Kind.CALL, Kind.RESHAPE):
                    waiting.append(each)
                elif each.rank and not (each.rank > 2 and "@" in each.text):
                    self.named.add(each)

    def _name(self, array: Array) -> bool:
        if array in self.named or array.kind in _REFERENCES or array.is_inline:
            return False
        if array.is_condition and self._weights[array] < _LONGEST // 2:
            return False
        self.named.add(array)
        return True

    def _is_cheap(self, array: Array) -> bool:
        """Whether it reads as well written out each time."""
        if array in self.named or array.kind in (*_REFERENCES, Kind.FORMULA):
            return True
        return (array.kind in _VIEWS or array.is_spread) and self._is_cheap(array.operands[0])

    def _cost(self, array: Array) -> int:
        return 0 if array in self.named or array.kind in _REFERENCES else self._weights[array]

    def _weight(self, array: Array) -> int:
        if array.kind in (*_REFERENCES, Kind.FORMULA):
            return 0
        own = {Kind.RESHAPE: 3, Kind.PERMUTE: 1 + (array.rank > 2), Kind.CALL: 2}.get(array.kind, 1)
        return own + sum(map(self._cost, self._reads(array)))

    def is_unique(self, array: Array, axis: int) -> bool:
        return sum(self.sizes.are_same(size, array.shape[axis]) for size in array.shape) == 1

    def has_names(self, array: Array, axes: Sequence[int]) -> bool:
        """Whether the names of their sizes tell these axes. A size inside a sum over it would be an index."""
        inside = set() if array in self.named else self._mentions[array]
        sizes = [self.sizes.resolved(array.shape[axis]) for axis in axes]
        return all(size.is_Symbol and size not in inside for size in sizes) and all(
            self.is_unique(array, axis) for axis in axes
        )

    def _broadcasts(self, array: Array, own: tuple[int, ...]) -> bool:
        if own == tuple(range(array.rank)):
            return True
        is_last = own == tuple(range(array.rank - len(own), array.rank))
        is_named = any(self.sizes.resolved(array.shape[axis]).free_symbols for axis in own)
        return (
            list(own) == sorted(own)
            and all(self.is_unique(array, axis) for axis in own)
            and (is_last or is_named)
        )

    def _needs_indices(self, array: Array) -> bool:
        if array.kind is Kind.FORMULA:
            return array.rank > 0
        if array.kind is Kind.ENTRYWISE:
            if array.is_spread:
                return array.number is None or array.is_condition
            places = [array.places[hole] for hole in holes(array.text)]
            is_full = any(len(own) == array.rank for own in places)
            return not is_full or not all(self._broadcasts(array, own) for own in places)
        if array.kind is Kind.GATHER:
            return not is_lookup(array)
        if array.kind is Kind.REDUCE:
            return 1 < len(array.places) < array.operands[0].rank and not self.has_names(
                array.operands[0], array.places
            )
        return False


def is_lookup(array: Array) -> bool:
    """Whether it is E[ids]: whole rows, by one array of labels."""
    _, index, *rest = array.operands
    are_plain = all(each.kind is Kind.FORMULA and each.detail.is_Symbol and each.rank == 1 for each in rest)
    in_turn = [axis for own in array.places[1:] for axis in own] == list(range(array.rank))
    return index.kind is Kind.ARGUMENT and are_plain and in_turn and not array.is_inline
