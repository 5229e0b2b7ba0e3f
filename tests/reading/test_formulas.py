"""Formulas as people write them, against the same formulas in Python."""

from math import asin, cos, e, erf, exp, log, pi, sin, sqrt, tan, tanh

import pytest

import chainrule as cr

x, y, a, b = 0.7, 1.9, 1.3, 0.4
AT = {"x": x, "y": y, "a": a, "b": b}


def logistic(u):
    return 1 / (1 + exp(-u))


TEXT = {
    "3x^2 + 2x": 3 * x**2 + 2 * x,
    "x**2 y": x**2 * y,
    "x^2y": x**2 * y,
    "sin x cos x": sin(x) * cos(x),
    "sin 2x + 1": sin(2 * x) + 1,
    "sin x / cos x": tan(x),
    "sin^2 x + cos^2(x)": 1,
    "sin^-1(x)": asin(x),
    "sin x^2": sin(x**2),
    "e^-x": exp(-x),
    "e^-x^2": exp(-(x**2)),
    "2e^x": 2 * exp(x),
    "2e-3x + .5 + 1.": 0.002 * x + 1.5,
    "2^-x*3": 2**-x * 3,
    "-x^2": -(x**2),
    "2^3^2": 512,
    "a/b/x": a / b / x,
    "a/b*x": a / b * x,
    "a - -b": a + b,
    "|x - y||a|": abs(x - y) * a,
    "||x| - y|": abs(x - y),
    "|x|/|y| + |a|b": x / y + a * b,
    "[x + 1]*2": (x + 1) * 2,
    "y[1 - x]": y * (1 - x),
    "3! + 2!^2": 10,
    "log(x, 10) + log2(8)": log(x, 10) + 3,
    "log_2(8)": 3,
    "y = x^2": x**2,
    "f(x, y) = x y": x * y,
    "y(1-y)": y * (1 - y),
    "a(1 - e^-x)": a * (1 - exp(-x)),
    "2(x+1)(y-1)": 2 * (x + 1) * (y - 1),
    "ReLU(x) + TANH(x) + Sigmoid(x)": x + tanh(x) + logistic(x),
    "where(0 < x < 1, 2, 3) + where(x > 1 or y >= 1.9, 10, 20)": 12,
    "where((x > 0) & (y < 0), 1, 5)": 5,
    "max(x, y, a) - min(x, y, b)": y - b,
    "leaky_relu(-x, 0.2) + elu(-x)": -0.2 * x + exp(-x) - 1,
    "gelu(x)": x * (1 + erf(x / sqrt(2))) / 2,
    "logsumexp(a, b)": log(exp(a) + exp(b)),
    "(-8)^(1/3) + (-32)^(3/5) + cbrt(-27)": -13,
    "mod(-7, 3) + floor(-x) + sign(-x)": 0,
    "d/dx (x^3) + 1": 3 * x**2 + 1,
    "d/dx x sin x": sin(x) + x * cos(x),
    "d^2/dx^2 (x^3)": 6 * x,
    "d(x^2 y)/dx": 2 * x * y,
    "x := x - a ∂/∂x (x^2)": x - a * 2 * x,
    "x² + y⁻¹ − 2·a × b": x**2 + 1 / y - 2 * a * b,
    "√x + √(x+1) + ∛8": sqrt(x) + sqrt(x + 1) + 2,
    "2πx": 2 * pi * x,
    "σ(x)\u00a0–\u202f1": logistic(x) - 1,
    "½x²": x**2 / 2,
    "sin²x": sin(x) ** 2,
    "eˣ": exp(x),
    "log₂(8)": 3,
    "log₁₀ 1000": 3,
    "⌊y⌋ + ⌈x⌉": 2,
    "exp(1) + e + pi": 2 * e + pi,
    "x^2.": x**2,
}
LATEX = {
    r"$$\frac{1}{1+e^{-x}}$$": logistic(x),
    r"\[ H(y, x) = -y \log x - (1-y)\log(1-x). \]": -y * log(x) - (1 - y) * log(1 - x),
    "\\begin{equation}\n  L = \\tfrac12 (x-y)^2 \\label{eq:1},\n\\end{equation}": (x - y) ** 2 / 2,
    r"\begin{align*} f(x) &= ax \\ &\quad + b \nonumber \end{align*}": a * x + b,
    r"\frac12x + \frac xy + \frac1{y}": x / 2 + x / y + 1 / y,
    r"{a \over b}": a / b,
    r"\sqrt[3]{x} + \sqrt[5]{-32} + \sqrt2": x ** (1 / 3) - 2 + sqrt(2),
    r"\Big( x + 1 \Big)^2 \bigl[ y \bigr] \left\{ a \right\}": (x + 1) ** 2 * y * a,
    r"x\,y\;a\!b~\quad": x * y * a * b,
    r"\operatorname{erf}(x) + \mathrm{tanh}(x) + \text{ReLU}(y)": erf(x) + tanh(x) + y,
    r"ReLU(x) = \max\{0, x\}": x,
    r"\log_b a + \log_{10}{x} + \log_2x": log(a, b) + log(x, 10) + log(x, 2),
    r"\sin^{-1} x + \cos^2x + \sin{2x}": asin(x) + cos(x) ** 2 + sin(2 * x),
    r"e^2x + \mathrm{e}^{x}": e**2 * x + exp(x),
    r"e^{(x-1)}": exp(x - 1),
    r"$x^ab$": x**a * b,
    r"\exp\left(-\frac{x^2}{2}\right)\exp\{y\}": exp(-(x**2) / 2 + y),
    r"\lvert x-y \rvert + \left| -a \right| + \|b\|": abs(x - y) + a + b,
    r"\begin{cases} x & x > 1 \\ ax, & \text{otherwise.} \end{cases}": a * x,
    r"\begin{cases} 0 & \text{if } x < 0 \\ x & \text{if } 0 \le x \le 1 \\ 1 & x > 1\end{cases}": x,
    r"\frac{\partial}{\partial x} \left( x^2 y \right)": 2 * x * y,
    r"\frac{\mathrm{d}}{\mathrm{d}x} \sin x": cos(x),
    r"\frac{\partial^2}{\partial x \partial y} x^2 y^2": 4 * x * y,
    r"\sigma(x)(1 - \sigma(x)) - \sigma'(x)": 0,
    r"\sum_{k=1}^{4} k x + 1": 10 * x + 1,
    r"\sum_{k=0}^{3} \frac{x^k}{k!}": 1 + x + x**2 / 2 + x**3 / 6,
    r"2 \times 10^{-3} \cdot x \div y": 0.002 * x / y,
    r"\binom{5}{2}": 10,
    r"xsin(x) + {ab}": x * sin(x) + a * b,
    r"f(x) = x^2 \qquad (3)": x**2,
    r"{\displaystyle f(x)={\frac {a}{1+x}}}": a / (1 + x),
    r"D_{KL}(P \| Q) = x \log x": x * log(x),
    r"\left\{\begin{array}{ll} x & x > 1 \\ 2 & \text{otherwise}\end{array}\right.": 2,
    "e^{pi x}": exp(pi * x),
    r"\sin\pi x": sin(pi * x),
}


@pytest.mark.parametrize("formula", [*TEXT, *LATEX])
def test_reads_as_written(formula):
    assert cr.evaluate(formula, AT) == pytest.approx((TEXT | LATEX)[formula], rel=1e-13, abs=1e-15)


@pytest.mark.parametrize(
    "spellings",
    [
        ["w1", "w_1", "w_{1}", "w₁"],
        ["yhat", "y_hat", "ŷ", "y\u0302", r"\hat{y}", r"\hat y", r"\widehat{y}"],
        ["alpha", "α", r"\alpha"],
        ["ε", "ϵ", r"\epsilon", r"\varepsilon", "epsilon"],
        [r"\hat{y}_i", r"\hat{y_i}", "yhat_i", "ŷᵢ"],
        [r"W^{(2)}", "W__2", "W⁽²⁾", r"\mathbf{W}^{[2]}"],
        [r"w_{\text{age}}", "w_age", r"w_\mathrm{age}"],
        [r"\beta_{10}", "β₁₀", "beta10"],
        [r"h_{t-1}", "hₜ₋₁", "h_(t-1)"],
        [r"P(y=1 \mid X)", "P(y=1|X)", "P( y = 1 | X )"],
        [r"\mathrm{lr}", "lr"],
    ],
)
def test_spellings_are_one_name(spellings):
    for written in spellings:
        for given in spellings:
            assert cr.diff(f"({written})^2", given).at({given: 3}) == 6


@pytest.mark.parametrize(
    "name", ["E", "I", "S", "N", "beta", "gamma", "lambda", "e", "pi", "step", "mean", "np"]
)
def test_ordinary_names(name):
    assert cr.diff(f"{name}^2", name).at({name: [3.0]}).tolist() == [6]


V, W = [1.0, 2.0, 4.0], [0.5, -1.0, 2.0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (r"\frac{1}{n}\sum_{i=1}^n (x_i - w_i)^2", (0.25 + 9 + 4) / 3),
        (r"\sum_i x_i w_i", 6.5),
        (r"\sum x_i^2", 21),
        (r"\sum_{i=1}^{n} x^2_i", 21),
        (r"\sum_{i=2}^{n} (x_i - x_{i-1})^2", 5),
        (r"\sum_{i=1}^{n-1} (x_{i+1} - x_i)", 3),
        (r"\sum_{i=0}^{n} x_i 2^i", 21),
        (r"\sum_{i=1}^{n} i x_i", 17),
        (r"\sum_{i=1}^{n}\sum_{j=1}^{n} x_i w_j", 10.5),
        (r"\frac{1}{m}\sum_{i=1}^{m} x^{(i)} w^{(i)}", 6.5 / 3),
        (r"x_1 + x_2 + \dots + x_n", 7),
        (r"x_1^2 + \cdots + x_n^2", 21),
        ("w1*x1 + w2*x2 + ... + w_n*x_n", 6.5),
        (r"\sum_{i=1}^n x_i + \sum_{j=0}^m w_j", 8.5),
        (r"\sum_{j=0}^n w_j + \sum_{j=1}^n w_j^2", 6.5),
        (r"\sum_{i=1}^n (x_i - x_{i-1})", 3),
        (r"\mathbf{w} \cdot \mathbf{x}", 6.5),
        (r"\max_i x_i", 4),
        (r"\log\sum_{j=1}^K e^{x_j}", log(e + e**2 + e**4)),
        (r"\mathbf{w}^\top \mathbf{x} + \lVert x \rVert_2^2 + \|w\|_1", 6.5 + 21 + 3.5),
        (r"w^T x + \langle w, x \rangle", 13),
        ("wᵀx", 6.5),
        ("w·x + ||x||^2", 27.5),
        ("sum(x[i]*w[i], i) + x[0]", 7.5),
        ("Σ(x - w)²", 13.25),
        ("mean(x) + var(x) + max(x)", 7 / 3 + 14 / 9 + 4),
    ],
)
def test_sums_and_vectors(formula, expected):
    assert cr.evaluate(formula, {"x": V, "w": W}) == pytest.approx(expected, rel=1e-13)


def test_a_short_sum_over_names_of_their_own():
    assert cr.evaluate(r"\sum_{i=1}^{3} x_i + x_1 + \dots + x_3", {"x1": 1, "x2": 2, "x3": 4}) == 14


def test_an_update_with_an_unspecified_gradient():
    values = {"θ_j": 1, "α": 0.1, "∂J/∂θ_j": 4}
    assert cr.evaluate("θ_j := θ_j - α ∂J/∂θ_j", values) == 0.6
    assert (
        cr.evaluate(
            r"\theta_j \leftarrow \theta_j - \alpha \frac{\partial}{\partial \theta_j} J(\theta)", values
        )
        == 0.6
    )


def test_a_subscript_belongs_to_its_own_letter():
    assert cr.evaluate("w₁x₁ + w₁x", {"w1": 2, "x1": 3, "x": 5}) == 16
    assert cr.evaluate(r"1 - \beta^t_1", {"beta1": 0.5, "t": 2}) == 0.75
