"""The bundled examples."""

from __future__ import annotations

import re
from pathlib import Path

from chainrule.ir.errors import ChainruleError, listed, nearest

FOLDER = Path(__file__).parent


def example_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.eq"))


def title_of(text: str) -> str:
    """Of a bundled model or lesson, which starts with it."""
    title = re.match(r"(?:title|#) (.*)", text)
    return title[1] if title else ""


def bundled(name: str) -> Path:
    names = example_names()
    if name not in names:
        remedy = nearest(name, names) + f"The examples are {listed(names, 40)}."
        raise ChainruleError(f"There is no file or example called {name}.", remedy)
    return FOLDER / f"{name}.eq"


def example_path(model: str | Path) -> Path:
    """A path as it is or, if there is no such file, the bundled example of that name."""
    path = Path(model)
    return path if path.is_file() or str(model) != path.stem else bundled(str(model))
