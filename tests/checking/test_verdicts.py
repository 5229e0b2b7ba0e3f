"""The verdict on each kind of line. The true values were worked out by hand."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chainrule as cr

LETTERS = {"right": "r", "wrong": "w", "follows": "f", "conditional": "c", "unreadable": "u"}

CASES = [
    # Notations
    ("neuron", ["dL/dw2 = dz*x2", "∂L/∂w₂ = (ŷ − y)·x₂", r"\frac{dL}{dw_2} = (\hat y - y) x_2"], "rrr"),
    ("neuron", ["dw2 = dz*x2", "dL_dz = σ(z) - y", "grad_b = dz", r"$dw_2 = dz \cdot x_2$"], "rrrr"),
    ("neuron", ["dL/dz =", "yhat - y", "d^2L/dz^2 = yhat(1 - yhat)", "z = 1.0, yhat ≈ 0.73"], "rrrr"),
    ("mlp", [r"\nabla_{W_1} L = X^\top dA", "dW1[j,k] = sum(X[i,j]*dA[i,k], i)", "∂H/∂A = 1 - H^2"], "rrr"),
    ("mlp", [r"\frac{\partial L}{\partial Z_{ik}} = \frac{1}{n}(P_{ik} - Y_{ik})"], "r"),
    ("mlp", ["dP[i,k]/dZ[i,j] = P[i,k]*(kronecker(k, j) - P[i,j])"], "r"),
    ("logistic", ["dp/dz = diag(p*(1 - p))", "dp/dz = p*(1 - p)", "dz/dw = X", "dz/dw = X.T"], "rrrw"),
    (None, ["f(x) = x^2 e^x", "f'(x) = (x^2 + 2x) e^x", "f'(1) = 8.155", "df/dx = f'(x)"], "rrrr"),
    (None, ["d/dx (g(x) h(x)) = g'(x) h(x) + g(x) h'(x)"], "r"),
    (None, [r"\frac{\partial}{\partial z_j} \sum_{i=1}^n z_i^2 = 2 z_j"], "r"),
    # Corners, and domains
    (None, ["d/dx |x| = x/|x|", "d/dx |x| = 1", "d/dx sqrt(x^2) = 1", "d/dx max(x, 10) = 0"], "rwww"),
    (None, ["d/dx relu(x) = where(x >= 0, 1, 0)", "d/dx ln(x) = 1/|x|"], "rr"),
    # Integrals
    (None, ["∫ 2x dx = x^2 + C", "∫ 1/x dx = ln|x|", "∫₀³ 2x dx = [x²]₀³ = 9", "∫_0^1 x^2 dx = 1/2"], "rrrw"),
    (None, ["u = x^2", "∫ 2x cos(x^2) dx = ∫ cos(u) du = sin(u) + C", "∫ x e^x dx = x e^x"], "rrw"),
    (None, [r"\int_{-\infty}^{\infty} e^{-(x-100)^2} dx = \sqrt{\pi}", "d/dx ∫_0^x e^t dt = e^x"], "rr"),
    (None, ["F(x) = ∫ cos(x) dx", "F'(x) = cos(x)", "G = ∫ 2x dx", "G = x^2 + C"], "rrrr"),
    # Rounding
    ("neuron", ["L = 0.3132"], "w"),
    ("neuron", ["yhat = 0.7311", "L = 0.3132", "L = 0.3133", "L = 0.3134"], "rrrw"),
    ("neuron", ["yhat = 0.7", "yhat = 0.7000"], "rw"),
    ("neuron", ["yhat = 1", "yhat ≈ 1", "z = 1"], "wrr"),
    ("neuron", ["dL/dw2 = dL/dyhat * dyhat/dz * dz/dw2", "= -1.3679 * 0.1966 * 2", "= -0.5379"], "rrr"),
    (None, ["d/dx 2^x = 0.6931*2^x", "d/dx 2^x = 0.6932*2^x", "1/3 = 0.33", "0.1 + 0.2 = 0.3"], "rwrr"),
    ("cake_matrix", ["a = [6.9, 3.2]", "dW = [[5.04, 7.56], [4.32, 6.48]]", "db = [0.72, 1.18]"], "rrw"),
    ("neuron", ["w1 := w1 - lr*dw1 = 0.5269", "w2 = w2 - lr*dw2", "b := b - lr*db", "L = 0.2724"], "rrrr"),
    # Only at the model's values
    ("neuron", ["dL/dw1 = yhat - y", "dL/dw2 = 2*(yhat - y)", "L = -ln(yhat)"], "ccc"),
    ("cake", ["dscore/dz3 = w4"], "c"),
    (None, ["x = 2", "y = x^2", "dy/dx = 2x = 4", "dy/dx = x^2"], "rrrc"),
    # Carried forward
    ("neuron", ["dyhat/dz = yhat", "dL/dz = dL/dyhat * yhat", "dL/db = dL/dyhat * yhat^2"], "wfw"),
    ("neuron", ["z = 1.2", "yhat = 0.7685", "L = 0.2633", "L = 0.2"], "wffw"),
    ("neuron", ["dz = y - yhat", "dw2 = dz*x2", "= 0.5379"], "wrf"),
    ("mlp", ["dH = dZ @ W2", "dA = (dZ @ W2)*(1 - H^2)"], "wf"),
    ("mlp", ["dZ = P - Y", "dW1 = X.T @ ((P - Y) @ W2.T * (1 - H^2))", "db2 = sum(Y - P, n)"], "wfw"),
    (None, ["u = x^2 + 1", "y = ln(u)", "du/dx = x", "dy/dx = x/u", "y' = 2x/u"], "rrwfr"),
    (None, ["f(x) = x^3", "f'(x) = 3x", "f''(x) = 3", "f'(2) = 6"], "rwff"),
    (None, ["d/dx sin(x^2) = cos(x^2)", "= cos(x*x)", "= 2 cos(x^2)", "= 2x cos(x^2)"], "wfwr"),
    # A derivative of an intermediate may be local; that of the loss may not.
    ("shared_path", ["dh2/dw = (1 - h2^2)*h1", "dL/dw = 0.02*w"], "rw"),
    # What cannot be judged
    ("neuron", ["dw3 = x1", "dL/dq = 0", "dL/dw1 = q", "yhat = 0,73", "dz/db = 1"], "uuuur"),
    ("neuron", ["dz = yhat minus y"], "u"),
    ("neuron", ["dz = (yhat - y", "= 3", "db = ((dz", "db = dz"], "uwur"),
    ("mlp", ["L = 0.31", "∂Z/∂W2 = H"], "uu"),
    (None, ["dy/dx = 2x", "f'(x) = 0", "sin x ≈ x", "sqrt(-1) = 2", "9^9^9 = 3", "="], "uuuuuu"),
    (None, [r"\int_{-1}^{1} x^{-2} dx = -2", "z = x^2", "dz = 2x", "y = y + 1"], "wruu"),
    # A derivative by a name of the user's own
    (None, ["y = (3x+1)^2", "u = 3x+1", "dy/du = 2u", "y = u^2", "dy/dx = dy/du * du/dx = 6u"], "rrrrr"),
    (None, ["y = (3x+1)^2", "u = 3x+1", "dy/du = 0", "d^2y/du^2 = 2"], "rrwr"),
    (None, ["y = (a*x+b)^2", "u = a*x+b", "dy/du = 2u", "v = a*b + x", "dy/dv = 0"], "rrrru"),
    (None, ["u = x^2", "y = u*x", "∂y/∂u = x", "dy/du = 3x/2", "dy/du = 0"], "rrrrw"),
    ("neuron", ["u = w1*x1", "dz/du = 1", "dL/du = yhat - y", "dL/du = 0"], "rrrw"),
    # Corners far from 0, close to it, and close together
    (None, ["d/dx relu(x-150) = 0", "d/dx min(x,200) = 1", "d/dx max(x,1000) = 0"], "www"),
    (None, ["d/dx abs(x-1000) = -1", "d/dx abs(x/1000-5000) = -1/1000", "d/dx min(max(x,0),1e-7)=0"], "www"),
    (None, ["d/dx (relu(x-150) - relu(x-150.01)) = 0", "d/dx relu(1 - (x-1000)^2) = 0"], "ww"),
    (None, ["d/dx abs(x-1000) = sign(x-1000)", "d/dx max(x,1000) = where(x > 1000, 1, 0)"], "rr"),
    (None, ["ln(1 + e^x) = max(x,0) + ln(1 + e^(-|x|))", "d/dx sqrt(x^2+1) = x/sqrt(x^2+1)"], "rr"),
    (None, ["d/dx tanh(x - 100) = 0", "∫_30^inf e^(-x) dx = -e^(-30)", "∫_0^10 floor(x) dx = 45"], "wwr"),
    (None, ["∫_0^1 x^2 dx = 1/3 + 1e-10", "∫_0^1 e^x dx = 1.7182818285"], "wr"),
    # Neither an exponent nor a short decimal may be rounded
    (None, ["d/dx x^2.46 = 2.5 x^1.5", "d/dx x^2.46 = 2.46 x^1.5", "d/dx x^2.46 = 2.5 x^1.46"], "www"),
    (None, ["d/dx x^2.46 = 2.46 x^1.46", "d/dx 1.23 x^2 = 2.5 x"], "rw"),
    (None, ["d/dx (x^2/3) = 0.667 x", "d/dx x^(4/3) = (4/3) x^0.333"], "rw"),
    # Words before a claim
    ("neuron", ["Therefore dz = yhat - y", "so dz = yhat - y", "Then, db = dz", "Hence db = -dz"], "rrrw"),
    ("neuron", ["dz = yhat - y, so db = dz", "1. So we have db = dz", "Clearly dz = yhat - y"], "rrr"),
    # Improper integrals
    (None, ["∫_0^inf e^(-a*x) dx = 1/a", "∫_0^inf x e^(-lambda*x) dx = 1/lambda^2"], "rr"),
    (None, ["∫_0^inf e^(-a*x) dx = 2/a", "∫_0^inf sin(x)/x dx = pi/2", "∫_0^inf sin(x)/x dx = pi"], "wrw"),
    (None, ["∫_{-inf}^inf e^(-a x^2) dx = sqrt(pi/a)", "∫_{0}^{inf} lambda e^{-lambda x} dx = 1"], "rr"),
    # Updates
    ("neuron", ["w2 := w2 + 0.1*dw2 = 0.2462", "w2 := w2 - 0.1*dw1 = 0.3269"], "ww"),
    ("neuron", ["w2 := w2 - 0.1*dw2 = 0.3538", "w2 := w2 - 0.5*dz*x2", "w2 := w2 - eta*dw2"], "rrr"),
    ("neuron", ["w2 := 0.3 - 0.1*(-0.5379) = 0.3538", "w2 := 0.3 + 0.1*(-0.5379)"], "rw"),
    ("neuron", ["w2 := w2 - 0.1*(dw2 + 0.01*w2)"], "r"),
    ("mlp", ["W2 := W2 - 0.1*dW2", "W2 := W2 + 0.1*dW2"], "rw"),
    # Mistyped names
    ("neuron", ["yhta = 0.9", "Dz = y - yhat", "dyhta = 1", "yht = 0.9"], "uuuu"),
    ("neuron", ["err = yhat - y", "xhat = x1/2", "yhat2 = yhat^2", "w3 = 1", "Dz := 2"], "rrrrr"),
    # Differentials
    (None, ["u = x^2+1", "du = 2x dx", r"du = 2x\,dx", "du = x dx", "du/dx = 2x"], "rrrwr"),
    (None, ["u = x^2+1", "dx = du/(2x)", "x dx = du/2", "du = 2xdx", "∫ 2x dx = ∫ 1 du"], "rrrrr"),
    (None, ["u = x*y", "du = y dx + x dy", "du = y dx"], "rrw"),
]  # fmt: skip


@pytest.mark.parametrize(("model", "lines", "verdicts"), CASES, ids=[case[1][0][:30] for case in CASES])
def test_verdicts(model, lines, verdicts):
    report = cr.check("\n".join(lines), model)
    assert "".join(LETTERS[line.verdict] for line in report.lines) == verdicts, str(report)
    assert report.first_wrong == (verdicts.index("w") + 1 if "w" in verdicts else None)
    assert all(line.message for line in report.lines if line.verdict != "right")


@pytest.mark.parametrize(
    ("model", "line", "words"),
    [
        (None, "∫_0^inf e^(-a*x) dx = 1/a", "a > 0"),
        (None, "∫_{-1}^{1} 1/x^2 dx = -2", "x = 0"),
        ("neuron", "yhta = 0.9", "Did you mean yhat?"),
        ("neuron", "w2 := w2 + 0.1*dw2", "Right line: w2 := w2 - 0.1"),
    ],
)
def test_the_message_names_the_cause(model, line, words):
    assert words in cr.check(line, model).lines[0].message


@pytest.mark.parametrize("reach", [20, 4096, 10**9])
def test_a_dropped_mask_is_wrong_however_far_it_lies(reach):
    loss = f"sum(where(abs(i - j) < {reach}, A[i,j]*x[j], 0), i, j)"
    model = cr.Model.parse(f"input A[n,n]\nparam x[n]\nloss L = {loss}")
    masks = [
        f"where(abs(i - j) {test}, A[i,j], 0)" for test in (f"< {reach}", f"<= {reach - 1}", f"<= {reach}")
    ]
    report = cr.check("\n".join(f"dx[j] = sum({term}, i)" for term in [*masks, "A[i,j]"]), model)
    found = [line.verdict for line in report.lines]
    assert found[:2] == ["right", "right"] and found[2] != "right" and found[3] == "wrong", str(report)


def test_code_is_not_called_right_short_of_a_mask():
    model = cr.Model.parse(
        "input A[n,n]\nparam x[n]\nloss L = sum(where(i < j + 4096, A[i,j]*x[j], 0), i, j)"
    )
    assert cr.check(lambda A: A.sum(0), model).lines[0].verdict == "unreadable"


def test_a_mask_that_no_entry_reaches_may_be_dropped():
    model = cr.Model.parse("param x[1000]\nloss L = sum(where(i < 4096, x[i]^2, 0), i)")
    assert cr.check("dx = 2*x", model).all_right


def test_a_missed_corner_is_not_blamed_on_its_constant():
    assert cr.check("d/dx min(x,100) = 1").lines[0].mistake is None


def test_rows_of_an_align_block_keep_their_line_numbers():
    rows = [r"\begin{align}", r"dz &= \frac{\partial L}{\partial \hat y} \hat y (1 - \hat y) \\ % chain rule",
            r"&= \hat{y} + y \\", "&= 1.7311", r"\end{align}", "", "# the bias", "db = dz"]  # fmt: skip
    report = cr.check("\r\n".join(rows), "neuron")
    found = [(line.line, line.verdict) for line in report.lines]
    assert found == [(2, "right"), (3, "wrong"), (4, "follows"), (8, "right")]


def test_an_unreadable_line_has_its_place():
    place = cr.check("z = 1\ndz = (yhat - y", "neuron").lines[1].place
    assert (place.line, place.start) == (2, 5)


def test_large_literal_sizes_are_judged_at_small_ones():
    model = cr.Model.parse("input x[784], y[10]\nparam W[10,784]\nr = W @ x - y\nloss L = sum(r^2)")
    report = cr.check("dW = 2*outer(r, x)\ndW = outer(r, x)", model)
    assert [line.verdict for line in report.lines] == ["right", "wrong"]


def test_checking_leaves_the_model_as_it_was():
    model = cr.Model.load("neuron")
    cr.check("u = 2*z\nu = z + z", model)
    assert cr.check("u = z", model).all_right


@pytest.mark.parametrize("text", ["", "# nothing", "x = 1\n" * 2001, "x" * 10_001])
def test_refusals(text):
    with pytest.raises(cr.ChainruleError):
        cr.check(text)


PIECES = [
    "dL/dz", "dW2", "dZ", "d/dx", "x", "H", "Z", "yhat", "f", "f(x)", "u", "'", "=", " = ", "≈", ":=",
    "(", ")", "[", "]", "[i,k]", ",", "+", "-", "*", "/", "@", ".T", "^2", "0", "1.5", "sum(", "∫", "dx",
    "\n", " ", r"\frac{", "}", "_1", " so ", " or ", "Set ", "$", "±", " < ", ". ", "∇", "y", " = 0",
    "(1, 2)",
]  # fmt: skip


def test_a_size_cannot_pass_for_a_constant():
    model = cr.Model.parse("param x[n]\nloss L = mean(x^2)")
    assert cr.check("dx = 2*x/n\ndx = x", model).first_wrong == 2
    assert not cr.check(lambda x: x, model).all_right


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from([None, "neuron", "mlp"]))
def test_any_text_gets_a_report(pieces, model):
    report = cr.check("".join(pieces) + "\n2 + 2 = 4", model)
    assert report.lines and str(report) and report.to_dict()
