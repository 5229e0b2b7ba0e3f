"""What is found out about one line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from chainrule.ir.errors import Place, listed
from chainrule.ir.expr import Expr

VERDICTS = ("right", "conditional", "follows", "unreadable", "wrong")  # from best to worst
_MOST_VALUES_SHOWN = 10


def lines_named(numbers: Sequence[int]) -> str:
    return f"line{'s' * (len(numbers) > 1)} {listed(map(str, numbers))}"


def shown(value: Any, digits: int = 5) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    return f"{value + 0.0:.{digits}g}".replace("e+", "e")


def _coordinate(value: Any) -> str:
    """In full if it is short, since 150.005 and 150.01 may lie on two sides of a corner."""
    is_short = not isinstance(value, list) and shown(value, 9) == shown(value, 14)
    return shown(value, 9 if is_short else 5)


@dataclass(frozen=True)
class Counterexample:
    """A point where two sides differ. `expected` is the true value there, and `found` the user's."""

    values: dict[str, Any]
    sizes: dict[str, int]
    entry: tuple[int, ...]
    expected: float
    found: float
    place: str = ""  # words for the point, where it has a name

    def __str__(self) -> str:
        is_small = [] not in self.values.values() and str(self.values).count(",") < 2 * _MOST_VALUES_SHOWN
        numbers = [
            f"{name} = {_coordinate(v)}"
            for name, v in self.values.items()
            if is_small or not isinstance(v, list)
        ]
        sizes = [f"{name} = {size}" for name, size in self.sizes.items()]
        point = self.place or listed([*sizes, *numbers], _MOST_VALUES_SHOWN)
        if not self.place and len(numbers) < len(self.values):
            point = f"{point}, with random entries" if point else "random entries"
        digits = next((d for d in range(5, 17) if shown(self.expected, d) != shown(self.found, d)), 17)
        what = f"entry [{','.join(map(str, self.entry))}]" if self.entry else "the value"
        words = f"{what} is {shown(self.expected, digits)}, but yours is {shown(self.found, digits)}."
        return f"At {point}, {words}" if point else words[0].upper() + words[1:]


@dataclass(frozen=True)
class Mistake:
    """A mistake that reproduces the user's line."""

    kind: str
    explanation: str


@dataclass
class Finding:
    """The verdict on one line, with its grounds."""

    verdict: str
    reason: str = ""
    line: int = 0
    text: str = ""
    link: tuple[str, str] | None = None  # the two neighbouring sides that are not equal
    counterexample: Counterexample | None = None
    correction: str = ""
    mistake: Mistake | None = None
    follows_from: tuple[int, ...] = ()
    place: Place | None = None
    # For typesetting: each side after its sign, and the two sides of the link and of the correction.
    linked: tuple[Expr, Expr] | None = field(default=None, repr=False)
    sides: list[tuple[str, Expr]] = field(default_factory=list, repr=False)
    corrected: tuple[Expr, Expr] | None = field(default=None, repr=False)

    @property
    def correction_label(self) -> str:
        return "In general" if self.verdict == "conditional" else "Right line"

    @property
    def remarks(self) -> list[str]:
        """The sentences of the message, but for the correction."""
        mistake = f"Likely mistake: {self.mistake.explanation}" if self.mistake else ""
        return list(filter(None, [self.reason, str(self.counterexample or ""), mistake]))

    @property
    def message(self) -> str:
        correction = [f"{self.correction_label}: {self.correction}"] if self.correction else []
        return " ".join([*self.remarks, *correction])

    def to_dict(self) -> dict[str, Any]:
        example = asdict(self.counterexample) if self.counterexample else None
        if example and not abs(example["found"]) < float("inf"):
            example["found"] = str(example["found"])  # JSON has no NaN
        if example and not abs(example["expected"]) < float("inf"):
            example["expected"] = str(example["expected"])
        return {
            "line": self.line,
            "text": self.text,
            "verdict": self.verdict,
            "message": self.message,
            "link": self.link and list(self.link),
            "counterexample": example,
            "correction": self.correction or None,
            "mistake": asdict(self.mistake) if self.mistake else None,
            "follows_from": list(self.follows_from),
            "place": self.place and {"line": self.place.line, "column": self.place.start + 1},
        }
