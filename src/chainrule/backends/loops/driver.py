"""The Python function around the kernels: it checks the arguments, makes the arrays and calls BLAS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chainrule.backends.cse import Assignment, Scatter
from chainrule.backends.loops.kernels import compile_loop
from chainrule.backends.loops.nests import Nest, Storage, fused
from chainrule.backends.loops.statements import Flattener, Statement
from chainrule.backends.loops.threads import Kernel
from chainrule.backends.loops.writer import Writer, window_size
from chainrule.backends.module import NumpyModule, load, names_in, size_names
from chainrule.backends.program import Program
from chainrule.ir import ops
from chainrule.ir.expr import ONE, ZERO, Expr, add, mul, num, sym, walk
from chainrule.ir.indices import fresh, shape_of, size_of
from chainrule.rewrite.normal import normalize


def _likely_length(size: Expr) -> float:
    """Sizes are not known until a call. One such as m - r + 1 counts positions, and is the longer."""
    return 64 if size.op in (ops.SIZE, ops.NUM) else 256


def _work(statement: Statement) -> Expr:
    """Roughly the instructions that a statement runs."""
    cost = sum(
        20 if part.op in (ops.CALL, ops.POW) else 1 for part in walk(statement.body) if part.op is not ops.IDX
    )
    return mul(num(2 + cost), *shape_of(statement.domain))


class FusedModule(NumpyModule):
    """Its function returns the value, the results, and the results that may not be finite."""

    def __init__(self, program: Program, dtype: str = "float64") -> None:
        super().__init__(program, dtype=dtype)
        self.wanted = [*program.outputs, *program.results.values()]
        flattener = Flattener(program.shapes).add(program.assignments)
        self.shapes, statements, self.groups = flattener.shapes, flattener.statements, flattener.groups
        self.printer.shapes = self.shapes
        # x - x is NaN unless x is finite. Summing it while x is in a register spares a pass over x.
        self.probes = {}
        for statement in list(statements):
            if statement.name in self.wanted and statement.mode == "set" and statement.domain:
                probe = self.probes[statement.name] = flattener.declared(())
                gap = add(statement.target, -statement.target)
                statements.append(Statement(sym(probe), statement.domain, gap, "sum"))
        self.nest = fused(statements, _likely_length)
        self.storage = Storage(self.nest, {*self.wanted, *self.probes.values()})
        self.sizes = size_names(program)
        # BLAS's threads spin between products, so ours gain only on a much longer loop.
        self.crowding = 30 if any(s.mode == "library" and s.body.op is ops.SUM for s in statements) else 1
        self.kernels: dict[str, Kernel] = {}

    def loaded(self) -> Callable[..., Any]:
        steps = [
            self.loop(item) if isinstance(item, Nest) else self.library(item) for item in self.nest.items
        ]
        checks = self.checks()
        body = [*checks, *self.freeing(steps, {*self.wanted, *self.probes.values()}), self.returned()]
        return load(self.around(body), names=self.kernels)

    def library(self, statement: Statement) -> tuple[list[str], set[str]]:
        target, domain, body, mode = statement
        if statement.name in self.groups:
            return self.lines(self.groups[statement.name]), names_in(self.groups[statement.name])
        if any(each.name == statement.name for group in self.groups.values() for each in group):
            return [], set()
        assignment = Assignment(statement.name, domain, body)
        if mode == "sum":  # one number, added to one entry
            indices = fresh(self.shapes[statement.name])
            assignment = Assignment(statement.name, indices, ZERO, (Scatter((), target.args, body),))
        return [self.line(assignment)], {statement.name, *assignment.names}

    def loop(self, nest: Nest) -> tuple[list[str], set[str]]:
        """The lines that run one loop, and the arrays that they use."""
        assert nest.index is not None
        name, printer, storage = self.name, self.printer, self.storage
        statements = [statement for statement, _ in nest.statements()]
        read = [entry.name for s in statements for entry in s.reads if entry.name not in nest.targets]
        kinds = {array: "intp" if array in printer.labels else self.dtype for array in read}
        arguments = [f"np.asarray({name(array)}, np.{kind}, 'C')" for array, kind in kinds.items()]
        before, after, shared = [], [], {}
        for statement in filter(lambda s: storage.is_whole(s.name), statements):
            array, shape = name(statement.name), printer.shape(self.shapes[statement.name])
            is_shared = nest.index not in statement.target.args
            if is_shared:
                shared[len(kinds)] = statement.mode
            # A float32 total over many rows would lose its last digits.
            kind = kinds[statement.name] = "float64" if is_shared else self.dtype
            start = {"set": "empty(", "sum": "zeros("}.get(statement.mode, "full(") + shape
            neutral = {"max": ", -np.inf", "min": ", np.inf"}.get(statement.mode, "")
            before.append(f"{array} = np.{start}{neutral}, np.{kind})")
            after += [f"{array} = {array}.astype(np.{self.dtype})"] if kind != self.dtype else []
            arguments.append(array)
        windows = [array for array in nest.targets if array in storage.windows]
        sizes = self.sizes
        compiled = compile_loop(nest, Writer(storage, self.shapes), self.dtype, sizes, kinds, windows)
        kernel = name(f"kernel {len(self.kernels)}")
        self.kernels[kernel] = Kernel(
            compiled, self.dtype, {len(sizes) + k: mode for k, mode in shared.items()}
        )
        scratch = add(ONE, *[window_size(array, storage, self.shapes) for array in windows])
        counts = [printer.integer(e, ()).text for e in (size_of(nest.index), scratch)]
        work = printer.emit(normalize(add(*map(_work, statements)) / self.crowding), ()).text
        call = f"{kernel}({', '.join([*counts, work, *map(name, sizes), *arguments])})"
        return ["    " + line for line in (*before, call, *after)], set(kinds)

    def returned(self) -> str:
        arguments = {variable.name for variable in self.program.arguments}

        def result(name: str) -> str:
            text = self.name(name) + (".copy()" if name in arguments or name in self.groups else "")
            return self.unflattened(text, name) if self.shapes[name] else f"np.{self.dtype}({text})"

        pairs = [f"{key!r}: {result(name)}" for key, name in self.program.results.items()]
        suspects = [self.name(self.probes.get(name, name)) for name in dict.fromkeys(self.wanted)]
        value = self.one_or_all(list(map(result, self.program.outputs)))
        return f"    return {value}, {{{', '.join(pairs)}}}, [{', '.join(suspects)}]"
