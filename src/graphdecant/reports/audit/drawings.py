"""The neighbourhood of a finding, and the condensed graph."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl
import scipy.sparse as sp
from matplotlib import colormaps
from matplotlib.colors import to_hex

from graphdecant._ops.adjacency import edge_list
from graphdecant._ops.tensors import dense
from graphdecant.data.graph import Graph
from graphdecant.reports.diagram import Diagram
from graphdecant.reports.page import BLUE, GREY, ORANGE, Plot
from graphdecant.reports.text import shortened
from graphdecant.teachers.validation import sample_indices

PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#6a3d9a"),
    *("#8c564b", "#b2df8a", "#e7298a", "#20242b"),
)
FAINT, BLANK = "#c4c8cf", "#fff"
AROUND_A_NODE, AROUND_AN_END, SHARED = 14, 7, 4
MIDDLE = 230.0
CONDENSED_NODES, CONDENSED_EDGES = 300, 1200


class Painter:
    """Colours nodes by their label and shapes them by their kind, alike in each of its drawings."""

    def __init__(self, graph: Graph, captions: pl.Series | None = None) -> None:
        self.graph, self.captions, self.ids = graph, captions, graph.own_ids
        self.is_labelled, self.kinds, self.classes = graph.labelled, graph.kinds, graph.classes()
        if graph.task == "classification":
            self.codes = graph.codes(self.classes)
        elif graph.task == "regression" and self.is_labelled.any():
            self.range = np.nanquantile(graph.y, [0.05, 0.95])

    def node(self, centre: int) -> Diagram:
        near = self._some(self._neighbours(centre), AROUND_A_NODE)
        right, left = np.array_split(near, 2)
        points = {centre: np.array([MIDDLE, 115])}
        points |= _arc(right, points[centre], 88, 1) | _arc(left[::-1], points[centre], 88, -1)
        return self._neighbourhood(points, [centre])

    def pair(self, source: int, target: int, is_missing: bool) -> Diagram:
        first, second = (
            np.setdiff1d(self._neighbours(n), [source, target]) for n in (source, target)
        )
        points = {source: np.array([MIDDLE - 55, 115]), target: np.array([MIDDLE + 55, 115])}
        for end, own, other, side in ((source, first, second, -1), (target, second, first, 1)):
            points |= _arc(
                self._some(np.setdiff1d(own, other), AROUND_AN_END), points[end], 48, side
            )
        for node, y in zip(
            np.intersect1d(first, second), (68, 162, 24, 206)[:SHARED], strict=False
        ):
            points[node] = np.array([MIDDLE, y])
        return self._neighbourhood(points, [source, target], BLUE if is_missing else ORANGE)

    def whole(self, points: np.ndarray, nodes: np.ndarray, width: int) -> Diagram:
        """Some nodes of a small graph, at those points of the unit square."""
        adjacency, diagram = self.graph.adjacency[nodes][:, nodes], Diagram(width, 460)
        points = 14 + points * [width - 28, 432]
        rows, columns, weights = edge_list(adjacency)
        for edge in np.argsort(-weights, kind="stable")[:CONDENSED_EDGES]:
            diagram.line(points[rows[edge]], points[columns[edge]], FAINT, 0.7)
        self._paint(
            diagram, dict(zip(nodes, points, strict=True)), [], 6 if len(nodes) < 150 else 4
        )
        return diagram

    def _neighbourhood(
        self, points: dict[int, np.ndarray], centres: list[int], colour: str = ""
    ) -> Diagram:
        diagram, nodes = Diagram(round(2 * MIDDLE), 230), list(points)
        links = self.graph.adjacency[nodes][:, nodes].toarray()
        for (row, first), (column, second) in combinations(enumerate(nodes), 2):
            if second in centres:
                diagram.line(points[first], points[second], colour, 3, dashed=True)
            elif links[row, column]:
                style = (GREY, 1.2) if first in centres else (FAINT, 0.6)
                diagram.line(points[first], points[second], *style)
        for one in (one for one in self.graph.edge_sets if one.directed is not False):
            for row, column in np.argwhere(one.outgoing[nodes][:, nodes].toarray()):
                if min(row, column) < len(centres) and not one.is_symmetric:
                    is_finding = max(row, column) < len(centres)
                    ends = points[nodes[row]], points[nodes[column]]
                    diagram.arrowhead(
                        *ends, colour if is_finding else GREY, 15 - 7 * (column >= len(centres))
                    )
        self._paint(diagram, points, centres, 7)
        for place, (node, (x, y)) in enumerate(points.items()):
            if node in centres:
                diagram.text((x, y), "AB"[place], bold=True)
            elif x == MIDDLE:
                diagram.text((x, y + (15 if y > 115 else -15)), self.name(node, 16))
            else:
                side = ((x + 11, y), "start") if x > MIDDLE else ((x - 11, y), "end")
                diagram.text(side[0], self.name(node, 15), side[1])
        return diagram

    def _paint(
        self, diagram: Diagram, points: dict[int, np.ndarray], centres: Sequence[int], radius: int
    ) -> None:
        labels = {node: self._label(node) for node in self._by_label(np.array(list(points)))}
        colours = self._colours(labels)
        for node, point in points.items():
            size, rim = (13, 2.0) if node in centres else (radius, 0.7)
            diagram.node(point, colours[node], size, self.kinds[node], rim)
        entries = {name: (colours[node], 0) for node, name in labels.items()}
        if self.graph.task == "regression" and self.is_labelled.any():
            ends = zip(self.range, ("{:.3g} or less", "{:.3g} or more"), strict=True)
            entries = {words.format(end): (self._shade(end), 0) for end, words in ends}
        shown = [(name, *style) for name, style in entries.items() if style[0] != FAINT]
        shown += [("other labels", FAINT, 0)] * (len(shown) < len(entries))
        if len(self.graph.kind_names) > 1:
            kinds = np.unique(self.kinds[list(points)])
            shown += [(f"kind {shortened(self.graph.kind_names[k], 20)}", BLANK, k) for k in kinds]
        diagram.legend(shown if self.is_labelled.any() else shown[1:])

    def _colours(self, labels: dict[int, str]) -> dict[int, str]:
        """Classes keep their colours if there are enough. Else the commonest here get one."""
        known = [node for node in labels if self.is_labelled[node]]
        if self.graph.task == "regression":
            found = {node: self._shade(self.graph.y[node]) for node in known}
        elif self.graph.task == "classification" and len(self.classes) <= len(PALETTE):
            found = {node: PALETTE[self.codes[node]] for node in known}
        else:
            names = [labels[node] for node in known]
            commonest = sorted(dict.fromkeys(names), key=names.count, reverse=True)
            palette = dict(zip(commonest, PALETTE, strict=False))
            found = {node: palette.get(labels[node], FAINT) for node in known}
        return dict.fromkeys(labels, BLANK) | found

    def _shade(self, value: float) -> str:
        return to_hex(colormaps["viridis"](float(np.interp(value, self.range, [0, 1]))))

    def _label(self, node: int) -> str:
        if not self.is_labelled[node]:
            return "no label"
        if self.graph.task == "classification":
            return shortened(self.classes[self.codes[node]], 24)
        if self.graph.task == "regression":
            return f"{self.graph.y[node]:.3g}"
        return shortened("|".join(map(str, self.classes[self.graph.y[node] > 0])) or "no tags", 24)

    def name(self, node: int, limit: int) -> str:
        caption = None if self.captions is None else self.captions[int(node)]
        return shortened(caption or self.ids[node], limit)

    def _neighbours(self, node: int) -> np.ndarray:
        return self.graph.adjacency[[node]].indices

    def _some(self, nodes: np.ndarray, most: int) -> np.ndarray:
        """Those with a label first, since they are the evidence."""
        nodes = np.random.default_rng(0).permutation(nodes)
        return self._by_label(nodes[np.argsort(~self.is_labelled[nodes], kind="stable")[:most]])

    def _by_label(self, nodes: np.ndarray) -> np.ndarray:
        return np.array(sorted(nodes, key=lambda n: (not self.is_labelled[n], self._label(n))), int)


def condensed_plot(graph: Graph) -> Plot:
    nodes, painter = sample_indices(graph.num_nodes, CONDENSED_NODES, 0), Painter(graph)
    points = _layout(graph.adjacency[nodes][:, nodes], dense(graph.x[nodes]))
    title = "The condensed graph, coloured by label"
    wide, narrow = (painter.whole(points, nodes, width).plot(title) for width in (860, 380))
    return wide._replace(narrow_base64=narrow.svg_base64)


def _arc(nodes: np.ndarray, centre: np.ndarray, reach: float, side: int) -> dict[int, np.ndarray]:
    """Places on one side of a centre, evenly spaced in height so that their names do not meet."""
    heights = (np.arange(len(nodes)) - (len(nodes) - 1) / 2) * min(0.5, 1.9 / max(len(nodes), 1))
    offsets = np.c_[side * reach * np.sqrt(1 - heights**2), 115 * heights]
    return dict(zip(nodes.tolist(), centre + offsets, strict=True))


def _layout(adjacency: sp.csr_array, x: np.ndarray) -> np.ndarray:
    """Points in the unit square, near those that they are joined to or that are alike."""
    import networkx as nx

    unit = x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)
    pulls = adjacency.toarray()
    pulls /= pulls.sum(1, keepdims=True).clip(1e-12)
    np.put_along_axis(near := np.zeros_like(pulls), np.argsort(-unit @ unit.T)[:, :5], 0.2, 1)
    network = nx.from_numpy_array(pulls + near + (pulls + near).T + 0.3 / len(x))
    points = np.array(list(nx.spring_layout(network, seed=0, iterations=80).values()))
    return (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)
