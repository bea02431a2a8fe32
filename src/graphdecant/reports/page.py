"""One self-contained HTML page: a verdict, then sections of text, plots and tables."""

import base64
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from graphdecant._utils.version import __version__
from graphdecant.io.atomic import replacing
from graphdecant.reports.svg import to_svg
from graphdecant.reports.text import Table

BLUE, ORANGE, GREY, INK = "#2563a8", "#d9730d", "#8a8f98", "#20242b"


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
    figure = Figure((8.6, height), layout="constrained")
    draw(figure)
    for axes in figure.axes:
        axes.spines[:].set_color(GREY)
        axes.spines[["right", "top"]].set_visible(False)
    for legend in figure.legends:
        legend.set_frame_on(False)
    return Plot(description, base64.b64encode(to_svg(figure).encode()).decode())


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
