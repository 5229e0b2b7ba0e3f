"""Options that several commands share."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from chainrule.files import decoded
from chainrule.ir.errors import ChainruleError, Source
from chainrule.read.assignments import read_values

if TYPE_CHECKING:
    from chainrule.api.model import Model


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a .eq file, - for standard input, or a bundled example"
    )


def add_wrt(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--wrt",
        action="append",
        metavar="NAME",
        help="a quantity to differentiate by (default: the parameters)",
    )


def add_values(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--at",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a number, a list such as 1,2,3 or [[1,2],[3,4]], a range such as 0..1:0.25, or an .npy file",
    )


def add_given(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--given", default="", metavar="SHAPES", help='shapes of the arrays, such as "X[n,d], w[d]"'
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def load_model(name: str) -> Model:
    from chainrule.api.model import Model

    return (
        Model.parse(decoded(sys.stdin.buffer.read(), "Standard input")) if name == "-" else Model.load(name)
    )


def values_of(options: Namespace) -> dict[str, Any]:
    """The values of every --at, by the name as it was typed."""
    return read_values(Source(text, file="--at") for text in options.at)


def print_json(result: Any) -> None:
    """JSON has no infinity, so that is written as the string "inf", and NaN as null."""

    def plain(value: Any) -> Any:
        if hasattr(value, "tolist"):
            return value.tolist()
        raise ChainruleError(f"A {type(value).__name__} cannot be written as JSON.")

    try:
        text = json.dumps(result, indent=2, ensure_ascii=False, default=plain, allow_nan=False)
    except ValueError:
        words = {"Infinity": "inf", "-Infinity": "-inf", "NaN": None}
        finite = json.loads(json.dumps(result, default=plain), parse_constant=words.get)
        text = json.dumps(finite, indent=2, ensure_ascii=False)
    print(text)


def note(words: str) -> None:
    print(f"Note: {words}", file=sys.stderr)
