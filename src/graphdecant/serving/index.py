"""The ids and kinds of a graph's nodes and of those that were added to it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from graphdecant._ops.growing import GrowingArray
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.ids import NodeIndex, qualified, unqualified


class GrowingIndex(NodeIndex):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._kinds, self._added = GrowingArray(graph.kinds), dict[str, int]()
        self._added_ids: list[Any] = []
        self._is_qualified = len(self.names) > 1 and all(
            str(self.ids[row]).startswith(f"{self.names[self.kinds[row]]}:") for row in (0, -1)
        )

    def __len__(self) -> int:
        return len(self.kinds)

    def extend(self, nodes: Graph) -> None:
        ids = nodes.node_ids.tolist()
        self._added_ids += ids
        self._added |= {str(own): row for row, own in enumerate(ids, len(self))}
        self._kinds.extend(len(ids), nodes.kinds)
        self.kinds = self._kinds.values

    def truncate(self, count: int) -> None:
        """Forget the nodes from that row on."""
        for own in self._added_ids[count - len(self.ids) :]:
            self._added.pop(str(own), None)
        del self._added_ids[count - len(self.ids) :]
        self._kinds.truncate(count)
        self.kinds = self._kinds.values

    def _exact(self, text: str) -> list[int]:
        return [self._added[text]] if text in self._added else super()._exact(text)

    def find(self, ids: np.ndarray) -> np.ndarray:
        """The row of each id in its stored form, or -1."""
        rows = np.full(len(ids), -1)
        keys = _of_type(ids, self.ids.dtype)
        if keys is not None:
            places = self.ids.searchsorted(keys, sorter=self.order).clip(max=len(self.ids) - 1)
            found = self.ids[self.order[places]]
            is_same = found == ids if ids.dtype.kind == found.dtype.kind else _same(found, ids)
            rows[is_same] = self.order[places[is_same]]
        for place in np.flatnonzero(rows < 0).tolist():
            text = str(ids[place])
            found = [self._added.get(text, -1)] if keys is not None else self._exact(text)
            rows[place] = next(iter(found), -1)
        return rows

    def stored(self, ids: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """With "kind:" before them if the graph's own ids have that."""
        return (qualified if self._is_qualified else unqualified)(ids, kinds, self.names)

    def find_of_kind(self, ids: np.ndarray, kind: int) -> np.ndarray:
        """`find` for ids without "kind:"."""
        if self._is_qualified:
            ids = np.strings.add(f"{self.names[kind]}:", ids.astype(str))
        rows = self.find(ids)
        return np.where(self.kinds[rows] == kind, rows, -1)

    def rows(self, nodes: Iterable[Any]) -> np.ndarray:
        listed = nodes.tolist() if hasattr(nodes, "tolist") else list(nodes)
        rows = np.full(len(listed), -1)
        if {type(node) for node in listed} in ({int}, {str}):
            rows = self.find(np.array(listed))
        for place in np.flatnonzero(rows < 0).tolist():
            rows[place] = self.row(listed[place])
        return rows

    def asked_rows(self, nodes: Iterable[Any], is_answered: np.ndarray) -> np.ndarray:
        """Of nodes whose kind `is_answered`. An id that other kinds have too means that node."""
        if is_answered.all():
            return self.rows(nodes)
        rows = []
        for node in nodes.tolist() if hasattr(nodes, "tolist") else nodes:
            own = [row for row in self.matches(node) if is_answered[self.kinds[row]]]
            rows.append(own[0] if len(own) == 1 else self.row(node))
            if not own:
                raise InputError(
                    f"node {self.shown(np.array(rows[-1:]))[0]!r} is of a kind that had no labels; "
                    f"the model predicts for {', '.join(np.array(self.names)[is_answered])}"
                )
        return np.array(rows, np.int64)

    def ids_at(self, rows: np.ndarray) -> np.ndarray:
        """The stored ids."""
        is_added = rows >= len(self.ids)
        if not is_added.any():
            return self.ids[rows]
        added = np.array([self._added_ids[row - len(self.ids)] for row in rows[is_added].tolist()])
        ids = joined_ids([self.ids[rows[~is_added]], added])
        return ids[np.argsort(np.argsort(is_added, kind="stable"))]

    def shown(self, rows: np.ndarray) -> list[Any]:
        """The user's own ids, as (kind, id) where there are several kinds."""
        kinds = self.kinds[rows]
        own = unqualified(self.ids_at(rows), kinds, self.names).tolist()
        if len(self.names) == 1:
            return own
        return [(self.names[kind], one) for kind, one in zip(kinds, own, strict=True)]


def joined_ids(parts: list[np.ndarray]) -> np.ndarray:
    """In the type of the first part if that loses nothing, else as text."""
    if parts[0].dtype.kind != "U":
        cast = [_of_type(part, parts[0].dtype) for part in parts]
        pairs = zip(cast, parts, strict=True)
        if all(new is not None and (new is old or _same(new, old).all()) for new, old in pairs):
            return np.concatenate(cast)  # type: ignore[arg-type]
    return np.concatenate([part.astype(str, copy=False) for part in parts])


def _of_type(ids: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    try:
        return ids.astype(dtype, copy=False)
    except (ValueError, OverflowError):
        return None


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(str) == second.astype(str)
