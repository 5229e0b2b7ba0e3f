"""What a person writes in place of the general form: means, masks, slices, windows and tensordot."""

from __future__ import annotations

from typing import NamedTuple

from chainrule.backends.arrays import ATOM, ArrayPrinter, Axes, Code, axis_text, tuple_text
from chainrule.backends.cse import Assignment, Scatter, is_mask
from chainrule.backends.products import operands_of
from chainrule.ir import ops
from chainrule.ir.expr import ONE, ZERO, Expr, as_number, mul, num
from chainrule.ir.indices import Shape, shape_of, size_of
from chainrule.rewrite.forms import expand
from chainrule.rewrite.normal import same
from chainrule.rewrite.terms import Term, term_of, terms_of


class Sliding(NamedTuple):
    """The subscript step·position + offset, which covers its axis exactly. A plain index has no offset."""

    position: Expr
    step: int = 1
    offset: Expr | None = None


def _sliding(subscripts: Axes, shape: Shape) -> list[Sliding] | None:
    """For subscripts that slide a window over some axes and take the others whole."""
    found = []
    for subscript, size in zip(subscripts, shape, strict=True):
        terms = sorted(terms_of(subscript), key=_offset_last)
        indices = [term.factors[0][0] for term in terms if [power for _, power in term.factors] == [1]]
        if (
            len(indices) != len(terms)
            or len(terms) not in (1, 2)
            or any(idx.op is not ops.IDX for idx in indices)
        ):
            return None
        step = terms[0].coefficient
        width = size_of(indices[1]) if len(terms) == 2 else ONE
        if terms[-1].coefficient != 1 or step < 1 or step % 1:
            return None
        if expand(num(step) * (size_of(indices[0]) - 1) + width - size) is not ZERO:
            return None
        found.append(Sliding(indices[0], int(step), *indices[1:]))
    used = _axes_of(found)
    return found if len(set(used)) == len(used) > len(found) else None


def _offset_last(term: Term) -> tuple[bool, bool]:
    sizes = [size_of(idx).op for idx in term.built().free]
    return term.coefficient == 1, sizes in ([ops.SIZE], [ops.NUM])


def _axes_of(windows: list[Sliding]) -> Axes:
    return (*[w.position for w in windows], *[w.offset for w in windows if w.offset])


class IdiomPrinter(ArrayPrinter):
    has_windows = has_convolve = True

    def reduction(self, e: Expr) -> tuple[str, Expr] | None:
        """The name and the node of a reduction that is one call: no product, and a mean if it is one."""
        if (
            e.op is ops.DIV
            and e.args[0].op is ops.SUM
            and same(e.args[1], mul(*shape_of(e.args[0].args[1:])))
        ):
            return ("mean", e.args[0]) if self.reduction(e.args[0]) else None
        if e.op not in (ops.SUM, ops.MAX, ops.MIN):
            return None
        is_product = e.op is ops.SUM and self.is_contraction(term_of(e.args[0]), e.args[1:], bool(e.free))
        return None if is_product else (e.op.value, e)

    def _div(self, e: Expr, axes: Axes) -> Code:
        found = self.reduction(e)
        return self.reduced(*found, axes) if found else super()._div(e, axes)

    def spread(self, e: Expr, axes: Axes) -> Code:
        found = self.reduction(e) if e.free and axes[-1] not in e.free else None
        if found:
            name, (body, *over) = found[0], found[1].args
            order = self.natural_order(body, (*[axis for axis in axes if axis in e.free], *over))
            if len(order) == len(axes) and all(
                a is b or (a in over) for a, b in zip(order, axes, strict=True)
            ):
                places = axis_text([order.index(idx) for idx in over])
                return self.library(name, self.whole(body, order).text, axis=places, keepdims="True")
        return super().spread(e, axes)

    def _mul(self, e: Expr, axes: Axes) -> Code:
        """An array times a condition needs no array of ones and zeros."""
        arrays = [factor for factor in e.args if factor.names and not is_mask(factor)]
        if not arrays or not any(map(is_mask, e.args)):
            return super()._mul(e, axes)
        masks = [factor.args[0] for factor in e.args if is_mask(factor)]
        return super()._mul(mul(*[factor for factor in e.args if not is_mask(factor)], *masks), axes)

    def _pow(self, e: Expr, axes: Axes) -> Code:
        if e.args[0].op is ops.SYM and as_number(e.args[1]) == 3:  # pow is slow on negative numbers
            return self._mul(mul(e.args[0] ** 2, e.args[0]), axes)
        return super()._pow(e, axes)

    def _sym(self, e: Expr, axes: Axes) -> Code:
        if all(subscript.op in (ops.IDX, ops.SYM) for subscript in e.args) or e.name in self.labels:
            return super()._sym(e, axes)
        name, shape = self.name(e.name), self.shapes[e.name]
        if windows := self.has_windows and _sliding(e.args, shape):
            widths = self.shape(tuple(size_of(w.offset) for w in windows if w.offset))
            code = self.helper("windows", name, widths, *self.window_options(windows))
            return self.reordered(code, _axes_of(windows), axes)
        slices = [self.slice(subscript, size) for subscript, size in zip(e.args, shape, strict=True)]
        kept = tuple(idx for subscript in e.args for idx in subscript.free)
        if all(slices) and len(kept) == len(axes):
            return self.reordered(Code(f"{name}[{', '.join(slices)}]"), kept, axes)
        return super()._sym(e, axes)

    def slice(self, subscript: Expr, size: Expr) -> str:
        """For a number, or an index plus a number, that is sure to stay inside its axis."""
        if len(subscript.free) > 1 or subscript.names:
            return ""
        idx = next(iter(subscript.free), None)
        first = as_number(expand(subscript - idx if idx else subscript))
        if first is None or first < 0 or first % 1:
            return ""
        spare = as_number(expand(size - first - (size_of(idx) if idx else ONE)))
        if spare is None or spare < 0:
            return ""
        return f"{first or ''}:{-spare or ''}" if idx else str(first)

    def window_options(self, windows: list[Sliding]) -> list[str]:
        places = [place for place, window in enumerate(windows) if window.offset]
        steps = [windows[place].step for place in places]
        return [f"axes={tuple_text(places)}", *([f"steps={tuple_text(steps)}"] if set(steps) != {1} else [])]

    def scattered(self, start: Code, assignment: Assignment, scatter: Scatter) -> Code:
        windows = self.has_windows and _sliding(scatter.subscripts, shape_of(assignment.indices))
        if not windows or set(_axes_of(windows)) != set(scatter.over):
            return super().scattered(start, assignment, scatter)
        axes, term = _axes_of(windows), term_of(scatter.value)
        operands = operands_of(term)
        is_convolution = len(axes) == len(operands) == 2 and windows[0].step == term.coefficient == 1
        if self.has_convolve and is_convolution and all(len(operand.free) == 1 for operand in operands):
            code = self.library("convolve", *[self.emit(operand, axes).text for operand in operands])
        else:
            values = self.whole(scatter.value, axes).text
            code = self.helper("overlap_add", values, *self.window_options(windows))
        return code if start.text == "0" else Code(f"({start.text} + {code.text})", ATOM)

    def product_of(self, operands: list[Expr], axes: Axes, over: Axes) -> Code:
        a, b = operands[0], operands[-1]
        if len(operands) > 2 or a.free & b.free != set(over):
            return super().product_of(operands, axes, over)
        if axes and axes[0] not in a.free:
            a, b = b, a
        orders = [self.natural_order(x, tuple(idx for idx in axes + over if idx in x.free)) for x in (a, b)]
        arrays = [self.emit(x, order).text for x, order in zip((a, b), orders, strict=True)]
        places = [tuple_text([order.index(idx) for idx in over]) for order in orders]
        code = self.library("tensordot", *arrays, axes=tuple_text(places))
        return self.reordered(code, tuple(idx for order in orders for idx in order if idx not in over), axes)
