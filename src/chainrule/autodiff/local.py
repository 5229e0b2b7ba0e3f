"""Local derivatives: of one equation, by one name on its right side."""

from __future__ import annotations

from dataclasses import replace as changed

from chainrule.autodiff import finishing
from chainrule.autodiff.folding import Folder
from chainrule.autodiff.rules import Differentiator
from chainrule.autodiff.working import Finish, Working, differentiate, resolve, steps_of
from chainrule.ir import ops
from chainrule.ir.expr import Expr, diff, has, names_in_order, replace, rewriter, sym
from chainrule.ir.indices import fresh, renumber
from chainrule.ir.steps import Step
from chainrule.ir.system import Equation, System, unfold
from chainrule.rewrite.normal import normalize
from chainrule.rewrite.recorder import Recorder

_MOST_NAMES_IN_A_PATTERN = 12


def pattern_of(equation: Equation) -> tuple[Equation, list[str]]:
    """A scalar equation with its names numbered, so that equations of one shape are one object."""
    names = [equation.name, *names_in_order(equation.body)]
    body = replace(equation.body, {sym(name): sym(f"#{place}") for place, name in enumerate(names)})
    return Equation("#0", (), body), names


class Locals:
    def __init__(self, system: System) -> None:
        self.system, self.differentiator = system, Differentiator()
        self.by_pattern: dict[tuple[Expr, int], Expr] = {}
        self.patterns: dict[str, tuple[Equation, list[str]]] = {}
        self.finishers: dict[object, Finish] = {}

    def finisher(self, equation: Equation, key: object) -> Finish:
        if key not in self.finishers:
            # A loss is not folded in: det(X) says more than L.
            is_tensor_loss = (
                equation.name == self.system.output and not equation.indices and not self.system.is_scalar
            )
            folder = Folder([] if is_tensor_loss else [equation])

            def finish(recorder: Recorder) -> None:
                if self.system.is_scalar:
                    recorder.record("simplify", normalize(recorder.line))
                else:
                    finishing.collect(recorder)
                finishing.polish(recorder)
                folder.fold(recorder)
                if equation.indices:
                    finishing.take_out_factors(recorder)
                finishing.set_signs(recorder)

            self.finishers[key] = finish
        return self.finishers[key]

    def scalar(self, equation: Equation, name: str) -> Expr:
        """Each shape of equation is derived once."""
        if len(equation.body.names) > _MOST_NAMES_IN_A_PATTERN:
            finish = self.finisher(equation, equation.name)
            return differentiate(diff(equation.body, sym(name)), finish, self.differentiator)
        if equation.name not in self.patterns:
            self.patterns[equation.name] = pattern_of(equation)
        pattern, names = self.patterns[equation.name]
        key = (pattern.body, names.index(name))
        if key not in self.by_pattern:
            question = diff(pattern.body, sym(f"#{key[1]}"))
            self.by_pattern[key] = differentiate(question, self.finisher(pattern, pattern.body))
        result = self.by_pattern[key]
        return replace(result, {sym(numbered): sym(names[int(numbered[1:])]) for numbered in result.names})

    def working(self, equation: Equation, name: str, at: tuple[Expr, ...] | None = None) -> Working:
        """∂equation/∂name. `at` are the subscripts of the name; the equation's own come after them."""
        shape = self.system.variables[name].shape
        at = fresh(shape) if at is None else at
        own = fresh(equation.shape, *at)
        x, finish = sym(name, *at), self.finisher(equation, equation.name)
        question = diff(sym(equation.name, *own), x)
        if self.system.is_scalar:
            opened, result = diff(equation.body, x), self.scalar(equation, name)
        else:
            opened = diff(renumber(equation.at(own), (*at, *own)), x)
            result = renumber(differentiate(opened, finish), (*at, *own))

        def write() -> list[Step]:
            recorder = Recorder(question)
            recorder.record("definition", opened, given=[equation])
            return steps_of(recorder, finish, result)

        return Working(question, result, own + at, write, in_matrix_form=not own)


def without_derivatives(system: System) -> System:
    """Work out the derivatives that stand inside a model's equations."""
    if not any(
        equation.written is not None and has(equation.body, ops.DIFF) for equation in system.equations
    ):
        return system
    done: dict[str, Equation] = {}

    def through_names(e: Expr) -> Expr:
        """Inside a derivative, a name that depends on the variable stands for its whole formula."""
        if e.op is not ops.DIFF:
            return e
        formula, x = e.args
        depends = {x.name}
        for equation in done.values():
            depends |= {equation.name} if depends & equation.body.names else set()
        opens = {name: done[name] for name in depends - {x.name}}
        while not formula.names.isdisjoint(opens):
            formula = unfold(formula, opens.get)
        return resolve(diff(formula, x), (), system.variables).body

    for equation in system.equations:
        done[equation.name] = changed(equation, body=rewriter(through_names)(equation.body))
    return changed(system, equations=tuple(done.values()))
