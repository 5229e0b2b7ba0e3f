import json

import pytest

import chainrule as cr

LINEAR = "param X[n,d], W[d,h]\noutput Y = X @ W\n"
ATTENTION = """param Q[B,n,d], K[B,m,d], V[B,m,h]
output O = softmax(Q @ K.T/sqrt(d)) @ V
"""


@pytest.fixture
def cost(run, tmp_path):
    def of(text, *options):
        (tmp_path / "m.eq").write_text(text)
        return run("grad", str(tmp_path / "m.eq"), "--cost", *options)

    return of


def test_a_linear_layer_takes_six_operations_for_each_weight_and_row(cost):
    assert "Both passes: 6*n*d*h\n" in cost(LINEAR)[1]
    assert "Both passes: 4*n*d*h, here 2,400\n" in cost(LINEAR, "--wrt", "W", "--at", "n=10,d=20,h=3")[1]


def test_products_are_counted_as_pytorch_counts_them(cost):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    X, A, B = (torch.ones(shape, requires_grad=True) for shape in [(5, 7), (7, 3), (3, 11)])
    with FlopCounterMode(display=False) as counter:
        (X @ A @ B).backward(torch.ones(5, 11))
    text = "param X[5,7], A[7,3], B[3,11]\noutput Y = (X @ A) @ B\n"
    assert json.loads(cost(text, "--json")[1])["cost"]["total"]["number"] == counter.get_total_flops()


def test_attention_keeps_its_weights_and_has_a_shorter_sum(cost):
    found = json.loads(cost(ATTENTION, "--json")[1])["cost"]
    assert [kept["text"] for kept in found["kept"].values()] == ["B*n*m"]
    out = cost(ATTENTION)[1]
    assert "2*B*n*h in place of 2*B*n*m" in out and out.count("(tested)") == 3
    assert "shorter" not in cost(ATTENTION, "--at", "B=1,n=4,m=4,d=8,h=8")[1]


@pytest.mark.parametrize(
    "sizes, words", [("n=2.5", "whole number"), ("n=0", "whole number"), ("n=2,k=3", "n, d and h")]
)
def test_a_size_that_is_none_is_refused(cost, sizes, words):
    status, _, error = cost(LINEAR, "--at", sizes)
    assert status and words in error


def test_work_done_ahead_of_a_loop_is_counted_with_the_line_that_needs_it(run):
    out = run("grad", "rnn", "--cost")[1]
    assert "dh      2*T*m^2 + 2*T*m," in out and "da      4*T*m," in out


def test_the_document_has_the_cost(tmp_path):
    cr.Model.parse(LINEAR).explain().save(tmp_path / "m.md")
    assert "The cost" in (text := (tmp_path / "m.md").read_text()) and "6 n d h" in text
