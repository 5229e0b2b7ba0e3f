"""chainrule derives gradients, shows and verifies every step, and compiles the same derivation."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chainrule.core.errors import ChainruleError

if TYPE_CHECKING:
    from chainrule.api.checking import check
    from chainrule.api.integrals import integrate
    from chainrule.api.model import Model
    from chainrule.api.queries import diff, evaluate
    from chainrule.api.results import Derivation
    from chainrule.api.training import Run

__version__ = "0.1.0"
__all__ = ["ChainruleError", "Derivation", "Model", "Run", "check", "diff", "evaluate", "integrate"]

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "Model": "model",
    "diff": "queries",
    "evaluate": "queries",
    "Derivation": "results",
    "Run": "training",
    "integrate": "integrals",
    "check": "checking",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'chainrule' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"chainrule.api.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
