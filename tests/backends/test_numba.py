"""What is particular to the fused loops: their polynomials, their threads and their memory."""

from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
from oracles import random_values

import chainrule as cr

pytest.importorskip("numba")

from chainrule.backends.loops import threads  # noqa: E402

EXACT = {
    "exp": mpmath.exp,
    "expm1": mpmath.expm1,
    "ln": mpmath.log,
    "log1p": mpmath.log1p,
    "tanh": mpmath.tanh,
    "sinh": mpmath.sinh,
    "cosh": mpmath.cosh,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "erf": mpmath.erf,
    "erfc": lambda x: mpmath.erfc(min(max(x, -99), 99)),
    "sin": mpmath.sin,
    "cos": mpmath.cos,
}


def unchecked(name):
    function = cr.Model.parse(f"input x[n]\nparam w\noutput y = {name}(x)").compile("numba")
    return lambda x: function.attempt({"x": x, "w": 0.0, "dy": x})[0]


@pytest.mark.parametrize("name", EXACT)
def test_polynomials_are_within_4_ulp_and_right_at_the_edges(name):
    random = np.random.default_rng(0)
    edges = [
        0,
        5e-324,
        1e-310,
        2.3e-308,
        1,
        26.6,
        27.2,
        709.7,
        709.8,
        710.4,
        711,
        745,
        746,
        1e8,
        1e22,
        1.7e308,
    ]
    sizes = [
        *edges,
        *10 ** random.uniform(-320, 3, 150),
        *random.uniform(0, 3, 400),
        *random.uniform(0, 40, 150),
    ]
    x = np.array([*sizes, *np.pi / 2 * random.integers(1, 10**7, 40)])
    x = np.concatenate([x, -x])
    function = unchecked(name)
    with mpmath.workdps(40):
        for spot, got in zip(x.tolist(), function(x).tolist(), strict=True):
            exact = EXACT[name](mpmath.mpf(spot))
            if mpmath.im(exact):
                assert np.isnan(got), spot
            elif np.isinf(float(exact)):
                assert got == float(exact), spot
            else:
                assert abs(got - exact) <= 4 * np.spacing(abs(float(exact))), spot
    special = np.array([np.nan, np.inf, -np.inf])
    plain = cr.Model.parse(f"param x\noutput y = {name}(x)").compile()
    np.testing.assert_array_equal(function(special), plain(x=special)[0])


CLASSIFIER = """input X[n,d], t[n] in K
param W[d,K], b[K], E[K,d]
Z = (X + max(X, n)) @ W + b
P = softmax(Z)
loss L = -mean(log(P[i,t[i]]), i) + sum(E[t[i],j]*X[i,j], i, j) + min(Z)"""


@pytest.fixture(scope="module")
def classifier():
    model = cr.Model.parse(CLASSIFIER)
    return model, model.compile("numba")


def assert_close(got, expected):
    np.testing.assert_allclose(got[0], expected[0], rtol=1e-11)
    for name, gradient in expected[1].items():
        np.testing.assert_allclose(got[1][name], gradient, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("rows", [1, 2, 7, 8, 9, 31, 33, 70])
def test_threads_and_every_remainder_of_a_vector(classifier, rows, monkeypatch):
    model, function = classifier
    values = random_values(model, {"n": rows, "d": 41 - rows // 2, "K": rows % 19 + 1})
    assert_close(function(**values), model.compile()(**values))
    monkeypatch.setattr(threads, "WORK_FOR_A_THREAD", 0.01)
    monkeypatch.setattr(threads, "_WORK_TO_MERGE", 0)
    monkeypatch.setattr(threads, "THREADS", 3)
    assert_close(function(**values), model.compile()(**values))


def test_calls_from_threads_keep_their_own_results(classifier, monkeypatch):
    model, function = classifier
    monkeypatch.setattr(threads, "WORK_FOR_A_THREAD", 0.01)
    monkeypatch.setattr(threads, "_WORK_TO_MERGE", 0)
    cases = [random_values(model, {"n": 500, "d": 9, "K": 4}, seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda values: function(**values), cases))
    plain = model.compile()
    for values, result in zip(cases, results, strict=True):
        assert_close(result, plain(**values))


def test_views_lists_and_read_only_arrays(classifier):
    model, function = classifier
    values = random_values(model, {"n": 6, "d": 3, "K": 4})
    values["X"] = np.asfortranarray(np.repeat(values["X"], 2, axis=0))[::-2]
    values["b"] = np.broadcast_to(0.5, 4)
    values["E"], values["t"] = values["E"].tolist(), values["t"].astype(np.uint8)
    values["W"].flags.writeable = False
    assert_close(function(**values), model.compile()(**values))


def test_faults_are_refused_as_in_numpy(classifier):
    model, function = classifier
    with pytest.raises(cr.ChainruleError, match="t must hold whole numbers from 0 to 3, but has -1"):
        function(**random_values(model, {"n": 2, "d": 3, "K": 4}) | {"t": [0, -1]})
    with pytest.raises(cr.ChainruleError, match="in the equation for y, at entry \\[2\\]"):
        cr.Model.parse("param x\noutput y = log(x)").compile("numba")(x=[1, 2, -3])
    with pytest.raises(cr.ChainruleError, match="equation for dx"):
        cr.Model.parse("param x[n]\nloss L = sum(sqrt(x^2))").compile("numba")(x=[1, 0, 2])
