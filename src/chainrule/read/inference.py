"""Shapes for arrays that nobody declared, from the ranges of their subscripts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from chainrule.algebra.lower.origins import origin_of, origins_of, uses_in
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
    origins, habit = origins_of(e, left), origin_of(e)
    uses = [use for use in uses_in(e, left) if use.axis[0].op == "sym"]
    axes = {(sym(name), place): size for name, shape in known.items() for place, size in enumerate(shape)}
    for axis, subscript, ranges in uses:
        if ranges and subscript.names == {idx.data for idx in ranges} and axis[0].data not in known:
            lasts = {
                idx: as_size(r.args[2] if r.data == "bounds" else r.args[1] - 1) for idx, r in ranges.items()
            }
            size = tidy(replace(subscript, lasts) + 1 - origins.get(axis, habit))
            if (as_number(tidy(size - axes.setdefault(axis, size))) or 0) > 0:
                axes[axis] = size
    # An index with no range of its own makes the axes that it subscripts equally long.
    plain = [(use.axis, use.subscript) for use in uses if not use.ranges and use.subscript.op == "sym"]
    while waiting := [use.axis for use in uses if use.axis not in axes]:
        lengths = {idx: axes[axis] for axis, idx in plain if axis in axes and not idx.args}
        linked = {axis: lengths[idx] for axis, idx in plain if axis not in axes and idx in lengths}
        axes |= linked or {waiting[0]: next(spare)}
    ranks = {part.data: len(part.args) for part in walk(e) if part.op == "sym" and part.args}
    return {
        name: tuple(axes[sym(name), place] for place in range(rank))
        for name, rank in ranks.items()
        if name not in known
    }
