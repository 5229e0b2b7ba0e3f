"""Broadcasting by the names of sizes, and the numbers behind those names."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from itertools import combinations
from math import prod
from typing import Any

from chainrule.algebra.normal import same
from chainrule.core.errors import ChainruleError
from chainrule.core.expr import ONE, Expr, Rational
from chainrule.core.indices import Shape
from chainrule.printing.text import to_text


def same_shape(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def placements(small: Shape, large: Shape) -> list[tuple[int, ...]]:
    """The ways to lay a shape's axes along another's. Broadcasting needs exactly one."""
    if all(size.op == "num" for size in small) and len(small) <= len(large):
        tail = tuple(range(len(large) - len(small), len(large)))
        fits = all(size is ONE or same(size, large[place]) for size, place in zip(small, tail, strict=True))
        return [tail] if fits else []
    return [
        places
        for places in combinations(range(len(large)), len(small))
        if all(size is ONE or same(size, large[place]) for size, place in zip(small, places, strict=True))
    ]


def length(size: Expr, sizes: Mapping[Any, int]) -> int:
    """The number that a size, such as `m - r + 1`, stands for. `sizes` may shrink a literal one too."""
    if size.op == "num":
        return sizes.get(size.data, int(size.data))
    value = _value(size, sizes)
    if value.denominator != 1 or value < 1:
        raise ChainruleError(
            f"The size {to_text(size)} comes to {float(value):g} here.",
            "A size must be a whole number of at least 1: check the shapes of the values.",
        )
    return int(value)


def _value(e: Expr, sizes: Mapping[str, int]) -> Rational:
    if e.op == "num":
        number: Rational = e.data
        return number
    if e.op == "size":
        return sizes[e.data]
    values = [_value(arg, sizes) for arg in e.args]
    if e.op == "div":
        return Fraction(values[0], values[1]) if values[1] else 0
    if e.op == "call":
        return values[0] // 1 if e.data == "floor" else -(-values[0] // 1)
    if e.op == "pow":
        return Fraction(values[0]) ** min(int(values[1]), 64)
    return {"add": sum(values), "mul": prod(values), "neg": -values[0]}[e.op]


def is_size(e: Expr) -> bool:
    """Whether a formula is arithmetic on sizes and numbers."""
    if e.op in ("num", "size"):
        return True
    arithmetic = e.op in ("add", "mul", "neg", "div", "pow") or e.data in ("floor", "ceil")
    return arithmetic and all(map(is_size, e.args))
