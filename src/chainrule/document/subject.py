"""One thing that was worked out, with all that is needed to show it, verify it and put numbers in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from chainrule.autodiff.working import Working, derivative
from chainrule.evaluation.testing import Setting
from chainrule.evaluation.verdicts import verdict_of
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError, listed
from chainrule.ir.expr import Expr, diff, has, sym, walk
from chainrule.ir.indices import Shape, shape_of
from chainrule.ir.limits import MAX_ORDER
from chainrule.ir.names import canonical, parse_name
from chainrule.ir.steps import Step
from chainrule.ir.system import NO_SOURCE, Variable
from chainrule.printing.latex import Style, to_latex
from chainrule.printing.text import to_text
from chainrule.read.formula import Formula, read_formula
from chainrule.read.subscripts import index_names

if TYPE_CHECKING:
    from chainrule.autodiff.backprop import Backward
    from chainrule.numeric.query import Query


@dataclass(eq=False)
class Subject:
    working: Working
    setting: Setting
    style: Style
    asked: Expr  # the question in written form
    wrt: Sequence[str] = ()
    formula: Formula | None = None
    through_model: Callable[[Mapping[str, Any]], Any] | None = None
    notes: list[str] = field(default_factory=list)
    _verdicts: dict[Step, str] = field(default_factory=dict)

    @property
    def plain_style(self) -> Style:
        """For LaTeX that reads back: a gradient goes by its name, such as dZ."""
        return replace(self.style, gradients={})

    @property
    def symbols(self) -> Mapping[str, Any]:
        return self.formula.symbols if self.formula else {}

    def spelled(self, name: str) -> str:
        return self.formula.vocabulary.spelling(name) if self.formula else name

    @property
    def shape(self) -> Shape:
        return shape_of(self.working.indices)

    @property
    def result(self) -> Expr:
        return self.working.result

    @property
    def question_text(self) -> str:
        return to_text(self.asked, self.style.taken)

    @property
    def question_latex(self) -> str:
        return to_latex(self.asked, self.style)

    def verdict(self, step: Step) -> str:
        if step not in self._verdicts:
            self._verdicts[step] = verdict_of(step, self.setting, self.working.indices)
        return self._verdicts[step]

    @cached_property
    def query(self) -> Query:
        from chainrule.numeric.query import Query

        if self.formula:
            return Query(self.working, self.setting.variables, self.formula.equation.source)
        body, known = self.working.body, self.setting.variables
        names = [part for part in known if part in body.names]
        return Query(replace(self.working, question=body), {name: known[name] for name in names}, NO_SOURCE)

    def at(self, values: Mapping[str, Any]) -> Any:
        """A gradient takes the model's arguments or, just as well, the names in its own formula."""
        if self.through_model and self.setting.system:
            arguments = {
                canonical(v.name)
                for v in self.setting.variables.values()
                if v.role in ("input", "param", "upstream")
            }
            own = {canonical(name) for name in self.working.body.names}
            if values.keys() <= arguments and not (own and own <= values.keys()):
                return self.through_model(values)

        return self.query.at(values)


def formula_subject(
    text: Any, wrt: Sequence[str] | None, values: Mapping[str, Any] | None = None, given: str = ""
) -> Subject:
    """A formula's derivative by each name in `wrt`; with None, by its only variable or by x."""
    if len(wrt or ()) > MAX_ORDER:
        raise ChainruleError(f"A derivative's order may be at most {MAX_ORDER}.")
    valued = {name: getattr(value, "shape", ()) for name, value in (values or {}).items() if "[" not in name}
    formula = read_formula(text, wrt or (), valued, given)
    if has(formula.equation.body, ops.INTEGRAL):
        from chainrule.calculus import without_integrals

        worked = without_integrals(
            formula.equation.body, None if wrt != [] else values, source=formula.equation.source
        )
        formula = replace(formula, equation=replace(formula.equation, body=worked, written=formula.written))
    variables = dict(formula.variables)
    by = [_variable(name, formula, variables) for name in (_evident(formula) if wrt is None else wrt)]
    left = formula.statement.left
    working = derivative(formula.equation, by, variables, is_named=left is not None and left.op is ops.SYM)
    asked = formula.written
    for variable in by:
        asked = diff(asked, sym(variable.name))
    is_partial = len(variables) > 1 or any(variable.shape for variable in by)
    style = Style(formula.taken | variables.keys(), {}, is_partial, formula.counts_from_one)
    absent = [variable.name for variable in by if variable.name not in formula.equation.body.names]
    notes = (
        [f"{listed(dict.fromkeys(absent))} does not occur in the formula, so the derivative is 0."]
        if absent
        else []
    )

    return Subject(
        working, Setting(variables), style, asked, [variable.name for variable in by], formula, notes=notes
    )


def _evident(formula: Formula) -> list[str]:
    left = formula.statement.left
    names = [name for name in formula.variables if name in formula.equation.body.names]
    if left is not None and left.op is ops.APPLY and len(left.args) == 1 and left.args[0].op is ops.SYM:
        return [left.args[0].name]
    if len(names) > 1 and "x" not in names:
        raise ChainruleError(
            f"The formula has several variables: {listed(names)}.",
            f"Say which to differentiate by: --wrt {names[0]}",
        )
    return names if len(names) == 1 else ["x"]


def _variable(name: str, formula: Formula, variables: dict[str, Variable]) -> Variable:
    spelling, parts = formula.vocabulary.spelling(name), parse_name(name)
    whole = (
        variables.get(formula.vocabulary.spelling(parts._replace(sub="").spelled())) if parts.sub else None
    )
    if spelling not in variables and whole and whole.shape:
        if parts.sub.replace(",", "").isalpha():
            return whole  # by x_k: the general entry of the gradient
        raise ChainruleError(
            f"{whole.name} is an array, so {name} is ambiguous: subscripts may count from 0 or from 1.",
            f"Differentiate by {whole.name}, and take the entry of the result.",
        )
    if spelling in formula.size_names or (spelling in variables and variables[spelling].classes):
        raise ChainruleError(
            f"{spelling} is a whole number, so there is no derivative by it.", "Choose a real variable."
        )
    if spelling not in variables:
        if sym(spelling) in index_names(formula.written):
            raise ChainruleError(
                f"{spelling} is an index here, so there is no derivative by it.", "Choose a real variable."
            )
        if spelling == formula.equation.name:
            raise ChainruleError(
                f"{spelling} is the formula's own name.", "Differentiate by a name on its right side."
            )
        for part in walk(formula.written):
            if part.op is ops.FN and parse_name(part.name).sub == canonical(spelling):
                raise ChainruleError(
                    f"{part.name} depends on {spelling}, but is not defined.",
                    f"Write it out, or make {spelling} an argument: f({spelling}, x).",
                    formula.equation.source.place_of(part),
                )
        entries = [other for other in variables if parse_name(other)._replace(sub="", sup="") == parts]
        if entries:
            raise ChainruleError(
                f"The formula has {listed(entries)}, but no {spelling} of its own.",
                f'Differentiate by one of those, or declare the vector: --given "{spelling}[n]"',
            )
    return variables.setdefault(spelling, Variable(spelling))


def model_style(backward: Backward) -> Style:
    return Style(backward.system.taken, backward.meanings)


def setting_of(backward: Backward) -> Setting:
    upstreams = {output: variable.name for output, variable in backward.upstreams.items()}
    return Setting(backward.variables, backward.system, backward.names, upstreams)


def gradient_subject(backward: Backward, name: str) -> Subject:
    def through_model(values: Mapping[str, Any]) -> Any:
        from chainrule.numeric.compiled import Compiled, gradient_program

        function = Compiled(
            gradient_program(backward, [name]), backward.system, list(backward.equations.values())
        )
        (value,) = function(**function.keyed(values))[1].values()
        return value

    working = backward.working(name)
    setting = setting_of(backward)
    asked = sym(backward.names[name])
    return Subject(working, setting, model_style(backward), asked, [name], through_model=through_model)


def given_values(subject: Subject, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values[canonical(name)] for name in subject.setting.variables if canonical(name) in values}


def differentiated(subject: Subject, wrt: list[str]) -> Subject:
    """The same formula by other names; by none, the formula itself."""
    assert subject.formula is not None
    variables, asked = subject.setting.variables, subject.formula.written
    for name in wrt:
        asked = diff(asked, sym(name))
    working = derivative(subject.formula.equation, [variables[name] for name in wrt], variables)
    return replace(subject, working=working, asked=asked, wrt=wrt, notes=[], _verdicts={})


def table_of(subjects: list[Subject], values: Mapping[str, Any]) -> tuple[list[Expr], list[Any]] | None:
    """Columns for the lists among the values and for each result; None unless they make one table."""
    import numpy as np

    lists = {name: value for name, value in given_values(subjects[0], values).items() if np.ndim(value)}
    if not lists or not subjects[0].query.is_scalar or any(value.ndim > 1 for value in lists.values()):
        return None
    columns = np.broadcast_arrays(*lists.values(), *[subject.at(values) for subject in subjects])
    return [*map(sym, lists), *[subject.asked for subject in subjects]], list(columns)
