"""Bringing a gradient to its textbook form. Nothing here knows any model or layer."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property

from chainrule.algebra.deltas import contract
from chainrule.algebra.forms import cost, denominators, expand, factor
from chainrule.algebra.normal import is_call, same, tidy
from chainrule.algebra.rational import cancelled
from chainrule.algebra.reveal import Revealer
from chainrule.algebra.terms import terms_of
from chainrule.core.expr import Expr, has, neg, replace, walk
from chainrule.core.steps import Move
from chainrule.core.system import Equation, System, Variable, unfold
from chainrule.derive import finishing
from chainrule.derive.facts import Facts
from chainrule.derive.folding import Folder
from chainrule.derive.trail import Trail

_DEPTH = 3  # how many gradients upstream a cancellation is looked for
_NEIGHBOURS = 6
_MOST_COST = 80


class Simplifier:
    """`known` holds the gradient equations derived so far, by the gradient's name."""

    def __init__(
        self, system: System, variables: Mapping[str, Variable], known: Mapping[str, Equation]
    ) -> None:
        self.system, self.known = system, known
        self.facts = Facts(variables, system.definitions)
        self.folders: dict[frozenset[str], Folder] = {}
        self.pole_names: dict[tuple[str, int], frozenset[str]] = {}

    @cached_property
    def revealer(self) -> Revealer:
        return Revealer(self.system.live)

    def simplify(self, trail: Trail, statistics: Collection[str]) -> None:
        """`statistics` are the gradients of quantities that only describe this one."""
        is_tensor = not self.system.is_scalar
        if is_tensor:
            self.refine(trail)
        substituted = False
        while names := [n for n in self.upstream(trail.line) if n in statistics or self.is_constant(n)]:
            self.substitute(trail, names)
            substituted = True
        for _ in range(_DEPTH):
            better = self.through_upstream(trail) if trail.line.size < finishing.LARGE else None
            if better is None:
                break
            trail.take(better)
            substituted = True
        if is_tensor or substituted:
            if is_tensor and trail.line.size < finishing.LARGE:
                finishing.take_out_factors(trail)
            finishing.set_signs(trail)

    def upstream(self, e: Expr) -> list[str]:
        return sorted(self.known.keys() & e.names) if len(e.names) < 500 else []

    def is_constant(self, gradient: str) -> bool:
        body = self.known[gradient].body
        return not body.names and not body.free

    def folder(self, e: Expr) -> Folder:
        """Folds the equations next to the names of a line."""
        system = self.system
        near = {eq.name for name in e.names for eq in system.consumers.get(name, ())[:_NEIGHBOURS]}
        near |= {eq.name for name in list(near) for eq in system.consumers.get(name, ())[:_NEIGHBOURS]}
        if not system.definitions[system.output].indices:
            near.discard(system.output)
        key = frozenset(near)
        if key not in self.folders:
            self.folders[key] = Folder(system.definitions[name] for name in sorted(key))
        return self.folders[key]

    def refine(self, trail: Trail) -> None:
        if has(trail.line, "delta"):
            trail.go("contract deltas", contract(trail.line))
        if trail.line.size < finishing.LARGE:
            if finishing.name_functions(trail):
                trail.amend(tidy(trail.line))
            self.folder(trail.line).fold(trail)
            self.facts.use(trail)

    def substitute(self, trail: Trail, names: Collection[str]) -> None:
        equations = {name: self.known[name] for name in names}
        moves = [Move("substitute gradient", equation.left, equation.body) for equation in equations.values()]
        trail.go("substitute gradient", unfold(trail.line, equations.get), moves, equations.values())
        if all(map(self.is_constant, names)):
            trail.amend(tidy(trail.line))
            self.refine(trail)
            return
        opened = expand(trail.line, lambda bracket: bool(denominators(bracket) or self.upstream(bracket)))
        trail.go("multiply out", opened)
        self.refine(trail)
        if cost(trail.line) <= _MOST_COST:
            # Facts about sums show only once every bracket is open.
            wide = trail.branch()
            wide.go("multiply out", expand(wide.line))
            self.refine(wide)
            if _length(wide.line) < _length(trail.line):
                trail.take(wide)

    def poles(self, gradient: str, depth: int = _DEPTH) -> frozenset[str]:
        """The names that a gradient divides by, itself or through the gradients just upstream."""
        if (gradient, depth) not in self.pole_names:
            body = self.known[gradient].body
            found = [base.names for base in denominators(body)] if body.size < finishing.LARGE else []
            found += [self.poles(name, depth - 1) for name in self.upstream(body)] if depth > 1 else []
            self.pole_names[gradient, depth] = frozenset().union(*found)
        return self.pole_names[gradient, depth]

    def may_cancel(self, gradient: str, line: Expr) -> bool:
        poles = self.poles(gradient)
        if not poles or not poles.isdisjoint(line.names):
            return bool(poles)
        sources = self.revealer.sources
        return any(eq.name in line.names for pole in poles for eq in sources.get(pole, ())) or any(
            not line.names.isdisjoint(self.system.definitions[pole].body.names) and self.has_exponential(line)
            for pole in poles & sources.keys()
        )

    def has_exponential(self, e: Expr) -> bool:
        return any(self.revealer.overflows(base) for term in terms_of(e) for base, _ in term.factors)

    def through_upstream(self, trail: Trail) -> Trail | None:
        """Put upstream gradients in, if that removes a division or shortens the line."""
        attempt, start = trail.branch(), trail.line
        divisions = _divisions(start)
        for _ in range(_DEPTH):
            names = [
                name
                for name in self.upstream(attempt.line)
                if self.may_cancel(name, start) or self.is_short(name, start)
            ]
            if (
                not names
                or cost(attempt.line) + sum(cost(self.known[name].body) for name in names) > _MOST_COST
            ):
                return None
            divisions |= {found for name in names for found in _divisions(self.known[name].body)}
            self.substitute(attempt, names)
            self.cancel(attempt)
            left = _divisions(attempt.line)
            waiting = any(self.may_cancel(name, attempt.line) for name in self.upstream(attempt.line))
            if _length(attempt.line) < _length(start) or (len(left) < len(divisions) and not waiting):
                return attempt
            if not waiting and self.is_ratio_of_exponentials(attempt.line):
                return attempt
        return None

    def is_short(self, gradient: str, line: Expr) -> bool:
        """Whether a small gradient stands in a sum of the line, where a fact may apply to it."""
        body = self.known[gradient].body
        if self.system.is_scalar or cost(body) > 4 or self.upstream(body):
            return False
        return len(terms_of(line)) > 1 and has(line, "bind")

    def is_ratio_of_exponentials(self, e: Expr) -> bool:
        """Apart, the two sides would overflow; together they have a stable form."""
        for term in terms_of(e):
            signs = {power > 0 for base, power in term.factors if self.revealer.overflows(base)}
            if len(signs) == 2:
                return True
        return False

    def cancel(self, trail: Trail) -> None:
        if not denominators(trail.line):
            return
        other = trail.branch()
        self.use_odds(other)
        together = cancelled(other.line)
        if len(_divisions(together)) < len(_divisions(other.line)):
            other.go("common denominator", together)
        if len(_divisions(other.line)) < len(_divisions(trail.line)):
            trail.take(other)
            finishing.shorten_whole(trail)

    def use_odds(self, trail: Trail) -> None:
        """Where p is a sigmoid made from the exponential e, e is (1 - p)/p or p/(1 - p)."""
        revealer = self.revealer
        shown = {part: revealer.reveal(part) for part in walk(trail.line) if part.op == "sym"}
        for e, exponential in shown.items():
            for p, sigmoid in shown.items() if is_call(exponential, "exp") else ():
                if is_call(sigmoid, "sigmoid"):
                    u, z = exponential.args[0], sigmoid.args[0]
                    odds = p / (1 - p) if same(u, z) else (1 - p) / p if same(u, neg(z)) else None
                    if odds is not None:
                        move = Move("reuse forward values", e, odds)
                        trail.go(
                            move.rule, tidy(replace(trail.line, {e: odds})), [move], revealer.given(e * p)
                        )
                        return


def _divisions(e: Expr) -> set[tuple[str, frozenset[str]]]:
    return {(base.op, base.names) for base in denominators(e)}


def _length(e: Expr) -> int:
    return min(cost(e), cost(factor(e)))


def statistics_of(name: str, system: System) -> set[str]:
    """The quantities, such as a mean or a norm, that sum this one up and are then combined with it."""
    rank = len(system.variables[name].shape)
    found: dict[str, Equation] = {}
    waiting = list(system.consumers.get(name, ())) if rank else []
    while waiting:
        equation = waiting.pop()
        others = [used for used in equation.body.names if used != name and used not in found]
        is_own = not any(system.variables[used].shape or used in system.definitions for used in others)
        if (
            len(equation.indices) < rank
            and is_own
            and equation.name != system.output
            and equation.name not in found
        ):
            found[equation.name] = equation
            waiting += system.consumers.get(equation.name, ())

    def rejoins(statistic: str) -> bool:
        return all(
            rejoins(user.name) if user.name in found else name in user.body.names
            for user in system.consumers[statistic]
        )

    return {statistic for statistic in found if rejoins(statistic)}
