"""The benchmarks are too slow for the tests, but what they take from the package must exist."""

import ast
from pathlib import Path
from pkgutil import resolve_name

import pytest

BENCHMARKS = sorted((Path(__file__).parents[2] / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("path", BENCHMARKS, ids=lambda path: path.name)
def test_its_imports_resolve(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("chainrule"):
            for alias in node.names:
                assert resolve_name(f"{node.module}.{alias.name}") is not None
