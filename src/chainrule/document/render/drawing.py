"""The computation graph as a plot, for the formats that take it as an image."""

from __future__ import annotations

from typing import Any

from chainrule.document.blocks import Graph, Node, Plot
from chainrule.document.figures import INK
from chainrule.ir.names import ACCENTS, GREEK, parse_name
from chainrule.printing.symbols import name_latex

_BLUE, _RED, _TINT, _GREY = "#1a5fb4", "#b93a16", "#edf3fb", "#5b6470"


def _name(axes: Any, node: Node, y: float) -> None:
    name = parse_name(node.name)
    if (name.stem + name.sub + name.sup).isascii() and (name.stem + name.sub + name.sup).isalnum():
        axes.text(
            node.x,
            y,
            f"${name_latex(node.name)}$",
            ha="center",
            size=13,
            parse_math=True,
            math_fontfamily="stix",
        )
    else:
        text = GREEK.get(name.stem, name.stem) + ACCENTS.get(name.accent, "") + name.sub + name.sup
        axes.text(node.x, y, text, ha="center", size=10)


def graph_plot(graph: Graph) -> Plot:
    def draw(figure: Any) -> None:
        from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
        from matplotlib.path import Path

        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, graph.width), ylim=(graph.height, 0))
        axes.set_axis_off()
        for *curve, tip in graph.edges:
            codes = [Path.MOVETO] + [Path.CURVE4] * (len(curve) - 1)
            axes.add_patch(PathPatch(Path(curve, codes), fill=False, edgecolor=_GREY, linewidth=0.8))
            x, y = curve[-1]
            dx, dy = (tip[1] - y) * 0.4, (x - tip[0]) * 0.4
            axes.add_patch(Polygon([tip, (x + dx, y + dy), (x - dx, y - dy)], facecolor=_GREY))
        for node in graph.nodes:
            top, is_param = node.y - node.height / 2, node.role == "param"
            box = FancyBboxPatch(
                (node.x - node.width / 2, top), node.width, node.height, "round,pad=0,rounding_size=7"
            )
            box.set(facecolor=_TINT if is_param else "white", edgecolor=_BLUE if is_param else INK)
            box.set_linewidth(1.8 if node.role == "output" else 0.8)
            axes.add_patch(box)
            _name(axes, node, top + 18)
            for text, down, colour in (
                (node.forward, 36, _BLUE if node.is_valued else _GREY),
                (node.backward, 51, _RED),
            ):
                axes.text(node.x, top + down, text.replace("-", "−"), ha="center", size=9.5, color=colour)

    return Plot(draw, graph.caption, "The computation graph", (graph.width / 72, graph.height / 72))
