"""Bringing a gradient to its textbook form. Nothing here knows any model or layer."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property

from chainrule.algebra.deltas import contract
from chainrule.algebra.forms import cost, denominators, expand, factor
from chainrule.algebra.merging import merge_sums
from chainrule.algebra.normal import is_call, same, tidy
from chainrule.algebra.rational import cancelled
from chainrule.algebra.reveal import Revealer
from chainrule.algebra.terms import term_of, terms_of
from chainrule.core.expr import Expr, has, mul, neg, replace, rewrite, walk
from chainrule.core.steps import Move
from chainrule.core.system import Equation, System, Variable, unfold
from chainrule.derive import finishing
from chainrule.derive.facts import Facts
from chainrule.derive.folding import Folder
from chainrule.derive.symmetry import Symmetry
from chainrule.derive.trail import Trail

_DEPTH = 3  # how many gradients upstream a cancellation is looked for
_NEIGHBOURS = 6
_MOST_COST = 80


class Simplifier:
    """`known` holds the gradient equations derived so far, by the gradient's name."""

    def __init__(
        self, system: System, variables: Mapping[str, Variable], known: Mapping[str, Equation]
    ) -> None:
        self.system, self.variables, self.known = system, variables, known
        self.facts = Facts(variables, system.definitions)
        self.symmetry = Symmetry(lambda name: system.definitions.get(name) or known.get(name))
        self.plain: set[str] = set()
        self.folders: dict[frozenset[str], Folder] = {}
        self.pole_names: dict[tuple[str, int], frozenset[str]] = {}

    @cached_property
    def revealer(self) -> Revealer:
        return Revealer(self.system.live)

    def simplify(self, trail: Trail, statistics: Collection[str]) -> None:
        """`statistics` are the gradients of quantities that only describe this one."""
        is_tensor = not self.system.is_scalar
        if not (is_tensor or has(trail.line, "div")) and self.plain.issuperset(self.upstream(trail.line)):
            return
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
                self.symmetry.use(trail)
                finishing.take_out_factors(trail)
            finishing.set_signs(trail)
            if trail.line.size < finishing.LARGE:
                trail.amend(rewrite(trail.line, self.gradients_first))

    def note(self, equation: Equation) -> None:
        """Most scalar gradients are products with no division in them, and need no second look."""
        body = equation.body
        if body.names and not has(body, "div") and self.plain.issuperset(self.upstream(body)):
            self.plain.add(equation.name)

    def gradients_first(self, e: Expr) -> Expr:
        """dY·g, as the chain rule has it."""
        if e.op != "mul":
            return e

        def place(factor: Expr) -> int:
            is_gradient = factor.op == "sym" and self.variables[factor.data].role in ("gradient", "upstream")
            return 0 if not factor.names else 1 if is_gradient else 2

        return e.with_args(sorted(e.args, key=place))

    def upstream(self, e: Expr) -> list[str]:
        return sorted([name for name in e.names if name in self.known]) if len(e.names) < 500 else []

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
        trail.go("multiply out", tidy(rewrite(opened, _into_branches)))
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
        body, poles = self.known[gradient].body, self.poles(gradient)
        if body.size < 9 and any(
            base.op == "sym" and term_of(body).power_of(base) > 0 for base in denominators(line)
        ):
            return True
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
        """Where p is a sigmoid built in stages, write the stages through p: e^-z is (1 - p)/p."""
        revealer = self.revealer
        shown = {part: revealer.reveal(part) for part in walk(trail.line) if part.op == "sym"}
        for p, sigmoid in shown.items():
            if not is_call(sigmoid, "sigmoid"):
                continue
            stages = {name: _through_odds(stage, p, sigmoid.args[0]) for name, stage in shown.items()}
            stages = {
                name: stage for name, stage in stages.items() if stage.names == p.names and name is not p
            }
            if stages:
                moves = [Move("reuse forward values", name, stage) for name, stage in stages.items()]
                given = revealer.given(mul(p, *stages))
                trail.go("reuse forward values", tidy(replace(trail.line, stages)), moves, given)
                return


def _into_branches(e: Expr) -> Expr:
    """Factors into the branches of a `where`, if a branch has a division for them to cancel."""
    term = term_of(e) if e.op in ("mul", "div") else None
    for base, power in term.factors if term else ():
        if term and base.op == "where" and power == 1 and any(map(denominators, base.args[1:])):
            rest = term.times(base, -1).built()
            return base.with_args([base.args[0], *[tidy(mul(branch, rest)) for branch in base.args[1:]]])
    return e


def _through_odds(e: Expr, p: Expr, z: Expr) -> Expr:
    def rule(part: Expr) -> Expr:
        if is_call(part, "exp") and same(part.args[0], z):
            return p / (1 - p)
        return (1 - p) / p if is_call(part, "exp") and same(part.args[0], neg(z)) else part

    return rewrite(e, rule)


def _divisions(e: Expr) -> set[tuple[str, frozenset[str]]]:
    return {(base.op, base.names) for base in denominators(e)}


def _length(e: Expr) -> int:
    return min(cost(e), cost(factor(merge_sums(e))))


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
