"""Equations that use their own earlier or later entries: which they are, along which axis, and which way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from chainrule.ir import ops
from chainrule.ir.expr import NOTHING, Expr, add, as_number, neg, walk
from chainrule.ir.indices import size_of
from chainrule.rewrite.normal import normalize, same


class Defining(Protocol):
    """An equation, or an assignment of a program."""

    @property
    def name(self) -> str: ...
    @property
    def indices(self) -> tuple[Expr, ...]: ...
    @property
    def formulas(self) -> Sequence[Expr]: ...


class Recurrence(NamedTuple):
    places: Mapping[str, int]  # for each array, in the order that one step works them: where it has the steps
    is_reversed: bool
    lag: int  # how many steps it looks back


def cycles_in(uses: Mapping[str, frozenset[str]]) -> list[list[str]]:
    """The groups of names that need one another, each in the order given."""
    order = {name: place for place, name in enumerate(uses)}
    ahead = [
        name for name, used in uses.items() if any(order.get(other, -1) >= order[name] for other in used)
    ]
    found: list[list[str]] = []
    for name in ahead:
        if not any(name in cycle for cycle in found):
            behind = _behind(name, uses)
            cycle = [other for other in uses if other in behind and name in _behind(other, uses)]
            found += [cycle] if cycle else []
    return found


def _behind(name: str, uses: Mapping[str, frozenset[str]]) -> set[str]:
    found, waiting = set[str](), list(uses[name])
    while waiting:
        if (other := waiting.pop()) in uses and other not in found:
            found.add(other)
            waiting += uses[other]
    return found


def in_order_of_need(uses: Mapping[str, frozenset[str]], cycles: Sequence[Sequence[str]]) -> list[str]:
    """The order given, but that each name comes after what it needs, and each cycle stays together."""
    groups = {name: cycle for cycle in cycles for name in cycle}
    done: dict[str, None] = {}
    started, waiting = set[str](), list(reversed(uses))
    while waiting:
        group = groups.get(waiting[-1], waiting[-1:])
        if group[0] in started:
            done.update(dict.fromkeys(group))
            waiting.pop()
        else:
            started.add(group[0])
            waiting += sorted(
                {used for name in group for used in uses[name] if used in uses}.difference(group, done)
            )
    return list(done)


def step_of(subscript: Expr, step: Expr) -> int | None:
    """The c of t + c."""
    offset = as_number(normalize(add(subscript, neg(step))))
    return None if offset is None or offset % 1 else int(offset)


def recurrence_of(cycle: Sequence[Defining]) -> Recurrence | None:
    """None if no axis has an order in which each entry needs only those worked out before it."""
    for place in range(len(cycle[0].indices)):
        if found := _along(cycle, place):
            return found
    return None


def _along(cycle: Sequence[Defining], first: int) -> Recurrence | None:
    members = {member.name: member for member in cycle}
    places, offsets, waiting = {cycle[0].name: first}, set[int](), [cycle[0]]
    same_step: dict[str, list[str]] = {name: [] for name in members}
    while waiting:
        member = waiting.pop()
        step = member.indices[places[member.name]]
        for entry in walk(*member.formulas):
            if entry.op is not ops.SYM or entry.name not in members:
                continue
            own = [place for place, subscript in enumerate(entry.args) if step in subscript.free]
            offset = step_of(entry.args[own[0]], step) if len(own) == 1 else None
            if offset is None or places.get(entry.name, own[0]) != own[0]:
                return None
            if entry.name not in places:
                places[entry.name] = own[0]
                waiting.append(members[entry.name])
            offsets.add(offset)
            same_step[member.name] += [] if offset else [entry.name]
    lengths = [size_of(members[name].indices[place]) for name, place in places.items()]
    if min(offsets) < 0 < max(offsets) or not all(same(length, lengths[0]) for length in lengths):
        return None
    uses = {name: frozenset(used) for name, used in same_step.items()}
    if cycles_in(uses):
        return None
    ordered = {name: places[name] for name in in_order_of_need(uses, ())}
    return Recurrence(ordered, max(offsets) > 0, max(map(abs, offsets)))


def recurrences_in(members: Sequence[Defining]) -> list[Recurrence]:
    by_name = {member.name: member for member in members if member.indices}
    uses = {name: NOTHING.union(*[e.names for e in member.formulas]) for name, member in by_name.items()}
    return list(filter(None, [recurrence_of([by_name[name] for name in cycle]) for cycle in cycles_in(uses)]))
