"""The rules of differentiation. The general form that a reader sees is the rule itself, run on u and v."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from chainrule.algebra.forms import positive_first
from chainrule.algebra.normal import tidy
from chainrule.algebra.recognise import spelled_out
from chainrule.core.errors import ChainruleError
from chainrule.core.expr import ONE, ZERO, Expr, add, as_number, call, compare, mul, neg, node, where
from chainrule.core.indices import delta, element, fresh, rebound, shape_of, total
from chainrule.functions import function_of

Derivative = Callable[[Expr], Expr]


class Rule(NamedTuple):
    """`form(*parts)` has the derivative `result(d, *parts)`, where d differentiates a part."""

    name: str
    result: Callable[..., Expr]
    parts: tuple[Expr, ...] = ()
    letters: str = ""  # what the general form calls each part; "x" is the variable itself
    form: Callable[..., Expr] | None = None
    note: str = ""


def _times(*factors: Expr) -> Expr:
    return ZERO if ZERO in factors else mul(*[factor for factor in factors if factor is not ONE])


def _plus(*terms: Expr) -> Expr:
    return add(*[term for term in terms if term is not ZERO])


def _scaled(outer: Expr, inner: Expr) -> Expr:
    return neg(_times(outer.args[0], inner)) if outer.op == "neg" else _times(outer, inner)


def constant_part(e: Expr, name: str) -> tuple[Callable[[Expr], Expr], Expr]:
    """Split off signs and constant factors: a function that puts them back, and the part that varies."""
    if e.op == "neg":
        restore, varying = constant_part(e.args[0], name)
        return lambda part: neg(restore(part)), varying
    if e.op == "div" and name not in e.args[1].names:
        restore, varying = constant_part(e.args[0], name)
        return (
            lambda part: (
                _times(ONE / e.args[1], restore(part)) if part.op == "diff" else restore(part) / e.args[1]
            ),
            varying,
        )
    if e.op == "mul":
        constants = [factor for factor in e.args if name not in factor.names]
        if constants:
            restore, varying = constant_part(mul(*[f for f in e.args if name in f.names]), name)
            return lambda part: _times(*constants, restore(part)), varying
    return lambda part: part, e


def rule_for(e: Expr, x: Expr) -> Rule:
    name = x.data
    if name not in e.names:
        return Rule("constant rule", lambda d, c: ZERO, (e,), "c", lambda c: c)
    if e.op == "sym":
        if not x.args:
            return Rule("identity rule", lambda d, u: ONE, (e,), "x", lambda u: u)
        return Rule("entry rule", lambda d: mul(*map(delta, e.args, x.args)))
    restore, varying = constant_part(e, name)
    if varying is not e:
        return Rule("constant multiple rule", lambda d: restore(d(varying)))
    return _BY_OP.get(e.op, _no_rule)(e, x)


def _no_rule(e: Expr, x: Expr) -> Rule:
    raise ChainruleError(
        "An integral cannot be differentiated as it stands.", "Work it out first, with integrate."
    )


def termwise(terms: list[Expr], name: str, d: Derivative) -> Expr:
    split = [constant_part(term, name) for term in terms]
    return add(*[restore(d(varying)) for restore, varying in split])


def _sum(e: Expr, x: Expr) -> Rule:
    return Rule("sum rule", lambda d: termwise([term for term in e.args if x.data in term.names], x.data, d))


def _product(e: Expr, x: Expr) -> Rule:
    half = len(e.args) // 2
    parts = (mul(*e.args[:half]), mul(*e.args[half:]))
    return Rule("product rule", lambda d, u, v: add(mul(d(u), v), mul(u, d(v))), parts, "uv", mul)


def _quotient(e: Expr, x: Expr) -> Rule:
    if x.data in e.args[0].names:
        return Rule(
            "quotient rule",
            lambda d, u, v: (mul(d(u), v) - mul(u, d(v))) / v**2,
            e.args,
            "uv",
            lambda u, v: u / v,
        )
    return Rule(
        "reciprocal rule", lambda d, c, v: neg(_times(c / v**2, d(v))), e.args, "cv", lambda c, v: c / v
    )


def _inner(d: Derivative, u: Expr, plain: bool) -> Expr:
    return ONE if plain else d(u)


def _power(e: Expr, x: Expr) -> Rule:
    base, exponent = e.args

    def lowered(u: Expr, n: Expr) -> Expr:
        less = tidy(add(n, neg(ONE)))
        return u if less is ONE else ONE if less is ZERO else u**less

    if x.data not in exponent.names:
        plain = base is x
        return Rule(
            "power rule",
            lambda d, u, n: _times(n, lowered(u, n), _inner(d, u, plain)),
            e.args,
            "xn" if plain else "un",
            Expr.__pow__,
        )
    if x.data not in base.names:
        plain = exponent is x
        return Rule(
            "exponential rule",
            lambda d, a, u: _times(a**u, call("ln", a), _inner(d, u, plain)),
            e.args,
            "ax" if plain else "au",
            Expr.__pow__,
        )
    return Rule(
        "general power rule",
        lambda d, u, v: mul(u**v, add(mul(d(v), call("ln", u)), mul(v / u, d(u)))),
        e.args,
        "uv",
        Expr.__pow__,
    )


def _through(e: Expr, x: Expr, title: str, partial: Callable[[Expr, int], Expr], note: str = "") -> Rule:
    """The chain rule through a function, given its partial derivative by each argument."""
    varying = [place for place, arg in enumerate(e.args) if x.data in arg.names]
    plain = len(varying) == 1 and e.args[varying[0]] is x
    spare = iter("uvwpqr" * len(e.args)), iter("abcghk" * len(e.args))
    letters = "".join(
        "x" if arg is x and plain else "=" if arg.op == "num" else next(spare[place not in varying])
        for place, arg in enumerate(e.args)
    )

    def result(d: Derivative, *args: Expr) -> Expr:
        whole = e.with_args(args)
        return _plus(*[_scaled(partial(whole, place), _inner(d, args[place], plain)) for place in varying])

    name = f"derivative of {title}" if plain else "chain rule"
    return Rule(
        name, result, e.args, letters if len(e.args) <= 4 else "", lambda *args: e.with_args(args), note
    )


def _call(e: Expr, x: Expr) -> Rule:
    function = function_of(e.data)
    if function.name in ("max", "min") and (len(e.args) > 2 or not all(arg.names for arg in e.args)):
        note = "At a tie with a constant the derivative is taken as 0, by convention."
        return _through(e, x, function.name, _share, note if len(e.args) == 2 else function.convention)

    def partial(whole: Expr, place: int) -> Expr:
        return function.partials[place](whole, *function.filled(whole.args))

    return _through(e, x, "log" if function.name == "logb" else function.name, partial, function.convention)


def _share(e: Expr, place: int) -> Expr:
    """An argument's share of a max or min: all of it if it wins alone, and none against a constant."""
    varying, constants = [arg for arg in e.args if arg.names], [arg for arg in e.args if not arg.names]
    best = varying[0] if len(varying) == 1 else call(e.data, *varying)
    share = ONE
    if len(varying) > 1:
        winners = add(*[where(compare("==", arg, best), ONE, ZERO) for arg in varying])
        share = where(compare("==", e.args[place], best), ONE / winners, ZERO)
    if not constants:
        return share
    bar = constants[0] if len(constants) == 1 else call(e.data, *constants)
    lead = add(best, neg(bar)) if e.data == "max" else add(bar, neg(best))
    return _times(
        call("step", best if as_number(bar) == 0 and e.data == "max" else positive_first(tidy(lead))), share
    )


def _unspecified(e: Expr, x: Expr) -> Rule:
    name, orders = e.data

    def partial(whole: Expr, place: int) -> Expr:
        return node("fn", (name, tuple(order + (k == place) for k, order in enumerate(orders))), whole.args)

    return _through(e, x, name, partial)


def _piecewise(e: Expr, x: Expr) -> Rule:
    def result(d: Derivative) -> Expr:
        return where(e.args[0], *[d(branch) if x.data in branch.names else ZERO for branch in e.args[1:]])

    on_boundary = "On a boundary, the derivative of the branch that holds there is used, by convention."
    return Rule("piecewise rule", result, note=on_boundary if e.args[0].names else "")


def _by_definition(e: Expr) -> Rule:
    return Rule("definition", lambda d: d(spelled_out(e)))


def _reduction(e: Expr, x: Expr) -> Rule:
    if e.data == "logsumexp":
        return _by_definition(rebound(e, x))
    best, e = e, rebound(e, x)
    body, over = e.args[0], e.args[1:]
    if e.data == "sum":
        return Rule("summation rule", lambda d: total(d(body), over))
    wins = compare("==", body, rebound(best, e, x))
    return Rule(
        "extremum rule",
        lambda d: total(mul(where(wins, ONE, ZERO), d(body)), over) / total(where(wins, ONE, ZERO), over),
        note="A tie splits the derivative evenly, by convention.",
    )


def _of_matrix(e: Expr, x: Expr) -> Rule:
    if e.data not in ("det", "inv"):
        return _by_definition(e)
    matrix = e.args[0]
    p, q = fresh(shape_of(matrix.args[1:]), e, x)

    def inverse(row: Expr, column: Expr) -> Expr:
        return node("entry", "inv", (matrix, row, column))

    if e.data == "det":
        return Rule(
            "determinant rule",
            lambda d: mul(e, total(mul(inverse(q, p), d(element(matrix, [p, q]))), [p, q])),
        )
    i, j = e.args[1:]
    return Rule(
        "inverse rule",
        lambda d: neg(total(mul(inverse(i, p), inverse(q, j), d(element(matrix, [p, q]))), [p, q])),
    )


_BY_OP = {
    "add": _sum, "mul": _product, "div": _quotient, "pow": _power, "call": _call, "fn": _unspecified,
    "where": _piecewise, "bind": _reduction, "entry": _of_matrix,
}  # fmt: skip


class Differentiator:
    """Applies the rules to the end, without recording steps."""

    def __init__(self) -> None:
        self.terms: dict[Expr, dict[str, list[Expr]]] = {}

    def __call__(self, root: Expr, x: Expr) -> Expr:
        done: dict[Expr, Expr] = {}

        def d(e: Expr) -> Expr:
            if e not in done:
                if e.op == "add" and len(e.args) > 8:
                    done[e] = termwise(self.terms_with(e, x.data), x.data, d)
                else:
                    rule = rule_for(e, x)
                    done[e] = rule.result(d, *rule.parts)
            return done[e]

        return d(root)

    def terms_with(self, e: Expr, name: str) -> list[Expr]:
        # Sorted once, a long sum costs each of its many variables only its own terms.
        if e not in self.terms:
            by_name = self.terms[e] = {}
            for term in e.args:
                for inside in term.names:
                    by_name.setdefault(inside, []).append(term)
        return self.terms[e].get(name, [])
