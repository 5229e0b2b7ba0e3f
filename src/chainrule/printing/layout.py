"""What the printers share: precedence, and the letters of indices."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache

from chainrule.core.errors import ChainruleError
from chainrule.core.expr import Expr, node, sym, walk
from chainrule.core.indices import number_of, size_of
from chainrule.core.limits import MAX_PRINTED_NODES

OR, AND, COMPARISON, SUM, NEGATION, PRODUCT, POWER, ATOM = range(8)
PRECEDENCE = {
    "or": OR, "and": AND, "cmp": COMPARISON, "add": SUM, "neg": NEGATION, "mul": PRODUCT, "div": PRODUCT,
    "matmul": PRODUCT, "diff": PRODUCT, "integral": NEGATION, "pow": POWER,
}  # fmt: skip
_LETTERS = "ijklpqrstuvabcmnwxyz"


def precedence(e: Expr) -> int:
    return POWER if e.op == "call" and e.data == "e^" else PRECEDENCE.get(e.op, ATOM)


def ungrouped(e: Expr) -> Expr:
    return e.args[0] if e.op == "group" else e


@lru_cache(maxsize=64)
def _letters(taken: frozenset[str]) -> list[str]:
    return [letter for letter in _LETTERS if letter not in taken] or ["idx"]


def index_letter(idx: Expr, taken: frozenset[str]) -> str:
    letters = _letters(taken)
    lap, place = divmod(number_of(idx), len(letters))
    return letters[place] + (str(lap + 1) if lap else "")


def names_taken(e: Expr, others: Collection[str]) -> frozenset[str]:
    """What the indices of a tree may not be called; also refuses a tree too long to print."""
    if e.size > MAX_PRINTED_NODES:
        raise ChainruleError(
            f"Written out, the formula would have more than {MAX_PRINTED_NODES:,} parts.",
            "Name its repeated parts in a model, or ask for its value.",
        )
    if others:
        return others if isinstance(others, frozenset) else frozenset(others)
    parts = list(walk(e))
    parts += walk(*[size_of(part) for part in parts if part.op == "idx"])
    return frozenset([part.data for part in parts if part.op in ("sym", "size")])


def range_is_evident(idx: Expr, body: Expr) -> bool:
    """Whether a reader can tell an index's range from an axis that it subscripts."""
    return size_of(idx).op == "size" and any(part.op == "sym" and idx in part.args for part in walk(body))


def has_function_in_front(e: Expr) -> bool:
    return e.op == "call" and e.data in (
        "sin",
        "cos",
        "tan",
        "sec",
        "csc",
        "cot",
        "sinh",
        "cosh",
        "tanh",
        "sech",
        "csch",
        "coth",
    )


def nested_derivative(e: Expr) -> tuple[Expr, list[Expr]]:
    """The formula under a run of derivatives, and their variables from the outside in."""
    variables = []
    while e.op == "diff":
        variables.append(e.args[1])
        e = e.args[0]
    return e, variables


def chained(e: Expr) -> Expr:
    """`a <= b and b < c` as `a <= b < c`, for printing alone."""
    parts: list[Expr] = []
    for part in e.args:
        if (
            e.op == "and"
            and parts
            and parts[-1].op == part.op == "cmp"
            and parts[-1].args[-1] is part.args[0]
        ):
            parts[-1] = node("cmp", f"{parts[-1].data} {part.data}", (*parts[-1].args, part.args[1]))
        else:
            parts.append(part)
    return parts[0] if len(parts) == 1 else e.with_args(parts)


def as_pick(e: Expr) -> Expr:
    """An entry of the softmax of one row of Z, as an entry of softmax(Z)."""
    row, *over = e.args[0].args
    if e.data in ("softmax", "log_softmax") and row.op == "sym" and list(row.args[-1:]) == over:
        others = row.args[:-1]
        if not any(over[0] in subscript.free for subscript in others):
            return node("pick", None, (node("tensor", e.data, (sym(row.data),)), *others, *e.args[1:]))
    return e
