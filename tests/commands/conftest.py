import pytest

from chainrule.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        status = main(words)
        return (status, *capsys.readouterr())

    return command
