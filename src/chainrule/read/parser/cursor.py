"""The parser's place in the tokens, and its refusals."""

from __future__ import annotations

from collections.abc import Sequence

from chainrule.ir.errors import ChainruleError, Source
from chainrule.ir.expr import Expr
from chainrule.ir.limits import MAX_NESTING
from chainrule.read.tokens import too_deep
from chainrule.read.vocabulary import Token, Vocabulary

_COMPARISON = ("A comparison stands only inside where.", "Write where(x > 0, 1, 0), or give one formula.")
_STRAY = dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), _COMPARISON) | {
    ",": ("A comma has no meaning here.", "Write 1000 with no separator, and 1.5 with a point."),
    "=": ("There is a second = here.", "Give one formula, with at most a name on its left."),
    ".": ("A point has no meaning here.", "Write functions by their plain names: exp(x), not np.exp(x)."),
    "\\\\": ("A new row starts here.", "Give one formula, or put several equations in a model file."),
    "'": ("A prime stands only after a name.", "Write d/dx (...) for a derivative, and X.T for a transpose."),
    "≈": ("≈ makes no exact claim.", "Write =."),
    "∈": ("∈ stands only under a sum or a product.", 'Declare a shape with --given "x[n]".'),
}
_PAIRS = {")": "(", "]": "[", "}": "{"}


_LONGEST_QUOTED = 60


class Cursor:
    def __init__(
        self, tokens: list[Token], source: Source, vocabulary: Vocabulary, latex: bool, tensors: bool = False
    ) -> None:
        self.tokens, self.source, self.vocabulary, self.latex = tokens, source, vocabulary, latex
        self.at = self.depth = 0
        self.tensors = tensors  # whether products keep their signs, for lowering to interpret
        self.needs_lowering = tensors
        self.saw_tensors = False
        self.plain_names: dict[str, Expr] = {}  # by the word typed

    @property
    def kind(self) -> str:
        return self.tokens[self.at][0]

    def peek(self, ahead: int = 1) -> str:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)][0]

    def accept(self, kind: str) -> bool:
        if self.tokens[self.at][0] != kind:
            return False
        self.at += 1
        return True

    def touches(self) -> bool:
        """Whether this token follows the last with no space between."""
        return self.tokens[self.at][2] == self.tokens[self.at - 1][3]

    def spanned(self, e: Expr, first: int) -> Expr:
        if e not in self.source.spans:
            self.source.spans[e] = (self.tokens[first][2], self.tokens[self.at - 1][3])
        return e

    def typed(self, first: int, last: int | None = None) -> str:
        """The user's own text for a run of tokens."""
        text = self.source.text[self.tokens[first][2] : self.tokens[self.at - 1 if last is None else last][3]]
        return text if len(text) < _LONGEST_QUOTED else text[:28] + "..." + text[-28:]

    def error(
        self, first: int, cause: str, remedy: str = "", spellings: Sequence[str] = ()
    ) -> ChainruleError:
        start, end = self.tokens[first][2], self.tokens[min(max(first, self.at - 1), len(self.tokens) - 1)][3]
        is_in_full = end - start < _LONGEST_QUOTED
        return self.source.error(start, end, cause, remedy, spellings if is_in_full else ())

    def ambiguous(
        self, first: int, one: str, other: str, spellings: Sequence[str] | None = None
    ) -> ChainruleError:
        """`spellings` are needed where the two readings are told in words."""
        cause, remedy = f"{self.typed(first)} can be read in two ways.", f"Write {one} or {other}."
        return self.error(first, cause, remedy, (one, other) if spellings is None else spellings)

    def unexpected(self) -> ChainruleError:
        kind, _, start, end = self.tokens[self.at]
        shown = self.source.text[start:end]
        if kind == "end" and not self.at:
            return self.source.error(0, 1, "The formula is empty.", "Give one, such as x^2.")
        if kind == "end":
            last = self.typed(self.at - 1)
            return self.error(self.at - 1, f"The formula ends after {last}.", "Complete it, or remove that.")
        if kind in _PAIRS and self.at and self.tokens[self.at - 1][0] in (")", "]", "}", "name", "num"):
            return self.source.error(
                start, end, f"This {shown} closes nothing.", f"Remove it, or add a {_PAIRS[kind]}."
            )
        cause, remedy = _STRAY.get(
            kind, (f"{shown} cannot stand here.", "Is a number or a name missing before it?")
        )
        return self.source.error(start, end, cause, remedy)

    def close(self, kind: str, opening: int) -> None:
        if self.tokens[self.at][0] == kind:
            self.at += 1
        elif self.kind in ("end", *_PAIRS):
            _, _, start, end = self.tokens[opening]
            raise self.source.error(
                start,
                end,
                f"This {self.source.text[start:end]} is never closed.",
                f"Add the {kind[0]} that ends it.",
            )
        else:
            raise self.unexpected()

    def descend(self) -> None:
        """Brackets were counted already. This bounds what nests without them, such as 2^2^2..."""
        self.depth += 1
        if self.depth > 5 * MAX_NESTING:
            raise too_deep(self.source, *self.tokens[self.at - 1][2:])
