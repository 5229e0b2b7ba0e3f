"""What a command does to the files and streams around it."""

import json
import os
import stat
import subprocess
import sys

import pytest

import chainrule as cr
from chainrule.cli.main import main

PROGRAM = [sys.executable, "-m", "chainrule"]


def test_an_input_is_not_overwritten(tmp_path, capsys):
    model, link = tmp_path / "m.eq", tmp_path / "link.py"
    model.write_text(text := "param w = 1\nloss L = w^2\n")
    link.symlink_to(model)
    for target in (model, link):
        assert main(["code", str(model), "-o", str(target)]) == 2
        assert model.read_text() == text and "destroy" in capsys.readouterr().err


def test_a_file_keeps_its_mode_and_a_pipe_stays_one(tmp_path):
    private, pipe = tmp_path / "m.py", tmp_path / "pipe.py"
    private.touch(0o600)
    assert main(["code", "neuron", "-o", str(private)]) == 0
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    assert main(["code", "neuron", "-o", str(pipe)]) == 0
    assert os.read(reader, 1 << 16) == private.read_bytes() and pipe.is_fifo()
    os.close(reader)


def test_redirected_output_is_utf8():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*PROGRAM, "diff", "θ^2", "--wrt", "θ"], capture_output=True, env=environment)
    assert "2*θ" in done.stdout.decode()


def test_a_closed_standard_output_is_no_traceback():
    done = subprocess.run(
        [*PROGRAM, "grad", "neuron"], stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1)
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_json_has_no_bare_infinity(capsys):
    assert main(["eval", "inf", "--json"]) == 0
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["value"] == "inf"


@pytest.mark.parametrize("make", [cr.Model, cr.Model.parse, cr.Model.load])
def test_a_model_of_something_else_is_refused(make):
    with pytest.raises(cr.ChainruleError):
        make(42)


def test_an_array_too_large_for_memory_is_refused():
    function = cr.Model.parse("param x[n]\nloss L = sum(sin(x[i]*x[j]*x[k]), i, j, k)").compile()

    def exhausted(**values):
        raise MemoryError("Unable to allocate 7 PiB")

    function.function = exhausted
    with pytest.raises(cr.ChainruleError, match="not enough memory.*7 PiB"):
        function(x=[1.0])
