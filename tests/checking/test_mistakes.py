"""What is said about a wrong line."""

import math

import pytest

import chainrule as cr

CASES = [
    ("neuron", "dL/dz = y - yhat", "sign", "reversed"),
    ("neuron", "dL/dw2 = 0.5379", "sign", "reversed"),
    ("mlp", "dZ = P - Y", "factor", "1/n"),
    ("attention", "dQ = dS @ K", "factor", "1/sqrt(d)"),
    ("least_squares", "dr = r/n", "factor", "by 2"),
    (None, "∫ cos(2x) dx = sin(2x) + C", "factor", "1/2"),
    (None, "d/dx sin(x^2) = cos(x^2)", "inner derivative", "2*x"),
    ("neuron", "dL/db = dL/dyhat", "inner derivative", "∂yhat/∂z"),
    ("mlp", "dA = dH", "inner derivative", "∂H/∂A"),
    ("shared_path", "dL/dh1 = p - y", "path", "h2"),
    (None, "d/dx (x^2 sin x) = 2x sin x", "path", "sin(x)"),
    (None, "d/dx (x^2 sin x) = 2x cos x", "rule", "product"),
    ("mlp", "dH = dZ @ W2", "transpose", "W2"),
    ("mlp", "dW2 = dZ @ H.T", "order", "order"),
    ("mlp", "db2 = sum(dZ, K)", "axis", "over n"),
    ("attention", "dS = P*(dP - sum(dP*P, n))", "axis", "over m"),
    ("attention", "dS = dP*P*(1 - P)", "diagonal", "∂P/∂S"),
    ("neuron", "dL/dw2 = (yhat - y)*x1", "variable", "w1"),
    ("mlp", "dA = dH*(1 - A^2)", "variable", "where H belongs"),
    ("cake", "z2 = -2.1 + 4.8 + 0.5 = 3.4", "arithmetic", "3.4"),
    ("cake", "z1 = 3.5 + 2.5 + 1", "arithmetic", "2.4"),
    ("neuron", "yhat = 0.7310", "arithmetic", "cut off"),
]


@pytest.mark.parametrize(("model", "text", "kind", "words"), CASES, ids=[case[1] for case in CASES])
def test_the_mistake_is_named_and_the_correction_is_right(model, text, kind, words):
    (line,) = cr.check(text, model).lines
    assert line.verdict == "wrong" and line.mistake.kind == kind and words in line.mistake.explanation
    assert cr.check(line.correction, model).all_right


@pytest.mark.parametrize(
    ("model", "text"),
    [("neuron", "dL/dz = exp(b) + 7"), ("neuron", "yhat = 0.9"), (None, "d/dx x^3 = ln(x)")],
)
def test_no_mistake_is_named_unless_it_reproduces_the_line(model, text):
    (line,) = cr.check(text, model).lines
    assert line.verdict == "wrong" and line.mistake is None and line.correction


def test_the_failing_link_and_both_values():
    (line,) = cr.check("d/dx (x e^x) = e^x + x e^x = 2x e^x = x e^x + x e^x").lines
    assert line.link == ("e^x + x e^x", "2x e^x")
    x = line.counterexample.values["x"]
    assert line.counterexample.expected == pytest.approx((1 + x) * math.exp(x))
    assert line.counterexample.found == pytest.approx(2 * x * math.exp(x))


def test_a_counterexample_of_arrays_can_be_reproduced():
    model = cr.Model.load("least_squares")
    example = cr.check("dw = X.T @ r", model).lines[0].counterexample
    values = {name: example.values[name] for name in ("X", "y", "w", "b")}
    assert model.compile()(**values)[1]["w"][example.entry] == pytest.approx(example.expected)


def test_a_conditional_line_gets_the_general_one():
    (line,) = cr.check("dL/dw1 = yhat - y", "neuron").lines
    assert line.correction == "dL/dw1 = (yhat - y)*x1" and "x1 = 0" in line.message


def test_a_wrong_integral_gets_the_right_one():
    (line,) = cr.check("∫ x e^x dx = x^2 e^x/2").lines
    assert line.verdict == "wrong" and cr.check(line.correction).all_right
