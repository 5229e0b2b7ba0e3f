"""Bringing a gradient to its textbook form. Nothing here knows any model or layer."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property

from chainrule.autodiff import finishing
from chainrule.autodiff.facts import Facts
from chainrule.autodiff.folding import Folder
from chainrule.autodiff.symmetry import Symmetry
from chainrule.ir import ops
from chainrule.ir.expr import Expr, has, mul, neg, replace, rewrite, walk
from chainrule.ir.ops import Kind
from chainrule.ir.steps import Move
from chainrule.ir.system import Equation, System, Variable, unfold
from chainrule.rewrite.deltas import contract
from chainrule.rewrite.exponentials import Exponentials
from chainrule.rewrite.forms import cost, denominators, expand, factor
from chainrule.rewrite.merging import merge_sums
from chainrule.rewrite.normal import is_call, normalize, same
from chainrule.rewrite.rational import cancelled
from chainrule.rewrite.recorder import Recorder
from chainrule.rewrite.terms import term_of, terms_of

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
    def exponentials(self) -> Exponentials:
        return Exponentials(self.system.live)

    def simplify(self, recorder: Recorder, statistics: Collection[str]) -> None:
        """`statistics` are the gradients of quantities that only describe this one."""
        is_tensor = not self.system.is_scalar
        if not (is_tensor or has(recorder.line, ops.DIV)) and self.plain.issuperset(
            self.upstream(recorder.line)
        ):
            return
        if is_tensor:
            self.refine(recorder)
        substituted = False
        while names := [n for n in self.upstream(recorder.line) if n in statistics or self.is_constant(n)]:
            self.substitute(recorder, names)
            substituted = True
        for _ in range(_DEPTH):
            better = self.through_upstream(recorder) if recorder.line.size < finishing.LARGE else None
            if better is None:
                break
            recorder.take(better)
            substituted = True
        if is_tensor or substituted:
            if is_tensor and recorder.line.size < finishing.LARGE:
                self.symmetry.use(recorder)
                finishing.take_out_factors(recorder)
            finishing.set_signs(recorder)
            if recorder.line.size < finishing.LARGE:
                recorder.amend(rewrite(recorder.line, self.gradients_first))

    def note(self, equation: Equation) -> None:
        """Most scalar gradients are products with no division in them, and need no second look."""
        body = equation.body
        if body.names and not has(body, ops.DIV) and self.plain.issuperset(self.upstream(body)):
            self.plain.add(equation.name)

    def gradients_first(self, e: Expr) -> Expr:
        """dY·g, as the chain rule has it."""
        if e.op is not ops.MUL:
            return e

        def place(factor: Expr) -> int:
            is_gradient = factor.op is ops.SYM and self.variables[factor.name].role in (
                "gradient",
                "upstream",
            )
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

    def refine(self, recorder: Recorder) -> None:
        if has(recorder.line, ops.DELTA):
            recorder.record("contract deltas", contract(recorder.line))
        if recorder.line.size < finishing.LARGE:
            if finishing.name_functions(recorder):
                recorder.amend(normalize(recorder.line))
            self.folder(recorder.line).fold(recorder)
            self.facts.use(recorder)

    def substitute(self, recorder: Recorder, names: Collection[str]) -> None:
        equations = {name: self.known[name] for name in names}
        moves = [Move("substitute gradient", equation.left, equation.body) for equation in equations.values()]
        recorder.record(
            "substitute gradient", unfold(recorder.line, equations.get), moves, equations.values()
        )
        if all(map(self.is_constant, names)):
            recorder.amend(normalize(recorder.line))
            self.refine(recorder)
            return
        opened = expand(recorder.line, lambda bracket: bool(denominators(bracket) or self.upstream(bracket)))
        recorder.record("multiply out", normalize(rewrite(opened, _into_branches)))
        self.refine(recorder)
        if cost(recorder.line) <= _MOST_COST:
            # Facts about sums show only once every bracket is open.
            wide = recorder.branch()
            wide.record("multiply out", expand(wide.line))
            self.refine(wide)
            if _length(wide.line) < _length(recorder.line):
                recorder.take(wide)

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
            base.op is ops.SYM and term_of(body).power_of(base) > 0 for base in denominators(line)
        ):
            return True
        if not poles or not poles.isdisjoint(line.names):
            return bool(poles)
        sources = self.exponentials.sources
        return any(eq.name in line.names for pole in poles for eq in sources.get(pole, ())) or any(
            not line.names.isdisjoint(self.system.definitions[pole].body.names) and self.has_exponential(line)
            for pole in poles & sources.keys()
        )

    def has_exponential(self, e: Expr) -> bool:
        return any(self.exponentials.overflows(base) for term in terms_of(e) for base, _ in term.factors)

    def through_upstream(self, recorder: Recorder) -> Recorder | None:
        """Put upstream gradients in, if that removes a division or shortens the line."""
        attempt, start = recorder.branch(), recorder.line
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
        return len(terms_of(line)) > 1 and has(line, *ops.BINDERS)

    def is_ratio_of_exponentials(self, e: Expr) -> bool:
        """Apart, the two sides would overflow; together they have a stable form."""
        for term in terms_of(e):
            signs = {power > 0 for base, power in term.factors if self.exponentials.overflows(base)}
            if len(signs) == 2:
                return True
        return False

    def cancel(self, recorder: Recorder) -> None:
        if not denominators(recorder.line):
            return
        other = recorder.branch()
        self.use_odds(other)
        together = cancelled(other.line)
        if len(_divisions(together)) < len(_divisions(other.line)):
            other.record("common denominator", together)
        if len(_divisions(other.line)) < len(_divisions(recorder.line)):
            recorder.take(other)
            finishing.shorten_whole(recorder)

    def use_odds(self, recorder: Recorder) -> None:
        """Where p is a sigmoid built in stages, write the stages through p: e^-z is (1 - p)/p."""
        exponentials = self.exponentials
        shown = {part: exponentials.inlined(part) for part in walk(recorder.line) if part.op is ops.SYM}
        for p, sigmoid in shown.items():
            if not is_call(sigmoid, "sigmoid"):
                continue
            stages = {name: _through_odds(stage, p, sigmoid.args[0]) for name, stage in shown.items()}
            stages = {
                name: stage for name, stage in stages.items() if stage.names == p.names and name is not p
            }
            if stages:
                moves = [Move("reuse forward values", name, stage) for name, stage in stages.items()]
                given = exponentials.given(mul(p, *stages))
                recorder.record(
                    "reuse forward values", normalize(replace(recorder.line, stages)), moves, given
                )
                return


def _into_branches(e: Expr) -> Expr:
    """Factors into the branches of a `where`, if a branch has a division for them to cancel."""
    term = term_of(e) if e.op in (ops.MUL, ops.DIV) else None
    for base, power in term.factors if term else ():
        if term and base.op is ops.WHERE and power == 1 and any(map(denominators, base.args[1:])):
            rest = term.times(base, -1).built()
            return base.with_args([base.args[0], *[normalize(mul(branch, rest)) for branch in base.args[1:]]])
    return e


def _through_odds(e: Expr, p: Expr, z: Expr) -> Expr:
    def rule(part: Expr) -> Expr:
        if is_call(part, "exp") and same(part.args[0], z):
            return p / (1 - p)
        return (1 - p) / p if is_call(part, "exp") and same(part.args[0], neg(z)) else part

    return rewrite(e, rule)


def _divisions(e: Expr) -> set[tuple[Kind, frozenset[str]]]:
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
