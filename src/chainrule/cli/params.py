"""`--params`: saved parameters in place of a model's own."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chainrule.api.model import Model


def add_params(parser: ArgumentParser) -> None:
    parser.add_argument("--params", metavar="FILE", help="parameters that train saved")


def applied(model: Model, options: Namespace) -> Model:
    if not options.params:
        return model
    from chainrule.api.training import with_saved_params

    return with_saved_params(model, options.params)
