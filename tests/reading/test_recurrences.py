"""Recurrences, shapes and facts as they are spelled, and as they are refused."""

import numpy as np
import pytest
import sympy as sp

import chainrule as cr


def parsed(text):
    return cr.Model.parse(text.replace(";", "\n"))


@pytest.mark.parametrize(
    "text",
    [
        "s[-1] = 0;s[t] = 2*s[t-1] + x[t];loss L = s[T-1]",
        "s[0] = x[0];s[t] = 2*s[t-1] + x[t] for t = 1..T-1;loss L = s[T-1]",
        "s[1] = x[1];s[t] = 2*s[t-1] + x[t] for t = 2..T;loss L = s[T]",
        "s_1 = x_1;s_t = 2*s_{t-1} + x_t for t = 2..T;loss L = s_T",
        "s_0 = 0;s_t = 2*s_{t-1} + x_t;loss L = s_T",
        "s_0 = 0;s_{t+1} = 2*s_t + x_t for t = 0..T-1;loss L = s_T",
        "s_1 = 0;s_{t+1} = 2*s_t + x_t for t = 1..T;loss L = s_{T+1}",
        r"s^{(0)} = 0;s^{(t)} = 2 s^{(t-1)} + x^{(t)}, \quad t = 1, \dots, T;loss L = s^{(T)}",
        r"s^{<0>} = 0;s^{<t>} = 2 s^{<t-1>} + x^{<t>}, \quad t = 1, \dots, T;loss L = s^{<T>}",
    ],
)
def test_each_spelling_is_horners_rule(text):
    value, gradients = parsed("param x[T];" + text).compile()(x=[1, 2, 3])
    assert (value, gradients["x"].tolist()) == (11, [4, 2, 1])


def test_counting_from_one_holds_for_every_array_along_the_steps():
    model = parsed("param x[T], y[T];h_0 = 0;h_t = h_{t-1} + x_t for t = 1..T;loss L = h[1] + y[1] + y_T")
    assert model.compile()(x=[1, 2, 3], y=[10, 20, 300])[0] == 311


def test_layers_as_powers_give_the_four_equations():
    model = parsed(
        r"input x[d], y[d];param w[L,d,d], b[L,d];a^0 = x;z^l = w^l a^{l-1} + b^l;"
        r"a^l = \sigma(z^l), \quad l = 1, \dots, L;loss C = \frac12 \|a^L - y\|^2"
    )
    assert repr(model.backprop()).splitlines() == [
        "da[l] = w[l+1].T @ dz[l+1], with da[L] = a[L] - y",
        "dz[l] = da[l]*a[l]*(1 - a[l])",
        "dw[l] = outer(dz[l], a[l-1])",
        "db = dz",
    ]


def test_a_recurrence_from_sympy():
    t, count = sp.symbols("t T", integer=True)
    h, x, (a, loss) = sp.IndexedBase("h"), sp.IndexedBase("x", shape=(count,)), sp.symbols("a L")
    equations = [
        sp.Eq(h[-1], 0),
        sp.Eq(h[t], a * h[t - 1] + x[t]),
        sp.Eq(loss, sp.Sum(h[t], (t, 0, count - 1))),
    ]
    value, gradients = cr.Model(equations, params=[a]).compile()(a=2, x=[1, 2, 3])
    assert (value, gradients["a"]) == (1 + 4 + 11, 1 + 6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("param x[T];h[t] = 2*h[t-1] + x[t];loss L = sum(h)", r"no start: it needs h\[-1\]"),
        ("param x[T];h[-1] = 0;h[T] = 0;h[t] = h[t-1] + h[t+1] + x[t];loss L = sum(h)", "only earlier steps"),
        ("input x[T];param a;h[0] = a;h[t] = a*h[t-1] + x[t];loss L = sum(h)", r"never uses x\[0\]"),
        ("param x[T];h[-1] = 0;h[t] = h[t-1] + x[t];loss L = h[-1]", "never wrap around"),
        ("param x[T];h_0 = 0;h_t = h_{t-1} + x_t for t = 3..T;loss L = h_T", "not all earlier entries"),
        ("param X[4,6];output Y = reshape(X, 5, 5)", r"\[4,6\]"),
        ("param X[4,6];output Y = X[:, 2:9]", "size 6"),
        ("param X[n,d];output Y = concat(X, X.T)", r"\[d,n\]"),
    ],
)
def test_what_does_not_fit_is_refused(text, words):
    with pytest.raises(cr.ChainruleError, match=words):
        parsed(text)


@pytest.mark.parametrize(
    ("K", "words"), [([[1, 2], [2, 1]], "positive definite"), ([[2, 1], [0, 2]], "symmetric")]
)
def test_a_matrix_must_be_what_was_declared(K, words):
    with pytest.raises(cr.ChainruleError, match=words):
        parsed("param K[n,n] spd;loss L = logdet(K)").compile()(K=K)


def test_several_outputs_each_take_their_gradient():
    function = parsed("param x[n];output u = x^2;output v = 3*u").compile()
    (u, v), gradients = function(x=[1, 2], du=[1, 0], dv=[0, 1])
    assert (u.tolist(), v.tolist(), gradients["x"].tolist()) == ([1, 4], [3, 12], [2, 12])


@pytest.mark.parametrize("leading", [(), (2,), (2, 5)])
def test_leading_axes(leading):
    X = np.random.default_rng(0).normal(size=(*leading, 3))
    Y, gradients = parsed("input X[...,d];param g[d];output Y = X*g").compile()(X=X, g=[1, 2, 3], dY=X)
    np.testing.assert_allclose(Y, X * [1, 2, 3])
    np.testing.assert_allclose(gradients["g"], (X * X).reshape(-1, 3).sum(0))


def test_a_recurrent_network_is_trained():
    run = cr.Model.load("rnn").train(optimizer="adam", lr=0.05, epochs=200)
    assert run.loss < run.losses[0] / 10
