"""Sums, products, powers and conditions, by precedence."""

from __future__ import annotations

import re

from chainrule.ir import ops
from chainrule.ir.expr import (
    ONE,
    PI,
    E,
    Expr,
    call,
    compare,
    diff,
    has,
    mul,
    neg,
    node,
    num,
    sym,
    typed_product,
)
from chainrule.ir.functions import spelling_of
from chainrule.ir.names import canonical, parse_name
from chainrule.ir.ops import Op
from chainrule.ir.stack import deeper
from chainrule.read.parser.cursor import Cursor
from chainrule.read.tokens import closing

STARTS = frozenset((
    "name", "num", "(", "[", "{", "frac", "sqrt", "√", "∛", "∂", "∑", "∫", "∇", "|(",
    "‖(", "⌊", "⌈", "⟨", "cases",
    "binom", "∏", "ones",
))  # fmt: skip
_SHALLOW = 30
_PRIMED_MATRIX = re.compile(r"'[A-Z]|[A-Z]'[a-z]")
_AFTER_A_LEAF = frozenset(("+", "-", "*", "/", ")", ",", "end"))
_ENDS_TERM = frozenset(("+", "-", ")", "}", ",", "end"))
_PRODUCT_SIGNS = {"*": "*", "·": "·", "×": "×", "⊙": "*", "@": "@"}
_POSTFIX = frozenset(("^", "!", ".T", "_", "[", "%", "°", "'"))
RELATIONS = {"<": "<", ">": ">", "<=": "<=", ">=": ">=", "==": "==", "=": "==", "!=": "!="}


class Arithmetic(Cursor):
    open_bar = ""  # the | or ‖ that the next such sign would close

    def primary(self) -> Expr:
        raise NotImplementedError

    def named(self) -> Expr:
        raise NotImplementedError

    def subscripts(self, closer: str) -> tuple[Expr, ...]:
        raise NotImplementedError

    def sum(self) -> Expr:
        tokens, first = self.tokens, self.at
        terms = [self.signed_term()]
        while True:
            kind = tokens[self.at][0]
            if kind == "+":
                self.at += 1
                terms.append(self.signed_term())
            elif kind == "-":
                self.at += 1
                terms.append(neg(self.signed_term()))
            elif kind == "\\\\" and self.peek() in ("+", "-") and not self.depth:
                self.at += 1
            elif len(terms) == 1:
                return terms[0]
            else:
                return self.spanned(node(ops.ADD, tuple(terms)), first)

    def signed_term(self) -> Expr:
        kind = self.tokens[self.at][0]
        if kind == "name" or kind == "num":
            return self.term()
        if kind == "-" or kind == "+":
            self.at += 1
            self.descend()
            operand = deeper(self.signed_term)
            self.depth -= 1
            return neg(operand) if kind == "-" else operand
        if kind == "...":
            self.at += 1
            self.saw_tensors = True
            return self.spanned(node(ops.DOTS), self.at - 1)
        first = self.at
        term = self.term()
        if (
            kind == "("
            and term.op in (ops.MUL, ops.DIV)
            and (self.tokens[self.at][0] in "+-" or (first and self.tokens[first - 1][0] in "+-"))
            and self.is_one_bracket(first)
        ):
            self.needs_lowering = True
            return node(ops.GROUP, (term,), "(")
        return term

    last_bracket = (0, 0)

    def is_one_bracket(self, first: int) -> bool:
        return self.last_bracket == (first, self.at)

    def starts_operand(self) -> bool:
        kind = self.tokens[self.at][0]
        return kind in STARTS or (kind in ("|", "‖") and kind != self.open_bar)

    def term(self, only_adjacent: bool = False) -> Expr:
        tokens, first, depth = self.tokens, self.at, self.depth
        factor = self.power()
        if tokens[self.at][0] in _ENDS_TERM:
            return factor
        factors = [factor]
        signs: list[str] = []
        while True:
            kind = tokens[self.at][0]
            if kind in STARTS or (kind in ("|", "‖") and kind != self.open_bar):
                self.check_adjacent(factors[-1])
                signs.append(" ")
                factors.append(self.power())
            elif only_adjacent:
                break
            elif kind in _PRODUCT_SIGNS:
                self.at += 1
                self.saw_tensors |= kind == "@"
                signs.append(_PRODUCT_SIGNS[kind])
                factors.append(self.signed_power())
            elif kind in ("/", "bmod", "//"):
                self.descend()
                factors, signs = [self.quotient(self.product(factors, signs, first), first)], []
            else:
                break
        self.depth = depth
        return factors[0] if not signs else self.product(factors, signs, first)

    def product(self, factors: list[Expr], signs: list[str], first: int) -> Expr:
        if not signs:
            return factors[0]
        return self.spanned(
            typed_product(tuple(factors), tuple(signs)) if self.tensors else mul(*factors), first
        )

    def check_adjacent(self, previous: Expr) -> None:
        if self.kind == "num" and self.source.text[self.tokens[self.at][2]] == "." and self.touches():
            raise self.error(
                self.at, "A point follows a name or a number here.", "Put * before a factor, and write 0.5."
            )
        if previous.op is not ops.NUM or self.tokens[self.at - 1][0] != "num":
            return
        first, kinds = self.at - 1, [token[0] for token in self.tokens[self.at : self.at + 7]]
        if kinds[0] == "num" and kinds[1] != "^":
            self.at += 1
            raise self.error(
                first, "Two numbers stand side by side.", "Join their digits, or put * between them."
            )
        if kinds == ["frac", "{", "num", "}", "{", "num", "}"] or kinds[:3] == ["frac", "num", "num"]:
            self.power()
            whole, part = self.typed(first, first), self.typed(first + 1)
            one, other = f"{whole} + {part}", f"{whole} * {part}"
            raise self.ambiguous(first, one, other, [f"({one})", other])

    def quotient(self, top: Expr, first: int) -> Expr:
        slash = self.at
        self.at += 1
        bottom = self.signed_power()
        if self.tokens[slash][0] == "//":
            return self.spanned(call("floor", top / bottom), first)
        if self.tokens[slash][0] == "bmod":
            return self.spanned(call("mod", top, bottom), first)
        rest = self.at
        if self.starts_operand():
            self.term(only_adjacent=True)
            a, b, c = self.typed(first, slash - 1), self.typed(slash + 1, rest - 1), self.typed(rest)
            raise self.ambiguous(first, f"({a}/{b})*{c}", f"{a}/({b}*{c})")
        if bottom is ONE and rest == slash + 2 and self.kind in ("+", "-"):
            self.at += 1
            self.signed_term()
            a, below = self.typed(first, slash - 1), self.typed(slash + 1)
            raise self.ambiguous(first, f"{a}/({below})", f"({a}/1){below[1:]}")
        return self.spanned(node(ops.DIV, (top, bottom)), first)

    def signed_power(self) -> Expr:
        kind = self.tokens[self.at][0]
        if kind != "-" and kind != "+":
            return self.power()
        self.at += 1
        self.descend()
        operand = deeper(self.signed_power)
        self.depth -= 1
        return neg(operand) if kind == "-" else operand

    def power(self) -> Expr:
        first, depth = self.at, self.depth
        kind, word, _, _ = self.tokens[first]
        if kind != "end" and self.tokens[first + 1][0] in _AFTER_A_LEAF:
            # Long formulas are mostly numbers, and names that were met before.
            leaf = num(word) if kind == "num" else self.plain_names.get(word) if kind == "name" else None
            if leaf is not None:
                self.at += 1
                return leaf
        start = self.named if kind == "name" else self.primary
        e = start() if depth < _SHALLOW else deeper(start)
        while (kind := self.tokens[self.at][0]) in _POSTFIX:
            if kind == "[" and not (self.touches() and self.tensors and self.takes_subscripts(e)):
                break
            if kind == "'" and (
                self.tokens[self.at - 1][0] not in (")", "]")
                or not (self.primes_a_matrix(e) or len(e.names) == 1)
            ):
                break
            is_transpose = kind == ".T" or (kind == "'" and self.primes_a_matrix(e))
            self.at += 1
            self.descend()
            if kind == "^":
                e = self.raised(e, first)
                if self.kind == "^" and self.tokens[self.at - 1][0] == "}" and e.op is not ops.TRANSPOSE:
                    self.at += 1
                    raise self.error(first, "A second exponent is ambiguous.", "Write (a^b)^c or a^(b^c).")
            elif kind == "!":
                if self.accept("!"):
                    raise self.error(
                        first, "A double factorial is not read.", "Write (n!)! if that is meant."
                    )
                e = call("factorial", e)
            elif is_transpose:
                e = self.transposed(e)
            elif kind == "'":
                self.needs_lowering = True
                e = diff(e, sym(min(e.names)))
            elif kind in ("%", "°"):
                e = e / 100 if kind == "%" else mul(e, PI) / 180
            else:
                self.saw_tensors = True
                e = node(ops.PICK, (e, *self.subscripts("]" if kind == "[" else "}")))
            self.spanned(e, first)
        self.depth = depth
        return e

    def takes_subscripts(self, e: Expr) -> bool:
        """Whether a square bracket straight after it picks entries, and does not multiply."""
        if e.op in (ops.TENSOR, ops.APPLY, ops.TRANSPOSE, ops.PICK) or (e.op is ops.SYM and e.args):
            return True
        inside = [token[0] for token in self.tokens[self.at + 1 : closing(self.tokens, self.at)]]
        is_array = bool(self.vocabulary.shaped) and e.op in (ops.ADD, ops.MUL, ops.DIV, ops.CALL)
        return is_array and self.tokens[self.at - 1][0] == ")" and not {",", ":"}.isdisjoint(inside)

    saw_transpose = False

    def transposed(self, e: Expr) -> Expr:
        self.saw_tensors = self.saw_transpose = True
        return node(ops.TRANSPOSE, (e,))

    def primes_a_matrix(self, e: Expr) -> bool:
        """Whether the prime that stands here is a transpose, as in (y - Xb)' and x'Ax."""
        after = self.tokens[self.at + 1]
        names = {*e.names, *([after[1]] if after[0] == "name" and not spelling_of(after[1]) else [])}
        if after[0] in STARTS and _PRIMED_MATRIX.search(self.source.text):
            return True
        arrays = self.vocabulary.shaped | self.vocabulary.bold
        return any(name[0].isupper() for name in names) or (
            self.peek() in STARTS and not arrays.isdisjoint(map(canonical, e.names))
        )

    def raised(self, base: Expr, first: int) -> Expr:
        start = self.at
        entrywise = self.kind == "{" and self.peek() == "⊙"
        if entrywise:
            self.at += 2
            exponent = self.sum()
            self.close("}", start)
        elif (
            self.kind == "{"
            or (self.latex and self.kind == "name" and self.peek() != "(")
            or self.is_letter_t()
        ):
            exponent = self.primary() if self.kind == "{" else self.bare_name()
        else:
            exponent = deeper(self.signed_power) if self.depth >= _SHALLOW else self.signed_power()
            self.check_exponent(base, first, start)
        is_bare = self.tokens[start][0] == "name" or (self.tokens[start][0] == "{" and self.at == start + 3)
        if exponent is sym("T") and base is not E and base.op is not ops.NUM and is_bare:
            return self.transpose_or_power(base, first)
        if (
            exponent is neg(sym("T"))
            and "T" not in self.vocabulary.declared
            and any(name[0].isupper() for name in base.names)
        ):
            return self.transposed(base ** num(-1))
        if base is E:
            return call("e^", exponent)
        return node(ops.POW, (base, exponent), "⊙" if entrywise and self.tensors else "")

    def is_letter_t(self) -> bool:
        return self.tokens[self.at][:2] == ("name", "T")

    def bare_name(self) -> Expr:
        raise NotImplementedError

    def check_exponent(self, base: Expr, first: int, start: int) -> None:
        if self.tokens[self.at - 1][0] != "num":
            return
        is_growth = (base is E or base.op is ops.NUM) and (not self.latex or self.tokens[start][0] == "-")
        runs_on = is_growth and self.kind == "name" and self.touches()
        is_root = self.kind == "/" and self.tokens[self.at - 1][1] == 1 and self.at == start + 1
        if runs_on or is_root:
            rest = self.at
            self.at += is_root
            self.signed_power()
            a, b, c = self.typed(first, start - 2), self.typed(start, rest - 1), self.typed(rest)
            raise self.ambiguous(first, f"{a}^({b}{c})", f"({a}^{b}){'' if is_root else '*'}{c}")

    def transpose_or_power(self, base: Expr, first: int) -> Expr:
        vocabulary, names = self.vocabulary, set(map(canonical, base.names))
        # Where T counts the steps, h_t^T is a transpose. Where it is a temperature, x_i^T is a power.
        entries = [name for name in names if "T" in vocabulary.sizes and not vocabulary.knows(name)]
        wholes = {parse_name(name)._replace(sub="").spelled() for name in entries}
        is_array = not (names | wholes).isdisjoint(vocabulary.shaped | vocabulary.bold) or has(
            base, ops.TRANSPOSE, ops.TENSOR
        )
        if "T" in vocabulary.declared and not is_array:
            return base ** sym("T")
        # Books write w^T x and A^T, but also (1 + r)^T.
        is_shifted = base.op is ops.ADD and not all(term.names for term in base.args)
        is_outer = first > 0 and self.tokens[first - 1][:2] == self.tokens[first][:2]
        multiplies = self.starts_operand() or self.kind in ("@", "·") or is_outer
        is_likely = not is_shifted and (
            multiplies or self.saw_transpose or any(name[0].isupper() for name in names)
        )
        if not (is_array or is_likely or vocabulary.shaped):
            a = self.typed(first).rpartition("^")[0]
            raise self.error(
                first,
                f"{self.typed(first)} may be a transpose or a power.",
                f"Write {a}.T for the transpose, or {a}^(T) for the power.",
                [f"{a}.T", f"{a}^(T)"],
            )
        return self.transposed(base)

    def condition(self) -> Expr:
        return self.joined("or")

    def joined(self, word: str) -> Expr:
        parts: list[Expr] = []
        while not parts or self.accept(word):
            part = self.joined("and") if word == "or" else self.comparison()
            parts += part.args if part.op is Op(word) else [part]
        return parts[0] if len(parts) == 1 else node(Op(word), tuple(parts))

    def comparison(self) -> Expr:
        first = self.at
        if self.kind == "(" and self.holds_comparison():
            self.at += 1
            self.descend()
            inner = deeper(self.condition)
            self.depth -= 1
            self.close(")", first)
            return inner
        sides, links = [self.sum()], []
        while self.kind in RELATIONS:
            sign = RELATIONS[self.kind]
            self.at += 1
            sides.append(self.sum())
            links.append(compare(sign, *sides[-2:]))
        if not links:
            raise self.error(
                first, "A condition must be a comparison.", f"Write {self.typed(first)} > 0, say."
            )
        return self.spanned(links[0] if len(links) == 1 else node(ops.AND, tuple(links)), first)

    def holds_comparison(self) -> bool:
        """Whether the bracket that opens here is a condition, not the start of a formula."""
        calls: list[bool] = []
        for at in range(self.at, len(self.tokens)):
            kind = self.tokens[at][0]
            if kind == "(":
                calls.append(at > self.at and self.tokens[at - 1][0] == "name")
            elif kind == ")":
                calls.pop()
            if not calls or (kind in RELATIONS and not any(calls)):
                return bool(calls)
        return False
