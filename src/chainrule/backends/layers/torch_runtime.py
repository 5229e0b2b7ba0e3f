"""The helpers of generated PyTorch modules."""

import math
from typing import Any

import torch


def real(name: Any, value: Any) -> Any:
    value = value if torch.is_tensor(value) else torch.as_tensor(value, dtype=torch.float64)
    if value.is_complex():
        raise ValueError(f"{name} must hold real numbers")
    return value


def as_arrays(values: Any, whole: Any = (), broadcast: Any = False) -> Any:
    """Tensors of the widest floating type among them, but for those at the places `whole`."""
    device = next((value.device for value in values if torch.is_tensor(value) and value.ndim), None)
    typed = [torch.as_tensor(value).dtype for value in values if hasattr(value, "dtype")]
    kinds = [kind for kind in typed if kind.is_floating_point or kind.is_complex]
    dtype = max(kinds, key=lambda kind: kind.itemsize, default=torch.float64)
    arrays = [
        torch.as_tensor(v, dtype=None if k in whole else dtype, device=device) for k, v in enumerate(values)
    ]
    return torch.broadcast_tensors(*arrays) if broadcast else arrays


def seed_for(value: Any, upstream: Any = None) -> Any:
    if upstream is None:
        return torch.ones_like(value)
    seed = torch.as_tensor(upstream, dtype=value.dtype, device=value.device)
    if seed.shape != value.shape:
        raise ValueError(
            f"the upstream gradient must be of shape {list(value.shape)}, not {list(seed.shape)}"
        )
    return seed


def labels(name: Any, array: Any, count: Any) -> Any:
    """Whole numbers from 0 to count - 1. They never wrap around."""
    whole = array.long()
    bad = (whole < 0) | (whole >= count) | (array != whole)
    if bad.any():
        raise ValueError(f"{name} must hold whole numbers from 0 to {count - 1}, but has {array[bad][0]}")
    return whole


def check_onehot(name: Any, array: Any) -> None:
    if not ((array.sum(-1) - 1).abs() <= max(1e-6, 8 * torch.finfo(array.dtype).eps)).all():
        raise ValueError(f"{name} is declared onehot, but has a row that does not sum to 1")


def check_symmetric(name: Any, matrix: Any, is_definite: Any) -> None:
    if (matrix - matrix.mT).abs().max() > max(1e-6, 8 * torch.finfo(matrix.dtype).eps) * matrix.abs().max():
        raise ValueError(f"{name} is declared symmetric, but differs from its transpose")
    if is_definite and torch.linalg.cholesky_ex(matrix).info.any():
        raise ValueError(f"{name} is declared spd, but is not positive definite")


def batch_shape(*arguments: Any) -> Any:
    return torch.broadcast_shapes(*[argument.shape for argument in arguments])


def filled(value: Any, shape: Any) -> Any:
    return value if value.shape == shape else value.expand(shape).clone()


def softplus(x: Any) -> Any:
    return torch.clamp(x, min=0) + torch.log1p(torch.exp(-x.abs()))


def log_of_shifted_sum(shifted: Any, axis: Any) -> Any:
    """log(sum(exp(shifted))), where the largest is 0. Its 1 is kept apart, so that tiny terms count."""
    below = shifted < 0
    small = torch.where(below, torch.exp(shifted), shifted).sum(axis, keepdim=True)
    return torch.log1p(small + ((~below).sum(axis, keepdim=True) - 1))


def log_softmax(x: Any, axis: Any) -> Any:
    shifted = x - x.amax(axis, keepdim=True)
    return shifted - log_of_shifted_sum(shifted, axis)


def logsumexp(x: Any, axis: Any) -> Any:
    top = x.amax(axis, keepdim=True)
    return torch.where(top.isinf(), top, top + log_of_shifted_sum(x - top, axis)).squeeze(axis)


def inv(matrix: Any, name: Any) -> Any:
    result, failed = torch.linalg.inv_ex(matrix)
    size = (result.abs() @ matrix.abs().sum(-1, keepdim=True)).max()
    if failed.any() or size > 0.22 / torch.finfo(matrix.dtype).eps:
        raise ValueError(f"the matrix {name} is singular")
    return result


def adjugate(matrix: Any) -> Any:
    """det·inv, which a singular matrix has too."""
    try:
        return torch.linalg.det(matrix)[..., None, None] * inv(matrix, "")
    except ValueError:
        u, s, vh = torch.linalg.svd(matrix)
    others = torch.where(torch.eye(s.shape[-1], device=s.device) > 0, 1, s[..., None, :]).prod(-1)
    return torch.linalg.det(u @ vh)[..., None, None] * ((u * others[..., None, :]) @ vh).mT


def product(x: Any, axis: Any) -> Any:
    for place in sorted(axis if isinstance(axis, tuple) else [axis], reverse=True):
        x = x.prod(place)
    return x


def windows(array: Any, widths: Any, axes: Any, steps: Any = ()) -> Any:
    """A view of each window along these axes. The axes of a window come last."""
    for axis, width, step in zip(axes, widths, steps or [1] * len(axes), strict=True):
        array = array.unfold(axis, width, step)
    return array


def overlap_add(values: Any, shape: Any, axes: Any, steps: Any = ()) -> Any:
    """The reverse of `windows`: each window is added back where it came from."""
    for axis, step in reversed(list(zip(axes, steps or [1] * len(axes), strict=True))):
        *wider, width = values.shape
        wider[axis] = shape[axis]
        result = values.new_zeros(wider)
        for offset in range(width):
            result.unfold(axis, width, step)[..., offset] += values[..., offset]
        values = result
    return values


def add_to_slice(start: Any, shape: Any, place: Any, values: Any, like: Any) -> Any:
    result = torch.zeros(shape, **like) + start
    result[place] += values
    return result


def clipped(shape: Any, subscripts: Any, device: Any) -> Any:
    """The subscripts held inside an array, and where they already were."""
    wanted = torch.broadcast_tensors(*[torch.as_tensor(s, device=device) for s in subscripts])
    kept = tuple(s.clamp(0, n - 1) for s, n in zip(wanted, shape, strict=False))
    inside = torch.stack([a == b for a, b in zip(wanted, kept, strict=True)]).all(0)
    return kept, inside.reshape(inside.shape + (1,) * (len(shape) - len(kept)))


def add_at(start: Any, shape: Any, subscripts: Any, values: Any, like: Any) -> Any:
    """`start`, with each value added at its subscripts."""
    places = [torch.as_tensor(s, device=like["device"]) for s in subscripts]
    result = torch.zeros(shape, **like) + start
    return result.index_put_(places, torch.as_tensor(values, **like), accumulate=True)


def take(array: Any, *subscripts: Any) -> Any:
    """Entries by subscript. Outside the array they are NaN, or the label -1, for a `where` to discard."""
    kept, inside = clipped(array.shape, subscripts, array.device)
    return torch.where(inside, array[kept], math.nan if array.is_floating_point() else -1)


def add_inside(start: Any, shape: Any, subscripts: Any, values: Any, like: Any) -> Any:
    """As add_at, where subscripts outside the array belong to padding."""
    kept, inside = clipped(shape, subscripts, like["device"])
    return add_at(start, shape, kept, torch.where(inside, torch.as_tensor(values, **like), 0.0), like)


def cbrt(x: Any) -> Any:
    return torch.sign(x) * x.abs() ** (1 / 3)


def gamma_function(x: Any) -> Any:
    sign = torch.where((x < 0) & (torch.floor(x) % 2 == 1), -1, 1)
    return sign * torch.exp(torch.lgamma(x))


def polygamma(order: Any, x: Any) -> Any:
    if order == 1:  # torch's own trigamma has only nine digits
        return torch.special.zeta(2, x)
    return torch.polygamma(int(order), x)
