"""One derivative: its result at once, and its steps when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from chainrule.autodiff import finishing
from chainrule.autodiff.facts import Facts
from chainrule.autodiff.folding import Folder
from chainrule.autodiff.lines import write_out
from chainrule.autodiff.rules import Differentiator
from chainrule.autodiff.symmetry import Symmetry
from chainrule.ir import ops
from chainrule.ir.expr import Expr, diff, has, sym, walk
from chainrule.ir.expr import replace as swap
from chainrule.ir.indices import fresh, renumber, unshadowed
from chainrule.ir.steps import Step
from chainrule.ir.system import Equation, Variable
from chainrule.rewrite.deltas import solve_deltas
from chainrule.rewrite.lift import lift
from chainrule.rewrite.recorder import Recorder

Finish = Callable[[Recorder], None]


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

    def _last_lines(self, recorder: Recorder) -> Recorder:
        """For the reader alone: code is better off with the deltas, and with the formula's own parts."""
        if has(self.body, ops.IDX):
            recorder.record("solve deltas", renumber(solve_deltas(self.body), self.indices))
        if self.named is not None:
            Folder([self.named]).fold(recorder)
        return recorder

    @cached_property
    def entry(self) -> Expr:
        """The result in index notation."""
        return self._last_lines(Recorder(self.body)).line

    @cached_property
    def matrix(self) -> Expr | None:
        """The result without indices, if it has such a form."""
        return lift(self.entry, self.indices) if self.in_matrix_form else None

    @property
    def result(self) -> Expr:
        return self.matrix or self.entry

    @cached_property
    def steps(self) -> list[Step]:
        """In index notation throughout, but for the `after` of a last step named "matrix form"."""
        recorder = self._last_lines(Recorder(self.body, self.write()))
        recorder.amend(self.entry)
        if self.matrix is not None and self.matrix is not self.entry:
            recorder.steps.append(Step("matrix form", self.entry, self.matrix))
        return recorder.steps


def differentiate(question: Expr, finish: Finish, differentiator: Differentiator | None = None) -> Expr:
    recorder = Recorder(question)
    finishing.prepare(recorder)
    recorder = Recorder((differentiator or Differentiator())(*recorder.line.args))
    if recorder.line.args:
        finish(recorder)
    return recorder.line


def steps_of(recorder: Recorder, finish: Finish, result: Expr) -> list[Step]:
    """Work a line that is one derivative through to its known result."""
    finishing.prepare(recorder)
    write_out(recorder, recorder.line.args[1])
    finish(recorder)
    recorder.amend(result)
    return recorder.steps


def _finish_query(variables: Mapping[str, Variable]) -> Finish:
    facts, symmetry = Facts(variables, {}), Symmetry(lambda name: None)

    def finish(recorder: Recorder) -> None:
        is_tensor = has(recorder.line, ops.IDX)
        finishing.collect(recorder)
        finishing.polish(recorder)
        if is_tensor:
            facts.use(recorder)
            symmetry.use(recorder)
            finishing.take_out_factors(recorder)
        finishing.set_signs(recorder, keep_order=not is_tensor)

    return finish


def resolve(question: Expr, indices: tuple[Expr, ...], variables: Mapping[str, Variable]) -> Working:
    """Work out every derivative in a formula, from the inside out."""
    finish = _finish_query(variables)
    results: dict[Expr, Expr] = {}

    solved: dict[Expr, Expr] = {}

    def solve(e: Expr) -> Expr:
        if not has(e, ops.DIFF):
            return e
        inner = [part for part in walk(e) if part.op is ops.DIFF] if e.op is not ops.DIFF else [e]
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
            for step in steps_of(Recorder(inner), finish, result):
                steps.append(
                    replace(
                        step, before=within(line, inner, step.before), after=within(line, inner, step.after)
                    )
                )
            line = swap(line, {inner: result})
        return steps

    return Working(question, body, indices, write, solved=solved)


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
    return e.op is ops.MUL and any(factor.op is ops.ADD and has(factor, ops.DELTA) for factor in e.args)
