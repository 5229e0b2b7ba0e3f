"""The page's form, which is also its address: the jobs, and the fields that each one takes."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import parse_qs

from chainrule.document.blocks import DETAILS
from chainrule.read.settings import OPTIMIZERS

# A button's value and its label. The first goes by the input, and becomes one of DEFAULT_JOBS.
JOBS = {
    "": "Differentiate",
    "integrate": "Integrate",
    "extrema": "Extrema",
    "taylor": "Taylor",
    "eval": "Evaluate",
    "check": "Check my working",
    "train": "Train",
}
DEFAULT_JOBS = {"diff": "Differentiate", "explain": "Explain", "lesson": "Expand", "integrate": "Work out"}
FORMATS = {".html": "Web page", ".pdf": "PDF", ".tex": "LaTeX", ".md": "Markdown", ".ipynb": "Notebook"}
CODE_TARGETS = {"numpy": "NumPy", "torch": "PyTorch", "jax": "JAX"}
LESSON = "Lesson"  # as a file's name, which tells a place in it from one in a request
_DOCUMENTS = "diff explain lesson integrate extrema taylor eval train"


class Field(NamedTuple):
    label: str
    jobs: str
    hint: str = ""
    choices: tuple[str, ...] = ()  # the first is the default
    is_rare: bool = False
    kind: str = "text"  # or "switch", or "lines"


# Each has the name of the command line's option, if there is one.
FIELDS = {
    "times": Field("Order", "diff", choices=("1", "2", "3", "4")),
    "from": Field("From", "integrate", "e.g. 0"),
    "to": Field("To", "integrate", "e.g. inf"),
    "subject-to": Field("Subject to", "extrema", "e.g. x + y = 1"),
    "assume": Field("Assume", "integrate extrema", "e.g. a>0"),
    "order": Field("Order", "taylor", "2"),
    "model": Field(
        "The model that it is about, if any", "check", "Its equations, or an example's name", kind="lines"
    ),
    "optimizer": Field("Optimiser", "train", choices=("", *OPTIMIZERS)),
    "lr": Field("Rate", "explain train"),
    "epochs": Field("Epochs", "train"),
    "batch": Field("Batch", "train", "all", is_rare=True),
    "holdout": Field("Share held out", "train", "e.g. 0.2", is_rare=True),
    "seed": Field("Seed", "train", "0", is_rare=True),
    "backend": Field("Back end", "train", choices=("auto", "numpy", "numba"), is_rare=True),
    "drop-missing": Field("Leave out rows that lack a value", "train", is_rare=True, kind="switch"),
    "part": Field("By a part or entry", "diff", "e.g. sigma^2", is_rare=True),
    "of": Field("Dependent name", "diff", "e.g. y", is_rare=True),
    "given": Field("Declare", "diff eval extrema check", "e.g. X[n,d], a", is_rare=True),
    "at": Field("Other values", "diff eval taylor integrate extrema check", "e.g. a=1, b=2", is_rare=True),
    "time-limit": Field("Seconds to search", "integrate extrema", "5", is_rare=True),
    "density": Field("It is a probability density", "integrate", is_rare=True, kind="switch"),
    "support": Field("Support of a density", "integrate", "e.g. 0, inf", is_rare=True),
    "digits": Field("Decimals", _DOCUMENTS, "4", is_rare=True),
    "detail": Field(
        "Detail", _DOCUMENTS, choices=("outline", *(d for d in DETAILS if d != "outline")), is_rare=True
    ),
}


class Form:
    """Beside FIELDS: `text`, `job`, `table`, each `wrt`, and for a name x such fields as `value:x`."""

    def __init__(self, query: str) -> None:
        self._fields = parse_qs(query)
        self.text = self._fields.get("text", [""])[0]

    def __getitem__(self, name: str) -> str:
        """A field that was left out is empty."""
        return self._fields.get(name, [""])[0].strip()

    def all(self, name: str) -> list[str]:
        return self._fields.get(name, [])

    def by_name(self, prefix: str, names: list[str]) -> dict[str, str]:
        """The address also remembers names that the input no longer has, which must not count.

        In the field of x, `x = 2` means 2.
        """
        typed = {name: re.sub(rf"^{re.escape(name)}\s*=\s*", "", self[f"{prefix}:{name}"]) for name in names}
        return {name: text for name, text in typed.items() if text}

    @property
    def question(self) -> dict[str, list[str]]:
        """All that the result depends on, whatever is done with it."""
        return {key: value for key, value in self._fields.items() if key not in ("save", "worksheet")}
