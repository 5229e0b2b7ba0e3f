"""examples:
chainrule examples
chainrule examples neuron > mine.eq
"""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace

from chainrule.examples import bundled, example_names


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the example to print")


def run(options: Namespace) -> None:
    if options.name:
        print(bundled(options.name).read_text(encoding="utf-8"), end="")
        return
    names = example_names()
    for name in names:
        title = re.search(r"^title (.*)", bundled(name).read_text(encoding="utf-8"), re.M)
        print(f"{name:{max(map(len, names))}}  {title[1] if title else ''}")
