"""Our own derivations pass, and one mistake planted in each is found on its line."""

import random

import pytest
import sympy as sp

import chainrule as cr
from chainrule.read.formula import read_formula
from chainrule.rewrite.to_sympy import to_sympy

X = sp.Symbol("x")
OUTER = [sp.sin, sp.cos, sp.exp, sp.tanh, sp.atan, lambda u: sp.log(1 + u**2), lambda u: u**3,
         lambda u: sp.sqrt(2 + u**2), lambda u: 1 / (2 + u**2)]  # fmt: skip
MODELS = ["neuron", "shared_path", "cake", "mlp", "attention", "layernorm", "logistic", "least_squares",
          "conv1d", "cake_matrix"]  # fmt: skip
SWAPS = [(" + ", " - "), (" - ", " + "), ("sin", "cos"), ("cos", "sin"), ("^2", "^3"), (" 2*", " "),
         (".T", ""), ("/n", ""), ("/sqrt(d)", "")]  # fmt: skip
FORMULAS, PER_MODEL = 120, 8  # 200 in all


def formula(dice, depth=2):
    if not depth:
        return dice.randint(1, 4) * X ** dice.randint(1, 2) + dice.randint(0, 3)
    if dice.random() < 0.6:
        return dice.choice(OUTER)(formula(dice, depth - 1))
    a, b = dice.choice(OUTER)(formula(dice, 0)), formula(dice, depth - 1)
    return a * b if dice.random() < 0.6 else a + b


def slips(text):
    """Mistakes that can be typed into any line."""
    yield f"-({text})"
    yield f"2*({text})"
    for old, new in SWAPS:
        if old in text:
            yield text.replace(old, new, 1)


def changes_the_value(text, right):
    """By SymPy, so that the checker is not its own witness."""
    planted = to_sympy(read_formula(text).equation.body).doit()
    gap = sp.lambdify(X, planted - right, "mpmath")
    return max(abs(gap(x)) for x in (0.3, 0.7, -0.4)) > 1e-6


def assert_found(lines, place, planted, model=None):
    report = cr.check("\n".join(lines), model)
    assert report.all_right, str(report)
    report = cr.check("\n".join([*lines[:place], planted, *lines[place + 1 :]]), model)
    flagged = [line.line for line in report.lines if line.verdict != "right"]
    assert flagged == [place + 1] and report.first_wrong == place + 1, str(report)


@pytest.mark.parametrize("seed", range(FORMULAS))
def test_a_mistake_in_the_steps_of_a_derivative(seed):
    dice = random.Random(seed)
    expression = formula(dice)
    derivation = cr.diff(expression, X)
    texts = [step.text for step in derivation.steps]
    lines = [derivation.to_dict()["steps"][0]["before"], *[f"= {text}" for text in texts]]
    place = dice.randrange(len(texts))
    choices = list(slips(texts[place]))
    dice.shuffle(choices)
    planted = next(text for text in choices if changes_the_value(text, expression.diff(X)))
    assert_found(lines, place + 1, f"= {planted}")


def backward_pass(model):
    gradients = model.backprop().gradients
    return [(name, gradients[name].text) for name in gradients]


@pytest.mark.parametrize("name", MODELS)
def test_a_mistake_in_a_backward_pass(name):
    model = cr.Model.load(name)
    derived = backward_pass(model)
    subscripts = {"x": "[i]", "w": "[i]"} if name == "conv1d" else {}
    lines = [f"d{by}{subscripts.get(by, '') if '[' in right else ''} = {right}" for by, right in derived]
    assert cr.check("\n".join(lines), model).all_right
    for seed in range(PER_MODEL):
        dice = random.Random(f"{name} {seed}")
        place = dice.randrange(len(lines))
        left, _, right = lines[place].partition(" = ")
        planted = f"{left} = {dice.choice(list(slips(right)))}"
        report = cr.check("\n".join([*lines[:place], planted, *lines[place + 1 :]]), model)
        assert [line.line for line in report.lines if line.verdict != "right"] == [place + 1], str(report)
        # At the cake's values every relu is open, so a mistake inside one still holds there.
        assert report.first_wrong == place + 1 or (name.startswith("cake") and "step(" in planted), str(
            report
        )
