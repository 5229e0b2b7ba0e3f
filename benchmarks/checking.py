"""A page of working, marked as a whole process: against a model, and as prose that solves conditions."""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import duration, once, report

import chainrule as cr

RIGHT = r"""A = X @ W1 + b1
H = tanh(A)
Z = H @ W2 + b2
P[i,k] = exp(Z[i,k]) / sum(exp(Z[i,j]), j)
L = -sum(Y*log(P))/n
dP = -Y/P/n
dZ = P*(dP - sum(dP*P, K))
   = (P - Y)/n
\frac{\partial L}{\partial Z_{ik}} = \frac{1}{n}(P_{ik} - Y_{ik})
dW2 = H.T @ dZ
    = H.T @ (P - Y)/n
db2 = sum(dZ, n)
dH = dZ @ W2.T
∂H/∂A = 1 - H^2
dA = dH*(1 - tanh(A)^2)
G = (P - Y) @ W2.T * (1 - H^2)
dW1 = X.T @ G/n
\nabla_{W_1} L = X^\top dA
db1 = sum(dA, n)
dX = dA @ W1.T
"""
WRONG = (
    RIGHT.replace("= (P - Y)/n", "= P - Y")
    .replace("H.T @ (P - Y)/n", "H.T @ (P - Y)")
    .replace("dZ @ W2.T", "dZ @ W2")
    .replace("1 - tanh(A)^2", "1 - A^2")
    .replace("sum(dA, n)", "sum(dA)")
)

ANSWERS = Path(__file__).parents[1] / "tests" / "checking" / "answers"
PROSE = "\n".join(
    f"Question {number}\n{(ANSWERS / name).read_text(encoding='utf-8')}"
    for number, name in enumerate(("saddle.md", "slip_in_solving.txt", "exponential.tex", "coin.md"), 11)
)


def command(path, *options):
    import subprocess

    words = [sys.executable, "-m", "chainrule", "check", str(path), *options]
    assert subprocess.run(words, capture_output=True).returncode in (0, 1)


def main():
    assert cr.check(RIGHT, "mlp").all_right
    assert cr.check(WRONG, "mlp").first_wrong == 8
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "working.txt")
        for name, text, *options in (
            ("20 lines on the two-layer classifier, all right", RIGHT, "--model", "mlp"),
            ("20 lines on the two-layer classifier, four mistakes", WRONG, "--model", "mlp"),
            ("four answers in prose, with solving and two mistakes", PROSE),
        ):
            path.write_text(text, encoding="utf-8")
            seconds = statistics.median(once(partial(command, path, *options)) for _ in range(5))
            work = f"`chainrule check`, {name}, whole process"
            report(work, duration(seconds), "under 2 s", seconds < 2)


if __name__ == "__main__":
    main()
