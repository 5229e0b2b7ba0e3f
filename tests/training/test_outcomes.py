"""What a run says of itself, and the runs that are refused."""

import json

import numpy as np
import pytest

import chainrule as cr
from chainrule.cli.main import main

BOWL = "param a = 3\nloss L = (a - 1)^2 + 1"
X = np.array([0.0, 1, 2, 3, 4, 5])
ROW = "input x, y\nparam w = 0, b = 0\nz = w*x + b\np = sigmoid(z)\n"
ARRAY = "input x[n], y[n]\nparam w, b\nz = w*x + b\np = 1/(1 + exp(-z))\n"
ENTROPY = ROW + "loss L = -(y*log(p) + (1 - y)*log(1 - p))"


@pytest.mark.parametrize(
    ("text", "options", "outcome"),
    [
        (BOWL, {"lr": 0.25}, "converged"),
        (BOWL, {"optimizer": "lbfgs"}, "converged"),
        (BOWL, {"lr": 0.01}, "unfinished"),
        (BOWL, {"lr": 1e-12}, "unfinished"),
        (BOWL, {"lr": 1}, "swinging"),
        (BOWL, {"lr": 0}, "stalled"),
        ("param a = 0\nloss L = cos(a)", {"lr": 0.1}, "stalled"),
        ("param a = 0, b = 0\nloss L = (a*b - 3)^2", {"optimizer": "lbfgs"}, "stalled"),
        ("param a = -1.2, b = 1\nloss L = (1 - a)^2 + 100*(b - a^2)^2", {"epochs": 3}, "unfinished"),
        ("param a = 9\nloss L = cosh(a)", {"epochs": 2}, "unfinished"),
    ],
)
def test_the_outcome(text, options, outcome):
    run = cr.Model.parse(text).train(**options)
    assert (run.outcome, run.converged) == (outcome, outcome == "converged")


def test_a_plateau_is_no_minimum():
    model = cr.Model.parse("input x, y\nparam a = 1, b = 900\nloss L = (a*(1 - exp(-b*x)) - y)^2")
    data = {"x": X + 1, "y": 9 * (1 - np.exp(-0.5 * (X + 1)))}
    assert not model.train(data, optimizer="lbfgs").converged
    assert model.train(data).params == pytest.approx({"a": 9, "b": 0.5})


def test_a_slope_that_is_a_little_off_is_not_passed_as_converged():
    model = cr.Model.parse("input x, y\nparam w = 0, b = 0\nloss L = (w*x + b - y)^2")
    run = model.train({"x": X / 5, "y": 7000 * X / 5 - 2000 + 900 * np.cos(9 * X)}, optimizer="sgd")
    assert not run.converged and run.standard_errors is None


@pytest.mark.parametrize("options", [{}, {"optimizer": "lbfgs"}, {"batch": 2}])
@pytest.mark.parametrize(
    "loss", ["w*x + b - y", "-(w*x + b - y)^2", "-log(w) + (b*x - y)^2", "-sqrt(1 + w^2) + (b - y)^2"]
)
def test_a_loss_with_no_lowest_value(loss, options):
    model = cr.Model.parse(f"input x, y\nparam w = 2, b = 1\nloss L = {loss}")
    with pytest.raises(cr.ChainruleError, match="no lowest value"):
        model.train({"x": X, "y": X**2}, **options)


def test_a_likelihood_whose_spread_shrinks_to_nothing():
    model = cr.Model.parse("input y\nparam m = 1, s = 1\nloss L = log(s) + (y - m)^2/(2*s^2)")
    with pytest.raises(cr.ChainruleError, match="no lowest value"):
        model.train({"y": [2, 2, 2]})


@pytest.mark.parametrize("options", [{}, {"lr": 0.1}])
@pytest.mark.parametrize(
    ("text", "y", "message"),
    [
        (ENTROPY, [1, 1, 2, 1, 2, 2], r"(?s)y holds 1 and 2.*where\(y == 2, 1, 0\)"),
        ("input y\nparam p = 0.5\nloss L = -y*log(p) - (1 - y)*log(1 - p)", [1, 1, 2, 1, 2, 2], "entropy"),
        (ENTROPY, [-1, -1, 1, -1, 1, 1], "y holds -1 and 1"),
        (ENTROPY, [0, 0, 1, 2, 1, 2], "(?s)cross-entropy.*onehot"),
        (ENTROPY, list("aabcbc"), "(?s)column y has 3 labels.*onehot"),
        (ARRAY + "loss L = mean(softplus(z) - y*z) + w^2", [1, 1, 2, 1, 2, 2], "cross-entropy"),
        (ARRAY + "loss L = -sum(y*log(p + 1e-9) + (1 - y)*log(1 - p + 1e-9))", [1, 1, 2, 1, 2, 2], "entropy"),
        (ROW + "loss L = max(z, 0) - z*y + log(1 + exp(-abs(z)))", [1, 1, 2, 1, 2, 2], "cross-entropy"),
        (ROW + "loss L = -(3*y*log(p) + (1 - y)*log(1 - p))", [1, 1, 2, 1, 2, 2], "cross-entropy"),
        (ROW + "loss L = log(1 + exp(-y*z))", [0, 0, 1, 0, 1, 1], "must be -1 or 1"),
        (ARRAY + "loss L = mean(max(0, 1 - y*z)) + w^2/9", [0, 0, 1, 0, 1, 1], "must be -1 or 1"),
        (ROW + "loss L = exp(z) - y*z", [3, -1, 2, 5, 4, 9], "cannot be negative"),
    ],
)
def test_a_target_outside_the_range_of_its_loss(text, y, message, options):
    with pytest.raises(cr.ChainruleError, match=message):
        cr.Model.parse(text).train({"x": X, "y": y}, **options)


def test_the_remedy_for_classes_1_and_2_works():
    expected = cr.Model.parse(ENTROPY).train({"x": X, "y": [0, 0, 1, 0, 1, 1]})
    text = ROW + "loss L = -(where(y == 2, 1, 0)*log(p) + (1 - where(y == 2, 1, 0))*log(1 - p))"
    run = cr.Model.parse(text).train({"x": X, "y": [1, 1, 2, 1, 2, 2]})
    assert run.params == pytest.approx(expected.params)


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        ("-(y*log(p) + (1 - y)*log(1 - p))", [0.1, 0.3, 0.2, 0.9, 0.6, 1]),
        ("-(y*log(p) + (9 - y)*log(1 - p))", [1, 3, 2, 7, 6, 9]),
        ("-((y - 1)*log(p) + (2 - y)*log(1 - p))", [1, 1, 2, 1, 2, 2]),
        ("z^2 - 2*y*z", [-3, 1, 2, 1, 2, 7]),
        ("y*exp(-z) + z", [1, 1, 2, 1, 2, 2]),
    ],
)
def test_targets_that_suit_their_loss(loss, y):
    assert cr.Model.parse(ROW + f"loss L = {loss}").train({"x": X, "y": y}).converged


def test_the_command_and_the_page_lead_with_the_outcome(capsys):
    assert main(["train", "line_fit", "--epochs", "5"]) == 0
    assert "Did not converge: it ran out of epochs" in capsys.readouterr().out.splitlines()[1]
    assert main(["train", "line_fit", "--optimizer", "auto", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["converged"] and result["standard_errors"].keys() == {"a", "b"}


@pytest.mark.parametrize(
    ("name", "options", "said", "unsaid"),
    [
        ("line_fit", {}, ["Levenberg-Marquardt", "trust region", "Standard error"], "BFGS"),
        ("logistic_fit", {}, ["BFGS keeps", "Converged."], "Marquardt"),
        ("three_classes", {}, ["Adam", "20 stages"], "The first update"),
    ],
)
def test_the_document_explains_the_method_that_ran(name, options, said, unsaid):
    page = cr.Model.load(name).train(optimizer="auto", **options).explain().html
    assert all(words in page for words in said) and unsaid not in page


@pytest.mark.parametrize("loss", ["(1 - a)^2 + 100*(b - a^2)^2", "cosh(3*a) + cosh(b - a)"])
def test_an_interrupted_fit_keeps_its_best(loss, interrupt_after):
    model = cr.Model.parse(f"param a = -1.2, b = 1\nloss L = {loss}")
    interrupt_after(2)
    run = model.train()
    assert run.to_dict()["outcome"] == "interrupted" and run.loss < model.evaluate()["L"]
    assert "interrupted" in run.explain().html
