"""Functions on vectors of doubles. The common ones are polynomials, within 4 ulp over all doubles.

sigmoid, softplus, tanh and sech² all start from e^-|x|, so that the compiler computes it once for them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import factorial, inf, log, nan, pi, sqrt

from chainrule.backends.loops.lanes import DOUBLE, LONG, Value

# The high part ends in zeros, so its products with whole numbers are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
_ROUNDER = 1.5 * 2**52  # adding it leaves the nearest whole number in the low bits
_ROUNDER_BITS, _ROOT_HALF_BITS = 0x4338000000000000, 0x3FE6A09E667F3BCD

_EXP = [1 / factorial(k) for k in range(2, 14)]
_LOG = [2 / (2 * k + 1) for k in range(1, 11)]
_SIN = [(-1) ** k / factorial(2 * k + 1) for k in range(1, 9)]
_COS = [(-1) ** k / factorial(2 * k) for k in range(1, 9)]
_ERF = [(-1) ** k * 2 / (sqrt(pi) * factorial(k) * (2 * k + 1)) for k in range(13)]
# mpmath.chebyfit of (1 + 2x) exp(x²) erfc(x) - 1, in q = (x - 4)/(x + 4), for x from 0 to 28.
_ERFC = [
    0.23299511862555256, -0.13962111684056255, 0.015379652102606133, 0.06809705425470212,
    -0.10103906603558063, 0.09373283499798463, -0.06633036582729279, 0.03716751554242076,
    -0.016197733895959854, 0.005031969952329153, -0.0007577743061693371, -0.00019925669640425623,
    0.00015062567141369432, -2.4398609353512906e-05, -1.1232086023404734e-05, 5.706827475068264e-06,
    3.0994402010831546e-07, -8.187662562915786e-07, 5.883230632914435e-08, 1.0181247475149971e-07,
    -9.456271524915692e-09, -8.906208663934622e-09,
]  # fmt: skip


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Lowest power first. Even and odd powers are summed side by side, which halves the wait."""
    square, halves = x * x, []
    for half in (coefficients[0::2], coefficients[1::2]):
        value = x.like(half[-1])
        for coefficient in half[-2::-1]:
            value = value.times_plus(square, coefficient)
        halves.append(value)
    return halves[1].times_plus(x, halves[0])


def _power_of_two(exponent: Value) -> Value:
    return ((exponent + 1023) << 52).bits(DOUBLE)


def _at_most(x: Value, limit: float) -> Value:
    return (x > limit).choose(limit, x)  # a NaN stays


def _reduced(x: Value) -> tuple[Value, Value, Value]:
    """p, a and b with e^x = (1 + p)·2^a·2^b. Two powers reach the subnormals and infinity."""
    x = (x < -750).choose(-750, _at_most(x, 750))
    shifted = x.times_plus(1 / log(2), _ROUNDER)
    k, whole = shifted - _ROUNDER, shifted.bits(LONG) - _ROUNDER_BITS
    r = k.times_plus(-_LN2_LOW, k.times_plus(-_LN2_HIGH, x))
    half = whole >> 1
    return (r * r).times_plus(polynomial(r, _EXP), r), half, whole - half


def exp(x: Value, doublings: int = 0) -> Value:
    p, a, b = _reduced(x)
    scale = _power_of_two(a)
    return p.times_plus(scale, scale) * _power_of_two(b + doublings)


def expm1(x: Value) -> Value:
    p, a, b = _reduced(x)
    scale = _power_of_two(a)
    return p.times_plus(scale, scale - _power_of_two(-b)) * _power_of_two(b)


def _log_near_one(f: Value, k: Value, correction: Value | float = 0.0) -> Value:
    """log((1 + f)·2^k), for 1 + f between √½ and √2."""
    s = f / (2 + f)
    z, half_square = s * s, 0.5 * f * f
    small = s.times_plus(z.times_plus(polynomial(z, _LOG), half_square), k.times_plus(_LN2_LOW, correction))
    return k.times_plus(_LN2_HIGH, f - (half_square - small))


def ln(x: Value, correction: Value | float = 0.0) -> Value:
    is_subnormal = x < 2.0**-1022
    bits = is_subnormal.choose(x * 2.0**54, x).bits(LONG)
    whole = (bits - _ROOT_HALF_BITS) >> 52
    k = (whole + _ROUNDER_BITS).bits(DOUBLE) - is_subnormal.choose(x.like(_ROUNDER + 54), _ROUNDER)
    value = _log_near_one((bits - (whole << 52)).bits(DOUBLE) - 1, k, correction)
    edge = x.compare("==", 0).choose(-inf, (x < 0).choose(nan, x))
    return ((x > 0) & (x < inf)).choose(value, edge)


def log1p(x: Value) -> Value:
    rounded = 1 + x
    return ln(rounded, (x - (rounded - 1)) / rounded)


def sigmoid(x: Value) -> Value:
    decay = exp(-abs(x))
    share = 1 / (1 + decay)
    return (x < 0).choose(decay * share, share)


def _log1p_of_decay(x: Value) -> Value:
    decay = exp(-abs(x))
    is_large = decay > sqrt(2) - 1
    return _log_near_one(is_large.choose(0.5 * (decay - 1), decay), is_large.choose(x.like(1), 0))


def softplus(x: Value) -> Value:
    return (x > 0).choose(x, 0) + _log1p_of_decay(x)


def logaddexp(a: Value, b: Value) -> Value:
    gap = a.compare("==", b).choose(0, a - b)  # equal infinities have no difference
    return (a > b).choose(a, b) + _log1p_of_decay(gap)


def tanh(x: Value) -> Value:
    less_one = expm1(-abs(2 * x))
    return (less_one / (2 + less_one)).intrinsic("copysign", x)


def sech_squared(x: Value) -> Value:
    decay = exp(-abs(2 * x))
    share = 1 / (1 + decay)
    return 4 * decay * share * share


def cosh(x: Value) -> Value:
    half = exp(abs(x), -1)
    return half + 0.25 / half


def sinh(x: Value) -> Value:
    less_one = expm1(abs(x))
    value = 0.5 * (less_one + less_one / (less_one + 1))
    return (abs(x) > 40).choose(exp(abs(x), -1), value).intrinsic("copysign", x)


def erfc(x: Value) -> Value:
    size = _at_most(abs(x), 28)
    scaled = (1 + polynomial((size - 4) / (size + 4), _ERFC)) / size.times_plus(2, 1)
    square = size * size
    lost = (-size).intrinsic("fma", size, square)  # what rounding added to the square
    tail = scaled.times_plus(lost, scaled) * exp(-square)
    return (x < 0).choose(2 - tail, tail)


def erf(x: Value) -> Value:
    far = (1 - erfc(abs(x))).intrinsic("copysign", x)
    return (abs(x) < 0.6).choose(x * polynomial(x * x, _ERF), far)


def _wave(x: Value, quarters: int, name: str) -> Value:
    """sin(x + quarters·π/2). Three doubles of π/2 do not reduce a huge x, so the C library does."""
    shifted = x.times_plus(2 / pi, _ROUNDER)
    k, quadrant, r = shifted - _ROUNDER, shifted.bits(LONG) + quarters, x
    for part in _HALF_PI:
        r = k.intrinsic("fma", -part, r)
    z = r * r
    sine, cosine = (r * z).times_plus(polynomial(z, _SIN), r), z.times_plus(polynomial(z, _COS), 1)
    value = ((quadrant & 1) > 0).choose(cosine, sine)
    value = ((quadrant & 2) > 0).choose(-value, value)
    builder, is_huge = x.builder, abs(x) > 1e8
    before = builder.block
    with builder.if_then(is_huge.across("or").raw, likely=False):
        exact, inside = is_huge.choose(x.by_lane(name), value), builder.block
    merged = builder.phi(x.type)
    merged.add_incoming(value.raw, before)
    merged.add_incoming(exact.raw, inside)
    return x.new(merged)


def mod(a: Value, b: Value) -> Value:
    rest = a.by_lane("fmod", b)
    return (((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))).choose(rest + b, rest).intrinsic("copysign", b)


def _from_c(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.by_lane(name, *others)


def _from_llvm(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.intrinsic(name, *others)


# By their names in the catalogue. These round exactly in any precision.
EXACT: dict[str, Callable[..., Value]] = {
    **{name: _from_llvm(name) for name in ("sqrt", "floor", "ceil")},
    "round": _from_llvm("rint"),
    "abs": _from_llvm("fabs"),
    "max": _from_llvm("maximum"),
    "min": _from_llvm("minimum"),
    "sign": lambda x: (x > 0).choose(1, (x < 0).choose(-1, x)),
}
IN_DOUBLE: dict[str, Callable[..., Value]] = {
    **{f.__name__: f for f in (exp, expm1, ln, log1p, sigmoid, softplus, logaddexp, mod)},
    **{f.__name__: f for f in (tanh, sech_squared, cosh, sinh, erf, erfc)},
    **{name: _from_c(name) for name in ("tan", "asin", "acos", "atan", "asinh", "acosh", "atanh")},
    **{name: _from_c(name) for name in ("log2", "log10", "cbrt", "pow")},
    "sin": lambda x: _wave(x, 0, "sin"),
    "cos": lambda x: _wave(x, 1, "cos"),
}
