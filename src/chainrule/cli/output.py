"""The options of a document, and saving one."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chainrule.document.pages import Document


def add_document(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write a document; its ending names the format"
    )
    parser.add_argument(
        "--digits", type=int, default=None, help="decimals to round to (in documents, 4 by default)"
    )


def digits_of(options: Namespace) -> int:
    return 4 if options.digits is None else int(options.digits)


def save(document: Document, options: Namespace) -> None:
    document.save(options.output)
    print(f"Wrote {options.output}", file=sys.stderr)
