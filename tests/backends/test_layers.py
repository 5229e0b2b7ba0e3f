"""The torch and jax targets inside those libraries' own models, under their own gradient checks."""

import numpy as np
import pytest
from oracles import random_values

import chainrule as cr

SIZES = {"n": 3, "d": 4, "m": 6, "r": 3, "k": 2, "h": 5, "v": 5, "H": 2, "f": 3, "T": 4}
LABELLED = cr.Model.parse("input t[n] in K\nparam Z[n,K]\nP = softmax(Z)\nloss L = -mean(log(P[i,t[i]]), i)")
OPEN_SIZE = cr.Model.parse("input t[n] in p\nparam x[n]\noutput y[i:n,j:p] = sin(x[i]*(j + 1))")


def arguments_of(model):
    values = random_values(model, SIZES)
    return [values[variable.key] for variable in model._system.arguments]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    return jax


@pytest.mark.parametrize("name", ["layernorm", "attention", "conv1d", "logistic", "neuron", "transformer"])
def test_gradcheck_of_torch(torch, module_of, name):
    model = cr.Model.load(name)
    tensors = [
        torch.tensor(a, requires_grad=a.dtype.kind == "f") for a in map(np.asarray, arguments_of(model))
    ]
    assert torch.autograd.gradcheck(module_of(model, "torch")["layer"], tensors, fast_mode=True)


@pytest.mark.parametrize("name", ["layernorm", "attention", "neuron", "rnn", "conv1d"])
def test_check_grads_of_jax(jax, module_of, name):
    from jax.test_util import check_grads

    model = cr.Model.load(name)
    check_grads(jax.jit(module_of(model, "jax")["layer"]), arguments_of(model), order=2, modes=["fwd", "rev"])


def test_a_layer_takes_the_place_of_torchs_own_in_float32(torch, module_of):
    layer = module_of(cr.Model.load("layernorm"), "torch")["layer"]
    torch.manual_seed(0)
    first, norm, x = torch.nn.Linear(3, 5), torch.nn.LayerNorm(5), torch.randn(4, 3)
    params = [*first.parameters(), *norm.parameters()]
    ours = torch.autograd.grad(layer(first(x), norm.weight, norm.bias).sin().sum(), params)
    torch.testing.assert_close(ours, torch.autograd.grad(norm(first(x)).sin().sum(), params))


def test_a_torch_layer_stays_on_its_device(torch, module_of):
    text = (
        "param Q[n,d]\nS[i,j] = where(j <= i, sum(Q[i,c]*Q[j,c], c), -inf)\noutput O = relu(softmax(S) @ Q)"
    )
    Q = torch.empty(4, 3, device="meta", dtype=torch.bfloat16, requires_grad=True)
    module_of(cr.Model.parse(text), "torch")["layer"](Q).sum().backward()
    assert (Q.grad.device.type, Q.grad.dtype, Q.grad.shape) == ("meta", torch.bfloat16, (4, 3))


def test_an_activation_broadcasts_against_its_parameter(torch, jax, module_of):
    model = cr.Model.parse("input x\nparam beta\noutput y = x*sigmoid(beta*x)")
    x, beta = np.linspace(-2, 2, 6).reshape(2, 3), np.array([0.5, 1, 2])
    tensors = [torch.tensor(a, requires_grad=True) for a in (x, beta)]
    assert torch.autograd.gradcheck(module_of(model, "torch")["layer"], tensors)
    layer = module_of(model, "jax")["layer"]
    ours = jax.vmap(jax.grad(lambda x, b: layer(x, b).sum(), 1), (0, None))(x, beta)
    np.testing.assert_allclose(ours, x**2 / (4 * np.cosh(beta * x / 2) ** 2))


def test_a_size_that_no_argument_fixes_is_an_argument(torch, jax, module_of):
    x, expected = np.array([0.3, 0.9]), [np.cos(v) + 2 * np.cos(2 * v) for v in (0.3, 0.9)]
    layer = module_of(OPEN_SIZE, "jax")["layer"]
    np.testing.assert_allclose(jax.grad(lambda x: layer([0, 1], x, 2).sum())(x), expected)
    tensor = torch.tensor(x, requires_grad=True)
    module_of(OPEN_SIZE, "torch")["layer"]([0, 1], tensor, 2).sum().backward()
    np.testing.assert_allclose(tensor.grad, expected)


def test_labels_out_of_range_never_wrap(torch, jax, module_of):
    t, Z = np.array([0, -1]), np.ones((2, 3))
    for target in ("torch", "jax"):
        layer = module_of(LABELLED, target)["layer"]
        with pytest.raises(ValueError, match="t must hold whole numbers from 0 to 2"):
            layer(t, Z)
    value, gradient = jax.jit(jax.value_and_grad(layer, 1))(t, Z)
    assert np.isnan(value) and np.isnan(gradient).all()


def test_a_jax_layer_keeps_low_precision_and_takes_leading_axes(jax, module_of):
    layer = module_of(cr.Model.load("layernorm"), "jax")["layer"]
    X, g = 300 * np.random.default_rng(0).normal(size=(2, 3, 64)).astype(np.float16), np.ones(64, np.float16)
    found, wide = layer(X, g, 0 * g), X.astype(float)
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, (wide - wide.mean(-1)[..., None]) / wide.std(-1)[..., None], atol=2e-3)
    scaled = module_of(cr.Model.parse("param x[n], a\noutput y = a*x"), "jax")["layer"]
    assert scaled(np.ones(2, np.float32), np.float64(2)).dtype == np.float32


def test_jax_differentiates_twice_through_labels_and_stop(jax, module_of):
    t, Z = np.array([0, 2]), np.arange(6.0).reshape(2, 3) ** 0.5
    wanted = jax.hessian(lambda Z: -jax.nn.log_softmax(Z)[np.arange(2), t].mean())(Z)
    np.testing.assert_allclose(jax.hessian(module_of(LABELLED, "jax")["layer"], 1)(t, Z), wanted, atol=1e-14)
    layer = module_of(cr.Model.parse("param w\nloss L = (w + stop(round(w) - w))^3"), "jax")["layer"]
    assert jax.grad(jax.grad(layer))(2.3) == pytest.approx(12)
