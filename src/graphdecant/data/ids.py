"""Node ids that stay distinct over several kinds, and the row that an id stands for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphdecant._utils.errors import InputError

if TYPE_CHECKING:
    from graphdecant.data.graph import Graph


def qualified(ids: np.ndarray, kinds: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """ "kind:id" for each id, if there are several kinds and the ids do not yet have that form."""
    if len(names) == 1 or _are_qualified(ids, kinds, names):
        return ids
    return _narrowed(np.strings.add(_prefixes(names)[kinds], ids.astype(str)))


def unqualified(ids: np.ndarray, kinds: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The ids without their kinds; as integers if all are written as such."""
    if len(names) == 1 or not _are_qualified(ids, kinds, names):
        return ids
    own = _narrowed(np.strings.replace(ids, _prefixes(names)[kinds], "", 1))
    try:
        numbers = own.astype(np.int64)
    except (ValueError, OverflowError):
        return own
    return numbers if (numbers.astype(str) == own).all() else own


def _prefixes(names: Sequence[str]) -> np.ndarray:
    return np.array([f"{name}:" for name in names])


def _are_qualified(ids: np.ndarray, kinds: np.ndarray, names: Sequence[str]) -> bool:
    return ids.dtype.kind == "U" and bool(np.strings.startswith(ids, _prefixes(names)[kinds]).all())


def _narrowed(text: np.ndarray) -> np.ndarray:
    return text.astype(f"U{np.strings.str_len(text).max(initial=1)}")


class NodeIndex:
    """Finds nodes by (kind, id), by "kind:id", or by an id that only one kind has."""

    def __init__(self, graph: Graph) -> None:
        self.ids, self.kinds, self.names = graph.node_ids, graph.kinds, graph.kind_names
        self.order = np.argsort(self.ids, kind="stable")

    def rows(self, nodes: Iterable[Any]) -> np.ndarray:
        return np.array([self.row(node) for node in nodes], np.int64)

    def row(self, node: Any) -> int:
        found = self.matches(node)
        if len(found) == 1:
            return found[0]
        shown = node.item() if isinstance(node, np.generic) else node
        if not found:
            raise InputError(f"the graph has no node {shown!r}")
        kinds = [self.names[kind] for kind in self.kinds[found]]
        raise InputError(
            f"node {shown!r} is of the kinds {', '.join(kinds)}: give ({kinds[0]!r}, {shown!r})"
        )

    def matches(self, node: Any) -> list[int]:
        """The rows that it may stand for."""
        if isinstance(node, tuple | list) and len(node) == 2:
            return self._of_kind(str(node[0]), str(node[1]))
        text = str(node)
        if exact := self._exact(text):
            return exact
        kind, _, own = text.partition(":")
        bare = (row for name in self.names for row in self._of_kind(name, text))
        return self._of_kind(kind, own) or list(bare)

    def _of_kind(self, kind: str, own: str) -> list[int]:
        found = self._exact(f"{kind}:{own}") or self._exact(own)
        return [row for row in found if self.names[self.kinds[row]] == kind]

    def _exact(self, text: str) -> list[int]:
        try:
            key = np.array(text).astype(self.ids.dtype)  # another type would convert all the ids
        except (ValueError, OverflowError):
            return []
        place = min(int(self.ids.searchsorted(key, sorter=self.order)), len(self.ids) - 1)
        return [int(self.order[place])] if str(self.ids[self.order[place]]) == text else []
