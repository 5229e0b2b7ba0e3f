"""The cost of each line of the two passes, and what the second needs of the first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from chainrule.autodiff.shortcuts import shortcuts
from chainrule.backends.cost import cost_of, leading, sum_of
from chainrule.backends.operations import entries
from chainrule.document.blocks import (
    Block,
    Inline,
    Literal,
    Paragraph,
    Rich,
    Section,
    StepLine,
    Steps,
    Table,
    say,
)
from chainrule.document.model.context import ModelContext
from chainrule.document.working import math
from chainrule.evaluation.verdicts import verdict_of
from chainrule.ir import ops
from chainrule.ir.expr import Expr, add, has, walk
from chainrule.ir.steps import Step
from chainrule.numeric.compiled import gradient_program
from chainrule.numeric.values import sizes_from
from chainrule.printing.breaking import pieces
from chainrule.rewrite.shapes import length
from chainrule.rewrite.terms import terms_of

COUNTING = (
    "An addition, a multiplication or a call of a function is one operation. "
    "The counts and the names are those of the generated code, and “about” leaves out the smaller terms."
)


class Count(NamedTuple):
    formula: Expr
    number: int | None
    is_rough: bool = False  # if so, the formula has only its leading terms


class Shortcut(NamedTuple):
    gradient: str
    steps: list[Step]
    before: Count
    after: Count


class CostSheet:
    """`sizes` are numbers for sizes that the model's values do not give."""

    def __init__(self, context: ModelContext, sizes: Mapping[str, int] | None = None) -> None:
        self.context, system = context, context.system
        taken = sizes_from(context.takes, context.values, system.sizes) if context.values else system.sizes
        self.sizes = {**taken, **(sizes or {})}
        self.places = {name: place for place, name in enumerate(system.size_names)}
        self.lines = {*system.definitions, *[equation.name for equation in context.gradient_equations]}
        cost = cost_of(gradient_program(context.backward, context.wrt), self.lines)
        self.forward, self.backward, self.kept = (
            {name: self.count(formula) for name, formula in part.items()} for part in cost
        )

    def count(self, formula: Expr) -> Count:
        """Each term has its sizes in the order of their declaration."""
        is_known = all(part.name in self.sizes for part in walk(formula) if part.op is ops.SIZE)
        terms = [
            term.with_factors(sorted(term.factors, key=lambda factor: self.places.get(factor[0].name, 0)))
            for term in terms_of(formula)
        ]
        return Count(add(*[t.built() for t in terms]), length(formula, self.sizes) if is_known else None)

    def total(self, *parts: Mapping[str, Count]) -> Count:
        whole = sum_of(count.formula for part in parts for count in part.values())
        rough = leading(whole)
        return Count(self.count(rough).formula, self.count(whole).number, rough is not whole)

    def shortcuts(self) -> Iterator[Shortcut]:
        found = shortcuts(self.context.system.equations, self.context.gradient_equations)
        for name, steps in found.items():
            ends = (steps[0].before, steps[-1].after)
            before, after = (self.count(sum_of([2 * entries([*e.free, *e.args[1:]])])) for e in ends)
            if before.number is None or after.number is None or after.number < before.number:
                yield Shortcut(name, steps, before, after)


def cost_section(context: ModelContext) -> list[Block]:
    if context.system.is_scalar:
        return []
    sheet, style = CostSheet(context), context.style

    def name(line: str) -> list[Inline]:
        return [context.symbol(line) if line in sheet.lines else Literal(line)]

    def words(count: Count) -> list[Inline]:
        return say("about {}" if count.is_rough else "{}", math(count.formula, style))

    def table(heading: str, unit: str, counts: Mapping[str, Count]) -> Table:
        named = [(name(line), count) for line, count in counts.items()]
        named.append((["in all"], sheet.total(counts)))
        rows: list[list[Rich]] = [[left, words(count), [f"{count.number or 0:,}"]] for left, count in named]
        has_numbers = all(count.number is not None for _, count in named)
        width = 2 + (has_numbers and any(has(count.formula, ops.SIZE) for _, count in named))
        headers: list[Rich] = [[heading], [unit], ["Here"]]
        return Table(headers[:width], [row[:width] for row in rows], "llr"[:width])

    both = words(sheet.total(sheet.forward, sheet.backward))
    blocks: list[Block] = [
        Paragraph([*say("The value and the gradients take {} operations. ", both), COUNTING]),
        table("Forward", "Operations", sheet.forward),
        table("Backward", "Operations", sheet.backward),
    ]
    if sheet.kept:
        blocks.append(
            Paragraph(["Besides the arguments, the forward pass must keep these for the backward."])
        )
        blocks.append(table("Kept", "Entries", sheet.kept))
    for gradient, steps, before, after in sheet.shortcuts():
        opening = "The sum in {} takes {} operations. It equals one that takes {}."
        blocks.append(Paragraph(say(opening, name(gradient), words(before), words(after))))
        lines = [
            StepLine(step.rule, [step.wording], pieces(step.after, style), verdict_of(step, context.setting))
            for step in steps
        ]
        blocks.append(Steps(pieces(steps[0].before, style), lines))
    return [Section(["The cost"], blocks, "everything", is_answer=True)]
