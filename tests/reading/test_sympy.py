"""SymPy objects in and out, against SymPy's own diff and doit."""

from random import Random

import numpy as np
import pytest
import sympy as sp

import chainrule as cr

a, b, t = sp.symbols("a b t")
i, j = sp.symbols("i j", integer=True)
x, f = sp.IndexedBase("x"), sp.Function("f")
POINT = {a: sp.Rational(7, 10), b: sp.Rational(13, 10)} | {x[k]: sp.Rational(2 + k * k, 9) for k in range(9)}


def random_formula(dice, depth, indices=()):
    if not depth:
        return dice.choice(
            [a, a, b, sp.Rational(3, 2), *indices, *[x[k] for k in indices], *[x[k + 1] for k in indices]]
        )
    if len(indices) < 2 and dice.random() < 0.45:
        index, first = (i, j)[len(indices)], dice.randint(0, 2)
        last = indices[0] + 2 if indices and dice.random() < 0.4 else first + dice.randint(1, 2)
        body = random_formula(dice, depth - 1, (*indices, index)) + x[index] * a
        return dice.choice([sp.Sum, sp.Sum, sp.Product])(body, (index, first, last))
    u, v = (random_formula(dice, depth - 1, indices) for _ in range(2))
    return dice.choice(
        [u + v, u * v, u / (1 + v**2), sp.sin(u) * v, sp.loggamma(1 + u**2), sp.sqrt(1 + u**2) - v]
    )


def written_out(e):
    """SymPy's doit, from the outside in, which needs no closed form."""
    if isinstance(e, (sp.Sum, sp.Product)):
        *inner, (index, first, last) = e.limits
        body = e.func(e.function, *inner) if inner else e.function
        terms = [written_out(body.xreplace({index: k})) for k in map(sp.Integer, range(first, last + 1))]
        return sp.Add(*terms) if isinstance(e, sp.Sum) else sp.Mul(*terms)
    return e.func(*map(written_out, e.args)) if e.has(sp.Sum, sp.Product) else e


@pytest.mark.parametrize("seed", range(40))
def test_expr_is_sympys_own_derivative(seed):
    dice = Random(seed)
    formula, wrt = random_formula(dice, 3), dice.choice([(a,), (a, b), (a, 2), ([a, b],)])
    plain, found = written_out(formula), cr.diff(formula, *wrt).expr
    expected = sp.Matrix([plain.diff(a), plain.diff(b)] if wrt == ([a, b],) else [plain.diff(*wrt)])
    found = sp.Matrix([found]).applyfunc(written_out)
    np.testing.assert_allclose(
        *[np.array(each.xreplace(POINT).evalf(), float) for each in (found, expected)], atol=1e-11
    )


@pytest.mark.parametrize(
    ("formula", "wrt"),
    [
        (sp.Product(a + i, (i, 1, 3)), a),
        (sp.Sum((x[i] - a) ** 2, (i, 2, 5)), a),
        (sp.Sum(a * x[i] * x[j], (j, 1, i), (i, 1, 3)), a),
        (sp.Sum(a * x[i], (i, 1, 3)) + a**2 * x[0], a),
        (sp.Sum(i * x[i] ** 2, (i, 1, 3)), x[2]),
        (sp.binomial(a, b) + sp.gamma(a), a),
        (sp.Matrix([[a, a * b], [1, b]]), a),
        (a ** sp.Rational(1, 3), a),
        (f(t).diff(t) ** 2 / 2 - t * f(t) ** 2, f(t)),
        (f(t).diff(t) ** 2 / 2 - t * f(t) ** 2, f(t).diff(t)),
    ],
)
def test_doit_gives_what_sympy_does(formula, wrt):
    difference = cr.diff(formula, wrt).expr.doit() - written_out(formula).diff(wrt)
    assert sp.Matrix([difference]).xreplace(POINT).evalf(chop=1e-12).is_zero_matrix


@pytest.mark.parametrize(
    "name", ["a b", "1st", "x^2", "$", r"\alpha_{i,j}", "sin", "pi", "I", "x'", "_k", "<b>"]
)
def test_a_symbol_may_have_any_name(name):
    symbol = sp.Symbol(name)
    result = cr.diff(symbol**2 * t * sp.pi, symbol)
    assert result.expr == 2 * symbol * t * sp.pi
    assert result.at({symbol: 3, t: 1}) == pytest.approx(6 * np.pi)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (sp.Symbol("w1") * sp.Symbol("w_1") * a, "one name here"),
        (a * sp.Dummy("a"), "one name here"),
        (sp.Symbol("a", real=True) ** 2, "one name here"),
        (a * sp.Symbol("A", commutative=False), "not a real number"),
        (a * sp.Symbol("z", imaginary=True), "not a real number"),
        (sp.exp(a * sp.MatrixSymbol("A", 2, 2)), "applyfunc"),
    ],
)
def test_what_would_be_misread_is_refused(formula, words):
    with pytest.raises(cr.ChainruleError, match=words):
        cr.diff(formula, a)


def test_assumptions_are_heeded():
    p, q = sp.Symbol("p", positive=True), sp.Symbol("q", negative=True)
    assert cr.integrate(sp.exp(q * t), t, 0, sp.oo).expr == -1 / q
    assert cr.integrate(sp.exp(-p * t), t, 0, sp.oo).expr == 1 / p
    assert cr.integrate(sp.exp(-a * t), t, 0, sp.oo).expr == sp.Piecewise((1 / a, a > 0))
    with pytest.raises(cr.ChainruleError):
        cr.integrate(sp.exp(-q * t), t, 0, sp.oo)
    with pytest.raises(cr.ChainruleError, match="p > 0"):
        cr.diff(sp.sqrt(p**2), p).at({p: -1})


def test_an_odd_root_stays_real():
    assert cr.diff("a^(2/3)", "a").expr.subs(a, -8) == sp.Rational(-1, 3)


@pytest.mark.parametrize(
    "integrand", ["1/(2 + cos(x))", "1/(3 - 2 sin(x))", "1/(1 + sin(2x)^2)", "1/(a + cos(x))"]
)
def test_an_antiderivative_does_not_jump(integrand):
    from scipy.integrate import quad

    result, ends = cr.integrate(integrand, "x"), np.linspace(-2 * np.pi, 4 * np.pi, 7)
    slope = cr.diff(f"t*({integrand}) + 0*a", "t").lambdify()
    areas = [quad(lambda at: slope(t=0, x=at, a=3), ends[0], end, limit=200)[0] for end in ends]
    heights = result.at(x=ends, a=3)
    np.testing.assert_allclose(heights - heights[0], areas, atol=1e-7)
    in_sympy = [float(result.expr.subs({sp.Symbol("x"): end, a: 3})) for end in (ends[0], ends[-1])]
    assert in_sympy[1] - in_sympy[0] == pytest.approx(areas[-1])
