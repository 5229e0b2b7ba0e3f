import json
import re
from pathlib import Path

import numpy as np
import pytest

import chainrule as cr
from chainrule.api.training import with_saved_params
from chainrule.cli.main import main
from chainrule.document.blocks import Equations, Plot, Table, all_blocks

VERSION_1 = Path(__file__).parent / "fixtures" / "version_1.json"
SOFTMAX = "input X[n,d], Y[n,K] onehot\nparam W[d,K], b[K]\nP = softmax(X @ W + b)\nloss L = -sum(Y*log(P))/n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def as_json(capsys):
    def run(*words):
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def of_kind(blocks, kind):
    return [block for block in all_blocks(blocks) if isinstance(block, kind)]


def rows_of(table):
    return [[getattr(cell[0], "latex", cell[0]) for cell in row] for row in table.rows]


def equations_of(blocks):
    rows = [row for block in of_kind(blocks, Equations) for row in block.rows]
    return [["".join(piece[0] for piece in side) for side in (row.left, *row.sides)] for row in rows]


def test_the_and_gate_document_has_its_epochs_and_predictions():
    epochs, final = map(rows_of, of_kind(cr.Model.load("and_gate").explain().page.blocks, Table)[-2:])
    assert epochs[0] == ["0", "0.2544", "0.2261", "-0.3268", "0.7722", "3.0889", r"0.50,\ 0.46,\ 0.41,\ 0.29"]
    assert epochs[9] == ["9", "1.4081", "1.2782", "-1.9666", "0.4133", "1.6533", r"0.14,\ 0.33,\ 0.32,\ 0.49"]
    assert epochs[-1][:4] == ["999", "8.8798", "8.8735", "-13.4738"]
    assert [row[3] for row in final] == ["0.0000", "0.0099", "0.0100", "0.9863"]


def test_the_line_fit_document_works_one_point_first():
    source = cr.Model.load("line_fit").explain().latex
    assert re.search(r"5 \\cdot 4.*\b20\b.*20 - 19\.5.*\b0\.25\b", source, re.S)


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
def test_the_worked_update_is_the_one_that_ran(optimizer):
    run = cr.Model.load("line_fit").train(optimizer=optimizer, epochs=1)
    worked = {sides[0]: sides[-1] for sides in equations_of(run.blocks(8)) if len(sides) == 3}
    assert {name: float(worked[name]) for name in "ab"} == pytest.approx(run.params, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "pictures"),
    [
        ("line_fit", ["loss curve", "loss surface", "fitted line"]),
        ("logistic_fit", ["loss curve", "decision boundary"]),
        ("xor", ["loss curve", "decision boundary"]),
        ("three_classes", ["loss curve", "decision boundary"]),
    ],
)
def test_each_example_learns_and_gets_its_pictures(name, pictures):
    run = cr.Model.load(name).train()
    assert run.loss < 0.6 * run.losses[0]
    document = run.explain()
    for plot, picture in zip(of_kind(document.page.blocks, Plot), pictures, strict=True):
        assert picture in plot.description
    assert document.html.count('<svg role="img"') == len(pictures)


def test_labels_stay_text_on_the_page():
    run = cr.Model.parse(SOFTMAX).train({"X": [[0, 1], [1, 0]], "Y": ["<b>$x", "_y\\"]}, epochs=2)
    assert "<b>$x" not in run.explain().html and "&lt;b&gt;$x" in run.explain().html
    assert "<b>" not in run._repr_html_() and "data:image/png" in run._repr_html_()


def test_history_holds_the_parameters_after_each_marked_epoch():
    model = cr.Model.load("line_fit")
    snapshot = model.train().history[4]
    assert snapshot.params == model.train(epochs=5).params
    np.testing.assert_allclose(
        snapshot.predictions, snapshot.params["a"] * np.arange(6) + snapshot.params["b"]
    )


def test_version_1_of_the_file_opens_and_keeps_its_labels(as_json):
    Path("m.eq").write_text(SOFTMAX)
    Path("rows.csv").write_text("p,q,Y\n1,2,élan\n", encoding="utf-8")
    result = as_json(
        "eval", "m.eq", "--params", str(VERSION_1), "--data", "rows.csv", "--columns", "X = (p, q)"
    )
    assert result["value"] == pytest.approx(np.log1p(np.exp(2.2 - 3.25)))
    assert result["classes"] == ["élan"] and result["accuracy"] == 1


def test_saved_parameters_serve_eval_grad_and_explain(as_json):
    a, b = as_json("train", "line_fit", "--save", "p.json")["params"].values()
    Path("new.csv").write_text("X\n10\n-1\n")
    assert as_json("eval", "line_fit", "--params", "p.json", "--data", "new.csv")["value"] == [
        10 * a + b,
        b - a,
    ]
    assert as_json("eval", "a*x + b", "--params", "p.json", "--data", "new.csv")["value"] == [
        10 * a + b,
        b - a,
    ]
    assert as_json("grad", "line_fit", "--params", "p.json")["grads"]["b"] == pytest.approx(
        2 * (4 * a + b - 19.5)
    )
    assert main(["explain", "line_fit", "--params", "p.json", "-o", "one.html"]) == 0
    assert "not trained again" in Path("one.html").read_text(encoding="utf-8")


def test_new_rows_get_a_class_without_a_target(as_json):
    as_json("train", "and_gate", "--save", "p.json")
    assert as_json("eval", "and_gate", "--params", "p.json", "--at", "x1=1", "--at", "x2=0,1")["classes"] == [
        "0",
        "1",
    ]


def test_new_rows_cannot_bring_labels_of_their_own():
    run = cr.Model.parse(SOFTMAX).train({"X": [[0, 1], [1, 0]], "Y": ["a", "b"]}, epochs=2)
    with pytest.raises(cr.ChainruleError, match="training did not see"):
        run.predict({"X": [[0, 1]], "Y": ["c"]})
    with pytest.raises(cr.ChainruleError, match="not a finite number"):
        cr.Model.load("line_fit").train().predict({"x": ["low", "high"]})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "Upgrade"),
        ("chainrule-params", "other", "not a file of parameters"),
        ("]],", "]", "is JSON"),
        ('"b"', '"c"', "holds W and c"),
        ("[0.5, -0.5]", "[0.5]", "does not fit"),
        ("[0.5, -0.5]", "[0.5, NaN]", "b is not a finite number"),
    ],
)
def test_a_wrong_file_of_parameters_is_refused(old, new, message):
    Path("p.json").write_text(VERSION_1.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(cr.ChainruleError, match=message):
        with_saved_params(cr.Model.parse(SOFTMAX), "p.json")


def test_the_command_saves_an_interrupted_run(interrupt_after, capsys):
    interrupt_after(2)
    assert main(["train", "line_fit", "--json"]) == 130
    printed = json.loads(capsys.readouterr().out)
    assert json.loads(Path("line_fit.interrupted.json").read_text())["params"] == printed["params"]


def test_a_failed_run_leaves_the_saved_file():
    Path("p.json").write_text("earlier")
    assert main(["train", "line_fit", "--lr", "9", "--save", "p.json"]) == 2
    assert Path("p.json").read_text() == "earlier"


def test_the_bar_shows_only_when_wanted(capsys):
    model = cr.Model.load("line_fit")
    model.train()
    assert capsys.readouterr().err == ""
    model.train(progress=True)
    assert re.search(r"\d%.* epoch 1/200", capsys.readouterr().err)
