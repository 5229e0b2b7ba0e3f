"""A program as a `torch.autograd.Function`."""

from __future__ import annotations

import re

from chainrule.backends.arrays import ATOM, SUM, Axes, Code, tuple_text
from chainrule.backends.idioms import IdiomPrinter
from chainrule.backends.layers.module import LayerModule
from chainrule.backends.module import helper_sources
from chainrule.ir import ops
from chainrule.ir.expr import Expr, has
from chainrule.ir.functions import function_of
from chainrule.ir.indices import shape_of, size_of

_RENAMED = {"max": "amax", "min": "amin", "mod": "remainder"}
_BUILT_IN = ("sigmoid", "softmax", "erf", "erfc", "logdet")
_OPTIONS = {"axis": "dim", "axes": "dims", "keepdims": "keepdim"}
_IN_MATH = ("sqrt", "log", "exp")

_FUNCTION = """class Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx, *arguments):
        value, saved = forward(*arguments)
        ctx.sizes = arguments[:{count}]
        ctx.save_for_backward(*saved)
        return value

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, upstream):
        grads = backward(*ctx.sizes, ctx.saved_tensors, upstream, ctx.needs_input_grad[{count}:])
        return (None,) * {count} + grads"""
_WITH_NO_SIZES = (
    ("        ctx.sizes = arguments[:0]\n", ""),
    ("*ctx.sizes, ", ""),
    ("[0:]", ""),
    ("grads = backward", "return backward"),
    ("\n        return (None,) * 0 + grads", ""),
)


def _is_number(e: Expr) -> bool:
    """Whether its code gives a number of Python's, which torch's functions do not take."""
    return not (e.names or e.free or has(e, *ops.BINDERS))


class TorchPrinter(IdiomPrinter):
    has_convolve = False

    @property
    def real(self) -> str:
        return "**like"

    def numpy(self, name: str, *arguments: str) -> Code:
        if name == "full":
            return Code(f"torch.zeros({arguments[0]}, **like) + ({arguments[1]})", SUM)
        if name == "cbrt":
            return super().helper(name, *arguments)
        if name in (self.dtype, "zeros"):
            name, arguments = name.replace(self.dtype, "as_tensor"), (*arguments, self.real)
        options = [re.sub(r"^\w+(?==[^=])", lambda m: _OPTIONS.get(m[0], m[0]), text) for text in arguments]
        options = [text for text in options if text != "optimize=True"]
        return Code(f"torch.{_RENAMED.get(name, name)}({', '.join(options)})")

    def helper(self, name: str, *arguments: str) -> Code:
        if name in _BUILT_IN:
            return self.numpy(name, *arguments)
        return super().helper(name, *arguments, *(["like"] if name.startswith("add_") else []))

    def tensor(self, e: Expr, axes: Axes) -> str:
        text = self.spread(e, axes).text
        return f"torch.as_tensor({text}, **like)" if _is_number(e) else text

    def reordered(self, code: Code, has: Axes, wanted: Axes) -> Code:
        if len(has) <= 2 or has == wanted:
            return super().reordered(code, has, wanted)
        return Code(f"{code.within(ATOM)}.permute{tuple_text([has.index(axis) for axis in wanted])}")

    def whole(self, e: Expr, axes: Axes) -> Code:
        if _is_number(e):
            return self.numpy("broadcast_to", self.tensor(e, axes), self.shape(shape_of(axes)))
        return super().whole(e, axes)

    def as_real(self, name: str) -> Code:
        return Code(f"{name}.to(**like)")

    def _const(self, e: Expr, axes: Axes) -> Code:
        return Code("math." + e.name)

    def _idx(self, e: Expr, axes: Axes) -> Code:
        where = 'device=like["device"]' if self.in_subscript else self.real
        return self.numpy("arange", self.integer(size_of(e), ()).text, where)

    def _call(self, e: Expr, axes: Axes) -> Code:
        name = function_of(e.name).numpy
        if name in _IN_MATH and _is_number(e):
            return Code(f"math.{name}({self.emit(e.args[0], ()).text})")
        if name in ("maximum", "minimum") and sum(map(_is_number, e.args)) == 1:
            array, limit = [self.spread(arg, axes).text for arg in sorted(e.args, key=_is_number)]
            return self.numpy("clamp", array, f"{'min' if name == 'maximum' else 'max'}={limit}")
        arguments = [self.tensor(arg, axes) for arg in e.args]
        return self.helper(name[1:], *arguments) if name.startswith("@") else self.numpy(name, *arguments)

    def _where(self, e: Expr, axes: Axes) -> Code:
        condition, then, otherwise = [self.spread(part, axes).text for part in e.args]
        if _is_number(e.args[0]):
            condition = f"torch.as_tensor({condition}, device=like['device'])"
        if _is_number(e.args[2]):
            then = self.tensor(e.args[1], axes)
        return self.numpy("where", condition, then, otherwise)

    def _delta(self, e: Expr, axes: Axes) -> Code:
        left, right = [self.integer(part, axes).within(SUM) for part in e.args]
        return self.numpy(self.dtype, f"{left} == {right}")


class TorchModule(LayerModule):
    library = "PyTorch"
    printer_type = TorchPrinter
    imports = ("import math", "", "import torch")
    sources = helper_sources() | helper_sources("layers/torch_runtime.py")

    @property
    def more(self) -> list[str]:  # type: ignore[override]
        return [f"needs=(True,) * {len(self.arrays)}"]

    def applied(self) -> str:
        return f"Layer.apply({', '.join([*self.counts, '*arguments'])})"

    def wiring(self) -> list[str]:
        text = _FUNCTION.format(count=len(self.counts))
        for old, new in () if self.counts else _WITH_NO_SIZES:
            text = text.replace(old, new)
        return [text]

    def opening(self, is_forward: bool) -> list[str]:
        first = min(self.program.arguments, key=lambda v: v.classes is not None)
        dtype = "torch.float64" if first.classes else f"{self.name(first.name)}.dtype"
        return [f'    like = {{"dtype": {dtype}, "device": {self.name(first.name)}.device}}']

    def finals(self) -> dict[str, int]:
        """The gradients that nothing else uses, and the place of the argument behind each."""
        program = self.program
        used = {name for assignment in program.backward for name in assignment.names}
        places = {program.results.get(v.key): place for place, v in enumerate(program.arguments)}
        return {a.name: places[a.name] for a in program.backward if a.name in places and a.name not in used}

    def backward_lines(self) -> list[str]:
        finals, lines = self.finals(), [""]
        for assignment in self.program.backward:
            guard = f"    if needs[{finals[assignment.name]}]:\n    " if assignment.name in finals else ""
            lines.append(guard + self.line(assignment).replace("\n", "\n    " if guard else "\n"))
        return lines

    def gradients(self) -> list[str]:
        found = enumerate(super().gradients())
        return [text if text == "None" else f"{text} if needs[{place}] else None" for place, text in found]
