"""Taylor polynomials: the derivatives, their values at the point, and the polynomial that they make."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import combinations_with_replacement
from math import comb, factorial, prod
from numbers import Integral
from typing import Any, NamedTuple

from chainrule.autodiff.working import Working, resolve
from chainrule.document.exact import folded
from chainrule.document.questions import only_variable
from chainrule.document.subject import Subject, shapes_of, subject_for, with_integrals_done
from chainrule.evaluation.point import Constant, value_at
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError, listed
from chainrule.ir.expr import (
    INF,
    ONE,
    ZERO,
    Expr,
    add,
    call,
    diff,
    has,
    mul,
    neg,
    node,
    num,
    ratio,
    replace,
    sym,
    walk,
)
from chainrule.ir.functions import function_of
from chainrule.ir.limits import MAX_ORDER
from chainrule.ir.names import canonical
from chainrule.ir.steps import Step
from chainrule.ir.system import Variable
from chainrule.lowering.formulas import Lowering
from chainrule.lowering.values import Scope
from chainrule.numeric.values import as_tree, number_or_array
from chainrule.printing.text import to_text
from chainrule.read.formula import Formula, Parsed
from chainrule.read.tokens import name_of
from chainrule.read.vocabulary import Vocabulary
from chainrule.rewrite.deadline import within
from chainrule.rewrite.normal import normalize

_MOST_TERMS, _LONGEST_DERIVATIVE, _SECONDS = 300, 20_000, 5.0


class Coefficient(NamedTuple):
    derivative: Subject
    value: Expr  # at the point
    is_limit: bool = False


@dataclass(eq=False)
class Expansion(Subject):
    about: Mapping[Expr, Expr] = field(default_factory=dict, kw_only=True)
    order: int = field(default=0, kw_only=True)
    coefficients: Sequence[Coefficient] = field(default=(), kw_only=True)

    def value_at(self, values: Mapping[str, Any]) -> Any:
        """The polynomial has values where the formula has none."""
        return self.query.at(values)


def expansion(text: Any, about: Any, order: Any, values: Mapping[str, Any] | None = None) -> Expansion:
    """`about` has a number or a formula for each variable. None is 0, for the only one or for x."""
    if isinstance(order, bool) or not isinstance(order, Integral) or not 0 <= int(order) <= MAX_ORDER:
        raise ChainruleError(f"The order is a whole number from 0 to {MAX_ORDER}.", "Write --order 3.")
    if about is not None and not (hasattr(about, "items") and about):
        raise ChainruleError("The point is given by name.", 'Write --about x=0, or about={"x": 0}.')
    parsed = Parsed(text, [name_of(name) for name in about or ()], shapes_of(values), "")
    point = {
        parsed.part(name)
        if not isinstance(name, str)
        else sym(parsed.vocabulary.spelling(name_of(name))): _centre(parsed, value)
        for name, value in (about or {}).items()
    }
    formula = with_integrals_done(parsed.lowered())
    point = point or {sym(only_variable(formula)): ZERO}
    _refuse_what_has_no_polynomial(formula, point, int(order))
    derivatives = _derivatives(formula, list(point), int(order))
    coefficients = {by: _coefficient(each, point) for by, each in derivatives.items()}
    written, terms = [], []
    for by, (_, value, _) in coefficients.items():
        counts = {x: by.count(x) for x in point if x in by}
        powers = [
            _gap(x, point[x]) ** count if count > 1 else _gap(x, point[x]) for x, count in counts.items()
        ]
        below = [call("factorial", num(count)) for count in counts.values() if count > 1]
        written.append(mul(value / mul(*below) if below else value, *powers))
        scale = normalize(mul(ratio(Fraction(1, prod(map(factorial, counts.values())))), value))
        terms += [] if scale is ZERO else [_term(scale, powers)]
    polynomial = add(*terms)
    reason = "Each derivative there, over the factorials of its orders, times powers of the distances."
    step = Step("Taylor's formula", add(*written), polynomial, reason=reason)
    working = Working(polynomial, polynomial, (), lambda: [step])
    asked = node(ops.APPLY, tuple(point), f"T_{order}")
    variables = formula.variables | {name: Variable(name) for e in point.values() for name in e.names}
    whole = subject_for(formula, working, asked, [x.name for x in point], variables)
    return Expansion(
        whole.working, whole.setting, whole.style, asked, whole.wrt, formula,
        parts=list(derivatives.values()), about=point, order=int(order),
        coefficients=list(coefficients.values()),
    )  # fmt: skip


def _centre(parsed: Parsed, value: Any) -> Expr:
    if isinstance(value, str) or hasattr(value, "free_symbols"):
        equation = Lowering(Scope()).equation_for("", (), parsed.part(value))
        centre, is_finite = equation.body, not equation.indices and INF not in walk(equation.body)
    else:
        number = number_or_array("the point", value)
        is_finite = not hasattr(number, "shape") and math.isfinite(number)
        centre = as_tree(number) if is_finite else ZERO
    if not is_finite:
        raise ChainruleError(
            "Each variable needs one finite value to expand about.", "Write --about x=0,y=1."
        )
    return normalize(centre)


def _gap(x: Expr, centre: Expr) -> Expr:
    return x if centre is ZERO else normalize(add(x, neg(centre)))


def _term(scale: Expr, powers: list[Expr]) -> Expr:
    """With (x - a) kept in its brackets."""
    if scale.op is ops.NEG:
        return neg(_term(scale.args[0], powers))
    top, bottom = scale.args if scale.op is ops.DIV else (scale, ONE)
    product = mul(*([] if top is ONE and powers else top.args if top.op is ops.MUL else [top]), *powers)
    return product if bottom is ONE else product / bottom


def _refuse_what_has_no_polynomial(formula: Formula, point: Mapping[Expr, Expr], order: int) -> None:
    names = formula.variables
    if formula.equation.indices or any(names[x.name].shape for x in point if x.name in names):
        raise ChainruleError(
            "A Taylor polynomial is taken of a scalar, in scalars.", "Name the entries: --about x1=0,x2=0."
        )
    if absent := [x.name for x in point if x.name not in names]:
        raise ChainruleError(
            f"{listed(absent)} does not occur in the formula.", f"It has {listed(names) or 'no names'}."
        )
    if any(x.name in centre.names for x in point for centre in point.values()):
        raise ChainruleError("The point cannot depend on the variables.", "Write --about x=a.")
    if comb(order + len(point), order) > _MOST_TERMS:
        raise ChainruleError(f"That has more than {_MOST_TERMS} terms.", "Ask for a lower order.")


def _derivatives(formula: Formula, variables: list[Expr], order: int) -> dict[tuple[Expr, ...], Subject]:
    """Each from the one before it, in one step."""
    names, head = (
        formula.variables,
        formula.equation.name or next(f for f in "fghF" if f not in formula.taken),
    )
    found: dict[tuple[Expr, ...], Subject] = {
        (): subject_for(formula, resolve(formula.equation.body, (), names), sym(head), [], names)
    }
    for count in range(1, order + 1):
        for by in combinations_with_replacement(variables, count):
            lower = found[by[:-1]]
            if lower.working.body.size > _LONGEST_DERIVATIVE:
                raise ChainruleError(
                    f"The derivatives of order {count} are too long to write.", "Ask for a lower order."
                )
            working = resolve(diff(lower.working.body, by[-1]), (), names)
            step = Step("differentiate", working.question, working.body, reason="By the usual rules.")
            working = dataclasses.replace(working, write=partial(list, [step]))
            found[by] = subject_for(formula, working, diff(lower.asked, by[-1]), [x.name for x in by], names)
    return found


def _coefficient(derivative: Subject, point: Mapping[Expr, Expr]) -> Coefficient:
    body, where = (
        derivative.working.body,
        ", ".join(f"{x.name} = {to_text(centre)}" for x, centre in point.items()),
    )
    try:
        value = folded(replace(body, point))
    except ChainruleError as error:
        limit = _limit(body, point)
        if limit is None:
            what = to_text(derivative.asked) if derivative.wrt else "The formula"
            raise ChainruleError(
                f"{what} has no value at {where}, so there is no such polynomial. {error.cause}",
                "Expand about another point" + (", or to a lower order." if derivative.wrt else "."),
            ) from None
        return Coefficient(derivative, limit, True)
    if derivative.wrt and _is_at_a_kink(derivative, point, value):
        raise ChainruleError(
            f"{to_text(derivative.asked)} does not exist at {where}, where there is a corner or a jump.",
            "Expand about another point, or to a lower order.",
        )
    return Coefficient(derivative, value)


def _is_at_a_kink(derivative: Subject, point: Mapping[Expr, Expr], value: Expr) -> bool:
    if not _has_kinks(derivative.working.question) or has(derivative.working.question, ops.FN, ops.IDX):
        return False
    others = dict.fromkeys(derivative.setting.variables, 0.7654321)
    try:
        values = {canonical(name): held for name, held in others.items()}
        values |= {
            canonical(x.name): Constant.of(
                replace(centre, {sym(n): as_tree(others[n]) for n in centre.names})
            )
            for x, centre in point.items()
        }
        return derivative.query.uses_convention(values) or not math.isclose(
            derivative.query.at(values), value_at(value, others), rel_tol=1e-9
        )
    except ChainruleError:
        return True


def _has_kinks(e: Expr) -> bool:
    return has(e, ops.WHERE) or any(
        part.op is ops.CALL and function_of(part.name).convention for part in walk(e)
    )


def _limit(body: Expr, point: Mapping[Expr, Expr]) -> Expr | None:
    """At a gap that can be filled, as that of sin(x)/x."""
    if len(point) > 1 or _has_kinks(body) or has(body, ops.IDX, ops.FN):
        return None
    import sympy as sp

    from chainrule.read.from_sympy import SympyReader
    from chainrule.rewrite.to_sympy import to_sympy

    ((x, centre),) = point.items()
    beside = [replace(body, {x: add(centre, side * ratio(Fraction(1, 1000)))}) for side in (1, -1)]
    try:
        for each in beside:
            folded(each)  # it must have values on both sides
        found = within(_SECONDS, lambda: sp.limit(to_sympy(body), to_sympy(x), to_sympy(centre), "+-"))
        limit = SympyReader(Vocabulary()).read(found)
    except (ChainruleError, ValueError, NotImplementedError, TimeoutError):
        return None
    return None if INF in walk(limit) else normalize(limit)
