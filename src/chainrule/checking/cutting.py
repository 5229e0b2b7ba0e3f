"""A working's text, cut into lines of claims."""

from __future__ import annotations

import re
from collections.abc import Iterator

from chainrule.ir.errors import ChainruleError
from chainrule.ir.names import GREEK
from chainrule.read.latex_commands import WRAPPERS
from chainrule.read.lines import Line, statements

MAX_LINES = 2_000
MAX_LINE_LENGTH = 10_000
_DISPLAY = re.compile(rf"\\(?:begin|end)\{{{WRAPPERS}\}}|\\\\\s*$|\$|\\[\[\]()]|&(?=\s*(?:=|\\approx))")
_LINKING = (
    r"(?i:therefore|so|then|hence|thus|now|and|also|next|finally|similarly|likewise|consequently|let|since"
    r"|because|but|giving|i\.e\.|that is|it follows that|(?:which|this) gives|we (?:have|get|find|obtain))"
    r"(?: that)?"
)
# Words that lead into a claim. One that an operator follows is a name.
_LEAD = re.compile(
    rf"(?:^|(?<=[,;]))[\s$&]*?(?P<words>(?:{_LINKING}[,:]?\s+|\\text\{{\s*{_LINKING}[,:]?\s*\}}\s*)+)"
    r"(?=[^\s=≈:*/+^@-]|-\S)"
)
# What stands around a claim and says nothing: fences, LaTeX comments, numbering and arrows.
_DECORATION = re.compile(
    r"^\s*(?:```.*|%.*|\d+[.)]\s+(?=[^\s=*/+-])|[*•]\s+|[⇒⟹∴]|=>|\\(?:implies|Rightarrow|therefore)\b)"
    r"|(?<=\\\\)\s*%.*|\\(?:short)?intertext\{[^{}]*\}"
)


def as_typed(line: Line) -> str:
    """On one line, and without what only sets it as LaTeX."""
    return " ".join(_DISPLAY.sub("", line.source.text).split())


def _spells_out_symbols(text: str) -> bool:
    """∫_{-inf}^inf and e^{-lambda x} have LaTeX's braces, but their words are not runs of letters."""
    words = re.findall(r"[A-Za-z]{2,}", text)
    return "\\" not in text and any(
        word in ("inf", "pi") or len(word) > 2 and word in GREEK for word in words
    )


def lines_of(text: str, file: str = "") -> Iterator[Line]:
    typed = re.split(r"\r\n|[\n\r\u2028]", text.removeprefix("\ufeff"))
    if sum(bool(line.strip()) for line in typed) > MAX_LINES or max(map(len, typed)) > MAX_LINE_LENGTH:
        raise ChainruleError(
            f"A working may have at most {MAX_LINES:,} lines, of {MAX_LINE_LENGTH:,} characters each.",
            "Check it in parts, and name the pieces of a long formula.",
        )
    lines = [_DECORATION.sub(lambda match: " " * len(match[0]), line) for line in typed]
    lines = [_LEAD.sub(lambda m: m[0].replace(m["words"], " " * len(m["words"])), line) for line in lines]
    for line in statements("\n".join(lines), file):
        if "&=" in line.source.text:
            line = line._replace(latex=True)
        elif _spells_out_symbols(line.source.text):
            line = line._replace(latex=False)
        yield line
