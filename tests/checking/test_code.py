"""Hand-written backward functions."""

import numpy as np
import pytest

import chainrule as cr


def sound(X, Y, W1, b1, W2, b2):
    H = np.tanh(X @ W1 + b1)
    Z = H @ W2 + b2
    E = np.exp(Z - Z.max(1, keepdims=True))
    dZ = (E / E.sum(1, keepdims=True) - Y) / len(X)
    dA = dZ @ W2.T * (1 - H**2)
    return X.T @ dA, dA.sum(0, keepdims=True), H.T @ dZ, dZ.sum(0)


def lost_n(Y, H, P):
    dZ = P - Y
    dW2 = H.T @ dZ
    return dW2, dZ


def several(X, Y, W2, H, P, n):
    dZ = (P - Y) / n
    return {"W1": X.T @ dZ @ W2.T, "db2": dZ.sum(1), "W2": dZ.T @ H}


def untransposed(X, W2, H, dZ):
    return {"W1": X.T @ (dZ @ W2 * (1 - H**2))}


def unstable(Y, Z):
    return {"b2": (np.exp(Z) / np.exp(Z).sum(1, keepdims=True) - Y).mean(0)}


def kinds(report):
    return [line.mistake and line.mistake.kind for line in report.lines]


def test_a_sound_function_passes():
    report = cr.check(sound, "mlp")
    assert report.all_right and len(report.lines) == 4


def test_the_first_wrong_gradient_is_told_from_those_that_follow():
    report = cr.check(lost_n, "mlp")
    assert [line.verdict for line in report.lines] == ["wrong", "follows"]
    assert report.first_wrong == lost_n.__code__.co_firstlineno + 1 and "1/n" in report.lines[0].message
    assert "No gradient is returned for W1, b1 and b2" in report.summary


def test_mistakes_are_named():
    assert sorted(kinds(cr.check(several, "mlp"))) == ["axis", "inner derivative", "transpose"]


def test_a_transpose_that_equal_sizes_would_hide():
    report = cr.check(untransposed, "mlp")
    assert "ValueError" in report.lines[0].message and kinds(report) == [None, "transpose"]


def test_extreme_values_and_zeros():
    assert kinds(cr.check(unstable, "mlp")) == ["stability"]
    report = cr.check(lambda g, b, Y, dY: {"g": (dY * (Y - b) / g).sum(0)}, "layernorm")
    assert kinds(report) == ["stability"] and "are 0" in report.lines[0].message


def test_either_slope_is_fair_at_a_corner():
    model = cr.Model.parse("param x[n]\nloss L = sum(relu(x))")
    assert cr.check(lambda x: x >= 0, model).all_right
    assert not cr.check(lambda x: x >= 0.5, model).all_right


@pytest.mark.parametrize("name", ["neuron", "mlp", "attention", "layernorm", "conv1d", "logistic"])
def test_our_own_code_passes(name):
    module = {}
    exec(cr.Model.load(name).code(), module)
    report = cr.check(module["value_and_grad"], name)
    assert report.all_right, str(report)


def test_a_torch_function():
    torch = pytest.importorskip("torch")

    def backward(Q, K, V, dO):
        inputs = [tensor.requires_grad_() for tensor in (Q, K, V)]
        return torch.autograd.grad(torch.nn.functional.scaled_dot_product_attention(*inputs), inputs, dO)

    report = cr.check(backward, "attention")
    assert report.all_right, str(report)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda W3: 0, "W3"),
        (lambda X: None, "nothing"),
        (lambda X: {"V": X}, "for V"),
        (lambda X: {"b1": "a"}, "str"),
    ],
)
def test_refusals(function, words):
    with pytest.raises(cr.ChainruleError, match=words):
        cr.check(function, "mlp")
