"""`--params` and `--data`: saved parameters and a table, in place of a model's own."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chainrule.api.model import Model


def add_params(parser: ArgumentParser) -> None:
    parser.add_argument("--params", metavar="FILE", help="parameters that train saved")


def add_data(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="FILE", help="a table: CSV, TSV, xlsx or npz")
    parser.add_argument(
        "--columns",
        metavar="LIST",
        help='the columns of each input, by name or by place: "X = (a, b), y = c", "X = 1..4, y = 5"',
    )
    parser.add_argument(
        "--drop-missing", action="store_true", default=None, help="leave out rows that lack a value"
    )


def wrote(path: object) -> None:
    print(f"Wrote {path}", file=sys.stderr)


def applied(model: Model, options: Namespace) -> Model:
    if not options.params:
        return model
    from chainrule.api.training import with_saved_params

    return with_saved_params(model, options.params)
