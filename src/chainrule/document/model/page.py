"""The sections of a model's document, in order."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from chainrule.codegen.module import NumpyModule
from chainrule.core.errors import ChainruleError
from chainrule.core.limits import roomy
from chainrule.derive.backprop import Backward
from chainrule.document.blocks import (
    Block,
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
from chainrule.document.model.graph import graph_section
from chainrule.document.model.study import Study, form_of
from chainrule.document.numbers import check_digits
from chainrule.document.working import rewrite_blocks, tally
from chainrule.numeric.compiled import gradient_program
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
    if lr is not None and not (isinstance(lr, (int, float)) and math.isfinite(lr) and lr >= 0):
        raise ChainruleError(f"The rate is {lr}, but must be a number of at least 0.", "Try --lr 0.1.")
    study = Study(backward, values, check_digits(digits), wrt)
    system, has_numbers = study.system, bool(study.values)
    forward = [equations.forward_section(study)] if has_numbers else []
    blocks: list[Block] = [equations.model_section(study)]
    if system.is_scalar:
        blocks += [
            *graph_section(study),
            *forward,
            scalars.local_section(study),
            scalars.backward_section(study),
        ]
        blocks += scalars.chains_section(study)
    else:
        blocks += [tensors.gradients_section(study), *graph_section(study), *forward]
        blocks += [tensors.numbers_section(study)] if has_numbers else []
    is_trained = system.is_loss and any(v.role == "param" for v in system.arguments)
    if (is_trained and (has_numbers or "lr" in system.train)) or (lr is not None and not backward.upstream):
        blocks.append(checks.update_section(study, lr))
    blocks += checks.check_section(study) if has_numbers else []
    blocks += [*training, *([] if study.is_unspecified else [_code_section(study, wrt)])]
    return Page(
        system.title or f"The gradients of {backward.target}", [_summary(study), *tally(blocks), *blocks]
    )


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


def _code_section(study: Study, wrt: Sequence[str] | None) -> Section:
    program = gradient_program(study.backward, wrt)
    main, mark, helpers = NumpyModule(program).source().partition("\n\n\ndef ")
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
    rewrites = [group[0] for group in study.patterns(program.rewrites, lambda step: form_of(step.before))]
    opening = say(
        "The same derivation as NumPy code, a line for each equation. {} writes it to a file.",
        Literal("chainrule code"),
    )
    return Section(
        ["The code"],
        [
            Paragraph(opening),
            Listing("\n".join(lines)),
            *([Fold(["Helper functions"], [Listing((mark + helpers).strip())])] if helpers else []),
            *rewrite_blocks(rewrites, study.style, lambda step: verdict_of(step, study.setting)),
        ],
    )
