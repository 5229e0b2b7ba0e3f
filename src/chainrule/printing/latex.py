"""Trees in LaTeX."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from chainrule.core.expr import ONE, Expr, as_number, node, num
from chainrule.core.indices import Shape, size_of
from chainrule.core.limits import roomy
from chainrule.functions import function_of
from chainrule.printing.layout import (
    AND,
    ATOM,
    NEGATION,
    POWER,
    PRODUCT,
    SUM,
    as_pick,
    chained,
    has_function_in_front,
    index_letter,
    names_taken,
    nested_derivative,
    precedence,
    range_is_evident,
    ungrouped,
)
from chainrule.printing.numbers import exact_digits
from chainrule.printing.spacing import between
from chainrule.printing.symbols import digits_latex, is_long, is_marked, name_latex
from chainrule.printing.text import as_derivative

_SIGNS = {"<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne", "<": "<", ">": ">"}
_FENCES = {
    "abs": ("|", "|"),
    "|": ("|", "|"),
    "floor": (r"\lfloor ", r"\rfloor "),
    "ceil": (r"\lceil ", r"\rceil "),
}
_TALL = re.compile(r"\\frac|\\sum|\\int|\\begin|\\left")


@dataclass(frozen=True)
class Style:
    """How a document sets its formulas."""

    taken: Collection[str] = ()
    # For a gradient's name, what is differentiated and by what: dZ is set as ∂L/∂Z.
    gradients: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    partial: bool = True
    count_from_one: bool = False


PLAIN = Style()


@roomy
def to_latex(e: Expr, style: Style = PLAIN) -> str:
    return Latex(e, style).show(e)


def shape_latex(shape: Shape) -> str:
    return r" \times ".join(Latex(size, PLAIN).show(size, PRODUCT) for size in shape)


def bracketed(text: str, opening: str = "(", closing: str = ")") -> str:
    if _TALL.search(text) or (opening == "|" and "|" in text):
        return rf"\left{opening}{text}\right{closing}"
    return rf"\lvert {text}\rvert " if opening == "|" else opening + text + closing


def is_open_ended(e: Expr) -> bool:
    """Whether a factor that followed would seem to be inside it, as after a sum sign."""
    if e.op in ("bind", "over"):
        return e.data in ("sum", "max", "min")
    if e.op == "diff":
        return nested_derivative(e)[0].op != "sym"
    return e.op in ("mul", "neg") and is_open_ended(e.args[-1])


class Latex:
    def __init__(self, root: Expr, style: Style) -> None:
        self.style = style
        self.taken = names_taken(root, style.taken)
        self.sigma_is_a_name = not self.taken.isdisjoint(("sigma", "σ"))

    def precedence(self, e: Expr) -> int:
        if e.op in ("div", "diff", "where") or self.is_gradient(e) or is_open_ended(e):
            return min(POWER, precedence(e)) if e.op in ("mul", "neg") else POWER
        if e.op in ("num", "literal") and "^" in (digits := self.show(e)) and not is_marked(digits):
            return PRODUCT if "times" in digits else POWER
        return precedence(e)

    def is_gradient(self, e: Expr) -> bool:
        return e.op == "sym" and e.data in self.style.gradients

    def show(self, e: Expr, at_least: int = 0) -> str:
        text: str = getattr(self, "_" + e.op)(e)
        return bracketed(text) if at_least and self.precedence(e) < at_least else text

    def bare(self, e: Expr) -> str:
        return self.show(ungrouped(e))

    def arguments(self, parts: Iterable[Expr]) -> str:
        return bracketed(", ".join([self.show(part) for part in parts]))

    def subscripts(self, parts: tuple[Expr, ...]) -> str:
        shown = [self.show(part) for part in parts]
        return ("" if all(len(text) == 1 and text.isalpha() for text in shown) else ",").join(shown)

    def _num(self, e: Expr) -> str:
        return digits_latex(exact_digits(e.data))

    def _literal(self, e: Expr) -> str:
        return str(e.data) if is_marked(e.data) else digits_latex(e.data)

    def _const(self, e: Expr) -> str:
        if e.data == "e":
            return r"\exp(1)" if "e" in self.taken else "e"
        return r"\pi" if e.data == "pi" else r"\infty"

    def _size(self, e: Expr) -> str:
        return name_latex(e.data)

    def _sym(self, e: Expr) -> str:
        subscripts = self.subscripts(e.args)
        if self.is_gradient(e):
            top, bottom = self.style.gradients[e.data]
            return rf"\frac{{\partial {name_latex(top)}}}{{\partial {name_latex(bottom, subscripts)}}}"
        if any(arg.op == "num" for arg in e.args) and not self.style.count_from_one:
            return f"{name_latex(e.data)}[{subscripts}]"  # x_0 would not say where counting starts
        return name_latex(e.data, subscripts)

    def _idx(self, e: Expr) -> str:
        return name_latex(index_letter(e, self.taken))

    def terms(self, e: Expr) -> list[tuple[str, Expr]]:
        """Each term of a sum with the sign before it."""
        signed = [("- ", t.args[0]) if t.op == "neg" else ("" if _is_signed(t) else "+ ", t) for t in e.args]
        return [("-" if signed[0][0] == "- " else "", signed[0][1]), *signed[1:]]

    def _add(self, e: Expr) -> str:
        return " ".join([sign + self.show(term, PRODUCT) for sign, term in self.terms(e)])

    def _neg(self, e: Expr) -> str:
        return "-" + self.show(e.args[0], PRODUCT)

    def factors(self, e: Expr) -> list[tuple[str, Expr, bool]]:
        """Each factor of a product, with the sign before it and whether it needs brackets."""
        found: list[tuple[str, Expr, bool]] = []
        for place, factor in enumerate(e.args):
            is_last = place == len(e.args) - 1
            inline = factor.op == "matmul" and (e.data == "scale" and is_last if e.op == "mul" else not place)
            inline |= factor.op == "mul" and factor.data == "scale" and not place and e.data == "⊙"
            closed = (self.precedence(factor) < POWER and not inline) or (
                is_open_ended(factor) and not is_last
            )
            sign = between(self, e, found[-1], factor, closed) if found else ""
            found.append((sign, factor, closed))
        return found

    def _mul(self, e: Expr) -> str:
        return " ".join(
            [
                sign + (bracketed(self.show(f)) if closed else self.show(f))
                for sign, f, closed in self.factors(e)
            ]
        )

    _matmul = _mul

    def _div(self, e: Expr) -> str:
        top, bottom = self.bare(e.args[0]), self.bare(e.args[1])
        if top.startswith("d") and bottom.startswith("d "):
            bottom = r"d \cdot" + bottom[1:]  # not a derivative
        return rf"\frac{{{top}}}{{{bottom}}}"

    def exponent(self, e: Expr) -> str:
        e = ungrouped(e)
        if e.op == "neg":
            return "-" + (
                self.exponent(e.args[0]) if e.args[0].op == "div" else self.show(e.args[0], PRODUCT)
            )
        if (
            e.op == "div"
            and e.args[1].op == "num"
            and e.args[1] is not ONE
            and e.args[0].op in ("num", "sym", "pow")
        ):
            return f"{self.show(e.args[0])}/{self.show(e.args[1])}"
        return self.show(e)

    def _pow(self, e: Expr) -> str:
        base, exponent = e.args
        raised = (r"\odot " if e.data == "⊙" else "") + self.exponent(exponent)
        raised = "{T}" if raised == "T" else raised  # not a transpose
        if has_function_in_front(base) and exponent.op == "num" and not e.data:
            return f"{self.operator(base.data)}^{{{raised}}}{self.arguments(base.args)}"
        return f"{self.base(base)}^{{{raised}}}"

    def base(self, e: Expr) -> str:
        text = self.show(e, ATOM)
        raised = e.op == "transpose" or (e.op in ("tensor", "entry") and e.data in ("inv", "outer"))
        has_script = e.op == "sym" and text.endswith("}") and "^" in text
        return bracketed(text) if raised or has_script else text

    def operator(self, name: str) -> str:
        if name == "log":
            return r"\log"
        if name == "sigmoid" and self.sigma_is_a_name:
            return r"\operatorname{sigmoid}"
        return function_of(name).latex or _operator(name)

    def _call(self, e: Expr) -> str:
        name, first = e.data, e.args[0]
        if name == "e^" and "e" not in self.taken:
            return f"e^{{{self.exponent(first)}}}"
        if name in _FENCES:
            return bracketed(self.bare(first), *_FENCES[name])
        if name in ("sqrt", "cbrt"):
            return rf"\sqrt{'[3]' if name == 'cbrt' else ''}{{{self.bare(first)}}}"
        if name == "factorial":
            return self.show(first, ATOM if first.op != "call" else ATOM + 1) + "!"
        if name == "logb":
            return rf"\log_{{{self.bare(e.args[1])}}}{self.arguments([first])}"
        return self.operator(name) + self.arguments(e.args)

    def _fn(self, e: Expr) -> str:
        name, orders = e.data
        head = name_latex(name)
        if len(orders) == 1 or not any(orders):
            return (
                (f"{{{head}}}" if "^" in head and orders[0] else head)
                + "'" * orders[0]
                + self.arguments(e.args)
            )
        written = as_derivative(e)
        if written is e:
            return f"{head}'[{','.join(map(str, orders))}]{self.arguments(e.args)}"
        _, variables = nested_derivative(written)
        return self.leibniz(head + self.arguments(e.args), variables, partial=True)

    def _apply(self, e: Expr) -> str:
        return (_operator(e.data) if is_long(e.data) else name_latex(e.data)) + self.arguments(e.args)

    def _cmp(self, e: Expr) -> str:
        links = zip(e.data.split(), e.args[1:], strict=True)
        return self.show(e.args[0], SUM) + "".join(
            f" {_SIGNS[sign]} {self.show(side, SUM)}" for sign, side in links
        )

    def _and(self, e: Expr) -> str:
        e = chained(e)
        if e.op == "cmp":
            return self.show(e)
        return rf" \text{{ {e.op} }} ".join([self.show(part, AND + 1) for part in e.args])

    _or = _and

    def _where(self, e: Expr) -> str:
        rows = []
        while e.op == "where":
            rows.append(rf"{self.show(e.args[1])} & \text{{if }} {self.show(e.args[0])}")
            e = e.args[2]
        rows.append(rf"{self.show(e)} & \text{{otherwise}}")
        return r"\begin{cases} " + r" \\ ".join(rows) + r" \end{cases}"

    def _delta(self, e: Expr) -> str:
        return rf"\delta_{{{self.subscripts(e.args)}}}"

    def reduction(self, kind: str, limits: list[str], body: Expr) -> str:
        if kind not in ("sum", "max", "min"):
            return _operator(kind) + f"_{{{','.join(limits)}}}" + self.arguments([body])
        if any("^" in limit for limit in limits):
            head = "".join(
                rf"\{kind}_{{{limit}}}" if "^" not in limit else rf"\{kind}_{limit}" for limit in limits
            )
        else:
            head = rf"\{kind}_{{{','.join(limits)}}}"
        return f"{head} {self.show(body, PRODUCT)}"

    def _bind(self, e: Expr) -> str:
        body = e.args[0]
        if e.data == "array":
            if body.op == "sym" and body.args == e.args[1:]:
                return self.show(node("sym", body.data))
            return bracketed(self.show(body), "[", "]") + f"_{{{self.subscripts(e.args[1:])}}}"
        limits = []
        for idx in e.args[1:]:
            letter, size = self.show(idx), size_of(idx)
            if self.style.count_from_one:
                limits.append(f"{{{letter}=1}}^{{{self.show(size)}}}")
            elif range_is_evident(idx, body) or e.data not in ("sum", "max", "min"):
                limits.append(letter)
            else:
                limits.append(f"{{{letter}=0}}^{{{self.show(_less_one(size))}}}")
        return self.reduction(e.data, limits, body)

    def _over(self, e: Expr) -> str:
        return self.reduction(e.data, [self.limit(spec, e.data) for spec in e.args[1:]], e.args[0])

    def limit(self, spec: Expr, kind: str) -> str:
        if spec.op != "range" or kind not in ("sum", "max", "min"):
            return self.show(spec)
        first, last = spec.args[1:] if spec.data == "bounds" else (num(0), _less_one(spec.args[1]))
        return f"{{{self.show(spec.args[0])}={self.show(first)}}}^{{{self.show(last)}}}"

    def _range(self, e: Expr) -> str:
        return f"{self.show(e.args[0])} : {self.show(e.args[1])}"

    def _entry(self, e: Expr) -> str:
        if (picked := as_pick(e)) is not e:
            return self.show(picked)
        whole = self._tensor(node("tensor", e.data, e.args[:1]))
        if len(e.args) == 1:
            return whole
        return (bracketed(whole) if e.data == "inv" else whole) + f"_{{{self.subscripts(e.args[1:])}}}"

    def _pick(self, e: Expr) -> str:
        return f"{self.base(e.args[0])}_{{{self.subscripts(e.args[1:])}}}"

    def _tensor(self, e: Expr) -> str:
        name, first, rest = e.data, e.args[0], e.args[1:]
        if name == "inv":
            return self.base(first) + "^{-1}"
        if name == "outer":
            return f"{self.show(first, POWER)} {self.base(rest[0])}^{{\\top}}"
        if name == "eye":
            return _operator("eye") + self.arguments(e.args)
        if name == "norm" and all(arg.op == "num" for arg in rest):
            order = f"_{{{self.show(rest[0])}}}" if rest else ""
            return bracketed(self.bare(first), r"\lVert ", r"\rVert ") + order
        head = "\\" + name if name in ("det", "max", "min") and not rest else _operator(name)
        if rest and all(arg.op in ("size", "axis") for arg in rest) and name not in ("ones", "zeros"):
            return f"{head}_{{{','.join(self.show(arg) for arg in rest)}}}{self.arguments([first])}"
        return head + self.arguments(e.args)

    def _axis(self, e: Expr) -> str:
        return rf"\mathrm{{axis}}={e.data}"

    def _transpose(self, e: Expr) -> str:
        return self.base(e.args[0]) + r"^{\top}"

    def leibniz(self, top: str, variables: list[Expr], partial: bool) -> str:
        d = r"\partial" if partial else "d"
        runs = [(variable, len(list(run))) for variable, run in groupby(variables)]
        bottom = r" \, ".join(
            f"{d} {self.base(v)}^{{{n}}}" if n > 1 else f"{d} {self.show(v)}" for v, n in runs
        )
        order = f"^{{{len(variables)}}}" if len(variables) > 1 else ""
        return rf"\frac{{{f'{d}{order} {top}'.strip()}}}{{{bottom}}}"

    def _diff(self, e: Expr) -> str:
        formula, variables = nested_derivative(e)
        if formula.op == "sym":
            return self.leibniz(self.show(formula), variables, self.style.partial)
        operand = self.show(formula)
        if formula.op not in ("call", "fn", "apply", "group", "where", "num", "bind"):
            operand = bracketed(operand)
        return self.leibniz("", variables, self.style.partial) + " " + operand

    def _integral(self, e: Expr) -> str:
        integrand, variable, *bounds = e.args
        limits = f"_{{{self.show(bounds[0])}}}^{{{self.show(bounds[1])}}}" if bounds else ""
        return rf"\int{limits} {self.show(integrand, NEGATION + 1)} \, d{self.show(variable)}"

    def _group(self, e: Expr) -> str:
        return bracketed(self.show(e.args[0]), *("[]" if e.data == "[" else "()"))

    def _dots(self, e: Expr) -> str:
        return r"\dots"


def _operator(name: str) -> str:
    return r"\operatorname{" + re.sub(r"[^\w]", "", name).replace("_", r"\_") + "}"


def _is_signed(e: Expr) -> bool:
    """Whether a term is a live number that carries its own sign."""
    return e.op == "literal" and " term\ue001" in e.data


def _less_one(size: Expr) -> Expr:
    value = as_number(size)
    if value is not None:
        return num(value - 1)
    if size.op == "add" and size.args[-1] is ONE:
        return size.with_args(size.args[:-1]) if len(size.args) > 2 else size.args[0]
    return size - 1
