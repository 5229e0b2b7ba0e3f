"""Numbers where the naive formula fails, against mpmath at 700 digits."""

from collections import Counter

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from strategies import seeded, wild_formulas

import chainrule as cr
from chainrule.printing.text import to_text

mp = mpmath.MPContext()
mp.dps = 700


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log(1 + mp.exp(x))


EXTREMES = {
    "sigmoid(x)": logistic,
    "1/(1 + e^-x)": logistic,
    "e^x/(1 + e^x)": logistic,
    "(1 + exp(-x))^-1": logistic,
    "1 - 1/(1 + exp(-x))": lambda x: 1 - logistic(x),
    "exp(-x)/(1 + exp(-x))^2": lambda x: logistic(x) * (1 - logistic(x)),
    "3/(1 + 2exp(-x))": lambda x: 3 / (1 + 2 * mp.exp(-x)),
    "x/(1 + exp(-x))": lambda x: x * logistic(x),
    "silu(x)": lambda x: x * logistic(x),
    "softplus(x)": softplus,
    "ln(1 + e^x)": softplus,
    "log(exp(2x) + 1)/2": lambda x: softplus(2 * x) / 2,
    "log2(1 + exp(-x))": lambda x: softplus(-x) / mp.log(2),
    "log(sigmoid(x))": lambda x: -softplus(-x),
    "log(1 - sigmoid(x))": lambda x: -softplus(x),
    "-log(e^x/(e^x + 1))": lambda x: softplus(-x),
    "-0.3*log(sigmoid(x)) - 0.7*log(1 - sigmoid(x))": lambda x: (3 * softplus(-x) + 7 * softplus(x)) / 10,
    "tanh(x)": mp.tanh,
    "(e^x - e^-x)/(e^x + e^-x)": mp.tanh,
    "(exp(2x) - 1)/(exp(2x) + 1)": mp.tanh,
    "(1 - exp(-2x))/(1 + exp(-2x))": mp.tanh,
    "2/(1 + exp(-2x)) - 1": mp.tanh,
    "sinh(x)/cosh(x)": mp.tanh,
    "1 - tanh(x)^2": lambda x: mp.sech(x) ** 2,
    "log(cosh(x))": lambda x: mp.log(mp.cosh(x)),
    "log(e^x + e^-x)": lambda x: mp.log(2 * mp.cosh(x)),
    "log(exp(x) + exp(2x) + exp(3))": lambda x: mp.log(mp.exp(x) + mp.exp(2 * x) + mp.exp(3)),
    "exp(x)/(exp(x) + exp(1) + exp(-x))": lambda x: mp.exp(x) / (2 * mp.cosh(x) + mp.e),
    "-log(exp(x)/(exp(x) + exp(1) + exp(2)))": lambda x: mp.log(mp.exp(x) + mp.e + mp.exp(2)) - x,
    "x*tanh(log(1 + exp(x)))": lambda x: x * mp.tanh(softplus(x)),
    "0.5x(1 + erf(x/sqrt(2)))": lambda x: x * mp.ncdf(x),
    "0.5x(1 + tanh(x/2))": lambda x: x * logistic(x),
    "elu(x)": lambda x: x if x > 0 else mp.exp(x) - 1,
    "where(x > 0, x, exp(x) - 1)": lambda x: x if x > 0 else mp.exp(x) - 1,
    "log(exp(x) + 1) - x": lambda x: softplus(-x),
}
POINTS = [-1000, -40, -0.5, 2, 40, 1000]


@pytest.mark.parametrize("formula", EXTREMES)
def test_extremes(formula):
    f, h = EXTREMES[formula], mp.mpf(10) ** -250
    values = [float(f(mp.mpf(x))) for x in POINTS]
    slopes = [float((f(x + h) - f(x - h)) / (2 * h)) for x in POINTS]
    derivative, at = cr.diff(formula, "x"), np.array(POINTS, float)
    close = {"rtol": 1e-9, "atol": 1e-300}
    np.testing.assert_allclose([cr.evaluate(formula, {"x": x}) for x in POINTS], values, **close)
    np.testing.assert_allclose([derivative.at({"x": x}) for x in POINTS], slopes, **close)
    np.testing.assert_allclose(cr.evaluate(formula, {"x": at}), values, **close)
    np.testing.assert_allclose(derivative.at({"x": at}), slopes, **close)
    # Generated code has no high precision to fall back on, so a difference of near equals may round to 0.
    close["atol"] = 1e-16
    np.testing.assert_allclose(derivative.lambdify()(at), slopes, **close)
    value, grads = cr.Model.parse(f"param x\nloss L = {formula}").compile()(x=at)
    np.testing.assert_allclose(value, values, **close)
    np.testing.assert_allclose(grads["x"], slopes, **close)


@pytest.mark.parametrize(
    ("formula", "wrt", "at", "expected"),
    [
        ("relu(x)", "x", 0, 0),
        ("max(x, 2x)", "x", 0, 1.5),
        ("max(0, x) - max(0, -x)", "x", 0, 1),
        ("max(0, x) + min(0, x)", "x", 0, 1),
        ("x*abs(x)", "x", 0, 0),
        ("abs(x)^1.5", "x", 0, 0),
        ("abs(x)^2", "xx", 0, 2),
        ("sqrt(x^4)", "x", 0, 0),
        ("cbrt(x^3)", "x", 0, 1),
        ("x^x", "x", 1, 1),
        ("sqrt(max(0, x))", "x", -1, 0),
        ("where(x == 0, 1, sin(x)/x)", "xx", 0, -1 / 3),
        ("where(x == 1, 1, x^2)", "x", 1, 2),
        ("where(x > 0, x, 0) - where(x < 0, -x, 0)", "x", 0, 1),
        ("floor(x) + mod(x, 1)", "x", 2, 1),
        ("x^(1/3)", "x", -8, 1 / 12),
        ("0.1x + 0.2x - 0.3x", "x", 5, 0),
    ],
)
def test_kinks_and_removable_points(formula, wrt, at, expected):
    assert cr.diff(formula, *wrt).at({"x": at}) == pytest.approx(expected, rel=1e-14, abs=0)


@pytest.mark.parametrize(
    ("formula", "at", "expected"),
    [
        ("(1 - sigmoid(x))*exp(x)", 300, 1),
        ("(1 - sigmoid(x))*exp(x) + 1", 5000, 2),
        ("(1 - sigmoid(x))*exp(x)", 1e6, 1),
        ("log(1 - sigmoid(x))", 1e6, -1e6),
        ("(1 + x)^(1/x)", 1e-300, np.e),
        ("sqrt(x + 1) - sqrt(x)", 1e40, 5e-21),
        ("sin(pi*x)", 1, 0),
        ("sqrt(x)^2 - x", 2, 0),
        ("floor(log(x, 10))", 1000, 3),
        ("floor(sqrt(x)^2)", 3, 3),
        ("sign(sin(pi*x))", 1, 0),
        ("where(sqrt(x)^2 == x, 1, 0)", 2, 1),
        ("acos(cos(x)^2 + sin(x)^2)", 1, 0),
        ("sqrt(cos(pi*x/2))", 1, 0),
        ("log(x!)", 1000, 5912.128178488163),
        ("x^x/(x - 1)^(x - 1)", 500, 500**500 / 499**499),
    ],
)
def test_one_point_is_right_to_the_last_digit(formula, at, expected):
    assert cr.evaluate(formula, {"x": at}) == pytest.approx(expected, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("formula", "at", "part"),
    [
        ("x/x", 0, "x/x"),
        ("1 + log(x)", -2, "log(x)"),
        ("sqrt(x)^2", -1, "sqrt(x)"),
        ("0*asin(x)", 2, "asin(x)"),
        ("x^0.5", -4, "x^0.5"),
        ("1/(1/x)", 0, "1/x"),
        ("exp(log(x))", 0, "log(x)"),
        ("x!", -1, "x!"),
    ],
)
def test_outside_the_domain(formula, at, part):
    for value in (at, [0.5, at]):
        for ask in (lambda v: cr.evaluate(formula, {"x": v}), lambda v: cr.diff(formula, "x").at({"x": v})):
            with pytest.raises(cr.ChainruleError) as caught:
                ask(value)
            place = caught.value.place
            assert place.text[place.start : place.end] == part


@pytest.mark.parametrize("formula", ["tan(pi*x/2)", "1/sin(pi*x)", "log(cos(pi*x/2))", "exp(1000x)"])
def test_poles_are_not_large_numbers(formula):
    with pytest.raises(cr.ChainruleError):
        cr.evaluate(formula, {"x": 1})


def test_arrays():
    whole = np.array([2**40, -3])
    assert cr.evaluate("x^2 + y", {"x": whole, "y": [[0], [1]], "unused": 1}).tolist() == [
        [2.0**80, 9],
        [2.0**80, 10],
    ]
    assert whole.tolist() == [2**40, -3]
    assert cr.diff("3x", "x").at({"x": [1, 2]}).tolist() == [3, 3]
    assert cr.diff("3x", "x").lambdify()(np.zeros(2)).tolist() == [3, 3]
    assert cr.diff("a*x^2 + b", "x").lambdify()(a=2, x=3) == 12
    assert cr.evaluate("x^(1/3) + x^0.4", {"x": [-1.0]}).tolist() == [0]
    assert cr.diff("sqrt(max(0, x))", "x").lambdify()(np.array([-1.0, 4.0])).tolist() == [0, 0.25]
    assert cr.evaluate("x^n", {"x": [-8.0], "n": 0.2})[0] == pytest.approx(-(8**0.2))


def test_a_branch_not_taken_brings_no_nan_into_a_model():
    model = cr.Model.parse("param x, w\ns = sqrt(x)\nt = w*log(s)\nloss L = where(x > 0, t, w*x)")
    value, grads = model.compile()(x=np.array([-1.0, 0.0, 1.0]), w=2.0)
    assert (value.tolist(), grads["x"].tolist(), grads["w"].tolist()) == ([-2, 0, 0], [2, 2, 1], [-1, 0, 0])


def test_arrays_agree_with_single_points():
    tally = Counter()

    @seeded(80)
    @given(wild_formulas)
    def check(e):
        derivative = cr.diff(to_text(e), "x")
        for x, y in ((0.37, 1.3), (-1.21, -0.4)):
            try:
                expected = derivative.at({"x": x, "y": y})
            except cr.ChainruleError:
                tally["refused"] += 1
                continue
            tally["compared"] += 1
            found = np.ravel(derivative.at({"x": [x], "y": [y]}))[0]
            assert found == pytest.approx(expected, rel=1e-8, abs=1e-11)

    check()
    assert tally["compared"] >= max(80, tally["refused"]), tally


def test_tanh_gelu_keeps_its_tail():
    slope = cr.Model.parse("param x\noutput y = 0.5*x*(1 + tanh(x/2))").compile()(x=-40.0)[1]["x"]
    assert slope == pytest.approx(-39 * np.exp(-40), rel=1e-12, abs=0)


def test_a_value_such_as_pi_is_exact():
    assert cr.diff("sin(x)", "x").at({"x": "pi/2"}) == 0
    assert cr.evaluate("(-8)^n", {"n": "1/3"}) == -2
    assert cr.diff("max(0, sin x) + min(0, sin x)", "x").at({"x": sp.pi}) == -1


def test_a_short_array_keeps_digits_that_cancel():
    assert cr.evaluate("x - sin(x)", {"x": [1e-9, 1.0]})[0] == pytest.approx(1e-27 / 6, rel=1e-14, abs=0)


def test_a_matrix_beside_a_vector_multiplies_it():
    values = {"W": [[1, 2], [3, 4]], "x": [1, 1]}
    assert cr.evaluate("W x", values, given="W[n,d], x[d]").tolist() == [3, 7]
    assert cr.evaluate("W x", values).tolist() == [3, 7]
    with pytest.raises(cr.ChainruleError, match="W @ V or W"):
        cr.evaluate("W V", {"W": values["W"], "V": values["W"]})
