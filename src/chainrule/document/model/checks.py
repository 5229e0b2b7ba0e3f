"""What the gradients are for, and a check that they are right: one update, and finite differences."""

from __future__ import annotations

import math as floats
from collections.abc import Callable
from typing import Any

from chainrule.core.errors import ChainruleError
from chainrule.core.expr import Expr, add, mul, neg, node, sym
from chainrule.document.blocks import (
    BLANK,
    Block,
    Changing,
    Equations,
    Inline,
    Math,
    Paragraph,
    Rich,
    Row,
    Section,
    Table,
    say,
)
from chainrule.document.model.study import Study
from chainrule.document.numbers import substituted
from chainrule.document.working import math, row
from chainrule.printing.numbers import full_digits, literal
from chainrule.printing.symbols import digits_latex, entry_latex

DEFAULT_RATE, _MOST_ROWS, _STEP = 0.1, 24, 1e-6


def rate_of(study: Study, lr: float | None) -> float:
    if lr is not None and not (isinstance(lr, (int, float)) and floats.isfinite(lr) and lr >= 0):
        raise ChainruleError(f"The rate is {lr}, but must be a number of at least 0.", "Try --lr 0.1.")
    return float(study.system.train.get("lr", DEFAULT_RATE) if lr is None else lr)


def after_step(study: Study, rate: float) -> dict[str, Any]:
    """The parameters after one step of gradient descent."""
    values, gradients = study.values, study.backward.names
    return {name: values[name] - rate * values[gradients[name]] for name in study.moving} if values else {}


def _sampled(names: list[str]) -> list[str]:
    return names if len(names) <= _MOST_ROWS else names[:: -(-len(names) // (_MOST_ROWS // 2))]


def _rate_latex(study: Study, rate: float) -> str:
    if study.scene is None:
        return digits_latex(full_digits(rate))
    return study.scene.latex(sym(study.system.output), rate, stage="rate", digits=12)


def _update_row(study: Study, name: str, eta: Expr, rate: float, moved: dict[str, Any]) -> Row:
    own, gradient = sym(name), sym(study.backward.names[name])
    sides = [add(own, neg(mul(eta, gradient)))]
    is_array = bool(study.system.variables[name].shape)
    if moved and not is_array and study.scene:
        slope = study.scene.literal(gradient, study.values[gradient.data], "factor")
        step = mul(node("literal", _rate_latex(study, rate)), slope)
        sides.append(add(study.scene.literal(own, study.values[name]), neg(step)))
        sides.append(study.scene.literal(own, moved[name], stage="next"))
    elif moved and not is_array:
        sides.append(substituted(sides[0], {**study.values, eta.data: rate}, study.digits))
        sides.append(literal(float(moved[name]), study.digits))
    made = row(own, sides, study.style, sign=r"\leftarrow", given=1)
    if moved and is_array:
        made.sides = [*made.sides, [study.array(name, moved[name], "next")]]
    return made


def update_section(study: Study, lr: float | None) -> Section:
    system, rate = study.system, rate_of(study, lr)
    eta = sym(next(name for name in ("eta", "alpha", "rate", "step_size") if name not in system.taken))
    moved = after_step(study, rate)
    rows = [_update_row(study, name, eta, rate, moved) for name in _sampled(study.moving)]
    opening = say(
        "Each parameter moves against its gradient, at the rate {}{}.",
        Math(f"{math(eta, study.style).latex} = {_rate_latex(study, rate)}"),
        "" if lr is not None or "lr" in system.train else " (the model names none)",
    )
    if len(rows) < len(study.moving):
        opening.append(f" Here are {len(rows)} of the {len(study.moving):,}.")
    closing = [Paragraph(_outcome(study, moved))] if moved else []
    return Section(["One step of gradient descent"], [Paragraph(opening), Equations(rows), *closing])


def _word(study: Study, text: str, stage: str, name: str, place: tuple[int, ...] = ()) -> Inline:
    return Changing(text, study.scene.key(sym(name), "text", stage, place)) if study.scene else text


def _outcome(study: Study, moved: dict[str, Any]) -> list[Inline]:
    output = study.system.output
    before = float(study.values[output])
    try:
        after = float(study.run(study.forward, {**study.values, **moved})[0])
    except ChainruleError:
        return [
            "This step leaves the model's domain, so there is no new loss. A smaller rate would stay inside."
        ]
    verb = "falls" if after < before else "rises" if after > before else "goes"
    advice = " The step overshoots: a smaller rate would lower it." if after > before else ""
    return say(
        "With the new values, the {} {} {} from {} to {}.{}",
        "loss" if study.system.is_loss else "output",
        study.symbol(output),
        _word(study, verb, "verb", output),
        Math(study.value(output).latex, BLANK),
        Math(study.value(output, after, "next").latex, BLANK),
        _word(study, advice, "advice", output),
    )


def _check_row(study: Study, name: str) -> list[Rich]:
    import numpy as np

    values, upstream, digits = study.values, study.backward.upstream, min(study.digits + 2, 8)
    gradient = np.asarray(values[study.backward.names[name]])
    # Rounding keeps the choice among equal entries from depending on the machine.
    largest = np.argmax(np.round(abs(gradient) / (abs(gradient).max() or 1), 9))
    place = tuple(map(int, np.unravel_index(largest, gradient.shape)))

    def output(by: float) -> float:
        moved = np.array(values[name], dtype=float)
        moved[place] += by
        result = study.run(study.forward, {**values, name: moved[()]})[0]
        return float(np.sum(result * values[upstream.name]) if upstream else result)

    derived = float(gradient[place])
    cells: list[Rich] = [
        [Math(entry_latex(name, place))],
        [study.value(study.backward.names[name], derived, "now", place, digits)],
    ]
    # Near a pole or the domain's edge, only a step in proportion to the value is small enough.
    size = abs(float(np.asarray(values[name])[place]))
    for step in (_STEP * max(size, 1.0), _STEP * (size or 1.0)):
        estimate, verdict = _compared(output, step, derived)
        if verdict == "agrees":
            break
    shown = [] if estimate is None else [study.value(name, estimate, "slope", place, digits)]
    return [*cells, shown, [_word(study, verdict, "check", name, place)]]


def _compared(output: Callable[[float], float], step: float, derived: float) -> tuple[float | None, str]:
    """A central difference and the verdict on it. live.js does the same as the sliders move."""
    try:
        down, centre, up = map(output, (-step, 0.0, step))
    except ChainruleError:
        return None, "at the domain's edge"
    estimate, noise = (up - down) / (2 * step), 1e-14 * abs(centre) / step
    bend, steepest = abs(up - 2 * centre + down), max(abs(up - centre), abs(down - centre))
    is_kinked = bend / step > 1e-3 * steepest / step + 1e-4 + noise
    agrees = abs(estimate - derived) <= 1e-5 * abs(derived) + noise + 1e-10
    return estimate if abs(
        estimate
    ) > noise else 0.0, "agrees" if agrees else "on a kink" if is_kinked else "differs"


def check_section(study: Study) -> list[Block]:
    rows = [
        _check_row(study, name)
        for name in _sampled([name for name in study.wrt if name not in study.system.definitions])
    ]
    target = study.symbol(study.backward.target).latex
    opening = say(
        "A check that uses no calculus: nudge one value {} by a small {}, and compare the slope {} "
        "with the derived gradient.{}",
        Math("w"),
        Math("h"),
        Math(rf"\bigl({target}(w + h) - {target}(w - h)\bigr)/(2h)"),
        "" if study.system.is_scalar else " One entry of each array is nudged.",
    )
    table = Table([["Value"], ["Derived"], ["Finite difference"], ["Check"]], rows, "lrrl")
    blocks: list[Block] = [Paragraph(opening), table]
    return [Section(["Finite-difference check"], blocks, "everything", is_answer=True)] if rows else []
