"""Integrals with verified steps."""

from chainrule.calculus.antiderivative import Solution
from chainrule.calculus.problem import TIME_LIMIT, Problem
from chainrule.calculus.solving import solve, without_integrals

__all__ = ["TIME_LIMIT", "Problem", "Solution", "solve", "without_integrals"]
