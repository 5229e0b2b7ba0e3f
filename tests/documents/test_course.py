"""What a course needs of a lesson: its apparatus, other values, worksheets and variants."""

import math
import re

import numpy as np
import pytest

import chainrule as cr
from chainrule.cli.main import main
from chainrule.document.blocks import Equations, all_blocks
from chainrule.lessons import Lesson
from chainrule.lessons.variants import variants

SLOPE = "```chainrule\ninput x = 2, y = 3\nparam w = 0.5\nz = w*x\nloss L = (z - y)^2\n```\n"


def texts(document, ending="md", **options):
    return [data.decode() for data in document.files(f"out.{ending}", **options).values()]


def numbers(document):
    return [float(text) for text in re.findall(r"\$`(-?[\d.]+)`\$", document.markdown)]


def marks(text):
    blocks = all_blocks(Lesson(text).explain().page.blocks)
    return [row.number for block in blocks if isinstance(block, Equations) for row in block.rows]


@pytest.mark.parametrize(
    ("front", "author"),
    [
        ("author: Ada <b>", "Ada <b>"),
        ("authors: [Ada, 'O''Neil, B.', \"Cy\"]", "Ada, O'Neil, B. and Cy"),
        ("author:\n- Ada\n- Bo", "Ada and Bo"),
        ("author:\n  - name: Ada\n    affiliation: Here\n  - name: Bo", "Ada and Bo"),
    ],
)
def test_front_matter_names_the_authors(front, author):
    document = Lesson(f"---\n{front}\ndate: '1 May'\n---\nText").explain()
    assert (document.page.author, document.page.date) == (author, "1 May")
    assert "<b>" not in document.html and r"\date{1 May}" in document.latex


def test_footnotes_are_numbered_as_they_are_cited():
    text = SLOPE + "A[^b] B[^a] C[^b] [^none]\n\n[^a]: First\n  and *more*.\n[^b]: It is {{ L }}.\n\nEnd."
    document = Lesson(text).explain()
    assert "A[^1] B[^2] C[^1]" in document.markdown and "End." in document.markdown
    assert document.markdown.endswith("[^1]: It is $`4`$.\n[^2]: First and *more*.\n")
    assert document.latex.count(r"\footnote{") == 2 and document.html.count('href="#note-1"') == 2
    assert "$`4`$" not in texts(document, worksheet=True)[0]


@pytest.mark.parametrize(
    "definition",
    [
        r"\newcommand{\sq}[1]{#1^2}",
        "$$\n\\def\\sq#1{#1^2}\n$$",
        r"See $\newcommand\sq[1]{#1^2}$.",
        "---\nheader-includes: |\n  \\newcommand{\\sq}[1]{#1^2}\n---",
    ],
)
def test_a_macro_serves_the_math_and_the_blocks_below(definition):
    text = definition + "\n\n$\\sq{a}$\n\n```chainrule\neval \\sq{x} --at x=3 --as nine\n```\n{{ nine }}"
    document = Lesson(text).explain()
    assert "$`a^2`$" in document.markdown and numbers(document) == [9] and r"\sq" not in document.latex


def test_equations_are_numbered_and_cited_in_order():
    text = "By \\eqref{b}, $\\eqref{z}$ and \\ref{c}:\n\n$$a$$\n\n" + SLOPE
    text += "$$b \\label{b}$$\n\n$$t \\tag{A}$$\n\n$$c$$ {#c}\n\n"
    text += "\\begin{align}\nu &= 1 \\nonumber \\\\\n &\\le 2\n\\end{align}\n\n"
    text += "\\begin{equation*}v\\end{equation*}"
    assert marks(text) == ["", "1", "", "2", "A", "3", "", "4", ""]
    assert marks("---\nnumbered: true\n---\n" + text) == ["1", "2", "3", "4", "A", "5", "", "6", ""]
    document = Lesson(text).explain()
    assert "By (2), (1) and 3:" in document.markdown and r"\tag{A}" in document.latex
    assert 'href="#equation-2"' in document.html and 'id="equation-2"' in document.html


def test_other_values_reach_models_and_requests():
    text = (
        SLOPE
        + "{{ L }} {{ L --at x=0 }}\n```chainrule\nmodel\ndiff x^3 --at x=1 --as s\n```\n{{ x }} {{ s }}"
    )
    assert numbers(Lesson(text).explain(values={"x": 4})) == [1, 9, 4, 48]
    for values, words in (({"q": 1}, "not an input"), ({"z": 1}, "not an input"), ({"x": [1, 2]}, "shape")):
        with pytest.raises(cr.ChainruleError, match=words):
            Lesson(text).explain(values=values)


def test_a_worksheet_keeps_the_givens_and_lists_the_rest():
    text = (
        SLOPE
        + "{{ x }} {{ w --after step }} {{ z }} {{ 10*x --worksheet keep }}\n\n$$L = {{ y }} - {{ L }}$$"
    )
    document = Lesson(text).explain()
    sheet, key = texts(document, worksheet=True)
    assert re.findall(r"\$`(\d+)`\$", sheet) == ["2", "20"] and sheet.count(r"\underline") == 3
    assert (
        "{3}" in sheet and "Take $`w = 0.5`$." in sheet and "Take" in key and "Take" not in document.markdown
    )


def test_each_variant_has_tidy_numbers_and_their_answers():
    text = "```chainrule\nmodel neuron\n```\n{{ x1 }} {{ x2 }} {{ y }} {{ w1 }} {{ w2 }} {{ b }} {{ dL/dw2 }}"
    found = [numbers(document) for document in variants(Lesson(text), 12, seed=3, values={"x1": 3})]
    assert len(set(map(tuple, found))) == 12 and {row[2] for row in found} == {0, 1}
    for x1, x2, y, w1, w2, b, slope in found:
        assert x1 == 3 and x2 in (1, 2, 3, 4) and 0 < w1 < 1 and w1 == round(w1, 1) and -1 < b < 0
        assert slope == pytest.approx((1 / (1 + math.exp(-(w1 * x1 + w2 * x2 + b))) - y) * x2, abs=1e-4)


def test_variants_come_from_their_seed():
    model = cr.Model.load("neuron")
    three, two, other = ([d.markdown for d in variants(model, *given)] for given in ((3, 1), (2, 1), (2, 2)))
    assert three[:2] == two != other and len(set(three)) == 3


def test_variants_stay_in_the_domain_and_keep_their_gradients():
    text = "```chainrule\ninput a = 3, b = 2\nparam w = 2\nloss L = relu(w*ln(a - b + 0.5))\n```\n"
    for document in variants(Lesson(text + "{{ a - b }} {{ dL/dw }}"), 15):
        gap, slope = numbers(document)
        assert gap >= 1 and slope == pytest.approx(math.log(gap + 0.5), abs=1e-4)


def test_one_value_is_enough_for_a_class():
    text = "```chainrule\neval x^2 --at x=2 --as s\n```\n{{ x }} {{ s }}"
    found = np.array([numbers(document) for document in variants(Lesson(text), 30)])
    assert len(set(found[:, 0])) == 30 and (found[:, 1] == found[:, 0] ** 2).all()


def test_labels_and_shares_stay_what_they_are():
    text = "```chainrule\ninput t[n] in K = [0, 2], p[K] = [0.2, 0.3, 0.5]\nparam z[K] = [1, 2, 0.5]\n"
    text += "loss L = sum(z[t[i]], i) + sum(p*z)\n```\n{{ sum(p) }} {{ max(p) }}"
    assert {tuple(numbers(document)) for document in variants(Lesson(text), 4)} == {(1, 0.5)}


def test_a_table_s_grid_and_related_probabilities_stay():
    text = "```chainrule\neval k*P(A)/P(B) --at P(A)=0.2, P(B)=0.4, k=2 --as r\n"
    text += "eval x^2 --at x=1,2,4,8 --as s\n```\n{{ sum(s) }}"
    for document in variants(Lesson(text), 3):
        assert "P(A) = 0.2`" in document.markdown and numbers(document)[-1] == 85


def test_the_command_writes_each_quiz_with_its_key(tmp_path):
    assert main(["explain", "xor", "--variants", "2", "-o", str(tmp_path / "q.html")]) == 0
    pages = {path.name: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()}
    assert sorted(pages) == ["q-1-key.html", "q-1.html", "q-2-key.html", "q-2.html"]
    assert "variant 2: worksheet" in pages["q-2.html"] and "variant 2: answers" in pages["q-2-key.html"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("neuron --variants 0", "from 1 to 500"),
        ("neuron --variants 100000000", "from 1 to 500"),
        ("neuron --seed 1", "--variants"),
        ("mlp --variants 2", "no numbers"),
        ("neuron --variants 3 --at x1=1,x2=1,w1=1,w2=1,b=0", "Only 2"),
        ("one_neuron --at q=1", "q is not"),
    ],
)
def test_what_cannot_be_varied_is_refused(arguments, words, tmp_path, capsys):
    assert main(["explain", *arguments.split(), "-o", str(tmp_path / "q.md")]) == 2
    assert words in capsys.readouterr().err and not list(tmp_path.iterdir())
