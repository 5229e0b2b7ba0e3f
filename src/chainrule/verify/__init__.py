"""Verdicts on steps, from definitions alone. Nothing here knows how a step was found."""

from chainrule.verify.points import Setting
from chainrule.verify.testing import Counterexample, Outcome, compare_at_points
from chainrule.verify.verdicts import judge, verdict_of

__all__ = ["Counterexample", "Outcome", "Setting", "judge", "compare_at_points", "verdict_of"]
