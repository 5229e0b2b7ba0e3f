"""Short names for arrays and sizes, from the module's own."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

from chainrule.importing.arrays import Argument, Array, Kind
from chainrule.importing.sizes import Size, Sizes
from chainrule.ir.functions import CATALOGUE, TENSOR_FUNCTIONS
from chainrule.ir.names import ACCENTS, canonical
from chainrule.read.model_file import KEYWORDS

_RESERVED = {
    *KEYWORDS,
    *CATALOGUE,
    *TENSOR_FUNCTIONS,
    *["e", "pi", "inf", "infinity", "oo", "axis", "dim", "in", "and", "or", "for", "mod", "d"],
}
_RESERVED |= {
    *[
        "where",
        "sum",
        "mean",
        "var",
        "max",
        "min",
        "stop",
        "reshape",
        "permute",
        "transpose",
        "concat",
        "pad",
        "ones",
        "zeros",
        "onehot",
        "spd",
    ]
}
_NOISE = {
    *["proj", "self", "c", "model", "transformer", "module", "net", "lifted", "tensor", "running", "fn"],
    *ACCENTS,
}
_SHORTER = {"attention": "attn", "layernorm": "ln", "embedding": "emb", "embeddings": "emb", "output": "out"}
_OF_ROLES = {"weight": "W", "bias": "b", "mean": "mu", "var": "v"}
_SPARE_SIZES = ("d", "m", "f", "k", "n", "p", "q", "r")
INDICES = "ijklpqrsuvw"


def _words(path: str) -> list[str]:
    """A number joins the word before it: ln_1 is ln1."""
    found = re.findall(r"[A-Za-z]+(?:[._]?[0-9]+)?|[0-9]+", path)
    words = [re.sub(r"[._]", "", word) for word in found]
    return [
        _SHORTER.get(word, word)
        for word in words
        if word.rstrip("0123456789") not in _NOISE or word[-1].isdigit()
    ]


class Namer:
    def __init__(self) -> None:
        self._taken = {canonical(word) for word in _RESERVED} - {"d"}

    def is_free(self, name: str) -> bool:
        return canonical(name) not in self._taken

    def first(self, wishes: Iterable[str], stem: str) -> str:
        """The first wish that is free, or the stem with a number."""
        numbered = (f"{stem}{'_' * stem[-1].isdigit()}{number}" for number in count(2))
        name = next(filter(self.is_free, chain(wishes, numbered)))
        self._taken.add(canonical(name))
        return name

    def all(self, wishes: dict[Array, list[str]]) -> dict[Array, str]:
        """Each gets its shortest name that no other wishes for."""
        wanted: dict[str, int] = defaultdict(int)
        for name in chain.from_iterable(map(set, wishes.values())):
            wanted[canonical(name)] += 1
        return {
            array: self.first(
                [*[name for name in own if wanted[canonical(name)] == 1], *own[1:2], own[0]], own[:2][-1]
            )
            for array, own in wishes.items()
        }


def _joined(letter: str, words: Sequence[str]) -> list[str]:
    """Ever longer names: W_q, W_attn_q, W_layers0_q, and so on."""
    if not words:
        return []
    tags = [[words[-1]], *[[word, words[-1]] for word in reversed(words[:-1])], list(words)]
    if numbered := re.fullmatch(r"(?:linear|fc|layers?|lin|l|dense|net)([0-9]+)", words[-1]):
        tags.insert(0, [numbered[1]])
    return [letter + ("" if tag[0].isdigit() and len(tag) == 1 else "_") + "_".join(tag) for tag in tags]


def _of_argument(array: Array) -> list[str]:
    argument: Argument = array.detail
    *outer, own = argument.path.split(".")
    words, module = _words(own), _words(".".join(outer))
    if argument.source == "input":
        words = [word for word in words if word not in ("input", "inputs")]
        return ["_".join(words)] if words and words[0][0].isalpha() else ["X"]
    if role := next((word for word in words if word in _OF_ROLES), ""):
        letter = array.letter or _OF_ROLES[role]
        words = [word for word in words if word != role]
        return _joined(letter, module + (["".join(words).removesuffix("l0")] if words else [])) or [letter]
    stem = "_".join(words)
    if not stem[:1].isalpha() or stem.startswith("tensor"):
        return _joined(
            "c" if argument.source == "constant" else "W", module + re.findall(r"^[0-9]+", stem)
        ) or ["c"]
    return [stem, *_joined(stem, module)]


def _of_equation(array: Array, is_output: bool) -> list[str]:
    letter = array.letter or ("R" if array.text == "{0} + {1}" else "U")
    if is_output:
        return [*(["Y"] if array.rank else ["L", "y"]), *_joined(letter, _words(array.path)), letter]
    return [letter, *_joined(letter, _words(array.path))]


def names_of(
    namer: Namer, arguments: Sequence[Array], equations: Sequence[Array], outputs: Sequence[Array]
) -> dict[Array, str]:
    wishes = {array: _of_argument(array) for array in arguments}
    names = {}
    for array in arguments:
        if array.detail.source == "input":
            own = wishes.pop(array)[0]
            names[array] = namer.first([own, f"{own}_in"] if own != "X" else [own], own)
    names |= namer.all(wishes)
    for array in outputs:
        own = _of_equation(array, True)
        names[array] = namer.first(own[:1], own[0]) if len(outputs) > 1 else namer.first(own, own[0])
    return names | namer.all({array: _of_equation(array, False) for array in equations if array not in names})


def _input_roles(sizes: Sizes, arguments: Sequence[Array]) -> Iterator[tuple[str, Size]]:
    for array in arguments:
        if array.detail.source != "input":
            continue
        is_real = array.detail.tensor.is_floating_point()
        letters = {1: "n", 2: "Bd" if is_real else "BT", 3: "BTd"}.get(array.rank, "BChw")
        for letter, size in zip(letters, array.shape, strict=False):
            if sizes.varies(size) == (letter in "nBThw") or letter in "dC":
                yield letter, size


def size_names(
    namer: Namer, sizes: Sizes, unknowns: Sequence[Size], arguments: Sequence[Array], avoided: Iterable[str]
) -> dict[Size, str]:
    """A size takes none of the `avoided` names, which the user chose."""
    names: dict[Size, str] = {}
    avoid = set(map(canonical, avoided))
    for letter, size in [*sizes.roles, *_input_roles(sizes, arguments)]:
        size = sizes.resolved(size)
        if size in unknowns and size not in names and canonical(letter) not in avoid:
            if namer.is_free(letter) or letter == "C":
                names[size] = namer.first([letter], letter)
    spare = [letter for letter in _SPARE_SIZES if letter not in avoid]
    return names | {unknown: namer.first(spare, "m") for unknown in unknowns if unknown not in names}


def given_names(arguments: Sequence[Array]) -> list[str]:
    return [_of_argument(array)[0] for array in arguments if array.kind is Kind.ARGUMENT]
