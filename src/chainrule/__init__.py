"""chainrule derives gradients, shows and verifies every step, and compiles the same derivation."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chainrule.ir.errors import ChainruleError

if TYPE_CHECKING:
    from chainrule.api.checking import check
    from chainrule.api.extrema import extrema
    from chainrule.api.integrals import density, integrate
    from chainrule.api.model import Model
    from chainrule.api.pytorch import from_torch
    from chainrule.api.queries import diff, evaluate, taylor
    from chainrule.api.results import Derivation
    from chainrule.api.training import Run
    from chainrule.lessons import Lesson

__version__ = "0.1.0"
__all__ = [
    "ChainruleError",
    "Derivation",
    "Lesson",
    "Model",
    "Run",
    "check",
    "density",
    "diff",
    "evaluate",
    "extrema",
    "from_torch",
    "integrate",
    "taylor",
]

# Loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "Model": "api.model",
    "diff": "api.queries",
    "evaluate": "api.queries",
    "taylor": "api.queries",
    "Derivation": "api.results",
    "Run": "api.training",
    "density": "api.integrals",
    "integrate": "api.integrals",
    "extrema": "api.extrema",
    "check": "api.checking",
    "from_torch": "api.pytorch",
    "Lesson": "lessons",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'chainrule' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"chainrule.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
