"""A program as a JavaScript function over nested arrays, for a live page. live.js has its helpers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from chainrule.algebra.shapes import length
from chainrule.codegen.program import Program
from chainrule.codegen.sharing import Assignment
from chainrule.core.expr import Expr
from chainrule.core.indices import size_of
from chainrule.functions import function_of

# NumPy's names for the primitives that JavaScript's Math lacks.
_HELPERS = ("mod", "logaddexp", "sigmoid", "softplus", "erf", "erfc", "factorial", "polygamma")
_SIGNS = {"==": "===", "!=": "!==", "and": "&&", "or": "||", "add": "+", "mul": "*", "div": "/"}
_CONSTANTS = {"e": "Math.E", "pi": "Math.PI", "inf": "Infinity"}


def javascript(program: Program, sizes: Mapping[str, int]) -> str:
    """From a list of the arguments to a list of the results. Names are numbered, so none becomes code."""
    printer = _Printer(program, sizes)
    arguments = ", ".join(printer.local[v.name] for v in program.arguments)
    results = ", ".join(printer.local[name] for name in program.results.values())
    lines = [line for assignment in program.assignments for line in printer.assign(assignment)]
    return "\n  ".join([f"([{arguments}]) => {{", *lines, f"return [{results}];"]) + "\n}"


class _Printer:
    def __init__(self, program: Program, sizes: Mapping[str, int]) -> None:
        names = [*(v.name for v in program.arguments), *(a.name for a in program.assignments)]
        self.local = {name: f"v{place}" for place, name in enumerate(names)}
        self.sizes = sizes
        self.indices: dict[Expr, str] = {}

    def assign(self, assignment: Assignment) -> list[str]:
        name = self.local[assignment.name]
        lines = [f"const {name} = {self.array(self.show(assignment.body), assignment.indices)};"]
        for scatter in assignment.scatters:
            place = ", ".join(map(self.show, scatter.subscripts))
            lines.append(
                self.array(f"addAt({name}, [{place}], {self.show(scatter.value)})", scatter.over) + ";"
            )
        return lines

    def array(self, entry: str, indices: Sequence[Expr]) -> str:
        for idx in reversed(indices):
            entry = f"array({length(size_of(idx), self.sizes)}, {self.show(idx)} => {entry})"
        return entry

    def show(self, e: Expr) -> str:
        if e.op == "num":
            return repr(float(e.data)).removesuffix(".0") if e.data < 1.7e308 else "Infinity"
        if e.op == "const":
            return _CONSTANTS[e.data]
        if e.op == "size":
            return str(self.sizes[e.data])
        if e.op == "idx":
            return self.indices.setdefault(e, f"i{len(self.indices)}")
        if e.op == "bind":
            whole = self.array(self.show(e.args[0]), e.args[1:])
            return whole if e.data == "array" else f"over.{e.data}({whole}.flat(Infinity))"
        return self.operation(e, [self.show(arg) for arg in e.args])

    def operation(self, e: Expr, parts: list[str]) -> str:
        if e.op == "sym":
            return _entry(self.local[e.data], parts)
        if e.op == "entry":
            return _entry(f"whole.{e.data}({parts[0]})", parts[1:])
        if e.op == "neg":
            return f"(-{parts[0]})"
        if e.op == "pow":
            return f"Math.pow({parts[0]}, {parts[1]})"
        if e.op == "delta":
            return f"({parts[0]} === {parts[1]} ? 1 : 0)"
        if e.op == "where":
            return f"({parts[0]} ? {parts[1]} : {parts[2]})"
        if e.op == "call":
            name = function_of(e.data).numpy.removeprefix("@")
            head = name if name in _HELPERS else "Math." + name.replace("arc", "a").removesuffix("imum")
            return f"{head}({', '.join(parts)})"
        sign = e.data if e.op == "cmp" else e.op
        return "(" + f" {_SIGNS.get(sign, sign)} ".join(parts) + ")"


def _entry(array: str, subscripts: list[str]) -> str:
    return f"at({array}, [{', '.join(subscripts)}])" if subscripts else array
