"""Answers that owe nothing to the rules under test."""

import numpy as np

import chainrule as cr
from chainrule.evaluation.testing import Setting
from chainrule.evaluation.verdicts import verdict_of
from chainrule.printing.text import to_text


def random_values(model, sizes, seed=0):
    random, values = np.random.default_rng(seed), {}
    for variable in [*model._system.arguments, *filter(None, [model._backward.upstream])]:
        shape = [int(cr.evaluate(to_text(size), sizes)) for size in variable.shape]
        if variable.classes:
            values[variable.key] = random.integers(sizes[variable.classes.name], size=shape)
        elif variable.onehot:
            values[variable.key] = np.eye(shape[-1])[random.integers(shape[-1], size=shape[:-1])]
        else:
            values[variable.key] = random.normal(size=shape) * 0.7
    return values


def assert_matches_finite_differences(model, values, tolerance=2e-6):
    function = model.compile()
    value, grads = function(**values)
    upstream = values[model._backward.upstream.name] if np.ndim(value) else 1.0
    random = np.random.default_rng(1)
    for name, gradient in grads.items():
        assert np.shape(gradient) == np.shape(values[name])
        direction, step = random.normal(size=np.shape(gradient)), 1e-6
        up, down = (function(**values | {name: values[name] + h * direction})[0] for h in (step, -step))
        slope = np.sum((up - down) * upstream) / (2 * step)
        scale = 1 + abs(slope) + np.max(np.abs(value))
        assert abs(np.sum(gradient * direction) - slope) <= tolerance * scale, name


def verdicts(model):
    """Of every step that a document shows: those of the gradients, and of each local derivative."""
    found = {step.verdict for gradient in model.backprop().gradients.values() for step in gradient.steps}
    backward, system = model._backward, model._system
    setting = Setting(backward.variables, system, backward.names)
    for name in backward.on_paths_from(v.name for v in system.parameters):
        for user in system.consumers.get(name, ()):
            local = backward.local(user.name, name)
            found |= {verdict_of(step, setting, local.indices) for step in local.steps}
    return found
