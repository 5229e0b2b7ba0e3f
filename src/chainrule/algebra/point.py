"""A formula's value at one point, right to the last digit of a float."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from chainrule.algebra.precise import At, Evaluator, Number, UndefinedError
from chainrule.core.errors import ChainruleError, Source
from chainrule.core.expr import Expr, walk
from chainrule.core.system import NO_SOURCE
from chainrule.printing.numbers import exact
from chainrule.printing.text import brief

_PRECISIONS = (128, 256, 1024, 4096, 16384)


def lookup_in(values: Mapping[str, Any]) -> Callable[[str, tuple[int, ...]], Number]:
    """Entries of floats, exact numbers or arrays. A float stands for the decimal that it prints as."""

    def lookup(name: str, subscripts: tuple[int, ...]) -> Number:
        value = values[name]
        if min(subscripts, default=0) < 0:
            raise IndexError(name)
        value = value[subscripts] if subscripts else value
        return (
            value if isinstance(value, (int, Fraction)) or not math.isfinite(value) else exact(float(value))
        )

    return lookup


def settled(
    e: Expr, make: Callable[[int], Evaluator], at: At | None = None, extra_bits: int = 0
) -> tuple[Number, Evaluator]:
    """The value at ever higher precision, until two agree and nothing was lost to cancellation."""
    previous: float | None = None
    for bits in _PRECISIONS:
        evaluator, is_last = make(bits + extra_bits), bits == _PRECISIONS[-1]
        try:
            value = evaluator.value(e, at or {})
        except UndefinedError:
            if is_last or not evaluator.cancellations:
                raise
            continue
        rounded = to_float(value)
        is_safe = not evaluator.cancellations or bits >= _PRECISIONS[-2]
        if is_safe and (
            rounded == previous or (isinstance(value, (int, Fraction)) and not evaluator.cancellations)
        ):
            if math.isinf(rounded) and evaluator.cancellations:
                raise UndefinedError(evaluator.cancellations[0], "it is 0 or infinite, as far as can be told")
            if not (evaluator.cancellations and rounded == 0 and not is_last):
                return value, evaluator
        previous = rounded
    raise UndefinedError(
        evaluator.cancellations[0] if evaluator.cancellations else e, "its value never settles"
    )


def to_float(value: Number) -> float:
    try:
        return float(value) + 0.0
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def refusal(error: UndefinedError, source: Source, where: str = "here") -> ChainruleError:
    part = error.part
    written = next((p for p in walk(part) if p in source.spans), None) if part.op != "sym" else part
    return ChainruleError(
        f"{brief(part)} has no real value {where}: {error.reason}.",
        "Choose values inside the formula's domain.",
        source.place_of(part if part in source.spans else written if part.op == "div" else None),
    )


def too_large(source: Source) -> ChainruleError:
    return ChainruleError(
        "The value is too large for a floating-point number, whose limit is about 1.8e308.",
        "Ask for its logarithm.",
        source.place_of(),
    )


def value_at(e: Expr, values: Mapping[str, Any], source: Source = NO_SOURCE) -> float:
    try:
        value = to_float(settled(e, lambda bits: Evaluator(lookup_in(values), bits=bits))[0])
    except UndefinedError as error:
        raise refusal(error, source) from None
    if math.isinf(value) and not any(part.data == "inf" for part in walk(e)):
        raise too_large(source)
    return value
