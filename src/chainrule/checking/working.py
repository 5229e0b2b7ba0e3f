"""A page of working, line by line."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace as changed

from chainrule.checking.chains import ChainLowering, Reading, lower, with_entries
from chainrule.checking.corrections import printable
from chainrule.checking.cutting import as_typed, lines_of
from chainrule.checking.environment import LOCAL, Environment
from chainrule.checking.equality import Comparer
from chainrule.checking.findings import Finding
from chainrule.checking.judging import best_reading, undefined, worst
from chainrule.checking.memory import Memory
from chainrule.checking.names import Names
from chainrule.checking.reading import Reader, Side, unreadable
from chainrule.checking.samples import NoValueError
from chainrule.checking.substitution import with_differentials
from chainrule.checking.updates import intended
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError
from chainrule.ir.expr import Expr, as_number, node, num, sym, walk
from chainrule.ir.names import parse_name
from chainrule.ir.system import Definition
from chainrule.printing.numbers import exact
from chainrule.printing.text import to_text
from chainrule.read.lines import Line
from chainrule.read.statements import Statement
from chainrule.read.vocabulary import Token
from chainrule.rewrite.deadline import within

SECONDS_TO_JUDGE, SECONDS_TO_EXPLAIN = 30, 10  # for one line


class Checker:
    def __init__(self, names: Names) -> None:
        self.names, self.reader, self.memory = names, Reader(names), Memory()
        self.findings: list[Finding] = []
        self.chain: list[Side] = []  # the first and the last side of the chain that a line may continue
        self.earlier: Finding | None = None  # on that last side, if it was not right
        self.opening: Finding | None = None  # on a line that is only a first side so far
        self.started: Line | None = None  # the line on which that chain began
        self.is_open = False  # whether the last line ended in =
        self._refresh()

    def _refresh(self) -> None:
        self.comparer = Comparer(Environment(self.names))
        self.known = len(self.names.variables)

    @property
    def env(self) -> Environment:
        return self.comparer.env

    def take(self, line: Line) -> None:
        text = line.source.text
        start = len(text) - len(text.lstrip())
        try:
            claims = self.reader.claims(line)
            if claims == [[[]]]:
                return
            start = next(tokens[0][2] for tokens in claims[0] if tokens)
            number = line.source.place(start, start).line
            found = within(SECONDS_TO_JUDGE, lambda: self._claims(claims, line, number))
            finding = found[worst(found)]
            if len(found) > 1:
                finding = changed(finding, sides=[side for one in found for side in one.sides])
        except ChainruleError as error:
            finding = Finding("unreadable", f"{error.cause} {error.remedy}".strip(), place=error.place)
        except TimeoutError:
            reason = f"This could not be judged in {SECONDS_TO_JUDGE} s. Split it into smaller steps."
            finding = Finding("unreadable", reason)
            self._refresh()
        if finding.verdict == "unreadable":
            finding.place = finding.place or line.source.place_of()
            if not text[start:].lstrip("& ").startswith(("=", "≈")) and self.started != line:
                self.chain = []
        finding.line = line.source.place(start, start).line
        finding.text = as_typed(line)
        self.findings.append(finding)

    def _claims(self, claims: list[list[list[Token]]], line: Line, number: int) -> list[Finding]:
        return [self._claim(runs, line, number) for runs in claims]

    def _claim(self, runs: list[list[Token]], line: Line, number: int) -> Finding:
        if self.is_open and runs[0]:
            runs = [[], [("=", "=", runs[0][0][2], runs[0][0][2]), *runs[0]], *runs[1:]]
        self.is_open = len(runs) > (1 if runs[0] else 2) and len(runs[-1]) == 1
        runs = runs[: -1 if self.is_open else None]
        if len(runs) > 1 and (found := self._in_differentials(runs, line, number)):
            return found
        if runs[0]:
            self.chain, self.earlier, self.opening = [], None, None
            if len(runs) > 1 and (new := self.reader.new_name(runs[0], again=runs[1][0][0] == ":=")):
                return self._definition(*new, runs, line, number)
            head = self.reader.side(self._without_arguments(runs[0]), line)
            if len(runs) == 1:
                self.chain, self.started = [head], line
                reason = "This line makes no claim. Write left side = right side, or start a comment with #."
                self.opening = Finding("unreadable", reason)
                return self.opening
            self.chain, self.started = [head], line
        elif not self.chain:
            raise line.source.error(
                *runs[1][0][2:], "There is no line for this one to continue.", "Write its left side."
            )
        sides = [self.reader.side(tokens, line) for tokens in runs[1:]]
        if runs[0] and self._is_update(self.chain[0], sides[0]):
            return self._update(sides, number)
        if runs[0] and self._takes_value(self.chain[0], sides):
            return Finding("right", f"Gives {self.chain[0].text} a value.")
        return self._judged(sides, number, shows_head=bool(runs[0]))

    def _in_differentials(self, runs: list[list[Token]], line: Line, number: int) -> Finding | None:
        """The finding on a claim such as du = 2x dx, if this is one."""
        if self.names.has_model or not (runs[0] or self.chain):
            return None
        runs, words = with_differentials(self.env, runs)
        if not words:
            return None
        self._refresh()
        if runs[0]:
            self.chain, self.earlier, self.opening = [], None, None
            self.chain, self.started = [self.reader.side(runs[0], line, words)], line
        sides = [self.reader.side(tokens, line, words) for tokens in runs[1:]]
        return self._judged(sides, number, shows_head=bool(runs[0]))

    def _without_arguments(self, tokens: list[Token]) -> list[Token]:
        """L(w, b) on the left is L."""
        kinds = [token[0] for token in tokens]
        is_call = kinds[:2] == ["name", "("] and kinds[-1] == ")" and set(kinds[2:-1]) <= {"name", ","}
        is_named = is_call and self.names.equation(self.names.vocabulary.spelling(tokens[0][1]))
        return tokens[:1] if is_named else tokens

    def _is_update(self, head: Side, side: Side) -> bool:
        """w := w - lr*dw, with any of the signs that people use for it."""
        name = head.written.name if head.written.op is ops.SYM else ""
        if name not in self.names.system.variables or self.names.equation(name):
            return False
        terms = side.written.args if side.written.op is ops.ADD else ()
        uses_gradient = (
            side.written.names & self.names.gradients.keys() or self.names.target in side.written.names
        )
        return side.sign == ":=" or bool(head.written in terms and uses_gradient)

    def _update(self, sides: list[Side], number: int) -> Finding:
        name, formula, step = self.chain[0], changed(sides[0], sign="="), None
        if self.names.variables[name.written.name].role == "param":
            step = intended(
                self.comparer, lower(self.env, self.reader.vocabulary(), [name, formula], Reading())
            )
        if step is None:
            self.chain = [sides[0]]
            finding = self._judged(sides[1:] or [formula], number, shows_head=True)
            shown = finding.sides[: len(sides)]
        else:
            text = to_text(step, self.names.taken)
            self.chain = [Side(step, text, name.source)]
            finding = self._judged([formula, *sides[1:]], number, shows_head=True)
            shown = finding.sides[1:]
            if finding.verdict != "right":
                finding.reason = f"A step of gradient descent takes {name.text} to {text}. {finding.reason}"
                finding.correction, finding.corrected = f"{name.text} := {text}", None
        if shown:
            finding.sides = [("", name.written), (":=", shown[0][1]), *shown[1:]]
        with suppress(NoValueError):
            self._remember_update(name.written.name, sides)
        finding.reason = finding.reason or f"An update of {name.text}. "
        return finding

    def _remember_update(self, name: str, sides: list[Side]) -> None:
        """A later number may be worked out from the new parameters."""
        chain = lower(self.env, self.reader.vocabulary(), sides[:1], Reading())
        value = (
            None if chain.indices else self.comparer.at_model.value(self.env.resolve(chain.terms[0].body), {})
        )
        if value is not None and math.isfinite(value):
            number, last = num(exact(float(value))), sides[-1].written
            self.memory.update(name, number, number if as_number(last) is None else last)

    def _takes_value(self, head: Side, sides: list[Side]) -> bool:
        """x = 2, for an input or a parameter that the model leaves open."""
        name, value = head.written.name, as_number(sides[0].written)
        variable = self.names.system.variables.get(name) if head.written.op is ops.SYM else None
        is_open = variable and not (variable.shape or self.names.equation(name) or name in self.names.values)
        if not is_open or value is None or len(sides) > 1:
            return False
        self.names.values[name] = value
        self._refresh()
        return True

    def _definition(
        self, name: str, parameters: tuple[str, ...] | None, runs: list[list[Token]], line: Line, number: int
    ) -> Finding:
        names, source = self.names, line.source
        body = self.reader.side(runs[1], line, parameters or ())
        is_plain = len(runs[0]) == 1 and body.sign != ":="
        if is_plain and (meant := names.near_miss(name)):
            remedy = f"Did you mean {meant}? To define a new name, write {name} := ..."
            raise source.error(*runs[0][0][2:], f"{name} is not in the model.", remedy)
        self._refuse_lookalike(name, line, runs[0][0])
        if name in names.helpers or name in names.functions:
            self.memory.forget()
        if parameters is not None:
            self._refuse_strangers(body, body.written.names.difference(parameters), name)
            names.define_function(Definition(name, parameters, body.written, source=source))
        else:
            specs = [sym(names.vocabulary.spelling(token[1])) for token in runs[0][1:] if token[0] == "name"]
            statement = Statement(sym(name, *specs), body.written, source, body.latex)
            with_entries(self.env, self.reader.vocabulary(), statement)
            assert statement.left is not None
            name, lowering = statement.left.name, ChainLowering(self.env, body)
            if name in names.variables.keys() - names.helpers.keys():  # Z_ik is an entry of the model's Z
                self.chain, self.started = [self.reader.side(runs[0], line)], line
                return self._judged(
                    [self.reader.side(run, line) for run in runs[1:]], number, shows_head=True
                )
            equation = lowering.equation_for(name, statement.left.args, statement.right)
            self._refuse_strangers(body, equation.body.names, name)
            names.define(equation)
        self._refresh()
        self.chain, self.started = [self.reader.side(runs[0], line)], line
        finding = self._judged(
            [body, *[self.reader.side(run, line) for run in runs[2:]]], number, shows_head=True
        )
        twin = next((other for other in names.system.variables if other.lower() == name.lower()), "")
        finding.reason = finding.reason or f"Defines {name}." + f" It is not the model's {twin}." * bool(twin)
        return finding

    def _refuse_lookalike(self, name: str, line: Line, token: Token) -> None:
        """A misspelt gradient must not pass as the definition of a new name."""
        rest = name.removeprefix("grad" if name.startswith("grad") else "d").lstrip("_")
        if rest == name or not rest or self.names.quantity(parse_name(name)._replace(sub="").spelled()):
            return
        base = parse_name(rest)._replace(sub="").spelled()
        if (
            parse_name(name).sub
            and self.names.quantity(base)
            and self.names.shape(self.names.quantity(base) or "")
        ):
            return
        if parse_name(rest).is_letter or self.names.vocabulary.knows(rest) or "_d" in rest:
            if self.names.has_model:
                cause = f"{name} looks like a gradient, but the model has no {rest}."
                remedy = f"It has {', '.join(list(self.names.system.variables)[:12])}."
            else:
                cause, remedy = (
                    f"{name} does not say what is differentiated.",
                    f"Write d{rest}/dx or dL/d{rest}, put a differential on each side, or give a model.",
                )
            raise line.source.error(token[2], token[3], cause, remedy)

    def _refuse_strangers(self, side: Side, used: frozenset[str], name: str) -> None:
        names = self.names
        if name in self.env.reach(*map(sym, used)):
            raise unreadable(side, f"{name} is defined through itself.", "Give the new value a new name.")
        for stranger in sorted(used - names.taken - {names.target}) if names.has_model else ():
            raise undefined(side, stranger, self.env)

    def _refuse_undefined_derivatives(self, sides: list[Side]) -> None:
        """dy/dx says that y depends on x. If nothing says how, there is nothing to judge it by."""
        names = self.names
        for side in sides:
            for part in walk(side.written):
                if (
                    part.op is ops.DIFF
                    and part.args[0].op is ops.SYM
                    and part.args[0].name != part.args[1].name
                ):
                    of, by = (self._base(arg) for arg in part.args)
                    if of not in names.variables and of != names.target:
                        raise undefined(side, of, self.env)
                    if by not in names.variables and (of == names.target or of in names.system.variables):
                        raise undefined(side, by, self.env)
                    if self.env.depends(by, of):
                        cause = f"{by} is worked out from {of}, so {of} has no derivative by it."
                        raise unreadable(side, cause, f"Write d{by}/d{of}.", part)
        head = sides[0].written
        if head.op is ops.FN and head.name not in names.functions and not any(
            part.op is ops.FN for side in sides[1:] for part in walk(side.written)
        ):  # fmt: skip
            name = head.name
            raise unreadable(sides[0], f"{name} is not defined.", f"Define it first: {name}(x) = ...")

    def _base(self, e: Expr) -> str:
        """The array that a name such as W_jk is an entry of; else the name."""
        name = parse_name(e.name)
        for sub in (name.sub, name.sub.partition(",")[0], ""):
            known = self.names.vocabulary.first.get(name._replace(sub=sub).spelled(), "")
            if known in self.names.variables and (sub == name.sub or self.names.shape(known)):
                return known
        return str(e.name)

    def _judged(self, sides: list[Side], number: int, shows_head: bool) -> Finding:
        chain, first = [*self.chain, *sides], len(self.chain)
        whole = Statement(None, node(ops.CHAIN, tuple(side.written for side in chain)), sides[0].source)
        with_entries(self.env, self.reader.vocabulary(), whole)
        if len(self.names.variables) != self.known:
            self._refresh()
        self._refuse_undefined_derivatives(chain)
        vocabulary = self.reader.vocabulary()
        judge, findings = best_reading(
            self.comparer, self.memory, vocabulary, chain, first, self.earlier, number
        )
        place = worst(findings)
        finding = changed(findings[place])
        if finding.verdict != "right":
            # The verdict stands even if its explanation cannot be completed.
            with suppress(TimeoutError, ChainruleError):
                within(SECONDS_TO_EXPLAIN, lambda: judge.explain(first + place, finding))
        elif any(
            part.name == LOCAL
            for term in judge.chain.terms
            for part in walk(term.body)
            if part.op is ops.DIFF
        ):
            finding.reason = "Right as a local derivative, with the other names in its equation held fixed."
        finding.reason = f"{finding.reason} {judge.proviso()}".strip()
        for place, found in enumerate(findings, first):
            self.memory.record(self.env, judge.chain, place, number, found.verdict in ("wrong", "follows"))
        terms = judge.chain.terms[0 if shows_head else first :]
        finding.sides = [(term.side.sign, printable(term.shown)) for term in terms]
        if any(term.misfit for term in terms):
            finding.sides = []
        if self.opening is not None:
            self.opening.verdict, self.opening.reason, self.opening.place = "right", "Starts a chain.", None
            self.opening.sides, self.opening = [("", printable(judge.chain.terms[0].shown))], None
        self.chain = [chain[0], chain[-1]]
        self.earlier = findings[-1] if findings[-1].verdict != "right" else None
        return finding


def check_working(text: str, names: Names, file: str = "") -> list[Finding]:
    checker = Checker(names)
    for line in lines_of(text, file):
        checker.take(line)
    if not checker.findings:
        raise ChainruleError(
            "The working has no line to check.", "Write one claim a line, such as dL/dw = x."
        )
    return checker.findings
