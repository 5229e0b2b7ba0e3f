"""What the gradients are for, and a check that they are right: one update, and finite differences."""

from __future__ import annotations

from typing import Any

from chainrule.core.errors import ChainruleError
from chainrule.core.expr import add, mul, neg, sym
from chainrule.document.blocks import Block, Equations, Inline, Math, Paragraph, Rich, Section, Table, say
from chainrule.document.model.study import Study
from chainrule.document.numbers import array_piece, number, substituted
from chainrule.document.working import math, row
from chainrule.printing.numbers import full_digits, literal
from chainrule.printing.symbols import digits_latex, name_latex

DEFAULT_RATE, _MOST_ROWS, _STEP = 0.1, 24, 1e-6


def _sampled(names: list[str]) -> list[str]:
    return names if len(names) <= _MOST_ROWS else names[:: -(-len(names) // (_MOST_ROWS // 2))]


def update_section(study: Study, lr: float | None) -> Section:
    system, values = study.system, study.values
    rate = system.train.get("lr", DEFAULT_RATE) if lr is None else lr
    eta = sym(next(name for name in ("eta", "alpha", "rate", "step_size") if name not in system.taken))
    names = [variable.name for variable in system.parameters if variable.name in set(study.wrt)]
    moved = (
        {name: values[name] - rate * values[study.backward.names[name]] for name in names} if values else {}
    )
    rows = []
    for name in _sampled(names):
        formula = add(sym(name), neg(mul(eta, sym(study.backward.names[name]))))
        made = row(sym(name), [formula], study.style, sign=r"\leftarrow")
        if moved and not system.variables[name].shape:
            numbers = substituted(formula, {**values, eta.data: rate}, study.digits)
            made = row(
                sym(name),
                [formula, numbers, literal(float(moved[name]), study.digits)],
                study.style,
                sign=made.sign,
            )
        elif moved:
            made.sides = [*made.sides, [array_piece(moved[name], study.digits)]]
        rows.append(made)
    opening = say(
        "Each parameter moves against its gradient, at the rate {}{}.",
        Math(f"{math(eta, study.style).latex} = {digits_latex(full_digits(rate))}"),
        "" if lr is not None or "lr" in system.train else " (the model names none)",
    )
    if len(rows) < len(names):
        opening.append(f" Here are {len(rows)} of the {len(names):,}.")
    closing = [Paragraph(_outcome(study, moved))] if moved else []
    return Section(["One step of gradient descent"], [Paragraph(opening), Equations(rows), *closing])


def _outcome(study: Study, moved: dict[str, Any]) -> list[Inline]:
    before = float(study.values[study.system.output])
    try:
        after = float(study.run(study.forward, {**study.values, **moved})[0])
    except ChainruleError:
        return [
            "This step leaves the model's domain, so there is no new loss. A smaller rate would stay inside."
        ]
    verb = "falls" if after < before else "rises" if after > before else "goes"
    advice = " The step overshoots: a smaller rate would lower it." if after > before else ""
    shown = number(before, study.digits), number(after, study.digits)
    return say(
        "With the new values, the loss {} {} from {} to {}.{}",
        study.symbol(study.system.output),
        verb,
        *shown,
        advice,
    )


def check_section(study: Study) -> list[Block]:
    import numpy as np

    values, upstream = study.values, study.backward.upstream

    def output(name: str, place: tuple[int, ...], by: float) -> float:
        moved = np.array(values[name], dtype=float)
        moved[place] += by
        result = study.run(study.forward, {**values, name: moved[()]})[0]
        return float(np.sum(result * values[upstream.name]) if upstream else result)

    rows: list[list[Rich]] = []
    for name in _sampled([name for name in study.wrt if name not in study.system.definitions]):
        gradient = np.asarray(values[study.backward.names[name]])
        place = tuple(map(int, np.unravel_index(np.argmax(abs(gradient)), gradient.shape)))
        label = Math(name_latex(name) + (f"[{','.join(map(str, place))}]" if place else ""))
        size = abs(float(np.asarray(values[name])[place]))
        step = _STEP * (size if size and not 1e-3 < size < 1 else 1.0)
        try:
            down, centre, up = (output(name, place, by) for by in (-step, 0.0, step))
        except ChainruleError:
            rows.append([[label], [number(gradient[place], study.digits + 2)], [], ["at the domain's edge"]])
            continue
        estimate, derived = (up - down) / (2 * step), float(gradient[place])
        noise = 1e-14 * abs(centre) / step
        is_kinked = (
            abs(up - 2 * centre + down) / step
            > 1e-3 * max(abs(up - centre), abs(down - centre)) / step + 1e-4 + noise
        )
        agrees = abs(estimate - derived) <= 1e-5 * abs(derived) + noise + 1e-10
        verdict = "agrees" if agrees else "on a kink" if is_kinked else "differs"
        rows.append(
            [[label], *[[number(value, study.digits + 2)] for value in (derived, estimate)], [verdict]]
        )
    target = study.symbol(study.backward.target).latex
    opening = say(
        "A check that uses no calculus: nudge one value {} by a small {}, and compare the slope {} "
        "with the derived gradient.{}",
        Math("w"),
        Math("h"),
        Math(rf"\bigl({target}(w + h) - {target}(w - h)\bigr)/(2h)"),
        "" if study.system.is_scalar else " For an array, the entry with the largest gradient is nudged.",
    )
    table = Table([["Value"], ["Derived"], ["Finite difference"], ["Check"]], rows, "lrrl")
    return [Section(["Finite-difference check"], [Paragraph(opening), table])] if rows else []
