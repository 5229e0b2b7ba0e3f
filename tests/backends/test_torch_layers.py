"""An exported layer behaves as PyTorch's own do: under its transforms, its compiler and low precision."""

import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from torch.nn import functional as F  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import chainrule as cr  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:There is a performance drop")
NORM = "param X[n,d], g[d], b[d]\noutput Y = g*(X - mean(X, d))/sqrt(var(X, d) + 1e-5) + b"
LOSS = "param Z[n,K]\ninput y[n] in K\nP = softmax(Z)\nloss L = -mean(log(P[i,y[i]]), i)"


def real(*shape, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape) + len(shape))).to(dtype)


def recurrent(X, W):
    states = [torch.zeros_like(X[0])]
    for x in X:
        states.append(torch.tanh(W @ states[-1] + x))
    return torch.stack(states[1:])


LABELS = torch.tensor([2, 0, 2])
# The model, the same in PyTorch, and arguments. The first is real.
CASES = {
    "norm": (NORM, lambda X, g, b: F.layer_norm(X, (4,)) * g + b, [real(3, 4), real(4), real(4) + 1]),
    "loss": (LOSS, F.cross_entropy, [real(3, 4), LABELS]),
    "activation": (
        "param x, a\noutput y = x*softplus(a*x) + a",
        lambda x, a: x * F.softplus(a * x) + a,
        [torch.arange(-1, 2.0).double(), real()],
    ),
    "lookup": (
        "param E[V,d]\ninput t[n] in V\noutput Y = tanh(E[t])",
        lambda E, t: E[t].tanh(),
        [real(4, 2), LABELS],
    ),
    "attention": (
        "param Q[n,d]\nS[i,j] = where(j <= i, (Q @ Q.T)[i,j]/sqrt(d), -inf)\noutput O = softmax(S) @ Q",
        lambda Q: (Q @ Q.mT / 2).masked_fill(torch.ones(3, 3).triu(1) > 0, -torch.inf).softmax(-1) @ Q,
        [real(3, 4)],
    ),
    "convolution": (
        "param X[B,C,T], K[O,C,3]\noutput Y = max_pool1d(conv1d(X, K, padding = 1)^2, 2)",
        lambda X, K: (F.conv1d(X, K, padding=1) ** 2).unflatten(-1, (3, 2)).amax(-1),
        [real(2, 2, 6), real(1, 2, 3)],
    ),
    "slices": ("param x[n]\noutput y = sin(x[1:]*x[:n-1])", lambda x: (x[1:] * x[:-1]).sin(), [real(5)]),
    "recurrence": (
        "param X[T,m], W[m,m]\nh[-1] = 0\nh[t] = tanh(W @ h[t-1] + X[t])\noutput Y = h",
        recurrent,
        [real(3, 2), real(2, 2)],
    ),
    "stop": (
        "param w[n]\nq = w + stop(round(w) - w)\nloss L = sum(q^3)",
        lambda w: ((w + (w.round() - w).detach()) ** 3).sum(),
        [3 * real(4)],
    ),
    "inverse": (
        "param A[n,n]\nloss L = tr(inv(A))*det(A)",
        lambda A: A.inverse().trace() * (A[0, 0] * A[1, 1] - A[0, 1] * A[1, 0]),
        [real(2, 2)],
    ),
    "two outputs": (
        "param x[n]\noutput p = softmax(x)\noutput s = sum(x*p)",
        lambda x: (x.softmax(0), x @ x.softmax(0)),
        [real(4)],
    ),
}


def as_number(function):
    def total(*arguments):
        value = function(*arguments)
        return sum((y + 1).sin().sum() for y in (value if isinstance(value, tuple) else [value]))

    return total


def leaves(arguments):
    return [x.clone().requires_grad_(x.is_floating_point()) for x in arguments]


def gradients(function, arguments):
    own = leaves(arguments)
    return torch.autograd.grad(as_number(function)(*own), [x for x in own if x.requires_grad])


@pytest.fixture(scope="module")
def layer_of(tmp_path_factory):
    """From a file, which torch.compile needs."""
    from importlib.util import module_from_spec, spec_from_file_location

    def load(text):
        path = tmp_path_factory.mktemp("layer") / "generated.py"
        path.write_text(cr.Model.parse(text).code("torch"), encoding="utf-8")
        spec = spec_from_file_location(path.parent.name, path)
        module = module_from_spec(spec)
        patch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        return module.layer

    with pytest.MonkeyPatch.context() as patch:
        yield load


@pytest.fixture(scope="module", params=CASES)
def case(request, layer_of):
    text, theirs, arguments = CASES[request.param]
    return layer_of(text), theirs, arguments


def test_pytorchs_own_gradient_checks(case):
    layer, theirs, arguments = case
    if theirs is CASES["stop"][1]:  # differences cannot see what is held fixed
        hessians = [torch.autograd.functional.hessian(f, arguments[0]) for f in (layer, theirs)]
        return assert_close(*hessians)
    own = leaves(arguments)
    assert torch.autograd.gradcheck(layer, own, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(layer, own, check_fwd_over_rev=True)


@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.grad])
def test_second_derivatives_under_torch_func(case, outer, inner):
    layer, theirs, arguments = case
    wanted = torch.autograd.functional.hessian(lambda x: as_number(theirs)(x, *arguments[1:]), arguments[0])
    assert_close(outer(inner(as_number(layer)))(*arguments), wanted)


def test_vmap_and_leading_axes(case):
    layer, theirs, arguments = case
    batch = [torch.stack([x, x.flip(0) if x.ndim else -x]) for x in arguments]
    wanted = torch.stack([gradients(theirs, [x[k] for x in batch])[0] for k in range(2)])
    assert_close(torch.vmap(torch.func.grad(as_number(layer)))(*batch), wanted)
    if all(x.ndim for x in arguments):
        assert_close(gradients(layer, batch)[0], wanted)
        shared = [batch[0][None], *arguments[1:]]
        assert_close(gradients(layer, shared)[0][0, 0], wanted[0])


def test_vmap_over_the_labels_alone(layer_of):
    Z, labels = real(3, 4), torch.stack([LABELS, LABELS.flip(0) + 1])
    each = torch.vmap(torch.func.grad(layer_of(LOSS)), (None, 0))
    assert_close(each(Z, labels), torch.vmap(torch.func.grad(F.cross_entropy), (None, 0))(Z, labels))
    with pytest.raises(ValueError, match="from 0 to 3, but has -1"):
        each(Z, labels - 1)


def test_compiles_as_one_graph(case):
    layer, theirs, arguments = case
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert_close(gradients(compiled, arguments), gradients(theirs, arguments))


def test_compiled_code_takes_any_batch_and_refuses_bad_labels(layer_of):
    torch.compiler.reset()
    norm, loss = layer_of(NORM), layer_of(LOSS)
    compiled = torch.compile(
        lambda X, g, y: loss(norm(X, g, g), y), fullgraph=True, backend="aot_eager", dynamic=True
    )
    for X, y in ((real(3, 4), LABELS), (real(2, 3, 4), LABELS.repeat(2, 1))):
        wanted = gradients(lambda X, g, y: loss(norm(X, g, g), y), [X, real(4), y])
        assert_close(gradients(compiled, [X, real(4), y]), wanted)
    with pytest.raises(RuntimeError, match="out of range"):
        compiled(real(3, 4), real(4), -LABELS)


def test_the_output_may_be_changed_in_place(case):
    layer, theirs, arguments = case

    def doubled(*own):
        value = layer(*own)
        return [y.mul_(2) for y in value][0] if isinstance(value, tuple) else value.mul_(2)

    def wanted(*own):
        value = theirs(*own)
        return 2 * (value[0] if isinstance(value, tuple) else value)

    assert_close(gradients(doubled, arguments), gradients(wanted, arguments))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_and_autocast(case, dtype):
    layer, theirs, arguments = case
    low = [x.to(dtype) if x.is_floating_point() else x for x in arguments]
    wanted = gradients(theirs, [x.double() if x.is_floating_point() else x for x in low])[0]
    found = gradients(layer, low)[0]
    assert found.dtype == dtype
    assert (found - wanted).abs().max() < 16 * torch.finfo(dtype).eps * (1 + wanted.abs().max())
    single = [x.float() if x.is_floating_point() else x for x in arguments]
    with torch.autocast("cpu", dtype):
        found = gradients(layer, single)
    assert_close(found, gradients(layer, single))


def test_a_half_precision_norm_of_large_inputs(layer_of):
    X, g = 300 * real(8, 64, dtype=torch.float16), real(64, dtype=torch.float16)
    assert_close(layer_of(NORM)(X, g, g), F.layer_norm(X, (64,), g, g))


@pytest.mark.parametrize(
    "number", [1e-8, np.float64(1e-8), np.array(1e-8), torch.tensor(1e-8, dtype=torch.float64)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_number_neither_promotes_nor_is_lost(layer_of, number, dtype):
    found = layer_of("param x[n], a\noutput y = x + log(a)")(torch.zeros(2, dtype=dtype), number)
    assert_close(found, torch.full((2,), np.log(1e-8), dtype=dtype))


def saved_by(function, *arguments):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        function(*arguments)
    return sorted(tuple(x.shape) for x in saved)


def test_only_what_the_needed_gradients_use_is_saved(layer_of):
    dense = layer_of("param X[n,d], W[d,k], b[k]\noutput Y = X @ W + b")
    for place, wanted in enumerate([[(4, 2)], [(3, 4)], []]):
        arguments = [real(3, 4), real(4, 2), real(2)]
        arguments[place].requires_grad_()
        assert saved_by(dense, *arguments) == wanted
    assert saved_by(layer_of(NORM), *leaves([real(3, 4), real(4), real(4)])) == [(3,), (3,), (3, 4), (4,)]
    assert saved_by(layer_of(LOSS), *leaves([real(3, 4), LABELS])) == [(3,), (3, 4)]


def test_each_gradient_alone_is_right_to_second_order(layer_of):
    layer = layer_of("param X[n,d], W[d,k], v[k], c\nH = tanh(X @ W)\nloss L = sum(exp(H @ v)) + c^3")
    for place in range(4):
        arguments = [real(3, 4), real(4, 2), real(2), real()]
        arguments[place].requires_grad_()
        assert torch.autograd.gradgradcheck(layer, arguments)


def test_rows_that_do_not_stand_alone_are_not_run_together(layer_of):
    X = real(2, 3, 4)
    assert_close(layer_of("param X[n,d]\noutput Y = X - mean(X, n)")(X), X - X.mean(1, keepdim=True))
    assert_close(layer_of("param X[n,d]\noutput Y = X/n")(X), X / 3)
    assert_close(layer_of("param X[n,d]\noutput Y[i,j] = i*X[i,j]")(X), X * torch.arange(3)[:, None])
    assert_close(layer_of(NORM)(X[0, 0], X[0, 1], X[0, 2]), F.layer_norm(X[0, 0], (4,), X[0, 1], X[0, 2]))
