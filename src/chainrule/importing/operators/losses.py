"""The usual losses."""

from __future__ import annotations

from typing import Any

import sympy as sp

from chainrule.importing.arrays import Array, Kind
from chainrule.importing.combining import add, compared, divide, entrywise, multiply, positions, where
from chainrule.importing.operators.reductions import softmax
from chainrule.importing.operators.table import Call, operator
from chainrule.importing.picking import gathered, is_subscript, taken
from chainrule.importing.tensors import Tensor

NONE, MEAN, SUM = range(3)  # PyTorch's numbers for its reductions


def _total(x: Tensor, reduction: int) -> Tensor:
    if reduction == NONE:
        return x
    return x.reduced("mean" if reduction == MEAN else "sum", range(x.rank)).without(range(x.rank))


def _minus(x: Tensor) -> Tensor:
    return entrywise("-{0}", x).called("L")


def _weighted(weight: Tensor | None, x: Tensor) -> Tensor:
    return x if weight is None else multiply(weight, x)


def _of_each(template: str, reduction: int, *operands: Any) -> Tensor:
    return _total(entrywise(template, *operands), reduction).called("L")


operator("mse_loss")(lambda call, x, y, reduction=MEAN: _of_each("({0} - {1})^2", reduction, x, y))
operator("l1_loss")(lambda call, x, y, reduction=MEAN: _of_each("abs({0} - {1})", reduction, x, y))
operator("soft_margin_loss")(
    lambda call, x, y, reduction=MEAN: _of_each("softplus(-{1}*{0})", reduction, x, y)
)


@operator("huber_loss")
def _huber(call: Call, x: Tensor, y: Tensor, reduction: int = MEAN, delta: float = 1) -> Tensor:
    gap = entrywise("{0} - {1}", x, y).called("R")
    return _of_each("where(abs({0}) < {1}, {0}^2/2, {1}*(abs({0}) - {1}/2))", reduction, gap, delta)


@operator("smooth_l1_loss")
def _smooth_l1(call: Call, x: Tensor, y: Tensor, reduction: int = MEAN, beta: float = 1) -> Tensor:
    if not beta:
        return _of_each("abs({0} - {1})", reduction, x, y)
    return divide(_huber(call, x, y, reduction, beta), beta)


@operator("binary_cross_entropy")
def _binary(call: Call, p: Tensor, y: Tensor, weight: Any = None, reduction: int = MEAN) -> Tensor:
    return _minus(
        _total(_weighted(weight, entrywise("{1}*log({0}) + (1 - {1})*log(1 - {0})", p, y)), reduction)
    )


@operator("binary_cross_entropy_with_logits")
def _binary_of_logits(
    call: Call, x: Tensor, y: Tensor, weight: Any = None, positive: Any = None, reduction: int = MEAN
) -> Tensor:
    p = entrywise("sigmoid({0})", x).called("P")
    each = entrywise("{2}*log({0}) + (1 - {1})*log(1 - {0})", p, y, _weighted(positive, y))
    return _minus(_total(_weighted(weight, each), reduction))


@operator("kl_div")
def _divergence(call: Call, x: Tensor, y: Tensor, reduction: int = MEAN, log_target: bool = False) -> Tensor:
    template = "exp({1})*({1} - {0})" if log_target else "where({1} > 0, {1}*(log({1}) - {0}), 0)"
    return _of_each(template, reduction, x, y)


def _classes_last(x: Tensor) -> Tensor:
    x = x.moved(1, -1) if x.rank > 1 else x
    x.graph.sizes.suggest("K", x.size(-1))
    return x


def _without_padding(x: Tensor, labels: Tensor, ignored: int) -> tuple[Tensor, Tensor]:
    """A language model shifts its labels, padded with one to ignore. Its last scores then go unused."""
    shifted, graph = labels.array, x.graph
    if shifted.kind is not Kind.SLICE or [len(run) for run in labels.dims] != [len(x.dims[0])] or x.rank != 2:
        return x, labels
    padded, cut, axis = shifted.operands[0], shifted.detail[-1], shifted.rank - 1
    if (
        not padded.text.startswith("where")
        or padded.operands[2].number != ignored
        or axis != labels.dims[0][-1]
    ):
        return x, labels
    source = _unpadded(padded.operands[1])
    size = shifted.shape[axis]
    if source is None or not graph.has_shape(source, shifted.shape) or (cut.start, cut.step) != (1, 1):
        return x, labels
    if graph.sizes.length(padded.shape[-1] - size) != 1 or graph.sizes.length(size) < 3:
        return x, labels

    def part(whole: Tensor, start: int) -> Tensor:
        apart = whole.with_dims([whole.dims[0][:-1], whole.dims[0][-1:], *whole.dims[1:]])
        apart = apart.cut(1, start, apart.size(1) - 1)
        return apart.with_dims([apart.dims[0] + apart.dims[1], *apart.dims[2:]])

    return part(x, 0), part(Tensor(graph, source, labels.dims), 1)


def _unpadded(moved: Array) -> Array | None:
    if moved.kind is not Kind.GATHER or not all(
        isinstance(each.detail, sp.Symbol) for each in moved.operands[1:]
    ):
        return None
    return moved.operands[0]


def _likelihood(
    logs: Tensor, labels: Tensor, weight: Any, reduction: int, ignored: int, smoothing: float = 0
) -> Tensor:
    """The classes are the last dimension of `logs`."""
    classes = logs.size(-1)
    is_plain = is_subscript(labels, classes)
    counts = None if is_plain and not 0 <= ignored < logs.length(-1) else compared("!=", labels, ignored)
    own = weight and taken(weight, 0, labels)
    if is_plain:
        each = _weighted(own, gathered(logs, [labels]))
    else:
        is_label = compared("==", labels.unsqueezed(-1), positions(logs, -1))
        each = where(is_label, _weighted(weight, logs), 0).reduced("sum", [-1]).without([-1])
    if smoothing:
        everywhere = _weighted(weight, logs).reduced("mean", [-1]).without([-1])
        each = add(entrywise("(1 - {0})*{1}", smoothing, each), multiply(smoothing, everywhere))
    if counts:
        each, own = where(counts, each, 0), where(counts, own or 1, 0)
    if reduction == MEAN and own:
        return _minus(divide(_total(each, SUM), _total(own, SUM)))
    return _minus(_total(each, reduction))


@operator("nll_loss nll_loss_nd nll_loss2d")
def _negative_log_likelihood(
    call: Call, x: Tensor, labels: Tensor, weight: Any = None, reduction: int = MEAN, ignored: int = -100
) -> Tensor:
    return _likelihood(_classes_last(x), labels, weight, reduction, ignored)


@operator("cross_entropy_loss")
def _cross_entropy(
    call: Call,
    x: Tensor,
    target: Tensor,
    weight: Any = None,
    reduction: int = MEAN,
    ignored: int = -100,
    smoothing: float = 0,
) -> Tensor:
    is_soft, x = target.rank == x.rank, _classes_last(x)
    if not is_soft and reduction != NONE:
        x, target = _without_padding(x, target, ignored)
    logs = entrywise("log({0})", softmax(x, -1).called("P"))
    if not is_soft:
        return _likelihood(logs, target, weight, reduction, ignored, smoothing)
    target = _classes_last(target)
    if smoothing:
        target = entrywise("(1 - {1})*{0} + {1}/{2}", target, smoothing, x.size(-1))
    each = multiply(_weighted(weight, target), logs).reduced("sum", [-1]).without([-1])
    return _minus(_total(each, reduction))
