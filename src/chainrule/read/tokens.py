"""A statement's tokens, whichever notation it is in, with probabilities and differentials marked."""

from __future__ import annotations

import re
from typing import Any

from chainrule.ir.errors import ChainruleError, Source
from chainrule.ir.limits import MAX_CHARACTERS, MAX_NESTING
from chainrule.ir.names import canonical, parse_name
from chainrule.read.latex_tokens import LatexTokens
from chainrule.read.text_tokens import text_tokens
from chainrule.read.vocabulary import Token, Vocabulary

_LEFT_WORD = re.compile(
    r"(?:[\s$&]|\\[\[(]|\\begin\{[\w*]+\})*+([A-Za-z]{2,})[^=+\-/\\^ ]{0,40}(?:\([^=]{0,80}\))?[\s&]*:?="
)
_BRACKET = re.compile(r"([(\[{])|[)\]}]")
_NUMBER_IN_THE_MARGIN = re.compile(r"(?<![-+*/=^\s])\s{3,}+(\(\d[\d.]*\))\s*\Z")
_EVENT = frozenset(("name", "num", "|", ",", "=", "¬", "∩", "∪", "'", "<", ">", ";"))


def is_latex(text: str) -> bool:
    return "\\" in text or "$" in text or ("{" in text and "*" not in text and "@" not in text)


def tokenize(source: Source, vocabulary: Vocabulary, latex: bool | None = None) -> list[Token]:
    """The tokens, and then one of the kind "end"."""
    text = source.text
    if len(text) > MAX_CHARACTERS:
        raise ChainruleError(
            f"A statement may have at most {MAX_CHARACTERS:,} characters.", "Write repeated terms as a sum."
        )
    if len(text) > MAX_NESTING:
        _refuse_deep_brackets(source)
    if is_latex(text) if latex is None else latex:
        if left := _LEFT_WORD.match(text):
            vocabulary.words.add(canonical(left[1]))
        tokens = LatexTokens(source, vocabulary).read()
    else:
        tokens = text_tokens(source, vocabulary)
    if len(tokens) > 2 and tokens[0][0] == "{" and closing([*tokens, tokens[-1]], 0) == len(tokens) - 1:
        tokens = (
            tokens[1:-1] if all(token[0] != "over" for token in tokens) else tokens
        )  # {\displaystyle ...}
    while tokens and tokens[-1][0] in (".", ",", ";", "\\\\"):
        tokens.pop()
    if (
        len(tokens) > 3
        and tokens[-3][0] == "("
        and (label := _NUMBER_IN_THE_MARGIN.search(text, tokens[-4][3]))
    ):
        raise source.error(
            *label.span(1), "This may be a factor or an equation's number.", "Remove it, or put * before it."
        )
    end = tokens[-1][3] if tokens else 0
    tokens.append(("end", "", end, end + 1))
    if "(" in text and ("P" in text or ("p" in text and ("|" in text or "mid" in text))):
        tokens = _with_probabilities(tokens, vocabulary)
    if "d" in text and ("/" in text or "frac" in text):
        tokens = _with_derivatives(tokens, vocabulary)
    if "∫" in text or "\\int" in text:
        tokens = _with_differentials(tokens, source)
    return tokens


def _refuse_deep_brackets(source: Source) -> None:
    depth = 0
    for bracket in _BRACKET.finditer(source.text):
        depth += 1 if bracket.lastindex else -1
        if depth > MAX_NESTING:
            raise too_deep(source, *bracket.span())


def too_deep(source: Source, start: int, end: int) -> ChainruleError:
    cause = f"The formula is nested more than {MAX_NESTING} deep."
    return source.error(start, end, cause, "Name its inner parts in a model.")


def closing(tokens: list[Token], opening: int, step: int = 1) -> int:
    """The place of the bracket that matches this one; the far end if there is none."""
    depth, at = 0, opening
    while 0 <= at < len(tokens) - 1:
        kind = tokens[at][0]
        depth += step * ((kind in ("(", "[", "{")) - (kind in (")", "]", "}")))
        if depth <= 0:
            break
        at += step
    return max(at, 0)


def _with_probabilities(tokens: list[Token], vocabulary: Vocabulary) -> list[Token]:
    alone = {t[1] for t, after in zip(tokens, tokens[1:], strict=False) if t[0] == "name" and after[0] != "("}
    result, at = [], 0
    while at < len(tokens):
        kind, head, start, _ = token = tokens[at]
        if kind == "name" and head in ("P", "p", "Pr") and tokens[at + 1][0] == "(":
            end = at + 2
            while tokens[end][0] in _EVENT:
                end += 1
            inside = tokens[at + 2 : end]
            bars = sum(t[0] == "|" for t in inside)
            is_event = bars == 1 or (
                head != "p" and head not in alone and not vocabulary.knows(head) and not bars
            )
            if inside and tokens[end][0] == ")" and is_event:
                event = "".join(
                    canonical(t[1]) if t[0] == "name" else f"{float(t[1]):g}" if t[0] == "num" else t[0]
                    for t in inside
                )
                token, at = ("name", f"{head[0]}({event})", start, tokens[end][3]), end
        result.append(token)
        at += 1
    return result


def _after_d(token: Token, vocabulary: Vocabulary, names: set[str]) -> str | None:
    """What a name holds after its `d`, if it could be a differential: "" for d, "x" for dx."""
    if token[0] != "name" or not token[1].startswith("d"):
        return None
    rest: str = token[1][1:]
    if not rest or (
        rest[0].isalpha() and (parse_name(rest).is_letter or rest in names or vocabulary.knows(rest))
    ):
        return rest
    return None


def _with_derivatives(tokens: list[Token], vocabulary: Vocabulary) -> list[Token]:
    """Turn each d of dy/dx, d/dx and their fractions into ∂."""
    names = {token[1] for token in tokens if token[0] == "name"}
    marked: set[int] = set()
    for at, token in enumerate(tokens[:-2]):
        if (
            token[0] == "frac"
            and tokens[at + 1][0] == "{"
            and _after_d(tokens[at + 2], vocabulary, names) is not None
        ):
            top, bottom = at + 2, closing(tokens, at + 1) + 2
        elif token[0] == "/" and at and tokens[at + 1][0] == "name":
            top, bottom = _numerator(tokens, at - 1), at + 1
        else:
            continue
        if bottom >= len(tokens) - 1:
            continue
        above, below = (_after_d(tokens[place], vocabulary, names) for place in (top, bottom))
        if above is None or below is None or (not below and tokens[bottom + 1][0] != "name"):
            continue
        if vocabulary.knows(tokens[top][1]) and vocabulary.knows(tokens[bottom][1]) and above + below:
            continue
        marked |= {top, bottom}
        last = closing(tokens, bottom - 1) if token[0] == "frac" else bottom
        marked |= {p for p in range(bottom, last) if _after_d(tokens[p], vocabulary, names) is not None}
    return [
        part for at, token in enumerate(tokens) for part in (_split(token, "∂") if at in marked else [token])
    ]


def _numerator(tokens: list[Token], at: int) -> int:
    """Where the d of a derivative that ends here would stand."""
    if tokens[at][0] == ")":
        at = max(closing(tokens, at, -1) - 1, 0)
    if tokens[at][0] == "name" and not tokens[at][1].startswith("d"):
        at = max(at - 1, 0)
    if tokens[at][0] == "}":
        at = closing(tokens, at, -1)
    return at - 2 if at > 1 and tokens[at - 1][0] == "^" else at


def _split(token: Token, kind: str) -> list[Token]:
    _, name, start, end = token
    return [(kind, "d", start, start + 1)] + ([("name", name[1:], start + 1, end)] if name[1:] else [])


def _with_differentials(tokens: list[Token], source: Source) -> list[Token]:
    """Mark the dx that closes each integral."""
    result: list[Token] = []
    open_integrals: list[Token] = []
    for token, after in zip(tokens, [*tokens[1:], tokens[-1]], strict=True):
        rest = _after_d(token, Vocabulary(), set()) if open_integrals else None
        if rest or (rest == "" and after[0] == "name" and after[1] != "d"):
            open_integrals.pop()
            result += _split(token, "differential")
        else:
            open_integrals += [token] if token[0] == "∫" else []
            result.append(token)
    if open_integrals:
        raise source.error(*open_integrals[0][2:], "This integral has no differential.", "End it with dx.")
    return result


def name_of(spelling: Any) -> str:
    """The text spelling of a name that is given on its own, in any notation or as a SymPy symbol."""
    if getattr(spelling, "is_Indexed", False) and all(idx.is_symbol for idx in spelling.indices):
        spelling = spelling.base
    text = (
        spelling if isinstance(spelling, str) else getattr(spelling, "name", None) or str(spelling)
    ).strip()
    if text.isascii() and text.isidentifier() and text[0] != "_" != text[-1] and "___" not in text:
        return text
    vocabulary = Vocabulary()
    vocabulary.words.update(canonical(word) for word in re.findall(r"(?<![\\\w])[^\W\d_]{2,}", text))
    tokens = tokenize(Source(text), vocabulary)
    kinds = [token[0] for token in tokens]
    if kinds == ["name", "'", "end"]:
        return parse_name(tokens[0][1])._replace(accent="prime").spelled()
    if kinds != ["name", "end"]:
        raise ChainruleError(
            f"{text[:60]!r} is not a name.", "A name is a letter or a word, such as x, w1 or y_hat."
        )
    return str(tokens[0][1])
