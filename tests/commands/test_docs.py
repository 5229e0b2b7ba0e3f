"""Every example in the README and the manual runs."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

from chainrule.cli.main import main

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r'^(`{3,})(\w*)(?: title="([^"]+)")?\n(.*?)^\1$', re.M | re.S)
OPTIONAL = {"torch": "torch", "jax": "jax", "numba": "numba", "dask": "dask", ".pdf": "typst"}


def check_comments(source, namespace):
    """A line `print(...)  # text` must print that text."""
    promised, printed = re.findall(r"^print\(.*\)  # (.*)$", source, re.M), []
    namespace["print"] = lambda *parts: printed.append(" ".join(map(str, parts)))
    exec(source, namespace)
    assert set(promised) <= set(printed)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}
    blocks = FENCE.findall(text)
    for word, module in OPTIONAL.items():
        if any(word in block[3] for block in blocks if block[1] in ("python", "sh")) and not find_spec(
            module
        ):
            pytest.skip(f"{module} is not installed")
    for _, language, file, body in blocks:
        if file:
            (tmp_path / file).write_text(body, encoding="utf-8")
        elif language == "python":
            check_comments(body, namespace)
        elif language == "sh":
            for line in re.findall(r"^chainrule (.*)", body.replace("\\\n", " "), re.M):
                words = shlex.split(line, comments=True)
                if words[0] == "serve":  # it never returns, and tests/workbench runs it
                    continue
                assert main(words) in ((0, 1) if words[0] == "check" else (0,)), line


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for address, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / address if address else page
            assert target.exists(), (page.name, address)
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings], page.name
