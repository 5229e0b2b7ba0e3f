"""Verdicts on steps, from definitions alone. Nothing here knows how a step was found."""

from chainrule.evaluation.sampling import Setting
from chainrule.evaluation.testing import Counterexample, Outcome, compare_at_points
from chainrule.evaluation.verdicts import judge, verdict_of

__all__ = ["Counterexample", "Outcome", "Setting", "judge", "compare_at_points", "verdict_of"]
