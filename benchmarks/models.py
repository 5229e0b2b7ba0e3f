"""Whole models, with sizes and spellings drawn from a seed, against the best of JAX and PyTorch.

Run it with: python benchmarks/models.py [WORD] [--seed 0] [--draws 3]
Each row has the median and the worst ratio of its kind, and the peak memory of the median draw.
"""

import argparse
import math
import random
import statistics

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from peers import PEERS, contenders, peak_of_torch, race_rested
from timing import duration, peak, report

numbers = np.random.default_rng(0)


def normal(*shape):
    return numbers.normal(size=shape)


def weights(*shape):
    return normal(*shape) / math.sqrt(shape[-2])


def picked(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def causal_in_jax(Q, K, V):
    heads_last = [x.transpose(1, 0, 2) for x in (Q, K, V)]
    return jax.nn.dot_product_attention(*heads_last, is_causal=True).transpose(1, 0, 2)


def causal_in_torch(Q, K, V):
    return F.scaled_dot_product_attention(Q[None], K[None], V[None], is_causal=True)[0]


def causal_attention(draw):
    H, n, k = draw.choice([1, 2, 4]), draw.randrange(2000, 4500), draw.choice([32, 64])
    spelling = draw.choice([
        "S[a,i,j] = where(j <= i, sum(Q[a,i,c]*K[a,j,c], c)/sqrt(k), -inf)\nP = softmax(S)\nO = P @ V",
        "A = Q @ K.T/sqrt(k)\nS[a,i,j] = where(j > i, -inf, A[a,i,j])\nO = softmax(S) @ V",
    ])  # fmt: skip
    return (
        f"input G[H,n,k]\nparam Q[H,n,k], K[H,n,k], V[H,n,k]\n{spelling}\nloss L = sum(O*G)",
        {name: normal(H, n, k) for name in "QKV"},
        {"G": normal(H, n, k)},
        lambda Q, K, V, G: (causal_in_jax(Q, K, V) * G).sum(),
        lambda Q, K, V, G: (causal_in_torch(Q, K, V) * G).sum(),
        "float32",
    )


def output_layer(draw):
    n, d, classes = draw.randrange(2000, 4500), draw.choice([64, 128, 192]), draw.randrange(8000, 20000)
    spelling = draw.choice([
        "P = softmax(X @ W)\nloss L = -mean(log(P[i,y[i]]), i)",
        "Z = X @ W\nloss L = mean(logsumexp(Z[i,j], j) - Z[i,y[i]], i)",
    ])  # fmt: skip
    return (
        f"input y[n] in K\nparam X[n,d], W[d,K]\n{spelling}",
        {"X": normal(n, d), "W": weights(d, classes)},
        {"y": numbers.integers(classes, size=n)},
        lambda X, W, y: picked(X @ W, y),
        lambda X, W, y: F.cross_entropy(X @ W, y),
        "float32",
    )


def recurrent_network(draw):
    T, B, d, m = (
        draw.randrange(200, 600),
        draw.choice([8, 16, 32]),
        draw.choice([16, 32]),
        draw.choice([48, 64, 128]),
    )
    spelling = draw.choice([
        "H[t] = tanh(H[t-1] @ W + X[t] @ U + b)", "A[t] = X[t] @ U + H[t-1] @ W + b\nH[t] = tanh(A[t])"
    ])  # fmt: skip

    def in_jax(W, U, b, X, Y):
        def step(h, x):
            h = jnp.tanh(h @ W + x @ U + b)
            return h, h

        return ((jax.lax.scan(step, jnp.zeros((B, m), W.dtype), X)[1] - Y) ** 2).mean()

    def in_torch(W, U, b, X, Y):
        states = torch.rnn_tanh(
            X, torch.zeros(1, B, m), [U.T, W.T, b, 0 * b], True, 1, 0.0, True, False, False
        )
        return F.mse_loss(states[0], Y)

    uncompiled = torch.compiler.disable(in_torch)  # unrolling the steps would take a quarter of an hour
    return (
        "input X[T,B,d], Y[T,B,m]\nparam W[m,m], U[d,m], b[m]\n"
        f"H[-1] = 0\n{spelling}\nloss L = mean((H - Y)^2)",
        {"W": weights(m, m) / 2, "U": weights(d, m), "b": normal(m)},
        {"X": normal(T, B, d), "Y": normal(T, B, m)},
        in_jax,
        lambda *values: uncompiled(*values),
        "float32",
    )


def gpt_block(draw):
    n, d, H = draw.choice([256, 384, 512]), 192, draw.choice([3, 4, 6])
    text = """input X[n,d], Y[n,d]
    param g1[d], Wq[d,d], Wk[d,d], Wv[d,d], Wo[d,d], g2[d], W1[d,f], b1[f], W2[f,d]
    size H = HEADS
    normed(x) = (x - mean(x, d))/sqrt(var(x, d) + 1e-5)
    heads(x) = transpose(reshape(x, n, H, d/H), 0, 1)
    U = g1*normed(X)
    Q = heads(U @ Wq)
    K = heads(U @ Wk)
    V = heads(U @ Wv)
    S[a,i,j] = where(j <= i, sum(Q[a,i,c]*K[a,j,c], c)/sqrt(d/H), -inf)
    R = X + reshape(transpose(softmax(S) @ V, 0, 1), n, d) @ Wo
    loss L = mean((R + gelu((g2*normed(R)) @ W1 + b1) @ W2 - Y)^2)"""

    def block(normed, attend, gelu, swapped):
        def loss(g1, Wq, Wk, Wv, Wo, g2, W1, b1, W2, X, Y):
            U = normed(X, g1)
            Q, K, V = (swapped((U @ W).reshape(n, H, -1)) for W in (Wq, Wk, Wv))
            R = X + swapped(attend(Q, K, V)).reshape(n, d) @ Wo
            return ((R + gelu(normed(R, g2) @ W1 + b1) @ W2 - Y) ** 2).mean()

        return loss

    return (
        text.replace("HEADS", str(H)),
        {"g1": normal(d), **{name: weights(d, d) for name in ("Wq", "Wk", "Wv", "Wo")}, "g2": normal(d)}
        | {"W1": weights(d, 4 * d), "b1": normal(4 * d), "W2": weights(4 * d, d)},
        {"X": normal(n, d), "Y": normal(n, d)},
        block(
            lambda x, g: g * jax.nn.standardize(x, epsilon=1e-5),
            causal_in_jax,
            lambda x: jax.nn.gelu(x, approximate=False),
            lambda x: x.swapaxes(0, 1),
        ),
        block(lambda x, g: F.layer_norm(x, (d,), g), causal_in_torch, F.gelu, lambda x: x.transpose(0, 1)),
        "float32",
    )


def gated_layer(draw):
    n, d = draw.randrange(400, 1500), draw.choice([128, 192, 256])
    gate = draw.choice(["silu(X @ A)", "X @ A*sigmoid(X @ A)"])

    def loss(silu):
        return lambda A, B, C, X, Y: (((silu(X @ A) * (X @ B)) @ C - Y) ** 2).mean()

    return (
        f"input X[n,d], Y[n,d]\nparam A[d,f], B[d,f], C[f,d]\nloss L = mean(((({gate})*(X @ B)) @ C - Y)^2)",
        {"A": weights(d, 3 * d), "B": weights(d, 3 * d), "C": weights(3 * d, d)},
        {"X": normal(n, d), "Y": normal(n, d)},
        loss(jax.nn.silu),
        loss(F.silu),
        "float32",
    )


def convolution(draw):
    B, side = draw.choice([8, 16, 32]), draw.randrange(20, 36)
    return (
        "param X[B,C,h,w], K[O,C,3,3]\nloss L = mean(relu(conv2d(X, K, padding = 1))^2)",
        {"X": normal(B, 16, side, side), "K": normal(32, 16, 3, 3) / 12},
        {},
        lambda X, K: (jax.nn.relu(jax.lax.conv(X, K, (1, 1), "SAME")) ** 2).mean(),
        lambda X, K: (F.conv2d(X, K, padding=1).relu() ** 2).mean(),
        "float32",
    )


def small_attention(draw):
    n, d = draw.randrange(64, 160), draw.choice([32, 48, 64])

    def in_jax(Wq, Wk, Wv, g, X, T):
        U = g * jax.nn.standardize(X, epsilon=1e-5)
        return jnp.mean((jax.nn.softmax((U @ Wq) @ (U @ Wk).T / math.sqrt(d)) @ (U @ Wv) - T) ** 2)

    def in_torch(Wq, Wk, Wv, g, X, T):
        U = F.layer_norm(X, (d,), g)
        return F.mse_loss(F.scaled_dot_product_attention(U @ Wq, U @ Wk, U @ Wv), T)

    return (
        """input X[n,d], T[n,k]
        param Wq[d,k], Wk[d,k], Wv[d,k], g[d]
        U = g*(X - mean(X, d))/sqrt(var(X, d) + 1e-5)
        loss L = mean((softmax((U @ Wq) @ (U @ Wk).T/sqrt(k)) @ (U @ Wv) - T)^2)""",
        {name: weights(d, d) for name in ("Wq", "Wk", "Wv")} | {"g": normal(d)},
        {"X": normal(n, d), "T": normal(n, d)},
        in_jax,
        in_torch,
    )


def robust_regression(draw):
    curve = draw.choice(["a*exp(-b*x) + c", "a*sin(b*x + c)", "a*x/(b + x) + c", "a*tanh(b*x + c)"])
    penalty = draw.choice(["log1p(r**2)", "sqrt(1 + r**2) - 1", "log(cosh(r))"])

    def loss(library):
        names = {
            name: getattr(library, name) for name in ("exp", "sin", "tanh", "log1p", "sqrt", "log", "cosh")
        }
        residual, total = (
            eval(f"lambda a, b, c, x, y: {curve} - y", names),
            eval(f"lambda r: {penalty}", names),
        )
        return lambda *values: total(residual(*values)).mean()

    return (
        f"input x[n], y[n]\nparam a, b, c\nr = {curve} - y\nloss L = mean({penalty})",
        {"a": np.array(1.2), "b": np.array(0.7), "c": np.array(0.3)},
        {"x": numbers.random(10**6) * 4, "y": normal(10**6)},
        loss(jnp),
        loss(torch),
    )


KINDS = [
    ("Causal attention over thousands of tokens, float32", causal_attention, 2),
    ("An output layer over many thousands of classes, float32", output_layer, 2),
    ("An RNN over hundreds of steps, float32", recurrent_network, 2),
    ("A GPT block of width 192, float32", gpt_block, 1.7),
    ("A gated feed-forward layer in one line, float32", gated_layer, 1.1),
    ("3×3 convolution, 16 to 32 channels, float32", convolution, 0.4),
    ("Small attention with a norm, in few lines, float64", small_attention, 1.5),
    ("A robust nonlinear regression over 10⁶ rows, float64", robust_regression, 2),
]


def measure(case):
    torch.compiler.reset()
    found = contenders(*case)
    times = race_rested(found)
    best = min(PEERS, key=times.get)
    peaks = peak(found["numba"]) / 2**20, peak_of_torch(found["PyTorch eager"]) / 2**20
    words = f"{duration(times['numba'])} against {best}; {peaks[0]:.1f} MiB against eager's {peaks[1]:.1f}"
    return times[best] / times["numba"], times[best] / times["numpy"], words


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    for work, kind, target in [row for row in KINDS if options.word in row[0]]:
        draws = [random.Random(f"{options.seed} {number} {work}") for number in range(options.draws)]
        rows = sorted(measure(kind(draw)) for draw in draws)
        median, _, words = rows[len(rows) // 2]
        in_numpy = statistics.median(row[1] for row in rows)
        measured = f"{median:.2f}×, at worst {rows[0][0]:.2f}×; in NumPy {in_numpy:.2f}×; {words}"
        report(work, measured, f"{target:g}×", median >= target)
