"""A finished document, which saves in the format that a file's ending names."""

from __future__ import annotations

from pathlib import Path

from chainrule.core.errors import ChainruleError
from chainrule.core.saving import write_files
from chainrule.document.blocks import Page


class Document:
    def __init__(self, page: Page) -> None:
        self.page = page

    @property
    def html(self) -> str:
        from chainrule.document.render.html import render_html

        return render_html(self.page)

    @property
    def latex(self) -> str:
        from chainrule.document.render.latex import render_latex

        return render_latex(self.page)[0]

    def save(self, path: str | Path) -> None:
        path = Path(path)
        ending = path.suffix.lower()
        if ending in (".html", ".htm"):
            write_files({path: self.html.encode()})
        elif ending == ".tex":
            from chainrule.document.render.latex import render_latex

            source, figures = render_latex(self.page, path.stem)
            write_files(
                {path: source.encode(), **{path.with_name(name): data for name, data in figures.items()}}
            )
        else:
            raise ChainruleError(f"The ending of {path.name} names no format.", "End it with .html or .tex.")

    def __repr__(self) -> str:
        return f"<Document {self.page.title!r}>"
