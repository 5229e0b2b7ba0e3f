"""Reading, deriving and compiling, against SymPy, JAX and CasADi: `python benchmarks/deriving.py`."""

import itertools
import re
import statistics
import sys
from functools import partial

import casadi
import jax
import numpy as np
import sympy as sp
from sympy.parsing.latex import parse_latex
from sympy.parsing.sympy_parser import (
    convert_xor,
    implicit_multiplication,
    parse_expr,
    standard_transformations,
)
from timing import duration, once, peak, race, report

import chainrule as cr
from chainrule.examples import bundled
from chainrule.printing.text import shape_text
from chainrule.read.formula import read_formula

TEXT = [
    "3x^2 + 2x", "x^2*sin(x) + exp(-x)/(1 + x)", "-(y*log(p) + (1 - y)*log(1 - p))", "w1*x1 + w2*x2 + b",
    "exp(-(x - mu)^2/(2*s^2))/sqrt(2*pi*s^2)",
]  # fmt: skip
LATEX = [
    r"\frac{1}{1 + e^{-x}}", r"x^2 \sin(x) + \sqrt{x + 1}", r"-y \log(p) - (1 - y) \log(1 - p)",
    r"\frac{x^2 - 2x - 8}{x^2 - 9}", r"w_1 x_1 + w_2 x_2 + b",
]  # fmt: skip


def reading():
    rules = (*standard_transformations, implicit_multiplication, convert_xor)
    peers = {
        "parse_expr": (TEXT, lambda f: parse_expr(f, transformations=rules)),
        "parse_latex": (LATEX, parse_latex),
    }
    for name, (formulas, peer) in peers.items():
        times = race({
            "ours": lambda formulas=formulas: [read_formula(formula) for formula in formulas],
            "peer": lambda formulas=formulas, peer=peer: [peer(formula) for formula in formulas],
        })  # fmt: skip
        ratio = times["peer"] / times["ours"]
        report(f"Reading, against `{name}`", f"{ratio:.1f}× as fast", "10×", ratio >= 10)
    sums = [" + ".join(f"{k}*x{k % 977}" for k in range(count)) for count in (10_000, 100_000)]
    short, long = (min(once(lambda text=text: read_formula(text)) for _ in range(3)) for text in sums)
    report(
        "Reading 100,000 terms", f"{duration(long)}, {long / short:.1f}× 10,000", "linear", long / short < 15
    )


def chains():
    def chain(count):
        lines = [f"h{k + 1} = h{k} + w*sin(h{k})" for k in range(count)]
        return "\n".join(["input h0 = 1", "param w = 0.001", *lines, f"loss L = h{count}"])

    short, long = (
        once(lambda count=count: cr.Model.parse(chain(count)).compile()()) for count in (2_000, 20_000)
    )
    report(
        "20,000 equations to a gradient",
        f"{duration(long)}, {long / short:.1f}× 2,000",
        "linear",
        long / short < 15,
    )


def stacked(blocks):
    """The bundled GPT block, with its middle repeated under new names."""
    text = re.sub(r"#.*|\"[^\"\n]*\"", "", bundled("transformer").read_text(encoding="utf-8"))
    lines = [line for line in text.splitlines() if line.strip()]
    first, last = (
        next(k for k, line in enumerate(lines) if line.startswith(start)) for start in ("X[", "Z =")
    )
    shapes = {v.name: v for v in cr.Model.parse(text)._system.parameters if v.name not in ("E", "Pos")}
    own = {*shapes, *(re.match(r"\w+", line)[0] for line in lines[first + 1 : last])}
    result = ["input t[n] in v, y[n] in v", "param E[v,d], Pos[n,d]", lines[first].replace("X[", "Y_0[", 1)]
    for block in range(1, blocks + 1):
        names = {name: f"{name}_{block}" for name in own} | {"X": f"Y_{block - 1}"}
        result.append("param " + ", ".join(names[name] + shape_text(v.shape) for name, v in shapes.items()))
        result += [
            re.sub(r"\w+", lambda m, names=names: names.get(m[0], m[0]), line)
            for line in lines[first + 1 : last]
        ]
    return "\n".join([*result, *[line.replace("Y @", f"Y_{blocks} @") for line in lines[last:]]])


def transformers():
    one, twelve = (
        min(once(lambda t=text: cr.Model.parse(t).compile()) for _ in range(3))
        for text in map(stacked, (1, 12))
    )
    report("The GPT block, derived and compiled", duration(one), "under 2 s", one < 2)
    report("Twelve stacked blocks", f"{twelve / one:.1f}× one", "at most 15×", twelve <= 15 * one)
    document = once(lambda: cr.Model.load("transformer").explain().html)
    report("The GPT block's verified document", duration(document), "under 20 s", document < 20)


def network(widths, tanh, x, weights):
    """Hidden layers and a squared error, one scalar at a time, in any library's numbers."""
    weights = iter(weights)
    for units in widths:
        x = [tanh(sum(next(weights) * value for value in x) + next(weights)) for _ in range(units)]
    return (sum(next(weights) * value for value in x) - 1) ** 2


def network_text(widths, x, weights):
    names, below = (f"w{k}" for k in itertools.count()), [f"x{k}" for k in range(len(x))]
    lines = ["input " + ", ".join(f"x{k} = {value}" for k, value in enumerate(x))]
    lines += [f"param w{k} = {value}" for k, value in enumerate(weights)]
    for start, stop in itertools.pairwise([0, *itertools.accumulate(widths)]):
        for unit in range(start, stop):
            lines.append(f"z{unit} = " + " + ".join([*(f"{next(names)}*{h}" for h in below), next(names)]))
            lines.append(f"h{unit} = tanh(z{unit})")
        below = [f"h{unit}" for unit in range(start, stop)]
    return "\n".join([*lines, "p = " + " + ".join(f"{next(names)}*{h}" for h in below), "loss L = (p - 1)^2"])


def with_casadi(widths, x, weights):
    w, known = casadi.SX.sym("w", len(weights)), casadi.SX.sym("x", len(x))
    loss = network(widths, casadi.tanh, casadi.vertsplit(known), casadi.vertsplit(w))
    return casadi.Function("f", [w, known], [casadi.gradient(loss, w), loss])(weights, x)[0].full().ravel()


def with_jax(widths, x, weights):
    function = jax.jit(jax.value_and_grad(lambda w, x: network(widths, jax.numpy.tanh, x, w)))
    return jax.block_until_ready(function(weights, x))


def with_sympy(widths, x, weights):
    w, known = sp.symbols(f"w:{len(weights)}"), sp.symbols(f"x:{len(x)}")
    loss = network(widths, sp.tanh, known, w)
    return sp.lambdify([w, known], [loss, *[loss.diff(name) for name in w]], cse=True)(weights, x)


def with_chainrule(text):
    return list(cr.Model.parse(text).compile()()[1].values())


def first_gradients():
    jax.config.update("jax_enable_x64", True)
    for inputs, *widths in ((18, 50), (48, 200), (69, 70, 72)):
        count = sum((a + 1) * b for a, b in itertools.pairwise([inputs, *widths])) + widths[-1]
        random = np.random.default_rng(0)
        x, weights = random.normal(size=inputs), random.normal(size=count) / 9
        problem = (widths, x.round(4).tolist(), weights.round(4).tolist())
        ours, theirs = partial(with_chainrule, network_text(*problem)), partial(with_casadi, *problem)
        np.testing.assert_allclose(ours(), theirs(), atol=1e-12)
        mine = statistics.median(once(ours) for _ in range(5))
        if count < 5000:
            peer = min(once(partial(rival, *problem)) for rival in (with_jax, with_sympy))
            name, target = "the better of `jax.jit` and `lambdify`", 10
        else:
            peer, name, target = statistics.median(once(theirs) for _ in range(5)), "CasADi", 1
        work = f"Text to first gradient, {count:,} scalars in layers of {widths}, against {name}"
        measured = f"{duration(mine)}, {peer / mine:.2f}× as fast; {peak(ours) / 2**20:.1f} MiB"
        report(work, measured, f"{target}×", peer / mine >= target)


if __name__ == "__main__":
    for part in (reading, chains, transformers, first_gradients):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
