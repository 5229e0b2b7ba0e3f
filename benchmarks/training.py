"""Training against PyTorch eager, from equations to parameters, and loading a table against pandas."""

import tempfile
import tracemalloc
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from timing import duration, once, race, report

import chainrule as cr
from chainrule.examples import bundled
from chainrule.training import bulk
from chainrule.training.dataset import load

NETWORK = """
input X[n,2], y[n]
param W[2,8], c[8], v[8], b
H = tanh(X @ W + c)
p = sigmoid(H @ v + b)
loss L = -mean(y*log(p) + (1 - y)*log(1 - p))
"""


def torch_descent(params, loss_of, batches, lr, epochs):
    params = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in params]
    optimizer = torch.optim.SGD(params, lr=lr)
    for _ in range(epochs):
        for batch in batches:
            optimizer.zero_grad()
            loss_of(*params, *batch).backward()
            optimizer.step()
    return [param.detach().numpy() for param in params]


def compare(work, ours, theirs, target):
    mine, peer = (np.concatenate([np.ravel(value) for value in run()]) for run in (ours, theirs))
    np.testing.assert_allclose(mine, peer, rtol=1e-6, atol=1e-8)
    times = race({"ours": ours, "torch": theirs}, rounds=3)
    ratio = times["torch"] / times["ours"]
    measured = f"{duration(times['ours'])} against {duration(times['torch'])}: {ratio:.1f} times as fast"
    report(work, measured, f"{target} times PyTorch eager", ratio >= target)


def and_gate():
    text = bundled("and_gate").read_text()
    rows = torch.tensor([[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 1]], dtype=torch.float64)
    batches = [(row[:2], row[2]) for row in rows]

    def loss(w, b, x, y):
        return torch.nn.functional.binary_cross_entropy_with_logits(x @ w + b, y)

    compare(
        "Training the AND gate, 4,000 updates",
        lambda: cr.Model.parse(text).train().params.values(),
        lambda: torch_descent([[0.1, 0.1], 0.0], loss, batches, 0.5, 1000),
        10,
    )


def network():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2))
    y = 1.0 * (X[:, 0] * X[:, 1] > 0)
    start = {
        name: random.normal(size=shape) for name, shape in {"W": (2, 8), "c": 8, "v": 8, "b": ()}.items()
    }

    def ours():
        return (
            cr.Model.parse(NETWORK).train({"X": X, "y": y}, values=start, lr=0.5, epochs=5000).params.values()
        )

    def loss(W, c, v, b, X, y):
        return torch.nn.functional.binary_cross_entropy_with_logits(torch.tanh(X @ W + c) @ v + b, y)

    batches = [(torch.tensor(X), torch.tensor(y))]
    compare(
        "Training a 2-8-1 network, 200 rows, 5,000 steps",
        ours,
        lambda: torch_descent(start.values(), loss, batches, 0.5, 5000),
        2,
    )


def table(digits):
    headers = [f"c{k}" for k in range(10)]
    part = np.random.default_rng(0).normal(size=(50_000, 10))
    lines = "".join(",".join(f"{value:.{digits}g}" for value in row) + "\n" for row in part.tolist())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        path.write_text(",".join(headers) + "\n" + lines * 20)
        text = f'data "{path}": X = ({", ".join(headers)})\ninput X[n,d]\nparam w[d]\nloss L = mean(X @ w)'
        system = cr.Model.parse(text)._system
        ours, peer = np.median(
            [[once(lambda: load(system)), once(lambda: pd.read_csv(path))] for _ in range(3)], 0
        )
        with patch.object(bulk, "find_spec", lambda name: None):
            alone = once(lambda: load(system))
        tracemalloc.start()
        size = load(system).arrays["X"].nbytes
        peak = tracemalloc.get_traced_memory()[1] / size
        tracemalloc.stop()
    work = f"Loading 10^6 rows by 10 columns, of {digits} digits"
    measured = f"{duration(ours)} against {duration(peer)}: {ours / peer:.2f} times as long"
    report(work, measured, "at most 2 times pandas.read_csv", ours <= 2 * peer)
    measured = f"{duration(alone)}: {alone / peer:.2f} times as long"
    report(f"{work}, without pandas installed", measured, "at most 2 times", alone <= 2 * peer)
    report(work, f"{peak:.1f} times the array's memory", "at most 4 times", peak <= 4)


if __name__ == "__main__":
    torch.set_num_threads(1)  # at these sizes more threads only slow it down
    and_gate()
    network()
    table(7)
    table(17)
