"""Sums, statistics, softmax and products of matrices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import sympy as sp

from chainrule.importing.arrays import Kind
from chainrule.importing.combining import add, compared, condition, entrywise, multiply, positions
from chainrule.importing.operators.table import OPERATORS, Call, operator
from chainrule.importing.picking import gathered
from chainrule.importing.products import contracted, matmul
from chainrule.importing.tensors import Tensor, UntranslatedError, constant


def dims_of(x: Tensor, dim: Any) -> list[int]:
    return [dim] if isinstance(dim, int) else list(dim or range(x.rank))


def _reduction(function: str) -> Callable[..., Tensor]:
    def reduce(call: Call, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        result = x.reduced(function, dims_of(x, dim))
        return result if keepdim else result.without(dims_of(x, dim))

    return reduce


for _name in ("sum", "mean", "prod", "logsumexp", "max", "min"):
    operator(_name)(_reduction(_name))
operator("amax")(_reduction("max"))
operator("amin")(_reduction("min"))
operator("any")(
    lambda call, x, *rest, **named: compared(">", OPERATORS["max"](call, condition(x), *rest, **named), 0)
)
operator("all")(
    lambda call, x, *rest, **named: compared(">", OPERATORS["min"](call, condition(x), *rest, **named), 0)
)


def _place_of(function: str) -> Callable[..., Tensor]:
    def find(call: Call, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        if dim is None:
            return find(call, x.reshaped([sp.Mul(*x.shape)]), 0).of_rank(x.rank if keepdim else 0)
        x = x.merged(dim)
        if not x.dims[dim]:
            return constant(
                x.graph,
                0,
                call.shape_of(call.result[1] if isinstance(call.result, (tuple, list)) else call.result),
            )
        (axis,), shape = x.dims[dim], x.array.shape
        text, rest = f"arg{function}({{0}}, axis = {axis})", shape[:axis] + shape[axis + 1 :]
        result = x.without_axes(
            [axis], x.graph.new(Kind.CALL, rest, [x.array], text=text, detail=(shape[axis],))
        )
        result.array.letter, result.array.is_layer = "t", True
        return result if keepdim else result.without([dim])

    return find


def _with_place(function: str) -> Callable[..., list[Tensor]]:
    """At a tie, PyTorch gives all the gradient to the entry that it names."""

    def both(call: Call, x: Tensor, dim: int, keepdim: bool = False) -> list[Tensor]:
        place = _place_of(function)(call, x, dim)
        value = gathered(x.moved(dim, -1), [place])
        return [each.unsqueezed(dim) if keepdim else each for each in (value, place)]

    return both


for _name in ("max", "min"):
    operator(f"arg{_name}")(_place_of(_name))
    operator(f"{_name}.dim")(_with_place(_name))


def variance(x: Tensor, dims: Sequence[int], correction: Any = 0) -> Tensor:
    if not any(x.dims[dim] for dim in dims):
        return entrywise("0*{0}", x)
    spread, count = x.reduced("var", dims), sp.Mul(*[x.size(dim) for dim in dims])
    return entrywise("{0}*{1}/({1} - {2})", spread, count, correction) if correction else spread


@operator("var.correction")
def _variance(
    call: Call, x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Tensor:
    result = variance(x, dims_of(x, dim), 1 if correction is None else correction)
    return result if keepdim else result.without(dims_of(x, dim))


operator("var.dim")(
    lambda call, x, dim, unbiased=True, keepdim=False: _variance(call, x, dim, +unbiased, keepdim)
)
operator("var.default")(lambda call, x, unbiased=True: _variance(call, x, None, +unbiased))


def _deviation(overload: str) -> Callable[..., Tensor]:
    return lambda *given, **named: entrywise("sqrt({0})", OPERATORS[f"var.{overload}"](*given, **named))


def _with_mean(function: str) -> Callable[..., list[Tensor]]:
    def both(
        call: Call, x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False
    ) -> list[Tensor]:
        spread = OPERATORS[f"{function}.correction"](call, x, dim, correction, keepdim)
        return [spread, OPERATORS["mean"](call, x, dim, keepdim)]

    return both


for _name in ("var", "std"):
    operator(f"{_name}_mean.correction")(_with_mean(_name))


for _name in ("correction", "dim", "default"):
    operator(f"std.{_name}")(_deviation(_name))


def _length(x: Tensor, dims: Sequence[int]) -> Tensor:
    """By the notation's norm, whose gradient at 0 is 0, as PyTorch's is."""
    own = sorted(dim % x.rank for dim in dims)
    x = x.with_dims(
        [() if dim in own else run for dim, run in enumerate(x.dims)]
        + [tuple(axis for dim in own for axis in x.dims[dim])]
    )
    x = x.merged(-1) if len(x.dims[-1]) < x.array.rank else x
    axes, shape = x.dims[-1], x.array.shape
    rest = [size for axis, size in enumerate(shape) if axis not in axes]
    text = f"norm({{0}}, axis = {axes[0]})" if rest else "norm({0})"
    return x.without_axes(axes, x.graph.new(Kind.CALL, rest, [x.array], text=text, detail=())).without([-1])


@operator("linalg_vector_norm norm.Scalar norm.ScalarOpt_dim")
def norm(call: Call, x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Tensor:
    dims, order = dims_of(x, dim), 2 if ord is None else ord
    if order == 2 and any(x.dims[each] for each in dims):
        result = _length(x, dims)
    elif order in (1, 2, inf, -inf):
        result = entrywise("abs({0})", x).reduced({inf: "max", -inf: "min"}.get(order, "sum"), dims)
    elif order == 0:
        result = compared("!=", x, 0).reduced("sum", dims)
    else:
        result = entrywise("{0}^(1/{1})", entrywise("abs({0})^{1}", x, order).reduced("sum", dims), order)
    return result if keepdim else result.without(dims)


def softmax(x: Tensor, dim: int, function: str = "softmax") -> Tensor:
    if not x.rank or not x.dims[dim]:
        return entrywise("0*{0} + 1" if function == "softmax" else "0*{0}", x)
    if x.array.kind is Kind.ENTRYWISE and not x.array.letter:
        x.array.letter = "S"
    return x.along(
        dim, lambda axis, rank: f"{function}({{0}}{'' if axis == rank - 1 else f', axis = {axis}'})"
    )


operator("softmax _softmax")(lambda call, x, dim, *_: softmax(x, dim).called("P"))
operator("log_softmax _log_softmax")(lambda call, x, dim, *_: softmax(x, dim, "log_softmax").called("S"))


@operator("cumsum")
def _running_sum(call: Call, x: Tensor, dim: int) -> Tensor:
    if x.array.number is not None:
        return multiply(x.array.number, add(positions(x, dim), 1)).expanded(x.shape)
    return x.along(dim, lambda axis, rank: f"cumsum({{0}}, axis = {axis})") if x.dims[dim] else x


@operator("cumprod")
def _running_product(call: Call, x: Tensor, dim: int) -> Tensor:
    return x.along(dim, lambda axis, rank: f"cumprod({{0}}, axis = {axis})") if x.dims[dim] else x


operator("matmul mm bmm mv dot linalg_matmul")(lambda call, a, b: matmul(a, b))
operator("outer")(lambda call, a, b: multiply(a.unsqueezed(1), b))


@operator("addmm addmv baddbmm")
def _add_product(call: Call, x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    product = multiply(alpha, matmul(a, b))
    return (add(product, multiply(beta, x)) if beta else product).called("Z")


@operator("einsum")
def _einsum(call: Call, equation: str, tensors: Sequence[Tensor], path: Any = None) -> Tensor:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    dots = [x.rank - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, tensors, strict=True)]
    digits = "0123456789"[: max(dots)]
    terms = [
        term.replace("...", digits[len(digits) - count :]) for term, count in zip(terms, dots, strict=True)
    ]
    once = sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
    kept = right.replace("...", digits) if arrow else digits + "".join(once)
    letters, factors = list(dict.fromkeys(kept + "".join(terms))), []
    for term, x in zip(terms, tensors, strict=True):
        while twice := next((letter for letter in term if term.count(letter) > 1), ""):
            x = OPERATORS["diagonal"](call, x, 0, term.index(twice), term.index(twice, term.index(twice) + 1))
            term = term.replace(twice, "", 2) + twice
        factors.append(
            x.with_dims(x.dims[term.index(letter)] if letter in term else () for letter in letters)
        )
    return contracted(factors, range(len(kept), len(letters)))


def _of_a_matrix(template: str, rank: int) -> Callable[..., Tensor]:
    def apply(call: Call, x: Tensor) -> Tensor:
        if x.rank != 2 or not all(x.dims):
            raise UntranslatedError(
                "This is covered for one matrix of several rows.", "Loop over the matrices."
            )
        call.graph.sizes.tie(*x.shape)
        return Tensor.of(
            x.graph, x.graph.new(Kind.CALL, x.shape[:rank], [x.whole()], text=template, detail=())
        )

    return apply


operator("linalg_inv inverse")(_of_a_matrix("inv({0})", 2))
operator("linalg_det det")(_of_a_matrix("det({0})", 0))
operator("logdet")(_of_a_matrix("logdet({0})", 0))
operator("trace")(lambda call, x: OPERATORS["einsum"](call, "ii", [x]))
operator("linalg_solve")(lambda call, a, b: matmul(OPERATORS["inverse"](call, a), b))
