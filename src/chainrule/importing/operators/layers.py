"""Linear and embedding layers, norms and attention."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

from chainrule.importing.arrays import Kind, in_order
from chainrule.importing.combining import add, compared, entrywise, multiply, positions, where
from chainrule.importing.operators.entrywise import dropout, stopped
from chainrule.importing.operators.reductions import softmax, variance
from chainrule.importing.operators.table import Call, operator
from chainrule.importing.operators.views import repeated
from chainrule.importing.picking import taken
from chainrule.importing.products import contracted, linear, matmul, scaled
from chainrule.importing.tensors import Tensor, UntranslatedError

_FAR_BELOW = -1e30


def suggest(x: Tensor | None, letter: str) -> None:
    """A letter for a parameter."""
    if x is not None and x.array.kind is Kind.ARGUMENT:
        x.array.letter = x.array.letter or letter


operator("linear")(lambda call, x, weight, bias=None: linear(x, weight, bias).called("Z"))


@operator("bilinear")
def _bilinear(call: Call, a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result = contracted([a.unsqueezed(-2).unsqueezed(-1), weight, b.unsqueezed(-2).unsqueezed(-2)], [-2, -1])
    return (result if bias is None else add(result, bias)).called("Z")


@operator("embedding")
def _embedding(
    call: Call,
    table: Tensor,
    index: Tensor,
    padding: int = -1,
    by_frequency: bool = False,
    sparse: bool = False,
) -> Tensor:
    if by_frequency:
        raise UntranslatedError(
            "scale_grad_by_freq changes the gradient by a rule of its own.", "Turn it off."
        )
    rows = taken(table, 0, index)
    is_by_position = any(array.kind is Kind.FORMULA for array in (index.array, *index.array.operands))
    suggest(table, "E")
    call.graph.sizes.suggest("n" if is_by_position else "v", table.size(0))
    call.graph.sizes.suggest("d", table.size(1))
    if padding >= 0:  # PyTorch leaves that row as it is
        rows = where(compared("==", index.unsqueezed(-1), padding), stopped(call, rows), rows)
    return rows.called("X")


def _standardised(x: Tensor, dims: Sequence[int], eps: float) -> Tensor:
    return entrywise("({0} - {1})/sqrt({2} + {3})", x, x.reduced("mean", dims), variance(x, dims), eps)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    suggest(weight, "g")
    x = x if weight is None else multiply(weight, x)
    return (x if bias is None else add(x, bias)).called("N")


def _by_channel(x: Tensor, *vectors: Tensor | None) -> list[Any]:
    return [each and each.with_dims([*each.dims, *[()] * (x.rank - 2)]) for each in vectors]


@operator("layer_norm")
def _layer_norm(
    call: Call,
    x: Tensor,
    shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *_: Any,
) -> Tensor:
    call.graph.sizes.suggest("d", x.size(-1))
    return _affine(_standardised(x, range(-len(shape), 0), eps), weight, bias)


@operator("rms_norm")
def _rms_norm(
    call: Call, x: Tensor, shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> Tensor:
    if eps is None:  # the spacing of the type that PyTorch sums in
        eps = 2.0**-52 if call.result.element_size() == 8 else 2.0**-23
    square = entrywise("{0}^2", x).reduced("mean", range(-len(shape), 0))
    return _affine(entrywise("{0}/sqrt({1} + {2})", x, square, eps), weight, None)


def _channel_norm(x: Tensor, dims: Sequence[int], *options: Any) -> Tensor:
    *vectors, uses_its_input, _, eps = options[:7]
    weight, bias, mean, spread = _by_channel(x, *vectors)
    if uses_its_input:
        return _affine(_standardised(x, dims, eps), weight, bias)
    suggest(mean, "mu")
    suggest(spread, "v")
    return _affine(entrywise("({0} - {1})/sqrt({2} + {3})", x, mean, spread, eps), weight, bias)


operator("batch_norm")(lambda call, x, *options: _channel_norm(x, [0, *range(2, x.rank)], *options))
operator("instance_norm")(lambda call, x, *options: _channel_norm(x, range(2, x.rank), *options))


@operator("group_norm")
def _group_norm(
    call: Call, x: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    grouped = x.reshaped([x.size(0), groups, x.length(1) // groups, *x.shape[2:]])
    normed = _standardised(grouped, range(2, grouped.rank), eps).reshaped(x.shape)
    return _affine(normed, *_by_channel(x, weight, bias))


@operator("scaled_dot_product_attention")
def _attention(
    call: Call,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    dropout(call, queries, dropout_p, True)
    if enable_gqa:
        keys, values = (repeated(call, x, queries.length(-3) // x.length(-3), -3) for x in (keys, values))
    scores, width = matmul(queries, keys.transposed()), queries.size(-1)
    if scale is None:
        scores = entrywise("{0}/sqrt({1})", scores, width)
    else:
        scores = scaled(scores, scale, width) or multiply(scale, scores)
    if is_causal:
        scores = where(compared("<=", positions(scores, -1), positions(scores, -2)), scores, -inf)
    is_given = attn_mask is not None and any(a.kind is Kind.ARGUMENT for a in in_order([attn_mask.array]))
    is_choice = attn_mask is not None and attn_mask.array.is_condition
    if attn_mask is not None:
        scores = (
            where(attn_mask, scores, _FAR_BELOW if is_given else -inf)
            if is_choice
            else add(scores, attn_mask)
        )
    weights = softmax(scores.called("S", "scores"), -1).called("P", "attention weights")
    if attn_mask is not None and is_given and is_choice:  # a row that may see nothing gets zeros
        weights = where(attn_mask, weights, 0).called("P", "with zeros for a row that sees nothing")
    return matmul(weights, values)
