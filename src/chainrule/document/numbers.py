"""Numbers on a page: rounded only to print, substituted into formulas, and set as matrices."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chainrule.algebra.point import lookup_in, to_float
from chainrule.algebra.precise import Evaluator, UndefinedError
from chainrule.core.errors import ChainruleError
from chainrule.core.expr import Expr, add, has, neg, node, replace, rewrite, sym
from chainrule.document.blocks import Math
from chainrule.printing.breaking import Piece
from chainrule.printing.numbers import literal, rounded_digits
from chainrule.printing.symbols import digits_latex

_MOST_ROWS, _MOST_COLUMNS = 6, 4


def check_digits(digits: int) -> int:
    if not isinstance(digits, int) or not 0 <= digits <= 15:
        raise ChainruleError(
            f"digits is {digits}, but must be a whole number from 0 to 15.", "Try --digits 4."
        )
    return digits


def number(value: float, digits: int) -> Math:
    return Math(digits_latex(rounded_digits(float(value), digits)))


def substituted(e: Expr, values: Mapping[str, Any], digits: int) -> Expr:
    """The formula with a number for each name. A negative one gets brackets."""
    shown = {sym(name): literal(float(values[name]), digits) for name in e.names if name in values}
    bracketed = {
        name: node("group", "(", (value,)) if value.op == "neg" else value for name, value in shown.items()
    }
    added = set(bracketed.values())

    def unwrapped(part: Expr) -> Expr:
        is_enclosed = part.op in ("apply", "cmp", "where") or (part.op == "call" and part.data != "factorial")
        return (
            part.with_args([a.args[0] if a in added and a.op == "group" else a for a in part.args])
            if is_enclosed
            else part
        )

    return shown.get(e) or rewrite(replace(e, bracketed), unwrapped)


def term_values(e: Expr, values: Mapping[str, Any], digits: int) -> Expr | None:
    """A sum of products with each product worked out: 3.5 + 2.4 + 1."""
    if e.op == "neg" and e.args[0].op == "add":
        inner = term_values(e.args[0], values, digits)
        return neg(inner) if inner else None
    if e.op != "add" or not any(has(term, "mul", "div", "call", "pow") for term in e.args):
        return None
    evaluator = Evaluator(lookup_in(values), bits=100)
    try:
        return add(*[literal(to_float(evaluator.value(term, {})), digits) for term in e.args])
    except UndefinedError:
        return None


def _kept(count: int, most: int) -> list[int | None]:
    return list(range(count)) if count <= most else [*range(most - 2), None, count - 1]


def array_piece(value: Any, digits: int) -> Piece:
    """A number, a vector or a matrix. A large one keeps its corners, and a stack shows its first matrix."""
    import numpy as np

    array = np.asarray(value, dtype=float)
    if not array.ndim:
        return number(float(array), digits).latex, digits + 3
    matrix = array.reshape(-1, *array.shape[-2:])[0] if array.ndim > 1 else array[None]
    columns = _kept(matrix.shape[1], _MOST_COLUMNS)
    rows = [
        " & ".join(
            (r"\ddots" if c is None else r"\vdots")
            if r is None
            else r"\cdots"
            if c is None
            else number(matrix[r, c], digits).latex
            for c in columns
        )
        for r in _kept(matrix.shape[0], _MOST_ROWS)
    ]
    latex = r"\begin{bmatrix} " + r" \\ ".join(rows) + r" \end{bmatrix}"
    return latex + (r", \ \dots" if array.ndim > 2 else ""), len(columns) * (digits + 5)
