"""Everything that can start a factor. Fractions, roots, derivatives, integrals and cases are read here."""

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
    node,
    num,
    sym,
    unspecified,
    walk,
    where,
)
from chainrule.ir.limits import MAX_ORDER
from chainrule.ir.names import canonical
from chainrule.read.parser.brackets import FENCES
from chainrule.read.parser.sums import Sums
from chainrule.rewrite.normal import COMPARISONS

_OPPOSITE = {"<": ">=", ">": "<=", "<=": ">", ">=": "<", "==": "!=", "!=": "=="}

_LOSSES = frozenset(("L", "J", "E", "C", "ell", "loss"))


class Parser(Sums):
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
            if value == 1 and self.starts_indicator():
                return self.indicator()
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
        return call("binomial", self.operand(), self.operand())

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

    def order(self) -> int:
        first = self.at
        order = as_number(self.operand()) if self.accept("^") else 1
        if order is None or order not in range(1, MAX_ORDER + 1):
            raise self.error(first, f"The order of a derivative is a whole number from 1 to {MAX_ORDER}.")
        return int(order)

    def derivative(self, in_braces: bool = False) -> Expr:
        first = self.at
        if self.peek() == "_" and not in_braces:
            return self.nabla()
        self.at += 1
        order, formula = self.order(), None
        if self.kind not in ("}", "/"):
            formula = self.sum() if in_braces else self.power()
        if not all(map(self.accept, ("}", "{") if in_braces else ("/",))) or self.kind != "∂":
            raise self.error(first, "This derivative has no variable below.", "Write ∂y/∂x or ∂/∂x (...).")
        variables: list[Expr] = []
        while len(variables) < order and self.accept("∂"):
            if order == 1 and (
                self.kind == "(" or self.peek() == "^" or self.is_function(str(self.tokens[self.at][1]))
            ):
                variables.append(self.power())  # a part, such as σ²
                break
            variable = self.variable()
            if variables and (
                self.peek() == "name" and self.tokens[self.at + 1][1] == "T" and self.accept("^")
            ):
                self.at += 1
            elif variables:
                self.accept(".T")  # of ∂x ∂xᵀ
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
        names = {
            name
            for variable in variables
            for name in ([variable.name] if variable.op is ops.SYM else variable.names)
        }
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
        order = self.order()
        variables = list(self.subscripts("}")) if self.accept("_") else []
        order *= self.order()
        # In ∇L ⊙ h and ∇J(θ) v, what is differentiated has a name.
        word = str(self.tokens[self.at][1])
        is_named = self.kind == "name" and (
            canonical(word) in _LOSSES
            or (self.peek() == "(" and not self.is_function(word) and not self.vocabulary.knows(word))
        )
        formula = self.power() if is_named else self.operator_argument(first)
        if not variables:
            variables = list(formula.args if formula.op is ops.FN else map(sym, formula.names))
            variables = variables if formula.op is not ops.SYM else []
        if len(variables) != 1 or variables[0].op is not ops.SYM:
            raise self.error(
                first,
                "∇ needs the one name that it differentiates by.",
                r"Write \nabla_W L, or leave ∇ out and use --wrt x,y.",
            )
        return self.differentiated(formula, variables * order, formula)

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
    "∏": Parser.summation, "ones": Parser.ones,
} | dict.fromkeys(FENCES, Parser.fenced)  # fmt: skip
