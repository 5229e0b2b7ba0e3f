"""Backward passes in the form that a textbook prints, for layers that no rule knows."""

import numpy as np
import pytest
from hypothesis import given
from oracles import assert_matches_finite_differences, random_values, verdicts
from strategies import seeded, tensor_models

import chainrule as cr

SIZES = {"n": 3, "d": 4, "K": 5, "m": 6, "h": 2, "k": 3, "f": 2, "r": 3, "B": 2, "C": 3, "v": 7, "H": 2}
# For each model, its text and some gradients as they should be printed.
LAYERS = {
    "softmax spelled out": (
        r"""
        input Y[n,K] onehot
        param Z[n,K]
        E = exp(Z)
        s = sum(E, K)
        P = E/s
        loss L = -sum(Y*log(P))/n
        """,
        {"Z": "(P - Y)/n"},
    ),
    "softmax shifted by its maximum": (
        r"""
        input Y[n,K] onehot
        param Z[n,K]
        m = max(Z, K)
        E = exp(Z - m)
        s = sum(E, K)
        P = E/s
        loss L = -mean(sum(Y*log(P), K))
        """,
        {"Z": "(P - Y)/n"},
    ),
    "integer labels": (
        r"""
        input t[n] in K
        param Z[n,K]
        E = exp(Z)
        s = sum(E, K)
        P = E/s
        l[i] = -log(P[i,t[i]])
        loss L = mean(l)
        """,
        {"Z": "(P[i,j] - kronecker(t[i], j))/n"},
    ),
    "named log-probabilities": (
        r"""
        input Y[n,K] onehot
        param Z[n,K]
        P = softmax(Z)
        G = log(P)
        loss L = -sum(Y*G)/n
        """,
        {"Z": "(P - Y)/n"},
    ),
    "log-softmax": (
        r"""
        input Y[n,K] onehot
        param Z[n,K]
        G = log_softmax(Z)
        loss L = -sum(Y*G)/n
        """,
        {"Z": "(softmax(Z) - Y)/n"},
    ),
    "softmax regression on one line": (
        r"""
        input X[n,d], Y[n,K] onehot
        param W[d,K]
        loss L = -sum(Y*log(softmax(X@W)))/n
        """,
        {"Z": "(P - Y)/n", "W": "X.T @ dZ"},
    ),
    "temperature": (
        r"""
        input Y[n,K] onehot
        param Z[n,K], T
        P = softmax(Z/T)
        loss L = -sum(Y*log(P))/n
        """,
        {"Z": "(P - Y)/(n*T)"},
    ),
    "attention spelled out": (
        r"""
        param S[n,m], V[m,h]
        E = exp(S)
        s = sum(E,m)
        P = E/s
        output O = P@V
        """,
        {"S": "P*(dP - sum(dP*P, m))"},
    ),
    "batch norm": (
        r"""
        param X[n,d], g[d], b[d]
        mu = mean(X,n)
        v = mean((X-mu)^2,n)
        N = (X-mu)/sqrt(v+1e-5)
        output Y = g*N+b
        """,
        {"X": "(dN - mean(dN, n) - N*mean(dN*N, n))/s"},
    ),
    "layer norm by a reciprocal": (
        r"""
        param X[n,d], g[d]
        mu=mean(X,d)
        r = 1/sqrt(mean((X-mu)^2,d)+1e-6)
        N = (X-mu)*r
        output Y = g*N
        """,
        {"X": "r*(dN - mean(dN, d) - N*mean(dN*N, d))"},
    ),
    "RMS norm": (
        r"""
        param X[n,d], g[d]
        r = sqrt(mean(X^2,d)+1e-6)
        N = X/r
        output Y = g*N
        """,
        {"X": "(dN - N*mean(dN*N, d))/r"},
    ),
    "unit rows": (
        r"""
        param X[n,d]
        r = norm(X,d)
        output N = X/r
        """,
        {"X": "(dN - N*sum(dN*N, d))/r"},
    ),
    "a sigmoid in stages": (
        r"""
        input y
        param z
        e = exp(-z)
        s = 1+e
        p = 1/s
        loss L = -(y*log(p)+(1-y)*log(1-p))
        """,
        {"z": "p - y"},
    ),
    "softmax in scalars": (
        r"""
        param z1,z2,z3
        e1=exp(z1)
        e2=exp(z2)
        e3=exp(z3)
        s=e1+e2+e3
        p1=e1/s
        p2=e2/s
        loss L=-log(p1)
        """,
        {"z1": "p1 - 1"},
    ),
    "two classes in scalars": (
        r"""
        input y1,y2
        param z1,z2
        p1=exp(z1)/(exp(z1)+exp(z2))
        p2=exp(z2)/(exp(z1)+exp(z2))
        loss L=-y1*log(p1)-y2*log(p2)
        """,
        {"z2": "y1*(1 - p1) - y2*(1 - p2)"},
    ),
    "a Gaussian": (
        r"""
        input X[n,d]
        param mu[d], A[d,m]
        C = A @ A.T
        R = X - mu
        loss L = n*log(det(C))/2 + tr(R @ inv(C) @ R.T)/2
        """,
        {"A": "2*dC @ A"},
    ),
    "distances": (
        r"""
        param X[n,d], C[m,d]
        D[i,j] = sum((X[i,k]-C[j,k])^2,k)
        loss L = sum(min(D,m))
        """,
        {"X": "2*X*sum(dD, m) - 2*dD @ C"},
    ),
    "padded convolution": (
        r"""
        param x[m], w[r]
        output y[i:m] = sum(w[k]*where(0 <= i+k-1 < m, x[i+k-1], 0), k)
        """,
        {"x": "sum(where(0 <= i - j + 1 < m, dy[i-j+1]*w[j], 0), j)"},
    ),
    "convolution of images": (
        r"""
        param X[B,C,m,m], W[K,C,r,r]
        output Y[b,o,i:m-r+1,j:m-r+1] = sum(W[o,c,u,v]*X[b,c,i+u,j+v], c,u,v)
        """,
        {"W": "sum(dY[p,i,q,s]*X[p,j,q+k,s+l], p, q:m-r+1, s:m-r+1)"},
    ),
    "max pooling": (
        r"""
        param x[m]
        output y[i:m/2] = max(x[2*i+k], k:2)
        """,
        {},
    ),
    "hinge loss": (
        r"""
        input X[n,d], y[n]
        param w[d]
        loss L = mean(max(0,1-y*(X@w))) + 0.1*norm(w)^2
        """,
        {"w": "X.T @ dh + 0.2*w"},
    ),
    "layers in LaTeX": (
        r"""
        input x[d], y[k]
        param W^{(1)}[k,d], b^{(1)}[k]
        $$a = \sigma(W^{(1)} x + b^{(1)})$$
        loss L = \frac{1}{2}\sum_{i=1}^{k} (a_i - y_i)^2
        """,
        {"W^{(1)}": "outer(dz1, x)"},
    ),
}
BUNDLED = {
    "neuron": {"z": "yhat - y", "w1": "dz*x1"},
    "least_squares": {"r": "2*r/n", "w": "X.T @ dr"},
    "logistic": {"z": "(p - y)/n"},
    "mlp": {"Z": "(P - Y)/n", "W2": "H.T @ dZ", "A": "dH*(1 - H^2)", "b1": "sum(dA, n)"},
    "layernorm": {"X": "(dN - mean(dN, d) - N*mean(dN*N, d))/s"},
    "attention": {"S": "P*(dP - sum(dP*P, m))", "K": "dS.T @ Q/sqrt(d)"},
    "transformer": {"Y": "dZ @ E", "R": "(dN2 - mean(dN2, d) - N2*mean(dN2*N2, d))/s2 + dY"},
}


@pytest.mark.parametrize("name", [*LAYERS, *BUNDLED])
def test_textbook_form(name):
    model = cr.Model.load(name) if name in BUNDLED else cr.Model.parse(LAYERS[name][0])
    expected, gradients = BUNDLED.get(name) or LAYERS[name][1], model.backprop().gradients
    assert {key: gradients[key].text for key in expected} == expected
    values = random_values(model, SIZES)
    assert_matches_finite_differences(model, values)
    assert verdicts(model) <= {"proved", "tested"}
    for logits in values.keys() & {"Z", "S", "z", "z1"}:
        for scale in (3000, -3000):
            value, grads = model.compile()(**values | {logits: values[logits] * scale})
            assert all(np.isfinite(result).all() for result in (value, *grads.values()))


def test_one_hot_rows_are_never_assumed():
    model = cr.Model.parse("input Y[n,K]\nparam Z[n,K]\nP = softmax(Z)\nloss L = -sum(Y*log(P))")
    assert model.backprop().gradients["Z"].text == "P*sum(Y, K) - Y"


def test_a_step_cites_the_fact_that_it_uses():
    steps = cr.Model.load("mlp").backprop().gradients["Z"].steps
    assert any("Y is declared onehot" in step.explanation for step in steps)
    assert [steps[0].rule, steps[-1].rule] == ["sum over paths", "matrix form"]


def test_a_fold_adds_no_denominator():
    model = cr.Model.parse("param Z[n]\nH = Z*normal_cdf(Z)\nloss L = sum(H)")
    assert model.compile()(Z=np.zeros(2))[1]["Z"].tolist() == [0.5, 0.5]


def test_ties_split_evenly():
    model = cr.Model.parse("param x[n]\nloss L = max(x)")
    assert model.compile()(x=[2, 1, 2])[1]["x"].tolist() == [0.5, 0, 0.5]


def test_the_neuron():
    model = cr.Model.load("neuron")
    value, grads = model.compile()()
    assert (round(value, 4), [round(g, 4) for g in grads.values()]) == (0.3133, [-0.2689, -0.5379, -0.2689])
    assert model.compile()(w1=800, w2=0, b=0, y=0)[0] == 800
    gradient = model.backprop().gradients["w2"]
    assert (gradient.at({}), gradient.at({"dz": 3, "x2": 2})) == (grads["w2"], 6)


def test_a_long_model():
    lines = [f"h{k + 1} = h{k} + w*sin(h{k})" for k in range(3000)]
    model = cr.Model.parse("\n".join(["input h0 = 1", "param w = 0", *lines, "loss L = h3000"]))
    assert model.compile()()[1]["w"] == pytest.approx(3000 * np.sin(1))


@pytest.mark.parametrize(
    ("model", "change", "words"),
    [
        ("mlp", {"W2": np.ones((3, 5))}, "W2 must be of shape [h = 2, K = 5]"),
        ("mlp", {"Y": np.ones((3, 5))}, "Y is declared onehot, but its row 0 sums to 5"),
        ("transformer", {"t": [0, -1, 2]}, "t must hold whole numbers from 0 to 6"),
        ("transformer", {"y": [0, 7, 2]}, "y must hold whole numbers from 0 to 6"),
        ("conv1d", {"w": np.ones(9)}, "m - r + 1"),
        ("mlp", {"W3": 1}, "W3 is not an input or a parameter"),
    ],
)
def test_bad_values_are_refused_by_name(model, change, words):
    model = cr.Model.load(model)
    with pytest.raises(cr.ChainruleError) as caught:
        model.compile()(**random_values(model, SIZES) | change)
    assert words in str(caught.value)


@seeded(80)
@given(tensor_models())
def test_random_models_agree_with_finite_differences(text):
    model = cr.Model.parse(text)
    for sizes in ({"n": 3, "d": 4, "m": 2}, {"n": 3, "d": 3, "m": 3}):
        assert_matches_finite_differences(model, random_values(model, sizes))


@seeded(60)
@given(tensor_models().filter(lambda text: not any(kink in text for kink in ("max", "relu", "det"))))
def test_zeros_bring_no_nan(text):
    model = cr.Model.parse(text)
    values = random_values(model, {"n": 3, "d": 4, "m": 2})
    for name in "AXvw":
        values[name].flat[::3] = 0
    assert_matches_finite_differences(model, values)


@seeded(10)
@given(tensor_models())
def test_every_step_of_random_models_is_verified(text):
    assert verdicts(cr.Model.parse(text)) <= {"proved", "tested"}


def test_against_pytorch():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    model = cr.Model.parse(LAYERS["convolution of images"][0])
    values = random_values(model, SIZES)
    x, w = (torch.tensor(values[name], requires_grad=True) for name in "XW")
    result = torch.nn.functional.conv2d(x, w)
    result.backward(torch.tensor(values["dY"]))
    value, grads = model.compile()(**values)
    for ours, theirs in ((value, result.detach()), (grads["X"], x.grad), (grads["W"], w.grad)):
        np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-12)


MATRIX, TAIL = [[1, 2], [3, 5]], np.exp(1) / (1 + np.exp(1))


@pytest.mark.parametrize(
    ("text", "values", "name", "expected"),
    [
        (
            "param X[n,d], g[d]; output Y = g*X/sqrt(mean(X^2, d))",
            {"X": [[0, 1]], "g": [1, 1], "dY": [[1, 0]]},
            "X",
            [[2**0.5, 0]],
        ),
        (
            "param S[n,n], t; M[i,j] = where(j <= i, S[i,j], -inf); P = softmax(M/t); loss L = sum(P^2)",
            {"S": MATRIX, "t": 2},
            "t",
            -TAIL * (1 - TAIL) * (2 * TAIL - 1),
        ),
        (
            "input y; param m, s; p = normal_pdf(y, m, s); loss L = -log(p)",
            {"y": 80, "m": 0, "s": 2},
            "m",
            -20,
        ),
        (
            "input y; param z; p = sigmoid(z); loss L = where(y == 1, -log(p), -log(1 - p))",
            {"y": 0, "z": 1000},
            "z",
            1,
        ),
        ("input y; param z; p = sigmoid(z); loss L = -log(p^y*(1 - p)^(1 - y))", {"y": 0, "z": 1000}, "z", 1),
        (
            "param a, b[n]; loss L = -log(exp(a)/(exp(a) + sum(exp(b))))",
            {"a": -900, "b": [900, 0]},
            "b",
            [1, 0],
        ),
        (
            "param S[n,n]; loss L = -sum(log(exp(S[i,i])/sum(where(j != i, exp(S[i,j]), 0), j)), i)",
            {"S": [[3000, 1000], [-1000, 5]]},
            "S",
            [[-1, 1], [1, -1]],
        ),
        ("param w[d]; r = norm(w); loss L = r^2 + r", {"w": [0, 0]}, "w", [0, 0]),
        (
            r"input t[n] in K; param Z[n,K]; loss L = \sum_{i=1}^n \sum_{k=1}^K \delta_{k,t_i} Z_{ik}",
            {"t": [0, 1], "Z": MATRIX},
            "Z",
            np.eye(2),
        ),
    ],
)
def test_gradients_at_zeros_masks_and_extremes(text, values, name, expected):
    value, grads = cr.Model.parse(text.replace("; ", "\n")).compile()(**values)
    assert np.isfinite(value).all()
    np.testing.assert_allclose(grads[name], expected, rtol=1e-12, atol=1e-15)
