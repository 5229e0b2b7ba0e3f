"""The lines that a teacher would write, and the reasons given for them."""

from itertools import pairwise

import pytest
import sympy as sp

import chainrule as cr


def gradients(name):
    return cr.Model.load(name).backprop().gradients


def words(result):
    return " ".join(line.explanation for line in result.outline)


@pytest.mark.parametrize("name", ["neuron", "mlp", "layernorm", "rnn", "attention", "deep"])
def test_an_outline_parts_the_steps_among_its_lines(name):
    for gradient in gradients(name).values():
        outline = gradient.outline
        assert [step.text for line in outline for step in line.steps] == [s.text for s in gradient.steps]
        assert all(line.text == line.steps[-1].text and line.explanation for line in outline)
        assert all(a.to_dict()["after"] == b.to_dict()["before"] for a, b in pairwise(outline))
        assert {line.verdict for line in outline} <= {"proved", "tested"}


def test_the_classifier_fits_a_blackboard():
    found = gradients("mlp")
    assert [line.text for line in found["W2"].outline] == [
        "sum(dZ[k,j]*∂Z[k,j]/∂W2[i,j], k)",
        "sum(dZ[k,j]*H[k,i], k)",
        "H.T @ dZ",
    ]
    assert len(found["Z"].outline) <= 8
    assert "P[i,j]*(1 - P[i,j]) where k = j, and -P[i,j]*P[i,k] elsewhere" in words(found["Z"])
    assert not any("kronecker" in step.text for name in ("P", "A", "W1") for step in found[name].steps)


def test_layer_norm_names_its_paths_and_its_fact():
    found = gradients("layernorm")
    assert sum(len(gradient.outline) for gradient in found.values()) <= 20
    assert "three paths" in words(found["X"]) and found["X"].outline[0].rule == "sum over paths"
    assert "deviations from a mean sum to zero" in words(found["mu"])
    assert found["g"].outline[0].rule == "chain rule"


def test_the_neuron_shows_what_cancels():
    last = gradients("neuron")["z"].outline[-1]
    assert (last.rule, last.text) == ("cancel", "yhat - y") and "yhat and 1 - yhat" in last.explanation


def test_a_state_has_two_paths():
    first = gradients("rnn")["h"].outline[0]
    assert first.text == "sum(da[t+1,k]*∂a[t+1,k]/∂h[t,j], k) + dp[t]*∂p[t]/∂h[t,j]"
    assert "two paths" in first.explanation


def test_a_quotient_lists_its_parts_and_their_derivatives():
    (line, *_) = cr.diff("sin(x)/(1 + x^2)").outline
    assert "u = sin(x), v = 1 + x^2, ∂u/∂x = cos(x) and ∂v/∂x = 2*x" in line.explanation


@pytest.mark.parametrize("text", ["sigmoid(x)", "1/(1 + exp(-x))"])
def test_the_sigmoids_slope_adds_and_subtracts_one(text):
    assert "add and subtract 1" in [line.rule for line in cr.diff(text).outline]


def test_a_law_takes_no_letter_of_the_model():
    model = cr.Model.parse("input y[n], u\nparam p[n]\nloss L = u*sum((p - y)^3)/n")
    explanation = words(model.backprop().gradients["p"])
    assert "power rule" in [line.rule for line in model.backprop().gradients["p"].outline]
    assert "n = 3" not in explanation and "u = p" not in explanation


@pytest.mark.parametrize(
    "text",
    ["ln(x*(1 - x))", "log(x^2/(3*(x - 2)))", "ln(a*exp(-x^2)/x)", "ln(x^a*(1 - x)^3)", "2*ln(sqrt(x)/a)"],
)
def test_a_logarithm_comes_apart_first(text):
    result, (x, a) = cr.diff(text, "x"), sp.symbols("x a")
    assert result.outline[0].rule == "take the logarithm apart"
    assert {line.verdict for line in result.outline} <= {"proved", "tested"}
    point = {"x": 2.5 if "- 2" in text else 0.3, "a": 2}
    expected = sp.sympify(text).diff(x).subs({x: point["x"], a: 2})
    assert result.at(point) == pytest.approx(float(expected))


def test_a_logarithm_that_stays_in_the_result_stays_whole():
    assert "log(p/q)" in cr.diff("p*log(p/q)", "p").text


def test_a_page_has_the_outline_and_can_print_every_step(tmp_path):
    document = cr.Model.load("mlp").explain()
    for detail in ("outline", "steps"):
        document.save(tmp_path / f"{detail}.md", detail=detail)
    outline, steps = ((tmp_path / f"{name}.md").read_text(encoding="utf-8") for name in ("outline", "steps"))
    assert "Constant multiple rule" in steps and "Constant multiple rule" not in outline
    assert "In smaller steps" in document.html


def test_a_local_derivative_says_what_it_holds_fixed():
    assert "with mu[i] and s[i] held fixed" in words(cr.Model.load("layernorm").backprop().gradients["X"])
    rnn = cr.Model.load("rnn").backprop().gradients
    assert "with h[t-1,l] held fixed" in words(rnn["W"]) and "held fixed" not in words(rnn["v"])
    assert "with h[t-1,l] held fixed at the later steps" in words(rnn["s"])
    assert "through an earlier step" in words(rnn["s"]) and "another path" not in words(rnn["W"])


def test_a_local_derivative_shows_its_rule_and_its_form_before_the_forward_names():
    norm, classifier = (cr.Model.load(name).backprop().gradients for name in ("layernorm", "mlp"))
    assert "= -(X[i,j] - mu[i])/s[i]^2 = -N[i,j]/s[i]" in words(norm["s"])
    assert "∂u/∂X[i,j] = 2*(X[i,j] - mu[i])/d" in words(norm["X"])
    assert "= 1 - tanh(A[i,j])^2 = 1 - H[i,j]^2" in words(classifier["A"])
    assert "P[i,j] and P[i,k] stand above and below" in words(classifier["Z"])


def test_an_index_that_is_renamed_is_named():
    assert "now calls its index j" in words(cr.Model.load("rnn").backprop().gradients["s"])


def test_nothing_is_said_to_change_with_a_later_step():
    lstm = cr.Model.load("lstm").backprop().gradients
    assert "held fixed" not in words(lstm["O"]) + words(lstm["X"])
    assert "with H[t-1,l,p] held fixed" in words(lstm["W"])
