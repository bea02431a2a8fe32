"""From the edge tables' rows to a graph's relations: types, signs, bins and direction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.relations import EDGE, MAX_EDGE_SETS, Direction, Edges
from graphdecant.io.tables.direction import Orders, follow_the_file, has_direction
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.storage import Arrays, Storage

BINS = 4
SAMPLED_AMOUNTS = 1 << 20


@dataclass(frozen=True, eq=False)
class Rows:
    """An edge table as arrays, of which "types" holds places in `types`."""

    roles: Roles
    arrays: Arrays
    types: Sequence[str]

    def blocks(self) -> Iterator[Arrays]:
        for block in list(row_blocks(len(self.arrays["sources"]), 4)) or [slice(0, 0)]:
            yield {name: array[block] for name, array in self.arrays.items()}

    @property
    def is_signed(self) -> bool:
        return "weights" in self.arrays and any((b["weights"] < 0).any() for b in self.blocks())

    def where(self, test: Callable[[Arrays], np.ndarray], storage: Storage) -> Rows:
        def chosen(block: Arrays) -> Arrays:
            rows = np.flatnonzero(test(block))
            return {name: array[rows] for name, array in block.items()}

        return replace(self, arrays=storage.edge_arrays(map(chosen, self.blocks())))


def type_names(roles: Roles, types: Sequence[str]) -> list[str]:
    """The relation's name for each value of a type column, or the one name if there is none."""
    own = roles.relation or ""
    names = ([own, name] if name.casefold() != own.casefold() else [own] for name in types or [""])
    return ["_".join(filter(None, parts)) or EDGE for parts in names]


def fit_roles(rows: Rows, graph: Graph, cut: float, orders: Orders, storage: Storage) -> Roles:
    """With the bins and the directions that the edges before the `cut` show."""
    roles = replace(rows.roles, signed=rows.is_signed)
    if "times" in rows.arrays and cut < np.inf:
        rows = rows.where(lambda block: ~(block["times"] >= cut), storage)
    if roles.edge_bins:
        roles = replace(roles, bins=_quantiles(rows.arrays["amounts"]))
    if roles.directed is not None:
        return roles
    names = type_names(roles, rows.types)
    is_ordered = len(names) > 1 and follow_the_file(rows.arrays["sources"], rows.arrays["targets"])
    oriented = []
    for code, name in enumerate(names):
        own = rows if len(names) == 1 else rows.where(partial(_is_type, code), storage)
        ends = own.arrays["sources"], own.arrays["targets"]
        if _leads_to_other_kinds(own, graph) or (
            not is_ordered and has_direction(*ends, own.arrays.get("weights"), orders)
        ):
            oriented.append(name)
    return replace(roles, oriented=sorted(oriented))


def _is_type(code: int, block: Arrays) -> np.ndarray:
    return block["types"] == code


def _leads_to_other_kinds(rows: Rows, graph: Graph) -> bool:
    """Whether the kinds alone tell each edge's source from its target."""
    if (count := len(graph.kind_names)) == 1:
        return False
    pairs = np.zeros((count, count), bool)
    for block in rows.blocks():
        pairs[graph.kinds[block["sources"]], graph.kinds[block["targets"]]] = True
    return bool(pairs.any() and not (pairs & pairs.T).any())


def _quantiles(amounts: np.ndarray) -> list[float]:
    sample = amounts[:: len(amounts) // SAMPLED_AMOUNTS + 1]
    sample = np.sort(sample[~np.isnan(sample)])
    if not len(sample):
        return []
    starts = sample[len(sample) * np.arange(1, BINS) // BINS]
    # An amount that fills several quantiles, as 0 or the top rating may, is a bin of its own.
    is_common = np.r_[sample[0], starts[:-1]] == starts
    starts = np.r_[starts, np.nextafter(starts[is_common], np.inf)]
    if sample[0] < 0 < sample[-1]:
        starts = np.r_[starts, 0]
    return np.unique(starts[(starts > sample[0]) & (starts <= sample[-1])]).tolist()


def _variants(roles: Roles, name: str) -> list[str]:
    """The relations of one type: for each bin and for no amount, positive and negative."""
    bins = [f"q{number + 1}" for number in range(len(roles.bins) + 1)] * bool(roles.edge_bins)
    own = [] if name == EDGE else [name]
    return [
        "_".join([*own, *filter(None, (bin, sign))]) or EDGE
        for bin in (*bins, "")
        for sign in ("", "negative")
    ]


def _variant_codes(roles: Roles, block: Arrays) -> np.ndarray:
    """Each row's place among the `_variants` of all types."""
    codes = np.zeros(len(block["sources"]), np.int32) + block.get("types", 0)
    if roles.edge_bins:
        amounts, none = block["amounts"], len(roles.bins) + 1
        codes = codes * (none + 1) + np.where(
            np.isnan(amounts), none, np.searchsorted(roles.bins, amounts, "right")
        )
    return 2 * codes + (block["weights"] < 0 if "weights" in block else 0)


def as_edges(
    tables: Sequence[Rows], storage: Storage, keeps_direction: bool = False
) -> tuple[Edges, list[Direction]]:
    """All rows with their relations, and the direction of each of those."""
    directions: dict[str, Direction] = {}
    variants = []
    for rows in tables:
        roles, names = rows.roles, type_names(rows.roles, rows.types)
        own = [(name, variant) for name in names for variant in _variants(roles, name)]
        variants.append([variant for _, variant in own])
        used = {0}
        if len(own) > 2 or "weights" in rows.arrays:
            counts = sum(
                np.bincount(_variant_codes(roles, b), None, len(own)) for b in rows.blocks()
            )
            used = set(np.flatnonzero(counts).tolist()) or used
        for name, variant in map(own.__getitem__, used):
            assumed = None if keeps_direction or name in roles.oriented else False
            directions[variant] = assumed if roles.directed is None else roles.directed
    if len(directions) > MAX_EDGE_SETS:
        raise InputError(
            f"the edges' types, signs and bins make {len(directions):,} relations, above the limit "
            f"of {MAX_EDGE_SETS}: give `edge_type=''` or leave out `edge_bins`"
        )
    names = sorted(directions)
    absent = {"weights": np.float32(1), "times": np.float64("nan")}
    absent = {key: value for key, value in absent.items() if any(key in t.arrays for t in tables)}

    def joined() -> Iterator[Arrays]:
        for rows, own in zip(tables, variants, strict=True):
            places = np.searchsorted(names, own).astype(np.int16)
            for block in rows.blocks():
                found = {end: block[end] for end in ("sources", "targets")}
                for key, value in absent.items():
                    found[key] = block.get(key, np.full(len(block["sources"]), value))
                if "weights" in found:
                    found["weights"] = np.abs(found["weights"])
                yield found | {"types": places[_variant_codes(rows.roles, block)]}

    if len(tables) == 1 and names == variants[0][:1]:
        arrays = {key: tables[0].arrays[key] for key in ("sources", "targets", *absent)}
    else:
        arrays = storage.edge_arrays(joined())
    return Edges(**arrays, names=names), [directions[name] for name in names]


def linked(
    graph: Graph, tables: Sequence[Rows], storage: Storage, keeps_direction: bool = False
) -> Graph:
    edges, directions = as_edges(tables, storage, keeps_direction)
    is_plain = list(edges.names) == [EDGE] and directions == [False]
    sums = tables[0].roles.repeated_edges == "sum"
    if sums and edges.weights is None:
        edges = replace(edges, weights=np.broadcast_to(np.float32(1), len(edges.sources)))
    if is_plain:
        return graph.with_edges(replace(edges, types=None), False, sums)
    return graph.with_edges(edges, directions, sums)


@dataclass(frozen=True, eq=False)
class Listing:
    """The rows that a graph's edges were made from, for a model that reads them otherwise."""

    tables: Sequence[Rows]
    indices: np.ndarray

    def relinked(self, graph: Graph, fitted: Sequence[Roles]) -> Graph | None:
        """The graph with the `fitted` relations; None if its rows cannot give those any more."""
        tables = []
        for rows in self.tables:
            own = rows.roles
            named = [one for one in fitted if one.relation == own.relation] or fitted
            if all(map(own.swaps_ends_of, named)):
                ends = {"sources": rows.arrays["targets"], "targets": rows.arrays["sources"]}
                rows, own = replace(rows, arrays=rows.arrays | ends), own.turned()
            alike = [one for one in fitted if one.edge_kinds == own.edge_kinds]
            alike = [one for one in alike if one.relation == own.relation] or alike
            if len(alike) == 1 and bool(alike[0].edge_bins) <= bool(own.edge_bins):
                names = ("relation", "edge_bins", "bins", "directed", "oriented")
                own = replace(own, **{name: getattr(alike[0], name) for name in names})
            elif any(one.edge_bins for one in alike):
                return None
            tables.append(replace(rows, roles=own))
        if all(new.roles == old.roles for new, old in zip(tables, self.tables, strict=True)):
            return graph
        if not np.may_share_memory(graph.adjacency.indices, self.indices):
            return None
        return linked(graph, tables, Storage())
