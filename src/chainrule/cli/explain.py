"""examples:
chainrule explain neuron -o neuron.html
chainrule explain neuron --at x1=3 --lr 0.5 --digits 3 -o neuron.tex
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from chainrule.cli import options as shared
from chainrule.cli import output, params


def configure(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument("--lr", type=float, help="the rate of the update (default: the model's train line)")
    parser.add_argument(
        "--wrt",
        action="append",
        metavar="NAME",
        help="a quantity to differentiate by (default: the parameters)",
    )
    shared.add_values(parser)
    params.add_params(parser)
    output.add_document(parser)


def run(options: Namespace) -> None:
    model = params.applied(shared.load_model(options.model), options)
    options.output = options.output or f"{'model' if options.model == '-' else Path(options.model).stem}.html"
    output.save(
        model.explain(shared.values_of(options), options.lr, output.digits_of(options), options.wrt), options
    )
