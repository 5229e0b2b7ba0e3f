"""A program split into passes over the rows of its data, so that each chunk of rows is worked on alone."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count

from chainrule.backends.cse import Assignment
from chainrule.backends.program import Program
from chainrule.ir import ops
from chainrule.ir.errors import ChainruleError
from chainrule.ir.expr import ZERO, Expr, add, index, rewriter, size_named, sym, walk
from chainrule.ir.indices import Shape, in_order, number_of, shape_of, size_of
from chainrule.ir.system import Variable

CHUNK = size_named("rows of the chunk")
# For each reduction that can be split, NumPy's function that joins two parts of it.
MERGES = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum", "logsumexp": "logaddexp"}


class Passes:
    """`rows` names the size that is split. As a number, as in a mean, it still counts every row.

    A total is a reduction over the rows. One pass finds all the totals that do not wait for another.
    """

    def __init__(self, program: Program, rows: str) -> None:
        self.program, self.rows, self.name = program, size_named(rows), ""
        self.shapes = {name: self.shape(name, shape) for name, shape in program.shapes.items()}
        self.arguments = [replace(v, shape=self.shapes[v.name]) for v in program.arguments]
        self.assignments: list[Assignment] = []
        self.totals: dict[str, str] = {}  # how the chunks' parts of each are merged
        self.waits = dict.fromkeys([v.name for v in program.arguments], 0)  # the passes before each is known
        self.names = (name for number in count(1) if (name := f"total {number}") not in self.shapes)
        self.chunked = rewriter(self.rule)
        for assignment in program.assignments:
            if assignment.recurrence:
                raise ChainruleError(
                    f"{assignment.name} is a recurrence, which is not computed a chunk at a time.",
                    "Pass NumPy arrays.",
                )
            self.add(assignment)

    def refusal(self, name: str) -> ChainruleError:
        return ChainruleError(
            f"{name} mixes different rows along {self.rows.name}, or uses a row's position, "
            "so it cannot be computed a chunk at a time.",
            "Put independent rows on the first axis of the Dask arrays, or pass NumPy arrays.",
        )

    def shape(self, name: str, shape: Shape) -> Shape:
        uses = [size for size in shape if self.rows in walk(size)]
        if uses not in ([], [self.rows]):
            raise self.refusal(name)
        return tuple(CHUNK if size is self.rows else size for size in shape)

    def axis(self, name: str) -> int | None:
        """Where an array has its rows."""
        return self.shapes[name].index(CHUNK) if CHUNK in self.shapes[name] else None

    def rule(self, e: Expr) -> Expr:
        if e.op is ops.IDX:
            return index(number_of(e), *self.shape(self.name, (size_of(e),)))
        rows = [arg for arg in e.args if _is_row(arg)]
        if e.op is ops.SYM:
            self.check_subscripts(e.name, e.args)
        elif e.op in ops.BINDERS and rows:
            if e.op.value not in MERGES or len(rows) > 1 or _is_row(e.args[0]) or any(map(_is_row, e.free)):
                raise self.refusal(self.name)
            return self.total(Assignment("", tuple(in_order(e.free)), e), e.op.value)
        elif rows or sum(map(_is_row, e.free)) > 1:
            raise self.refusal(self.name)
        return e

    def check_subscripts(self, name: str, subscripts: Sequence[Expr]) -> None:
        if [size is CHUNK for size in self.shapes[name]] != list(map(_is_row, subscripts)):
            raise self.refusal(self.name)

    def total(self, assignment: Assignment, kind: str) -> Expr:
        name = next(self.names)
        self.totals[name], self.shapes[name] = kind, shape_of(assignment.indices)
        self.keep(assignment._replace(name=name))
        return sym(name, *assignment.indices)

    def keep(self, assignment: Assignment) -> None:
        waits = max((self.waits[name] for name in assignment.names), default=0)
        self.waits[assignment.name] = waits + (assignment.name in self.totals)
        self.assignments.append(assignment)

    def add(self, assignment: Assignment) -> None:
        self.name, chunked = assignment.name, self.chunked
        indices, body, own = tuple(map(chunked, assignment.indices)), chunked(assignment.body), []
        for scatter in assignment.scatters:
            over, subscripts = tuple(map(chunked, scatter.over)), tuple(map(chunked, scatter.subscripts))
            scatter = scatter._replace(over=over, subscripts=subscripts, value=chunked(scatter.value))
            self.check_subscripts(assignment.name, subscripts)
            if sum(map(_is_row, over)) > 1 or _is_row(scatter.value):
                raise self.refusal(self.name)
            if any(map(_is_row, over)) and not any(map(_is_row, indices)):
                body = add(body, self.total(Assignment("", indices, ZERO, (scatter,)), "sum"))
            else:
                own.append(scatter)
        if _is_row(body):
            raise self.refusal(self.name)
        self.keep(Assignment(assignment.name, indices, body, tuple(own)))

    @property
    def rounds(self) -> list[list[str]]:
        """The totals that each pass finds."""
        passes = sorted({self.waits[name] for name in self.totals})
        return [[name for name in self.totals if self.waits[name] == number] for number in passes]

    def part(self, wanted: Sequence[str], known: Collection[str], sizes: Mapping[str, int]) -> Program:
        """The program for some results, which takes the `known` totals as arguments."""
        needed, kept = set(wanted), []
        for assignment in reversed(self.assignments):
            if assignment.name in needed and assignment.name not in known:
                needed |= assignment.names
                kept.append(assignment)
        has_rows = any(name in self.totals or self.axis(name) is not None for name in needed - set(known))
        arguments = [v for v in self.arguments if has_rows or self.axis(v.name) is None]
        arguments += [Variable(name, shape=self.shapes[name]) for name in known]
        shapes = {name: self.shapes[name] for name in (*[v.name for v in arguments], *needed)}
        bounds = self.program.bounds if has_rows else ()
        return Program(arguments, kept[::-1], [], shapes, wanted[0], {n: n for n in wanted}, sizes, bounds)


def _is_row(e: Expr) -> bool:
    return e.op is ops.IDX and size_of(e) is CHUNK
