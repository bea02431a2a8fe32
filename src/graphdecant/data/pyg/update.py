"""PyG data with new features and edges, and every other attribute in step with them."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_torch_csr_tensor

from graphdecant._ops.adjacency import with_values
from graphdecant.data import layout, provenance
from graphdecant.data.graph import Graph
from graphdecant.data.kinds import type_codes
from graphdecant.data.layout import Layout
from graphdecant.data.pyg.loops import with_listed_loops
from graphdecant.data.pyg.read import edges_in, from_pyg
from graphdecant.data.pyg.write import FORWARD_KEY, to_data, to_hetero_data
from graphdecant.data.schema import Schema
from graphdecant.data.times import places

_EDGES = ("edge_index", "edge_weight", "adj_t")
_RECORDS = (provenance.KEY, layout.KEY)


def inputs(data: Any, schema: Schema, like: Any) -> Graph:
    """The features and edges alone, with kinds and types as far as they were fitted."""
    if isinstance(data, HeteroData):
        bare = HeteroData()
        for name, store in data.node_items():
            bare[name].update({"x": store.get("x"), "num_nodes": store.num_nodes})
        for relation, store in data.edge_items():
            bare[relation].update({key: store.get(key) for key in _EDGES})
        for key in _RECORDS:
            setattr(bare, key, getattr(data, key, None))
        return from_pyg(bare, like=like)
    keys = ["x", *_EDGES, provenance.KEY]
    keys += ["node_type", layout.KEY] * (schema.labelled_kinds is not None or not schema.is_plain)
    keys += ["edge_type"] * (not schema.is_plain)
    bare = Data(**{key: data.get(key) for key in keys})
    forward, weights = data.get(FORWARD_KEY), data.get("edge_weight")
    is_in_step = forward is not None and weights is not None and forward.shape == weights.shape
    if schema.is_directed and is_in_step:
        bare.edge_weight = weights * forward
        del bare[layout.KEY]
    return from_pyg(bare, directed=None if layout.KEY in bare else schema.is_directed)


def updated(data: Any, given: Graph, clean: Graph) -> Any:
    """A copy of `data`, which `given` was made from, with the features and edges of `clean`."""
    if isinstance(data, HeteroData):
        return _updated_hetero_data(data, given, clean)
    new = to_data(clean, data.x.layout != torch.strided, "adj_t" not in data).to(data.x.device)
    if "adj_t" in data:
        _sort_by_target(new)
    old_ends, ends = edges_in(data)[0], edges_in(new)[0]
    rows = np.full(ends.shape[1], -1)
    for old_types, types, is_turned in _matchings(data, new):
        lost = np.flatnonzero(rows < 0)
        wanted = _keys(ends[::-1, lost] if is_turned else ends[:, lost], clean.num_nodes)
        known = _keys(old_ends, clean.num_nodes) + old_types * clean.num_nodes**2
        rows[lost] = places(known, wanted + types[lost] * clean.num_nodes**2)
    changed = copy.copy(data)
    del changed[FORWARD_KEY]
    for key in _attributes(changed):
        changed[key] = _gathered([data[key]], rows, data.__cat_dim__(key, data[key]))
    _set_edges(changed, new, (clean.num_nodes,) * 2, "adj_t" in data)
    changed.x = new.x
    for key in ("edge_type", "num_relations", "node_type", *_RECORDS):
        if key in new:
            changed[key] = new[key]
    return with_listed_loops(changed) if new.has_self_loops() else changed


def _matchings(old: Data, new: Data) -> list[tuple[np.ndarray, np.ndarray, bool]]:
    """Codes that an old and a new edge must share besides their ends, from strict to loose."""
    none = np.zeros(edges_in(old)[0].shape[1], np.int64), np.zeros(new.num_edges, np.int64)
    loose = [(*none, False), (*none, True)]
    if "edge_type" not in old or "edge_type" not in new:
        return loose
    old_codes, old_names = type_codes(old.edge_type, "edge_type", len(none[0]), "edge")
    before, after = (Layout.from_text(data.get(layout.KEY)) for data in (old, new))
    assert after and after.types is not None
    if before and before.types:
        old_names = [before.types[int(name)] for name in old_names]
    reverses = {a.name: b.name for s in after.schema.slots or () for a, b in (s[:2], s[1::-1])}
    numbers = {name: number for number, name in enumerate(dict.fromkeys(old_names))}

    def codes(names: Sequence[str], positions: np.ndarray) -> np.ndarray:
        return np.array([numbers.get(name, -1) for name in names], np.int64)[positions]

    old_types, own = codes(old_names, old_codes), new.edge_type.cpu().numpy()
    same, turned = codes(after.types, own), codes([reverses.get(n, n) for n in after.types], own)
    return [(old_types, same, False), (old_types, turned, True), (old_types, same, True), *loose]


def _updated_hetero_data(data: HeteroData, given: Graph, clean: Graph) -> HeteroData:
    if layout.is_plain(clean) and not layout.is_plain(given):  # merged, and now parted again
        sets = [
            one.map(lambda m: with_values(m, np.ones_like(m.data)) * clean.adjacency)
            for one in given.edge_sets
        ]
        clean = clean.with_kinds(given.kinds, given.kind_names, given.stated_columns)
        clean = clean.with_edge_sets(sets)
    features = [store.x for store in data.node_stores if "x" in store]
    new = to_hetero_data(clean, any(x.layout != torch.strided for x in features))
    new, changed = new.to(features[0].device if features else "cpu"), copy.copy(data)
    for name, store in new.node_items():
        changed[name].x = store.x
    for relation in data.edge_types:
        del changed[relation]
    reverses = {
        a: b for s in clean.edge_sets for a, b in ((s.relation, s.reverse), (s.reverse, s.relation))
    }
    is_sparse = any("adj_t" in store for store in data.edge_stores)
    for relation, reverse in reverses.items():
        origins = [(relation, False), (reverse, True), (relation.flipped, True)]
        origins += [(reverse.flipped, False)]
        stores = [
            (data[tuple(r)], turn) for r, turn in dict.fromkeys(origins) if r in data.edge_types
        ]
        own = new[tuple(relation)]
        if is_sparse:
            _sort_by_target(own)
        wanted, rows = _keys(edges_in(own)[0], clean.num_nodes), {}
        for key in dict.fromkeys(key for store, _ in stores for key in _attributes(store)):
            have = [(store, turn) for store, turn in stores if key in store]
            if (which := tuple(id(store) for store, _ in have)) not in rows:
                ends = [edges_in(store)[0][:: -1 if turn else 1] for store, turn in have]
                rows[which] = places(_keys(np.hstack(ends), clean.num_nodes), wanted)
            values = [store[key] for store, _ in have]
            axis = data.__cat_dim__(key, values[0], have[0][0])
            changed[tuple(relation)][key] = _gathered(values, rows[which], axis)
        if tuple(relation) in data.edge_types:
            old = data[tuple(relation)]
            others = set(old.keys()) - {*_attributes(old), *_EDGES}
            changed[tuple(relation)].update({key: old[key] for key in others})
        size = new[relation.target].num_nodes, new[relation.source].num_nodes
        _set_edges(changed[tuple(relation)], own, size, is_sparse)
    for key in _RECORDS:
        setattr(changed, key, getattr(new, key, None))
    return changed


def _sort_by_target(store: Any) -> None:
    """That is the order of the entries of `adj_t`, which the attributes must follow."""
    order = torch.from_numpy(np.lexsort(store.edge_index.cpu().numpy()))
    for key in ("edge_index", "edge_weight", "edge_type"):
        if key in store:
            store[key] = store[key][..., order]


def _keys(ends: np.ndarray, num_nodes: int) -> np.ndarray:
    return ends[0].astype(np.int64) * num_nodes + ends[1]


def _attributes(store: Any) -> list[str]:
    """Those with a value for each edge. Labelled pairs are edges of their own."""
    keys = (key for key in store.keys() if key not in (*_EDGES, *_RECORDS))  # noqa: SIM118
    return [key for key in keys if "edge_label" not in key and store.is_edge_attr(key)]


def _gathered(values: list[Any], rows: np.ndarray, axis: int) -> Any:
    """Those rows of the values, end to end. Row -1, for a new edge, is zeros or None."""
    if isinstance(values[0], list | tuple):
        items = [*(item for part in values for item in part), None]
        return [items[row] for row in rows]
    parts = [part.swapaxes(0, axis) for part in values]
    if isinstance(values[0], np.ndarray):
        blank = np.zeros((1, *parts[0].shape[1:]), parts[0].dtype)
        return np.concatenate([*parts, blank])[rows].swapaxes(0, axis)
    whole = torch.cat([*parts, parts[0].new_zeros((1, *parts[0].shape[1:]))])
    return whole[torch.from_numpy(rows)].swapaxes(0, axis)


def _set_edges(store: Any, new: Any, size: tuple[int, int], is_sparse: bool) -> None:
    store.edge_index, store.edge_weight = new.edge_index, new.edge_weight
    if is_sparse:
        store.adj_t = to_torch_csr_tensor(new.edge_index.flip(0), new.edge_weight, size)
