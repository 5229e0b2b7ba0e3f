"""Arithmetic, activations, comparisons, and tensors made from nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy as sp

from chainrule.importing.arrays import Kind, position
from chainrule.importing.combining import (
    Operand,
    add,
    compared,
    condition,
    divide,
    entrywise,
    joined,
    multiply,
    negated,
    of_numbers,
    positions,
    subtract,
    where,
)
from chainrule.importing.operators.table import OPERATORS, Call, operator
from chainrule.importing.products import over, times
from chainrule.importing.tensors import Tensor, UntranslatedError, constant, exact

_SAME_NAME = (
    "exp expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh asinh acosh atanh "
    "erf erfc lgamma digamma abs sign floor ceil logaddexp"
)
_FORMULAS = {name: f"{name}({{0}})" for name in _SAME_NAME.split()} | {
    "logaddexp": "logaddexp({0}, {1})",
    "maximum max.other": "max({0}, {1})",
    "minimum min.other": "min({0}, {1})",
    "round.default": "round({0})",
    "trunc": "sign({0})*floor(abs({0}))",
    "reciprocal": "1/{0}",
    "square": "{0}^2",
    "exp2": "2^{0}",
    "pow": "{0}^{1}",
    "hypot": "sqrt({0}^2 + {1}^2)",
    "lerp": "{0} + {2}*({1} - {0})",
    "xlogy": "where({0} == 0, 0, {0}*log({1}))",
    "special_ndtr": "normal_cdf({0})",
    "special_log_ndtr": "log_normal_cdf({0})",
}
# Each with the defaults of its further arguments.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "relu": ("relu({0})",),
    "sigmoid special_expit": ("sigmoid({0})",),
    "tanh": ("tanh({0})",),
    "silu": ("silu({0})",),
    "log_sigmoid": ("logsigmoid({0})",),
    "mish": ("{0}*tanh(softplus({0}))",),
    "relu6": ("clip({0}, 0, 6)",),
    "hardsigmoid": ("clip({0} + 3, 0, 6)/6",),
    "hardswish": ("{0}*clip({0} + 3, 0, 6)/6",),
    "selu": ("1.0507009873554805*elu({0}, 1.6732632423543772)",),
    "leaky_relu": ("leaky_relu({0}, {1})", 0.01),
    "hardtanh": ("clip({0}, {1}, {2})", -1, 1),
    "celu": ("{1}*elu({0}/{1})", 1),
    "softshrink": ("where({0} > {1}, {0} - {1}, where({0} < -{1}, {0} + {1}, 0))", 0.5),
    "hardshrink": ("where(abs({0}) > {1}, {0}, 0)", 0.5),
    "threshold": ("where({0} > {1}, {0}, {2})",),
}
_COMPARISONS = {"lt less": "<", "le": "<=", "gt greater": ">", "ge": ">=", "eq": "==", "ne": "!="}


def _formula(template: str) -> Callable[..., Tensor]:
    return lambda call, *operands: entrywise(template, *operands)


def _activation(template: str, *defaults: float) -> Callable[..., Tensor]:
    return lambda call, x, *given: entrywise(template, x, *given, *defaults[len(given) :]).called("A")


def _comparison(sign: str) -> Callable[..., Tensor]:
    return lambda call, a, b: compared(sign, a, b)


for _names, _template in _FORMULAS.items():
    operator(_names)(_formula(_template))
for _names, _entry in _ACTIVATIONS.items():
    operator(_names)(_activation(*_entry))
for _names, _sign in _COMPARISONS.items():
    operator(_names)(_comparison(_sign))


@operator("gelu")
def _gelu(call: Call, x: Tensor, approximate: str = "none") -> Tensor:
    by_tanh = "0.5*{0}*(1 + tanh(sqrt(2/pi)*({0} + 0.044715*{0}^3)))"
    return entrywise("gelu({0})" if approximate == "none" else by_tanh, x).called("A")


@operator("elu")
def _elu(call: Call, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if input_scale != 1:
        raise UntranslatedError("elu with an input_scale is not covered.", "Write it with torch.where.")
    return multiply(scale, entrywise("elu({0}, {1})", x, alpha)).called("A")


@operator("softplus")
def _softplus(call: Call, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    """Past the default threshold, PyTorch's shortcut only saves an overflow."""
    smooth = divide(entrywise("softplus({0})", multiply(beta, x)), beta)
    return (
        smooth if threshold >= 20 else where(compared(">", multiply(beta, x), threshold), x, smooth)
    ).called("A")


@operator("prelu")
def _prelu(call: Call, x: Tensor, weight: Tensor) -> Tensor:
    slope = weight.with_dims([*weight.of_rank(1).dims, *[()] * (x.rank - 2)])
    return entrywise("leaky_relu({0}, {1})", x, slope).called("A")


@operator("glu")
def _glu(call: Call, x: Tensor, dim: int = -1) -> Tensor:
    first, second = OPERATORS["chunk"](call, x, 2, dim)
    return entrywise("{0}*sigmoid({1})", first, second).called("A")


def _is_truth(call: Call) -> bool:
    return str(call.result.dtype) == "torch.bool"


def _multiple(alpha: Operand, x: Operand) -> Operand:
    return multiply(alpha, x) if isinstance(x, Tensor) else alpha * x


@operator("add")
def _add(call: Call, a: Tensor, b: Operand, alpha: float = 1) -> Tensor:
    if _is_truth(call):
        return joined("or", a, b)
    if isinstance(b, (int, float)) and b < 0:
        return subtract(a, -alpha * b)
    return add(a, _multiple(alpha, b))


@operator("sub subtract")
def _subtract(call: Call, a: Tensor, b: Operand, alpha: float = 1) -> Tensor:
    return subtract(a, _multiple(alpha, b))


@operator("rsub")
def _subtract_from(call: Call, a: Tensor, b: Operand, alpha: float = 1) -> Tensor:
    return subtract(b, _multiple(alpha, a))


@operator("mul multiply")
def _multiply(call: Call, a: Tensor, b: Operand) -> Tensor:
    if _is_truth(call):
        return joined("and", a, b)
    return times(a, b) if isinstance(b, float) else multiply(a, b)


@operator("div divide true_divide")
def _divide(call: Call, a: Tensor, b: Operand, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode == "floor":
        return _floor_divide(call, a, b)
    quotient = over(a, b) if isinstance(b, float) else divide(a, b)
    return OPERATORS["trunc"](call, quotient) if rounding_mode else quotient


@operator("floor_divide __floordiv__")
def _floor_divide(call: Call, a: Tensor, b: Operand) -> Tensor:
    return entrywise("floor({0}/{1})", a, b, exactly=of_numbers(lambda u, v: sp.floor(u / v)))


@operator("remainder")
def _remainder(call: Call, a: Operand, b: Operand) -> Tensor:
    return entrywise("mod({0}, {1})", a, b, exactly=of_numbers(sp.Mod))


@operator("neg negative")
def _negative(call: Call, x: Tensor) -> Tensor:
    return entrywise("-{0}", x, exactly=of_numbers(lambda u: -u))


@operator("addcmul")
def _add_product(call: Call, x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> Tensor:
    return add(x, multiply(multiply(value, a), b))


@operator("addcdiv")
def _add_quotient(call: Call, x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> Tensor:
    return add(x, divide(multiply(value, a), b))


@operator("clamp clip clamp_min")
def clamp(call: Call, x: Tensor, min: Operand = None, max: Operand = None) -> Tensor:
    """At a bound PyTorch passes the gradient on, which the notation's clip does not."""
    if isinstance(min, (int, float)) and isinstance(max, (int, float)) and min <= max:
        return entrywise("where({0} < {1}, {1}, where({0} > {2}, {2}, {0}))", x, min, max)
    x = x if min is None else entrywise("where({0} < {1}, {1}, {0})", x, min)
    return x if max is None else entrywise("where({0} > {1}, {1}, {0})", x, max)


@operator("clamp_max")
def _clamp_above(call: Call, x: Tensor, max: Operand) -> Tensor:
    return clamp(call, x, None, max)


@operator("detach item _local_scalar_dense")
def stopped(call: Call | None, x: Tensor) -> Tensor:
    source = x.array.operands[0] if x.array.is_spread else x.array
    is_fixed = source.kind is Kind.ARGUMENT and source.detail.source in ("buffer", "constant")
    return x if is_fixed or source.kind is Kind.FORMULA or source.is_condition else entrywise("stop({0})", x)


@operator("where.self where.Scalar where.ScalarSelf where.ScalarOther")
def _where(call: Call, test: Tensor, then: Operand, otherwise: Operand) -> Tensor:
    return where(test, then, otherwise)


@operator("masked_fill")
def _masked_fill(call: Call, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(negated(mask), x, value)


def _truths(call: Call) -> None:
    if not _is_truth(call):
        raise UntranslatedError("The bits of whole numbers are not covered.", "Use // and %.")


@operator("logical_and bitwise_and __and__ __iand__")
def _and(call: Call, a: Tensor, b: Operand) -> Tensor:
    _truths(call)
    return joined("and", a, b)


@operator("logical_or bitwise_or __or__ __ior__")
def _or(call: Call, a: Tensor, b: Operand) -> Tensor:
    _truths(call)
    return joined("or", a, b)


@operator("logical_not bitwise_not")
def _not(call: Call, x: Tensor) -> Tensor:
    _truths(call)
    return negated(x)


@operator("tril")
def _lower(call: Call, x: Tensor, diagonal: Any = 0) -> Tensor:
    return where(compared("<=", positions(x, -1), add(positions(x, -2), diagonal)), x, 0)


@operator("triu")
def _upper(call: Call, x: Tensor, diagonal: Any = 0) -> Tensor:
    return where(compared(">=", positions(x, -1), add(positions(x, -2), diagonal)), x, 0)


@operator("to _to_copy type_as")
def converted(call: Call, x: Tensor, *options: Any) -> Tensor:
    """Every precision is the real numbers."""
    if call.result.is_complex():
        raise UntranslatedError("Complex numbers are not covered.", "Keep the two parts as real tensors.")
    if _is_truth(call):
        return condition(x)
    is_cut = call.operand.is_floating_point() and not call.result.is_floating_point()
    return OPERATORS["trunc"](call, x) if is_cut else x


def _filled(call: Call, value: Operand) -> Tensor:
    if isinstance(value, Tensor):
        return value.expanded(call.shape)
    if isinstance(value, float) and not call.result.is_floating_point() and not _is_truth(call):
        value = int(value)
    return constant(call.graph, bool(value) if _is_truth(call) else value + 0, call.shape)


operator("zeros new_zeros zeros_like zero empty new_empty empty_like")(lambda call, *_: _filled(call, 0))
operator("ones new_ones ones_like")(lambda call, *_: _filled(call, 1))
operator("full new_full full_like fill scalar_tensor")(lambda call, *arguments: _filled(call, arguments[-1]))


@operator("arange")
def _arange(call: Call, *ends: Any) -> Tensor:
    start, step = exact(ends[0]) if len(ends) > 1 else 0, exact(ends[2]) if len(ends) > 2 else 1
    return constant(call.graph, start + step * position(0), call.shape)


@operator("eye")
def _eye(call: Call, *shape: Any) -> Tensor:
    return constant(call.graph, sp.Eq(position(0), position(1)), call.shape)


@operator("one_hot")
def _one_hot(call: Call, x: Tensor, num_classes: int = -1) -> Tensor:
    return compared("==", x.unsqueezed(-1), constant(call.graph, position(0), call.shape[-1:]))


@operator("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def dropout(call: Call, x: Tensor, p: float, train: bool) -> Tensor:
    if train and p:
        raise UntranslatedError(
            "Dropout in training mode draws random numbers, so there is no one gradient.",
            "Call module.eval() first, or set the dropout to 0. With F.dropout, pass training=self.training.",
        )
    return x
