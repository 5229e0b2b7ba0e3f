"""Recurrences and chains of shape operations drawn from a seed, against PyTorch's autograd."""

import os
import random

import numpy as np
import pytest

import chainrule as cr

torch = pytest.importorskip("torch")
F = torch.nn.functional
SEEDS = range(int(os.environ.get("CHAINRULE_SEEDS", 40)))
T, M = 5, 4
DECLARED = "param x[T,m], W[m,m], g[m], c"
SHAPES = {"x": (T, M), "W": (M, M), "g": (M,), "c": ()}

# The states one and two steps away are a and b, and this step's input is u.
STEPS = [
    ("tanh(W @ {a} + {u})", lambda a, b, u, p: torch.tanh(p["W"] @ a + u)),
    ("c*{a} + {u}", lambda a, b, u, p: p["c"] * a + u),
    ("{a}/2 - g*{b} + sin({u})", lambda a, b, u, p: a / 2 - p["g"] * b + u.sin()),
    ("sigmoid({u})*{a} + tanh({b} @ W)", lambda a, b, u, p: u.sigmoid() * a + (b @ p["W"]).tanh()),
    ("softmax({a}*g + {u})", lambda a, b, u, p: (a * p["g"] + u).softmax(0)),
    ("{a} - mean({a}) + c*{u}", lambda a, b, u, p: a - a.mean() + p["c"] * u),
    ("cos({a}) + stop({a})*{u}", lambda a, b, u, p: a.cos() + a.detach() * u),
    ("relu({a} + {u})*g + {u}", lambda a, b, u, p: (a + u).relu() * p["g"] + u),
]
STARTS = [
    ("0", lambda p: 0 * p["g"]),
    ("g", lambda p: p["g"]),
    ("c*W @ g", lambda p: p["c"] * p["W"] @ p["g"]),
]
READINGS = [
    ("sum(h[{last}])", lambda h, p: h[-1].sum()),
    ("sum(h[{first}]^2)", lambda h, p: (h[0] ** 2).sum()),
    ("g @ h[{last}] + h[{first}] @ x[{last}]", lambda h, p: p["g"] @ h[-1] + h[0] @ p["x"][-1]),
    ("sum((h - x)^2)/T", lambda h, p: ((h - p["x"]) ** 2).sum() / T),
    ("sum(h)", lambda h, p: h.sum()),
    ("sum(tanh(h[t] @ g), t)", lambda h, p: (h @ p["g"]).tanh().sum()),
    ("sum(h[{first}]*mean(h, T))", lambda h, p: (h[0] * h.mean(0)).sum()),
]


def recurrence(draw):
    (rule, step), (start, begin), (loss, read) = (draw.choice(table) for table in (STEPS, STARTS, READINGS))
    is_backward, origin = draw.random() < 0.35, draw.randrange(2)
    lag, sign = 1 + ("{b}" in rule), "+" if is_backward else "-"
    first_is_stated = draw.random() < 0.3 and lag == 1
    ends = {"first": origin, "last": "T" if origin else "T-1"}
    edge = ends["last" if is_backward else "first"]
    lines = [f"h[{edge}{sign}{k}] = {start}" for k in range(1, lag + 1)]
    steps = " for t = 1..T" * origin
    if first_is_stated:
        lines = [f"h[{edge}] = x[{edge}]^2"]
        steps = (" for t = T-1..1" if is_backward else " for t = 2..T") * origin
    lines.append("h[t] = " + rule.format(a=f"h[t{sign}1]", b=f"h[t{sign}2]", u="x[t]") + steps)

    def oracle(p):
        inputs = p["x"].flip(0) if is_backward else p["x"]
        states = [begin(p), begin(p), *([inputs[0] ** 2] * first_is_stated)]
        for u in inputs[first_is_stated:]:
            states.append(step(states[-1], states[-2], u, p))
        h = torch.stack(states[2:])
        return read(h.flip(0) if is_backward else h, p)

    return [*lines, f"loss L = {loss.format(**ends)}"], oracle


# Each takes a matrix with at least two rows and two columns, and gives one.
MOVES = [
    ("transpose({0})", lambda a: a.T),
    ("{0}[::-1]", lambda a: a.flip(0)),
    ("concat({0}[:, 1:], {0}[:, :1]^2)", lambda a: torch.cat([a[:, 1:], a[:, :1] ** 2], 1)),
    ("concat({0}, sin({0}), axis = 0)[::2]", lambda a: torch.cat([a, a.sin()])[::2]),
    ("concat({0}[1:] - {0}[:-1], {0}, axis = 0)", lambda a: torch.cat([a.diff(dim=0), a])),
    ("reshape(concat({0}, {0}^2), 2, -1)", lambda a: torch.cat([a, a**2], 1).reshape(2, -1)),
    ("cumsum({0}, axis = 0)", lambda a: a.cumsum(0)),
    ("cumprod(cos({0}), axis = 1)", lambda a: a.cos().cumprod(1)),
    ("{0} + stop(round({0}) - {0})*{0}", lambda a: a + (a.round() - a).detach() * a),
    ("clip({0}, -1, 1)*{0}", lambda a: a.clip(-1, 1) * a),
    ("tanh({0})", lambda a: a.tanh()),
]


def chain(draw):
    moves = draw.choices(MOVES, k=3)
    lines = ["y0 = x @ W", *[f"y{k + 1} = {text.format(f'y{k}')}" for k, (text, _) in enumerate(moves)]]

    def oracle(p):
        a = p["x"] @ p["W"]
        for _, move in moves:
            a = move(a)
        return (a.cumsum(1) * p["c"]).sin().sum()

    return [*lines, "loss L = sum(sin(c*cumsum(y3, axis = 1)))"], oracle


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [recurrence, chain])
def test_against_autograd(kind, seed):
    lines, oracle = kind(random.Random(seed))
    text = "\n".join([DECLARED, *lines])
    values = {
        name: np.random.default_rng([seed, len(shape)]).normal(size=shape) for name, shape in SHAPES.items()
    }
    tensors = {name: torch.tensor(value, requires_grad=True) for name, value in values.items()}
    expected = oracle(tensors)
    gradients = torch.autograd.grad(expected, list(tensors.values()), materialize_grads=True)
    model = cr.Model.parse(text)
    value, found = model.compile()(**values)
    np.testing.assert_allclose(value, expected.detach(), rtol=1e-9, err_msg=text)
    for name, gradient in zip(values, gradients, strict=True):
        np.testing.assert_allclose(found[name], gradient, rtol=1e-8, atol=1e-10, err_msg=f"{name} of\n{text}")
    if seed % 5 == 0:
        verdicts = {step.verdict for each in model.backprop().gradients.values() for step in each.steps}
        assert verdicts <= {"proved", "tested"}, text
