"""Whole answers, with their sentences, conditions and solving. The verdicts were worked out by hand."""

from pathlib import Path

import pytest

import chainrule as cr


def verdicts(report):
    return " ".join(f"{line.line}{line.verdict[0]}" for line in report.lines if line.verdict != "right")


@pytest.mark.parametrize(
    ("file", "judged", "marks"),
    [
        ("by_parts.txt", 4, ""),
        ("coin.md", 7, ""),
        ("cubic.txt", 9, ""),
        ("exponential.tex", 4, "3w"),
        ("lost_root.txt", 7, "8c"),
        ("momentum.md", 6, "6w"),
        ("product_rule.txt", 3, "2w 3f"),
        ("saddle.md", 6, ""),
        ("sigmoid.tex", 4, ""),
        ("slip_in_solving.txt", 7, "5w 6f 7f"),
    ],
)
def test_answers_as_students_write_them(file, judged, marks, tmp_path):
    report = cr.check(Path(__file__).parent / "answers" / file, "neuron" if "momentum" in file else None)
    assert (verdicts(report), len(report.lines)) == (marks, judged), str(report)
    report.save(tmp_path / "report.html")


PARABOLA = "f(x) = x^2 - 4x | f'(x) = 2x - 4 | "
SQUARES = r"Let $J(w) = \frac{1}{2} (Xw - y)^T (Xw - y)$. | Then $\nabla_w J = X^T X w - X^T y$. | "
CIRCLE = "x^2 + y^2 = 25 | "
BOWL = "f(x, y) = x^3 - 3x + y^2 | "

# Lines are parted by " | ". The marks are those of the lines that are not right.
CASES = [
    # Prose
    ("f(x) = x^2 | The answer is f'(x) = 2x", ""),
    ("f(x) = x^2 | The answer is f'(x) = 3x.", "2w"),
    ("f(x) = x^2 | The derivative is 3x.", "2u"),
    ("d/dx (x^2 + x^2) = 2x + 2x | The answer is 4x | The answer is 5x", "3w"),
    ("It's a product, so by the product rule (see p. 12): | d/dx (x ln x) = ln x + 1   (2)", ""),
    ("We take the log of both sides, and the sum of the logs is log(x y) = log x + log y.", ""),
    ("The speed is v = 3t^2 metres per second, so a = dv/dt = 6t.", ""),
    ("For x > 0 we have sqrt(x^2) = x. | But sqrt(x^2) = x | and sqrt(x^2) = -x if x < 0.", "2w"),
    ("f(x) = x^3 | f''(1) = 6 < 0, so it is concave.", "2w"),
    ("1. y = x^2 | dy/dx = 2x | 2. y = sin x | dy/dx = cos x | 3. y = e^(2x) | dy/dx = e^(2x)", "6w"),
    ("1. y = (x + 1)^2 | 2. y = x^2 + 1", "2w"),
    ("Question 1 | y = x^2 | Question 2 | x^2 + y^2 = 1, so dy/dx = -x/y", ""),
    (r"So $f(x) = e^{2x}$ has | $$f'(x) = 2e^{2x} \quad \text{by the chain rule}$$ | and $f'(0)$ = 2.", ""),
    (r"This gives $$ | \frac{d}{dx} x^3 = | 2x^2 | $$ as required.", "2w"),
    ("y = (x + 1)^2 | Let's expand: y = x^2 + 1", "2w"),
    ("**(a)** Let $z = w x$. | **(b)** *Clearly* $dz/dw = x$, i.e. $dz/dw = x + 0$.", ""),
    ("V = x(12 - 2x)^2 | V' = 0 gives x = 2 or x = 6 | Max volume V = 128 cm^3", ""),
    # An identity, a condition, or a solution
    (PARABOLA + "f'(x) = 0", "3w"),
    (PARABOLA + "f'(x) = 0 | 2x = 4 | x = 2", ""),
    (PARABOLA + "f'(x) = 0 | x = 4", "4w"),
    (PARABOLA + "2x - 4 = 0 | x = 2 | f(2) = -4", ""),
    (PARABOLA + "Setting this to zero, 2x + 4 = 0, so x = -2.", "3w"),
    (PARABOLA + "The minimum is at x = 3.", "3w"),
    (PARABOLA + "At x = 3, f'(x) = 2. | At x = 5, f'(x) = 6.", ""),
    (PARABOLA + "Solve f'(x) = 6: | 2x = 10 | x = 5", ""),
    ("f(x) = x^2 - 4x | f'(x) = 2x - 4 = 0 => x* = 2", ""),
    ("f(x) = x^2 - 4x | 0 = f'(x) = 2x - 4 | x = 2 | When x = 0, f(x) = 0", ""),
    ("y = x^2 - 4x | dy/dx = x - 4 | Put dy/dx = 0. | x = 4", "2w 4f"),
    ("y = x^2 - 4x | dy/dx = 0 when x = 2, and then y = -4. | d^2y/dx^2 = 2 > 0", ""),
    ("y = x^2 - 4x | For a turning point dy/dx = 0 | x = 2 | y = 4", "4w"),
    ("y = x^3 - 3x | y' = 3x^2 - 3 = 0 | x = 1, -1 | At x = 1, y'' = 6 | At x = -1, y'' = 6", "5w"),
    ("(x + 1)^2 = x^2 + 1 | (x + 2)^2 = x^2 + 4", "1w 2w"),
    ("sin(x)^2 - cos(x)^2 = 1", "1w"),
    # Solving
    ("2x + 3 = 7 | 2x = 4 | x = 2", ""),
    ("2x + 3 = 7 | 2x = 10 | x = 5", "2w 3f"),
    ("Solve x^2 - 4x = 0. | x(x + 4) = 0", "2w"),
    ("Solve x^2 = 2. | x = ±sqrt(2) ≈ ±1.414", ""),
    ("Solve x^2 = 2. | x = 1.42", "2w"),
    ("Solve x^2 = 9. | x = 3", "2c"),
    ("Solve x^2 = 9. | x = 3, since x > 0", ""),
    ("Solve x^2 - 5x + 6 = 0. | x_1 = 2, x_2 = 3", ""),
    ("Solve x^2 - 3000x + 2000000 = 0. | x = 1000 or x = 2000", ""),
    ("Solve (x - 1)^3 = 0. | x = 1", ""),
    ("Solve cos x = 0. | x = pi/2 + k pi", ""),
    ("Solve cos x = 0. | x = k pi", "2w"),
    ("Solve sqrt(x) = x - 2. | x = (x - 2)^2 | x = 4 or x = 1", "3c"),
    ("Solve x^2 + 1 = 0. | x^2 = -1 | x = 1", "3w"),
    ("Solve a x + b = 0. | a x = -b | x = b/a", "3w"),
    ("2x + y = 5 | x - y = 1 | Adding, 3x = 6 | x = 2 | y = 1", ""),
    ("Solve 2x + y = 5 and x - y = 1. | 3x = 4 | x = 4/3", "2w 3f"),
    ("l(p) = k ln p + (n - k) ln(1 - p) | We need l'(p) = 0. | k(1 - p) = (n - k) p | p_hat = k/n", ""),
    (r"$l(\mu) = -\sum_{i=1}^n (x_i - \mu)^2$ | Set $l'(\mu) = 2\sum_{i=1}^n (x_i - \mu) = 0$."
     r" | $\sum_{i=1}^n x_i = n\mu$ | $\hat\mu = \frac{1}{n}\sum_{i=1}^n x_i$", ""),
    (r"$l = -\sum_{i=1}^n (x_i - \mu)^2$ | Set $\frac{dl}{d\mu} = 0$. | $\mu = \sum_{i=1}^n x_i$", "3w"),
    (SQUARES + r"Setting this to zero, $X^T X w = X^T y$. | Hence $w = (X^T X)^{-1} X^T y$.", ""),
    (SQUARES + r"Setting this to zero, $X^T X w = X^T y$. | Hence $w = X^T X X^T y$.", "4w"),
    (SQUARES + r"Setting this to zero, $X^T X w = -X^T y$. | Hence $w = -(X^T X)^{-1} X^T y$.", "3w 4f"),
    # Two variables
    (BOWL + "f_x = 3x^2 - 3 = 0 | f_y = 2y = 0 | x = ±1, y = 0 | f_xx = 6x | f_xx(1, 0) = 6", ""),
    (BOWL + "∂f/∂x = 3x^2 - 3, ∂f/∂y = 2y | The critical points are (1, 0) and (-1, 0).", ""),
    (BOWL + "∇f = [3x^2 - 3, 2y] | ∇f = 0 | (x, y) = (1, 1)", "4w"),
    (BOWL + r"The Hessian is $H = \begin{bmatrix} 6x & 0 \\ 0 & 1 \end{bmatrix}$", "2w"),
    ("L = x y - lambda (x + y - 10) | ∂L/∂x = y - lambda = 0 | ∂L/∂y = x - lambda = 0 | x + y = 10"
     " | So x = y | x = 5, y = 5, lambda = 5", ""),
    ("The perimeter is 2x + 2y = 20, so y = 10 - x. | A = x y = x(10 - x)"
     " | dA/dx = 10 - 2x = 0 | x = 5, y = 5", ""),
    ("Maximise f = xy subject to x + 2y = 8. | L = xy + λ(8 - x - 2y) | L_x = y - λ = 0 | L_y = x - 2λ = 0"
     " | From these, x = 2y. Then 4y = 8, y = 2, x = 4. | Thus the maximum value is f = 8.", ""),
    # Implicit
    (CIRCLE + "2x + 2y y' = 0 | y' = -x/y | y'' = -25/y^3 | At (3, 4), dy/dx = -3/4", ""),
    (CIRCLE + "d/dx (x^2) + d/dx (y^2) = 0 | 2x + y dy/dx = 0 | dy/dx = -2x/y", "3w 4f"),
    ("x^3 + y^3 = 6 x y | dy/dx = (2y - x^2)/(y^2 - 2x)", ""),
    ("x^3 + y^3 = 6 x y | dy/dx = (2y + x^2)/(y^2 - 2x)", "2w"),
    # Updates without a model
    ("L(w) = (w - 3)^2 | w = 0, v = 0 | v = 0.9 v + L'(w) = -6 | w = w - 0.1 v = 0.6 | L(w) = 5.76", ""),
    ("L(w) = (w - 3)^2 | w = 0 | w := w - 0.1 L'(w) = 0.3", "3w"),
]  # fmt: skip
WITH_MODELS = [
    ("neuron", "v = 0.9*v + dw1 | w1 = w1 + 0.1*v", "2w"),
    ("neuron", "v := 0.9*v - 0.1*dw1 | w1 := w1 + v", ""),
    ("neuron", "v := 0.9*v + dw2 | w1 := w1 - 0.1*v", "2w"),
    ("neuron", "v = 0 | v := 0.9*v + dw2 = -0.5379 | w2 := w2 - 0.1*v = 0.3538", ""),
    ("neuron", r"$v_{t+1} = \beta v_t + (1 - \beta) \nabla_b L$ | $b_{t+1} = b_t - \eta v_{t+1}$", ""),
    ("neuron", "w2 := (1 - 0.001)*w2 - 0.1*dw2 = 0.3535 | w1 := w1 - eta*(dw1 + lambda*w1)", ""),
    ("neuron", "w2 := w2 - 0.1*(dw2 - 0.01*w2)", "1w"),
    ("neuron", "w2 := w2 - 0.1*dw2/sqrt(dw2^2 + 1)", "1u"),
    ("mlp", "V := 0.9*V + dW2 | W2 := W2 - 0.1*(V + 0.01*W2) | W1 := W1 + 0.1*dW1 - 0.01*W1", "3w"),
    ("line_fit", "dL/da = 2*(yhat - y)*x | Set dL/da = 0. | a = (y - b)/x | a = 4.875 | a = 5", "5w"),
]


@pytest.mark.parametrize(("model", "lines", "marks"), [*[(None, *case) for case in CASES], *WITH_MODELS])
def test_marks(model, lines, marks):
    report = cr.check(lines.replace(" | ", "\n"), model)
    assert verdicts(report) == marks, str(report)
