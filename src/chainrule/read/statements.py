"""One statement: a formula, perhaps with a left side."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from chainrule.ir import ops
from chainrule.ir.errors import Source
from chainrule.ir.expr import Expr, node, sym
from chainrule.ir.functions import spelling_of
from chainrule.ir.names import canonical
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
    is_relation: bool = (
        False  # if so, it is an equation such as x² + y² = 1, and `right` is one side less the other
    )
    caption: str = ""


_PRODUCT_ON_THE_LEFT = re.compile(r"^[\s$]*([xyz]{2,3})\s*=")
_ELEMENTARY = frozenset(
    ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "ln", "log", "sqrt")
)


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
    source: Source,
    vocabulary: Vocabulary,
    latex: bool | None = None,
    tensors: bool = False,
    relations: bool = False,
) -> Statement:
    """With `relations`, the left side need not be a name."""
    latex = is_latex(source.text) if latex is None else latex
    if relations:
        vocabulary.declare(re.findall("[xyz]", "".join(_PRODUCT_ON_THE_LEFT.findall(source.text))))
    tokens = tokenize(source, vocabulary, latex)
    middle = (
        split_sides(tokens)
        if "=" in source.text or latex or not source.text.isascii() or "<-" in source.text
        else 0
    )
    if relations and middle and tokens[middle][0] == "=" and _is_relation(tokens, middle, vocabulary):
        # left - (right), in the brackets that LaTeX does not show.
        _, _, start, end = tokens[middle]
        left_part, right_part = tokens[:middle], tokens[middle + 1 : -1]
        opening, closer = ("{", "{", start, end), ("}", "}", start, end)
        tokens = [
            opening,
            *left_part,
            closer,
            ("-", "=", start, end),
            opening,
            *right_part,
            closer,
            tokens[-1],
        ]
        return replace(_one_side(tokens, source, vocabulary, latex, tensors), is_relation=True)
    left = left_side(tokens[: middle + 1], source, vocabulary, latex) if middle else None
    if left is not None and left.op is ops.APPLY:
        vocabulary.declare(arg.name for arg in left.args if arg.op is ops.SYM)
    statement = _one_side(tokens[middle + 1 :] if middle else tokens, source, vocabulary, latex, tensors)
    statement.left, statement.sign = left, tokens[middle][0] if middle else "="
    return statement


def _one_side(
    tokens: list[Token], source: Source, vocabulary: Vocabulary, latex: bool, tensors: bool
) -> Statement:
    if not latex:
        tokens = with_products_parted(tokens, source, vocabulary)
        refuse_glued_words(tokens, source, vocabulary)
    statement = right_side(tokens, source, vocabulary, latex, tensors or bool(vocabulary.shaped))
    statement.has_tensors |= tensors
    return statement


def _is_relation(tokens: list[Token], middle: int, vocabulary: Vocabulary) -> bool:
    """Whether the left side is a formula, and not what the right side defines."""
    kind, word = tokens[0][:2]
    kinds = [token[0] for token in tokens[:middle]]
    if kind == "name" and middle == 1:
        return bool(_PRODUCT_ON_THE_LEFT.match(word + "="))
    if kind != "name" or kinds[1] not in "([" or closing(tokens, 1) != middle - 1:
        return not {"∂", "∇", "'", "_"} & set(kinds)
    inside, rest = (
        {canonical(t[1]) for t in part if t[0] == "name" and not spelling_of(t[1])}
        for part in (tokens[2:middle], tokens[middle:])
    )
    if spelling_of(word) in _ELEMENTARY:  # sin(x + y) = x, but not tanh(x) = (e^x - e^-x)/(e^x + e^-x)
        return middle > 4 or not rest - {"e"} <= inside
    return (
        kinds[1] == "("
        and canonical(word) in inside | rest | vocabulary.wrt
        and not {"+", "-"}.isdisjoint(kinds)
    )
