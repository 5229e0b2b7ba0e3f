"""The one tree: immutable, shared, and never simplified by being built.

Equal trees are the same object, so `is`, hashing and caching cost nothing. The kinds of node:

| op | data | args |
|---|---|---|
| num | a non-negative int or Fraction | |
| const | "e", "pi" or "inf" | |
| sym | a name | its subscripts |
| size | the name of an axis's length | |
| idx | (number, size): an index that runs from 0 to size - 1 | |
| add, mul, div, neg, pow | | operands, in the order written |
| call | a function's spelling in the catalogue | arguments |
| fn | (name, order of derivative in each argument): an unspecified function | arguments |
| cmp, and, or | the comparison's sign | operands |
| where | | condition, value if so, value if not |
| delta | | two subscripts |
| bind | "sum", "max", "min", "logsumexp" or "array" | body, then the indices that it binds |
| entry | "inv", "det", "logdet", "softmax" or "log_softmax" | an array, then subscripts of the result |
| diff | | formula, variable |
| integral | | integrand, variable, and perhaps two bounds |

The written form of a formula may also hold these, which lowering to index form removes: group
(brackets), matmul, transpose, apply (a user's function), tensor (a function of whole arrays), axis,
over (a reduction over named indices), range, pick (subscripts on a formula) and dots. There a
mul's data is "⊙" between arrays, or "scale" when only its last factor is one. A literal is a rounded
number, for printing alone.
"""

from __future__ import annotations

from _weakref import _remove_dead_weakref  # type: ignore[attr-defined]
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any
from weakref import ref

Rational = int | Fraction
NOTHING: frozenset[Any] = frozenset()


class Expr:
    __slots__ = (
        "__weakref__",
        "_free",
        "_kinds",
        "_names",
        "_size",
        "args",
        "data",
        "fingerprint",
        "op",
        "tidied",
    )

    op: str
    data: Any
    args: tuple[Expr, ...]
    _names: frozenset[str] | None
    _free: frozenset[Expr] | None
    _kinds: frozenset[str] | None
    _size: int
    # Caches that belong to the normal form.
    tidied: Any
    fingerprint: int | None

    @property
    def names(self) -> frozenset[str]:
        """The names of the variables in the tree."""
        if self._names is None:
            own = frozenset((self.data,)) if self.op == "sym" else NOTHING
            self._names = _union([own, *[arg.names for arg in self.args]]) if self.args else own
        return self._names

    @property
    def free(self) -> frozenset[Expr]:
        """The indices that no reduction inside the tree binds."""
        if self.op == "idx":
            return frozenset((self,))
        if self._free is None:
            inside = _union([arg.free for arg in self.args])
            self._free = inside.difference(self.args[1:]) if self.op == "bind" else inside
        return self._free

    @property
    def kinds(self) -> frozenset[str]:
        """The kinds of node in the tree, and the spellings of the functions that it calls."""
        if self._kinds is None:
            own = _kinds_of(self.op, self.data if self.op == "call" else self.op)
            self._kinds = _joined(own, *{arg.kinds for arg in self.args}) if self.args else own
        return self._kinds

    @property
    def size(self) -> int:
        """How many nodes the tree has when it is written out."""
        if not self._size:
            self._size = 1 + sum([arg.size for arg in self.args])
        return self._size

    def with_args(self, args: Sequence[Expr]) -> Expr:
        args = tuple(args)
        return self if args == self.args else node(self.op, self.data, args)

    def __add__(self, other: Expr | Rational) -> Expr:
        return add(*(self.args if self.op == "add" else (self,)), _tree(other))

    def __radd__(self, other: Rational) -> Expr:
        return add(num(other), self)

    def __sub__(self, other: Expr | Rational) -> Expr:
        return self + neg(_tree(other))

    def __rsub__(self, other: Rational) -> Expr:
        return add(num(other), neg(self))

    def __mul__(self, other: Expr | Rational) -> Expr:
        return mul(*(self.args if self.op == "mul" else (self,)), _tree(other))

    def __rmul__(self, other: Rational) -> Expr:
        return mul(num(other), self)

    def __truediv__(self, other: Expr | Rational) -> Expr:
        return node("div", None, (self, _tree(other)))

    def __rtruediv__(self, other: Rational) -> Expr:
        return num(other) / self

    def __pow__(self, other: Expr | Rational) -> Expr:
        return node("pow", None, (self, _tree(other)))

    def __neg__(self) -> Expr:
        return neg(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return node, (self.op, self.data, self.args)

    def __repr__(self) -> str:
        parts = ([] if self.data is None else [str(self.data)]) + [repr(arg) for arg in self.args]
        return f"{self.op}({', '.join(parts)})"


class _Entry(ref):  # type: ignore[type-arg]
    __slots__ = ("key",)
    key: tuple[Any, ...]


_nodes: dict[tuple[Any, ...], _Entry] = {}


def _forget(entry: _Entry, nodes: dict[Any, _Entry] = _nodes, remove: Any = _remove_dead_weakref) -> None:
    remove(nodes, entry.key)  # the defaults keep this working while the interpreter shuts down


def node(op: str, data: Any = None, args: tuple[Expr, ...] = ()) -> Expr:
    key = (op, data, args)
    entry = _nodes.get(key)
    known: Expr | None = entry() if entry is not None else None
    if known is not None:
        return known
    made = Expr()
    made.op, made.data, made.args = key
    made._names = made._free = made._kinds = made.tidied = made.fingerprint = None
    made._size = 0
    entry = _Entry(made, _forget)
    entry.key = key
    # These two are atomic, so threads that race to make a node all end up with the same one.
    while (known := _nodes.setdefault(key, entry)()) is None:
        _remove_dead_weakref(_nodes, key)
    return known


def _union(parts: list[frozenset[Any]]) -> frozenset[Any]:
    # Reusing the largest part keeps a long sum's names from being copied at every level above it.
    if not parts:
        return NOTHING
    largest = max(parts, key=len)
    for part in parts:
        if part is not largest and not part <= largest:
            return largest.union(*parts)
    return largest


@cache
def _kinds_of(*kinds: str) -> frozenset[str]:
    return frozenset(kinds)


@lru_cache(maxsize=4096)
def _joined(*kinds: frozenset[str]) -> frozenset[str]:
    return NOTHING.union(*kinds)


def _tree(value: Expr | Rational) -> Expr:
    return value if isinstance(value, Expr) else num(value)


def num(value: Rational) -> Expr:
    """A whole number or a decimal; `ratio` writes a fraction."""
    if value < 0:
        return neg(num(-value))
    return node("num", value.numerator if value.denominator == 1 else value)


def ratio(value: Rational) -> Expr:
    if value.denominator == 1:
        return num(value)
    quotient = num(abs(value.numerator)) / num(value.denominator)
    return neg(quotient) if value < 0 else quotient


def sym(name: str, *subscripts: Expr) -> Expr:
    return node("sym", name, subscripts)


def add(*terms: Expr) -> Expr:
    return node("add", None, terms) if len(terms) > 1 else terms[0] if terms else ZERO


def mul(*factors: Expr) -> Expr:
    return node("mul", None, factors) if len(factors) > 1 else factors[0] if factors else ONE


def neg(operand: Expr) -> Expr:
    return node("neg", None, (operand,))


def call(name: str, *args: Expr) -> Expr:
    return node("call", name, args)


def compare(sign: str, left: Expr, right: Expr) -> Expr:
    return node("cmp", sign, (left, right))


def where(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    return node("where", None, (condition, then, otherwise))


def diff(formula: Expr, variable: Expr) -> Expr:
    return node("diff", None, (formula, variable))


ZERO, ONE, TWO = num(0), num(1), num(2)
E, PI, INF = (node("const", name) for name in ("e", "pi", "inf"))


def as_number(e: Expr) -> Rational | None:
    """The value of a number, a negative number or a fraction of numbers."""
    if e.op == "num":
        return e.data
    if e.op == "neg":
        inner = as_number(e.args[0])
        return None if inner is None else -inner
    if e.op == "div":
        top = as_number(e.args[0])
        bottom = None if top is None else as_number(e.args[1])
        return Fraction(top, bottom) if top is not None and bottom else None
    return None


def walk(*roots: Expr) -> Iterator[Expr]:
    """Each distinct node once, parents first, left to right."""
    seen: set[Expr] = set()
    stack = list(reversed(roots))
    while stack:
        e = stack.pop()
        if e not in seen:
            seen.add(e)
            yield e
            if e.args:
                stack += e.args[::-1]


def has(e: Expr, *kinds: str) -> bool:
    return not e.kinds.isdisjoint(kinds)


def names_in_order(*roots: Expr) -> list[str]:
    return list(dict.fromkeys([part.data for part in walk(*roots) if part.op == "sym"]))


def replace(e: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """Swap whole subtrees. Indices need `indices.substitute`, which avoids capture."""
    return replace_all((e,), replacements)[0]


def replace_all(roots: Iterable[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    done = dict(replacements)

    def visit(e: Expr) -> Expr:
        found = done.get(e)
        if found is None:
            found = done[e] = e.with_args([visit(arg) for arg in e.args]) if e.args else e
        return found

    return [visit(root) for root in roots]


def rewriter(rule: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    """A function that applies a rule to every node, leaves first, and remembers what it has done."""
    done: dict[Expr, Expr] = {}

    def visit(e: Expr) -> Expr:
        found = done.get(e)
        if found is None:
            found = done[e] = rule(e.with_args([visit(arg) for arg in e.args]) if e.args else e)
        return found

    return visit


def rewrite(e: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    return rewriter(rule)(e)
