"""Working about a recurrence, whose gradients use other steps of themselves."""

import pytest

import chainrule as cr

COUNTED = "input x[T]\nparam a\nh_0 = 0\nh_t = a*h_{t-1} + x_t for t = 1..T\nloss L = h_T^2"


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("dh[t] = dp[t]*v + W.T @ da[t+1]", "right"),
        ("dh[t] = dp[t]*v + W @ da[t+1]", "wrong"),
        ("dh[t] = dp[t]*v", "wrong"),
        ("dh[t] = da[t]", "wrong"),
        ("da[T] = 0", "right"),
        ("dW = sum(outer(da[t], h[t]), t)", "wrong"),
        (r"\frac{\partial L}{\partial W} = \sum_t da_t h_{t-1}^T", "right"),
        (r"\frac{\partial h_t}{\partial a_t} = 1 - h_t^2", "right"),
        ("dh[t]/dW = 0", "unreadable"),
    ],
)
def test_a_line_about_the_recurrent_network(line, verdict):
    assert cr.check(line, "rnn").lines[0].verdict == verdict


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("dh_T = 2 h_T", "right"),
        ("dh_T = h_T", "wrong"),
        ("dh_t = a dh_{t+1}", "right"),
        ("dh_t = a^2 dh_{t+1}", "wrong"),
        (r"da = \sum_{t=1}^T dh_t h_{t-1}", "right"),
    ],
)
def test_a_line_counted_from_one(line, verdict):
    assert cr.check(line, cr.Model.parse(COUNTED)).lines[0].verdict == verdict


def test_our_own_lines_are_right():
    model = cr.Model.load("deep")
    report = cr.check(repr(model.backprop()).replace(", with ", "\n"), model)
    assert {line.verdict for line in report.lines} == {"right"}


def test_a_symmetric_matrix_has_the_symmetric_gradient():
    model = cr.Model.parse("input y[n]\nparam K[n,n] spd\nloss L = y @ solve(K, y)/2 + logdet(K)/2")
    report = cr.check("a = inv(K) @ y\ndK = (inv(K) - outer(a, a))/2\ndK = inv(K)/2", model)
    assert [line.verdict for line in report.lines] == ["right", "right", "wrong"]
