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


def unchecked(name, dtype="float64"):
    function = cr.Model.parse(f"input x[n]\nparam w\noutput y = {name}(x)").compile("numba", dtype=dtype)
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


@pytest.mark.parametrize("name", EXACT)
def test_single_precision_is_within_5_of_its_own_ulp(name):
    random = np.random.default_rng(0)
    edges = [0, 1e-45, 1e-40, 1.2e-38, 1, 9.1, 10.1, 11.5, 87.3, 88.7, 88.8, 89.4, 89.5, 103, 104.5, 3e38]
    sizes = [
        *edges,
        *10 ** random.uniform(-45, 3, 5000),
        *random.uniform(0, 3, 20000),
        *random.uniform(0, 20, 5000),
    ]
    x = np.float32([*sizes, *np.negative(sizes), np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        got, exact = unchecked(name, "float32")(x), unchecked(name)(np.float64(x))
        rounded = np.float32(exact)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
    assert (abs(got[is_finite] - exact[is_finite]) / np.spacing(abs(rounded[is_finite]))).max() <= 5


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


RECURRENCES = {
    "rows": "param X[T,B,m], W[m,m]\nH[-1] = 0\nH[t] = tanh(H[t-1] @ W + X[t])\nloss L = sum(H^2)",
    "columns": "param X[T,m,B], W[m,m]\nH[-1] = 0\nH[t] = tanh(W @ H[t-1] + X[t])\nloss L = sum(H^2)",
    "a vector": "param X[T,m], W[m,m]\nH[T] = 0\nH[t] = softmax(W @ H[t+1] + X[t])\nloss L = sum(H^2)",
    "layers": "param X[B,m], W[T,m,m]\nH[-1] = X\nH[t] = sin(H[t-1] @ W[t].T)\nloss L = sum(H[T-1]^2)",
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", RECURRENCES)
def test_compiled_steps_agree_with_numpy_past_the_edges_of_a_tile(name, dtype):
    model, random = cr.Model.parse(RECURRENCES[name]), np.random.default_rng(0)
    plain, fused = model.compile(), model.compile("numba", dtype=dtype)
    for sizes in ({"T": 1, "B": 1, "m": 2}, {"T": 4, "B": 7, "m": 70}, {"T": 2, "B": 100, "m": 300}):
        shapes = {v.key: [sizes[size.name] for size in v.shape] for v in plain.program.arguments}
        values = {key: random.normal(size=shape) / sizes["m"] ** 0.5 for key, shape in shapes.items()}
        (value, grads), (expected, gradients) = fused(**values), plain(**values)
        allowed = 1e-12 if dtype == "float64" else 1e-4
        assert value == pytest.approx(expected, rel=allowed)
        for key, gradient in gradients.items():
            np.testing.assert_allclose(grads[key], gradient, rtol=0, atol=allowed * abs(gradient).max())
