"""Compiled gradients against the best of jax.jit, PyTorch eager and torch.compile, in float64.

Run it with: python benchmarks/backends.py [WORD]
With a word, only the rows that have it in their name are run.
"""

import gc
import math
import subprocess
import sys
from functools import cache
from importlib import import_module

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from peers import PEERS, contenders, peak_of_torch, race_rested
from timing import duration, once, peak, report

import chainrule as cr

random = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return random.normal(size=shape) * scale


def activation(formula, in_jax, in_torch):
    return f"param x[n]\nloss L = sum({formula})", {"x": normal(10**6)}, {}, in_jax, in_torch


def tanh_gelu():
    return activation(
        "0.5*x*(1 + tanh(sqrt(2/pi)*(x + 0.044715*x^3)))",
        lambda x: jax.nn.gelu(x).sum(),
        lambda x: F.gelu(x, approximate="tanh").sum(),
    )


def exact_gelu():
    return activation("gelu(x)", lambda x: jax.nn.gelu(x, approximate=False).sum(), lambda x: F.gelu(x).sum())


def mish():
    return activation("x*tanh(softplus(x))", lambda x: jax.nn.mish(x).sum(), lambda x: F.mish(x).sum())


LOGISTIC = "p = 1/(1 + exp(-z))\nloss L = -mean(y*log(p) + (1 - y)*log(1 - p))"


def logistic_in_jax(z, y):
    return -jnp.mean(y * jax.nn.log_sigmoid(z) + (1 - y) * jax.nn.log_sigmoid(-z))


def logistic_loss():
    data = {"x": normal(10**6), "y": (normal(10**6) > 0) * 1.0}
    return (
        f"input x[n], y[n]\nparam w, b\nz = w*x + b\n{LOGISTIC}",
        {"w": np.array(0.7), "b": np.array(-0.2)},
        data,
        lambda w, b, x, y: logistic_in_jax(w * x + b, y),
        lambda w, b, x, y: F.binary_cross_entropy_with_logits(w * x + b, y),
    )


def logistic_regression():
    data = {"X": normal(10**6, 20), "y": (normal(10**6) > 0) * 1.0}
    return (
        f"input X[n,d], y[n]\nparam w[d], b\nz = X @ w + b\n{LOGISTIC}",
        {"w": normal(20, scale=0.3), "b": np.array(-0.2)},
        data,
        lambda w, b, X, y: logistic_in_jax(X @ w + b, y),
        lambda w, b, X, y: F.binary_cross_entropy_with_logits(X @ w + b, y),
    )


def network():
    def in_jax(W1, b1, W2, b2, X, t):
        logits = jax.nn.relu(X @ W1 + b1) @ W2 + b2
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), t[:, None], axis=1).mean()

    return (
        """input X[n,d], t[n] in K
        param W1[d,h], b1[h], W2[h,K], b2[K]
        H = relu(X @ W1 + b1)
        Z = H @ W2 + b2
        P = softmax(Z)
        loss L = -mean(log(P[i,t[i]]), i)""",
        {
            "W1": normal(784, 128, scale=0.03),
            "b1": normal(128),
            "W2": normal(128, 10, scale=0.1),
            "b2": normal(10),
        },
        {"X": normal(128, 784), "t": random.integers(10, size=128)},
        in_jax,
        lambda W1, b1, W2, b2, X, t: F.cross_entropy(torch.relu(X @ W1 + b1) @ W2 + b2, t),
    )


def attention():
    def in_jax(Wq, Wk, Wv, g, b, X, T):
        U = g * (X - X.mean(1, keepdims=True)) / jnp.sqrt(X.var(1, keepdims=True) + 1e-5) + b
        P = jax.nn.softmax((U @ Wq) @ (U @ Wk).T / math.sqrt(64))
        return jnp.mean((P @ (U @ Wv) - T) ** 2)

    def in_torch(Wq, Wk, Wv, g, b, X, T):
        U = F.layer_norm(X, (64,), g, b)
        return F.mse_loss(F.scaled_dot_product_attention(U @ Wq, U @ Wk, U @ Wv), T)

    return (
        """input X[n,d], T[n,k]
        param Wq[d,k], Wk[d,k], Wv[d,k], g[d], b[d]
        mu = mean(X, d)
        s = sqrt(mean((X - mu)^2, d) + 1e-5)
        U = g*(X - mu)/s + b
        Q = U @ Wq
        K = U @ Wk
        V = U @ Wv
        P = softmax(Q @ K.T/sqrt(k))
        O = P @ V
        loss L = mean((O - T)^2)""",
        {name: normal(64, 64, scale=0.1) for name in ("Wq", "Wk", "Wv")} | {"g": normal(64), "b": normal(64)},
        {"X": normal(128, 64), "T": normal(128, 64)},
        in_jax,
        in_torch,
    )


def compare(work, times, ours, peers, target):
    best = min(peers, key=times.get)
    ratio = times[best] / times[ours]
    measured = f"{ratio:.2f}×: {ours} {duration(times[ours])}, {best} {duration(times[best])}"
    report(work, measured, f"{target:g}×", ratio >= target)


def gradient_row(work, case, target):
    found = contenders(*case())
    times = race_rested(found)
    compare(work, times, "numba", PEERS, target)
    if case is network:
        compare("The same in NumPy, against PyTorch eager", times, "numpy", ["PyTorch eager"], 1)
        ours, theirs = peak(found["numpy"]), peak_of_torch(found["PyTorch eager"])
        measured = f"numpy {ours / 1024:.0f} KiB, PyTorch eager {theirs / 1024:.0f} KiB"
        # tracemalloc also counts Python's own objects, where PyTorch's profiler counts only the numbers.
        report("Its peak memory", measured, "no more", ours <= theirs)


SMALL_NETWORK = """input X[n,d], y[n]
param W[d,h], c[h], v[h], b
H = tanh(X @ W + c)
z = H @ v + b
"""
STEPS, RATE = 5000, 0.1


def trainers():
    X = normal(200, 2)
    y = (X[:, 0] * X[:, 1] > 0) * 1.0
    start = {"W": normal(2, 8), "c": normal(8), "v": normal(8), "b": np.array(0.0)}
    on_device = jax.block_until_ready(jax.device_put((list(start.values()), X, y)))

    @jax.jit
    def descend(params, X, y):
        def step(params, _):
            def loss(W, c, v, b):
                return logistic_in_jax(jnp.tanh(X @ W + c) @ v + b, y)

            value, grads = jax.value_and_grad(loss, range(4))(*params)
            return [p - RATE * g for p, g in zip(params, grads, strict=True)], value

        return jax.lax.scan(step, params, length=STEPS)

    @cache
    def model():
        return cr.Model.parse(SMALL_NETWORK + LOGISTIC).with_values(start)

    def ours():
        return model().train({"X": X, "y": y}, lr=RATE, epochs=STEPS, progress=False).losses

    return {"train": ours, "lax.scan": lambda: jax.block_until_ready(descend(*on_device))[1]}


def first_run(name, *imports):
    """In a new process that has JAX and chainrule loaded: reading, deriving, compiling and every step."""
    command = [sys.executable, __file__, "--first-run", name, *imports]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def training_rows():
    found, work = trainers(), "Training a 2-8-1 network, 200 rows, 5,000 steps"
    np.testing.assert_allclose(*[train() for train in found.values()], rtol=1e-8)
    # chainrule imports these when it first needs them. JAX's own import is never counted.
    runs = {"lax.scan": ["lax.scan"], "train": ["train", "sympy", "llvmlite.binding"], "importing": ["train"]}
    rounds = [{name: first_run(*words) for name, words in runs.items()} for _ in range(3)]
    cold = {name: float(np.median([times[name] for times in rounds])) for name in runs}
    compare(f"{work}, with compile time", cold, "train", ["lax.scan"], 2)
    cold["train"] = cold["importing"]
    compare("The same, counting our imports of SymPy and LLVM but not JAX's", cold, "train", ["lax.scan"], 2)
    compare(f"{work}, warm", race_rested(found), "train", ["lax.scan"], 2)
    print(f"| Its peak memory | {peak(found['train']) / 2**20:.1f} MiB | | |")


ROWS = [
    ("tanh-GELU over 10⁶ points", tanh_gelu, 2),
    ("Exact GELU over 10⁶ points", exact_gelu, 2),
    ("Mish over 10⁶ points", mish, 2),
    ("Logistic loss over 10⁶ rows", logistic_loss, 2),
    ("Logistic loss over 10⁶ rows of 20 columns", logistic_regression, 2),
    ("784-128-10 network, batch 128", network, 1.3),
    ("Attention with layer norm, 128 × 64", attention, 1.5),
]


def main(word):
    for row in ROWS:
        if word in row[0]:
            gradient_row(*row)
    if word in "Training":
        training_rows()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--first-run"]:
        _ = cr.Model  # the package loads its parts when they are first named
        for module in sys.argv[3:]:
            import_module(module)
        train = trainers()[sys.argv[2]]
        gc.collect()  # or the sweep that these imports have made due falls on one contender by chance
        print(once(train))
    else:
        main(" ".join(sys.argv[1:]))
