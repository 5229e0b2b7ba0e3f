"""A model in one line against the same model with every part named: the time for a value and its gradients.

Run it with: python benchmarks/spellings.py
"""

import numpy as np
from timing import duration, race, report

import chainrule as cr

SIZES = {"n": 256, "d": 128, "f": 344, "k": 64, "r": 4, "K": 10}
# The declarations, the terse spelling and the named one.
MODELS = {
    "classifier": (
        "input X[n,d], Y[n,K]; param W1[d,f], b1[f], W2[f,K], b2[K]",
        "loss L = -sum(Y*log(softmax(relu(X @ W1 + b1) @ W2 + b2)))/n",
        "A = X @ W1 + b1; H = relu(A); Z = H @ W2 + b2; P = softmax(Z); loss L = -sum(Y*log(P))/n",
    ),
    "attention": (
        "input C[n,k]; param X[n,d], Wq[d,k], Wk[d,k], Wv[d,k]",
        "loss L = sum(C*(softmax((X @ Wq) @ (X @ Wk).T/sqrt(k)) @ (X @ Wv)))",
        "Q = X @ Wq; K = X @ Wk; V = X @ Wv; S = Q @ K.T/sqrt(k); P = softmax(S); loss L = sum(C*(P @ V))",
    ),
    "gated layer": (
        "param X[n,d], W1[d,f], W3[d,f], W2[f,d]",
        "output Y = (silu(X @ W1)*(X @ W3)) @ W2",
        "G = X @ W1; U = X @ W3; H = silu(G)*U; output Y = H @ W2",
    ),
    "norm and product": (
        "param X[n,d], W[d,f]",
        "LN(u) = (u - mean(u, d))/sqrt(var(u, d) + 1e-5); output Y = LN(X) @ W",
        "mu = mean(X, d); s = sqrt(mean((X - mu)^2, d) + 1e-5); N = (X - mu)/s; output Y = N @ W",
    ),
    "low-rank update": (
        "input X[n,d], W[f,d]; param A[r,d], B[f,r]",
        "output Y = X @ W.T + X @ A.T @ B.T",
        "H = X @ A.T; output Y = X @ W.T + H @ B.T",
    ),
}


def prepared(text, backend):
    function = cr.Model.parse(text.replace("; ", "\n")).compile(backend)
    draw = np.random.default_rng(0).normal
    values = {v.key: draw(size=[SIZES[s.name] for s in v.shape]) / 10 for v in function.program.arguments}
    return lambda: function(**values)


if __name__ == "__main__":
    for name, (declarations, *spellings) in MODELS.items():
        for backend in ("numpy", "numba"):
            terse, named = (prepared(f"{declarations}; {text}", backend) for text in spellings)
            times = race({"terse": terse, "named": named})
            ratio = times["terse"] / times["named"]
            measured = f"{duration(times['terse'])}, {ratio:.2f} of the named spelling's time"
            report(f"{name}, {backend}", measured, "at most 1.1", ratio <= 1.1)
