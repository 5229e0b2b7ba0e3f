"""Pieces of notation, put together with the brackets that they need."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from enum import IntEnum
from functools import cache
from typing import Any

import sympy as sp
from sympy.printing.str import StrPrinter

_HOLE = re.compile(r"\{(\d+)(:if)?\}")
_KNOWN_NUMBERS = {math.sqrt(2 / math.pi): "sqrt(2/pi)", math.pi: "pi", math.sqrt(2): "sqrt(2)"}
_KNOWN_NUMBERS |= {2 * math.pi: "2*pi", math.log(2 * math.pi): "log(2*pi)", math.log(2): "log(2)"}


class Level(IntEnum):
    OR, AND, COMPARISON, SUM, MATRIX_PRODUCT, PRODUCT, POWER, ATOM = range(8)


_SIGNS = {
    Level.OR: r" or ",
    Level.AND: r" and ",
    Level.COMPARISON: r"[<>=]",
    Level.SUM: r"^-| [-+] ",
    Level.MATRIX_PRODUCT: r"@",
    Level.PRODUCT: r"[*/]",
    Level.POWER: r"\^",
}


def level_of(text: str) -> Level:
    """How loosely it binds, outside its brackets."""
    count = 1
    while count:
        text, count = re.subn(r"[(\[][^()\[\]]*[)\]]", "_", text)
    return next((level for level, sign in _SIGNS.items() if re.search(sign, text)), Level.ATOM)


def within(text: str, level: Level) -> str:
    return text if level_of(text) >= level else f"({text})"


@cache
def _level_between(before: str, after: str) -> Level:
    if before.endswith("^") or after.startswith(("^", ".", "[")):
        return Level.ATOM
    if before.endswith(("/", "@ ")):
        return Level.POWER
    if before.endswith("*") or after.startswith(("*", "/")):
        return Level.PRODUCT
    if before.endswith(("-", "- ")) or after.startswith(" @"):
        return Level.MATRIX_PRODUCT
    if before.endswith(" and ") or after.startswith(" and "):
        return Level.AND
    return Level.OR if before.endswith(("(", " or ")) or not before else Level.SUM


def filled(template: str, part: Callable[[int, bool], str]) -> str:
    """`part` gives the text for a hole, by its number and by whether a condition is wanted."""

    def fill(hole: re.Match[str]) -> str:
        before, after = template[: hole.start()], template[hole.end() :]
        text = part(int(hole[1]), bool(hole[2]))
        is_signed = before.endswith("+ ") and text.startswith("-")
        is_mixed = after.startswith(" @") and level_of(text) is Level.PRODUCT
        is_ambiguous = before.endswith("^") and (text == "T" or (text == "1" and after.startswith("/")))
        if is_signed or is_mixed or is_ambiguous:
            return f"({text})"
        if not before and re.fullmatch(r"-[0-9.]+", text) and not after.startswith("^"):
            return text
        return within(text, _level_between(before, after))

    return _HOLE.sub(fill, template)


def holes(template: str) -> list[int]:
    return [int(hole[1]) for hole in _HOLE.finditer(template)]


class Printer(StrPrinter):
    """SymPy's formulas in sizes and indices."""

    def __init__(self, names: Mapping[Any, str]) -> None:
        super().__init__()
        self.names = names

    def _print_Symbol(self, e: Any) -> str:
        return self.names.get(e, e.name)

    def _print_Rational(self, e: Any) -> str:
        value = float(e)
        if abs(value) in _KNOWN_NUMBERS:
            return "-" * (value < 0) + _KNOWN_NUMBERS[abs(value)]
        return repr(value).replace("e-0", "e-") if sp.Rational(repr(value)) == e else f"{e.p}/{e.q}"

    def _print_Integer(self, e: Any) -> str:
        return str(e.p) if abs(e.p) < 10**9 or float(e) != e.p and abs(e.p) < 2**63 else repr(float(e))

    def _print_Mul(self, e: Any) -> str:
        factor, rest = e.as_coeff_Mul()
        if factor.is_Rational and factor.q > 64:
            return f"{self._print(factor)}*{within(self._print(rest), Level.PRODUCT)}"
        return str(super()._print_Mul(e))

    def _print_Pow(self, e: Any, rational: bool = False) -> str:
        return str(super()._print_Pow(e, rational)).replace("**", "^")

    def _print_floor(self, e: Any) -> str:
        above, below = sp.fraction(sp.together(e.args[0]))
        if below == 1:
            return f"floor({self._print(above)})"
        return f"({within(self._print(above), Level.POWER)}//{within(self._print(below), Level.POWER)})"

    def _print_ceiling(self, e: Any) -> str:
        above, below = sp.fraction(sp.together(e.args[0]))
        return self._print_floor(sp.floor((above + below - 1) / below, evaluate=False))

    def _print_Mod(self, e: Any) -> str:
        return f"mod({self._print(e.args[0])}, {self._print(e.args[1])})"

    def _print_Relational(self, e: Any) -> str:
        return f"{self._print(e.lhs)} {e.rel_op} {self._print(e.rhs)}"

    def _print_And(self, e: Any) -> str:
        return " and ".join(sorted(within(self._print(part), Level.AND) for part in e.args))

    def _print_Or(self, e: Any) -> str:
        return " or ".join(sorted(map(self._print, e.args)))

    def _print_BooleanTrue(self, e: Any) -> str:
        return "1 > 0"

    def _print_BooleanFalse(self, e: Any) -> str:
        return "1 < 0"

    def _print_Infinity(self, e: Any) -> str:
        return "inf"

    def _print_NegativeInfinity(self, e: Any) -> str:
        return "-inf"
