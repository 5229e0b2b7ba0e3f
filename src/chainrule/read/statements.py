"""One statement: a formula, perhaps with a left side."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from chainrule.ir import ops
from chainrule.ir.errors import Source
from chainrule.ir.expr import Expr, node, sym
from chainrule.ir.functions import spelling_of
from chainrule.ir.names import GREEK, canonical, parse_name
from chainrule.read.parser import Parser
from chainrule.read.tokens import closing, is_latex, tokenize
from chainrule.read.vocabulary import Token, Vocabulary

_NUMBERED_THEN_LETTER = re.compile(r"([A-Za-z]_?\d+)([A-Za-z](?:_?\d+)?)")
_CONSTANT_WORDS = frozenset(("pi", "inf", "infinity", "oo", "axis", "dim"))


@dataclass(slots=True)
class Statement:
    left: Expr | None  # a name with any subscripts, or an `apply` of its parameters
    right: Expr
    source: Source
    latex: bool = False
    needs_lowering: bool = True
    has_tensors: bool = False
    sign: str = "="
    caption: str = ""


def split_sides(tokens: list[Token]) -> int:
    """The place of the = that parts the two sides, or 0."""
    depth = 0
    for at, token in enumerate(tokens):
        kind = token[0]
        if kind in ("=", ":=") and not depth:
            return at
        if kind in ("(", "[", "{", "cases"):
            depth += 1
        elif kind in (")", "]", "}", "end cases"):
            depth -= 1
    return 0


def left_side(tokens: list[Token], source: Source, vocabulary: Vocabulary, latex: bool) -> Expr:
    """`tokens` end with the = sign."""
    tokens = [*tokens[:-1], ("end", *tokens[-1][1:])]
    parser = Parser(tokens, source, vocabulary, latex, tensors=True)
    if tokens[0][0] == "name" and len(tokens) == 2:
        return sym(vocabulary.spelling(tokens[0][1]))
    if tokens[0][0] == "name" and tokens[1][0] in "([" and closing(tokens, 1) == len(tokens) - 2:
        parser.tokens = [(",", *token[1:]) if token[0] in ("|", "‖") else token for token in tokens]
        parser.tokens = [
            t for t, after in pairwise([*parser.tokens, tokens[-1]]) if not t[0] == after[0] == ","
        ]
        parser.at = 1
        parser.vocabulary = vocabulary = _with_arguments(vocabulary, tokens[2:])
        args = parser.bracketed_arguments()
        return node(ops.APPLY if tokens[1][0] == "(" else ops.SYM, args, vocabulary.spelling(tokens[0][1]))
    left = parser.formula()
    if left.op not in (ops.FN, ops.DIFF, ops.PICK):
        raise parser.error(
            0, "The left side must be a name.", "Write name = formula, or give the formula alone."
        )
    return left


def _with_arguments(vocabulary: Vocabulary, tokens: list[Token]) -> Vocabulary:
    """On the left, e is a parameter's name like any other."""
    if not any(token[1] in ("e", "pi") for token in tokens):
        return vocabulary
    wider = vocabulary.copy()
    wider.first = vocabulary.first
    wider.declare(token[1] for token in tokens if token[0] == "name")
    return wider


def right_side(
    tokens: list[Token], source: Source, vocabulary: Vocabulary, latex: bool, tensors: bool
) -> Statement:
    parser = Parser(tokens, source, vocabulary, latex, tensors)
    right = parser.formula()
    if parser.saw_tensors and not tensors:
        return right_side(tokens, source, vocabulary, latex, True)
    return Statement(None, right, source, latex, parser.needs_lowering, parser.saw_tensors)


def read_statement(source: Source, vocabulary: Vocabulary, latex: bool | None = None) -> Statement:
    latex = is_latex(source.text) if latex is None else latex
    tokens = tokenize(source, vocabulary, latex)
    middle = (
        split_sides(tokens)
        if "=" in source.text or latex or not source.text.isascii() or "<-" in source.text
        else 0
    )
    left = left_side(tokens[: middle + 1], source, vocabulary, latex) if middle else None
    if left is not None and left.op is ops.APPLY:
        vocabulary.declare(arg.name for arg in left.args if arg.op is ops.SYM)
    rest = tokens[middle + 1 :] if middle else tokens
    if not latex:
        refuse_glued_words(rest, source, vocabulary)
    statement = right_side(rest, source, vocabulary, latex, bool(vocabulary.shaped))
    statement.left, statement.sign = left, tokens[middle][0] if middle else "="
    return statement


def refuse_glued_words(tokens: list[Token], source: Source, vocabulary: Vocabulary) -> None:
    """In text, `ax` is one name. Where it looks like a product, ask."""
    suspects = [
        token
        for token in tokens
        if token[0] == "name"
        and len(token[1]) > 1
        and _could_be_glued(token[1])
        and not vocabulary.knows(token[1])
    ]
    if not suspects:
        return
    wrt = vocabulary.wrt or {"x"}
    letters = {canonical(token[1]) for token in tokens if token[0] == "name"} | vocabulary.declared | wrt
    for _, word, start, end in {token[1]: token for token in reversed(suspects)}.values():
        name = parse_name(word)
        pieces = _pieces(word, letters - {canonical(word)})
        if pieces is None and (halves := _NUMBERED_THEN_LETTER.fullmatch(word)):
            pieces = list(halves.groups())
        if pieces is None and len(name.stem) <= 3 and not name.is_letter and wrt & set(word):
            pieces = [*name.stem[:-1], word[len(name.stem) - 1 :]]
        is_unknown_call = source.text.startswith("(", end) and not (pieces and spelling_of(pieces[-1]))
        if pieces and not is_unknown_call:
            product = "*".join(pieces)
            for piece in pieces[:-1]:
                product = product.replace(f"{piece}*", f"{piece} ") if spelling_of(piece) else product
            raise source.error(
                start,
                end,
                f"{word} may be one name, or several run together.",
                f"Write {product} if that is meant. For one name, declare it or give it a value.",
            )


@lru_cache(maxsize=4096)
def _could_be_glued(word: str) -> bool:
    if _NUMBERED_THEN_LETTER.fullmatch(word):
        return True
    if len(word) > 24 or not word.isalnum() or word in _CONSTANT_WORDS or spelling_of(word):
        return False
    name = parse_name(word)
    return not (name.is_letter and (name.sub + "0").replace(",", "").isdigit())


def _pieces(word: str, names: set[str]) -> list[str] | None:
    """The word as a run of names and functions, if it is one."""
    ways: dict[int, list[str]] = {0: []}
    for end in range(1, len(word) + 1):
        for start in [start for start in ways if start < end]:
            piece = word[start:end]
            is_function = piece in (
                "sin",
                "cos",
                "tan",
                "log",
                "ln",
                "exp",
                "sqrt",
                "sinh",
                "cosh",
                "tanh",
                "sec",
            )
            if (
                piece[0].isalpha()
                and (canonical(piece) in names or piece in GREEK or is_function)
                or piece.isdigit()
                and ways[start]
                and spelling_of(ways[start][-1])
            ):
                ways.setdefault(end, [*ways[start], piece])
    found = ways.get(len(word))
    return found if found and len(found) > 1 else None
