"""The backward pass of a matrix model: results and shapes first, the working folded under each."""

from __future__ import annotations

from dataclasses import replace

from chainrule.document.blocks import Block, Equations, Fold, Paragraph, Section, say, series
from chainrule.document.legend import legend
from chainrule.document.model.context import ModelContext
from chainrule.document.model.equations import shape_remark, shown_formulas, value_row
from chainrule.document.outlines import outline_of
from chainrule.document.subject import Subject
from chainrule.document.working import row, steps_block
from chainrule.ir.expr import Expr


def _working(context: ModelContext, name: str, subject: Subject) -> list[Block]:
    return [steps_block(subject)] if subject.working.steps else []


def gradients_section(context: ModelContext) -> Section:
    system, backward = context.system, context.backward
    opening = say(
        "From the last equation back to the first. Each gradient has the shape of its own quantity."
    )
    if backward.upstreams:
        opening += say(
            " The outputs {} feed" if system.earlier_outputs else " The output {} feeds",
            series([context.symbol(name) for name in backward.upstreams]),
        )
        opening += say(
            " some loss {} further on, which hands back {}.",
            context.symbol(backward.target),
            series([context.symbol(variable.name) for variable in backward.upstreams.values()]),
        )
    blocks: list[Block] = []
    formulas: list[Expr] = []
    for name in context.order:
        subject = context.gradient(name)
        working = subject.working
        left = backward.left_side(name)
        cited = [each for line in outline_of(subject) for steps in line.cited for each in steps]
        formulas += [working.result, *(step.after for step in (*working.steps, *cited))]
        remark = shape_remark(context, left, working.entry, working.indices)
        made = replace(row(left, [working.result], context.style, remark, given=0), name=left.name)
        ends = [
            row(end, [value], context.style, ["where the backward pass starts"], given=0)
            for end, value in backward.conditions(name)
        ]
        blocks.append(Equations([made, *ends], name in context.wrt, context.symbol(name)))
        if inside := _working(context, name, subject):
            blocks.append(Fold(["Working"], inside))
    signs = legend(*formulas, style=context.style, besides=shown_formulas(backward))
    return Section(["The gradients"], [Paragraph(opening), *signs, *blocks])


def numbers_section(context: ModelContext) -> Section:
    opening = ["The formulas for the gradients, at these values."]
    if context.upstream_is_ones:
        opening = [
            "No gradient was given for the output, so it is taken as all ones: the loss is the output's sum."
        ]
    names = [
        *[variable.name for variable in context.backward.upstreams.values()],
        *(context.backward.names[name] for name in context.order),
    ]
    return Section(
        ["Backward pass"], [Paragraph(opening), Equations([value_row(context, name) for name in names])]
    )
