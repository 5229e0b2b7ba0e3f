"""`diff` and `evaluate`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chainrule.api.results import Derivation
from chainrule.document.subject import formula_subject
from chainrule.read.tokens import name_of


def diff(formula: Any, *wrt: Any, given: str = "") -> Derivation:
    """The derivative by each name in turn. With no name: by the formula's only variable, or by x."""
    names = [name for item in wrt for name in (item if isinstance(item, (list, tuple)) else [item])]
    subject = formula_subject(formula, [name_of(name) for name in names] or None, {}, given)
    own = {subject.spelled(name_of(name)): name for name in names if not isinstance(name, str)}
    return Derivation(subject, {**own, **subject.symbols})


def evaluate(formula: Any, values: Mapping[Any, Any] | None = None, given: str = "") -> Any:
    """The formula's value: right to the last digit at one point, and by stable code on arrays."""
    from chainrule.numeric.values import by_name

    named = by_name(values)
    return formula_subject(formula, [], named, given).at(named)
