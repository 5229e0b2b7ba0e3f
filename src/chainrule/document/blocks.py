"""The format-free document. A plain `str` is always text, and only `Math` and pieces hold LaTeX."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from chainrule.printing.breaking import Piece


@dataclass(frozen=True)
class Math:
    latex: str


@dataclass(frozen=True)
class Literal:
    """Text in a fixed-width font."""

    text: str


@dataclass(frozen=True)
class Strong:
    text: str


Inline = str | Math | Literal | Strong
Rich = Sequence[Inline]


def say(template: str, *parts: Inline | Rich) -> list[Inline]:
    """Our own sentence, with a part for each `{}`."""
    found: list[Inline] = []
    for words, part in zip(template.split("{}"), [*parts, ""], strict=True):
        found += [words, *(part if isinstance(part, (list, tuple)) else [part])]
    return [part for part in found if part != ""]


def series(parts: Sequence[Inline | Rich]) -> list[Inline]:
    """`a, b and c`."""
    return say(" and ".join(filter(None, [", ".join(["{}"] * (len(parts) - 1)), "{}" * bool(parts)])), *parts)


@dataclass
class Paragraph:
    parts: Rich
    is_aside: bool = False


@dataclass
class Row:
    """`left = side = side ...`, with a remark beside it."""

    left: Sequence[Piece]
    sides: Sequence[Sequence[Piece]]
    remark: Rich = ()
    sign: str = "="


@dataclass
class Equations:
    rows: Sequence[Row]
    is_result: bool = False


@dataclass
class StepLine:
    rule: str
    reason: Rich
    pieces: Sequence[Piece]
    verdict: str


@dataclass
class Steps:
    start: Sequence[Piece]
    lines: Sequence[StepLine]


@dataclass
class Fold:
    """Detail that a reader may skip. Only a screen can hide it."""

    summary: Rich
    blocks: Sequence[Block]
    is_open: bool = False


@dataclass
class Table:
    headers: Sequence[Rich]
    rows: Sequence[Sequence[Rich]]
    align: str  # for each column: "l", "r", or "p" for prose
    caption: Rich = ()


@dataclass
class Listing:
    source: str


@dataclass
class Node:
    """A box of the computation graph, by its centre, in points from the top left."""

    name: str
    role: str
    x: float
    y: float
    width: float
    height: float
    forward: str = ""
    backward: str = ""


@dataclass
class Graph:
    width: float
    height: float
    nodes: Sequence[Node]
    edges: Sequence[Sequence[tuple[float, float]]]  # cubic Bézier points, then the arrow's tip
    caption: Rich = ()


@dataclass
class Plot:
    """`draw` paints on a matplotlib Figure, in the colours of `figures.PALETTE`."""

    draw: Callable[[Any], None]
    caption: Rich
    description: str  # for readers who cannot see it
    size: tuple[float, float] = (5.6, 3.3)


@dataclass
class Section:
    title: Rich
    blocks: Sequence[Block]


Block = Paragraph | Equations | Steps | Fold | Table | Listing | Graph | Plot | Section


@dataclass
class Page:
    title: str
    blocks: list[Block] = field(default_factory=list)


def all_blocks(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        if isinstance(block, (Fold, Section)):
            yield from all_blocks(block.blocks)
