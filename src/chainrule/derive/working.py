"""One derivative: its result at once, and its steps when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from chainrule.algebra.deltas import solve_deltas
from chainrule.algebra.lift import lift
from chainrule.core.expr import Expr, diff, has, sym, walk
from chainrule.core.expr import replace as swap
from chainrule.core.indices import fresh, renumber, unshadowed
from chainrule.core.limits import roomy
from chainrule.core.steps import Step
from chainrule.core.system import Equation, Variable
from chainrule.derive import finishing
from chainrule.derive.facts import Facts
from chainrule.derive.folding import Folder
from chainrule.derive.lines import write_out
from chainrule.derive.rules import Differentiator
from chainrule.derive.symmetry import Symmetry
from chainrule.derive.trail import Trail

Finish = Callable[[Trail], None]


@dataclass(frozen=True, eq=False)
class Working:
    """`question = body`, for every value of the indices. `body` is what gets compiled."""

    question: Expr
    body: Expr
    indices: tuple[Expr, ...]
    write: Callable[[], Sequence[Step]]
    in_matrix_form: bool = True
    named: Equation | None = None  # a name that the result may use for the formula itself
    solved: Mapping[Expr, Expr] = field(default_factory=dict)  # each derivative in the question

    def _last_lines(self, trail: Trail) -> Trail:
        """For the reader alone: code is better off with the deltas, and with the formula's own parts."""
        if has(self.body, "idx"):
            trail.go("solve deltas", renumber(solve_deltas(self.body), self.indices))
        if self.named is not None:
            Folder([self.named]).fold(trail)
        return trail

    @cached_property
    @roomy
    def entry(self) -> Expr:
        """The result in index notation."""
        return self._last_lines(Trail(self.body)).line

    @cached_property
    @roomy
    def matrix(self) -> Expr | None:
        """The result without indices, if it has such a form."""
        return lift(self.entry, self.indices) if self.in_matrix_form else None

    @property
    def result(self) -> Expr:
        return self.matrix or self.entry

    @cached_property
    @roomy
    def steps(self) -> list[Step]:
        """In index notation throughout, but for the `after` of a last step named "matrix form"."""
        trail = self._last_lines(Trail(self.body, self.write()))
        trail.amend(self.entry)
        if self.matrix is not None and self.matrix is not self.entry:
            trail.steps.append(Step("matrix form", self.entry, self.matrix))
        return trail.steps


def differentiate(question: Expr, finish: Finish, differentiator: Differentiator | None = None) -> Expr:
    trail = Trail(question)
    finishing.prepare(trail)
    trail = Trail((differentiator or Differentiator())(*trail.line.args))
    if trail.line.args:
        finish(trail)
    return trail.line


def steps_of(trail: Trail, finish: Finish, result: Expr) -> list[Step]:
    """Work a line that is one derivative through to its known result."""
    finishing.prepare(trail)
    write_out(trail, trail.line.args[1])
    finish(trail)
    trail.amend(result)
    return trail.steps


def _finish_query(variables: Mapping[str, Variable]) -> Finish:
    facts, symmetry = Facts(variables, {}), Symmetry(lambda name: None)

    def finish(trail: Trail) -> None:
        is_tensor = has(trail.line, "idx")
        finishing.collect(trail)
        finishing.polish(trail)
        if is_tensor:
            facts.use(trail)
            symmetry.use(trail)
            finishing.take_out_factors(trail)
        finishing.set_signs(trail, keep_order=not is_tensor)

    return finish


def resolve(question: Expr, indices: tuple[Expr, ...], variables: Mapping[str, Variable]) -> Working:
    """Work out every derivative in a formula, from the inside out."""
    finish = _finish_query(variables)
    results: dict[Expr, Expr] = {}

    solved: dict[Expr, Expr] = {}

    def solve(e: Expr) -> Expr:
        if not has(e, "diff"):
            return e
        inner = [part for part in walk(e) if part.op == "diff"] if e.op != "diff" else [e]
        for part in inner:
            if part not in solved:
                plain = diff(solve(part.args[0]), part.args[1])
                solved[part] = results[plain] = results.get(plain) or differentiate(plain, finish)
        return swap(e, solved)

    body = solve(question)

    def within(line: Expr, inner: Expr, stage: Expr) -> Expr:
        return unshadowed(swap(line, {inner: stage}))

    def write() -> list[Step]:
        line, steps = question, []
        for inner, result in results.items():
            for step in steps_of(Trail(inner), finish, result):
                steps.append(
                    replace(
                        step, before=within(line, inner, step.before), after=within(line, inner, step.after)
                    )
                )
            line = swap(line, {inner: result})
        return steps

    return Working(question, body, indices, write, solved=solved)


@roomy
def derivative(
    equation: Equation, wrt: Sequence[Variable], variables: Mapping[str, Variable], is_named: bool = False
) -> Working:
    """The formula's axes come first, then each variable's. If it `is_named`, the result may use that name."""
    question, indices = equation.body, equation.indices
    for variable in wrt:
        new = fresh(variable.shape, *indices)
        indices += new
        question = diff(renumber(question, indices) if new else question, sym(variable.name, *new))
    working = resolve(question, indices, variables)
    if len(indices) < 2 or not wrt or not any(map(_is_bracketed_delta, walk(working.body))):
        return working
    # p(δ - p) says more than diag(p) - ppᵀ.
    return replace(
        working, in_matrix_form=False, named=equation if is_named and equation.name not in variables else None
    )


def _is_bracketed_delta(e: Expr) -> bool:
    return e.op == "mul" and any(factor.op == "add" and has(factor, "delta") for factor in e.args)
