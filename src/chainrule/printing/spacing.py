"""What stands between two factors in LaTeX: nothing, a thin space, or a dot where they could be misread."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chainrule.core.expr import Expr, has
from chainrule.core.names import canonical, is_probability, parse_name
from chainrule.printing.layout import ATOM, ungrouped
from chainrule.printing.symbols import is_long

if TYPE_CHECKING:
    from chainrule.printing.latex import Latex


def between(printer: Latex, e: Expr, previous: tuple[str, Expr, bool], right: Expr, closed: bool) -> str:
    """`previous` is the last factor with its own sign, and `closed` says that a factor is in brackets."""
    if e.data == "⊙":
        return r"\odot "
    if e.data == "·":
        return r"\cdot "
    left, first = previous[1], right
    while not closed and first.op in ("pow", "matmul", "transpose", "mul", "pick"):
        closed = first.op != "matmul" and first.op != "mul" and printer.precedence(first.args[0]) < ATOM
        first = first.args[0]
        closed |= first.op == "sym" and bool(parse_name(first.data).sup)
    if e.op == "matmul":
        return r"\, " if closed or _is_word(left) or _is_word(first) else ""
    if not e.names and has(e, "literal") and (left.op != "literal" or ungrouped(first).op != "add"):
        return r"\cdot "
    if closed or first.op == "group" or (first.op == "sym" and first.args and parse_name(first.data).sub):
        looks_like_call = left.op in ("sym", "size", "idx") and not previous[2]
        plain_sum = ungrouped(first).op == "add" and not _names_a_function(left)
        return r"\cdot " if looks_like_call and not (plain_sum and first.data != "[") else ""
    if first.op in ("num", "literal") or (first.op == "call" and first.data == "factorial"):
        return r"\cdot "
    if first.op in ("div", "diff") or printer.is_gradient(first):
        return (
            r"\cdot " if left.op in ("num", "literal", "div", "diff") or printer.is_gradient(left) else r"\, "
        )
    if (_is_word(left) or _is_word(first)) and left.op != "num":
        return r"\cdot "
    if left.op == "div" and left.names:
        return r"\cdot "
    return r"\, " if left.op in ("call", "fn", "apply", "diff") or printer.is_gradient(left) else ""


def _is_word(e: Expr) -> bool:
    while e.op in ("pow", "transpose"):
        e = e.args[0]
    return e.op in ("sym", "size") and is_long(e.data)


def _names_a_function(e: Expr) -> bool:
    if e.op not in ("sym", "size"):
        return False
    stem = parse_name(e.data).stem
    return (
        stem in ("f", "g", "h") or canonical(e.data) == "sigma" or is_long(e.data) or is_probability(e.data)
    )
