"""From the written form to index form, with every shape checked on the way."""

from chainrule.lowering.formulas import Lowering
from chainrule.lowering.origins import origin_of
from chainrule.lowering.values import Scope

__all__ = ["Lowering", "Scope", "origin_of"]
