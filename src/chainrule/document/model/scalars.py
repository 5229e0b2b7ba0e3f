"""The backward pass of a scalar model: the links of the chain, the sweep, and each whole chain."""

from __future__ import annotations

from math import isfinite

from chainrule.core.expr import Expr, add, diff, mul, sym
from chainrule.document.blocks import Block, Equations, Fold, Paragraph, Section, say
from chainrule.document.model.equations import legend, more
from chainrule.document.model.study import Study, form_of
from chainrule.document.working import math, row, steps_block

_MOST_PATHS, _MOST_LINKS = 4, 10
_ROUTINE = ("sum over paths", "local derivatives")


def _link(user: str, name: str) -> Expr:
    return diff(sym(user), sym(name))


def local_section(study: Study) -> Section:
    definitions, scalar = study.system.definitions, study.backward.locals.scalar
    forms = {name: form_of(equation.body) for name, equation in definitions.items()} if study.is_large else {}
    groups = study.patterns(
        study.links, lambda link: (forms[link[0]], form_of(scalar(definitions[link[0]], link[1])))
    )
    groups = [sorted(group, key=lambda link: [study.places[name] for name in link]) for group in groups]
    blocks: list[Block] = [
        Paragraph(
            [
                "Each equation is differentiated on its own, by each name on its right side. These "
                "are the links of the chain."
            ]
        )
    ]
    results = []
    for link, *others in study.shown(groups):
        subject = study.subject(study.backward.local(*link))
        result = subject.working.body
        value = (
            study.leaf(study.link(*link), study.link_values[link])
            if study.values and result.op != "num"
            else None
        )
        remark = study.likewise([math(_link(*other), study.style) for other in others])
        blocks.append(
            Equations(
                [row(_link(*link), [result, study.with_numbers(result), value], study.style, remark, given=0)]
            )
        )
        blocks.append(Fold(["Working"], [steps_block(subject)]))
        results.append(result)
    known = {
        part
        for block in legend(*[eq.body for eq in study.system.equations], style=study.style)
        if isinstance(block, Paragraph)
        for part in block.parts
    }
    extra = [
        block
        for block in legend(*results, style=study.style)
        if isinstance(block, Paragraph) and not known.issuperset(block.parts)
    ]
    return Section(["Local derivatives"], [*blocks, *extra, *more(study.left_out(groups))], "steps")


def _groups(study: Study, names: list[str]) -> list[list[str]]:
    backward = study.backward
    groups = study.patterns(
        names,
        lambda name: (
            name in study.system.definitions,
            form_of(backward.equations[backward.names[name]].body),
        ),
    )
    return [sorted(group, key=study.places.__getitem__) for group in groups]


def backward_section(study: Study, is_alone: bool = False) -> Section:
    """One that `is_alone` has the working of the first links, and none that only repeats its rows."""
    output, groups = study.symbol(study.system.output), _groups(study, study.order)
    opening = say(
        "Working back from {}, each gradient is the gradient of what uses the quantity, times the "
        "link between "
        "the two. Where several equations use it, the paths add up.",
        output,
    )
    blocks: list[Block] = [Paragraph(opening)]
    for name, *others in study.shown(groups):
        subject, gradient = study.gradient(name), study.backward.names[name]
        result, steps = subject.working.body, subject.working.steps
        is_direct = not steps or steps[0].rule != "sum over paths"
        is_routine = is_direct or all(step.rule in _ROUTINE for step in steps)
        chain = None if is_direct else steps[0].after
        value = study.number(gradient) if result.op != "num" else None
        remark = study.likewise([study.symbol(study.backward.names[other]) for other in others])
        if name not in study.system.consumers:
            remark = say("{} does not depend on {}", output, study.symbol(name))
        blocks.append(
            Equations(
                [
                    row(
                        sym(gradient),
                        [chain, result, study.with_numbers(result), value],
                        study.style,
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
    return Section(["Backward pass"], [*blocks, *more(study.left_out(groups))])


def _paths(study: Study, name: str) -> list[list[tuple[str, str]]] | None:
    """Each way from a name to the output, as links from the output back; None if there are too many."""
    found, waiting = (
        list[list[tuple[str, str]]](),
        [[(user.name, name)] for user in study.system.consumers.get(name, ())],
    )
    while waiting:
        path = waiting.pop(0)
        if len(path) > _MOST_LINKS or len(found) + len(waiting) >= _MOST_PATHS:
            return None
        if path[0][0] == study.system.output:
            found.append(path)
        waiting += [[(user.name, path[0][0]), *path] for user in study.system.consumers.get(path[0][0], ())]
    return found


def _factor(study: Study, link: tuple[str, str]) -> Expr:
    return study.leaf(study.link(*link), study.link_values[link], "factor")


def chains_section(study: Study) -> list[Block]:
    rows, skipped = [], 0
    for name, *others in study.shown(
        _groups(
            study,
            [name for name in study.order if name in set(study.wrt)] if not study.is_large else study.wrt,
        )
    ):
        paths, gradient = _paths(study, name), study.backward.names[name]
        if not paths:
            skipped += paths is None
            continue
        symbols = add(*[mul(*[_link(*link) for link in path]) for path in paths])
        numbers = None
        if study.values and all(isfinite(study.link_values[link]) for path in paths for link in path):
            numbers = add(*[mul(*[_factor(study, link) for link in path]) for path in paths])
        remark = study.likewise([study.symbol(study.backward.names[other]) for other in others])
        rows.append(
            row(sym(gradient), [symbols, numbers, study.number(gradient)], study.style, remark, given=1)
        )
    if not rows:
        return []
    opening = say(
        "The same gradients, with every link from {} down written out.", study.symbol(study.system.output)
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
