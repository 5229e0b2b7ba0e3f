"""Random chains of views, broadcasts and reductions, whose axes often have equal lengths."""

import random
from contextlib import suppress

import pytest

torch = pytest.importorskip("torch")
from comparing import assert_same  # noqa: E402

import chainrule as cr  # noqa: E402

# Each takes a tensor and two of its dimensions.
STEPS = [
    lambda x, a, b: x.transpose(a, b),
    lambda x, a, b: x.movedim(a, b).sin(),
    lambda x, a, b: x.flatten(min(a, b), max(a, b)),
    lambda x, a, b: x.unflatten(a, (2, -1)) if x.shape[a] % 2 == 0 else x.unsqueeze(a),
    lambda x, a, b: x - x.mean(a, keepdim=True),
    lambda x, a, b: x * x.sum((a, b) if a != b else a, keepdim=True).cos(),
    lambda x, a, b: x.softmax(a),
    lambda x, a, b: x.cumsum(a),
    lambda x, a, b: x.narrow(a, 1, x.shape[a] - 1) if x.shape[a] > 1 else x,
    lambda x, a, b: x.select(a, -1).unsqueeze(b),
    lambda x, a, b: torch.cat([x, x.tanh()], a),
    lambda x, a, b: x.flip(a) + x,
    lambda x, a, b: x + x.transpose(a, b) if x.shape[a] == x.shape[b] else x,
    lambda x, a, b: x.unsqueeze(a) * x.unsqueeze(b) if x.ndim < 4 else x.sum(a),
    lambda x, a, b: (x @ x.mT).tanh() if x.ndim > 1 else x,
    lambda x, a, b: x.tril() if x.ndim > 1 else x,
    lambda x, a, b: x * torch.arange(x.shape[-1]),
    lambda x, a, b: torch.where(x.mean(a, keepdim=True) > 0.05, x, 2 * x),
    lambda x, a, b: x.repeat_interleave(2, a),
    lambda x, a, b: x.reshape(x.shape[::-1]),
]


def program(seed):
    def function(x):
        dice = random.Random(seed)
        for step in dice.choices(STEPS, k=5):
            x = step(x, dice.randrange(x.ndim), dice.randrange(x.ndim))
        return x

    return function


@pytest.mark.parametrize("seed", range(20))
def test_equals_autograd(seed):
    generator, function = torch.Generator().manual_seed(seed), program(seed)
    shape = random.Random(seed).choices([2, 2, 3, 4], k=3)
    example, other = (torch.randn([n + more for n in shape], generator=generator).double() for more in (0, 2))
    model = cr.from_torch(function, example)
    assert_same(model, function, example)
    with suppress(cr.ChainruleError):  # the sizes may be fixed
        assert_same(model, function, other)
