"""One model in chainrule, JAX and PyTorch: checked against each other, timed, and weighed."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import torch
from timing import race

import chainrule as cr

jax.config.update("jax_enable_x64", True)
PEERS = ("jax.jit", "PyTorch eager", "torch.compile")


def contenders(text, params, data, in_jax, in_torch, dtype="float64"):
    """Each returns the value and then the gradients."""
    model = cr.Model.parse(text)
    values = {name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in (params | data).items()}
    jitted = jax.jit(jax.value_and_grad(in_jax, range(len(params))))
    on_device = [jnp.asarray(value) for value in values.values()]
    tensors = [torch.tensor(value, requires_grad=name in params) for name, value in values.items()]

    def ours(function):
        value, grads = function(**values)
        return value, grads.values()

    def with_autograd(function):
        value = function(*tensors)
        return value.detach(), torch.autograd.grad(value, tensors[: len(params)])

    plain, fused, compiled = (
        model.compile(dtype=dtype),
        model.compile("numba", dtype=dtype),
        torch.compile(in_torch),
    )
    found = {
        "numpy": lambda: ours(plain),
        "numba": lambda: ours(fused),
        "jax.jit": lambda: jax.block_until_ready(jitted(*on_device)),
        "PyTorch eager": lambda: with_autograd(in_torch),
        "torch.compile": lambda: with_autograd(compiled),
    }
    value, grads = found["PyTorch eager"]()
    for name, work in found.items():
        got, gradients = work()
        for a, b in zip([got, *gradients], [value, *grads], strict=True):
            allowed = (1e-8 if dtype == "float64" else 2e-3) * b.abs().max().item()
            np.testing.assert_allclose(np.asarray(a), b.numpy(), rtol=0, atol=allowed, err_msg=name)
    return found


def race_rested(found):
    """Idle threads of one library spin for a while, so each contender starts after they have stopped."""
    rounds = {name: [] for name in found}
    for _ in range(5):
        for name, work in found.items():
            time.sleep(0.15)
            rounds[name].append(race({name: work}, rounds=3, least_seconds=0.04)[name])
    return {name: float(np.median(seconds)) for name, seconds in rounds.items()}


def peak_of_torch(work):
    with torch.profiler.profile(profile_memory=True) as profile:
        kept = work()
    del kept
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return np.cumsum([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]).max()
