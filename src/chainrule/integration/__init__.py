"""Integrals with verified steps."""

from chainrule.integration.antiderivative import Solution
from chainrule.integration.problem import TIME_LIMIT, Problem
from chainrule.integration.solving import solve, without_integrals

__all__ = ["TIME_LIMIT", "Problem", "Solution", "solve", "without_integrals"]
