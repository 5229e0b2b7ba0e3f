"""However a model is spelled, its backward pass has the same values and cost, and about the same length."""

import random
import re

import numpy as np
import pytest
from spellings import in_stages

import chainrule as cr


def parsed(text):
    return cr.Model.parse(text.replace(";", "\n"))


def tokens(model):
    """Of the lines that lead to the parameters' gradients."""
    gradients, waiting, lines = model.backprop().gradients, list(model.params), {}
    while waiting:
        name = waiting.pop()
        lines[name] = re.findall(r"\.T|\w+|[^\s(),]", gradients[name].text)
        waiting += [
            word[1:]
            for word in lines[name]
            if word[0] == "d" and word[1:] in gradients and word[1:] not in lines
        ]
    return [word for line in lines.values() for word in line]


LAYERS = [
    "tanh(# @ W? + b?)",
    "relu(# @ W? + b?)",
    "(# + gelu(# @ W?) @ V?)",
    "(silu(# @ W?) * (# @ V?))",
    "(b? * ((# - mean(#, d)) / sqrt(mean((# - mean(#, d)) ** 2, d) + 1e-5)))",
    "(# / sqrt(mean(# ** 2, d) + 1e-5))",
    "(softmax((# @ W?) @ (# @ V?).T / sqrt(d)) @ #)",
    "(# @ W? + # @ A? @ B?)",
    "(sigmoid(# @ W?) * #)",
]
LOSSES = ["mean((# - Y) ** 2)", "-sum(Y * log(softmax(# @ W0))) / n", "sum(Y * #)"]
SHAPES = {"W": "d,d", "V": "d,d", "b": "d", "A": "d,r", "B": "r,d", "X": "n,d", "Y": "n,d"}
SIZES = {"n": 24, "d": 16, "r": 2}


def autograd(formula, values, torch):
    tensors = {name: torch.tensor(value, requires_grad=name[0] not in "XY") for name, value in values.items()}
    functions = {name: getattr(torch, name) for name in ("tanh", "relu", "sigmoid", "log", "sum")}
    functions |= {name: getattr(torch.nn.functional, name) for name in ("gelu", "silu")}
    functions |= {"sqrt": lambda u: u**0.5, "softmax": lambda u: u.softmax(-1)}
    functions["mean"] = lambda u, axis=None: u.mean(-1, keepdim=True) if axis else u.mean()
    # In stages, so that autograd too computes each part once.
    stages, rest = in_stages(formula, random.Random(0), 1, values)
    exec("\n".join([*stages, f"L = {rest}"]), scope := functions | SIZES | tensors)
    scope["L"].backward()
    return {name: tensor.grad for name, tensor in tensors.items() if tensor.requires_grad}


@pytest.mark.parametrize("seed", range(25))
def test_a_random_model_in_any_spelling(seed):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    rng, formula = random.Random(seed), "X"
    for number in (1, 2):
        formula = rng.choice(LAYERS).replace("?", str(number)).replace("#", formula)
    formula = rng.choice(LOSSES[1:2] if "W" not in formula else LOSSES).replace("#", formula)
    names = sorted({*re.findall(r"\b[WVbAB]\d", formula)})
    draw = np.random.default_rng(seed).normal
    values = {name: draw(size=[SIZES[s] for s in SHAPES[name[0]].split(",")]) / 3 for name in ["X", *names]}
    values["Y"] = np.eye(SIZES["d"])[np.arange(SIZES["n"]) % SIZES["d"]]
    with FlopCounterMode(display=False) as theirs:
        expected = autograd(formula, values, torch)

    lengths = []
    for share in (0, 0.25, 0.5):
        stages, rest = in_stages(formula, rng, share, values)
        params = ", ".join(f"{name}[{SHAPES[name[0]]}]" for name in names)
        model = parsed(
            ";".join(["input X[n,d], Y[n,d] onehot", f"param {params}", *stages, f"loss L = {rest}"])
        )
        exec(model.code("torch"), module := {})
        with FlopCounterMode(display=False) as ours:
            _, grads = module["value_and_grad"](
                **{name: torch.tensor(value) for name, value in values.items()}
            )
        for name in names:
            torch.testing.assert_close(grads[name], expected[name], rtol=1e-8, atol=1e-11)
        assert ours.get_total_flops() <= 1.1 * theirs.get_total_flops(), (stages, rest)
        words = tokens(model)
        assert not {"ones", "diag", "kronecker"} & set(words) and "[" not in "".join(words), (
            stages,
            rest,
            words,
        )
        lengths.append(len(words))
    assert max(lengths) <= 1.5 * min(lengths) + 4, (formula, lengths)


def test_conventional_names():
    model = parsed(
        "param X[T,d], Wq[d,k], Wk[d,k], Wv[d,k];O = softmax((X @ Wq) @ (X @ Wk).T/sqrt(k)) @ (X @ Wv)"
    )
    backward = model.backprop()
    assert backward.parts == {
        "Q": "X @ Wq",
        "K": "X @ Wk",
        "S": "Q @ K.T/sqrt(k)",
        "P": "softmax(S)",
        "V": "X @ Wv",
    }
    assert backward.gradients["S"].text == "P*(dP - sum(dP*P, axis = 1))"
    assert "S = Q @ K.T / np.sqrt(k)" in model.code()


def test_a_name_never_clashes():
    model = parsed("input Z[n,d], dU[n,h];param W[d,h];output A = relu(Z @ W)*dU")
    assert set(model.backprop().parts).isdisjoint({"Z", "U", "A", "W"})


def test_a_printed_line_reads_back_for_a_square_array():
    rng = np.random.default_rng(0)
    values = {"S": rng.normal(size=(3, 3)), "dP": rng.normal(size=(3, 3))}
    model = parsed("param S[n,n];output P = softmax(S)")
    known = {"P": model.evaluate({"S": values["S"]})["P"], "dP": values["dP"]}
    printed = cr.evaluate(model.backprop().gradients["S"].text, known, given="P[n,n], dP[n,n]")
    np.testing.assert_allclose(printed, model.compile()(**values)[1]["S"])


CROSS_ENTROPY = "loss L = -(y*log(p) + (1 - y)*log(1 - p))"


@pytest.mark.parametrize("stages", ["u = exp(z);v = 1 + u;p = u/v", "m = -z;u = exp(m);v = 1 + u;p = 1/v",
                                    "u = z/2;v = tanh(u);p = (1 + v)/2"])  # fmt: skip
def test_a_sigmoid_in_stages(stages):
    model = parsed(f"input y = 1;param z = 0.3;{stages};{CROSS_ENTROPY}")
    gradients = model.backprop().gradients
    assert gradients["z"].text == "p - y"
    # A stage keeps its own gradient.
    v, last = model.evaluate()["v"], stages.split(";")[-1].replace("u/v", f"{model.evaluate()['u']}/v")
    expected = parsed(f"input y = 1;param v = {v};{last};{CROSS_ENTROPY}").compile()()[1]["v"]
    assert model.compile(wrt="v")()[1]["v"] == pytest.approx(expected)
    assert all(step.verdict in ("proved", "tested") for each in gradients.values() for step in each.steps)


@pytest.mark.parametrize("stages", ["m = max(Z, K);S = Z - m;E = exp(S);t = sum(E, K);P = E/t",
                                    "l = logsumexp(Z, K);P = exp(Z - l)"])  # fmt: skip
def test_a_softmax_in_stages(stages):
    model = parsed(f"input Y[n,K] onehot;param Z[n,K];{stages};loss L = -sum(Y*log(P))")
    assert model.backprop().gradients["Z"].text == "P - Y"


def test_a_stage_that_serves_something_else_keeps_its_path():
    model = parsed("param z = 0.3;u = exp(z);p = u/(1 + u);loss L = p + u")
    assert model.compile()()[1]["z"] == pytest.approx(np.exp(0.3) / (1 + np.exp(0.3)) ** 2 + np.exp(0.3))


def test_the_block_of_a_gpt_is_in_matrix_form():
    gradients = cr.Model.load("transformer").backprop().gradients
    expected = {"Q": "dS @ K/sqrt(k)", "K": "dS.T @ Q/sqrt(k)", "Wq": "U.T @ dQ", "O": "dR @ Wo.T"}
    assert {name: gradients[name].text for name in expected} == expected


def test_a_function_nested_sixty_deep():
    slope, x = 1.0, 0.3
    for _ in range(60):
        slope, x = slope * 3.5 * (1 - 2 * x), 3.5 * x * (1 - x)
    model = parsed("param x = 0.3;f(u) = 3.5*u*(1 - u);loss L = " + "f(" * 60 + "x" + ")" * 60)
    assert model.compile()()[1]["x"] == pytest.approx(slope, rel=1e-6)


def test_jax_computes_no_gradient_for_a_frozen_weight():
    jax = pytest.importorskip("jax")
    exec(
        parsed("input X[n,d], W[k,d];param A[r,d], B[k,r];output Y = X @ W.T + X @ A.T @ B.T").code("jax"),
        module := {},
    )
    X, W, A, B = (np.ones(shape, "float32") for shape in ((5, 4), (3, 4), (2, 4), (3, 2)))
    traced = jax.make_jaxpr(jax.grad(lambda B: module["layer"](X, W, A, B).sum()))(B)
    assert str(traced).count("dot_general") == 4
