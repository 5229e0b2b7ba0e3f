"""A program as a `torch.autograd.Function`."""

from __future__ import annotations

from chainrule.backends.arrays import ATOM, SUM, Axes, Code, tuple_text
from chainrule.backends.dialects import TORCH
from chainrule.backends.idioms import IdiomPrinter
from chainrule.backends.layers.module import SCATTERS, LayerModule
from chainrule.backends.products import operands_of
from chainrule.ir import ops
from chainrule.ir.expr import Expr, has
from chainrule.ir.functions import function_of
from chainrule.ir.indices import shape_of, size_of
from chainrule.rewrite.terms import Term

_IN_MATH = ("sqrt", "log", "exp")


def _is_number(e: Expr) -> bool:
    """Whether its code gives a number of Python's, which torch's functions do not take."""
    return not (e.names or e.free or has(e, *ops.BINDERS))


class TorchPrinter(IdiomPrinter):
    dialect, has_convolve, has_backward_slices = TORCH, False, False

    @property
    def real(self) -> str:
        return "**like"

    def library(self, name: str, *arguments: str, **options: str) -> Code:
        if name == "full":
            return Code(f"torch.zeros({arguments[0]}, **like) + ({arguments[1]})", SUM)
        if name in (self.dtype, "zeros"):
            name, arguments = "as_tensor" if name == self.dtype else name, (*arguments, self.real)
        return super().library(name, *arguments, **options)

    def helper(self, name: str, *arguments: str, **options: str) -> Code:
        return super().helper(name, *arguments, *(["like"] if name in SCATTERS else []), **options)

    def argument(self, e: Expr, axes: Axes) -> str:
        text = self.spread(e, axes).text
        return f"torch.as_tensor({text}, **like)" if _is_number(e) else text

    def reordered(self, code: Code, has: Axes, wanted: Axes) -> Code:
        if len(has) <= 2 or has == wanted:
            return super().reordered(code, has, wanted)
        return Code(f"{code.within(ATOM)}.permute{tuple_text([has.index(axis) for axis in wanted])}")

    def whole(self, e: Expr, axes: Axes) -> Code:
        if _is_number(e):
            return self.library("broadcast_to", self.argument(e, axes), self.shape(shape_of(axes)))
        return super().whole(e, axes)

    def as_real(self, name: str) -> Code:
        return Code(f"{name}.to(**like)")

    def as_whole(self, name: str) -> Code:
        return Code(f"{name}.long()")

    def operands(self, term: Term, over: Axes, has_axes: bool) -> list[Expr]:
        """Two vectors are multiplied entry by entry and summed, as autograd does it."""
        return super().operands(term, over, has_axes) if has_axes else operands_of(term)

    def _const(self, e: Expr, axes: Axes) -> Code:
        return Code("math." + e.name)

    def _idx(self, e: Expr, axes: Axes) -> Code:
        where = 'device=like["device"]' if self.in_subscript else self.real
        return self.library("arange", self.integer(size_of(e), ()).text, where)

    def _call(self, e: Expr, axes: Axes) -> Code:
        name = function_of(e.name).numpy
        if name in _IN_MATH and _is_number(e):
            return Code(f"math.{name}({self.emit(e.args[0], ()).text})")
        if name in ("maximum", "minimum") and sum(map(_is_number, e.args)) == 1:
            array, limit = [self.spread(arg, axes).text for arg in sorted(e.args, key=_is_number)]
            return self.library("clamp", array, f"{'min' if name == 'maximum' else 'max'}={limit}")
        return super()._call(e, axes)

    def chosen(self, e: Expr, axes: Axes) -> Code:
        condition, then, otherwise = [self.spread(part, axes).text for part in e.args]
        if _is_number(e.args[0]):
            condition = f"torch.as_tensor({condition}, device=like['device'])"
        if _is_number(e.args[2]):
            then = self.argument(e.args[1], axes)
        return self.library("where", condition, then, otherwise)

    def _delta(self, e: Expr, axes: Axes) -> Code:
        left, right = [self.integer(part, axes).within(SUM) for part in e.args]
        return self.library(self.dtype, f"{left} == {right}")


class TorchModule(LayerModule):
    library = "PyTorch"
    printer_type = TorchPrinter
    imports = ("import math", "", "import torch")

    def applied(self) -> str:
        return f"Layer.apply({', '.join([*self.counts, '*arguments'])})"

    def wiring(self) -> list[str]:
        count = len(self.counts)
        keep = [f"        ctx.sizes = arguments[:{count}]"] if count else []
        sizes = "*ctx.sizes, " if count else ""

        call = "backward(saved, upstream, ctx.needs_input_grad)"
        if count:
            call = f"(None,) * {count} + backward({sizes}saved, upstream, ctx.needs_input_grad[{count}:])"
        lines = [
            "class Layer(torch.autograd.Function):",
            "    @staticmethod",
            "    def forward(ctx, *arguments):",
            "        value, saved = forward(*arguments)",
            *keep,
            "        ctx.save_for_backward(*saved)",
            "        return value",
            "",
            "    @staticmethod",
            f"    def backward(ctx, {'*' * (len(self.seeds) > 1)}upstream):",
            "        saved = ctx.saved_tensors",
            "        if torch.is_grad_enabled():  # a second derivative needs to know where these came from",
            f"            saved = forward({sizes}*saved[:{len(self.arrays)}])[1]",
            f"        return {call}",
        ]
        return ["\n".join(lines)]

    def opening(self, is_forward: bool) -> list[str]:
        first = min(self.program.arguments, key=lambda v: v.classes is not None)
        dtype = "torch.float64" if first.classes else f"{self.name(first.name)}.dtype"
        return [f'    like = {{"dtype": {dtype}, "device": {self.name(first.name)}.device}}']
