"""One statement: a formula, perhaps with a left side."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from chainrule.ir import ops
from chainrule.ir.errors import Source
from chainrule.ir.expr import Expr, node, sym
from chainrule.read.parser import Parser
from chainrule.read.tokens import closing, is_latex, tokenize
from chainrule.read.vocabulary import Token, Vocabulary
from chainrule.read.words import refuse_glued_words, with_products_parted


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
    parser = Parser(tokens, source, vocabulary, latex, tensors or bool(vocabulary.bold))
    right = parser.formula()
    if parser.saw_tensors and not parser.tensors:
        return right_side(tokens, source, vocabulary, latex, True)
    return Statement(
        None, right, source, latex, parser.needs_lowering, parser.saw_tensors or bool(vocabulary.bold)
    )


def read_statement(
    source: Source, vocabulary: Vocabulary, latex: bool | None = None, tensors: bool = False
) -> Statement:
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
        rest = with_products_parted(rest, source, vocabulary)
        refuse_glued_words(rest, source, vocabulary)
    statement = right_side(rest, source, vocabulary, latex, tensors or bool(vocabulary.shaped))
    statement.has_tensors |= tensors
    statement.left, statement.sign = left, tokens[middle][0] if middle else "="
    return statement
