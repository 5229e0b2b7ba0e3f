"""From the written form to index form, with every shape checked on the way."""

from chainrule.algebra.lower.formulas import Lowering
from chainrule.algebra.lower.origins import origin_of
from chainrule.algebra.lower.values import Scope

__all__ = ["Lowering", "Scope", "origin_of"]
