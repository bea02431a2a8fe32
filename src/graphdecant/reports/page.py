"""One self-contained HTML page: a verdict, then sections of text, plots and tables."""

import base64
import io
import os
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from graphdecant._utils.version import __version__
from graphdecant.io.atomic import replacing
from graphdecant.reports.text import Table

BLUE, ORANGE, GREY, INK = "#2563a8", "#d9730d", "#8a8f98", "#20242b"
_STYLE: Any = {
    "axes.edgecolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, so labels in any script show
    "svg.hashsalt": "graphdecant",
    "text.parse_math": False,  # a label such as "$5 to $10" is no formula
}
_STYLING = threading.Lock()
"""Matplotlib's SVG settings are global, and two overlapping changes would never be undone."""


class Plot(NamedTuple):
    description: str
    svg_base64: str


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    plot: Plot | None = None
    table: Table | None = None


def plot(description: str, draw: Callable[[Figure], None], height: float = 3.0) -> Plot:
    """What `draw` puts on a page-wide figure, as an image that can run no script."""
    image = io.BytesIO()
    with _STYLING, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((8.6, height), layout="constrained")
        draw(figure)
        figure.savefig(image, format="svg", metadata={"Date": None})
    return Plot(description, base64.b64encode(image.getvalue()).decode())


def write_page(
    path: str | os.PathLike[str],
    title: str,
    subtitle: str,
    verdict: Sequence[str],
    sections: Sequence[Section],
) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("graphdecant.reports"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("page.html").render(
        title=title, subtitle=subtitle, verdict=verdict, sections=sections, version=__version__
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
