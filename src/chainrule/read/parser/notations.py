"""Everything that can start a factor: brackets, fractions, roots, bars, sums, derivatives, cases."""

from __future__ import annotations

from itertools import pairwise

from chainrule.ir import ops
from chainrule.ir.expr import (
    ONE,
    Expr,
    Rational,
    as_number,
    call,
    diff,
    mul,
    node,
    num,
    sym,
    unspecified,
    walk,
    where,
)
from chainrule.ir.limits import MAX_ORDER
from chainrule.read.parser.calls import Calls
from chainrule.rewrite.normal import COMPARISONS

_FENCES = {"⌊": ("⌋", "floor"), "⌈": ("⌉", "ceil"), "|(": ("|)", "|"), "|": ("|", "|")}
_OPPOSITE = {"<": ">=", ">": "<=", "<=": ">", ">=": "<", "==": "!=", "!=": "=="}


class Parser(Calls):
    differential: Expr | None = None  # the dx of ∫ dx/x, met before the integrand's end

    def formula(self) -> Expr:
        """All that is left of the tokens, as one formula."""
        e = self.sum()
        if self.kind != "end":
            raise self.unexpected()
        return e

    def primary(self) -> Expr:
        kind, value, _, _ = self.tokens[self.at]
        if kind == "name":
            return self.named()
        if kind == "num":
            self.at += 1
            return num(value)
        method = _STARTS.get(kind)
        if method is None:
            raise self.unexpected()
        first = self.at
        self.descend()
        self.depth += 1
        e = method(self)
        self.depth -= 2
        return self.spanned(e, first)

    def enclosed(self, closer: str, bar: str = "") -> Expr:
        opening = self.at
        self.at += 1
        outer, self.open_bar = self.open_bar, bar
        e = self.sum()
        if closer == "}" and self.accept("over"):
            e = e / self.sum()
        self.close(closer, opening)
        self.open_bar = outer
        return e

    def round_bracket(self) -> Expr:
        first = self.at
        e = self.enclosed(")")
        self.last_bracket = (first, self.at)
        return e

    def square_bracket(self) -> Expr:
        self.needs_lowering = True
        return node(ops.GROUP, (self.enclosed("]"),), "[")

    def braces(self) -> Expr:
        return self.enclosed("}")

    def operand(self) -> Expr:
        """One argument of a LaTeX command."""
        if self.kind == "{":
            return self.enclosed("}")
        return self.bare_name() if self.kind == "name" else self.primary()

    def fraction(self) -> Expr:
        self.at += 1
        if self.kind == "{" and self.peek() == "∂":
            self.at += 1
            return self.derivative(in_braces=True)
        if self.kind == "{" and self.peek() == "differential":
            self.at += 1
            self.lone_differential()
            self.close("}", self.at - 3)
            return ONE / self.operand()
        top = self.operand()
        return top / self.operand()

    def binomial(self) -> Expr:
        self.at += 1
        n, k = self.operand(), self.operand()
        return call("factorial", n) / mul(call("factorial", k), call("factorial", node(ops.ADD, (n, -k))))

    def root(self) -> Expr:
        kind = self.kind
        self.at += 1
        degree = self.enclosed("]") if kind == "sqrt" and self.kind == "[" else num(3 if kind == "∛" else 2)
        first = self.at - 1
        radicand = self.operand() if kind == "sqrt" else self.primary()
        if (
            kind != "sqrt"
            and self.tokens[first + 1][0] != "("
            and self.touches()
            and self.kind in ("name", "^")
        ):
            rest = self.at
            self.at += self.kind == "^"
            self.signed_power()
            a, b = self.typed(first + 1, rest - 1), self.typed(rest)
            raise self.ambiguous(first, f"{kind}({a}{b})", f"({kind}{a}){b}")
        name = {num(2): "sqrt", num(3): "cbrt"}.get(degree)
        return call(name, radicand) if name else radicand ** (ONE / degree)

    def fenced(self) -> Expr:
        first, kind = self.at, self.kind
        closer, name = _FENCES[kind]
        inside = self.enclosed(closer, "|" if kind == "|" else "")
        doubled = [token[0] for token in (self.tokens[first + 1], self.tokens[self.at - 2])] == ["|", "|"]
        if kind == "|" and doubled and inside.op is ops.CALL and inside.name == "|":
            return self.norm_of(inside.args[0])
        return call(name, inside)

    def norm(self) -> Expr:
        return self.norm_of(self.enclosed("‖", "‖") if self.kind == "‖" else self.enclosed("‖)"))

    def norm_of(self, inside: Expr) -> Expr:
        self.saw_tensors = True
        exponent = self.operand() if self.kind == "^" and self.peek(2) == "_" and self.accept("^") else None
        order: tuple[Expr, ...] = ()
        if self.accept("_"):
            is_frobenius = self.tokens[self.at + (self.kind == "{")][1] == "F"
            order = self.subscripts("}")
            order = () if is_frobenius else order
        norm = node(ops.TENSOR, (inside, *order), "norm")
        return norm if exponent is None else norm**exponent

    def inner_product(self) -> Expr:
        self.at += 1
        self.saw_tensors = True
        return node(ops.TENSOR, self.arguments("⟩", self.at - 1), "dot")

    def summation(self) -> Expr:
        first = self.at
        self.at += 1
        self.saw_tensors = True
        specs: tuple[Expr, ...] = ()
        lower = upper = None
        for _ in range(2):
            if not specs and self.accept("_"):
                specs, lower = self.lower_limit()
            elif upper is None and self.accept("^"):
                upper = self.operand()
        if upper is not None and len(specs) == 1:
            specs = (
                self.spanned(
                    node(ops.RANGE, (specs[0], ONE if lower is None else lower, upper), "bounds"), first
                ),
            )
        elif upper is not None or lower is not None:
            raise self.error(first, "This sum needs one index, with both bounds.", r"Write \sum_{i=1}^{n}.")
        return node(ops.OVER, (self.signed_term(), *specs), "sum")

    def lower_limit(self) -> tuple[tuple[Expr, ...], Expr | None]:
        opening = self.at
        if self.kind not in "({" or (self.peek(), self.peek(2)) != ("name", "="):
            return self.subscripts("}"), None
        self.at += 1
        name = self.bare_name()
        self.at += 1
        lower = self.sum()
        self.close(")" if self.tokens[opening][0] == "(" else "}", opening)
        return (name,), lower

    def order(self) -> int:
        first = self.at
        order = as_number(self.operand()) if self.accept("^") else 1
        if order is None or order not in range(1, MAX_ORDER + 1):
            raise self.error(first, f"The order of a derivative is a whole number from 1 to {MAX_ORDER}.")
        return int(order)

    def derivative(self, in_braces: bool = False) -> Expr:
        first = self.at
        self.at += 1
        order, formula = self.order(), None
        if self.kind not in ("}", "/"):
            formula = self.sum() if in_braces else self.power()
        if not all(map(self.accept, ("}", "{") if in_braces else ("/",))) or self.kind != "∂":
            raise self.error(first, "This derivative has no variable below.", "Write ∂y/∂x or ∂/∂x (...).")
        variables: list[Expr] = []
        while len(variables) < order and self.accept("∂"):
            variable = self.variable()
            variables += [variable] * self.order()
        if len(variables) != order or (in_braces and not self.accept("}")):
            raise self.error(first, "The orders above and below do not agree.", "Write d^2y/dx^2.")
        return self.differentiated(
            self.operator_argument(first) if formula is None else formula, variables, formula
        )

    def variable(self) -> Expr:
        first = self.at
        variable = None
        if self.kind == "name":
            variable = (
                self.named()
                if self.peek() == "[" and self.tokens[first + 1][2] == self.tokens[first][3]
                else self.bare_name()
            )
        if variable is None or variable.op is not ops.SYM:
            raise self.error(
                first, "A variable must stand here.", "Write dx, with a name that is not a constant."
            )
        return variable

    def operator_argument(self, first: int) -> Expr:
        start = self.at
        if self.kind not in ("(", "["):
            return self.signed_term()
        e = self.term(only_adjacent=True)
        if self.kind in ("*", "/", "·", "×"):
            rest = self.at
            self.at += 1
            self.signed_power()
            d, a, b = self.typed(first, start - 1), self.typed(start, rest - 1), self.typed(rest)
            raise self.ambiguous(first, f"{d} ({a}{b})", f"({d} {a}){b}")
        return e

    def differentiated(self, formula: Expr, variables: list[Expr], numerator: Expr | None) -> Expr:
        """∂J/∂θ says that J depends on θ, even where nothing else does."""
        names = {variable.name for variable in variables}
        bare = numerator is not None or self.tokens[self.at - 1][0] == "name"
        if formula.op is ops.SYM and not formula.args and formula.name not in names and bare:
            slots = tuple(dict.fromkeys(variables))
            return unspecified(formula.name, tuple(map(variables.count, slots)), slots)
        if formula.op is ops.FN and not any(formula.orders) and names.isdisjoint(formula.names):
            return self.differentiated(sym(formula.name), variables, formula)
        for variable in reversed(variables):
            formula = diff(formula, variable)
        return formula

    def nabla(self) -> Expr:
        first = self.at
        self.at += 1
        variables = list(self.subscripts("}")) if self.accept("_") else []
        formula = self.power()
        if not variables and formula.op is ops.FN:
            variables = list(formula.args)
        if len(variables) != 1 or variables[0].op is not ops.SYM:
            raise self.error(first, "∇ needs the name that it differentiates by.", r"Write \nabla_W L.")
        return self.differentiated(formula, variables, formula)

    def integral(self) -> Expr:
        first = self.at
        self.at += 1
        bounds: dict[str, Expr] = {}
        while self.kind in "_^" and self.kind not in bounds:
            kind = self.kind
            self.at += 1
            bounds[kind] = -self.operand() if self.accept("-") else self.operand()
        if len(bounds) == 1:
            raise self.error(first, "An integral takes both bounds or neither.", r"Write \int_0^1.")
        integrand = self.sum()
        variable, self.differential = self.differential, None
        if variable is None:
            self.close("differential", first)
            variable = self.variable()
        return node(ops.INTEGRAL, (integrand, variable, *[bounds[kind] for kind in "_^" if bounds]))

    def lone_differential(self) -> Expr:
        self.at += 1
        self.differential = self.variable()
        return ONE

    def cases(self) -> Expr:
        first = self.at
        self.at += 1
        rows: list[tuple[Expr, Expr | None]] = []
        while self.kind != "end cases" and (not rows or rows[-1][1] is not None):
            value = self.sum()
            while self.kind in (",", "&", "if", ":", ";"):
                self.at += 1
            rows.append((value, None if self.accept("otherwise") else self.condition()))
            while self.kind in (",", ".", ";", "\\\\"):
                self.at += 1
        self.close("end cases", first)
        conditions = [condition for _, condition in rows if condition is not None]
        if not rows or (len(conditions) == len(rows) and not _cover_everything(conditions)):
            raise self.error(
                first, "These cases may leave some values out.", r"End them with \text{otherwise}."
            )
        result = rows[-1][0]
        for (value, _), condition in reversed(list(zip(rows[:-1], conditions, strict=False))):
            result = where(condition, value, result)
        return result


def _cover_everything(conditions: list[Expr]) -> bool:
    comparisons = [part for part in walk(*conditions) if part.op is ops.CMP]
    if any(c.op is ops.CMP and node(ops.CMP, c.args, _OPPOSITE[c.name]) in conditions for c in conditions):
        return True
    sides = {side for comparison in comparisons for side in comparison.args}
    marks = sorted({value for side in sides if (value := as_number(side)) is not None})
    if not marks or sum(as_number(side) is None for side in sides) != 1:
        return False

    def holds(condition: Expr, x: Rational) -> bool:
        if condition.op is not ops.CMP:
            return (all if condition.op is ops.AND else any)(holds(part, x) for part in condition.args)
        values = [x if (value := as_number(side)) is None else value for side in condition.args]
        return bool(COMPARISONS[condition.name](*values))

    between = [as_number(num(a + b) / 2) or 0 for a, b in pairwise(marks)]
    return all(any(holds(c, x) for c in conditions) for x in (marks[0] - 1, *marks, *between, marks[-1] + 1))


_STARTS = {
    "(": Parser.round_bracket, "[": Parser.square_bracket, "{": Parser.braces, "frac": Parser.fraction,
    "binom": Parser.binomial, "sqrt": Parser.root, "√": Parser.root, "∛": Parser.root, "‖": Parser.norm,
    "‖(": Parser.norm, "⟨": Parser.inner_product, "∑": Parser.summation, "∂": Parser.derivative,
    "∇": Parser.nabla, "∫": Parser.integral, "differential": Parser.lone_differential, "cases": Parser.cases,
} | dict.fromkeys(_FENCES, Parser.fenced)  # fmt: skip
