"""One document in five formats, at each level of detail, and with a user's templates."""

import re
import shutil
import subprocess
import sys
from html import unescape

import nbformat
import pytest
from hypothesis import given
from markdown_it import MarkdownIt
from strategies import any_formulas, seeded

import chainrule as cr
from chainrule.cli.main import main
from chainrule.document.blocks import Equations, Page
from chainrule.document.pages import Document
from chainrule.document.working import row
from chainrule.lessons import Lesson
from chainrule.printing.latex import Style

AWKWARD = ["<b>", "50% & $5", r"\input{x}", "#x", "*a* [b](c) `d` @e //f ~g"]
AWKWARD_MODEL = f"""title <b> 50% & $5
input x "{" ".join(AWKWARD)}" = 2
param w = 0.5
loss L = (w*x)^2    # {" ".join(AWKWARD)}
"""
LESSON = r"""# A *lesson* on $\alpha$

Some **bold**, ~~old~~ and `code`, a [link](https://example.org/a_b?c=1%20#d), $\mathbf{x} \in \mathbb{R}^n$.

$$\begin{align} a &= \binom{n}{k} \\
&= \underbrace{\overline{x}}_{\text{mean}} + \boxed{\vec{v}} \end{align}$$

3. three
   - $|x| < 1$

> A quote.

| $|x|$ | b |
|--|--:|
| 1 | {{ 2/3 }} |

---

![A dot](dot.png)

```chainrule
diff x^2 sin x --at x=2
plot where(x > 0, x, 0)
integrate 2x --from 0 --to 3
model cake_matrix
forward
backward
```
""".replace("| $|x|$ |", r"| $\lvert x \rvert$ |")


@pytest.fixture(scope="module")
def neuron():
    return cr.Model.load("neuron").explain()


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    from matplotlib.image import imsave

    folder = tmp_path_factory.mktemp("lesson")
    imsave(folder / "dot.png", [[0, 1], [1, 0]])
    return Lesson(LESSON, folder / "lesson.md").explain()


def words_of(html):
    return unescape(re.sub(r"<(style|script).*?</\1>|<[^>]*>", "", html, flags=re.S))


def pdf_text(path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    return " ".join(
        subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True, check=True).stdout.split()
    )


def pdflatex(path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", path.name]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull \\hbox" not in done.stdout
    return pdf_text(path.with_suffix(".pdf"))


def text_in(document, path, **options):
    """What a reader of the finished format sees."""
    if path.suffix == ".pdf":
        pytest.importorskip("typst", reason="the pdf extra is not installed")
    document.save(path, **options)
    if path.suffix in (".tex", ".pdf"):
        return pdflatex(path) if path.suffix == ".tex" else pdf_text(path)
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        text = "\n\n".join(c.source for c in nbformat.reads(text, 4).cells if c.cell_type == "markdown")
    return words_of(text if path.suffix == ".html" else MarkdownIt().enable("table").render(text))


ENDINGS = ["html", "tex", "pdf", "md", "ipynb"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_format_has_the_neuron_s_numbers(neuron, tmp_path, ending):
    text = text_in(neuron, tmp_path / f"n.{ending}")
    for number in ("0.7311", "0.3133", "1.3679", "0.1966", "0.5379", "0.5269", "0.0731", "0.2724"):
        assert number in text
    assert not re.search("[\ue000-\ue003]", text)


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_format_holds_all_of_a_lesson(lesson, tmp_path, ending):
    text = text_in(lesson, tmp_path / f"l.{ending}")
    for words in ("bold", "three", "A quote.", "0.6667", "1.9726", "7.524"):
        assert words in text


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_user_s_words_stay_text(tmp_path, ending):
    text = text_in(cr.Model.parse(AWKWARD_MODEL).explain(), tmp_path / f"a.{ending}", detail="results")
    for words in AWKWARD:
        assert words.replace(" ", "") in text.replace(" ", "")


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_same_input_gives_the_same_bytes(ending):
    if ending == "pdf":
        pytest.importorskip("typst", reason="the pdf extra is not installed")
    one, other = (cr.diff("x^2 sin x").explain({"x": 1}).files(f"d.{ending}") for _ in range(2))
    assert one == other


def test_any_formula_is_set_by_typst(tmp_path):
    rows = []

    @seeded(60)
    @given(any_formulas)
    def collect(e):
        rows.append(row(e, [], Style()))

    collect()
    document = Document(Page("Formulas", [Equations([made]) for made in rows if len(made.left) < 4]))
    assert "Formulas" in text_in(document, tmp_path / "f.pdf")


@pytest.mark.parametrize(
    ("make", "result"),
    [
        (lambda: cr.Model.load("neuron").explain({"b": 0.4}), "0.2014"),
        (lambda: cr.Model.load("mlp").explain(), "W1"),
        (
            lambda: cr.diff("sum((X w)^2)", "w", given="X[n,d], w[d]").explain({"X": [[1, 2]], "w": [1, 1]}),
            "12.",
        ),
        (lambda: Lesson.load("one_neuron").explain(), "yhat - y"),
        (
            lambda: Lesson(
                "```chainrule\nformula x^2\ndiff\nintegrate --from 0 --to 3\neval --at x=7\n```"
            ).explain(),
            "49",
        ),
    ],
)
def test_a_notebook_runs(make, result):
    (data,) = make().files("n.ipynb").values()
    notebook, names = nbformat.reads(data.decode(), 4), {}
    nbformat.validate(notebook)
    *first, last = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    *statements, expression = last.splitlines()
    exec("\n".join([*first, *statements]), names)
    assert result in repr(eval(expression, names))


def test_levels_of_detail(neuron, tmp_path):
    results, steps, everything = (
        text_in(neuron, tmp_path / "n.md", detail=level) for level in ("results", "steps", "everything")
    )
    assert "0.2724" in results and "rule" not in results
    assert "Chain rule" in steps and "Finite" not in steps and "import numpy" not in steps
    assert "Finite" in everything and "import numpy" in everything
    with pytest.raises(cr.ChainruleError, match="results, outline, steps and everything"):
        neuron.save(tmp_path / "n.md", detail="all")


def test_a_latex_fragment_compiles_in_a_paper(neuron, tmp_path):
    neuron.save(tmp_path / "part.tex", fragment=True, detail="results")
    preamble = re.findall(r"^%   (.*)", (tmp_path / "part.tex").read_text(encoding="utf-8"), re.M)
    paper = [
        r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern}",
        *preamble,
        r"\begin{document}\input{part}\end{document}",
    ]
    (tmp_path / "paper.tex").write_text("\n".join(paper))
    assert "0.2724" in pdflatex(tmp_path / "paper.tex")


def test_a_web_fragment_leaves_its_host_alone(neuron, visit):
    (fragment,) = neuron.files("n.html", fragment=True).values()
    page = visit("<!doctype html><table><tr><td id=host>mine</table>" + fragment.decode())
    assert page.locator("#host").evaluate("e => getComputedStyle(e).borderBottomWidth") == "0px"
    page.get_by_role("button", name="Take a step").click()
    assert "0.2724" in page.locator(".readout").text_content()


@pytest.mark.parametrize("ending", ["html", "md", "tex", "pdf"])
def test_a_worksheet_has_no_answer_and_its_key_has_all(neuron, tmp_path, ending):
    text = text_in(neuron, tmp_path / f"w.{ending}", worksheet=True)
    assert "0.5" in text and not re.search(r"0\.\d{4}", text)
    key = tmp_path / f"w-key.{ending}"
    assert "0.2724" in (pdf_text(key) if ending == "pdf" else key.read_text(encoding="utf-8"))
    assert ending == "pdf" or "0.7311" not in (tmp_path / f"w.{ending}").read_text(encoding="utf-8")


def test_one_block_s_template_is_overridden(neuron, tmp_path):
    (tmp_path / "table.html.j2").write_text('<div class="mine">{{ table(block, level) }}</div>')
    (tmp_path / "extra.css").write_text(".mine { color: teal }")
    neuron.save(tmp_path / "n.html", templates=tmp_path)
    html = (tmp_path / "n.html").read_text(encoding="utf-8")
    assert html.count('<div class="mine"><div class="scroll"><table>') == 2 and "teal" in html


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("table.html.j2", "\n{{ block.nothing }}", "line 2"),
        ("table.html.j2", "\n\n{% if %}", "line 3"),
        ("tabel.html.j2", "", "table.html.j2"),
    ],
)
def test_a_faulty_template_is_refused(neuron, tmp_path, name, source, message):
    (tmp_path / name).write_text(source)
    with pytest.raises(cr.ChainruleError, match=message):
        neuron.save(tmp_path / "n.html", templates=tmp_path)
    assert not (tmp_path / "n.html").exists()


def test_a_pdf_without_its_extra_is_refused(neuron, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "typst", None)
    with pytest.raises(cr.ChainruleError, match=r"chainrule\[pdf\]"):
        neuron.save(tmp_path / "n.pdf")


def test_options_reach_every_command(tmp_path):
    assert main(["diff", "x^3", "-o", str(tmp_path / "d.md"), "--worksheet"]) == 0
    assert "3 x^{2}" not in (tmp_path / "d.md").read_text(encoding="utf-8")
    assert "3 x^{2}" in (tmp_path / "d-key.md").read_text(encoding="utf-8")


def test_the_check_resolves_a_small_value_and_stays_inside_the_domain():
    text = cr.Model.parse("param w = 1e-5, v = 1e-8\nloss L = 1 + w^2 + 1e-8*ln(v)").explain().markdown
    assert text.count("agrees") == 2 and text.count(r"$`2 \times 10^{-5}`$") == 2


def test_a_large_model_shows_each_pattern_once():
    lines = ["input x = 0.5", *(f"param w{k} = 0.{k + 1}\nh{k} = tanh(w{k}*x)" for k in range(120))]
    lines.append("loss L = (" + " + ".join(f"h{k}" for k in range(120)) + ")^2")
    html = cr.Model.parse("\n".join(lines)).explain().html
    assert "119 more" in html and len(html) < 200_000 and "goLive" not in html
