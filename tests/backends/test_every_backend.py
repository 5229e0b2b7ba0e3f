"""The same tests for NumPy, numba, PyTorch and JAX."""

from functools import cache

import mpmath
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from oracles import assert_matches_finite_differences, random_values
from strategies import seeded, tensor_models

import chainrule as cr
from chainrule.ir.functions import CATALOGUE

SIZES = {"n": 19, "d": 5, "m": 12, "r": 3, "k": 4, "K": 3, "h": 9, "v": 7, "H": 2, "f": 6}
MODELS = {
    "pooled convolution": """param x[m,m], w[r,r]
        z[i:m-r+1,j:m-r+1] = sum(w[a,b]*x[i+a,j+b], a, b)
        p[i:(m-r+1)/2,j:(m-r+1)/2] = max(z[2*i+a,2*j+b], a:2, b:2)
        loss L = sum(p^2)""",
    "padding and channels": """param x[m,d], w[3,d,k]
        output z[i:m,o] = sum(where(i + a >= 1, where(i + a <= m, x[i+a-1,c], 0), 0)*w[a,c,o], a, c)""",
    "shifts and positions": """param x[n]
        input t[n] in K
        size K = 3
        u[i:n-1] = (x[i+1] - x[i])^2*i/n
        loss L = sum(u) + x[0]^3 + sum(x[i]*t[i], i) + logsumexp(x) + min(x)""",
    "unnamed scores": """param Q[n,d], K[m,d], V[m,h]
        P = softmax(Q @ K.T/sqrt(d))
        loss L = mean((P @ V)^2)""",
    "matrices": """param A[d,d], x[d]
        S = A @ A.T + eye(d)
        loss L = log(det(S)) + x @ inv(S) @ x + tr(A)""",
    "odd names": "param lambda[d], torch[d], saved, like\nloss value = sum(lambda*torch)*saved + like^2",
}


@cache
def model_named(name):
    return cr.Model.parse(MODELS[name]) if name in MODELS else cr.Model.load(name)


def assert_agrees(function, model, values):
    before = {name: np.copy(value) for name, value in values.items()}
    value, grads = function(**values)
    expected, gradients = model.compile()(**values)
    np.testing.assert_allclose(value, expected, rtol=1e-10, atol=1e-12, strict=True)
    assert set(grads) == set(gradients)
    for name, gradient in gradients.items():
        np.testing.assert_allclose(grads[name], gradient, rtol=1e-9, atol=1e-11, err_msg=name, strict=True)
    assert all(np.array_equal(values[name], before[name]) for name in values)


@pytest.mark.parametrize("name", ["transformer", "conv1d", "layernorm", *MODELS])
def test_models_match_finite_differences(build, name):
    model = model_named(name)
    values = random_values(model, SIZES)
    assert_matches_finite_differences(model, values)
    assert_agrees(build(model), model, values)


@settings(seeded(5), phases=[Phase.generate])
@given(tensor_models())
def test_random_tensor_models(build, text):
    model = cr.Model.parse(text)
    values = random_values(model, SIZES)
    assert_matches_finite_differences(model, values)
    assert_agrees(build(model), model, values)


def test_scalar_models_broadcast(build):
    model = model_named("neuron")
    function = build(model)
    assert_agrees(function, model, {})
    assert_agrees(function, model, {"x1": np.linspace(-2, 2, 11), "w2": np.array([[0.5], [-1.0]])})


@cache
def whole_catalogue():
    """One model that calls every function on a row of its own, and points inside each one's domain."""
    spots = np.array([-31.0, -2.3, -1.2, -0.7, -1e-9, 1e-9, 0.3, 0.9, 1.4, 2.5, 29.5])
    lines, values = [], {}
    for number, (name, record) in enumerate(CATALOGUE.items()):
        x = f"x{number}"
        arguments = f"2, {x}" if name == "polygamma" else ", ".join([x, "1.7", "0.8"][: record.arity])
        lines.append(f"{name}({arguments})")
        inside = [spot for spot in spots if _has_slope(lines[-1], x, spot)]
        values[x] = np.resize(inside if name not in ("factorial", "polygamma") else spots[6:10], len(spots))
    declared = ", ".join(f"{x}[n]" for x in values)
    terms = [
        f"where(j == {row}, {line.replace(x, x + '[i]')}, 0)"
        for row, (line, x) in enumerate(zip(lines, values, strict=True))
    ]
    model = cr.Model.parse(f"param {declared}\noutput y[j:{len(lines)},i:n] = {' + '.join(terms)}")
    exact = [
        [cr.evaluate(line, {x: spot}) for spot in values[x]] for line, x in zip(lines, values, strict=True)
    ]
    slopes = {
        x: [cr.diff(line, x).at({x: spot}) for spot in values[x]]
        for line, x in zip(lines, values, strict=True)
    }
    return model, values | {"dy": np.ones((len(lines), len(spots)))}, exact, slopes


def _has_slope(formula, x, spot):
    try:
        cr.diff(formula, x).at({x: spot})
    except cr.ChainruleError:
        return False
    return True


def test_the_whole_catalogue_against_high_precision(build):
    model, values, exact, slopes = whole_catalogue()
    value, grads = build(model)(**values)
    for name, x, got, expected in zip(CATALOGUE, slopes, value, exact, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-300, err_msg=name)
        np.testing.assert_allclose(grads[x], slopes[x], rtol=1e-11, atol=1e-300, err_msg=name)


def test_cross_entropy_at_extreme_logits(build):
    model = cr.Model.parse("input t[n] in K\nparam Z[n,K]\nP = softmax(Z)\nloss L = -sum(log(P[i,t[i]]), i)")
    function = build(model)
    value, grads = function(Z=np.array([[3000.0, -3000, 0], [-3000, 3000, 3000]]), t=np.array([1, 2]))
    assert value == pytest.approx(6000 + np.log(2), rel=1e-15)
    assert grads["Z"].tolist() == [[1, -1, 0], [0, 0.5, -0.5]]
    tiny, _ = function(Z=np.array([[50.0, 0, 0], [0, 50, 0]]), t=np.array([0, 1]))
    assert tiny == pytest.approx(4 * np.exp(-50), rel=1e-14, abs=0)


def test_the_logistic_loss_keeps_its_digits(build):
    model = cr.Model.parse("input y\nparam z\np = 1/(1 + exp(-z))\nloss L = -(y*log(p) + (1 - y)*log(1 - p))")
    z = np.array([-3000.0, -700, -40, -1, 0, 1, 40, 700, 3000])
    value, grads = build(model)(z=z, y=np.ones(len(z)))
    np.testing.assert_allclose(value, [float(mpmath.log1p(mpmath.exp(-spot))) for spot in z], rtol=1e-14)
    np.testing.assert_allclose(grads["z"], [float(-1 / (1 + mpmath.exp(spot))) for spot in z], rtol=1e-14)


def test_kinks_ties_and_branches_not_taken(build):
    model = cr.Model.parse(
        "param a[n], b[n], c[n]\nloss L = sum(relu(a) + abs(a)) + max(b) + sum(where(c > 0, sqrt(c), 0))"
    )
    _, grads = build(model)(a=np.array([-1.0, 0, 2]), b=np.array([3.0, 1, 3]), c=np.array([-1.0, 0, 4]))
    assert [gradient.tolist() for gradient in grads.values()] == [[-1, 0, 2], [0.5, 0, 0.5], [0, 0, 0.25]]


def test_a_nan_in_the_data_is_passed_on(build):
    model = cr.Model.parse("param x[n]\noutput y = relu(x) + max(x) - logsumexp(x)")
    x = np.arange(20.0)
    x[11] = np.nan
    assert np.isnan(build(model)(x=x, dy=np.ones(20))[0]).all()


def test_a_wrong_shape_is_refused_by_name(build):
    with pytest.raises((cr.ChainruleError, ValueError), match=r"g must be of shape \[d = 3\]"):
        build(model_named("layernorm"))(X=np.ones((2, 3)), g=np.ones(4), b=np.ones(3), dY=np.ones((2, 3)))
