"""The `size`, `train` and `data` lines of a model file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from chainrule.core.errors import ChainruleError, Source, listed, nearest
from chainrule.core.system import Data
from chainrule.read.declarations import QUOTED, items, read_value
from chainrule.read.tokens import name_of
from chainrule.read.vocabulary import Vocabulary

OPTIMIZERS = ("sgd", "momentum", "adam", "lbfgs")
TRAIN_OPTIONS = ("lr", "epochs", "batch", "shuffle", "seed", "momentum", "beta1", "beta2", "eps", "holdout")
_SWITCHES = {
    "yes": True,
    "true": True,
    "on": True,
    "1": True,
    "no": False,
    "false": False,
    "off": False,
    "0": False,
}


def _assignments(source: Source, start: int, example: str) -> Iterator[tuple[str, int, int, int]]:
    """Each `name = value`: the name, where it starts, and where the value starts and ends."""
    for begin, end in items(source.text, start, len(source.text)):
        name, sign, value = source.text[begin:end].partition("=")
        first = begin + len(name) - len(name.lstrip())
        if not (sign and name.strip() and value.strip()):
            raise source.error(first, end, "This must be a name, = and a value.", f"Write, say: {example}")
        yield name.strip(), first, end - len(value.lstrip()), end


def _name(text: str, source: Source, start: int, vocabulary: Vocabulary) -> str:
    try:
        return vocabulary.spelling(name_of(text))
    except ChainruleError as error:
        raise source.error(start, start + len(text), error.cause, error.remedy) from None


def read_sizes(source: Source, start: int, vocabulary: Vocabulary, sizes: dict[str, int]) -> None:
    for text, first, begin, end in _assignments(source, start, "size h = 16"):
        name, value = _name(text, source, first, vocabulary), read_value(source, begin, end)
        if name in sizes:
            raise source.error(first, end, f"The size {name} is set twice.", "Keep one.")
        if isinstance(value, list) or not 1 <= value < 2**31 or value != int(value):
            raise source.error(
                begin, end, "A size is a whole number of at least 1.", "Write, say: size h = 16"
            )
        sizes[name] = int(value)
        vocabulary.declare([name])


def read_train(source: Source, start: int) -> dict[str, Any]:
    word = re.compile(r"([\w-]++)(?!\s*=)\s*[,:]?").match(source.text, start)
    optimizer = word[1].lower().replace("-", "") if word else "sgd"
    if word and optimizer not in OPTIMIZERS:
        remedy = nearest(optimizer, OPTIMIZERS) + f"There are {listed(OPTIMIZERS)}."
        raise source.error(*word.span(1), f"{word[1]} is not an optimiser.", remedy)
    options: dict[str, Any] = {"optimizer": optimizer}
    for name, first, begin, end in _assignments(
        source, word.end() if word else start, "train sgd lr = 0.1, epochs = 100"
    ):
        option, text = name.lower(), source.text[begin:end].strip().lower()
        if option not in TRAIN_OPTIONS or option in options:
            remedy = (
                nearest(option, TRAIN_OPTIONS)
                + f"Give each of these at most once: {listed(TRAIN_OPTIONS, 20)}."
            )
            raise source.error(first, first + len(name), f"{name} is not an option here.", remedy)
        if option == "shuffle":
            if text not in _SWITCHES:
                raise source.error(begin, end, "shuffle is yes or no.", "Write shuffle = no.")
            options[option] = _SWITCHES[text]
        elif (option, text) != ("batch", "all"):
            options[option] = _option(option, read_value(source, begin, end), source, begin, end)
    return options


def _option(option: str, value: Any, source: Source, begin: int, end: int) -> float:
    is_count = option in ("epochs", "batch", "seed")
    least = 1 if option in ("epochs", "batch") else 0
    if isinstance(value, list) or not least <= value < 2**63 or (is_count and value != int(value)):
        kind = "a whole number" if is_count else "a number"
        raise source.error(begin, end, f"{option} must be {kind} of at least {least}.", "Correct its value.")
    return int(value) if is_count else float(value)


def read_data(source: Source, start: int, vocabulary: Vocabulary, earlier: Data | None) -> Data:
    file = re.compile(rf"({QUOTED}|[^\s=:,]+\.[A-Za-z]+(?=\s*(?::|$)))\s*:?").match(source.text, start)
    if earlier and (file or earlier.path):
        raise source.error(
            0, start - 1, "The model already has its data.", "Keep one file, or only inline lists."
        )
    pairs = _assignments(source, file.end() if file else start, 'data "rows.csv": X = (a, b), y = c')
    if file is None:
        inline = {
            _name(text, source, first, vocabulary): read_value(source, a, b) for text, first, a, b in pairs
        }
        return Data(inline={**(earlier.inline if earlier else {}), **inline}, source=source)
    columns = {}
    for text, first, begin, end in pairs:
        end = begin + len(source.text[begin:end].rstrip())
        listing = source.text[begin] in "([" and source.text[end - 1] in ")]"
        parts = items(source.text, begin + 1, end - 1) if listing else [(begin, end)]
        columns[_name(text, source, first, vocabulary)] = tuple(_unquoted(source.text[a:b]) for a, b in parts)
    return Data(_unquoted(file[1]), columns, source=source)


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(QUOTED, text) else text
