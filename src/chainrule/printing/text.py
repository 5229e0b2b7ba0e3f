"""Trees in text notation."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from chainrule.core.expr import ONE, Expr, diff, sym
from chainrule.core.indices import Shape, size_of
from chainrule.core.limits import roomy
from chainrule.printing.layout import (
    AND,
    ATOM,
    NEGATION,
    POWER,
    PRODUCT,
    SUM,
    as_pick,
    chained,
    index_letter,
    names_taken,
    precedence,
    range_is_evident,
)
from chainrule.printing.numbers import exact_digits


@roomy
def to_text(e: Expr, taken: Collection[str] = ()) -> str:
    """`taken` are the names in use around the tree, which its indices avoid."""
    return _Text(names_taken(e, taken)).show(e)


def brief(e: Expr, taken: Collection[str] = ()) -> str:
    """Text short enough for a message."""
    text = to_text(e, taken) if e.size < 2000 else "a long formula"
    return text if len(text) <= 80 else text[:77] + "..."


def shape_text(shape: Shape) -> str:
    return "[" + ",".join(to_text(size).replace(" ", "") for size in shape) + "]" if shape else "a scalar"


def as_derivative(e: Expr) -> Expr:
    """An unspecified function's partial derivative, written with d/dx."""
    name, orders = e.data
    slots = e.args if all(arg.op == "sym" for arg in e.args) and len(set(e.args)) == len(e.args) else None
    result = sym(name) if slots else e
    for arg, order in zip(slots or (), orders, strict=False):
        for _ in range(order):
            result = diff(result, arg)
    return result


class _Text:
    def __init__(self, taken: frozenset[str]) -> None:
        self.taken = taken

    def show(self, e: Expr, at_least: int = 0) -> str:
        text: str = getattr(self, "_" + e.op)(e)
        return f"({text})" if precedence(e) < at_least else text

    def commas(self, parts: Iterable[Expr]) -> str:
        return ", ".join([self.show(part) for part in parts])

    def subscripts(self, parts: tuple[Expr, ...]) -> str:
        return "[" + ",".join([self.show(part).replace(" ", "") for part in parts]) + "]" if parts else ""

    def _num(self, e: Expr) -> str:
        return exact_digits(e.data)

    def _const(self, e: Expr) -> str:
        return "exp(1)" if e.data == "e" and "e" in self.taken else str(e.data)

    def _size(self, e: Expr) -> str:
        return str(e.data)

    _literal = _size

    def _sym(self, e: Expr) -> str:
        return str(e.data) + self.subscripts(e.args)

    def _idx(self, e: Expr) -> str:
        return index_letter(e, self.taken)

    def _add(self, e: Expr) -> str:
        parts = [self.show(e.args[0], NEGATION)]
        for term in e.args[1:]:
            negative = term.op == "neg"
            parts.append(
                " - " + self.show(term.args[0], PRODUCT) if negative else " + " + self.show(term, NEGATION)
            )
        return "".join(parts)

    def _neg(self, e: Expr) -> str:
        return "-" + self.show(e.args[0], PRODUCT)

    def _product(self, e: Expr, sign: str) -> str:
        first, last = e.args[0], e.args[-1]
        is_scaled = first.op == "mul" and first.data == "scale" and first.args[-1].op != "matmul"
        parts = [
            self.show(first, PRODUCT if is_scaled or (first.op == "matmul" and sign == " @ ") else POWER)
        ]
        parts += [self.show(factor, POWER) for factor in e.args[1:-1]]
        return sign.join([*parts, self.show(last, PRODUCT if last.op == "diff" else POWER)])

    def _mul(self, e: Expr) -> str:
        if e.data == "scale" and e.args[-1].op == "matmul":
            # Scalars commute with the product, so it needs no brackets.
            return "*".join([*(self.show(factor, POWER) for factor in e.args[:-1]), self.show(e.args[-1])])
        return self._product(e, "*")

    def _matmul(self, e: Expr) -> str:
        return self._product(e, " @ ")

    def _div(self, e: Expr) -> str:
        top, bottom = e.args
        above = self.show(top, POWER if top.op == "diff" or _ends_in_power_one(top) else PRODUCT)
        below = self.show(bottom, POWER)
        # `1/1 + x` and `dy/dx` would not read back as quotients.
        guarded = bottom is ONE or (
            below[0] == "d" and len(below) > 1 and bottom.op != "call" and "d" in above
        )
        if _ends_in_power_one(top):
            above = f"({above})"
        return f"{above}/({below})" if guarded else f"{above}/{below}"

    def _pow(self, e: Expr) -> str:
        exponent = self.show(e.args[1], ATOM)
        return f"{self.show(e.args[0], ATOM)}^{'(T)' if exponent == 'T' else exponent}"  # not a transpose

    def _call(self, e: Expr) -> str:
        if e.data == "e^":
            return f"exp({self.show(e.args[0])})" if "e" in self.taken else "e^" + self.show(e.args[0], ATOM)
        return f"{ {'|': 'abs', 'logb': 'log'}.get(e.data, e.data) }({self.commas(e.args)})"

    def _fn(self, e: Expr) -> str:
        name, orders = e.data
        if len(orders) == 1 or not any(orders):
            return f"{name}{chr(39) * orders[0]}({self.commas(e.args)})"
        return f"{name}'[{','.join(map(str, orders))}]({self.commas(e.args)})"

    def _apply(self, e: Expr) -> str:
        return f"{e.data}({self.commas(e.args)})"

    _tensor = _apply

    def _cmp(self, e: Expr) -> str:
        links = zip(e.data.split(), e.args[1:], strict=True)
        return self.show(e.args[0], SUM) + "".join(f" {sign} {self.show(side, SUM)}" for sign, side in links)

    def _and(self, e: Expr) -> str:
        e = chained(e)
        if e.op == "cmp":
            return self.show(e)
        return f" {e.op} ".join([self.show(part, AND + 1) for part in e.args])

    _or = _and

    def _where(self, e: Expr) -> str:
        return f"where({self.commas(e.args)})"

    def _delta(self, e: Expr) -> str:
        return f"kronecker({self.commas(e.args)})"

    def _bind(self, e: Expr) -> str:
        body = e.args[0]
        if e.data == "array" and body.op == "sym" and body.args == e.args[1:]:
            return str(body.data)
        ranges = [
            self.show(idx)
            + ("" if range_is_evident(idx, body) else ":" + self.show(size_of(idx)).replace(" ", ""))
            for idx in e.args[1:]
        ]
        return f"{e.data}({self.show(body)}, {', '.join(ranges)})"

    def _entry(self, e: Expr) -> str:
        if (picked := as_pick(e)) is not e:
            return self.show(picked)
        return f"{e.data}({self.show(e.args[0])}){self.subscripts(e.args[1:])}"

    def _diff(self, e: Expr) -> str:
        formula, variable = e.args
        if formula.op == "sym":
            return f"∂{self.show(formula)}/∂{self.show(variable)}"
        return f"d/d{self.show(variable)} ({self.show(formula)})"

    def _integral(self, e: Expr) -> str:
        integrand, variable, *bounds = e.args
        limits = f"_({self.show(bounds[0])})^({self.show(bounds[1])})" if bounds else ""
        return f"∫{limits} {self.show(integrand, PRODUCT)} d{self.show(variable)}"

    def _group(self, e: Expr) -> str:
        return ("[{}]" if e.data == "[" else "({})").format(self.show(e.args[0]))

    def _transpose(self, e: Expr) -> str:
        return self.show(e.args[0], ATOM) + ".T"

    def _axis(self, e: Expr) -> str:
        return f"axis = {e.data}"

    def _over(self, e: Expr) -> str:
        return f"{e.data}({self.commas(e.args)})"

    def _range(self, e: Expr) -> str:
        if e.data == "bounds":
            return f"{self.show(e.args[0])} = {self.show(e.args[1])}..{self.show(e.args[2])}"
        return f"{self.show(e.args[0])}:{self.show(e.args[1]).replace(' ', '')}"

    def _pick(self, e: Expr) -> str:
        return self.show(e.args[0], ATOM) + self.subscripts(e.args[1:])

    def _dots(self, e: Expr) -> str:
        return "..."


def _ends_in_power_one(e: Expr) -> bool:
    while e.op in ("mul", "div"):
        e = e.args[-1]
    return precedence(e) == POWER and e.args[-1] is ONE
