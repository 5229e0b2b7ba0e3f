"""Formulas as deep as the stated limit work under Python's own recursion limit, which is left alone."""

import gc
import pickle
import sys

import numpy as np
import pytest

import chainrule as cr

DEPTH = 240
LAYERS = ["sin({})", "(1 + {}/3)", "tanh(0.5 - 2*{})", "1/(2 + {})", "where(x > 0, {}/2, x)", "sqrt(1 + {})"]


def nested(layer, inner="x"):
    for _ in range(DEPTH):
        inner = layer.format(inner)
    return inner


@pytest.fixture(autouse=True)
def settings_are_left_alone(monkeypatch):
    for module, name in ((sys, "setrecursionlimit"), (gc, "disable"), (gc, "set_threshold")):
        monkeypatch.setattr(module, name, lambda *_, name=name: pytest.fail(f"{name} was called"))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_deep_formula(layer):
    text, step = nested(layer), 1e-6
    derivative = cr.diff(text, "x")
    estimate = (cr.evaluate(text, {"x": 0.3 + step}) - cr.evaluate(text, {"x": 0.3 - step})) / (2 * step)
    slope = derivative.at(x=0.3)
    assert slope == pytest.approx(estimate, rel=1e-5, abs=1e-9)
    assert derivative.text and derivative.latex
    assert derivative.at(x=[0.3])[0] == pytest.approx(slope, rel=1e-9)
    function = pickle.loads(pickle.dumps(cr.Model.parse(f"param x\nloss L = {text}").compile()))
    assert function(x=0.3)[1]["x"] == pytest.approx(slope, rel=1e-9)


def test_a_deep_formula_over_arrays():
    model = cr.Model.parse(f"param x[n]\nloss L = sum({nested('sin({})')})")
    value, slope = 0.3, 1.0
    for _ in range(DEPTH):
        value, slope = np.sin(value), slope * np.cos(value)
    assert model.compile()(x=[0.3])[1]["x"][0] == pytest.approx(slope)
    assert model.backprop().gradients["x"].text
