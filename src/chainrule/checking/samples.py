"""Points to compare two formulas at: the model's own values, small round ones, and random ones."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise, product
from math import isfinite, prod
from typing import Any

from chainrule.checking.environment import Environment
from chainrule.checking.findings import Counterexample
from chainrule.checking.integrals import solved
from chainrule.evaluation.point import lookup_in, to_float
from chainrule.evaluation.precise import At, Evaluator, Number, UndefinedError, context
from chainrule.evaluation.sampling import Point, Setting
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError
from chainrule.ir.expr import Expr, sym, walk
from chainrule.ir.indices import size_of
from chainrule.ir.system import sizes_in
from chainrule.rewrite.shapes import length

BITS = 160
EXACT = 1e-18  # the relative difference below which two values are equal
_QUADRATURE = 1e-8
_ROUND = (1, 2, 3, 0.5, 2, 1.5, -1, -2, -0.5)
_RANGES = ((-2, 2), (0.05, 1.5), (-2, 2), (-5, 5), (-0.9, 0.9), (-25, 25), (-2, 2), (5, 120), (-120, -5))
_MOST_ENTRIES, _LARGEST_ARRAY = 40, 200


class NoValueError(Exception):
    """The model gives no value to a name or a size."""


class _Integrating(Evaluator):
    """Takes definite integrals by quadrature."""

    has_integrals = False

    def _integral(self, e: Expr, at: At) -> Number:
        if not e.args[2:]:
            return super()._integral(e, at)
        self.has_integrals = True
        area = self._quadrature(e, at)
        if area is not None:
            return self.mp.mpf(area)
        value = solved(e)
        context(self.bits)
        if isinstance(value, ChainruleError):
            raise UndefinedError(e, value.cause[0].lower() + value.cause[1:].rstrip("."))
        return self.value(value, at)

    def _quadrature(self, e: Expr, at: At) -> float | None:
        from scipy.integrate import quad

        integrand, variable, *bounds = e.args
        lower, upper = (to_float(self.value(bound, at)) for bound in bounds)

        def height(x: float) -> float:
            def lookup(name: str, subscripts: tuple[int, ...]) -> Number:
                return self.mp.mpf(x) if name == variable.name else self.entry(name, subscripts)

            inner = _Integrating(lookup, self.sizes, None, self.bits, self.unspecified)
            return to_float(inner.value(integrand, at))

        # Cuts around the integrand's own constants keep a corner or a narrow peak from being missed.
        constants = [
            p for p in walk(integrand) if p.op in (ops.NUM, ops.SYM) and not p.args and p is not variable
        ]
        centres = {0.0, *[sign * to_float(self.value(c, at)) for c in constants[:6] for sign in (1, -1)]}
        cuts = {centre + offset for centre in centres for offset in (-8, 0, 8)}
        low, high = sorted((lower, upper))
        area = 0.0
        for start, end in pairwise([low, *sorted(cut for cut in cuts if low < cut < high), high]):
            piece, _, _, *trouble = quad(
                height, start, end, epsabs=1e-13, epsrel=1e-10, limit=200, full_output=1
            )
            if trouble or not isfinite(piece):
                return None
            area += piece
        return area if lower <= upper else -area


class Sample:
    """One point, at which formulas of one environment have values."""

    def __init__(
        self,
        env: Environment,
        lookup: Callable[[str, tuple[int, ...]], Number],
        sizes: Mapping[Any, int],
        unspecified: Callable[[Expr, list[Number]], Number] | None = None,
        freed: frozenset[str] = frozenset(),
        bits: int = BITS,
    ) -> None:
        self.env, self.freed, self.place = env, freed, ""
        self.evaluator = _Integrating(lookup, sizes, None, bits, unspecified)
        self.evaluator.definitions = env.definitions
        self.is_far_out = False  # if so, an infinite value may be only a very large one
        self.trouble = ""  # why the last formula had no value

    @classmethod
    def at_values(cls, env: Environment, values: Mapping[str, Any], sizes: Mapping[str, int]) -> Sample:
        return cls(env, lookup_in(values), sizes)

    @classmethod
    def at_model(cls, env: Environment) -> Sample:
        sample = cls.at_values(env, env.names.values, env.names.sizes)
        sample.place = "the model's values" if env.names.has_model and env.names.values else ""
        return sample

    def value(self, e: Expr, at: At) -> Number | None:
        """None where the formula has no real value."""
        evaluator = self.evaluator
        context(evaluator.bits)  # evaluators share one precision
        if self.freed:
            evaluator.definitions = {k: v for k, v in self.env.definitions.items() if k not in self.freed}
        try:
            return evaluator.real(evaluator.value(e, at))
        except UndefinedError as error:
            self.trouble = error.reason
            return None
        except KeyError as error:
            raise NoValueError(*error.args) from None

    def entries(self, indices: Sequence[Expr], most: int | None = _MOST_ENTRIES) -> list[dict[Expr, int]]:
        try:
            lengths = [length(size_of(idx), self.evaluator.sizes) for idx in indices]
        except KeyError as error:
            raise NoValueError(*error.args) from None
        if most is None or prod(lengths) <= most:
            places = list(product(*map(range, lengths)))
        else:
            # Half of them have equal indices on equal axes, where a δ is 1.
            dice, places = random.Random(0), []
            for count in range(most):
                usual = {n: dice.randrange(n) for n in lengths}
                places.append(tuple(usual[n] if count % 2 else dice.randrange(n) for n in lengths))
        return [dict(zip(indices, place, strict=True)) for place in places]

    def close(self, a: Number, b: Number, slack: Number = 0) -> bool:
        if a == b or not self.evaluator.mp.isfinite(a - b):
            return bool(a == b)
        if self.evaluator.has_integrals:
            slack += _QUADRATURE * max(abs(a), abs(b)) + 1e-12
        elif self.evaluator.cancellations:
            slack += 1e-35
        return bool(abs(a - b) <= slack + EXACT * max(abs(a), abs(b)))

    def compare(self, left: Expr, right: Expr, indices: Sequence[Expr]) -> Counterexample | bool:
        """True if they agree, and False if there is no entry where both have a value."""
        compared = False
        for at in self.entries(indices):
            a, b = self.value(left, at), self.value(right, at)
            if (
                a is None
                or b is None
                or (a != b and not self.evaluator.mp.isfinite(a - b) and self.is_far_out)
            ):
                continue
            if not self.close(a, b) and self._is_no_rounding(left, right, at, a, b):
                return self.counterexample(left, right, at)
            compared = True
        return compared

    def _is_no_rounding(self, left: Expr, right: Expr, at: At, a: Number, b: Number) -> bool:
        own = self.evaluator
        if not own.cancellations:
            return True
        finer = Sample(self.env, own.lookup, own.sizes, own.unspecified, self.freed, 20 * BITS)
        c, d = finer.value(left, at), finer.value(right, at)
        return c is not None and d is not None and not finer.close(c, d)

    def counterexample(self, left: Expr, right: Expr, at: At) -> Counterexample:
        env, sizes = self.env, self.evaluator.sizes
        reached = env.reach(left, right)
        bodies = [env.definitions[name].body for name in reached if name in env.definitions]
        bound = {p.args[1].name for p in walk(left, right, *bodies) if p.op is ops.INTEGRAL and p.args[2:]}
        free = [n for n in reached if (n not in env.definitions or n in self.freed) and n not in bound]
        order = {name: place for place, name in enumerate(env.names.variables)}
        values = {}
        for name in sorted(free, key=lambda name: order.get(name, len(order))):
            try:
                shape = [length(size, sizes) for size in env.names.shape(name)]
                values[name] = self._nested(name, shape, ()) if prod(shape) <= _LARGEST_ARRAY else []
            except KeyError:
                continue
        used = sizes_in(left, right, *at, *[size for name in free for size in env.names.shape(name)])
        expected, found = (self.value(side, at) for side in (left, right))
        if expected is not None and found is not None and self.evaluator.cancellations:
            expected, found = (0 if self.close(value, 0) else value for value in (expected, found))
        # What the user's side names is what they need to work it out by hand.
        for name in sorted(right.names - values.keys() - bound - env.names.derived.keys()):
            if not env.names.shape(name) and (value := self.value(sym(name), {})) is not None:
                values[name] = to_float(value)
        named = {name: sizes[name] for name in env.names.size_names if name in used}
        return Counterexample(
            values, named, tuple(at.values()),
            to_float(expected), float("nan") if found is None else to_float(found), self.place,
        )  # fmt: skip

    def _nested(self, name: str, shape: list[int], at: tuple[int, ...]) -> Any:
        if len(at) == len(shape):
            return to_float(self.evaluator.lookup(name, at))
        return [self._nested(name, shape, (*at, k)) for k in range(shape[len(at)])]


class _Seeded(Point):
    def __init__(
        self, seed: int, roots: Sequence[Expr], setting: Setting, shrink: bool, is_round: bool
    ) -> None:
        super().__init__(0, roots, setting, shrink)
        self.number, self.is_round = 100 + seed, is_round
        self.low, self.high = _RANGES[seed % len(_RANGES)]
        if seed % 3 == 1:
            self.sizes = self._larger(roots)
        elif seed % 3 == 2:
            self.random = random.Random(self.number)
            self.sizes = self._choose_sizes(roots, shrink)

    def _larger(self, roots: Sequence[Expr]) -> dict[Any, int]:
        """Other sizes for every name, so that none can pass for a constant."""
        extents = [size_of(part) for part in walk(*roots) if part.op is ops.IDX]
        extents += [size for variable in self.setting.variables.values() for size in variable.shape]
        for step in range(1, 5):
            sizes = {name: size + step for name, size in self.sizes.items()}
            with suppress(ChainruleError, KeyError):
                if all(length(extent, sizes) for extent in extents):
                    return sizes
        return self.sizes

    def draw(self, name: str, subscripts: tuple[int, ...]) -> float:
        variable = self.setting.variables.get(name)
        shape = [length(size, self.sizes) for size in variable.shape] if variable else []
        if not all(0 <= subscript < size for subscript, size in zip(subscripts, shape, strict=False)):
            raise IndexError(name)
        if self.is_round:
            return random.Random(f"{self.number} {name} {subscripts}").choice(_ROUND)
        return super().draw(name, subscripts)


def drawn(env: Environment, count: int, freed: frozenset[str], is_round: bool = False) -> Iterator[Sample]:
    """Seeded points at unequal sizes. The names in `freed` vary too, though they have definitions."""
    names = env.names
    arrays = [v for v in names.variables.values() if v.shape or v.classes]
    roots = [sym(variable.name) for variable in arrays]
    roots += [equation.body for equation in names.system.equations if arrays]
    literal = [prod(size.value for size in v.shape if size.op is ops.NUM) for v in arrays]
    shrink = max(literal, default=0) > _LARGEST_ARRAY
    for seed in range(count):
        point = _Seeded(seed, roots, Setting(names.variables), shrink, is_round)
        # A literal size that is also a number in a formula, as in a mean, has to stay what it is.
        for part in walk(*roots) if shrink else ():
            if part.op is ops.NUM and not isinstance(part.value, Fraction):
                point.sizes.pop(part.value, None)
        point.sizes = {**names.system.sizes, **point.sizes}
        plain = point.evaluator((), BITS)
        sample = Sample(env, plain.lookup, point.sizes, plain.unspecified, freed)
        sample.is_far_out = max(-point.low, point.high) > 2
        yield sample
