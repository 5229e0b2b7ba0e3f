"""The backward pass of a matrix model: results and shapes first, the working folded under each."""

from __future__ import annotations

from chainrule.core.expr import sym
from chainrule.document.blocks import Block, Equations, Fold, Paragraph, Section, say
from chainrule.document.model.equations import legend, value_row
from chainrule.document.model.study import Study
from chainrule.document.subject import Subject
from chainrule.document.working import row, shape_words, steps_block


def _working(study: Study, name: str, subject: Subject) -> list[Block]:
    steps, blocks = subject.working.steps, list[Block]()
    if steps and steps[0].rule == "sum over paths":
        for user in study.system.consumers.get(name, ()):
            local = study.subject(study.backward.locals.working(user, name, subject.working.indices))
            entry_steps = [step for step in local.working.steps if step.rule != "matrix form"]
            words = say(
                "How one entry of {} responds to one entry of {}:",
                study.symbol(user.name),
                study.symbol(name),
            )
            blocks += [Paragraph(words), steps_block(local, entry_steps)]
        blocks.append(Paragraph(["Then the chain rule, for one entry of the gradient:"]))
    return [*blocks, steps_block(subject)] if steps else []


def gradients_section(study: Study) -> Section:
    system, backward = study.system, study.backward
    opening = say(
        "From the last equation back to the first. Each gradient has the shape of its own quantity."
    )
    if backward.upstream:
        opening += say(
            " The output {} feeds some loss {} further on, which hands back {}.",
            study.symbol(system.output),
            study.symbol(backward.target),
            study.symbol(backward.upstream.name),
        )
    blocks: list[Block] = []
    results = []
    for name in study.order:
        subject = study.gradient(name)
        working = subject.working
        left = working.question if working.matrix is None else sym(backward.names[name])
        results.append(working.result)
        blocks.append(
            Equations(
                [row(left, [working.result], study.style, shape_words(subject.shape), given=0)],
                name in study.wrt,
            )
        )
        if inside := _working(study, name, subject):
            blocks.append(Fold(["Working"], inside))
    return Section(["The gradients"], [Paragraph(opening), *legend(*results, style=study.style), *blocks])


def numbers_section(study: Study) -> Section:
    upstream = study.backward.upstream
    opening = ["The formulas for the gradients, at these values."]
    if upstream and study.upstream_is_ones:
        opening = [
            "No gradient was given for the output, so it is taken as all ones: the loss is the output's sum."
        ]
    names = [*([upstream.name] if upstream else []), *(study.backward.names[name] for name in study.order)]
    return Section(
        ["Backward pass"], [Paragraph(opening), Equations([value_row(study, name) for name in names])]
    )
