"""The command, and the forms of the report."""

import json

import pytest

import chainrule as cr
from chainrule.cli.main import main

WORKING = "dL/dz = y − ŷ\ndL/dw2 = (y - yhat)*x2\n<script>x</script> = 1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_and_exit_status(tmp_path, capsys, encoding):
    (path := tmp_path / "working.txt").write_text(WORKING, encoding=encoding)
    assert main(["check", str(path), "--model", "neuron", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert report["first_wrong"] == 1 and report["lines"][0]["mistake"]["kind"] == "sign"
    assert report["lines"][1]["follows_from"] == [1] and report["lines"][2]["place"] == {
        "line": 3,
        "column": 2,
    }


def test_claims_and_values_on_the_command_line(capsys):
    assert main(["check", "z = 2.0", "--model", "neuron", "--at", "x1=3"]) == 0
    assert main(["check", "d/dx x^2 = x"]) == 1
    assert "Right line: d/dx x^2 = 2*x" in capsys.readouterr().out


def test_documents_keep_text_as_text(tmp_path):
    report = cr.check(WORKING, "neuron")
    report.save(tmp_path / "report.html")
    for html in ((tmp_path / "report.html").read_text(encoding="utf-8"), report._repr_html_()):
        assert "&lt;script&gt;" in html and html.count("<script>") == html.count("function addCopyButtons")
        assert "the sign is reversed" in html and "<math" in html


def test_code_is_run_from_a_file(tmp_path, capsys):
    source = (
        "print('loading')\ndef backward(yhat, y, x1, x2):\n    dz = yhat - y\n    return dz*x1, dz*x2, -dz\n"
    )
    (path := tmp_path / "mine.py").write_text(source)
    assert main(["check", "--code", f"{path}:backward", "--model", "neuron", "--json"]) == 1
    lines = json.loads(capsys.readouterr().out)["lines"]
    assert [line["text"] for line in lines if line["verdict"] == "wrong"] == ["db"]


@pytest.mark.parametrize("source", ["def f(:", "raise SystemExit(0)", "import no_such_module_here", "g = 1"])
def test_a_file_that_does_not_run_is_refused(tmp_path, capsys, source):
    (path := tmp_path / "mine.py").write_text(source)
    assert main(["check", "--code", f"{path}:f", "--model", "neuron"]) == 2
    assert "mine.py" in capsys.readouterr().err


@pytest.mark.parametrize("words", [[], ["missing.txt"], ["--code", "f.py:f"], ["-", "--model", "-"]])
def test_refusals(words):
    assert main(["check", *words]) == 2


def test_the_help_says_that_code_is_run(capsys):
    with pytest.raises(SystemExit):
        main(["check", "--help"])
    assert "RUNS" in capsys.readouterr().out
