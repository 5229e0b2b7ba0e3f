"""Random formulas and models for the property tests."""

from fractions import Fraction
from random import Random

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from chainrule.ir.expr import PI, ZERO, add, call, compare, mul, neg, num, sym, unspecified, where
from chainrule.ir.functions import CATALOGUE

NAMES = [
    "x",
    "y",
    "a",
    "d",
    "f",
    "w1",
    "yhat",
    "alpha",
    "sigma",
    "lr",
    "rate_max",
    "h_(t-1)",
    "W__2",
    "T",
    "P(A|B)",
]
ONE_ARGUMENT = [name for name, f in CATALOGUE.items() if f.arity - len(f.defaults) == 1]
SMOOTH = ["sin", "cos", "tanh", "sigmoid", "softplus", "atan", "erf", "gelu", "silu"]


def seeded(examples):
    return settings(
        max_examples=examples,
        phases=[Phase.generate],
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def _formula(dice, leaves, functions, wild, depth):
    def part():
        return _formula(dice, leaves, functions, wild, depth - 1)

    if depth <= 0 or dice.random() < 0.2:
        return dice.choice(leaves)
    makers = [
        lambda: add(*[part() for _ in range(dice.randint(2, 3))]),
        lambda: mul(*[part() for _ in range(dice.randint(2, 3))]),
        lambda: mul(part(), part()),
        lambda: neg(part()),
        lambda: add(part(), neg(part())),
        lambda: part() ** dice.randint(2, 3),
        lambda: call(dice.choice(functions), part()),
        lambda: call(dice.choice(functions), part()),
        lambda: part() / (part() if wild else add(num(1), part() ** 2)),
    ]
    if wild:
        makers += [
            lambda: part() ** part(),
            lambda: call(dice.choice(["max", "min", "mod", "logb"]), part(), part()),
            lambda: where(compare(">", part(), ZERO), part(), part()),
        ]
    return dice.choice(makers)()


def formulas(leaves, functions, wild, depth=3):
    return st.integers(0, 2**32).map(lambda seed: _formula(Random(seed), leaves, functions, wild, depth))


_NUMBERS = [num(n) for n in (0, 1, 2, 3, 10, Fraction(1, 2), Fraction(1, 10**5), Fraction(25, 10**7), 10**20)]
_UNSPECIFIED = [unspecified("g", (order,), (sym("x"),)) for order in range(3)]
_PLAIN = [*map(num, (1, 2, 3, Fraction(1, 2))), sym("x"), sym("x"), sym("x"), sym("y")]
any_formulas = formulas(
    [*_NUMBERS, *map(sym, NAMES), *_UNSPECIFIED, PI], [*ONE_ARGUMENT, "e^", "e^", "log"], True
)
wild_formulas = formulas(_PLAIN, [*ONE_ARGUMENT, *["e^", "ln", "sqrt"] * 4], wild=True)
smooth_formulas = formulas(_PLAIN, SMOOTH, wild=False)

_DECLARATIONS = """input X[n,d], u[n], t[n] in d
param A[n,d], B[d,m], C[m,d], S[d,d], v[d], w[n], c
"""
# Each makes an [n,d] array from one or two others.
_LAYERS = [
    "tanh({a})*{b}", "{a} @ B @ C + v", "softmax({a})", "softmax({a}, n)*{b}", "{a} - mean({a}, d)",
    "({a} - mean({a}, n))/sqrt(var({a}, n) + 0.1)", "{a}*w + c*{b}", "{a} @ S.T", "{a} @ {b}.T @ {a}/d",
    "{a}/sqrt(sum({a}^2, d) + 1)", "outer({a} @ v, v) + u", "sigmoid({a}) - logsumexp({b}, d)",
    "{a} - max({b}, d)", "log_softmax({a} + {b})", "{a} @ inv(S @ S.T + eye(d))", "gelu({a})*tr(S)",
    "where({a} > 0.1, {a}^2, sin({b}))", "{a} @ diag(v)", "exp({a}/9)/sum(exp({a}/9), d)",
    "relu({a}) + abs({b})",
    "[i,j] = sum(where(k <= i, {a}[k,j]*{b}[i,j], 0), k)", "[i,j] = {a}[i,t[i]]*v[j] + S[t[i],j]",
    "[i,j] = sum({a}[i,k]*S[k,k]*S[j,k], k)", "[i:n,j] = where(i >= 1, {a}[i-1,j], 0) + {b}[i,j]",
    "{a}*det(S)/(1 + norm({b}))", "1/(1 + exp(-{a}))",
    "v*{a}/sqrt(mean({a}^2, d) + 0.1)", "{a}*sigmoid({b})*v", "{a}*exp(-{b}^2)/(1 + {a}^2)",
]  # fmt: skip
_LOSSES = [
    "sum({a}^2)",
    "mean({a}*X)",
    "-mean(log(softmax({a})[i,t[i]]), i)",
    "u @ tanh({a}) @ v",
    "tr({a}.T @ A)",
]


@st.composite
def tensor_models(draw):
    names, lines = ["A", "X"], []
    for number in range(draw(st.integers(1, 3))):
        layer = draw(st.sampled_from(_LAYERS)).format(
            a=names[-1] if number else "A", b=draw(st.sampled_from(names))
        )
        names.append(f"H{number}")
        lines.append(names[-1] + ("" if layer.startswith("[") else " = ") + layer)
    return _DECLARATIONS + "\n".join(
        [*lines, "loss L = " + draw(st.sampled_from(_LOSSES)).format(a=names[-1])]
    )
