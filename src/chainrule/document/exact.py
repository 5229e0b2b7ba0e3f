"""A result with values put in and nothing rounded: 9/13, or a formula in the names that are left."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from chainrule.document.grids import Grid
from chainrule.document.numbers import substituted
from chainrule.document.subject import Subject, given_values
from chainrule.evaluation.point import Constant, refusal, value_at
from chainrule.evaluation.precise import Evaluator, UndefinedError
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError
from chainrule.ir.expr import ONE, PI, ZERO, Expr, has, has_entries, ratio, replace, sym, walk
from chainrule.ir.names import canonical
from chainrule.ir.stack import recursive
from chainrule.ir.system import NO_SOURCE
from chainrule.lowering.entries import Place, TooLargeError, Unroller, entry_name, nested
from chainrule.numeric.values import as_tree, function_key, sizes_from
from chainrule.rewrite.forms import expand
from chainrule.rewrite.lift import lift
from chainrule.rewrite.normal import normalize

_AT_SPECIAL_POINTS = frozenset(("asin", "acos", "atan", "sqrt", "cbrt", "binomial", "log2", "log10", "Gamma"))
_STAND_IN, _MOST_FOR_SYMPY, _MOST_ENTRIES, _LONGEST_NUMBER = 0.7654321, 200, 16, 10**18


def outcome(subject: Subject, values: Mapping[str, Any]) -> tuple[Any, Expr | None]:
    """The value and its exact form. Where only some names have values, that form is all there is."""
    missing = subject.missing(values)
    fixes_some = len(subject.query.ignored(values)) < len(values) or has(subject.asked, ops.DIFF)
    if missing and fixes_some and (exact := exactly(subject, values)):
        return None, exact
    value = subject.at(values)
    is_short = getattr(value, "size", 1) <= _MOST_ENTRIES and subject.working.body.size < _MOST_FOR_SYMPY * 5
    try:
        exact = exactly(subject, values) if is_short else None
    except ChainruleError:  # the query found a value where its formula has none
        exact = None
    is_long = exact is None or exact.size > 30 * getattr(value, "size", 1)
    numbers = [part.value for part in walk(exact or ZERO) if part.op is ops.NUM]
    is_long |= any(max(number.numerator, number.denominator) > _LONGEST_NUMBER for number in numbers)
    return value, None if is_long else exact


def stages_of(
    subject: Subject, values: Mapping[str, Any], value: Any, exact: Expr | None, digits: int
) -> list[Expr]:
    """From the result to its exact value."""
    shown, given = subject.result if subject.workings else subject.asked, given_values(subject, values)
    stages = [shown]
    if (
        subject.query.is_scalar
        and not hasattr(value, "shape")
        and not has(shown, ops.FN)
        and value is not None
    ):
        typed = {sym(name): held.formula for name, held in given.items() if isinstance(held, Constant)}
        stages.append(substituted(replace(shown, typed), given, digits))
    is_decimal = exact is not None and not has(exact, ops.DIV, ops.CALL, ops.CONST, ops.POW)
    return stages + ([exact] if exact and (value is None or not is_decimal) else [])


def exactly(subject: Subject, values: Mapping[str, Any], in_matrix_form: bool = True) -> Expr | None:
    """None where there is no such form: for long arrays, and where a kink's slope is not the formula's."""
    if isinstance(subject, Grid):
        entries = [exactly(part, values, in_matrix_form) for part in subject.parts]
        return nested([entry for entry in entries if entry], subject.lengths) if all(entries) else None
    given, working, missing = given_values(subject, values), subject.working, subject.query.missing(values)
    numbers = {
        sym(name): as_tree(value)
        for name, value in given.items()
        if not hasattr(value, "shape") and math.isfinite(value)
    }
    numbers |= {
        part: as_tree(values[key])
        for part in walk(working.body)
        if part.op is ops.FN
        and not hasattr(values.get(key := function_key(part), ZERO), "shape")
        and key in values
    }
    arrays = {
        name: value for name, value in given.items() if hasattr(value, "shape") and name in working.body.names
    }
    if any(value.ndim != len(subject.setting.variables[name].shape) for name, value in arrays.items()):
        return None
    labels = subject.formula.labels if subject.formula else ()
    numbers |= {sym(name): numbers[sym(name)] - 1 for name in labels if sym(name) in numbers}
    body = replace(working.body, numbers)
    if not arrays and has_entries(body):
        body = folded(body)
        return (lift(body, working.indices) if in_matrix_form else None) or body

    def entry(name: str, place: Place) -> Expr:
        if name not in arrays:
            return sym(entry_name(name, place))
        if (
            min(place) < 0
            or any(k >= most for k, most in zip(place, arrays[name].shape, strict=True))
            or not math.isfinite(arrays[name][place])
        ):
            raise TooLargeError
        return as_tree(float(arrays[name][place]) - (name in labels))

    sizes = {name: int(values[name]) for name in subject.query.size_names if name in values}
    unroller = Unroller(entry, sizes | sizes_from(subject.setting.variables.values(), given))
    try:
        found = [_shortest(folded(each)) for each in unroller.entries(body, working.indices)]
        result = nested(found, unroller.lengths(working.indices))
    except TooLargeError:
        return None
    return result if _agrees(subject, values, missing, found[0]) else None


def _agrees(subject: Subject, values: Mapping[str, Any], missing: list[str], first_entry: Expr) -> bool:
    """With the query's own value, which knows the domain and the kinks."""
    if has(first_entry, ops.FN) or not first_entry.names <= set(missing):
        return True
    others = dict.fromkeys(missing, _STAND_IN)
    try:
        expected = subject.at({**values, **{canonical(name): value for name, value in others.items()}})
        found = value_at(first_entry, others)
    except ChainruleError:
        return bool(missing)
    return math.isclose(
        found, expected.flat[0] if hasattr(expected, "flat") else expected, rel_tol=1e-9, abs_tol=1e-300
    )


def _shortest(e: Expr) -> Expr:
    return (
        min(e, normalize(expand(e)), key=lambda form: form.size)
        if e.names and e.size < _MOST_FOR_SYMPY * 5
        else e
    )


def folded(e: Expr) -> Expr:
    """With each constant part worked out as far as it stays exact. A part without a value is refused."""
    evaluator = Evaluator(lambda name, place: 0)

    def is_constant(part: Expr) -> bool:
        return not (part.names or has_entries(part) or has(part, ops.SIZE, ops.FN))

    @recursive
    def visit(part: Expr) -> Expr:
        if part.op is ops.WHERE and is_constant(part.args[0]):
            return visit(part.args[1 if evaluator.holds(part.args[0], {}) else 2])
        if part.op is ops.DIV and is_constant(part.args[1]):
            evaluator.value(ONE / part.args[1], {})
        if part.args and is_constant(part) and part.op not in ops.CONDITIONS:
            value = evaluator.value(part, {})
            if (
                isinstance(value, (int, Fraction))
                and part.op is ops.CALL
                and abs(value.numerator) < _LONGEST_NUMBER
            ):
                return ratio(value)
            if (
                part.op is ops.CALL
                and (part.name in _AT_SPECIAL_POINTS or PI in walk(part))
                and part.size < _MOST_FOR_SYMPY
            ):
                return _as_sympy_has_it(normalize(part.with_args([visit(arg) for arg in part.args])))
        return part.with_args([visit(arg) for arg in part.args])

    try:
        return normalize(visit(e))
    except UndefinedError as error:
        raise refusal(error, NO_SOURCE) from None


def _as_sympy_has_it(e: Expr) -> Expr:
    """sin(π/6) is 1/2."""
    from chainrule.read.from_sympy import SympyReader
    from chainrule.read.vocabulary import Vocabulary
    from chainrule.rewrite.to_sympy import to_sympy

    if any(part.op is ops.NUM and part.value > 1000 for part in walk(e)):
        return e
    try:
        found = SympyReader(Vocabulary()).read(to_sympy(e))
    except ChainruleError:
        return e
    return found if found.size <= e.size + 2 else e
