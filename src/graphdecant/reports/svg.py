"""A figure as SVG whose text the browser draws, so that labels in any script show.

Matplotlib does that only under a global setting, which other threads' figures would see too.
"""

import io
import re
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from rich.cells import cell_len


class _Renderer(RendererSVG):
    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        # Measuring a letter that Matplotlib's own font lacks would raise a warning.
        stand_in = "".join(c if c.isascii() else "x" * cell_len(c) for c in s)
        return super().get_text_width_height_descent(stand_in, prop, ismath)

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, *_: Any, **__: Any
    ) -> None:
        self.writer.element(
            "text",
            s,
            transform=f"translate({x:.1f} {y:.1f}) rotate({-angle:g})",
            style=f"font: {prop.get_size_in_points():g}px 'DejaVu Sans', Verdana, sans-serif; "
            f"fill: {to_hex(gc.get_rgb())}",
        )


class _Canvas(FigureCanvasBase):
    renderer: _Renderer

    def get_renderer(self) -> _Renderer:
        return self.renderer


def to_svg(figure: Figure) -> str:
    """The same figure always gives the same text."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a label such as "$5 to $10" is no formula
    image, canvas = io.StringIO(), _Canvas(figure)
    figure.set_dpi(72)
    canvas.renderer = _Renderer(*figure.bbox.size, image, metadata={"Date": None})
    figure.draw(canvas.renderer)
    canvas.renderer.finalize()
    numbers: dict[str, int] = {}  # for Matplotlib's random ids
    return re.sub(
        r'(?:(?<= id=")|(?<=href="#)|(?<=url\(#))\w*[0-9a-f]{10}\b',
        lambda found: f"i{numbers.setdefault(found[0], len(numbers))}",
        image.getvalue(),
    )
