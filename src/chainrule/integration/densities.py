"""A probability density: its total, its mean and variance, and the probability of an interval."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from chainrule.core.errors import ChainruleError, listed
from chainrule.core.expr import INF, ONE, ZERO, Expr, add, compare, mul, neg, node, sym, where
from chainrule.integration.antiderivative import Solution
from chainrule.integration.checking import trial_points
from chainrule.integration.interval import DivergentError
from chainrule.integration.problem import Problem
from chainrule.integration.solving import solve
from chainrule.integration.values import all_hold, value_or_none

WHOLE_LINE = (neg(INF), INF)


class Distribution:
    """The problem's bounds are the support. A formula whose total is not 1 is divided by its total."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        try:
            self.total = solve(problem)
        except DivergentError as error:
            remedy = "A density must have a finite total. Say where it holds, as in --support 0 inf."
            raise DivergentError(error.cause, remedy, error.place) from None
        if not self.total.steps:
            raise problem.refusal(
                "No closed form was found for this density's total.",
                f"Put numbers for {listed(problem.parameters)}.",
            )
        self._refuse_negative()
        self.is_normalised = self.total.result is ONE
        self.formula = problem.integrand if self.is_normalised else problem.integrand / self.total.result

    def _refuse_negative(self) -> None:
        problem = self.problem
        span = [problem.sympy(bound) for bound in problem.bounds]
        for point in trial_points(problem, self.total.conditions, span):
            is_usual = all(point[name] > 0 for name in problem.parameters)
            if is_usual and value_or_none(problem.integrand, point) < 0:
                place = f"{problem.name} = {float(point[problem.name]):.4g}"
                raise problem.refusal(
                    f"This is no density: it is negative at {place}.",
                    "Say where it holds, as in --support 0 1.",
                )
        total = value_or_none(self.total.result, problem.samples(self.total.conditions, most=1)[0])
        if not total or (total < 0 and not problem.parameters):
            raise problem.refusal(
                "This is no density: its total is not positive.", "Check it and its support."
            )

    def _integral(self, integrand: Expr, bounds: tuple[Expr, ...], *uses: Solution) -> Solution:
        """What rests on a number from quadrature is itself only such a number."""
        uses = (self.total, *uses)
        given = tuple(dict.fromkeys(c for used in uses for c in used.assumptions))
        problem = replace(self.problem, integrand=integrand, bounds=bounds, given=given)
        return solve(problem, search=all(used.is_closed for used in uses))

    @cached_property
    def mean(self) -> Solution:
        return self._moment("mean", sym(self.problem.name))

    @cached_property
    def variance(self) -> Solution:
        x, centre = sym(self.problem.name), self.mean.result
        if not self.mean.steps:
            raise ChainruleError("No closed form was found for the mean.", "Put numbers for the parameters.")
        distance = x if centre is ZERO else add(x, centre.args[0] if centre.op == "neg" else neg(centre))
        return self._moment("variance", distance**2, self.mean)

    def _moment(self, name: str, weight: Expr, *uses: Solution) -> Solution:
        factors = self.formula.args if self.formula.op == "mul" else (self.formula,)
        try:
            return self._integral(mul(weight, *factors), self.problem.bounds, *uses)
        except DivergentError as error:
            raise DivergentError(f"This density has no {name}. {error.cause}") from None

    def probability(self, lower: Expr, upper: Expr) -> Solution:
        first, last = self.problem.bounds
        lower, upper = (first if lower is neg(INF) else lower), (last if upper is INF else upper)
        if (
            not (lower.names or upper.names)
            and all_hold([compare(">", lower, upper)], {})
            and last is not upper
        ):
            raise ChainruleError("The interval ends before it starts.", "Give the lower bound first.")
        x, inside = sym(self.problem.name), []
        for small, large, limit in (
            (first, lower, compare(">=", x, first)),
            (upper, last, compare("<=", x, last)),
        ):
            is_sure = small is large or small is neg(INF) or large is INF
            if not is_sure and (
                small.names or large.names or not all_hold([compare("<=", small, large)], {})
            ):
                inside.append(limit)
        condition = node("and", None, tuple(inside)) if len(inside) > 1 else inside[0] if inside else None
        return self._integral(
            where(condition, self.formula, ZERO) if condition else self.formula, (lower, upper)
        )
