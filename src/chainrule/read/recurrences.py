"""Equations that use other steps of themselves, and the entries that are stated apart from the rule."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace as changed
from itertools import product

from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError
from chainrule.ir.expr import (
    ONE,
    ZERO,
    Expr,
    add,
    compare,
    neg,
    node,
    num,
    replace,
    rewrite,
    size_named,
    sym,
    walk,
    where,
)
from chainrule.ir.indices import Shape, fresh, renumber, shape_of, substitute
from chainrule.ir.names import canonical
from chainrule.ir.stack import recursive
from chainrule.ir.system import Equation, Start, Variable, sizes_in
from chainrule.printing.text import brief, shape_text, to_text
from chainrule.read.inference import as_size, size_names_in
from chainrule.read.statements import Statement
from chainrule.rewrite.forms import expand
from chainrule.rewrite.normal import normalize
from chainrule.rewrite.ranges import is_inside
from chainrule.rewrite.recurrences import cycles_in, in_order_of_need, recurrence_of, step_of
from chainrule.rewrite.shapes import placements

# Lowers one statement as it stands: a trial leaves no name behind.
Lower = Callable[[Statement, bool], list[Equation]]
_MOST_ROUNDS = 4


def is_stated_entry(left: Expr, sizes: Collection[str]) -> bool:
    """h[-1] = h0 or G[T] = 0, as opposed to a rule for h[t]."""
    return _fixed_place(left, sizes) is not None


def _fixed_place(left: Expr, sizes: Collection[str]) -> int | None:
    def is_fixed(subscript: Expr) -> bool:
        is_plain = subscript.op not in (ops.RANGE, ops.SLICE, ops.DOTS)
        return (
            is_plain
            and all(name in sizes or name[0].isupper() for name in subscript.names)
            and (subscript.op is not ops.SYM or subscript.name in sizes or subscript.name in "TNL")
        )

    return next((place for place, subscript in enumerate(left.args) if is_fixed(subscript)), None)


class Recurrences:
    """`entries` are the statements of single entries, for each name."""

    def __init__(
        self,
        statements: Mapping[str, Statement],
        entries: Mapping[str, Sequence[Statement]],
        variables: dict[str, Variable],
        sizes: set[str],
        lower: Lower,
    ) -> None:
        self.statements, self.entries = dict(statements), entries
        self.variables, self.sizes, self.lower = variables, sizes, lower
        self.places: dict[str, int] = {}
        self.inside: dict[str, list[Start]] = {}  # the stated entries that lie on the axis
        self.length, self.origin = ONE, 0

    def equations(self, names: Sequence[str]) -> list[Equation]:
        """Of a cycle of names, or of one name with stated entries."""
        self.places = {name: self.step_place(name, names) for name in names}
        self.length = self.step_count(names)
        self.origin = int(any(self.counts_from_one(name) for name in names))
        for name in names:
            self.statements[name] = self.with_range(name)
        carried = [name for name in names if any(self.offsets(name, names))]
        uses = {name: self.statements[name].right.names.difference(carried) for name in names}
        if cycles_in(uses):
            raise self.without_direction(names)
        order = in_order_of_need(uses, ())
        self.settle_shapes(order, carried)
        equations = [equation for name in order for equation in self.lowered(name, False)]
        self.check_starts(names)
        return self.ordered(equations, names)

    def error(self, name: str, cause: str, remedy: str) -> ChainruleError:
        return ChainruleError(
            f"In the equation for {name}: {cause}", remedy, self.statements[name].source.place_of()
        )

    def left(self, name: str) -> Expr:
        return self.statements[name].left or sym(name)

    def letter(self, name: str) -> Expr:
        spec = self.left(name).args[self.places[name]]
        return spec.args[0] if spec.op is ops.RANGE else sym(min(spec.names - self.sizes))

    def uses_of(self, name: str, users: Sequence[str]) -> Iterator[tuple[str, Expr]]:
        for user in users:
            parts = walk(self.statements[user].right)
            yield from ((user, part) for part in parts if part.op is ops.SYM and part.name == name)

    def step_place(self, name: str, names: Sequence[str]) -> int:
        """Where the stated entries have a number, or else where a use has more than a letter."""
        left = self.left(name)
        if not left.args:
            raise self.without_direction(names)
        stated = [_fixed_place(entry.left, self.sizes) for entry in self.entries.get(name, ()) if entry.left]
        moved = [k for _, use in self.uses_of(name, names) for k, s in enumerate(use.args) if s.op is ops.ADD]

        return next(
            (place for place in (*stated, *moved) if place is not None and place < len(left.args)),
            self.by_letter(name, names),
        )

    def by_letter(self, name: str, names: Sequence[str]) -> int:
        moved = {
            n
            for other in names
            for _, use in self.uses_of(other, names)
            for s in use.args
            if s.op is ops.ADD
            for n in s.names
        }
        return next((k for k, spec in enumerate(self.left(name).args) if not moved.isdisjoint(spec.names)), 0)

    def lead(self, name: str) -> int:
        """The c of h[t + c] = ..."""
        spec = self.left(name).args[self.places[name]]
        found = 0 if spec.op is ops.RANGE else step_of(spec, self.letter(name))
        if found is None:
            raise self.error(name, "the left side must be an entry such as h[t] or h[t+1].", "Write it so.")
        return found

    def counts_from_one(self, name: str) -> bool:
        spec = self.left(name).args[self.places[name]]
        return spec.name == "bounds" and spec.args[1] is ONE

    def step_count(self, names: Sequence[str]) -> Expr:
        """From a range, from an array that the step subscripts, or from an entry stated just past the end."""
        lead, found = max(0, *map(self.lead, names)), list[Expr]()
        for name in names:
            spec = self.left(name).args[self.places[name]]
            if spec.op is ops.RANGE:
                self.sizes.update(size_names_in(ONE, spec))
                return as_size(spec.args[2] - spec.args[1] + 1 if spec.name == "bounds" else spec.args[1])
            for part in walk(self.statements[name].right):
                variable = (
                    self.variables.get(part.name) if part.op is ops.SYM and part.name not in names else None
                )
                pairs = zip(part.args, variable.shape if variable else (), strict=False)
                found += [
                    normalize(size + lead) for subscript, size in pairs if subscript is self.letter(name)
                ]

        found = found or [
            size
            for name in names
            for part in walk(self.statements[name].right)
            if part.op is ops.SYM and part.name in self.variables and part.name not in names
            for subscript, size in zip(part.args, self.variables[part.name].shape, strict=False)
            if self.letter(name).name in subscript.names
        ]
        ends = [
            entry.left.args[self.places[name]]
            for name in names
            for entry in self.entries.get(name, ())
            if entry.left
        ]
        found = found or [as_size(end) for end in ends if end.op is ops.SYM]
        if not found:
            raise self.error(
                names[0], "nothing says how many steps there are.", f"Give their range: {names[0]}[t:T] = ..."
            )
        self.sizes.update(sizes_in(found[0]))
        return found[0]

    def with_range(self, name: str) -> Statement:
        """As a rule for h[t], with the range of t."""
        statement, letter, place, lead = (
            self.statements[name],
            self.letter(name),
            self.places[name],
            self.lead(name),
        )
        specs = list(self.left(name).args)
        if specs[place].op is not ops.RANGE:
            specs[place] = node(ops.RANGE, (letter, self.length))
        moved = replace(statement.right, {letter: letter - lead}) if lead else statement.right
        right = rewrite(
            moved, lambda e: e.with_args([_tidy(s, letter) for s in e.args]) if e.op is ops.SYM else e
        )
        return changed(statement, left=sym(name, *specs), right=right if lead else moved)

    def offsets(self, name: str, users: Sequence[str]) -> list[int | None]:
        place = self.places[name]
        return [
            step_of(use.args[place], self.letter(user)) if place < len(use.args) else None
            for user, use in self.uses_of(name, users)
        ]

    def declare(self, name: str, rest: Shape) -> None:
        """With `rest` as the shape of one step."""
        place = self.places[name]
        shape = (*rest[:place], self.length, *rest[place:])
        self.variables[name] = Variable(
            name, "intermediate", shape, source=self.statements[name].source, origin=self.origin
        )
        stated = self.stated(name, rest)
        inside = [
            start
            for start in stated
            if is_inside(start.position, self.length) or start.position.op is ops.NUM
        ]
        # The rule is not used for a stated entry, so what it would read there does not matter.
        is_first = any(start.position.op is ops.NUM for start in inside)
        unread = [
            Start(place, expand(neg(num(k)) if is_first else self.length - 1 + k), fresh(rest), ZERO)
            for k in range(1, len(inside) + 1)
        ]
        outside = [start for start in stated if start not in inside]
        self.variables[name].starts = tuple({each.position: each for each in (*unread, *outside)}.values())
        self.inside[name] = inside

    def stated(self, name: str, rest: Shape) -> list[Start]:
        found = []
        for statement in self.stated_entries(name):
            assert statement.left
            position, equation = statement.left.args[self.places[name]], self.value_of(name, statement)
            indices, ways = fresh(rest, equation.body), placements(equation.shape, rest)
            if len(ways) != 1:
                raise ChainruleError(
                    f"{to_text(statement.left)} is {shape_text(equation.shape)}, but one step of {name} is {shape_text(rest)}.",
                    "Give it that shape, or one number for every entry.",
                    statement.source.place_of(),
                )
            body = equation.at([indices[k] for k in ways[0]])
            found.append(Start(self.places[name], expand(as_size(position) - self.origin), indices, body))
        return found

    def stated_entries(self, name: str) -> list[Statement]:
        """Counted from 1, h_t starts from h_0."""
        first = next((known for known in self.variables if canonical(known) == canonical(f"{name}_0")), None)
        if name in self.entries or not (self.origin and first):
            return list(self.entries.get(name, ()))
        return [Statement(sym(name, ZERO), sym(first), self.statements[name].source)]

    def value_of(self, name: str, statement: Statement) -> Equation:
        assert statement.left
        specs = [
            spec
            for k, spec in enumerate(statement.left.args)
            if k != self.places[name] and spec.names & statement.right.names
        ]
        return self.lower(changed(statement, left=sym(name, *specs), needs_lowering=True), True)[-1]

    def lowered(self, name: str, is_trial: bool) -> list[Equation]:
        *parts, equation = self.lower(self.statements[name], is_trial)
        place = self.places[name]
        others = equation.indices[:place] + equation.indices[place + 1 :]
        self.declare(name, shape_of(others))
        for start in self.inside[name]:
            equation = equation.respelled(
                self.guarded(equation.body, equation.indices[place], start.position)
            )
            stated = substitute(start.body, dict(zip(start.indices, others, strict=True)))
            condition = compare("==", equation.indices[place], start.position)
            equation = equation.respelled(renumber(where(condition, stated, equation.body), equation.indices))
        equation.stated = tuple(
            (entry.left, entry.right) for entry in self.entries.get(name, ()) if entry.left
        )
        return [*parts, equation]

    @recursive
    def guarded(self, e: Expr, step: Expr, position: Expr) -> Expr:
        """With 0 for each entry that the rule would read outside its array, at a step where it is not used."""
        if e.op is ops.WHERE and not e.args[0].names:
            return e
        if e.op is not ops.SYM:
            return e.with_args([self.guarded(arg, step, position) for arg in e.args])
        shape = self.variables[e.name].shape if e.name in self.variables else ()
        is_outside = any(
            step in s.free and not s.names and not is_inside(substitute(s, {step: position}), size)
            for s, size in zip(e.args, shape, strict=False)
        )
        return where(compare("==", step, position), ZERO, e) if is_outside else e

    def settle_shapes(self, order: Sequence[str], carried: Sequence[str]) -> None:
        """The least shapes that the equations keep. A start such as 0 does not tell one, so some are tried."""
        lengths = dict.fromkeys(size for v in self.variables.values() for size in v.shape)
        lengths.update(dict.fromkeys(map(size_named, sizes_in(*lengths))))
        told = {
            name: max((self.value_of(name, s).shape for s in self.stated_entries(name)), key=len, default=())
            for name in carried
        }
        guesses = [(), *product(lengths), *product(lengths, repeat=2)] if () in told.values() else [()]
        faults: list[tuple[int, ChainruleError]] = []
        for guess in guesses:
            done = 0
            try:
                for name in carried:
                    self.declare(name, told[name] or guess)
                for _ in range(_MOST_ROUNDS):
                    before = [self.variables[name].shape for name in carried]
                    for name in order:
                        self.lowered(name, True)
                        done += 1
                    if before == [self.variables[name].shape for name in carried]:
                        return
                raise self.error(order[0], "its shape changes from step to step.", "Check the shapes.")
            except ChainruleError as error:
                faults.append((done, error))
        fault = max(faults[1:] or faults, key=lambda found: found[0])[1]
        advice = (
            " If the shape of a step was misjudged, state it: h[-1] = zeros(m)." if len(guesses) > 1 else ""
        )
        raise ChainruleError(fault.cause, fault.remedy + advice, fault.place)

    def check_starts(self, names: Sequence[str]) -> None:
        for name in names:
            offsets = self.offsets(name, names)
            if None in offsets:
                raise self.without_direction(names)
            known = {start.position for start in self.variables[name].starts}
            for offset in filter(None, offsets):
                outside = [
                    expand(num(k) if offset < 0 else self.length - 1 + k)
                    for k in (range(offset, 0) if offset < 0 else range(1, offset + 1))
                ]
                if missing := [position for position in outside if position not in known]:
                    entry = f"{name}[{to_text(expand(missing[0] + self.origin)).replace(' ', '')}]"
                    raise self.error(
                        name,
                        f"the recurrence has no start: it needs {entry}.",
                        f"State it, as in {entry} = 0.",
                    )
            if any(start.position is ZERO for start in self.inside[name]) and not self.origin:
                self.check_first_entries_used(name, names)

    def check_first_entries_used(self, name: str, names: Sequence[str]) -> None:
        letter = self.letter(name)
        stated = add(*[entry.right for each in names for entry in self.entries.get(each, ())])
        uses = [part for part in walk(*[self.statements[each].right for each in names]) if part.op is ops.SYM]
        elsewhere = {
            used for other, s in self.statements.items() if other not in names for used in s.right.names
        }
        for use in uses:
            is_input = use.name in self.variables and self.variables[use.name].role == "input"
            is_skipped = all(letter in other.args for other in uses if other.name == use.name)
            if is_input and is_skipped and use.name not in stated.names | elsewhere:
                value = brief(self.entries[name][0].right)
                raise self.error(
                    name,
                    f"{name}[0] is stated, so the rule starts at {letter.name} = 1 and never uses {use.name}[0].",
                    f"To use every {use.name}, write {name}[-1] = {value}. To start from {name}[0], write the "
                    f"rule as {name}[{letter.name}+1] = ..., with {name}[{letter.name}] on its right.",
                )

    def ordered(self, equations: Sequence[Equation], names: Sequence[str]) -> list[Equation]:
        by_name = {equation.name: equation for equation in equations}
        uses = {name: equation.body.names for name, equation in by_name.items()}
        found = [recurrence_of([by_name[name] for name in cycle]) for cycle in cycles_in(uses)]
        if None in found:
            raise self.without_direction(names)
        return [
            by_name[name] for name in in_order_of_need(uses, [list(each.places) for each in found if each])
        ]

    def without_direction(self, names: Sequence[str]) -> ChainruleError:
        return ChainruleError(
            f"The equations go in a circle: {' needs '.join([*names, names[0]][:9])}.",
            "A recurrence uses only earlier steps, as h[t-1], or only later ones, a fixed number of steps away. "
            "Otherwise a name is not defined through itself: give each stage a name of its own.",
            self.statements[names[0]].source.place_of(sym(names[-1])),
        )


def _tidy(subscript: Expr, letter: Expr) -> Expr:
    return normalize(subscript) if letter.name in subscript.names and subscript.op is ops.ADD else subscript
