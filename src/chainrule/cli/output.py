"""The options of a document, and saving one."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chainrule.document.pages import Document


def add_document(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the document")
    group.add_argument(
        "-o", "--output", metavar="FILE", help="write a document: .html, .tex, .pdf, .md or .ipynb"
    )
    group.add_argument(
        "--digits", type=int, default=None, help="decimals to round to (in documents, 4 by default)"
    )
    group.add_argument(
        "--detail",
        choices=("results", "outline", "steps", "everything"),
        default="outline",
        help="no working; its outline (the default); every step, without checks and code; or all of it",
    )
    group.add_argument(
        "--fragment", action="store_true", help="write only the body, to paste into a paper or a blog"
    )
    group.add_argument(
        "--templates", metavar="FOLDER", help="use your own templates where the folder has them"
    )
    group.add_argument(
        "--worksheet", action="store_true", help="blank the answers, and write them to FILE-key"
    )
    group.add_argument(
        "--static", action="store_true", help="leave the sliders and the script out of a web page"
    )


def digits_of(options: Namespace) -> int:
    return 4 if options.digits is None else int(options.digits)


def save(document: Document, options: Namespace) -> None:
    from chainrule.document.pages import key_path

    document.save(
        options.output,
        detail=options.detail,
        fragment=options.fragment,
        templates=options.templates,
        worksheet=options.worksheet,
        live=not options.static,
    )
    key = f" and {key_path(options.output)}" if options.worksheet else ""
    print(f"Wrote {options.output}{key}", file=sys.stderr, flush=True)
