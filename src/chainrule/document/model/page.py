"""The sections of a model's document, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from chainrule.algebra.shapes import length
from chainrule.codegen.module import NumpyModule
from chainrule.core.expr import walk
from chainrule.core.limits import roomy
from chainrule.derive.backprop import Backward
from chainrule.document.blocks import (
    Block,
    Cell,
    Fold,
    Inline,
    Listing,
    Literal,
    Page,
    Paragraph,
    Section,
    say,
    series,
)
from chainrule.document.model import checks, equations, scalars, tensors
from chainrule.document.model.controls import controls
from chainrule.document.model.graph import graph_section
from chainrule.document.model.study import Study, form_of
from chainrule.document.numbers import check_digits
from chainrule.document.working import rewrite_blocks, tally
from chainrule.numeric.compiled import gradient_program
from chainrule.numeric.values import sizes_from
from chainrule.verify import verdict_of

_MOST_CODE_LINES = 160


@roomy
def model_page(
    backward: Backward,
    values: Mapping[str, Any],
    lr: float | None = None,
    digits: int = 4,
    wrt: Sequence[str] | None = None,
    training: Sequence[Block] = (),
) -> Page:
    study = Study(backward, values, check_digits(digits), wrt)
    study.go_live()
    blocks = model_blocks(study, lr, wrt, training)
    title = study.system.title or f"The gradients of {backward.target}"
    return Page(title, [_summary(study), *tally(blocks), *blocks], symbols_of(study))


def symbols_of(study: Study) -> list[str]:
    return [] if study.is_large else list(study.system.variables)


def model_blocks(
    study: Study, lr: float | None, wrt: Sequence[str] | None = None, training: Sequence[Block] = ()
) -> list[Block]:
    system, has_numbers, rate = study.system, bool(study.values), checks.rate_of(study, lr)
    is_trained = system.is_loss and any(v.role == "param" for v in system.arguments)
    has_update = bool(study.moving) and (
        (is_trained and (has_numbers or "lr" in system.train))
        or (lr is not None and not study.backward.upstream)
    )
    sliders = controls(study, rate if has_update else None)
    forward = [equations.forward_section(study)] if has_numbers else []
    blocks: list[Block] = [equations.model_section(study)]
    if system.is_scalar:
        blocks += [
            *sliders,
            *graph_section(study),
            *forward,
            scalars.local_section(study),
            scalars.backward_section(study),
        ]
        blocks += scalars.chains_section(study)
    else:
        blocks += [tensors.gradients_section(study), *graph_section(study), *sliders, *forward]
        blocks += [tensors.numbers_section(study)] if has_numbers else []
    if has_update:
        blocks.append(checks.update_section(study, lr))
    blocks += checks.check_section(study) if has_numbers else []
    blocks += [replace(block, is_answer=True) if isinstance(block, Section) else block for block in training]
    return blocks if study.is_unspecified else [*blocks, code_section(study, wrt)]


def _summary(study: Study) -> Paragraph:
    names: list[Inline] = [study.symbol(name) for name in study.wrt[:9]]
    has_inputs = any(study.system.variables[name].role != "param" for name in study.wrt)
    many = f"each of its {len(study.wrt):,} {'inputs and ' * has_inputs}parameters"
    by = series(names) if len(study.wrt) <= 8 else [many]
    words = say("How {} responds to {}, derived step by step.", study.symbol(study.backward.target), by)
    if study.missing and len(study.missing) < len(study.system.arguments):
        missing = series([study.symbol(variable.name) for variable in study.missing[:8]])
        words += say(" There is no value for {}, so the working is in symbols alone.", missing)
    if study.is_large:
        words.append(" A pattern that repeats is shown once.")
    return Paragraph(words)


def code_section(study: Study, wrt: Sequence[str] | None) -> Section:
    program = gradient_program(study.backward, wrt)
    source = NumpyModule(program).source()
    main, mark, helpers = source.partition("\n\n\ndef ")
    lines = main.splitlines()
    if len(lines) > _MOST_CODE_LINES:
        start = next((place for place, line in enumerate(lines) if line.strip() == "# Forward pass"), 0)
        turn = next((place for place, line in enumerate(lines) if line.strip() == "# Backward pass"), start)
        skipped = f"    # ... of {len(lines):,} lines in all"
        lines = [
            *lines[:10],
            skipped,
            *lines[start : start + 12],
            skipped,
            *lines[turn : turn + 20],
            skipped,
            *lines[-3:],
        ]
    # A softmax that was called by name is not news.
    called = {
        part.data
        for part in walk(*[eq.written or eq.body for eq in study.system.equations])
        if part.op == "tensor"
    }
    news = [step for step in program.rewrites if step.after.op != "entry" or step.after.data not in called]
    rewrites = [group[0] for group in study.patterns(news, lambda step: form_of(step.before))]
    opening = say(
        "The same derivation as NumPy code, a line for each equation. {} writes it to a file.",
        Literal("chainrule code"),
    )
    return Section(
        ["The code"],
        [
            Paragraph(opening),
            Listing("\n".join(lines), has_cell=True),
            Cell(source.strip()),
            Cell(_call(study)),
            *(
                [Fold(["Helper functions"], [Listing((mark + helpers).strip(), has_cell=True)])]
                if helpers
                else []
            ),
            *rewrite_blocks(rewrites, study.style, lambda step: verdict_of(step, study.setting)),
        ],
        "everything",
        is_answer=True,
    )


def _call(study: Study) -> str:
    """A use of the code, at the document's values or else at random ones."""
    import numpy as np

    sizes = {name: 6 - place % 3 for place, name in enumerate(study.system.size_names)}
    sizes |= {
        **study.system.sizes,
        **sizes_from(study.takes, {v.name: np.asarray(v.value) for v in study.takes if v.value is not None}),
    }
    lines = ["values = {"] if study.values else ["rng = np.random.default_rng(0)", "values = {"]
    for v in study.takes:
        shape = tuple(max(1, length(size, sizes)) for size in v.shape)
        if study.values:
            value = repr(np.asarray(study.values[v.name]).tolist()).replace("inf", "np.inf")
        elif v.value is not None:
            continue
        elif v.classes:
            value = f"rng.integers({length(v.classes, sizes)}, size={shape})"
        elif v.onehot:
            value = f"np.eye({shape[-1]})[rng.integers({shape[-1]}, size={shape[:-1]})]"
        else:
            value = f"rng.random({shape or ''})"
        lines.append(f"    {v.key!r}: {value},")
    return "\n".join([*lines, "}", "value_and_grad(**values)"])
