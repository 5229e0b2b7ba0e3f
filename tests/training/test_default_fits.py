"""Fits with no optimiser and no rate named, against NumPy's and SciPy's."""

import numpy as np
import pytest
from scipy import optimize, signal, special, stats

import chainrule as cr

RANDOM = np.random.default_rng(5)
N = 120
# A weight in pounds, a year and a density: far from 0, and of very different sizes.
X = np.array([3000, 76, 0.9967]) + RANDOM.normal(size=(N, 3)) * [800, 4, 0.002]
Z = (X - X.mean(axis=0)) / X.std(axis=0)
Y = 23 + Z @ [-5, 3, 1] + RANDOM.normal(size=N)
WEIGHTS = RANDOM.uniform(0.5, 3, N)
CLASS = 1.0 * (Z @ [1, -1, 0.5] + RANDOM.logistic(size=N) > 0)
COUNT = 1.0 * RANDOM.poisson(np.exp(1 + Z @ [0.4, 0.2, -0.3]))
DESIGN = np.column_stack([X, np.ones(N)])
ARRAYS = "input X[n,d], y[n], u[n]\nparam w[d], b\nf = X @ w + b\n"
VECTOR = "input X[d], y, u\nparam w[d], b\nf = w @ X + b\n"
SCALARS = "input x1, x2, x3, y, u\nparam w1, w2, w3, b\nf = w1*x1 + w2*x2 + w3*x3 + b\n"


def fitted(text, y=Y, **options):
    data = {"X": X, "x1": X[:, 0], "x2": X[:, 1], "x3": X[:, 2], "y": y, "u": WEIGHTS}
    return cr.Model.parse(text).train(data, **options)


def flat(values):
    return np.concatenate([np.ravel(value) for value in values.values()])


def least_squares(weights=1.0, ridge=0.0):
    """The parameters and their standard errors."""
    rows = np.sqrt(weights * np.ones(N))[:, None] * np.column_stack([DESIGN, Y])
    inverse = np.linalg.pinv(np.vstack([rows[:, :-1], np.sqrt(ridge) * np.eye(4)[:3]]))[:, :N]
    theta = inverse @ rows[:, -1]
    spare = np.eye(N) - rows[:, :-1] @ inverse
    variance = np.sum((spare @ rows[:, -1]) ** 2) / np.sum(spare**2)
    return theta, np.sqrt(variance * np.sum(inverse**2, axis=1))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[(ARRAYS + f"r = y - f\nloss L = {loss}", {}) for loss in (
            "sum(r^2)", "mean((f - y)^2)/2", "1/(2*n)*sum(r*r)", "r @ r", "norm(r)^2", "0.5*dot(r, r) + 3",
            "sqrt(mean(r^2))", "norm(y - X @ w - b)", "n/2*log(sum(r^2)/n)", "sum(abs(r)^2)",
            "sum((y[i] - sum(X[i,j]*w[j], j) - b)^2, i)", "-sum(log(normal_pdf(y, f, 2)))", "sum(r^2)/var(y)",
        )],
        (ARRAYS + "e = (f - y)^2\nS = sum(e)\nloss L = S/n", {}),
        (VECTOR + "loss L = (f - y)^2/2", {}),
        (SCALARS + "loss L = (y - f)*(y - f)", {}),
        (ARRAYS + "loss L = sum(u*(f - y)^2)/sum(u)", {"weights": WEIGHTS}),
        (ARRAYS + "r = f - y\nloss L = r @ diag(u) @ r", {"weights": WEIGHTS}),
        (ARRAYS + "loss L = sum(((f - y)/u)^2)", {"weights": WEIGHTS**-2}),
        (SCALARS + "loss L = u*(f - y)^2", {"weights": WEIGHTS}),
        (VECTOR + "r = sqrt(u)*(f - y)\nloss L = r^2", {"weights": WEIGHTS}),
        (ARRAYS + "loss L = (sum((f - y)^2) + 0.01*norm(w)^2)/2", {"ridge": 0.01}),
        (VECTOR + "loss L = (f - y)^2 + 0.01*sum(w^2)", {"ridge": 0.01 * N}),
        (SCALARS + "loss L = (f - y)^2 + 0.01*(w1^2 + w2^2 + w3^2)", {"ridge": 0.01 * N}),
    ],
)  # fmt: skip
def test_a_sum_of_squares_however_it_is_spelled(text, expected):
    run, (theta, errors) = fitted(text), least_squares(**expected)
    assert (run.method, run.converged) == ("Levenberg-Marquardt", True)
    np.testing.assert_allclose(flat(run.params), theta, rtol=1e-8)
    np.testing.assert_allclose(flat(run.standard_errors), errors, rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        ARRAYS + "param s\nloss L = n*log(s) + sum((y - f)^2)/(2*s^2)",
        ARRAYS + "param s\nz = (y - f)/s\nloss L = mean(z^2 + log(2*pi*s^2))",
        SCALARS + "param s\nloss L = -log(normal_pdf(y, f, s))",
        VECTOR + "param s = 30\np = exp(-(y - f)^2/(2*s^2))/sqrt(2*pi*s^2)\nloss L = -log(p)",
    ],
)
def test_a_gaussian_likelihood_is_least_squares_and_then_its_spread(text):
    run, (theta, errors) = fitted(text), least_squares()
    spread = np.std(DESIGN @ theta - Y)
    assert run.method.startswith("Levenberg-Marquardt") and run.converged
    np.testing.assert_allclose(np.abs(flat(run.params)), np.abs([*theta, spread]), rtol=1e-7)
    expected = [*errors * np.sqrt(1 - 4 / N), spread / np.sqrt(2 * N)]
    np.testing.assert_allclose(flat(run.standard_errors), expected, rtol=1e-5)


def newton(y, mean, variance):
    """A generalised linear model, by iteratively reweighted least squares."""
    theta = np.zeros(4)
    for _ in range(40):
        root = np.sqrt(variance(mean(DESIGN @ theta)))
        inverse = np.linalg.pinv(root[:, None] * DESIGN)
        theta += inverse @ ((y - mean(DESIGN @ theta)) / root)
    return theta, np.linalg.norm(inverse, axis=1)


@pytest.mark.parametrize(
    ("text", "y"),
    [
        (ARRAYS + "p = sigmoid(f)\nloss L = -mean(y*log(p) + (1 - y)*log(1 - p))", CLASS),
        (ARRAYS + "loss L = 2*sum(softplus(f) - y*f)", CLASS),
        (SCALARS + "p = 1/(1 + exp(-f))\nloss L = -y*log(p) - (1 - y)*log(1 - p)", CLASS),
        (VECTOR + "loss L = log(1 + exp(-y*f))", 2 * CLASS - 1),
        (ARRAYS + "loss L = mean(exp(f) - y*f)", COUNT),
        (SCALARS + "m = exp(f)\nloss L = m - y*log(m) + log(factorial(y))", COUNT),
    ],
)
def test_a_likelihood_and_its_standard_errors(text, y):
    run = fitted(text, y)
    family = (COUNT, np.exp, lambda m: m) if y is COUNT else (CLASS, special.expit, lambda p: p * (1 - p))
    theta, errors = newton(*family)
    assert (run.method, run.converged) == ("BFGS", True)
    np.testing.assert_allclose(flat(run.params), theta, rtol=1e-6)
    np.testing.assert_allclose(flat(run.standard_errors), errors, rtol=1e-5)


def test_a_density_with_no_features():
    x = RANDOM.exponential(4000, 200)
    run = cr.Model.parse("input x\nparam k\nloss L = -log(k*exp(-k*x))").train({"x": x})
    assert run.params["k"] == pytest.approx(1 / x.mean(), rel=1e-7)
    assert run.standard_errors["k"] == pytest.approx(1 / x.mean() / np.sqrt(200), rel=1e-6)


def test_a_smooth_loss_that_is_no_likelihood_has_robust_errors():
    run = cr.Model.parse("input y[n]\nparam m\nloss L = sum((y - m)^4)").train({"y": Y})
    r = Y - run.params["m"]
    assert np.sum(r**3) == pytest.approx(0, abs=1e-4)
    assert run.standard_errors["m"] == pytest.approx(np.linalg.norm(4 * r**3) / np.sum(12 * r**2), rel=1e-5)


def test_absolute_errors_end_at_their_corner():
    run = fitted(ARRAYS + "loss L = mean(abs(f - y))")
    dual = optimize.linprog(-Y, A_eq=np.vstack([Z.T, np.ones(N)]), b_eq=np.zeros(4), bounds=(-1, 1))
    assert run.loss == pytest.approx(-dual.fun / N, rel=1e-7)
    assert run.converged and run.standard_errors is None


@pytest.mark.parametrize(
    "text",
    [
        "input X[n,d], y[n]\nparam w[d], b\nS = (X - mean(X, n))/sqrt(var(X, n))\n"
        "loss L = sum((S @ w + b - y)^2)",
        "input X[n,d], y[n]\nparam w[d]\ne = X @ w - y\nr = e - mean(e)\nloss L = sum(r^2)",
    ],
)
def test_rows_that_depend_on_one_another(text):
    run = fitted(text)
    assert (run.method, run.converged) == ("Levenberg-Marquardt", True)
    assert run.loss == pytest.approx(np.sum((DESIGN @ least_squares()[0] - Y) ** 2), rel=1e-10)


@pytest.mark.parametrize(
    "text",
    [
        "input X[n,d], y[n,k]\nparam W[d,k], b[k]\nloss L = mean((X @ W + b - y)^2)",
        "input X[d], y[k]\nparam W[d,k], b[k]\nloss L = sum((X @ W + b - y)^2)",
    ],
)
def test_several_targets(text):
    targets = np.column_stack([Y, COUNT])
    run = fitted(text, targets)
    assert run.method == "Levenberg-Marquardt"
    np.testing.assert_allclose(flat(run.params), np.linalg.lstsq(DESIGN, targets)[0].ravel(), rtol=1e-7)


@pytest.mark.parametrize("inputs", ["x[T], y[T]", "x[n,T], y[n,T]"])
def test_a_recurrence(inputs):
    x = RANDOM.normal(size=(1, 30) if "n" in inputs else (4, 30))
    rule = (
        "h[:,-1] = 0\nh[i,t] = a*h[i,t-1] + b*x[i,t]"
        if "n" in inputs
        else "h[-1] = 0\nh[t] = a*h[t-1] + b*x[t]"
    )
    model = cr.Model.parse(f"input {inputs}\nparam a = 0.1, b = 1\n{rule}\nloss L = sum((h - y)^2)")
    run = model.train({"x": x, "y": signal.lfilter([2], [1, -0.7], x)})
    assert run.method == "Levenberg-Marquardt" and run.params == pytest.approx({"a": 0.7, "b": 2})


CURVES = {
    "plateau": ("a*(1 - exp(-b*x))", (1, 10), [210, 0.55], [1, 1]),
    "valley": ("a*exp(b/(x + c))", (50, 125), [0.006, 6000, 340], [2, 4e5, 25000]),
    "rational": ("(a + b*x^2)/(1 + c*x^3)", (10, 800), [1e5, 3, 1e-7], [1e4, 10, 1e-6]),
    "decays": ("a*exp(-b*x) + c*exp(-d*x)", (0, 300), [2, 0.01, -1.5, 0.03], [150, 1, -100, 2]),
    "far peak": ("a*exp(-(x - b)^2/c^2)", (400, 500), [3, 451, 6], [1, 1, 1]),
}


@pytest.mark.parametrize("rows", [40, 6000])
@pytest.mark.parametrize("name", CURVES)
def test_hard_curves_from_poor_starts(name, rows):
    formula, span, truth, start = CURVES[name]
    names, x = "abcd"[: len(truth)], np.linspace(*span, rows)

    def curve(x, *values):
        return eval(
            formula.replace("^", "**"), {"exp": np.exp, "x": x, **dict(zip(names, values, strict=True))}
        )

    y = curve(x, *truth) * (1 + 1e-3 * np.random.default_rng(0).normal(size=rows))
    best, _ = optimize.curve_fit(
        curve,
        x,
        y,
        truth,
        method="trf",
        jac="cs",
        x_scale=np.abs(truth),
        ftol=1e-14,
        xtol=1e-14,
        gtol=None,
        diff_step=1e-12,
    )
    model = cr.Model.parse(f"input x, y\nparam {', '.join(names)}\nloss L = (y - ({formula}))^2")
    run = model.train({"x": x, "y": y}, values=dict(zip(names, start, strict=True)))
    assert run.converged
    np.testing.assert_allclose(flat(run.params), best, rtol=1e-6)
    relative = np.transpose([curve(x, *best * (1 + 1e-30j * way)).imag * 1e30 for way in np.eye(len(best))])
    scatter = np.linalg.norm(curve(x, *best) - y) / np.sqrt(rows - len(best))
    errors = scatter * np.abs(best) * np.linalg.norm(np.linalg.pinv(relative), axis=1)
    np.testing.assert_allclose(flat(run.standard_errors), errors, rtol=1e-4)


def test_times_since_1970_as_a_feature():
    x = 1.7e9 + np.arange(6000.0)
    y = 0.5 * (x - x[0]) + RANDOM.normal(size=6000)
    run = cr.Model.parse("input x, y\nparam w, b\nloss L = (w*x + b - y)^2").train({"x": x, "y": y})
    assert run.converged and run.params["w"] == pytest.approx(stats.linregress(x, y).slope, rel=1e-8)


def test_a_column_given_twice_fits_but_has_no_standard_errors():
    run = cr.Model.parse(ARRAYS + "loss L = sum((f - y)^2)").train({"X": X[:, [0, 1, 2, 0]], "y": Y, "u": Y})
    np.testing.assert_allclose(run.predict(), DESIGN @ least_squares()[0])
    assert run.converged and run.standard_errors is None


@pytest.mark.parametrize(
    ("text", "lowest"),
    [
        ("param a = -1.2, b = 1\nloss L = (1 - a)^2 + 100*(b - a^2)^2", 0),
        ("param a = 0, b = 0\nloss L = (a*b - 3)^2", 0),
        ("param a = 0\nloss L = a^4 - 2*a^2", -1),
        ("param a = 3\nloss L = (a^2 + 1)^2", 1),
        ("param a = 3\nloss L = a^4", 0),
        ("param a = 3\nloss L = abs(a - 1)", 0),
        ("param a = 3\nloss L = cosh(a) - 1", 0),
        ("param a = 1e5\nloss L = a - log(a)", 1),
    ],
)
def test_saddles_corners_and_flat_minima(text, lowest):
    run = cr.Model.parse(text).train()
    assert run.converged and run.loss == pytest.approx(lowest, abs=1e-9)


SOFTMAX = "input X[n,d], y[n,K] onehot\nparam W[d,K], b[K]\nP = softmax(X @ W + b)\nloss L = -sum(y*log(P))/n"


def test_three_classes_on_raw_columns():
    classes = (Z + RANDOM.gumbel(size=Z.shape)).argmax(axis=1)

    def loss(theta):
        scores = np.column_stack([Z, np.ones(N)]) @ theta.reshape(4, 3)
        return -special.log_softmax(scores, axis=1)[np.arange(N), classes].mean()

    run = fitted(SOFTMAX, classes)
    assert run.converged and run.loss == pytest.approx(optimize.minimize(loss, np.zeros(12)).fun, rel=1e-7)
    assert run.standard_errors is None  # adding one vector to each class's weights changes nothing


def test_separated_classes_are_said_to_be():
    run = fitted(SOFTMAX, Z.argmax(axis=1))
    assert run.accuracy == 1 and run.standard_errors is None and "separated" in run.explain().html


def test_many_parameters_of_very_different_sizes():
    random = np.random.default_rng(1)
    sizes = 10.0 ** random.uniform(-3, 3, 450)
    rows, y = random.normal(size=(1500, 450)), random.normal(size=1500)
    model = cr.Model.parse("input X[n,d], y[n]\nparam w[d]\nloss L = mean((X @ w - y)^2)")
    run = model.train({"X": rows * sizes, "y": y})
    assert (run.method, run.converged) == ("L-BFGS", True)
    np.testing.assert_allclose(run.params["w"] * sizes, np.linalg.lstsq(rows, y)[0], atol=1e-6)


@pytest.mark.parametrize("text", [ARRAYS + "loss L = mean((f - y)^2)", SCALARS + "loss L = (f - y)^2"])
def test_batches_on_raw_columns(text):
    run, (theta, errors) = fitted(text, batch=10), least_squares()
    assert run.method == "Adam" and "lr" not in run.options and len(run.losses) == 100
    assert (np.abs(flat(run.params) - theta) < 0.1 * errors).all()


def test_a_rate_or_an_optimiser_is_obeyed():
    model = cr.Model.parse("param a = 1\nloss L = a^2")
    assert model.train(lr=0.25, epochs=2).params == {"a": 0.25}
    assert model.train(optimizer="sgd", epochs=1).params == {"a": 0.8}
    assert cr.Model.parse("param a = 1\nloss L = a^2\ntrain lr = 0.25, epochs = 1").train().params == {
        "a": 0.5
    }
    assert cr.Model.parse("param a = 1\nloss L = a^2\ntrain epochs = 9").train().options["optimizer"] == "lm"
    assert cr.Model.load("line_fit").train(optimizer="auto").options["optimizer"] == "lm"
    with pytest.raises(cr.ChainruleError, match="lm needs a sum of squares"):
        cr.Model.parse("param a = 1\nloss L = cosh(a)").train(optimizer="lm")
