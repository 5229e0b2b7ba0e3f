"""The backward pass: for each name, a sum over the equations that use it, in reverse."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from chainrule.autodiff.gradients import GradientContext, statistics_of
from chainrule.autodiff.local import Locals, is_scalar
from chainrule.autodiff.parts import with_named_parts
from chainrule.autodiff.stages import with_stages_joined
from chainrule.autodiff.working import Working
from chainrule.ir.expr import ONE, Expr, add, diff, mul, sym
from chainrule.ir.indices import fresh, renumber, total
from chainrule.ir.names import canonical, is_probability
from chainrule.ir.steps import Move, Step
from chainrule.ir.system import Equation, System, Variable
from chainrule.rewrite.driver import Recorder
from chainrule.rewrite.normal import normalize


class Backward:
    """Gradients are derived when they are first needed. Each is one more named equation."""

    @classmethod
    def of(cls, written: System) -> Backward:
        """For a model as a book would lay it out: with its parts named, and its stages joined."""
        named = with_named_parts(written)
        joined, steps = with_stages_joined(named)
        backward = cls(joined)
        backward.unjoined, backward.joins = named, steps
        return backward

    def covering(self, names: Iterable[str] | None) -> Backward:
        """Itself, unless a gradient is wanted for a stage that it passes over."""
        stages = {equation.name for step in self.joins for equation in step.given[:-1]}
        return self._by_stages if stages.intersection(names or ()) else self

    @cached_property
    def _by_stages(self) -> Backward:
        return self.twin(self.unjoined)

    def __init__(self, system: System) -> None:
        self.system = self.unjoined = system
        self.joins: list[Step] = []  # each function that was found spelled out in stages
        self.variables = dict(system.variables)  # and the gradients named so far
        self.names: dict[str, str] = {}  # the name of each gradient
        self.meanings: dict[str, tuple[str, str]] = {}  # for each gradient: of what, and by what
        self.equations: dict[str, Equation] = {}  # by the gradient's name, in the order derived
        self.locals = Locals(system)
        self.context = GradientContext(system, self.variables, self.equations)
        self._workings: dict[str, Working] = {}
        self._taken = {canonical(name) for name in system.taken}
        self.upstream: Variable | None = None  # the output's own gradient, if it is not a scalar
        if system.variables[system.output].shape:
            self.upstream = self.variables[self.name_of(system.output)]
            self.upstream.role = "upstream"

    def name_of(self, name: str) -> str:
        """dW, unless the user has a dW."""
        if name not in self.names:
            stem = "P_" + "".join(filter(str.isalnum, name[1:])) if is_probability(name) else name
            chosen = "d" + stem
            while canonical(chosen) in self._taken or chosen in ("det", "dot", "diag", "dim"):
                chosen = "grad_" + stem if chosen == "d" + stem else "g" + chosen
            self._taken.add(canonical(chosen))
            self.names[name], self.meanings[chosen] = chosen, (self.target, name)
            self.variables[chosen] = Variable(chosen, "gradient", self.system.variables[name].shape)
        return self.names[name]

    def twin(self, system: System) -> Backward:
        """For another spelling of the same model, whose gradients go by the same names."""
        twin = Backward(system)
        twin.names, twin.meanings, twin._taken = dict(self.names), dict(self.meanings), set(self._taken)
        twin.variables.update({name: self.variables[name] for name in self.meanings})
        return twin

    @cached_property
    def target(self) -> str:
        """What is differentiated: the output or, if that is an array, some loss further on."""
        if not self.system.variables[self.system.output].shape:
            return self.system.output
        return next(name for name in ("L", "J", "ell", "loss", "final_loss") if name not in self.system.taken)

    @cached_property
    def _place(self) -> dict[str, int]:
        return {equation.name: place for place, equation in enumerate(self.system.equations)}

    def on_paths_from(self, names: Iterable[str]) -> list[str]:
        """The names themselves and all that lies between them and the output, in reverse order."""
        found = dict.fromkeys(names)
        waiting = list(found)
        while waiting:
            for equation in self.system.consumers.get(waiting.pop(), ()):
                if equation.name not in found:
                    found[equation.name] = None
                    waiting.append(equation.name)
        return sorted(found, key=lambda name: -self._place.get(name, -1))

    def derive(self, names: Iterable[str]) -> list[Equation]:
        """The gradient equations for these names and for what they need, in the order to compute them."""
        order = [
            name for name in self.on_paths_from(names) if name != self.system.output or not self.upstream
        ]
        for name in order:
            if self.name_of(name) not in self.equations:
                at = fresh(self.system.variables[name].shape)
                equation = Equation(self.names[name], at, self._recorder(name, at, shown=False).line, by=name)
                self.equations[equation.name] = equation
                if name in self.system.definitions:
                    self.context.note(equation)
        return [self.equations[self.names[name]] for name in order]

    def _recorder(self, name: str, at: tuple[Expr, ...], shown: bool) -> Recorder:
        if name == self.system.output:
            return Recorder(ONE)
        users = self.system.consumers.get(name, ())
        terms, paths = [], []
        for user in users:
            if is_scalar(user) and not shown:
                terms.append(self._path(user, self.locals.scalar(user, name), ()))
            else:
                paths.append(self.locals.working(user, name, at))
                terms.append(self._path(user, paths[-1].body, paths[-1].indices[: len(user.indices)]))
        recorder = self._opening(name, at, paths, add(*terms)) if shown else Recorder(normalize(add(*terms)))
        recorder.amend(normalize(recorder.line))
        statistics = {self.name_of(statistic) for statistic in statistics_of(name, self.system)} if at else ()
        self.context.simplify(recorder, statistics)
        if paths:
            recorder.amend(renumber(recorder.line, at))
        return recorder

    def _path(self, user: Equation, local: Expr, over: tuple[Expr, ...]) -> Expr:
        if user.name == self.system.output and not self.upstream:
            return local
        return total(mul(sym(self.names[user.name], *over), local), over)

    def _opening(self, name: str, at: tuple[Expr, ...], paths: list[Working], line: Expr) -> Recorder:
        """The chain rule written out, and then the local derivatives put in."""
        users = self.system.consumers.get(name, [])
        direct = self.system.output if not self.upstream else None
        if [user.name for user in users] == [direct]:
            return Recorder(line, paths[0].write())
        terms = [
            self._path(
                user, path.body if user.name == direct else path.question, path.indices[: len(user.indices)]
            )
            for user, path in zip(users, paths, strict=True)
        ]
        note = f"{direct} also uses {name} directly; that local derivative is a term of its own."
        first = Step(
            "sum over paths",
            sym(self.names[name], *at),
            add(*terms),
            (),
            tuple(users),
            note if any(user.name == direct for user in users) else "",
        )
        recorder = Recorder(first.after, [first])
        moves = [Move("local derivatives", path.question, path.body) for path in paths]
        recorder.record("local derivatives", line, moves, users)
        return recorder

    def local(self, user: str, name: str) -> Working:
        return self.locals.working(self.system.definitions[user], name)

    def working(self, name: str) -> Working:
        if name not in self._workings:
            if self.name_of(name) not in self.equations:
                self.derive([name])
            gradient = self.names[name]
            at = fresh(self.variables[name].shape)
            equation = self.equations.get(gradient) or Equation(gradient, at, sym(gradient, *at))

            def write() -> list[Step]:
                if name == self.system.output:
                    return [] if at else [Step("identity rule", diff(sym(name), sym(name)), ONE)]
                recorder = self._recorder(name, at, shown=True)
                recorder.amend(equation.body)
                return recorder.steps

            self._workings[name] = Working(equation.left, equation.body, at, write)
        return self._workings[name]
