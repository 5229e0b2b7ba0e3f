"""Losses at saturated values, however they are spelled, against mpmath."""

import random

import mpmath
import numpy as np
import pytest
from spellings import in_stages

import chainrule as cr

mp = mpmath.MPContext()
mp.dps = 1200
ORACLE = {"sigmoid": lambda z: 1 / (1 + mp.exp(-z)), "normal_cdf": mp.ncdf}
ORACLE |= {name: getattr(mp, name) for name in ("exp", "log", "tanh", "erf", "erfc", "sqrt")}

LOGISTIC = ["sigmoid(z)", "1/(1 + exp(-z))", "exp(z)/(1 + exp(z))", "(1 + tanh(z/2))/2", "1 - 1/(1 + exp(z))",
            "exp(z/2)/(exp(z/2) + exp(-z/2))"]  # fmt: skip
NORMAL = ["normal_cdf(z)", "(1 + erf(z/sqrt(2)))/2", "erfc(-z/sqrt(2))/2"]
LOSSES = [
    "-(y*log(P) + (1 - y)*log(1 - P))",
    "-log(P^y*(1 - P)^(1 - y))",
    "-log(y*P + (1 - y)*(1 - P))",
    "-y*(1 - P)^2*log(P) - (1 - y)*P^2*log(1 - P)",
    "-(1 - P)^0.5*log(P)",
    "(P - y)^2",
    "P*log(P) + (1 - P)*log(1 - P)",
    "log(P/(1 - P))",
    "(sqrt(P) - y)^2",
]


def exact(formula, z, y):
    def at(z):
        return eval(formula.replace("^", "**"), ORACLE | {"z": z, "y": mp.mpf(y)})

    step = mp.mpf(10) ** -300
    return float(at(mp.mpf(z))), float((at(z + step) - at(z - step)) / (2 * step))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("probability", LOGISTIC + NORMAL)
def test_any_spelling_keeps_its_digits(probability, loss):
    rng, formula = random.Random(probability + loss), loss.replace("P", f"({probability})")
    points = [-800, -40, -9, 0.5, 9, 40, 800] if probability in LOGISTIC else [-39, -9, 0.5, 9, 39]
    z, y = np.repeat(points, 2), np.resize([0.0, 1.0], 2 * len(points))
    values, slopes = np.array([exact(formula, *point) for point in zip(z, y, strict=True)]).T
    for share in (0, 0.4, 1):
        stages, rest = in_stages(formula, rng, share, "zy")
        model = cr.Model.parse("\n".join(["input y", "param z", *stages, f"loss L = {rest}"]))
        for dtype, rtol, atol in (("float64", 1e-9, 1e-15), ("float32", 2e-4, 1e-6)):
            # The code itself, which has no high precision to fall back on.
            value, grads = model.compile(dtype=dtype).function(z=z, y=y)
            np.testing.assert_allclose(value, values, rtol, atol, err_msg=f"{stages} {rest}")
            np.testing.assert_allclose(grads["z"], slopes, rtol, atol, err_msg=f"{stages} {rest}")
