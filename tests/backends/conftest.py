"""Every back end and target behind one interface, so that all of them take the same tests."""

import numpy as np
import pytest


def load_module(source):
    module = {"__name__": "generated"}
    exec(source, module)
    return module


def _function(model, backend, wrt=None):
    if backend in ("numpy", "numba"):
        return model.compile(backend, wrt)
    function = load_module(model.code(backend, wrt))["value_and_grad"]
    if backend == "jax":
        import jax

        function = jax.jit(function)

    def on_numpy_arrays(**values):
        value, grads = function(**values)
        return np.asarray(value), {name: np.asarray(gradient) for name, gradient in grads.items()}

    return on_numpy_arrays


@pytest.fixture(scope="session")
def module_of():
    return lambda model, target, **options: load_module(model.code(target, **options))


@pytest.fixture(scope="session", params=["numpy", "numba", "torch", "jax"])
def build(request):
    """`build(model)` is its value and gradient, on NumPy arrays."""
    library = pytest.importorskip(request.param)
    if request.param == "jax":
        library.config.update("jax_enable_x64", True)

    def build(model, wrt=None):
        return _function(model, request.param, wrt)

    build.name = request.param
    return build
