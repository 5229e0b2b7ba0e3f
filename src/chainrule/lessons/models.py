"""A lesson's model, which grows from block to block, and the requests that ask about it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chainrule.api.model import Model
from chainrule.core.errors import ChainruleError, listed, nearest
from chainrule.core.system import Definition, Equation
from chainrule.document.blocks import Block, Cell, Paragraph, Section
from chainrule.document.model import checks, equations, scalars, tensors
from chainrule.document.model.controls import controls
from chainrule.document.model.graph import graph_section
from chainrule.document.model.page import code_section, model_blocks
from chainrule.document.model.study import MOST_SLIDERS, Study
from chainrule.lessons.requests import Request
from chainrule.numeric.values import by_name
from chainrule.read.files import read_text
from chainrule.read.lines import Line, statements
from chainrule.read.model_file import read_lines

if TYPE_CHECKING:
    from chainrule.api.training import Run
    from chainrule.lessons.desk import Desk

OPTIONS: dict[str, Sequence[str]] = {
    **dict.fromkeys(("equations", "symbols", "sliders", "forward", "update", "check", "training"), ()),
    **dict.fromkeys(("graph", "chain"), ("wrt",)),
    **dict.fromkeys(("local", "backward", "code"), ("wrt", "detail")),
    "explain": ("detail",),
}
_SETTING = re.compile(r"\s*(?:title|inputs?|param(?:eter)?s?|size|data|train)[\s:]+[^\s=:]", re.I)
_FUNCTION = re.compile(r"\s*\w+\([^=]*\)\s*=")


class Draft:
    def __init__(self, desk: Desk, values: Mapping[str, Any] | None = None) -> None:
        self.desk, self.values = desk, values or {}
        self.lines: list[Line] = []
        self.folder = Path(desk.file).parent
        self._unshown: list[Line] = []
        self._cell = ""  # the notebook's last statement of the model

    def load(self, path: Path) -> None:
        self.lines, self.folder = list(statements(read_text(path), str(path))), path.parent
        self.model  # noqa: B018

    def take(self, line: Line) -> None:
        self.lines.append(line)
        self._unshown.append(line)
        for name in ("model", "study", "run"):
            self.__dict__.pop(name, None)

    @property
    def has_equations(self) -> bool:
        return any(
            not _SETTING.match(line.source.text) and not _FUNCTION.match(line.source.text)
            for line in self.lines
        )

    @cached_property
    def model(self) -> Model:
        if not self.lines:
            raise ChainruleError(
                "There is no model yet.", "State its equations first, or load one: model neuron"
            )
        model = Model.__new__(Model)
        try:
            model._set(*read_lines(self.lines), {}, self.folder)
        except ChainruleError as error:
            more = " To start another model, write the line: model" if "twice" in error.cause else ""
            raise ChainruleError(
                error.cause, error.remedy + more, error.place or self.lines[-1].source.place_of()
            ) from None
        if model._system.data and model._system.data.path:
            self.desk.files.append(self.folder / model._system.data.path)
        return model.with_values(self.values) if self.values else model

    @cached_property
    def study(self) -> Study:
        system, values = self.model._system, dict[str, Any]()
        if system.train and system.data and any(v.value is None for v in system.arguments):
            from chainrule.api.training import explained_training

            values = explained_training(self.model, {}, self.desk.digits)[0]
        study = Study(self.model._backward, by_name(values), self.desk.digits, None)
        study.go_live(self.desk.next_scene())
        return study

    def study_by(self, wrt: Sequence[str]) -> Study:
        """At the same point and with the same sliders, but by other names."""
        if not wrt:
            return self.study
        point = {v.name: self.study.values[v.name] for v in self.study.takes if self.study.values}
        study = Study(self.model._backward, by_name(point), self.desk.digits, self.model._wrt(wrt))
        study.scene = self.study.scene
        return study

    @cached_property
    def run(self) -> Run:
        return self.model.train(progress=False)

    def stated(self) -> list[Block]:
        """The equations that have not been shown yet."""
        lines = {line.source.line for line in self._unshown if not _SETTING.match(line.source.text)}
        if not lines or not self.has_equations:
            return []
        self._unshown = []
        system, file = self.model._system, self.desk.file
        parts: list[Definition | Equation] = [*system.functions.values(), *system.equations]
        new = {part.name for part in parts if part.source.line in lines and part.source.file == file}
        return [*equations.stated(system, new), *self.cells()]

    def cells(self, *lines: str) -> list[Block]:
        """Code for a notebook, after a statement of the model if that has changed."""
        text = "\n".join(" ".join(line.source.text.split()) for line in self.lines)
        is_plain = '"""' not in text and not text.endswith("\\")
        source = "model = cr.Model.parse(" + (f'r"""\n{text}\n"""' if is_plain else repr(text)) + ")"
        if self.values:
            source += f".with_values({plain_values(self.values)})"
        is_new, self._cell = source != self._cell, source
        return [Cell(cell) for cell in ([source + "\nmodel"] if is_new else []) + list(lines)]


def plain_values(values: Mapping[str, Any]) -> str:
    """As Python."""
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in values.items()}
    return re.sub(r"(?<=[\[ -])inf(?=[,\]}])", "1e999", repr(plain))


def _body(section: Section) -> list[Block]:
    """A section without its heading and its opening words, which in a lesson are the author's."""
    return list(section.blocks[isinstance(section.blocks[0], Paragraph) :])


def _with_numbers(study: Study) -> Study:
    if not study.values:
        missing = listed(variable.name for variable in study.missing) or "its unspecified functions"
        raise ChainruleError(
            f"This needs numbers, and the model has none for {missing}.", "Give each a value: input x = 2"
        )
    return study


def _scalar(study: Study) -> Study:
    if not study.system.is_scalar:
        raise ChainruleError(
            "This is for a model of scalars.", "Ask for backward, which shows each gradient's working."
        )
    return study


def _sliders(study: Study) -> list[Block]:
    if _with_numbers(study).scene is None:
        raise ChainruleError(
            "The model is too large for sliders.",
            f"It may have {MOST_SLIDERS} numbers to move, and 30 equations.",
        )
    return controls(study, checks.rate_of(study, None) if study.system.is_loss else None)


def _backward(study: Study) -> list[Block]:
    if study.system.is_scalar:
        return _body(scalars.backward_section(study, is_alone=True))
    numbers = tensors.numbers_section(study).blocks if study.values else []
    return [*_body(tensors.gradients_section(study)), *numbers]


def _update(study: Study) -> list[Block]:
    if study.backward.upstream or not study.moving:
        raise ChainruleError("A step needs a loss to lower.", "Name one: loss L = ...")
    return list(checks.update_section(study, None).blocks)


def _held(sections: Sequence[Block], remedy: str, with_opening: bool = False) -> list[Block]:
    if not sections or not isinstance(sections[0], Section):
        raise ChainruleError("The model is too large or too tangled for this.", remedy)
    return list(sections[0].blocks) if with_opening else _body(sections[0])


def _code(study: Study) -> list[Block]:
    return [Section([], _body(code_section(study, study.wrt)), is_answer=True)]


def _check(study: Study) -> list[Block]:
    blocks = _held(checks.check_section(_with_numbers(study)), "Declare a parameter.", with_opening=True)
    return [Section([], blocks, is_answer=True)]


_ANSWERS: dict[str, Callable[[Study], list[Block]]] = {
    "equations": lambda study: list(equations.model_section(study).blocks[:-1]),
    "symbols": lambda study: [equations.symbols_table(study)],
    "sliders": _sliders,
    "graph": lambda study: _held(graph_section(study), "Ask for equations."),
    "forward": lambda study: _body(equations.forward_section(_with_numbers(study))),
    "local": lambda study: _body(scalars.local_section(_scalar(study))),
    "backward": _backward,
    "chain": lambda study: _held(scalars.chains_section(_scalar(study)), "Ask for backward."),
    "update": _update,
    "check": _check,
    "code": _code,
    "explain": lambda study: model_blocks(study, None),
}


def _training(draft: Draft, part: str) -> list[Block]:
    from chainrule.document.training import pictures, tables, update

    digits = draft.desk.digits
    parts: dict[str, Callable[[Any], Sequence[Block]]] = {
        "rule": lambda record: update.update_blocks(record, digits),
        "epochs": lambda record: tables.epoch_blocks(record, digits),
        "loss": pictures.loss_plot,
        "surface": pictures.surface_plots,
        "parameters": lambda record: tables.params_blocks(record, digits),
        "fit": pictures.fit_plots,
        "predictions": lambda record: tables.prediction_blocks(record, digits),
    }
    if not part:
        return draft.run.blocks(digits)
    if part not in parts:
        raise ChainruleError(
            f"Training has no part called {part}.", nearest(part, parts) + f"It has {listed(parts)}."
        )
    if not (blocks := list(parts[part](draft.run._record))):
        raise ChainruleError(f"This run has no {part} to show.", "Write training alone, for all that it has.")
    return blocks


def answer(request: Request, draft: Draft) -> list[Block]:
    if request.word == "training":
        is_first = "run" not in draft.__dict__
        return [
            *_training(draft, request.text),
            *draft.cells(*["run = model.train()\nrun.params"] * is_first),
        ]
    if request.text:
        raise ChainruleError(
            f"{request.word.capitalize()} takes no formula: it is about the model.",
            f"Leave out {request.text}.",
        )
    study = draft.study_by(request.all("wrt"))
    blocks = _ANSWERS[request.word](study)
    missing = {
        v.key: study.values[v.name] for v in study.system.arguments if study.values and v.value is None
    }
    code = {
        "forward": [f"model.evaluate({plain_values(missing) if missing else ''})"],
        "backward": [f"model.backprop({request.all('wrt') or ''})"],
    }
    return [*blocks, *draft.cells(*code.get(request.word, []))]
