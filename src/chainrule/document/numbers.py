"""Numbers on a page: rounded only to print, substituted into formulas, and set as matrices."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from chainrule.document.blocks import BLANK, Math
from chainrule.document.live import Scene
from chainrule.evaluation.point import lookup_in, to_float
from chainrule.evaluation.precise import Evaluator, UndefinedError
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError
from chainrule.ir.expr import Expr, add, has, neg, node, replace, rewrite, sym
from chainrule.ir.stack import recursive
from chainrule.printing.breaking import Piece
from chainrule.printing.numbers import literal, rounded_digits
from chainrule.printing.symbols import digits_latex, unmarked

_MOST_ROWS, _MOST_COLUMNS = 6, 4


def check_digits(digits: int) -> int:
    if not isinstance(digits, int) or not 0 <= digits <= 15:
        raise ChainruleError(
            f"digits is {digits}, but must be a whole number from 0 to 15.", "Try --digits 4."
        )
    return digits


def number(value: float, digits: int) -> Math:
    return Math(digits_latex(rounded_digits(float(value), digits)))


def answer(value: float, digits: int) -> Math:
    """A number that a worksheet blanks."""
    return Math(number(value, digits).latex, BLANK)


def live_substituted(e: Expr, values: Mapping[str, Any], scene: Scene) -> Expr:
    """Like `substituted`, but each number brings its own brackets, since its sign may change."""

    @recursive
    def visit(part: Expr, form: str) -> Expr:
        if part.op is ops.SYM and part.name in values:
            return scene.literal(part, values[part.name], form)
        is_enclosed = part.op in (ops.APPLY, ops.CMP, ops.WHERE, ops.DIV, ops.GROUP) or (
            part.op is ops.CALL and part.name != "factorial"
        )
        bare = 0 if part.op is ops.ADD else 1 if part.op is ops.POW else None
        return part.with_args(
            [
                visit(arg, "bare" if is_enclosed or place == bare else "factor")
                for place, arg in enumerate(part.args)
            ]
        )

    return visit(e, "bare")


def substituted(e: Expr, values: Mapping[str, Any], digits: int) -> Expr:
    """The formula with a number for each name. A negative one gets brackets."""
    shown = {sym(name): literal(float(values[name]), digits) for name in e.names if name in values}
    bracketed = {
        name: node(ops.GROUP, (value,), "(") if value.op is ops.NEG else value
        for name, value in shown.items()
    }
    added = set(bracketed.values())

    def unwrapped(part: Expr) -> Expr:
        is_enclosed = part.op in (ops.APPLY, ops.CMP, ops.WHERE) or (
            part.op is ops.CALL and part.name != "factorial"
        )
        return (
            part.with_args([a.args[0] if a in added and a.op is ops.GROUP else a for a in part.args])
            if is_enclosed
            else part
        )

    return shown.get(e) or rewrite(replace(e, bracketed), unwrapped)


def term_values(e: Expr, values: Mapping[str, Any], digits: int, scene: Scene | None = None) -> Expr | None:
    """A sum of products with each product worked out: 3.5 + 2.4 + 1."""
    if e.op is ops.NEG and e.args[0].op is ops.ADD:
        inner = term_values(e.args[0], values, digits, scene)
        return neg(inner) if inner else None
    if e.op is not ops.ADD or not any(has(term, ops.MUL, ops.DIV, ops.CALL, ops.POW) for term in e.args):
        return None
    evaluator = Evaluator(lookup_in(values), bits=100)
    try:
        found = [to_float(evaluator.value(term, {})) for term in e.args]
    except UndefinedError:
        return None
    if scene is None:
        return add(*[literal(value, digits) for value in found])
    return add(*[scene.literal(term, found[k], "term" if k else "bare") for k, term in enumerate(e.args)])


def _kept(count: int, most: int) -> list[int | None]:
    return list(range(count)) if count <= most else [*range(most - 2), None, count - 1]


def array_piece(
    value: Any, digits: int, entry: Callable[[float, tuple[int, ...]], str] | None = None
) -> Piece:
    """A number, a vector or a matrix. A large one keeps its corners, and a stack shows its first matrix.

    `entry` gives the LaTeX of one number, from its value and its place.
    """
    import numpy as np

    array = np.asarray(value, dtype=float)
    # Where entries cancel, what is left is rounding error, which differs between machines.
    noise = 1e-14 * np.max(abs(array), where=np.isfinite(array), initial=0)

    def cell(row: int | None, column: int | None) -> str:
        if row is None:
            return r"\ddots" if column is None else r"\vdots"
        if column is None:
            return r"\cdots"
        place = (*[0] * array.ndim, row, column)[-array.ndim :] if array.ndim else ()
        held = 0.0 if abs(array[place]) < noise else float(array[place])
        return entry(held, place) if entry else number(held, digits).latex

    if not array.ndim:
        return cell(0, 0), digits + 3
    height, length = (1, *array.shape)[-2:]
    cells = [[cell(r, c) for c in _kept(length, _MOST_COLUMNS)] for r in _kept(height, _MOST_ROWS)]
    latex = r"\begin{bmatrix} " + r" \\ ".join(map(" & ".join, cells)) + r" \end{bmatrix}"
    size = sum(min(9, max(len(unmarked(text)) for text in column)) + 2 for column in zip(*cells, strict=True))
    return latex + (r", \ \dots" if array.ndim > 2 else ""), size + 1
