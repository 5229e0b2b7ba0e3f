"""What stands between brackets and bars: groups, lists, norms, indicators and the normal density."""

from __future__ import annotations

from chainrule.ir import ops
from chainrule.ir.expr import ONE, TWO, ZERO, Expr, call, node, typed_product, where
from chainrule.lowering.values import OPEN_SIZE
from chainrule.read.parser.arithmetic import RELATIONS
from chainrule.read.parser.calls import Calls
from chainrule.read.tokens import closing

FENCES = {"⌊": ("⌋", "floor"), "⌈": ("⌉", "ceil"), "|(": ("|)", "|"), "|": ("|", "|")}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Brackets(Calls):
    def enclosed(self, closer: str, bar: str = "") -> Expr:
        opening = self.at
        self.at += 1
        outer, self.open_bar = self.open_bar, bar
        e = self.sum()
        if closer == "}" and self.accept("over"):
            e = e / self.sum()
        elif closer == "}" and self.accept("choose"):
            e = call("binomial", e, self.sum())
        elif self.kind in (",", ";") and (closer == "]" or (closer == ")" and self.is_tuple(opening))):
            e = self.listed(e, opening)
        self.close(closer, opening)
        self.open_bar = outer
        return e

    def is_tuple(self, opening: int) -> bool:
        """(u, v) is a vector where it is the whole formula, or is transposed."""
        end = closing(self.tokens, opening)
        after = self.tokens[min(end + 1, len(self.tokens) - 1)][0]
        has_names = any(token[0] == "name" for token in self.tokens[opening:end])
        return has_names and (after in (".T", "^") or (after == "end" and not opening))

    def listed(self, first_entry: Expr, opening: int) -> Expr:
        """[a, b; c, d]. A list with commas is a row, as it looks."""
        rows = [[first_entry]]
        while self.kind in (",", ";"):
            rows += [[]] if self.kind == ";" else []
            self.at += 1
            rows[-1].append(self.sum())
        self.saw_tensors = True
        lists = [node(ops.TENSOR, tuple(row), "list") for row in rows]
        if len(rows) == 1:
            is_nested = first_entry.op is ops.TENSOR and first_entry.name in ("list", "row")
            return node(ops.TENSOR, lists[0].args, "list" if is_nested else "row")
        is_column = all(len(row) == 1 for row in rows)
        return node(ops.TENSOR, tuple([row[0] for row in rows] if is_column else lists), "list")

    def round_bracket(self) -> Expr:
        first = self.at
        e = self.enclosed(")")
        self.last_bracket = (first, self.at)
        return e

    def square_bracket(self) -> Expr:
        self.needs_lowering = True
        if self.holds_condition(self.at):
            return self.indicator()
        e = self.enclosed("]")
        return e if e.op is ops.TENSOR and e.name in ("list", "row") else node(ops.GROUP, (e,), "[")

    def braces(self) -> Expr:
        return self.enclosed("}")

    def operand(self) -> Expr:
        """One argument of a LaTeX command."""
        if self.kind == "{":
            return self.enclosed("}")
        return self.bare_name() if self.kind == "name" else self.primary()

    def fenced(self) -> Expr:
        first, kind = self.at, self.kind
        closer, name = FENCES[kind]
        inside = self.enclosed(closer, "|" if kind == "|" else "")
        doubled = [token[0] for token in (self.tokens[first + 1], self.tokens[self.at - 2])] == ["|", "|"]
        if kind == "|" and doubled and inside.op is ops.CALL and inside.name == "|":
            return self.norm_of(inside.args[0])
        return call(name, inside)

    def norm(self) -> Expr:
        return self.norm_of(self.enclosed("‖", "‖") if self.kind == "‖" else self.enclosed("‖)"))

    def norm_of(self, inside: Expr) -> Expr:
        self.saw_tensors = True
        exponent = None
        if (
            self.kind == "^"
            and self.tokens[min(closing(self.tokens, self.at + 1) + 1, len(self.tokens) - 1)][0] == "_"
        ):
            self.at += 1
            exponent = self.operand()
        order: tuple[Expr, ...] = ()
        if self.accept("_"):
            is_frobenius = self.tokens[self.at + (self.kind == "{")][1] in ("F", "Fro", "fro")
            order = self.subscripts("}")
            order = () if is_frobenius else order
        if len(order) != 1 or not any(name[0].isupper() for name in order[0].names):
            norm = node(ops.TENSOR, (inside, *order), "norm")
            return norm if exponent is None else norm**exponent
        square = typed_product((node(ops.TRANSPOSE, (inside,)), *order, inside), (" ", " "))
        if exponent is None and self.accept("^"):
            exponent = self.operand()
        if exponent is TWO:
            return square
        return call("sqrt", square) if exponent is None else call("sqrt", square) ** exponent

    def inner_product(self) -> Expr:
        self.at += 1
        self.saw_tensors = True
        args = self.arguments("⟩", self.at - 1)
        return node(ops.TENSOR, args, "inner" if len(args) < 3 else "list")

    def outside_brackets(self, opening: int) -> list[str]:
        """The kinds of the tokens that this bracket holds, but for those in further brackets."""
        kinds, at, end = [], opening + 1, closing(self.tokens, opening)
        while at < end:
            kinds.append(self.tokens[at][0])
            at = closing(self.tokens, at) + 1 if kinds[-1] in _CLOSERS else at + 1
        return kinds

    def holds_condition(self, at: int) -> bool:
        while at + 1 < len(self.tokens) and self.tokens[at][0] == "{" and self.tokens[at + 1][0] in "([":
            at += 1
        if at >= len(self.tokens) or self.tokens[at][0] not in _CLOSERS:
            return False
        kinds = self.outside_brackets(at)
        return "cases" not in kinds and "," not in kinds and not RELATIONS.keys().isdisjoint(kinds)

    def starts_indicator(self) -> bool:
        """Whether this 1 or I stands before a condition, as in 1{y = 1}."""
        return self.holds_condition(self.at + 1 + (self.peek() == "_"))

    def indicator(self) -> Expr:
        if self.kind not in _CLOSERS:
            self.at += 1 + (self.peek() == "_")
        opening, bar, self.open_bar = self.at, self.open_bar, ""
        self.at += 1
        if self.tokens[opening][0] == "{" and self.kind == "[":
            e = self.indicator()
        else:
            e = where(self.condition(), ONE, ZERO)
        self.close(_CLOSERS[self.tokens[opening][0]], opening)
        self.open_bar = bar
        return e

    def ones(self) -> Expr:
        if self.starts_indicator():
            return self.indicator()
        self.at += 1
        self.saw_tensors = True
        return node(ops.TENSOR, self.subscripts("}") if self.accept("_") else (OPEN_SIZE,), "ones")

    def named(self) -> Expr:
        first, word = self.at, self.tokens[self.at][1]
        if word == "I" and self.starts_indicator():
            return self.spanned(self.indicator(), first)
        if word == "N" and self.peek() == "(" and word not in self.vocabulary.functions:
            kinds = self.outside_brackets(first + 1)
            if ("," in kinds and ("|" in kinds or ";" in kinds)) or (self.latex and "," in kinds):
                return self.spanned(self.normal(), first)
        return super().named()

    def normal(self) -> Expr:
        """N(x | mean, variance)."""
        first, bar, self.open_bar = self.at, self.open_bar, "|"
        self.at += 2
        args = [self.sum()]
        while self.kind in ("|", ";", ","):
            self.at += 1
            self.open_bar = ""
            args.append(self.sum())
        self.close(")", first + 1)
        self.open_bar, self.needs_lowering = bar, True
        if len(args) != 3:
            raise self.error(
                first, "A normal density needs its variable.", r"Write \mathcal{N}(x \mid \mu, \sigma^2)."
            )
        self.saw_tensors = True
        return node(ops.TENSOR, tuple(args), "N")
