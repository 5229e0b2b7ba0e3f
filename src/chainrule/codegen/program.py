"""The one list of assignments that every back end prints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from chainrule.algebra.deltas import Piece, pieces
from chainrule.algebra.normal import nested, same, tidy
from chainrule.algebra.point import value_at
from chainrule.algebra.recognise import spelled_out
from chainrule.algebra.terms import terms_of
from chainrule.codegen.gates import guarded
from chainrule.codegen.sharing import Assignment, Scatter, share
from chainrule.codegen.stable import Stabiliser
from chainrule.core.errors import ChainruleError, Source
from chainrule.core.expr import (
    ONE,
    ZERO,
    Expr,
    add,
    as_number,
    call,
    has,
    mul,
    num,
    ratio,
    replace,
    sym,
    walk,
)
from chainrule.core.indices import Shape, size_of, substitute
from chainrule.core.limits import roomy
from chainrule.core.steps import Step
from chainrule.core.system import Equation, Variable, needed
from chainrule.functions import function_of
from chainrule.printing.numbers import exact
from chainrule.printing.text import brief


class Bound(NamedTuple):
    """A subscript that must stay inside its axis: 0 <= lowest and highest < size."""

    what: str
    lowest: Expr
    highest: Expr
    size: Expr


@dataclass(frozen=True)
class Program:
    arguments: Sequence[Variable]
    forward: Sequence[Assignment]
    backward: Sequence[Assignment]
    shapes: Mapping[str, Shape]
    value: str = ""  # the name of the main result
    results: Mapping[str, str] = field(default_factory=dict)  # further results: the name behind each key
    sizes: Mapping[str, int] = field(default_factory=dict)  # for sizes that no argument fixes
    bounds: Sequence[Bound] = ()
    rewrites: Sequence[Step] = ()  # where a stable form stands in for the written one
    title: str = ""

    @property
    def assignments(self) -> list[Assignment]:
        return [*self.forward, *self.backward]

    @cached_property
    def is_scalar(self) -> bool:
        """If so, arrays of arguments broadcast through it."""
        return not any(self.shapes.values()) and not any(
            part.op == "idx" for part in walk(*[a.body for a in self.assignments])
        )


@roomy
def build_program(
    arguments: Sequence[Variable],
    forward: Sequence[Equation],
    backward: Sequence[Equation],
    value: str,
    results: Mapping[str, str],
    sizes: Mapping[str, int] | None = None,
    title: str = "",
) -> Program:
    wanted = [value, *results.values()]
    backward = guarded(forward, needed(backward, wanted))
    stabiliser = Stabiliser(forward)
    equations = [eq.with_body(stabiliser.stable(eq.body)) for eq in (*forward, *backward)]
    equations = needed(equations, wanted)
    shapes = {v.name: v.shape for v in arguments} | {eq.name: eq.shape for eq in (*forward, *backward)}
    is_scalar = not any(shapes.values())  # a sum over no array is rare enough to go unplanned
    primitives = _Primitives()
    assignments = [_assignment(primitives.of(equation), is_scalar) for equation in equations]
    assignments = share(assignments, set(shapes))
    shapes |= {a.name: tuple(map(size_of, a.indices)) for a in assignments if a.name not in shapes}
    names = {equation.name for equation in forward}
    turn = 1 + max((place for place, a in enumerate(assignments) if a.name in names), default=-1)
    used = (
        set(walk(*[eq.body for eq in needed([*forward, *backward], [eq.name for eq in equations])]))
        if stabiliser.rewrites
        else set()
    )
    return Program(
        arguments,
        assignments[:turn],
        assignments[turn:],
        shapes,
        value,
        results,
        sizes or {},
        [] if is_scalar else _bounds(forward, shapes),
        [step for before, step in stabiliser.rewrites.items() if before in used],
        title,
    )


class _Primitives:
    """Rewrites to what every back end has: primitive functions, real roots, and constants in range."""

    def __init__(self) -> None:
        self.source = Source("")
        self.done: dict[Expr, Expr] = {}

    def of(self, equation: Equation) -> Equation:
        self.source = equation.source
        return equation.with_body(self.rewrite(equation.body))

    def rewrite(self, e: Expr) -> Expr:
        if not e.args and e.op != "num":
            return e
        if e not in self.done:
            is_constant = (
                e.op in ("num", "pow", "div", "call") and not e.names and not has(e, "idx", "size", "fn")
            )
            inner = self.constant(e) if is_constant else e
            self.done[e] = (
                self.rule(inner.with_args([self.rewrite(arg) for arg in inner.args])) if inner is e else inner
            )
        return self.done[e]

    def rule(self, e: Expr) -> Expr:
        if e.op == "fn":
            raise ChainruleError(
                f"The function {e.data[0]} is not defined, so there are no numbers to compute.",
                f"Define it: {e.data[0]}(u) = ... To multiply, write {e.data[0]}*(...).",
                self.source.place_of(e),
            )
        if e.op in ("diff", "integral"):
            raise ChainruleError(
                f"{brief(e)} cannot be compiled.", "Work it out first.", self.source.place_of(e)
            )
        if e.op == "call" and not function_of(e.data).numpy:
            if len(e.args) == function_of(e.data).arity:
                return self.rewrite(spelled_out(e))
            # Tidying drops the zeros and ones of the default arguments.
            slots = {sym(f"#{place}"): arg for place, arg in enumerate(e.args)}
            return self.rewrite(replace(tidy(spelled_out(e.with_args(list(slots)))), slots))
        if e.op == "call" and len(e.args) > 2 and e.data in ("max", "min"):
            half = len(e.args) // 2
            halves = (e.args[:half], e.args[half:])
            return call(
                e.data, *[self.rule(call(e.data, *part)) if len(part) > 1 else part[0] for part in halves]
            )
        if e.op == "div" and e.args[1] is ZERO:
            value_at(ONE / ZERO, {}, self.source)
        exponent = as_number(tidy(e.args[1])) if e.op == "pow" and not e.args[1].names else None
        if exponent is not None and exponent.denominator % 2 and exponent.denominator > 1:
            base = e.args[0]
            if exponent.denominator == 3:
                return (
                    call("cbrt", base) ** num(exponent.numerator)
                    if exponent.numerator != 1
                    else call("cbrt", base)
                )
            size = call("abs", base) ** ratio(exponent)
            return mul(call("sign", base), size) if exponent.numerator % 2 else size
        return e

    def constant(self, e: Expr) -> Expr:
        """Python's arithmetic on constants can raise or turn complex, so only plain ones stay."""
        numbers = [part.data for part in walk(e) if part.op == "num"]
        if e is ZERO or (
            all(1e-100 < number < 1e100 for number in numbers) and not has(e, "add", "neg", "pow")
        ):
            return e
        return num(exact(value)) if abs(value := value_at(e, {}, self.source)) != float("inf") else e


def _assignment(equation: Equation, is_scalar: bool) -> Assignment:
    body, scatters = equation.body, []
    if not is_scalar and equation.indices and has(body, "delta"):
        found = [(piece, _as_scatter(piece, equation.indices)) for piece in pieces(body)]
        scatters = [scatter for _, scatter in found if scatter]
        body = tidy(add(*[piece.built() for piece, scatter in found if not scatter])) if scatters else body
    return Assignment(
        equation.name,
        equation.indices,
        body if is_scalar else nested(body),
        tuple(scatters),
        equation.caption,
    )


def _as_scatter(piece: Piece, indices: tuple[Expr, ...]) -> Scatter | None:
    """δ(t[i], p)·v[i], summed over i, adds each v[i] into place t[i]: no one-hot matrix is built."""
    places: dict[Expr, Expr] = {}
    others = []
    for delta in piece.deltas:
        delta = substitute(delta, places)
        sides = sorted(delta.args, key=lambda side: indices.index(side) if side in indices else -1)
        if sides[1] in indices and sides[1] not in sides[0].free:
            places = {idx: substitute(place, {sides[1]: sides[0]}) for idx, place in places.items()} | {
                sides[1]: sides[0]
            }
        else:
            others.append(delta)
    if not places:
        return None
    value = nested(tidy(substitute(mul(*others, piece.rest), places)))
    over = (*piece.bound, *[idx for idx in indices if idx not in places])
    return Scatter(over, tuple(places.get(idx, idx) for idx in indices), value)


def _bounds(equations: Sequence[Equation], shapes: Mapping[str, Shape]) -> list[Bound]:
    found: dict[tuple[Expr, ...], Bound] = {}

    def visit(e: Expr, seen: set[Expr]) -> None:
        if e in seen or e.op == "where":  # a guarded subscript may run past the edge, as in padding
            return
        seen.add(e)
        for subscript, size in zip(e.args, shapes[e.data], strict=True) if e.op == "sym" else ():
            if not subscript.names and not (subscript.op == "idx" and same(size_of(subscript), size)):
                ends = (_extreme(subscript, -1), _extreme(subscript, 1), size)
                found.setdefault(ends, Bound(e.data, *ends))
        for arg in e.args:
            visit(arg, seen)

    for equation in equations:
        visit(equation.body, set())
    return [
        b
        for b in found.values()
        if (as_number(b.lowest) or 0) < 0
        or b.lowest.op != "num"
        or (as_number(tidy(b.size - b.highest)) or 0) < 1
    ]


def _extreme(subscript: Expr, side: int) -> Expr:
    ends = []
    for term in terms_of(subscript):
        part = term.built()
        ends.append(
            substitute(
                part, {idx: size_of(idx) - 1 if term.coefficient * side > 0 else ZERO for idx in part.free}
            )
        )
    return tidy(add(*ends))
