"""What the torch and jax modules share: `forward`, `backward`, and `value_and_grad` over the two."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from textwrap import indent

from chainrule.backends.identifiers import comment
from chainrule.backends.module import NumpyModule, open_sizes, wrapped
from chainrule.backends.program import Program
from chainrule.printing.text import shape_text

SCATTERS = ("add_at", "add_inside", "add_to_slice")  # the helpers that make a new array, and so need its type


def unpacked(names: Sequence[str], source: str) -> str:
    line = wrapped("[", list(names), f"] = {source}")
    return line if len(names) == 1 or "\n" in line else f"    {', '.join(names)} = {source}"


def _before(definitions: Sequence[str], lines: Sequence[str]) -> list[str]:
    """The lines, after those of the definitions that they use."""
    kept = list(lines)
    for definition in reversed(definitions):
        name = definition.split()[0]
        if any(
            re.search(rf"(?<![.\w]){name}\b", line.partition("  # ")[0])
            for line in "\n".join(kept).split("\n")
        ):
            kept.insert(0, definition)
    return kept


class LayerModule(NumpyModule):
    """`program` has the gradient of every real argument. `value_and_grad` returns those in `wrt`."""

    is_long = False
    library: str
    imports: Sequence[str]
    own_names = (
        *NumpyModule.own_names,
        *["forward", "backward", "layer", "saved", "value", "grads", "needs", "arguments", "like", "fault"],
        *["torch", "jax", "jnp", "math", "ctx", "Layer", "custom", "partial", "len", "isinstance"],
        *["any", "place", "one_step", "carried", "_", "upstream", "each", "forward_rule", "backward_rule"],
    )

    def __init__(self, program: Program, wrt: Sequence[str]) -> None:
        super().__init__(program)
        self.wrt = wrt
        self.upstreams = [v for v in program.arguments if v.role == "upstream"]
        self.program = replace(program, arguments=[v for v in program.arguments if v.role != "upstream"])
        self.seeds = [self.name(v.name) for v in self.upstreams] or [self.name(f"d{program.value} ")]
        self.arrays = [self.name(v.name) for v in self.program.arguments]
        self.counts = [self.name(size) for size in open_sizes(self.program)]
        read = {name for assignment in program.backward for name in assignment.names}
        read.update(program.results.values())
        self.saved = [*self.arrays, *[self.name(a.name) for a in program.forward if a.name in read]]

    def source(self) -> str:
        parts = [self.layer(), self.forward(), self.backward(), *self.wiring(), self.value_and_grad()]

        return "\n".join([*self.header(*self.imports), "\n\n\n".join([*parts, *self.helpers()])]) + "\n"

    def wiring(self) -> list[str]:
        """The definitions that hand `forward` and `backward` to the library."""
        raise NotImplementedError

    def applied(self) -> str:
        raise NotImplementedError

    def opening(self, is_forward: bool) -> list[str]:
        """The lines that a pass starts with, once it has its arrays and sizes."""
        return []

    def output(self, name: str) -> str:
        value = self.name(name)
        return self.helper("filled", value, "batch") if self.program.is_scalar else value

    def converted(self) -> list[str]:
        """Numbers, lists and arrays of any type, as the library's arrays of one type."""
        self.printer.helpers["as_arrays"] = None
        labels = [place for place, v in enumerate(self.program.arguments) if v.classes]
        options = f", whole={labels}" if labels else ""
        options += ", broadcast=True" if self.program.is_scalar else ""
        return [wrapped("arguments = as_arrays([", self.arrays, f"]{options})")]

    def layer(self) -> str:
        program = self.program
        shapes = [
            self.name(name) + (shape_text(program.shapes[name]) if program.shapes[name] else "")
            for name in program.outputs
        ]
        about = (
            f'    """{", ".join(map(self.name, program.outputs))}, for {self.library} to differentiate."""'
        )
        head = wrapped("def layer(", [*self.arrays, *self.counts], "):", "")
        remark = f"  # {comment(', '.join(shapes))}" if program.shapes[program.value] else ""
        lines = [head, about, *self.flattening(program.arguments), *self.converted()]
        if not program.leading:
            return "\n".join([*lines, f"    return {self.applied()}{remark}"])
        return "\n".join(
            [*lines, f"    value = {self.applied()}{remark}", f"    return {self.returned_value()}"]
        )

    def returned_value(self) -> str:
        outputs = self.program.outputs
        parts = [f"value[{place}]" for place in range(len(outputs))] if len(outputs) > 1 else ["value"]
        return (
            self.one_or_all(list(map(self.unflattened, parts, outputs))) if self.program.leading else "value"
        )

    def forward(self) -> str:
        head = wrapped("def forward(", [*self.counts, *self.arrays], "):", "")
        lines = [
            *self.section("", self.program.forward),
            "",
            wrapped(
                f"return {self.one_or_all(list(map(self.output, self.program.outputs)))}, [", self.saved, "]"
            ),
        ]
        return "\n".join([head, *self.argument_checks(), *_before(self.opening(True), lines)])

    def backward(self) -> str:
        seed = self.seeds[0] if len(self.seeds) == 1 else "upstream"
        head = f"def backward({', '.join([*self.counts, 'saved', seed, 'needs'])}):"
        sizes = [f"    {self.name(size)} = {code}" for size, code in self.size_sources().items()]
        returned = wrapped("return (", self.gradients(), ")" if len(self.arrays) > 1 else ",)")
        lines = _before([*sizes, *self.opening(False)], [*self.backward_lines(), "", returned])
        seeds = [unpacked(self.seeds, seed)] if len(self.seeds) > 1 else []
        return "\n".join([head, unpacked(self.saved, "saved"), *seeds, *lines])

    def backward_lines(self) -> list[str]:
        """Each under the condition that some gradient which rests on it is needed."""
        program, users = self.program, dict[str, set[int]]()
        for place, variable in enumerate(program.arguments):
            users.setdefault(program.results.get(variable.key, ""), set()).add(place)
        for assignment in reversed([*program.backward] * (1 + program.is_recurrent)):
            for name in assignment.names:
                users.setdefault(name, set()).update(users.get(assignment.name, ()))
        lines, everything = [""], sum(not variable.classes for variable in program.arguments)
        for places, group in groupby(program.backward, lambda assignment: sorted(users[assignment.name])):
            own = self.lines(list(group))
            if len(places) < everything:
                tests = " or ".join(f"needs[{place}]" for place in places)
                test = tests if len(places) < 4 else f"any(needs[place] for place in {tuple(places)})"
                own = [f"    if {test}:", *[indent(line, "    ") for line in own]]
            lines += own
        return lines

    def gradients(self) -> list[str]:
        scale, results = "" if self.upstreams else f"{self.seeds[0]} * ", self.program.results
        return [
            f"{scale}{self.name(results[v.key])} if needs[{place}] else None" if v.key in results else "None"
            for place, v in enumerate(self.program.arguments)
        ]

    def value_and_grad(self) -> str:
        counts, program = "".join(f"{count}, " for count in self.counts), self.program
        arguments = [*program.arguments, *self.upstreams]
        lines = [
            *["    " + line for line in self.renaming(arguments)],
            *self.flattening(arguments),
            *self.converted(),
        ]
        lines.append(f"    value, saved = forward({counts}*arguments)")
        seeds = [self.helper("seed_for", "value", *[self.name(v.name) for v in self.upstreams])]
        if len(self.upstreams) > 1:
            seeds = [
                self.helper("seed_for", f"value[{place}]", seed) for place, seed in enumerate(self.seeds)
            ]
        lines.append(wrapped("needs = [", [str(v.name in self.wrt) for v in program.arguments], "]"))
        lines.append(f"    grads = backward({counts}saved, {self.one_or_all(seeds)}, needs)")
        places = {v.name: (v.key, place) for place, v in enumerate(program.arguments)}
        pairs = [
            f"{places[name][0]!r}: {self.unflattened(f'grads[{places[name][1]}]', name)}" for name in self.wrt
        ]
        return "\n".join(
            [self.signature(arguments), *lines, wrapped(f"return {self.returned_value()}, {{", pairs, "}")]
        )
