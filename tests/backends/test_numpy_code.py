"""The NumPy module as something to read, its memory, its precisions, and the options that choose them."""

import pickle
import re
import tracemalloc

import numpy as np
import pytest
from oracles import assert_matches_finite_differences, random_values

import chainrule as cr
from chainrule.cli.main import main
from chainrule.numeric import backends

SIZES = {"n": 6, "d": 5, "m": 9, "r": 3, "k": 4, "K": 3, "h": 7, "v": 8, "H": 2, "f": 6}


def passes(model):
    source = model.code()
    return source[source.index("# Forward pass") : source.index("\n\n\ndef ")]


@pytest.mark.parametrize("name", ["transformer", "conv1d", "mlp", "neuron"])
def test_no_loops_long_lines_or_double_signs(name):
    code = [line.partition("  # ")[0] for line in passes(cr.Model.load(name)).splitlines()]
    assert max(map(len, code)) <= 104
    assert not re.search(r"\bfor\b|einsum|np\.eye|\* -|\.T\.T|take\(", "\n".join(code))


def test_a_convolution_is_written_as_one():
    assert "np.convolve(dz, w)" in passes(cr.Model.load("conv1d"))


def test_an_array_that_two_gradients_use_is_computed_once():
    model = cr.Model.parse("input X[n,d]\nparam W[d,h], b[h]\nH = tanh(X @ W + b)\nloss L = sum(H^3)")
    assert passes(model).count("cosh") == 1


def peak_memory(model, sizes):
    values, function = random_values(model, sizes), model.compile()
    tracemalloc.start()
    function(**values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_attention_builds_no_array_of_three_axes():
    model = cr.Model.parse("param Q[n,d], K[n,d]\nP = softmax(Q @ K.T)\nloss L = sum((P @ K)^2)")
    assert peak_memory(model, {"n": 100, "d": 100}) < 8 * 10 * 100**2


def test_arrays_are_freed_before_the_large_gradient_is_made():
    peak = peak_memory(cr.Model.load("mlp"), {"n": 128, "d": 784, "h": 128, "K": 10})
    assert peak < 8 * (784 * 128 + 1.5 * 128 * 128)


@pytest.mark.parametrize(
    ("backend", "name"),
    [
        ("numpy", "transformer"),
        ("numpy", "conv1d"),
        ("numpy", "neuron"),
        ("numba", "mlp"),
        ("numba", "neuron"),
    ],
)
def test_float32_throughout(backend, name):
    pytest.importorskip(backend)
    model = cr.Model.load(name)
    values = random_values(model, SIZES) | ({"x1": np.arange(5.0)} if name == "neuron" else {})
    value, grads = model.compile(backend, dtype=np.float32)(**values)
    expected, gradients = model.compile()(**values)
    for got, wanted in zip([value, *grads.values()], [expected, *gradients.values()], strict=True):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def test_an_overflow_of_float32_is_refused():
    function = cr.Model.parse("param x\nloss L = exp(x)").compile(dtype="float32")
    with pytest.raises(cr.ChainruleError, match="L overflows float32"):
        function(x=100)
    with pytest.raises(cr.ChainruleError, match="x is too large for float32"):
        function(x=1e50)


def test_a_compiled_function_can_be_pickled():
    function = cr.Model.load("neuron").compile()
    assert pickle.loads(pickle.dumps(function))() == function()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.compile("nunba"), "Did you mean numba"),
        (lambda m: m.compile("torch"), r'code\("torch"\)'),
        (lambda m: m.compile(dtype="float16"), "Use float64 or float32"),
        (lambda m: m.compile(dtyp="float32"), "Did you mean dtype"),
        (lambda m: m.code("pytorch"), "Did you mean torch"),
        (lambda m: m.code("jax", dtype="float32"), "Leave dtype out"),
        (lambda m: m.code("jax", wrt="z"), "inside the layer"),
    ],
)
def test_bad_options_are_refused(call, message):
    with pytest.raises(cr.ChainruleError, match=message):
        call(cr.Model.load("neuron"))


def test_a_missing_extra_is_refused_with_its_install_command(monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    with pytest.raises(cr.ChainruleError, match=r'pip install ".\[fast\]"'):
        cr.Model.load("neuron").compile("numba")


def test_the_command_writes_each_target(tmp_path):
    for target, mark in {"numpy": "np.tanh", "torch": "torch.autograd.Function", "jax": "custom_jvp"}.items():
        assert not main(["code", "mlp", "--target", target, "-o", str(tmp_path / "f.py")])
        assert mark in (tmp_path / "f.py").read_text()


def test_a_long_model_of_scalars_takes_its_arguments_as_lists(module_of):
    names = [f"w{k}" for k in range(250)]
    terms = " + ".join(f"{name}*x" for name in names)
    model = cr.Model.parse(
        f"input x\nparam {' = 1, '.join(names)} = 1, keys = 2\nz = {terms} + keys\nloss L = z^2"
    )
    alone = module_of(model, "numpy")["value_and_grad"]
    for function in (model.compile(), alone):
        value, grads = function(x=np.array([0.0, 2.0]), w7=3)
        assert value.tolist() == [4, 506**2]
        assert (grads["w249"].tolist(), grads["keys"].tolist()) == ([0, 2024], [4, 1012])
    with pytest.raises(ValueError, match="unknown names: .'y'"):
        alone(x=1, y=2)


def test_a_product_that_two_gradients_can_share_is_shared():
    model = cr.Model.parse("param X[n,d], g[d], c[d], W[d,f]\nF = tanh((g*X + c) @ W)\nloss L = sum(F^3)")
    assert passes(model).count("W.T") == 1 and "X.T" not in passes(model)


@pytest.mark.filterwarnings("error")
def test_a_huge_gradient_is_no_fault():
    _, grads = cr.Model.parse("input x[n]\nparam w[n]\nloss L = w @ x").compile()(x=[1e300, 1], w=[0, 1])
    assert grads["w"].tolist() == [1e300, 1]


def test_unnamed_scores_are_computed_once_and_large_scatters_add_up():
    model = cr.Model.parse(
        "input t[n] in K\nparam E[K,d], W[d,K]\nH[i,j] = E[t[i],j]\nP = softmax(H @ W)\n"
        "loss L = -mean(log(P[i,t[i]]), i)"
    )
    assert passes(model).count("H @ W") == 1
    assert_matches_finite_differences(model, random_values(model, {"n": 60, "d": 20, "K": 3}))
