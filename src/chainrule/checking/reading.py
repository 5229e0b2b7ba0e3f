"""One line of working, read into chains of sides."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from chainrule.checking.names import Names
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError, Source
from chainrule.ir.expr import Expr, add, diff, neg, node, num, replace, sym, unspecified, walk
from chainrule.ir.functions import spelling_of
from chainrule.ir.names import canonical, parse_name
from chainrule.read.lines import Line
from chainrule.read.parser import Parser
from chainrule.read.tokens import closing, is_latex, tokenize
from chainrule.read.vocabulary import Token, Vocabulary
from chainrule.read.words import refuse_glued_words

INEQUALITIES = ("<", ">", "<=", ">=", "!=")
_SIGNS = ("=", "≈", ":=", *INEQUALITIES)
_OPENING, _CLOSING = ("(", "[", "{", "cases", "⟨"), (")", "]", "}", "end cases", "⟩")


@dataclass(frozen=True)
class Side:
    """One side of a chain, as it was written."""

    written: Expr
    text: str
    source: Source
    sign: str = ""  # the one before it
    latex: bool = False
    digits: dict[Expr, str] = field(default_factory=dict)  # each number that may be rounded, as typed

    def half_unit(self, number: Expr) -> Fraction:
        """How far rounding may have moved a number."""
        return Fraction(10) ** int(Decimal(self.digits[number]).as_tuple().exponent) / 2


class _WorkingParser(Parser):
    """Adds what only working has: primes on defined names, and [F] from a to b."""

    reader: Reader

    def differentiated(self, formula: Expr, variables: list[Expr], numerator: Expr | None) -> Expr:
        for variable in reversed(variables):
            formula = diff(formula, variable)
        return formula

    def named(self) -> Expr:
        names, word = self.reader.names, self.tokens[self.at][1]
        name = self.vocabulary.first.get(canonical(word), str(word))
        if partial := self.reader.partial_called(word):
            self.at += 1
            name, by = partial
            if name not in names.functions:
                return self.differentiated(sym(name), [*map(sym, by)], None)
            own = names.functions[name].parameters
            args = self.bracketed_arguments() if self.kind == "(" else tuple(map(sym, own))
            return unspecified(name, tuple(map(by.count, own)), args)
        order = 0
        while self.peek(order + 1) == "'":
            order += 1
        is_called = self.peek(order + 1) == "("
        if name in names.functions and is_called and order:
            return self.primed()
        if name in names.functions and not is_called:
            self.at += order + 1
            parameters = tuple(map(sym, names.functions[name].parameters))
            return unspecified(name, (order,), parameters) if order else node(ops.APPLY, parameters, name)
        if order and not is_called and (variable := self.reader.only_variable(name)):
            self.at += order + 1
            return self.differentiated(sym(name), [variable] * order, None)
        return super().named()

    def primary(self) -> Expr:
        first = self.at
        if self.kind == "∇" and (gradient := self.of_own_function()):
            return self.spanned(gradient, first)
        e = super().primary()
        if e.op is ops.INTEGRAL:
            self.reader.integrated_by.append(e.args[1])
        if e.op is ops.GROUP and self.kind == "_" and self.reader.integrated_by:
            return self.between(e.args[0], first)
        return e

    def of_own_function(self) -> Expr | None:
        """∇f or ∇²f, by each variable of a function or a formula of the user's."""
        first = self.at
        self.at += 1
        order = self.order()
        name = (
            self.vocabulary.first.get(canonical(str(self.tokens[self.at][1])), "")
            if self.kind == "name"
            else ""
        )
        own = self.reader.variables_of(name)
        if order > 2 or not own:
            self.at = first
            return None
        formula = self.named()

        def entry(*places: int) -> Expr:
            if formula.op is ops.APPLY and len(own) > 1:
                return unspecified(name, tuple(map(places.count, range(len(own)))), formula.args)
            return self.differentiated(formula, [sym(own[place]) for place in places], None)

        def listed(*places: int) -> Expr:
            if len(places) == order:
                return entry(*places)
            rows = tuple(listed(*places, place) for place in range(len(own)))
            return node(ops.TENSOR, rows, "list") if rows[1:] else rows[0]

        return listed()

    def between(self, antiderivative: Expr, first: int) -> Expr:
        bounds = []
        for mark in "_^":
            if not self.accept(mark):
                raise self.error(first, "These brackets need both bounds.", "Write [x^2]_0^3.")
            bounds.append(-self.operand() if self.accept("-") else self.operand())
        used = [x for x in self.reader.integrated_by if x.name in antiderivative.names]
        variable = (used or self.reader.integrated_by)[-1]
        lower, upper = (replace(antiderivative, {variable: bound}) for bound in bounds)
        return add(upper, neg(lower))


def _cut(tokens: list[Token], kinds: tuple[str, ...]) -> list[list[Token]]:
    """Runs of tokens. Each but the first starts with one of these signs, outside any bracket."""
    runs: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        if token[0] in kinds and depth <= 0:
            runs.append([])
        depth += (token[0] in _OPENING) - (token[0] in _CLOSING)
        runs[-1].append(token)
    return runs


class Reader:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.integrated_by: list[Expr] = []

    def claims(self, line: Line, letters: frozenset[str]) -> list[list[list[Token]]]:
        """For each claim on the line, the tokens of each side. The first is empty in a continuation."""
        # Gradients stay unknown to the tokenizer, which would take dy/dz for a quotient of two.
        vocabulary = self.names.vocabulary.copy()
        vocabulary.words.add(canonical(self.names.target))
        vocabulary.bold = self.names.vocabulary.bold
        tokens = self._with_gradients(tokenize(line.source, vocabulary, line.latex)[:-1])
        tokens = self._with_entry_derivatives(self._with_products(tokens, letters))
        runs = _cut(tokens, (",", ";"))
        claims = [_cut(run[bool(place) :], _SIGNS) for place, run in enumerate(runs)]
        return claims if all(len(claim) > 1 for claim in claims) else [_cut(tokens, _SIGNS)]

    def _with_products(self, tokens: list[Token], letters: frozenset[str]) -> list[Token]:
        """xy is a product where x and y each stand alone in the working, and xy is not being defined."""
        result: list[Token] = []
        for place, (kind, word, start, end) in enumerate(tokens):
            is_run = kind == "name" and 1 < len(word) < 4 and word[0] != "d" and set(word) <= letters
            is_name = is_run and (self.names.vocabulary.knows(word) or spelling_of(word) or word == "pi")
            is_defined = not place and [token[0] for token in tokens[1:2]] in (["="], [":="], ["("])
            if is_run and not (
                is_name or (is_defined and not set(word) <= set("xyz")) or self.names.has_model
            ):
                result += [("name", letter, start + k, start + k + 1) for k, letter in enumerate(word)]
            else:
                result.append((kind, word, start, end))
        return result

    def _with_gradients(self, tokens: list[Token]) -> list[Token]:
        result: list[Token] = []
        for kind, word, start, end in tokens:
            if kind == "name" and result and result[-1][:2] == ("name", "d") and result[-1][3] == start:
                # LaTeX has dW as two letters.
                name = parse_name(word)
                bases = [word, name._replace(sub=name.sub.rpartition(",")[0]).spelled()]
                if any(map(self.names.quantity, bases)):
                    word, start = "d" + word, result.pop()[2]
            if kind == "name" and not self.names.vocabulary.knows(word) and not spelling_of(word):
                word = self.names.gradient_called(word) or word
            result.append((kind, word, start, end))
        return result

    def _with_entry_derivatives(self, tokens: list[Token]) -> list[Token]:
        """dP[i,k]/dZ[i,j] is a derivative, and no quotient of two gradients."""

        def is_differential(token: Token) -> bool:
            word = token[1] if token[0] == "name" else ""
            return (
                word.startswith("d")
                and self.names.vocabulary.knows(word[1:])
                and not self.names.quantity(word)
            )

        marked = set()
        for at in range(1, len(tokens) - 1):
            if tokens[at][0] == "/" and tokens[at - 1][0] == "]":
                top = closing(tokens, at - 1, -1) - 1
                if top >= 0 and is_differential(tokens[top]) and is_differential(tokens[at + 1]):
                    marked |= {top, at + 1}
        result: list[Token] = []
        for at, token in enumerate(tokens):
            _, word, start, end = token
            result += (
                [("∂", "d", start, start + 1), ("name", word[1:], start + 1, end)]
                if at in marked
                else [token]
            )
        return result

    def vocabulary(self) -> Vocabulary:
        """The one that parses: it knows the gradients too."""
        vocabulary = self.names.vocabulary.copy()
        vocabulary.first = self.names.vocabulary.first
        for gradient in self.names.gradients:
            vocabulary.declare([vocabulary.spelling(gradient)])
            if self.names.shape(gradient):
                vocabulary.shaped.add(canonical(gradient))
        return vocabulary

    def only_variable(self, name: str) -> Expr | None:
        """What y' is taken by, if the user's y depends on one variable."""
        free = self.names.curve - {name} if name in self.names.curve else self.variables_of(name)
        return sym(min(free)) if len(free) == 1 else sym("x") if "x" in free else None

    def partial_called(self, word: str) -> tuple[str, list[str]] | None:
        """For f_x or f_xy, what is differentiated and by what."""
        parts, first = parse_name(word), self.names.vocabulary.first
        if not parts.sub or self.names.vocabulary.knows(word):
            return None
        name = first.get(parts._replace(sub="").spelled(), "")
        own = {canonical(variable): variable for variable in self.variables_of(name)}
        letters = [parts.sub] if parts.sub in own else list(parts.sub.replace(",", ""))
        is_partial = set(letters) <= own.keys() and not self.names.shape(name)
        return (name, [own[letter] for letter in letters]) if is_partial else None

    def variables_of(self, name: str) -> list[str]:
        """The free names that one of the user's depends on."""
        if name in self.names.functions:
            return list(self.names.functions[name].parameters)
        if name not in self.names.helpers:
            return []
        free, waiting, seen = set(), [name], {name}
        while waiting:
            equation = self.names.equation(used := waiting.pop())
            if equation is None:
                free.add(used)
            else:
                waiting += equation.body.names - seen
                seen |= equation.body.names
        # After x = 2, y is still a function of x.
        return sorted(
            free
            or [
                used
                for used in seen - {name}
                if not self.names.helpers.get(used, self.names.helpers[name]).body.names
            ]
        )

    def side(self, tokens: list[Token], line: Line, declared: tuple[str, ...] = ()) -> Side:
        source, vocabulary = line.source, self.vocabulary()
        vocabulary.declare(declared)
        sign = tokens[0][0] if tokens[0][0] in _SIGNS else ""
        if sign and len(tokens) == 1:
            raise source.error(*tokens[0][2:], f"Nothing follows this {sign}.", "Complete the line.")
        tokens = tokens[bool(sign) :]
        latex = is_latex(source.text) if line.latex is None else line.latex
        if not latex and not self.names.has_model and (sign or len(tokens) > 1):
            refuse_glued_words(tokens, source, vocabulary)
        end = tokens[-1][3]
        # Any side of a chain may show that the others are about matrices.
        for tensors in (bool(vocabulary.shaped) or not self.names.has_model, True):
            parser = _WorkingParser([*tokens, ("end", "", end, end + 1)], source, vocabulary, latex, tensors)
            parser.reader = self
            written = parser.formula()
            if tensors or not parser.saw_tensors:
                break
        digits: dict[Expr, str] = {}
        for kind, value, start, stop in tokens:
            typed = source.text[start:stop].replace("−", "-")
            is_decimal = typed[:1] in "0123456789." and typed.isascii()
            if kind == "num" and is_decimal and (sign == "≈" or not typed.isdigit()):
                number = num(value)
                digits[number] = max(typed, digits.get(number, ""), key=len)
        return Side(written, _typed(source, tokens), source, sign, latex, digits)

    def new_name(self, tokens: list[Token], again: bool) -> tuple[str, tuple[str, ...] | None] | None:
        """If this left side introduces a name: the name, and its parameters if it is a function."""
        kinds = [token[0] for token in tokens]
        inside = tokens[2:-1]
        has_names = len(kinds) > 3 and all(token[0] in ("name", ",") for token in inside)
        if kinds[0] != "name" or not (
            len(kinds) == 1 or (has_names and kinds[1] + kinds[-1] in ("()", "[]"))
        ):
            return None
        word, vocabulary = tokens[0][1], self.vocabulary()
        name, is_function = vocabulary.spelling(word), kinds[1:2] == ["("]
        is_builtin = spelling_of(word) or canonical(word) == "sigma" if is_function else name in ("pi", "e")
        is_own = (
            name in self.names.helpers or name in self.names.functions.keys() - self.names.system.functions
        )
        stem = vocabulary.first.get(parse_name(word)._replace(sub="").spelled(), "")
        if stem in self.names.recurrent and not vocabulary.knows(word):
            return None  # one step of it
        if is_builtin or self.partial_called(word) or (vocabulary.knows(word) and not (again and is_own)):
            return None
        parameters = tuple(vocabulary.spelling(token[1]) for token in inside if token[0] == "name")
        return name, parameters if is_function else None


def _typed(source: Source, tokens: list[Token]) -> str:
    start = tokens[0][2]
    for command in ("\\left", "\\bigl", "\\Bigl", "\\big", "\\Big"):
        start -= len(command) * source.text.endswith(command, 0, start)
    return " ".join(source.text[start : tokens[-1][3]].split())


def unreadable(side: Side, cause: str, remedy: str = "", part: Expr | None = None) -> ChainruleError:
    part = (
        part
        if part in side.source.spans
        else next((p for p in walk(side.written) if p in side.source.spans), None)
    )
    return ChainruleError(cause, remedy, side.source.place_of(part))
