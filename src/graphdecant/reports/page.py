"""One self-contained HTML page: a verdict, then sections of text, plots and tables."""

import base64
import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from graphdecant._utils.version import __version__
from graphdecant.io.atomic import replacing
from graphdecant.reports.svg import to_svg
from graphdecant.reports.text import Table

BLUE, ORANGE, GREY, INK = "#2563a8", "#d9730d", "#8a8f98", "#20242b"
WIDE, NARROW = 9.6, 4.4


class Plot(NamedTuple):
    description: str
    svg_base64: str
    narrow_base64: str = ""


@dataclass(frozen=True)
class Section:
    """A reader can sort the table, and search a long one. A gallery holds small plots."""

    title: str
    paragraphs: Sequence[str] = ()
    plot: Plot | None = None
    table: Table | None = None
    gallery: Sequence[Plot] = ()


def plot(
    description: str,
    draw: Callable[[Figure], None],
    height: float = 3.6,
    narrow_height: float = 4.4,
) -> Plot:
    """What `draw` puts on a figure, as an image that can run no script. A phone gets its own."""
    return Plot(description, _drawn(draw, WIDE, height), _drawn(draw, NARROW, narrow_height))


def legend(figure: Figure, *entries: Any, **options: Any) -> None:
    """Beside a wide figure, and below a narrow one."""
    if figure.get_figwidth() > NARROW:
        options |= {"loc": "outside right upper"}
    else:
        options |= {"loc": "outside lower center", "ncols": 2, "fontsize": "small"}
    figure.legend(*entries, frameon=False, **options)


def _drawn(draw: Callable[[Figure], None], width: float, height: float) -> str:
    figure = Figure((width, height), layout="constrained")
    draw(figure)
    for axes in figure.axes:
        axes.spines[:].set_color(GREY)
        axes.spines[["right", "top"]].set_visible(False)
    return base64.b64encode(to_svg(figure).encode()).decode()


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
    script = files("graphdecant.reports").joinpath("templates/tables.js").read_text("utf-8")
    page = templates.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        verdict=verdict,
        sections=sections,
        version=__version__,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
