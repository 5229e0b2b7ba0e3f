"""Shapes for arrays that nobody declared, from the ranges of their subscripts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from chainrule.algebra.lower import origin_of
from chainrule.algebra.normal import tidy
from chainrule.core.expr import Expr, as_number, node, replace, rewrite, sym, walk
from chainrule.core.indices import Shape
from chainrule.read.subscripts import index_names


def as_size(e: Expr) -> Expr:
    return tidy(rewrite(e, lambda part: node("size", part.data) if part.op == "sym" else part))


def ranges_in(*roots: Expr) -> list[Expr]:
    return [part for part in walk(*roots) if part.op == "range"]


def size_names_in(*roots: Expr) -> list[str]:
    """The names in the bounds of sums."""
    ranges = ranges_in(*roots)
    indices = {spec.args[0].data for spec in ranges}
    found = [part.data for spec in ranges for part in walk(*spec.args[1:]) if part.op == "sym"]
    return [name for name in dict.fromkeys(found) if name not in indices]


def free_indices(e: Expr, known: Mapping[str, object]) -> list[Expr]:
    """The subscripts that no reduction binds, in alphabetical order."""

    indices = set(index_names(e))

    def visit(part: Expr) -> set[Expr]:
        if part.op in ("sym", "pick") or part.data == "kronecker":
            subscripts = sym("", *part.args[part.op == "pick" :])
            own = {name for name in index_names(subscripts) if name.data not in known}
            return own | visit(part.args[0]) if part.op == "pick" else own
        if part.op == "cmp" and not indices.isdisjoint(part.args):
            return {
                side for side in part.args if side.op == "sym" and not side.args and side.data not in known
            }
        inside = set().union(*map(visit, part.args))
        specs = part.args[1:] if part.op in ("over", "tensor") else ()
        return inside - {spec.args[0] if spec.op == "range" else spec for spec in specs}

    return sorted(visit(e), key=lambda name: name.data)


def spare_sizes(taken: set[str]) -> Iterator[Expr]:
    names = [*"nmdKNM", *(f"n{count}" for count in range(1, 1000))]
    return (node("size", name) for name in names if name not in taken)


def infer_shapes(
    e: Expr, left: Sequence[Expr], known: Mapping[str, Shape], spare: Iterator[Expr]
) -> dict[str, Shape]:
    """The shape of each subscripted name that is not known. An axis is as long as its last subscript."""
    origin = origin_of(e)
    lasts = {
        spec.args[0]: as_size(spec.args[2] - origin if spec.data == "bounds" else spec.args[1] - 1)
        for spec in ranges_in(e, *left)
    }
    entries = [part for part in walk(e) if part.op == "sym" and part.args]
    axes = {(name, place): size for name, shape in known.items() for place, size in enumerate(shape)}
    waiting = [
        ((part.data, place), subscript) for part in entries for place, subscript in enumerate(part.args)
    ]
    while waiting:
        before = len(waiting)
        for axis, subscript in list(waiting):
            if subscript.op == "sym" and subscript not in lasts and axis in axes:
                lasts[subscript] = tidy(axes[axis] - 1)
            elif subscript.names and all(sym(name) in lasts for name in subscript.names):
                size = tidy(replace(subscript, lasts) + 1)
                if axis[0] not in known and (as_number(tidy(size - axes.setdefault(axis, size))) or 0) > 0:
                    axes[axis] = size
            else:
                continue
            waiting.remove((axis, subscript))
        if len(waiting) == before:
            axis, subscript = min(waiting, key=lambda use: (use[1].op != "sym", use[0] in axes))
            if axis not in axes:
                axes[axis] = next(spare)
            if subscript.op != "sym":
                waiting.remove((axis, subscript))
    ranks = {part.data: len(part.args) for part in entries if part.data not in known}
    return {name: tuple(axes[name, place] for place in range(rank)) for name, rank in ranks.items()}
