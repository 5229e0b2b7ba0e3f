"""Scalar formulas as Python on plain floats, which is many times faster than NumPy on single numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from math import exp, log1p
from typing import Any

from chainrule.backends.arrays import ATOM, POWER, ArrayPrinter, Axes, Code
from chainrule.backends.program import Program
from chainrule.ir import ops
from chainrule.ir.expr import Expr, walk
from chainrule.ir.functions import function_of


def _sigmoid(x: float) -> float:
    return 1 / (1 + exp(-x)) if x > -700 else exp(x)


def _softplus(x: float) -> float:
    return x + log1p(exp(-x)) if x > 0 else log1p(exp(x))


_SAME = "exp log log2 log10 log1p expm1 sqrt cbrt sin cos tan sinh cosh tanh erf erfc pow"
# By the names that the catalogue gives NumPy's. Like those, each passes a NaN on.
_CALLS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _SAME.split()},
    **{"arc" + name: getattr(math, "a" + name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "abs": abs,
    "float64": float,
    "mod": operator.mod,
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "sign": lambda x: 1.0 if x > 0 else -1.0 if x < 0 else x,
    "maximum": lambda a, b: a if a > b or a != a else b,
    "minimum": lambda a, b: a if a < b or a != a else b,
}
FUNCTIONS: dict[str, Any] = {**_CALLS, "e": math.e, "pi": math.pi, "inf": math.inf}


def _spelling(e: Expr) -> str:
    return function_of(e.name).numpy or function_of(e.name).name


def can_print(program: Program) -> bool:
    if not program.is_scalar or any(variable.classes for variable in program.arguments):
        return False
    parts = walk(*[assignment.body for assignment in program.assignments])
    return all(_spelling(part) in _CALLS for part in parts if part.op is ops.CALL)


class FloatPrinter(ArrayPrinter):
    def _call(self, e: Expr, axes: Axes) -> Code:
        return self.library(_spelling(e), *[self.emit(arg, axes).text for arg in e.args])

    def library(self, name: str, *arguments: str, **options: str) -> Code:
        if name == "where":
            return Code("({1} if {0} else {2})".format(*arguments))
        return Code(f"{name}({', '.join(arguments)})")

    def _num(self, e: Expr, axes: Axes) -> Code:
        return Code(repr(float(e.value)))

    def _const(self, e: Expr, axes: Axes) -> Code:
        return Code(e.name)

    def _pow(self, e: Expr, axes: Axes) -> Code:
        base, exponent = [self.emit(part, axes) for part in e.args]
        if e.args[1].op is ops.NUM and e.args[1].value.denominator == 1:
            return Code(f"{base.within(ATOM)}**{exponent.text}", POWER)
        return self.library("pow", base.text, exponent.text)  # ** would make a negative base complex
