"""One HTML file, with MathML, its font and its script inside."""

from __future__ import annotations

import base64
import re
from functools import cache
from itertools import count
from typing import Any

from markupsafe import Markup, escape

from chainrule.document.blocks import Controls, Page, Plot, Section, all_blocks, plain
from chainrule.document.figures import INK, image
from chainrule.document.render.folder import TEMPLATES
from chainrule.document.render.mathml import inside, live_mathml, mathml
from chainrule.document.render.templates import Layout, Templates
from chainrule.ir.names import ACCENTS, GREEK, parse_name
from chainrule.printing.numbers import full_digits
from chainrule.printing.symbols import name_latex


def _highlighted(source: str, language: str = "python") -> Markup:
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        marked = highlight(source, get_lexer_by_name(language or "text"), HtmlFormatter(nowrap=True))
    except ClassNotFound:
        return escape(source)
    return Markup(re.sub(r'<span class="(?:n|p|o|w)">([^<]*)</span>', r"\1", marked).rstrip())


def _svg(plot: Plot, prefix: str) -> Markup:
    text = image(plot, "svg").decode()
    text = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", text[text.index("<svg") :], flags=re.S)
    text = re.sub(r'( id="|url\(#|href="#)', rf"\1{prefix}-", text).replace(INK, "currentColor")
    text = re.sub(r"""font-family: [^;"]*""", "font-family: inherit", text)
    text = re.sub(r' d="[^"]*"', lambda path: re.sub(r"(\.\d\d)\d+", r"\1", path[0]), text)
    label = f'<svg role="img" aria-label="{escape(plot.description)}"'
    return Markup(re.sub(r"\s+", " ", text.replace("<svg", label, 1)))


def _label(spelling: str) -> dict[str, Any]:
    """A name's parts, for SVG text."""
    name = parse_name(spelling)
    stem = GREEK.get(name.stem, name.stem)
    if name.is_letter and stem.isascii():
        stem = "ℎ" if stem == "h" else chr(ord(stem) + (0x1D44E - 97 if stem.islower() else 0x1D434 - 65))
    return {
        "stem": stem + ACCENTS.get(name.accent, ""),
        "sub": GREEK.get(name.sub, name.sub),
        "sup": name.sup,
    }


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


@cache
def _font() -> str:
    return _base64((TEMPLATES / "fonts" / "math.woff2").read_bytes())


def _anchors(page: Page) -> dict[int, str]:
    """For each section, by its identity, a name that no other has."""
    taken: dict[str, int] = {}
    for block in all_blocks(page.blocks):
        if isinstance(block, Section):
            name = re.sub(r"\W+", "-", plain(block.title).lower()).strip("-") or "section"
            taken[f"{name}-{len(taken)}" if name in taken else name] = id(block)
    return {identity: name for name, identity in taken.items()}


_TEMPLATES = Templates(
    "html", {"highlighted": _highlighted, "label": _label, "base64": _base64, "digits": full_digits}
)


def render_html(page: Page, layout: Layout) -> str:
    panels = [block for block in all_blocks(page.blocks) if isinstance(block, Controls) and layout.is_live]
    convert, plots, anchors = live_mathml if panels else mathml, count(1), _anchors(page)

    def math(latex: str, display: bool = False, width: float = 0) -> Markup:
        """A narrow screen shrinks a piece that cannot break, by its width."""
        converted = convert(latex, display)
        return Markup(
            converted.replace("<math", f'<math style="--width:{width:.0f}"', 1) if width > 22 else converted
        )

    return _TEMPLATES.render(
        page,
        layout,
        font=_font(),
        math=math,
        svg=lambda plot: _svg(plot, f"plot{next(plots)}"),
        anchor=lambda section: anchors[id(section)],
        panels=panels,
        symbols={inside(name_latex(name)): name for name in page.symbols if layout.is_live},
    )
