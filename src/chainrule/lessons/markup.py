"""Markdown as GitHub has it, with math between dollars and placeholders between double braces."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from chainrule.printing.breaking import Piece

# A price is not math: a dollar opens only before a non-space, and closes only after one, with no digit next.
_INLINE = {
    "math": re.compile(r"\$`(.+?)`\$|\$\$(.+?)\$\$|\$(?!\s)((?:\\.|[^\\$])+?)(?<!\s)\$(?!\d)", re.S),
    "placeholder": re.compile(r"\{\{(.*?)\}\}(?!\})", re.S),
    "comment": re.compile(r"<!--(.*?)-->", re.S),
    "unclosed": re.compile(r"(\{\{|\$\$)"),
}
# In math, double braces are LaTeX's own unless spaces stand inside them.
PLACEHOLDER_IN_MATH = re.compile(r"\{\{\s(.+?)\s\}\}", re.S)
_MARKS = re.compile(r"\\(?:begin|end|left|right|qquad|approx)(?![a-zA-Z])|\\.|[{}()\[\]=&]", re.S)


def _inline(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "${<":
        return False
    for kind, pattern in _INLINE.items():
        if match := pattern.match(state.src, state.pos, state.posMax):
            if not silent:
                token = state.push(kind, "", 0)
                token.content = match[match.lastindex or 0]
                token.meta = {"line": state.src.count("\n", 0, match.start(match.lastindex or 0))}
            state.pos = match.end()
            return True
    return False


def _display(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Lines from `$$` to `$$`, or a comment, inside which nothing is Markdown."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()

    opening = next((mark for mark in ("$$", "<!--") if line(start).startswith(mark)), "")
    if not opening or state.is_code_block(start):
        return False
    closing, lines = "$$" if opening == "$$" else "-->", [line(start).removeprefix(opening)]
    while closing not in lines[-1] and start + len(lines) < end:
        lines.append(line(start + len(lines)))
        if not lines[-1] and opening == "$$":
            return False
    content, found, rest = "\n".join(lines).partition(closing)
    if not found or rest:
        return False
    if not silent:
        token = state.push("display" if opening == "$$" else "comment", "", 0)
        token.content, token.map = content, [start, start + len(lines)]
        state.line = start + len(lines)
    return True


@cache
def parser() -> MarkdownIt:
    made = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable(["table", "strikethrough"])
    made.inline.ruler.before("escape", "math", _inline)
    made.block.ruler.before("fence", "display", _display, {"alt": ["paragraph", "blockquote", "list"]})
    return made


def nestable(latex: str) -> str:
    """An author's display in a form that may stand inside another."""
    latex = re.sub(r"\\(?:begin|end)\{equation\*?\}|\\(?:label\{[^{}]*\}|nonumber|notag)", "", latex)
    latex = re.sub(r"(\\(?:begin|end)\{(?:align|gather))\*?\}", r"\1ed}", latex)
    latex = " ".join(latex.split())
    outermost = {mark[0] for mark in _outermost(latex)}
    if "&" in outermost or r"\\" in outermost:
        kind = "aligned" if "&" in outermost else "gathered"
        return rf"\begin{{{kind}}} {latex} \end{{{kind}}}"
    return latex


def _outermost(latex: str) -> Iterator[re.Match[str]]:
    depth = 0
    for mark in _MARKS.finditer(latex):
        depth += mark[0] in ("{", "(", "[", r"\begin", r"\left")
        depth -= mark[0] in ("}", ")", "]", r"\end", r"\right")
        if not depth:
            yield mark


def display_pieces(latex: str) -> list[Piece]:
    """Cut before each equals sign and wide gap, so that a narrow page may break the line there."""
    is_plain = not re.search(
        r"\\(?:color|over|choose|[a-z]*style|not)(?![a-zA-Z])|\]\s*\w*,|\([^()]*\]|\[[^\[\]]*\)", latex
    )
    cuts = [
        mark.start()
        for mark in _outermost(latex)
        if is_plain and mark[0] in ("=", r"\approx", r"\qquad") and latex[: mark.start()].endswith(" ")
    ]
    parts = [latex[start:end] for start, end in zip([0, *cuts], [*cuts, len(latex)], strict=True)]
    return [("{}" * bool(place) + part, _width(part)) for place, part in enumerate(parts)]


def _width(latex: str) -> float:
    rows = re.sub(r"\ue000[^\ue001]*|\\(?:begin|end)\{\w+\}", "", latex).split(r"\\")
    return max(len(re.sub(r"[\s{}^_&]", "", re.sub(r"\\[a-zA-Z]+|[-+=]", "xx", row))) for row in rows) * 0.8
