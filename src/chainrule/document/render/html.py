"""One HTML file, with MathML and its font inside."""

from __future__ import annotations

import base64
import re
from functools import cache, lru_cache
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from chainrule.core.names import ACCENTS, GREEK, parse_name
from chainrule.document.blocks import Page, Plot, Rich
from chainrule.document.figures import INK, image
from chainrule.document.render.folder import TEMPLATES


@cache
def _converter() -> Any:
    from math_core import LatexToMathML

    return LatexToMathML()


@lru_cache(maxsize=20_000)
def mathml(latex: str, display: bool = False) -> Markup:
    """Always inline, so that pieces can wrap; `display` sets fractions and sums at full size."""
    converted = _converter().convert_with_local_state(latex, displaystyle=display)
    return Markup(converted.replace('<math display="block"', '<math displaystyle="true"', 1))


def _highlighted(source: str) -> Markup:
    from pygments import highlight
    from pygments.formatters.html import HtmlFormatter
    from pygments.lexers.python import PythonLexer

    marked = highlight(source, PythonLexer(), HtmlFormatter(nowrap=True))
    return Markup(re.sub(r'<span class="(?:n|p|o|w)">([^<]*)</span>', r"\1", marked).rstrip())


def _svg(plot: Plot, number: int) -> Markup:
    text = image(plot, "svg").decode()
    text = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", text[text.index("<svg") :], flags=re.S)
    text = re.sub(r'(id="|url\(#|href="#)', rf"\1plot{number}-", text).replace(INK, "currentColor")
    text = re.sub(r"""font-family: [^;"]*""", "font-family: inherit", text)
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


def plain(parts: Rich) -> str:
    return "".join(part if isinstance(part, str) else getattr(part, "text", "") for part in parts)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES / "html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        mathml=mathml,
        highlighted=_highlighted,
        svg=_svg,
        label=_label,
        kind=lambda block: type(block).__name__.lower(),
        anchor=lambda title: re.sub(r"\W+", "-", plain(title).lower()).strip("-"),
    )
    environment.globals["font"] = base64.b64encode((TEMPLATES / "fonts" / "math.woff2").read_bytes()).decode()
    return environment


def render_html(page: Page) -> str:
    return _environment().get_template("page.html.j2").render(page=page, plots=[])
