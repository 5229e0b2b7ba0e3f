"""The notation of books and papers: ranges, likelihoods, words and print."""

from math import gamma, log, pi

import numpy as np
import pytest
from scipy import stats

import chainrule as cr

VALUES = {"x": [2.0, 3, 5], "y": [1.0, 0, 1]}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (r"s_t = \sum_{r=1}^{t} x_r", [2, 5, 10]),
        (r"G_t = \sum_{k=t}^T 2^{k-t} x_k", [28, 13, 5]),
        (r"\sum_{i=1}^n \sum_{j=i+1}^n x_i x_j", 31),
        (r"\sum_{i=0}^{n-1} \sum_{j=0}^{i} x_i y_j", 15),
        (r"\sum_t x_t \sum_{s=1}^{t-1} x_s", 31),
        (r"\sum_{i<j} x_i x_j", 31),
        (r"\sum_{1 \le i < j \le n} x_i x_j", 31),
        (r"\sum_{i \ne j} x_i x_j", 62),
        (r"\sum_{j \neq k} x_j", [8, 7, 5]),
        (r"\sum_{j \neq 2} x_j", 7),
        (r"\sum_{\substack{j=1 \\ j \ne 1}}^n x_j", 8),
        (r"\sum_{i: y_i = 1} x_i", 7),
        (r"\sum_{w \in V} x_w", 10),
        (r"\sum_{i=1}^n x_i + y_i", 12),
        (r"\sum_{i=1}^n x_i + 1", 11),
        (r"\prod_{i=1}^n x_i^{y_i}", 10),
        (r"\prod_{j \ne i} x_j", [15, 10, 6]),
        (r"∏_i x_i", 30),
        (r"\sum_i 1\{y_i = 1\} + \mathbb{1}[x_i > 2] + \mathbf{1}_{\{x_i = 5\}} + I(y_i = 0) + [x_i < 3]", 7),
        (r"\sum_i \ln\mathcal{N}(x_i \mid 1, 4)", stats.norm(1, 2).logpdf(VALUES["x"]).sum()),
        (
            r"\mathcal{N}(\mathbf{x}; \mathbf{y}, 4 I)",
            stats.multivariate_normal(VALUES["y"], 4).pdf(VALUES["x"]),
        ),
        (r"\ln\Gamma(2.5) + \binom{6}{2} + {4 \choose 2}", log(gamma(2.5)) + 21),
        (r"\sin 30^\circ + 5\% + \cos(60^{\circ})", 1.05),
        (r"f \stackrel{\text{def}}{=} 3^2.", 9),
        (r"\sum_k {x}_{k} {\bf y}^T {\bf y} \tag{4.1}", 20),
        (r"\newcommand{\sq}[1]{\left(#1\right)^2} \def\half{\frac12} \half\sq{\sq{1 + 1}}", 8),
        (r"\log \frac{1}{2} \exp(-1) - \log \frac{1}{2} e^{-1}", 0),
        (r"\log \frac{1}{\sqrt{2\pi}} \exp(-1)", -1 - log(2 * pi) / 2),
    ],
)
def test_reads_as_a_book_means_it(formula, expected):
    np.testing.assert_allclose(cr.evaluate(formula, VALUES), expected, atol=1e-15)


def test_a_normal_density_with_a_covariance_matrix():
    values = {"x": [1.0, 2], "mu": [0.5, 0], "Sigma": [[2.0, 0.3], [0.3, 1]]}
    expected = stats.multivariate_normal(values["mu"], values["Sigma"]).pdf(values["x"])
    assert cr.evaluate(r"\mathcal{N}(x | \mu, \Sigma)", values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "wrt", "expected"),
    [
        (r"\frac12 (target_{o1} - out_{o1})^2", "out_{o1}", "-target_o1 + out_o1"),
        (r"(pred - y)^2", "y", "-2*(pred - y)"),
        (r"\frac12 \sum_j (y_j - a^L_j)^2", "a^L_j", "a__L - y"),
        ("w^l a^(2) + k_*w^l", "w^l", "a^2 + k_"),
        (r"\log p(x|\theta)", "theta", "(∂p(x|theta)/∂theta)/p(x|theta)"),
        (r"\log \pi_\theta(a|s)", "theta", "(∂pi_theta(a|s)/∂theta)/pi_theta(a|s)"),
        (r"\sum_{i=1}^n i x_i^2", "x_i", "2*x[i]*i"),
        (r"\sum_{n=0}^N n x_n^2", "x", "2*x[n]*n"),
        (r"\|x\|^2 x_1", "x_2", "2*x_1*x_2"),
    ],
)
def test_names_letters_and_counting_are_the_users(formula, wrt, expected):
    assert cr.diff(formula, wrt).text == expected


def test_a_result_counted_from_one_reads_back():
    result = cr.diff(r"\sum_{i=1}^n i x_i^2 + \left(\sum_{j=2}^n j x_j\right)^2", "x_k")
    assert result.indices == ("k",)
    np.testing.assert_allclose(cr.evaluate(f"G[k = 1..n] = {result.text}", VALUES), [4, 96, 156])
    np.testing.assert_allclose(result.at(VALUES), [4, 96, 156])


def test_a_label_picks_one_entry():
    loss = r"-\log \frac{\exp(u_o^T v_c)}{\sum_{w \in V} \exp(u_w^T v_c)}"
    u, v = np.array([[1.0, 0], [0.5, 2], [-1, 1]]), np.array([0.3, -0.2])
    p = np.exp(u @ v) / np.exp(u @ v).sum()
    np.testing.assert_allclose(cr.diff(loss, "v_c").at(u=u, v_c=v, o=2), p @ u - u[1])
    np.testing.assert_allclose(cr.diff(loss, "u_o").at(u=u, v_c=v, o=2), (p[1] - 1) * v)
    assert cr.evaluate(r"\sum_{i=1}^n u_{i,y_i}", {"u": u, "y": [1, 2, 2]}) == 4
    with pytest.raises(cr.ChainruleError, match="from 1 to 3"):
        cr.evaluate(loss, {"u": u, "v_c": v, "o": 0})


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (r"\log \lambda \exp(-\lambda x)", "two ways"),
        (r"\frac{1}{next}", r"\mathrm{next} or n e x t"),
        (r"\sum_{i \in A} x_i - \sum_{i \in B} x_i", "two different sets"),
        (r"\sum_{j \in N(i)} x_j", "whole, named set"),
        (r"\newcommand{\f}{\f\f} \f", "through itself"),
        (r"\mathcal{N}(0, 1)", "needs its variable"),
        (r"\begin{bmatrix} x & 1 \\ 2 \end{bmatrix}", "unequal length"),
    ],
)
def test_what_is_not_clear_is_refused(formula, words):
    with pytest.raises(cr.ChainruleError) as caught:
        cr.diff(formula, "x")
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "word", ["prod", "stop", "sg", "round", "clip", "Gamma", "lgamma", "binomial", "solve", "logdet"]
)
def test_a_users_own_name_or_function_wins(word):
    assert cr.Model.parse(f"param {word} = 2\nloss L = {word}(1 + {word})").compile()() == (6, {word: 5})
    assert cr.Model.parse(f"L = 3*{word}").params == [word]
    assert cr.Model.parse(f"param w = 2\n{word}(u) = u^3\nloss L = {word}(w)").compile()() == (8, {"w": 12})
