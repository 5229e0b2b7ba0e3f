"""The backward pass of a scalar model: the links of the chain, the sweep, and each whole chain."""

from __future__ import annotations

from math import isfinite

from chainrule.document.blocks import Block, Equations, Fold, Paragraph, Section, say
from chainrule.document.model.context import ModelContext, form_of
from chainrule.document.model.equations import legend, more
from chainrule.document.working import math, row, steps_block
from chainrule.ir import ops
from chainrule.ir.expr import Expr, add, diff, mul, sym

_MOST_PATHS, _MOST_LINKS = 4, 10
_ROUTINE = ("sum over paths", "local derivatives")


def _link(user: str, name: str) -> Expr:
    return diff(sym(user), sym(name))


def local_section(context: ModelContext) -> Section:
    definitions, scalar = context.system.definitions, context.backward.locals.scalar
    forms = (
        {name: form_of(equation.body) for name, equation in definitions.items()} if context.is_large else {}
    )
    groups = context.patterns(
        context.links, lambda link: (forms[link[0]], form_of(scalar(definitions[link[0]], link[1])))
    )
    groups = [sorted(group, key=lambda link: [context.places[name] for name in link]) for group in groups]
    blocks: list[Block] = [
        Paragraph(
            [
                "Each equation is differentiated on its own, by each name on its right side. These "
                "are the links of the chain."
            ]
        )
    ]
    results = []
    for link, *others in context.shown(groups):
        subject = context.subject(context.backward.local(*link))
        result = subject.working.body
        value = (
            context.leaf(context.link(*link), context.link_values[link])
            if context.values and result.op is not ops.NUM
            else None
        )
        remark = context.likewise([math(_link(*other), context.style) for other in others])
        blocks.append(
            Equations(
                [
                    row(
                        _link(*link),
                        [result, context.with_numbers(result), value],
                        context.style,
                        remark,
                        given=0,
                    )
                ]
            )
        )
        blocks.append(Fold(["Working"], [steps_block(subject)]))
        results.append(result)
    known = {
        part
        for block in legend(*[eq.body for eq in context.system.equations], style=context.style)
        if isinstance(block, Paragraph)
        for part in block.parts
    }
    extra = [
        block
        for block in legend(*results, style=context.style)
        if isinstance(block, Paragraph) and not known.issuperset(block.parts)
    ]
    return Section(["Local derivatives"], [*blocks, *extra, *more(context.left_out(groups))], "steps")


def _groups(context: ModelContext, names: list[str]) -> list[list[str]]:
    backward = context.backward
    groups = context.patterns(
        names,
        lambda name: (
            name in context.system.definitions,
            form_of(backward.equations[backward.names[name]].body),
        ),
    )
    return [sorted(group, key=context.places.__getitem__) for group in groups]


def backward_section(context: ModelContext, is_alone: bool = False) -> Section:
    """One that `is_alone` has the working of the first links, and none that only repeats its rows."""
    output, groups = context.symbol(context.system.output), _groups(context, context.order)
    opening = say(
        "Working back from {}, each gradient is the gradient of what uses the quantity, times the "
        "link between "
        "the two. Where several equations use it, the paths add up.",
        output,
    )
    blocks: list[Block] = [Paragraph(opening)]
    for name, *others in context.shown(groups):
        subject, gradient = context.gradient(name), context.backward.names[name]
        result, steps = subject.working.body, subject.working.steps
        is_direct = not steps or steps[0].rule != "sum over paths"
        is_routine = is_direct or all(step.rule in _ROUTINE for step in steps)
        chain = None if is_direct else steps[0].after
        value = context.number(gradient) if result.op is not ops.NUM else None
        remark = context.likewise([context.symbol(context.backward.names[other]) for other in others])
        if name not in context.system.consumers:
            remark = say("{} does not depend on {}", output, context.symbol(name))
        blocks.append(
            Equations(
                [
                    row(
                        sym(gradient),
                        [chain, result, context.with_numbers(result), value],
                        context.style,
                        remark,
                        given=0,
                    )
                ]
            )
        )
        if (steps and (is_direct or not is_routine)) if is_alone else not is_direct:
            blocks.append(
                Fold(
                    ["Working" if is_routine else "Why it simplifies"], [steps_block(subject)], not is_routine
                )
            )
    return Section(["Backward pass"], [*blocks, *more(context.left_out(groups))])


def _paths(context: ModelContext, name: str) -> list[list[tuple[str, str]]] | None:
    """Each way from a name to the output, as links from the output back; None if there are too many."""
    found, waiting = (
        list[list[tuple[str, str]]](),
        [[(user.name, name)] for user in context.system.consumers.get(name, ())],
    )
    while waiting:
        path = waiting.pop(0)
        if len(path) > _MOST_LINKS or len(found) + len(waiting) >= _MOST_PATHS:
            return None
        if path[0][0] == context.system.output:
            found.append(path)
        waiting += [[(user.name, path[0][0]), *path] for user in context.system.consumers.get(path[0][0], ())]
    return found


def _factor(context: ModelContext, link: tuple[str, str]) -> Expr:
    return context.leaf(context.link(*link), context.link_values[link], "factor")


def chains_section(context: ModelContext) -> list[Block]:
    rows, skipped = [], 0
    for name, *others in context.shown(
        _groups(
            context,
            [name for name in context.order if name in set(context.wrt)]
            if not context.is_large
            else context.wrt,
        )
    ):
        paths, gradient = _paths(context, name), context.backward.names[name]
        if not paths:
            skipped += paths is None
            continue
        symbols = add(*[mul(*[_link(*link) for link in path]) for path in paths])
        numbers = None
        if context.values and all(isfinite(context.link_values[link]) for path in paths for link in path):
            numbers = add(*[mul(*[_factor(context, link) for link in path]) for path in paths])
        remark = context.likewise([context.symbol(context.backward.names[other]) for other in others])
        rows.append(
            row(sym(gradient), [symbols, numbers, context.number(gradient)], context.style, remark, given=1)
        )
    if not rows:
        return []
    opening = say(
        "The same gradients, with every link from {} down written out.", context.symbol(context.system.output)
    )
    closing = [
        Paragraph(
            ["Where there are too many paths to write out, the backward pass above adds them up."], True
        )
    ]
    return [
        Section(
            ["The full chain"], [Paragraph(opening), Equations(rows), *(closing if skipped else [])], "steps"
        )
    ]
