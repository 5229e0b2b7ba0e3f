"""What the exported graph would lose: each call's source line, a hand-written backward, a sequence's length."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from traceback import walk_stack
from typing import Any

import torch
from torch.fx.traceback import annotate
from torch.overrides import TorchFunctionMode

from chainrule.importing.places import APPLY, telling_line
from chainrule.importing.tensors import UntranslatedError

_RECURRENT = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "rnn_tanh", torch.rnn_relu: "rnn_relu"}


class Watcher(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Sequence[Any] = (), options: Any = None
    ) -> Any:
        frames = list(walk_stack(sys._getframe(1)))
        if not torch.is_grad_enabled():
            for frame in (frame for frame, _ in frames if frame.f_code is APPLY):
                raise UntranslatedError(
                    f"{frame.f_locals['cls'].__name__} has a backward pass of its own, which cannot be read.",
                    "Write its formula with tensors. A straight-through f(x) is x + (f(x) - x).detach(). "
                    "Turn checkpointing and backward hooks off.",
                )
        if function is torch.Tensor.register_hook:
            raise UntranslatedError("A hook may change this tensor's gradient.", "Take the hook out.")
        with annotate({"line": telling_line(frames)}):
            if function in _RECURRENT:
                return _recurrence(_RECURRENT[function], *arguments)
            return function(*arguments, **(options or {}))


def _recurrence(kind: str, x: torch.Tensor, starts: Any, weights: Any, *options: Any) -> Any:
    if torch.is_tensor(weights) or not isinstance(options[0], bool):
        raise UntranslatedError(
            "Packed sequences are not covered.", "Pass the padded batch, and mask the loss."
        )
    starts = list(starts) if kind == "lstm" else [starts]
    return tuple(torch.ops.chainrule.recurrence(x, starts, weights, kind, *options))


# torch.export unrolls PyTorch's own recurrent operators to find their shapes, which fixes the length.
torch.library.define(
    "chainrule::recurrence",
    "(Tensor x, Tensor[] starts, Tensor[] weights, str kind, bool has_biases, int layers, float dropout,"
    " bool train, bool is_two_way, bool is_batch_first) -> Tensor[]",
)


@torch.library.impl("chainrule::recurrence", "default")
def _run(x: Any, starts: Any, weights: Any, kind: str, *options: Any) -> list[torch.Tensor]:
    return list(getattr(torch, kind)(x, starts if kind == "lstm" else starts[0], weights, *options))


@torch.library.register_fake("chainrule::recurrence")
def _shapes(x: Any, starts: Any, weights: Any, kind: str, *options: Any) -> list[torch.Tensor]:
    width = starts[0].shape[-1] * (1 + options[-2])
    return [x.new_empty(*x.shape[:2], width), *[start.new_empty(start.shape) for start in starts]]
