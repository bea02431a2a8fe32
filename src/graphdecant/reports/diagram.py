"""Small drawings of nodes and edges, as SVG. Matplotlib would take a hundred times as long."""

import base64
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np
from rich.cells import cell_len

from graphdecant.reports.page import INK, Plot

FONT = 12
CORNERS = (0, 4, 3, 5, 6)
"""Of each shape of node; the first is a circle."""


class Diagram:
    """Later marks lie over earlier ones. Points are (x, y), from the top left."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
        self._svg.set("style", f"font: {FONT}px system-ui, sans-serif")

    def _add(self, tag: str, **attributes: Any) -> ElementTree.Element:
        def written(value: Any) -> str:
            return value if isinstance(value, str) else f"{value:.4g}"

        named = {name.replace("_", "-"): written(value) for name, value in attributes.items()}
        return ElementTree.SubElement(self._svg, tag, named)

    def _polygon(self, points: Any, **attributes: Any) -> None:
        self._add("polygon", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), **attributes)

    def line(self, start: Any, end: Any, colour: str, width: float, dashed: bool = False) -> None:
        path = "M{:.0f} {:.0f}L{:.0f} {:.0f}".format(*start, *end)
        dashes = {"stroke_dasharray": "5 4"} if dashed else {}
        self._add("path", d=path, stroke=colour, stroke_width=width, **dashes)

    def arrowhead(self, start: Any, end: Any, colour: str, gap: float) -> None:
        """On the line from `start`, stopping `gap` short of its `end`."""
        along = (end - start) / max(float(np.linalg.norm(end - start)), 1e-6)
        tip, across = end - gap * along, along[::-1] * [3.5, -3.5]
        self._polygon([tip, tip - 8 * along + across, tip - 8 * along - across], fill=colour)

    def node(
        self, point: Any, colour: str, radius: float, shape: int = 0, rim: float = 0.7
    ) -> None:
        style = {"fill": colour, "stroke": INK, "stroke_width": rim}
        if corners := CORNERS[shape % len(CORNERS)]:
            angles = 2 * np.pi * (np.arange(corners) + 0.5) / corners
            self._polygon(point + 1.25 * radius * np.c_[np.sin(angles), np.cos(angles)], **style)
        else:
            self._add("circle", cx=point[0], cy=point[1], r=radius, **style)

    def text(self, point: Any, text: str, anchor: str = "middle", bold: bool = False) -> None:
        """`text` is printable. A white edge keeps it legible over lines."""
        halo = {"stroke": "#fff", "stroke_width": 3, "paint_order": "stroke"}
        style = {"fill": INK, "text_anchor": anchor, "font_weight": "bold" if bold else "normal"}
        self._add("text", x=point[0], y=point[1] + FONT / 3, **style, **halo).text = text

    def legend(self, entries: Sequence[tuple[str, str, int]]) -> None:
        """Names with their colours and shapes, in rows added below."""
        x = self.width
        for name, colour, shape in entries:
            length = 28 + round(0.6 * FONT * cell_len(name))
            if x + length > self.width:
                x, self.height = 4, self.height + 19
            self.node(np.array([x + 6, self.height - 10]), colour, 5, shape)
            self.text((x + 16, self.height - 10), name, "start")
            x += length

    def plot(self, description: str) -> Plot:
        self._svg.set("viewBox", f"0 0 {self.width} {self.height}")
        return Plot(description, base64.b64encode(ElementTree.tostring(self._svg)).decode())
