import base64
import warnings
from xml.etree import ElementTree

import matplotlib as mpl

from graphdecant.reports.page import plot

LABELS = ["日本語", "$5 to $10", "<b>&"]


def test_a_plot_keeps_its_text_is_repeatable_and_changes_no_global_setting():
    def settings():
        return mpl.rcParams["svg.fonttype"], mpl.rcParams["text.parse_math"], list(warnings.filters)

    def draw(figure):
        assert settings() == before
        axes = figure.subplots()
        axes.scatter([0, 1, 2], [1, 3, 2])
        axes.set_xticks([0, 1, 2], LABELS)

    with warnings.catch_warnings(action="error"):
        before = settings()
        first, second = plot("a", draw), plot("a", draw)
    assert first == second
    svg = ElementTree.fromstring(base64.b64decode(first.svg_base64))
    assert set(LABELS) <= {text.text for text in svg.findall(".//{*}text")}
