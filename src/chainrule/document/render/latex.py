"""LaTeX that pdflatex compiles with the standard packages. Plots are PDF files beside it."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from chainrule.core.names import GREEK_NAMES
from chainrule.document.blocks import Page, Plot, Row, all_blocks
from chainrule.document.figures import image
from chainrule.document.render.folder import TEMPLATES
from chainrule.printing.breaking import Piece, led_by
from chainrule.printing.symbols import digits_latex, name_latex

_LINE = 66  # letters
_ESCAPES = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}",
    "]": "{]}", '"': r"\textquotedbl{}", "`": r"\textasciigrave{}",
}  # fmt: skip
_SIGNS = {
    "−": "-", "×": r"\times", "·": r"\cdot", "∂": r"\partial", "≤": r"\le", "≥": r"\ge", "≠": r"\ne",
    "≈": r"\approx",
    "∞": r"\infty", "√": r"\surd", "∑": r"\Sigma", "∫": r"\int", "⊙": r"\odot", "→": r"\to",
    "←": r"\leftarrow",
    "⁻": "^{-}", "¹": "^{1}", "²": "^{2}", "³": "^{3}", "ᵀ": r"^{\top}", "′": "'", "∇": r"\nabla",
    "±": r"\pm",
} | {letter: "o" if name == "omicron" else "\\" + name for letter, name in GREEK_NAMES.items()}  # fmt: skip
_UNSET = frozenset("ĦħĸĿŀŉŦŧſ")


def _character(c: str) -> str:
    if c in _SIGNS:
        return rf"\ensuremath{{{_SIGNS[c]}}}"
    if not c.isprintable():
        return " "
    if c.isascii() or (ord(c) < 0x17F and c not in _UNSET) or c in "–—‘’“”…€":
        return c
    plain = unicodedata.normalize("NFKC", c)
    # pdflatex has no glyph for the rest, so the page says which character stood here.
    return plain if plain.isascii() and plain.isalnum() else rf"\textlangle U+{ord(c):04X}\textrangle{{}}"


def escaped(text: str) -> str:
    return "".join(_ESCAPES.get(c) or _character(c) for c in unicodedata.normalize("NFC", str(text))).replace(
        "--", "-{}-"
    )


def _math(latex: str) -> str:
    return re.sub(r"[^\x00-\x7f]", lambda match: _character(match[0]), latex)


def _listing(source: str) -> str:
    lines = [
        part
        for line in source.splitlines()
        for part in textwrap.wrap(line, 98, subsequent_indent=" " * 12) or [""]
    ]
    special = {"\\": r"\textbackslash{}", "{": r"\{", "}": r"\}", "'": r"\textquotesingle{}"}
    return "\n".join("".join(special.get(c) or _character(c) for c in line) for line in lines)


def _packed(groups: Sequence[Sequence[Piece]], used: float) -> list[str]:
    """Lines for an `align`. A side that does not fit starts a line, and a long one runs on, indented."""
    lines, start = [""], used
    for group in groups:
        if lines[-1] and used + sum(size for _, size in group) > _LINE:
            lines.append("")
            used = start
        for text, size in group:
            if lines[-1] and used + size > _LINE:
                lines.append(r"\qquad ")
                used = start + 4
            lines[-1] += " " + (text.removeprefix("{}") if lines[-1].strip() not in ("", r"\qquad") else text)
            used += size
    return [_math(" ".join(line.split())) for line in lines]


def _aligned(row: Row) -> str:
    sides = [led_by(f"{'=' if place else row.sign} ", list(side)) for place, side in enumerate(row.sides)]
    size = sum(size for _, size in row.left)
    if size > _LINE / 4:
        return "&" + " \\\\\n  &".join(_packed([row.left, *sides], 0))
    return (
        _math(" ".join(text for text, _ in row.left))
        + " &"
        + " \\\\\n  &".join(_packed(sides, size + 3 * bool(row.remark) * 5))
    )


def _quadratics(points: Sequence[tuple[float, float]], height: float) -> list[str]:
    """An edge for LaTeX's own picture environment, which draws only quadratic curves."""
    flipped = [(x, height - y) for x, y in points]
    (*curve, tip), segments = flipped, []

    def mix(a: Sequence[float], b: Sequence[float], share: float) -> tuple[float, float]:
        return a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share

    for at in range(0, len(curve) - 3, 3):
        first, second = mix(curve[at], curve[at + 1], 0.75), mix(curve[at + 3], curve[at + 2], 0.75)
        middle = mix(first, second, 0.5)
        segments += [(curve[at], first, middle), (middle, second, curve[at + 3])]
    end = curve[-1]
    across = ((tip[1] - end[1]) * 0.35, (end[0] - tip[0]) * 0.35)
    for start in (end, (end[0] + across[0], end[1] + across[1]), (end[0] - across[0], end[1] - across[1])):
        segments.append((start, mix(start, tip, 0.5), tip))
    return ["".join(f"({x:.1f},{y:.1f})" for x, y in segment) for segment in segments]


@cache
def _environment() -> Environment:
    environment = Environment(
        "((*",
        "*))",
        "(((",
        ")))",
        "((=",
        "=))",
        loader=FileSystemLoader(TEMPLATES / "latex"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        text=escaped,
        math=_math,
        listing=_listing,
        aligned=_aligned,
        quadratics=_quadratics,
        packed=lambda parts, sign: " \\\\\n  &".join(_packed([led_by(sign, list(parts))], 0)),
        name=lambda spelling: _math(name_latex(spelling)),
        digits=digits_latex,
        kind=lambda block: type(block).__name__.lower(),
    )
    return environment


def render_latex(page: Page, stem: str = "document") -> tuple[str, dict[str, bytes]]:
    """The source, and the files that it includes."""
    plots = [block for block in all_blocks(page.blocks) if isinstance(block, Plot)]
    names = {
        id(plot): f"{re.sub(r'[^A-Za-z0-9-]+', '-', stem)}-figure-{k}.pdf" for k, plot in enumerate(plots, 1)
    }
    source = (
        _environment().get_template("page.tex.j2").render(page=page, file_of=lambda plot: names[id(plot)])
    )
    return re.sub(r"\n{3,}", "\n\n", source), {names[id(plot)]: image(plot, "pdf") for plot in plots}
