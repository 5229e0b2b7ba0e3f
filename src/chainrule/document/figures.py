"""Plots: how they look in every format, and the plot of a formula with its derivative."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from chainrule.core.expr import sym
from chainrule.core.names import GREEK, parse_name
from chainrule.document.blocks import Plot, say
from chainrule.document.subject import Subject
from chainrule.document.working import math

# Mid tones, which read on white and on black. A page swaps INK for its own text colour.
INK = "#333334"
PALETTE = ("#2f7ed8", "#e0592a", "#2a9d6f", "#a15fd0", "#c99700", "#d6548e", "#7f8c99")
_STYLE = {
    "svg.hashsalt": "chainrule", "font.size": 11, "font.family": "sans-serif",
    "text.color": INK, "axes.labelcolor": INK, "axes.edgecolor": INK, "xtick.color": INK, "ytick.color": INK,
    "axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.7, "legend.frameon": False,
    "lines.linewidth": 2, "text.parse_math": False, "axes.formatter.useoffset": False,
}  # fmt: skip
_NO_DATES = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
}


def image(plot: Plot, kind: str, is_alone: bool = False) -> bytes:
    """The plot as "svg", "pdf" or "png". The same plot gives the same bytes.

    One that `is_alone` in a file has its own paper and letters; any other takes them from the page.
    """
    from matplotlib import style as styles
    from matplotlib.figure import Figure

    style: Any = {**_STYLE, "axes.prop_cycle": f"cycler(color={list(PALETTE)})"}
    style["svg.fonttype"] = "path" if is_alone else "none"
    with styles.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, buffer = Figure(figsize=plot.size, layout="constrained"), io.BytesIO()
        plot.draw(figure)
        figure.savefig(
            buffer,
            format=kind,
            transparent=not is_alone and kind != "png",
            metadata=_NO_DATES.get(kind),
            dpi=150,
        )
    return buffer.getvalue()


def plain_name(spelling: str) -> str:
    """A name for an axis."""
    name = parse_name(spelling)
    return spelling if name.accent or name.sub or name.sup else GREEK.get(name.stem, spelling)


def curves_plot(
    curves: Sequence[Subject], name: str, fixed: Mapping[str, Any], marked: Any = None
) -> Plot | None:
    import numpy as np

    def sample(low: float, high: float) -> tuple[Any, list[Any]]:
        x = np.linspace(low, high, 481)
        ys = [curve.query.unchecked({**fixed, name: x}) + 0 * x for curve in curves]
        return x, [np.where(np.isfinite(y) & np.isfinite(ys[0]), y, np.nan) for y in ys]

    points = np.ravel(np.asarray([] if marked is None else marked, dtype=float))
    reach = max(5.0, 1.2 * float(np.max(np.abs(points), initial=0)))
    x, ys = sample(-reach, reach)
    inside = x[np.isfinite(ys[0])]
    if len(inside) < 5:
        return None
    x, ys = sample(inside[0], inside[-1])
    finite = np.concatenate([y[np.isfinite(y)] for y in ys])
    low, high = np.percentile(finite, [8, 92])
    # Poles and fast growth would flatten everything else.
    low, high = max(finite.min(), low - (high - low)), min(finite.max(), high + (high - low))
    margin = 0.06 * (high - low) or 1.0

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        axes.axhline(0, color=INK, linewidth=0.5, alpha=0.4)
        for y, label, dashes in zip(ys, ("the formula", "its derivative"), ("-", "--"), strict=True):
            gaps = np.abs(np.diff(y))
            beside = np.minimum(np.roll(gaps, 1), np.roll(gaps, -1))
            jumps = np.flatnonzero((gaps > margin) & ((gaps > 20 * beside) | (gaps > high - low))) + 1
            (line,) = axes.plot(np.insert(x, jumps, np.nan), np.insert(y, jumps, np.nan), dashes, label=label)
            if 0 < len(points) <= 12:
                curve = curves[label == "its derivative"]
                axes.plot(
                    points,
                    curve.query.unchecked({**fixed, name: points}) + 0 * points,
                    "o",
                    color=line.get_color(),
                    markersize=5,
                )
        axes.set(xlabel=plain_name(name), ylim=(low - margin, high + margin))
        figure.legend(loc="outside upper center", ncols=2)

    order = {1: "", 2: "second ", 3: "third "}.get(len(curves[1].wrt), "higher ")
    caption = say("The formula and its {}derivative, as {} varies.", order, math(sym(name), curves[0].style))
    return Plot(draw, caption, "A plot of the formula and its derivative")
