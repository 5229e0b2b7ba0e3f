"""Model files, as they are typed and saved, and models from SymPy."""

import numpy as np
import pytest
import sympy as sp

import chainrule as cr

SMALL = 'title A line\ninput x "café" = 2, y = 1\nparam w = 3\nz = w*x  # the guess\nloss L = (z - y)^2\n'


@pytest.mark.parametrize(
    "saved",
    [
        SMALL.encode("utf-8-sig"),
        SMALL.encode("utf-16"),
        SMALL.encode("cp1252"),
        SMALL.replace("\n", "\r\n").encode(),
        SMALL.replace("\n", "\r").encode(),
        SMALL.replace("\n", " \t\n\n  ").replace(" = ", "\t=\t").encode(),
        SMALL.replace('"café"', "“café”").replace(" - ", " – ").replace("w = ", "w\u00a0= ").encode(),
        SMALL.replace("input", "Input").replace("param", "PARAM").replace("title", "Title:").encode(),
        SMALL.replace("(z - y)", "(z\n    - y)").replace(", y", "; y").encode(),
        "\n".join(reversed(SMALL.splitlines())).encode(),
    ],
)
def test_files_as_editors_save_them(saved, tmp_path):
    (tmp_path / "m.eq").write_bytes(saved)
    model = cr.Model.load(tmp_path / "m.eq")
    assert model.compile()() == (25, {"w": 20})
    assert (model.title, model._system.variables["x"].meaning) == ("A line", "café")


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("z = w*x\nL = z^2", {"w": 2, "x": 3}, (36, {"w": 36, "x": 24})),
        ("param w = 2\nloss = w^3\nextra = loss + 1", {}, (8, {"w": 12})),
        (
            "param step = 2\ninput mean = 3, size = 1\ntrain = step*mean*size\nloss L = train",
            {},
            (6, {"step": 3}),
        ),
        ("param x = 2, dx = 5\nloss L = x*dx", {}, (10, {"x": 5, "dx": 2})),
        ("param w = 3\nsq(u) = u^2\ng(u, v) = sq(u)*v\nloss L = g(w, w)", {}, (27, {"w": 27})),
        ("param lambda = 2, np = 1/4\nloss L = lambda*np", {"lambda": 4}, (1, {"lambda": 0.25, "np": 4})),
        ("param ŷ = 2, w₁ = 1\nloss L = yhat*w_1", {"w1": 3}, (6, {"ŷ": 3, "w₁": 2})),
        ("param \\alpha = 2\nloss L = \\frac{\\alpha^2}{2}", {}, (2, {"\\alpha": 2})),
        ("param a = 3\ninput x = 2\nu = a*x^2\nv = du/dx\nloss L = v^2", {}, (144, {"a": 96})),
        ("param a = 3, unused = 1\nloss L = 2a", {}, (6, {"a": 2, "unused": 0})),
        (
            "\\begin{align}\n z &= wx \\\\\n L &= z^2 \\\\ &+ 1\n\\end{align}",
            {"w": 2, "x": 3},
            (37, {"w": 36, "x": 24}),
        ),
        ("param w = 2\nP(A|B) = w/4\nloss L = P(A|B)^2", {}, (0.25, {"w": 0.25})),
    ],
)
def test_what_a_file_can_say(text, values, expected):
    assert cr.Model.parse(text).compile()(**values) == expected


@pytest.mark.parametrize(
    ("text", "line", "column", "words"),
    [
        ("param w = 1\nloss L = (w + 1", 2, 10, "never closed"),
        ("param weight = 1\nloss L = 2*wieght", 2, 12, "Did you mean weight"),
        ("param w = 1\nloss L = sigmod(w)", 2, 10, "Did you mean sigmoid"),
        ("param w = 1\nz = w\nz = 2*w", 3, 1, "first time is on line 2"),
        ("param w = 1, w! = 2\nz = w", 1, 14, "not a declaration"),
        ("param w1 = 1, w_1 = 2\nz = w1", 1, 15, "defined twice"),
        ("param w = 1\na = b + w\nb = 2*a", 2, 5, "circle"),
        ("input x\nparam w = 1\nloss L = w*x", 1, 7, "x has no value"),
        ("param w = -1\nz = 2*w\nloss L = 1 + log(z)", 3, 14, "positive"),
        ("param w = 0\nloss L = 1 + 2/w", 2, 14, "divides by 0"),
        ("parm w = 1\nz = w", 1, 1, "Did you mean param"),
        ("param w = 0,5\nz = w", 1, 13, "point in a decimal"),
        ("param W = [[1, 2], [3]]\nz = sum(W)", 1, 10, "unequal length"),
        ("param w = 1\nf(u) = f(u)\nz = f(w)", 2, 8, "itself"),
        (
            "param X[n,d], W[h,k]\nZ = X @ W",
            2,
            5,
            "for Z: the matrix product does not fit: X is [n,d] and W is [h,k]",
        ),
        ("param X[n,d], b[h]\nZ = X + b", 2, 5, "X is [n,d] and b is [h]"),
        ("param A[n,n], v[n]\nZ = A - v", 2, 5, "ambiguous"),
        ("param a[n], b[n]\nZ = a @ b.T", 2, 5, "outer(a, b)"),
        ("param A[n,d], B[d,n]\nZ = A · B", 2, 5, "ambiguous"),
        ("param A[n,n]\nZ = 2 \\cdot A^2", 2, 13, "A A for the matrix product"),
        ("param X[n,d]\nloss L = X^2", 2, 6, "must be a scalar"),
        ("param X[n,d]\nz[i] = X[i,j]", 2, 8, "j is used as a subscript"),
    ],
)
def test_faults_have_a_line_and_column(text, line, column, words):
    with pytest.raises(cr.ChainruleError) as caught:
        cr.Model.parse(text).compile()()
    assert words in str(caught.value)
    assert (caught.value.place.line, caught.value.place.start + 1) == (line, column)


def test_sympy_and_a_file_give_the_same_document():
    x1, x2, y, w1, w2, b, z, yhat, loss = sp.symbols("x1 x2 y w1 w2 b z yhat L")
    equations = [
        sp.Eq(z, w1 * x1 + w2 * x2 + b),
        sp.Eq(yhat, sp.Function("sigmoid")(z)),
        sp.Eq(loss, -(y * sp.log(yhat) + (1 - y) * sp.log(1 - yhat))),
    ]
    values = {x1: 1.0, x2: 2.0, y: 1, w1: 0.5, w2: 0.3, b: -0.1}
    model = cr.Model(
        equations, [w1, w2, b], values=values, title="N", captions={z: "sum"}, train="sgd lr = 0.1"
    )
    text = """title N
        input x1 = 1.0, x2 = 2.0, y = 1
        param w1 = 0.5, w2 = 0.3, b = -0.1
        z = w1*x1 + w2*x2 + b  # sum
        yhat = sigmoid(z)
        loss L = -(y*ln(yhat) + (1 - y)*ln(1 - yhat))
        train sgd lr = 0.1"""
    assert model.explain().html == cr.Model.parse(text).explain().html
    assert model.backprop().gradients[z].expr == yhat - y


def test_sympy_matrices():
    n, d = sp.symbols("n d", integer=True, positive=True)
    x, w, y, r = (sp.MatrixSymbol(*shape) for shape in (("X", n, d), ("w", d, 1), ("y", n, 1), ("r", n, 1)))
    model = cr.Model([(r, x * w - y), (sp.Symbol("L"), r.T * r)], params=[w])
    values = {"X": np.arange(6.0).reshape(3, 2), "w": np.ones((2, 1)), "y": np.ones((3, 1))}
    residual = values["X"] @ values["w"] - values["y"]
    value, grads = model.compile()(**values)
    assert value == (residual**2).sum()
    np.testing.assert_allclose(grads["w"], 2 * values["X"].T @ residual)
    assert model.backprop().gradients[r].text == "2*r"
    assert cr.diff(sp.Trace(x.T * x), x).expr == 2 * x


def test_sympy_indexed_equations_with_declared_facts():
    i, j, k, n, classes = sp.symbols("i j k n K", integer=True)
    z, p, y = map(sp.IndexedBase, "ZPY")
    equations = [
        sp.Eq(p[i, k], sp.exp(z[i, k]) / sp.Sum(sp.exp(z[i, j]), (j, 0, classes - 1))),
        sp.Eq(sp.Symbol("L"), -sp.Sum(y[i, k] * sp.log(p[i, k]), (i, 0, n - 1), (k, 0, classes - 1)) / n),
    ]
    assert cr.Model(equations, [z], onehot=[y]).backprop().gradients[z].text == "(P - Y)/n"


def test_sympy_keeps_the_callers_symbols_and_conventions():
    x, f = sp.Symbol("x", positive=True), sp.Function("f")
    assert cr.diff(f(x) * x, x).expr == sp.diff(f(x) * x, x)
    assert cr.evaluate(sp.Heaviside(x - 1) + sp.gamma(x + 3), {x: 1}) == 6.5
    with pytest.raises(cr.ChainruleError, match="besselj"):
        cr.diff(sp.besselj(0, x), x)


def test_sympy_entries_count_from_zero():
    (i, n), a = sp.symbols("i n", integer=True), sp.IndexedBase("a")
    assert cr.evaluate(sp.Sum(sp.MatrixSymbol("A", 2, 2)[i, i], (i, 1, 1)), {"A": [[1, 2], [3, 5]]}) == 5
    assert cr.evaluate(sp.Sum((a[i] - a[i - 1]) ** 2, (i, 1, n - 1)), {a: [1, 2, 4]}) == 5
    v, matrix = sp.MatrixSymbol("v", n, 1), sp.MatrixSymbol("B", n, n)
    assert cr.diff(v.T * matrix * v, v).text == "(B + B.T) @ v"
