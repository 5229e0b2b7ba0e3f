"""What stands between two factors in LaTeX: nothing, a thin space, or a dot where they could be misread."""

from __future__ import annotations

from typing import Protocol

from chainrule.ir import ops
from chainrule.ir.expr import Expr, has
from chainrule.ir.names import canonical, is_probability, parse_name
from chainrule.printing.layout import ATOM, is_indicator, ungrouped
from chainrule.printing.symbols import is_long


class Printer(Protocol):
    def precedence(self, e: Expr) -> int: ...

    def is_gradient(self, e: Expr) -> bool: ...


def between(printer: Printer, e: Expr, previous: tuple[str, Expr, bool], right: Expr, closed: bool) -> str:
    """`previous` is the last factor with its own sign, and `closed` says that a factor is in brackets."""
    if e.name == "⊙":
        return r"\odot "

    left, first = previous[1], right
    while not closed and first.op in (ops.POW, ops.MATMUL, ops.TRANSPOSE, ops.MUL, ops.PICK):
        closed = (
            first.op is not ops.MATMUL
            and first.op is not ops.MUL
            and printer.precedence(first.args[0]) < ATOM
        )
        first = first.args[0]
        closed |= first.op is ops.SYM and bool(parse_name(first.name).sup)
    if e.op is ops.MATMUL:
        return r"\, " if closed or _is_word(left) or _is_word(first) else ""
    if (
        not e.names
        and has(e, ops.LITERAL)
        and (left.op is not ops.LITERAL or ungrouped(first).op is not ops.ADD)
    ):
        return r"\cdot "
    if closed or first.op is ops.GROUP or (first.op is ops.SYM and first.args and parse_name(first.name).sub):
        looks_like_call = left.op in (ops.SYM, ops.SIZE, ops.IDX) and not previous[2]
        plain_sum = ungrouped(first).op is ops.ADD and not _names_a_function(left)
        return r"\cdot " if looks_like_call and not (plain_sum and first.name != "[") else ""
    is_factorial = first.op is ops.CALL and first.name == "factorial"
    if first.op in (ops.NUM, ops.LITERAL) or is_factorial or is_indicator(first):
        return r"\cdot "
    if first.op in (ops.DIV, ops.DIFF) or printer.is_gradient(first):
        return (
            r"\cdot "
            if left.op in (ops.NUM, ops.LITERAL, ops.DIV, ops.DIFF) or printer.is_gradient(left)
            else r"\, "
        )
    if (_is_word(left) or _is_word(first)) and left.op is not ops.NUM:
        return r"\cdot "
    if left.op is ops.DIV and left.names:
        return r"\cdot "
    return r"\, " if left.op in (ops.CALL, ops.FN, ops.APPLY, ops.DIFF) or printer.is_gradient(left) else ""


def _is_word(e: Expr) -> bool:
    while e.op in (ops.POW, ops.TRANSPOSE):
        e = e.args[0]
    return e.op in (ops.SYM, ops.SIZE) and is_long(e.name)


def _names_a_function(e: Expr) -> bool:
    if e.op not in (ops.SYM, ops.SIZE):
        return False
    stem = parse_name(e.name).stem
    return (
        stem in ("f", "g", "h") or canonical(e.name) == "sigma" or is_long(e.name) or is_probability(e.name)
    )
