"""The step of gradient descent that an update such as w := w - 0.1*dw is meant to be."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

from chainrule.checking.chains import Chain
from chainrule.checking.equality import Comparer
from chainrule.checking.reading import unreadable
from chainrule.checking.samples import NoValueError
from chainrule.evaluation.point import to_float
from chainrule.ir import ops
from chainrule.ir.expr import Expr, as_number, mul, neg, num, replace, sym, walk
from chainrule.printing.numbers import exact
from chainrule.rewrite.shapes import same_shape

_ANY_RATE = Fraction(1, 10)  # stands for a rate that has a name but no value


def _rate(comparer: Comparer, step: Expr, gradient: Expr, indices: tuple[Expr, ...]) -> Fraction | None:
    """The constant by which the step is a multiple of the gradient, if it is one."""
    for sample in comparer.samples[:6]:
        for at in sample.entries(indices):
            a, b = sample.value(step, at), sample.value(gradient, at)
            if a and b and abs(to_float(a / b)) < 1e9:
                rate = Fraction(f"{to_float(a / b):.12g}")
                for guess in (rate, rate.limit_denominator(10_000)):
                    if comparer.at_samples(step, mul(num(guess), gradient), indices) is True:
                        return guess
                return None
    return None


def _written_rates(comparer: Comparer, written: Expr) -> Iterator[Fraction]:
    helpers = comparer.env.names.helpers
    for part in walk(written):
        is_named = part.op is ops.SYM and part.name in helpers
        if (value := as_number(helpers[part.name].body if is_named else part)) and value > 0:
            yield Fraction(value)


def intended(comparer: Comparer, chain: Chain) -> Expr | None:
    """For the chain `w := formula`, the step to judge the formula by. None if it is a sound one."""
    env, names, indices = comparer.env, comparer.env.names, chain.indices
    head, term = chain.terms
    name = head.side.written.name
    own = names.backward.names[name]
    if term.misfit or term.is_plain:
        return None

    def descent(rate: Fraction) -> Expr:
        return sym(name) + neg(mul(num(exact(float(abs(rate)))), sym(own)))

    def gradient(called: str) -> Expr:
        return env.resolve(sym(called, *head.body.args))

    body = env.resolve(term.body)
    unvalued = body.names - names.variables.keys() - names.derived.keys()
    step = head.body - replace(body, {sym(rate): num(_ANY_RATE) for rate in unvalued})
    may_climb = not names.system.is_loss
    if rate := _rate(comparer, step, gradient(own), indices):
        return None if rate > 0 or may_climb else descent(rate)
    for other in names.gradients:
        is_alike = other != own and same_shape(names.shape(other), names.shape(own))
        is_real = names.gradients[other] != names.system.output
        if is_alike and is_real and (rate := _rate(comparer, step, gradient(other), indices)):
            return descent(rate)
    if all(other == name or not env.reach(sym(other))[1:] and other in names.helpers for other in body.names):
        # The gradient is written as a number.
        rates = list(_written_rates(comparer, term.side.written))
        for rate in [*rates, *[-rate for rate in rates]]:
            with suppress(NoValueError):
                wanted = head.body - mul(num(rate), gradient(own))
                if comparer.at_values(wanted, body, term, indices) is True:
                    return None if rate > 0 or may_climb else descent(rate)
        usual = as_number(names.helpers["lr"].body) if "lr" in names.helpers else None
        if usual in rates and term.is_numbers:
            return descent(Fraction(usual))
    raise unreadable(
        term.side,
        f"This update cannot be judged: it is not {name} minus a constant times {own}.",
        f"To check the arithmetic of another rule, give the result a new name: {name}_new = ...",
    )
