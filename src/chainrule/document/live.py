"""The numbers of a page that follow its sliders."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from chainrule.ir.expr import Expr, digits_leaf
from chainrule.printing.numbers import rounded_digits
from chainrule.printing.symbols import digits_latex, marked


class Scene:
    """One model's live numbers. Each comes from a slot: a name or a formula that the script evaluates."""

    def __init__(self, number: int, digits: int, write_script: Callable[[Sequence[Expr]], str]) -> None:
        self.number, self.digits, self._write_script = number, digits, write_script
        self._slots: dict[Expr, int] = {}

    def slot(self, e: Expr) -> int:
        return self._slots.setdefault(e, len(self._slots))

    def key(
        self,
        e: Expr,
        form: str = "bare",
        stage: str = "now",
        place: Sequence[int] = (),
        digits: int | None = None,
    ) -> str:
        """What live.js needs to know of one number.

        `form` is "bare", "factor" (in brackets when it needs them), "term" (with its sign) or "text".
        `stage` names one of the readers in live.js, such as "now", or "next" for after one step.
        """
        path = ",".join(map(str, (self.slot(e), *place)))
        return f"{self.number} {stage} {path} {self.digits if digits is None else digits} {form}"

    def latex(
        self,
        e: Expr,
        value: float,
        form: str = "bare",
        stage: str = "now",
        place: Sequence[int] = (),
        digits: int | None = None,
    ) -> str:
        text = digits_latex(rounded_digits(float(value), self.digits if digits is None else digits))
        if form == "factor" and (value < 0 or "^" in text):
            text = f"({text})"
        elif form == "term":
            text = f"- {text[1:]}" if value < 0 else f"+ {text}"
        return marked(self.key(e, form, stage, place, digits), text)

    def literal(self, e: Expr, value: float, form: str = "bare", stage: str = "now") -> Expr:
        return digits_leaf(self.latex(e, value, form, stage))

    def script(self) -> str:
        """A JavaScript function from the model's arguments to the value of each slot."""
        return self._write_script(list(self._slots))
