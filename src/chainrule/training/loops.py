"""Training loops, printed from a model's program and an update rule, in plain Python and in NumPy."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from chainrule.backends import runtime
from chainrule.backends.arrays import ArrayPrinter, Code
from chainrule.backends.identifiers import Identifiers
from chainrule.backends.module import size_names
from chainrule.training import floats
from chainrule.training.job import Job, Loop, State

_OWN_NAMES = (
    "loop theta memory updates passes batches batch rows row total totals grad part len zip int np special"
)


def python_loop(job: Job) -> Loop:
    """For a model of scalars and small batches, where a NumPy call costs more than its arithmetic."""
    function = _load(_PythonSource(job).text(), floats.FUNCTIONS)
    columns = list(job.data.arrays.values())
    fallback = cache(lambda: numpy_loop(job))

    def batches(order: Any) -> list[Any]:
        rows = np.column_stack([column[order] for column in columns]).tolist() if columns else [[]]
        return rows if job.batch == 1 else [rows[k : k + job.batch] for k in range(0, len(rows), job.batch)]

    def loop(state: State, passes: int, orders: Any) -> tuple[State, Any]:
        if orders is None:
            each = [batches(slice(None))] * passes
        elif job.batch == 1:
            each = np.stack([column[orders] for column in columns], axis=-1).tolist()
        else:
            each = [batches(order) for order in orders]
        try:
            theta, memory, updates, totals = function(
                state.theta.tolist(), state.memory.tolist(), state.updates, each
            )
        except (ArithmeticError, ValueError):  # Python raises where NumPy goes on with an infinity
            return fallback()(state, passes, orders)
        return State(np.array(theta), np.reshape(memory, state.memory.shape), updates), totals

    return loop


def numpy_loop(job: Job) -> Loop:
    def typed(name: str, array: Any) -> Any:
        return array.astype(np.intp) if job.system.variables[name].classes else array

    source = _NumpySource(job)
    text = source.text()
    scipy = "from scipy import special\n" if "special" in source.printer.helpers else ""
    function = _load(scipy + text, vars(runtime))
    columns = [np.ascontiguousarray(typed(name, array)) for name, array in job.data.arrays.items()]
    constants = [typed(name, value) for name, value in job.data.constants.items()]

    def batches(order: Any) -> Iterator[list[Any]]:
        arrays = columns if order is None else [column.take(order, axis=0) for column in columns]
        for first in range(0, job.data.count if order is None else len(order), job.batch):
            yield [array[first : first + job.batch] for array in arrays]

    def loop(state: State, passes: int, orders: Any) -> tuple[State, Any]:
        each = [list(batches(None))] * passes if orders is None else map(batches, orders)
        with np.errstate(all="ignore"):
            try:
                theta, memory, updates, totals = function(
                    state.theta.copy(), state.memory, state.updates, each, *constants
                )
            except ValueError:  # a matrix became singular
                return state, [math.nan] * passes
        return State(theta, np.reshape(memory, state.memory.shape), updates), totals

    return loop


def _load(source: str, names: Mapping[str, Any]) -> Callable[..., Any]:
    namespace = dict(names)
    exec(compile(source, "<chainrule training>", "exec"), namespace)
    function: Callable[..., Any] = namespace["loop"]
    return function


def _listed(names: Iterable[str]) -> str:
    return f"[{', '.join(names)}]"


def _indented(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines]


class _Source:
    """What both loops share. A subclass says how to set up, make one update, and hand back the state."""

    printer_type: type[ArrayPrinter]

    def __init__(self, job: Job) -> None:
        self.job, self.program = job, job.program
        self.name = Identifiers([*_OWN_NAMES.split(), *vars(runtime), *floats.FUNCTIONS])
        labels = [v.name for v in job.program.arguments if v.classes]
        self.printer = self.printer_type(job.program.shapes, self.name, labels)
        self.inputs = _listed(map(self.name, job.data.arrays))
        self.loss = self.name(job.program.value)

    def model(self) -> list[str]:
        return [f"{self.name(a.name)} = {self.printer.assignment(a)}" for a in self.program.assignments]

    def rule(self, names: Mapping[str, str], parameter: str = "") -> list[str]:
        """The update rule's lines. Its other names are each parameter's own."""
        known = {**{name: repr(value) for name, value in self.job.settings.items()}, "t": "updates", **names}
        printer = self.printer_type({}, lambda name: known.get(name) or self.name(f"{name} of {parameter}"))
        return [
            f"{printer.name(eq.name)} = {printer.emit(eq.body, ()).text}" for eq in self.job.rule.equations
        ]

    def frame(self, more: list[str], setup: list[str], batch: str, update: list[str], state: str) -> str:
        sizes = [f"{self.name(size)} = {self.job.sizes[size]}" for size in size_names(self.program)]
        one_pass = [
            "total = 0.0",
            f"for {batch} in batches:",
            *_indented(["updates += 1", *update]),
            "totals.append(total)",
        ]
        body = [*sizes, *setup, "totals = []", "for batches in passes:", *_indented(one_pass)]
        head = f"def loop({', '.join(['theta', 'memory', 'updates', 'passes', *more])}):"
        return "\n".join([head, *_indented([*body, f"return {state}, updates, totals"])])


class _PythonSource(_Source):
    printer_type = floats.FloatPrinter

    def text(self) -> str:
        job, name = self.job, self.name
        theta = _listed(map(name, job.start))
        memory = _listed(_listed(name(f"{kept} of {p}") for p in job.start) for kept in job.rule.memory)
        setup = [f"{theta} = theta", f"{memory} = memory"]
        setup += [f"{name(constant)} = {float(value)!r}" for constant, value in job.data.constants.items()]
        gradients = {p: name(job.gradient_name(p)) for p in job.start}
        if job.batch == 1:
            update = [*self.model(), f"total += {self.loss}"]
        else:
            sums = {p: name(f"sum for {p}") for p in job.start}
            adding = [f"part += {self.loss}", *[f"{sums[p]} += {gradients[p]}" for p in job.start]]
            update = [f"{name_of_sum} = 0.0" for name_of_sum in ("part", *sums.values())]
            update += [f"for {self.inputs} in batch:", *_indented([*self.model(), *adding])]
            update += ["rows = len(batch)", "total += part / rows", *[f"{s} /= rows" for s in sums.values()]]
            gradients = sums
        # A gradient may be another name for a parameter, so none is read after a parameter has moved.
        moved = {p: name(f"g of {p}") for p in job.start if gradients[p] in set(map(name, job.start))}
        update += [f"{copy} = {gradients[p]}" for p, copy in moved.items()]
        for p in job.start:
            update += self.rule({"theta": name(p), "g": moved.get(p, gradients[p])}, p)
        return self.frame([], setup, self.inputs if job.batch == 1 else "batch", update, f"{theta}, {memory}")


class _DirectPrinter(ArrayPrinter):
    """On small arrays, the wrapper that np.sum is takes longer than the sum."""

    def library(self, name: str, *arguments: str, **options: str) -> Code:
        ufunc = {"sum": "add", "max": "maximum", "min": "minimum"}.get(name)
        if ufunc is None:
            return super().library(name, *arguments, **options)
        return super().library(f"{ufunc}.reduce", *arguments, **({"axis": "None"} | options))


class _NumpySource(_Source):
    printer_type = _DirectPrinter

    def text(self) -> str:
        job, name = self.job, self.name
        memory = _listed(name(f"{kept} of ") for kept in job.rule.memory)
        setup = ["grad = np.zeros(len(theta))", f"{memory} = memory"]
        scalars, slots = [], {}
        for p, place in job.places.items():
            if shape := np.shape(job.start[p]):
                # Views: the model sees each parameter's shape, and the rule sees one vector.
                part = f"[{place.start}:{place.stop}].reshape({shape})"
                setup += [f"{name(p)} = theta{part}", f"{name(f'slot for {p}')} = grad{part}"]
                slots[p] = f"{name(f'slot for {p}')}[...]"
            else:
                scalars.append(f"{name(p)} = theta[{place.start}]")
                slots[p] = f"grad[{place.start}]"
        gradient = (
            self.row_by_row(slots) if job.data.by_row and not self.program.is_scalar else self.at_once(slots)
        )
        rule = [re.sub("^theta =", "theta[:] =", line) for line in self.rule({"theta": "theta", "g": "grad"})]
        constants = list(map(name, job.data.constants))
        return self.frame(constants, setup, "batch", [*scalars, *gradient, *rule], f"theta, {memory}")

    def at_once(self, slots: Mapping[str, str]) -> list[str]:
        job, name = self.job, self.name
        varying = set(job.data.arrays) if job.data.by_row else set()
        for assignment in self.program.assignments:
            if not varying.isdisjoint(assignment.body.names):
                varying.add(assignment.name)

        def mean(result: str) -> str:
            return f"np.add.reduce({name(result)}) / rows" if result in varying else name(result)

        lines = [f"{self.inputs} = batch"]
        if job.data.arrays:
            lines.append(f"{name(job.row_size) if job.row_size else 'rows'} = len(batch[0])")
        lines += [*self.model(), f"total += {mean(self.program.value)}"]
        return lines + [f"{slot} = {mean(job.gradient_name(p))}" for p, slot in slots.items()]

    def row_by_row(self, slots: Mapping[str, str]) -> list[str]:
        if not self.job.data.arrays:
            return self.at_once(slots)
        adding = [f"{slot} += {self.name(self.job.gradient_name(p))}" for p, slot in slots.items()]
        return [
            "grad[:] = part = 0.0",
            f"for {self.inputs} in zip(*batch):",
            *_indented([*self.model(), f"part += {self.loss}", *adding]),
            "grad /= len(batch[0])",
            "total += part / len(batch[0])",
        ]
