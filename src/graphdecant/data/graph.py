"""The one data type: an immutable graph with features, labels and splits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.adjacency import to_undirected
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features
from graphdecant.data import checks, ids, labels, relations, times
from graphdecant.data.kinds import Columns, as_given, filled_columns, type_codes
from graphdecant.data.provenance import Provenance
from graphdecant.data.relations import EDGE, NODE, Direction, Edges, EdgeSet, Relation
from graphdecant.data.schema import Schema

if TYPE_CHECKING:
    from torch_geometric.data import Data, HeteroData

    from graphdecant._utils.types import State

MASKS = ("train_mask", "val_mask", "test_mask")
NODE_FIELDS = ("x", "y", "node_ids", *MASKS)
_RELATIONAL_FIELDS = ("kind_names", "_kinds", "_kind_columns", "_edge_sets")
EDGE_FIELDS = ("adjacency", "_edge_sets", "sums_repeats", "timeline")


class Graph:
    """A graph, checked once and immutable afterwards.

    Arrays may be lists, NumPy arrays, SciPy sparse matrices or torch tensors; they are copied.

    Args:
        edge_index: 2 × E node numbers, in one direction or both, or a sparse adjacency matrix.
            A repeated edge counts once, at its largest weight.
        x: nodes × features. Sparse features stay sparse.
        y: class numbers with -1 for unknown, or text with "" for unknown; measurements with NaN
            for unknown; or tags, as a 0/1 matrix or as a list of names for each node.
        train_mask: nodes whose labels teach. By default, the labelled nodes in no other mask.
        val_mask: nodes whose labels choose between candidates.
        test_mask: nodes whose labels only score.
        edge_weight: one non-negative weight for each edge.
        node_ids: distinct integers or strings. By default, the row numbers.
        class_names: the labels that the numbers in `y` stand for, or the tags of its columns.
        y_soft: nodes × `classes()`, probabilities to train on in place of `y`.
        task: "classification", "regression" or "multilabel". By default, fractional numbers are a
            regression, and a matrix with several ones in a row is multilabel.
        directed: keep each edge's direction, from the first row of `edge_index` to the second.
            With None it is assumed, and used only where validation shows a clear gain.
        edge_type: a name or a number for each edge.
        node_type: a name or a number for each node: its kind. Ids may then repeat between kinds.
        node_time, edge_time: a number or a date for each, for `split_by_time`.

    `relations` holds the edges by kinds, type and direction, and `adjacency` holds them all as one
    undirected matrix.

    Every model gives each node a unit self-loop, so `adjacency` holds none. `self_loops` says
    whether `to_pyg` lists them, and is true when the input had one on every node.

    >>> Graph([[0, 1, 1], [1, 0, 2]], [[1.0], [2.0], [3.0]], ["cat", "", "dog"])
    Graph(nodes=3, edges=2, features=1, classes=2, train=2, val=0, test=0)
    """

    adjacency: sp.csr_array
    x: Features
    y: np.ndarray
    y_soft: np.ndarray | None = None
    train_mask: np.ndarray
    val_mask: np.ndarray
    test_mask: np.ndarray
    node_ids: np.ndarray
    class_names: np.ndarray | None
    self_loops: bool
    encoding: Any
    """How a reader made `x` from a table's columns; None for features given as numbers."""
    provenance: Provenance = Provenance()
    kind_names: tuple[str, ...] = (NODE,)
    _kinds: np.ndarray | None = None
    _kind_columns: Columns | None = None
    _edge_sets: tuple[EdgeSet, ...] | None = None
    """None for one undirected relation among one kind, which is `adjacency`."""
    sums_repeats: bool = False
    """Whether the weights of a repeated edge were added up."""
    node_time: np.ndarray | None = None
    timeline: Edges | None = None
    """The timed edges as they were given. It stays when the edges are changed."""
    cuts: tuple[float, float] | None = None
    """The times from which edges and nodes are hidden from training, and from validation."""

    def __init__(
        self,
        edge_index: Any,
        x: Any,
        y: Any = None,
        *,
        train_mask: Any = None,
        val_mask: Any = None,
        test_mask: Any = None,
        edge_weight: Any = None,
        node_ids: Any = None,
        class_names: Any = None,
        y_soft: Any = None,
        task: str | None = None,
        directed: Direction = False,
        edge_type: Any = None,
        node_type: Any = None,
        node_time: Any = None,
        edge_time: Any = None,
    ) -> None:
        x = checks.features(x)
        count = x.shape[0]
        ends, weights = checks.edges(edge_index, edge_weight, count)
        y, class_names = labels.labels(y, class_names, count, task)
        val = checks.mask(val_mask, "val_mask", count)
        test = checks.mask(test_mask, "test_mask", count)
        if train_mask is None:
            train = labels.is_known(y) & ~val & ~test
        else:
            train = checks.mask(train_mask, "train_mask", count)
        checks.disjoint(train_mask=train, val_mask=val, test_mask=test)
        if directed not in (True, False, None):
            raise InputError(f"directed is {directed!r}; expected True, False or None")
        if node_type is not None:
            kinds, names = type_codes(node_type, "node_type", count, "node")
            self._set(_kinds=kinds, kind_names=tuple(names))
        if node_time is not None:
            self._set(node_time=times.as_times(node_time, "node_time", count, "node"))
        if node_ids is not None and self._kinds is not None:
            node_ids = ids.qualified(checks.id_values(node_ids, count), kinds, self.kind_names)
        self._set(
            x=x,
            y=y,
            y_soft=labels.soft_labels(y_soft, y, labels.class_numbers(y)),
            train_mask=train,
            val_mask=val,
            test_mask=test,
            node_ids=checks.node_ids(node_ids, count),
            class_names=class_names,
            self_loops=len(np.unique(ends[0][ends[0] == ends[1]])) == count,
            encoding=None,
        )
        edges = Edges(ends[0], ends[1], weights)
        if edge_type is not None:
            types, names = type_codes(edge_type, "edge_type", ends.shape[1], "edge")
            edges = replace(edges, types=types, names=names or [EDGE])
        if edge_time is not None:
            edge_times = times.as_times(edge_time, "edge_time", ends.shape[1], "edge")
            sources, targets = ends.astype(np.int32)  # a copy, as the timeline is kept
            edges = replace(edges, sources=sources, targets=targets, times=edge_times)
        direction = None if directed is None else bool(directed)
        self._set(**vars(self.with_edges(edges, directed=direction)))

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            is_array = isinstance(value, np.ndarray) or sp.issparse(value)
            vars(self)[name] = checks.read_only(value) if is_array else value

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a Graph is immutable; use graph.replace({name}=...)")

    def __repr__(self) -> str:
        kinds = {"classification": "classes={}", "multilabel": "tags={}"}
        target = kinds.get(self.task, "task='regression'").format(self.num_classes)
        stated, extras = self.as_stated(), ""
        if len(self.kind_names) > 1:
            extras += f", kinds={len(self.kind_names)}"
        if stated.is_relational:
            extras += f", relations={len(stated.relations)}"
        return (
            f"Graph(nodes={self.num_nodes}, edges={stated.num_edges}, "
            f"features={self.num_features}, {target}, train={self.train_mask.sum()}, "
            f"val={self.val_mask.sum()}, test={self.test_mask.sum()}{extras})"
        )

    @property
    def task(self) -> str:
        return labels.task_of(self.y)

    @property
    def labelled(self) -> np.ndarray:
        """A mask of the nodes whose label is known."""
        return labels.is_known(self.y)

    @property
    def num_nodes(self) -> int:
        return self.x.shape[0]

    @property
    def num_edges(self) -> int:
        """The columns of `edge_index`. Self-loops do not count."""
        stated = self.as_stated()
        entries = (
            one.incoming.nnz if stated.directed else one.num_edges for one in stated.edge_sets
        )
        return sum(entries)

    @property
    def num_features(self) -> int:
        return self.x.shape[1]

    @property
    def num_classes(self) -> int:
        return len(self.classes())

    @property
    def kinds(self) -> np.ndarray:
        """Each node's position in `kind_names`."""
        return np.zeros(self.num_nodes, np.int16) if self._kinds is None else self._kinds

    @property
    def node_type(self) -> np.ndarray | None:
        """Each node's kind, as it was given; None if none were."""
        return None if self.kind_names == (NODE,) else as_given(self.kind_names)[self.kinds]

    @property
    def kind_columns(self) -> Columns:
        """Each kind's columns of `x`. Unless they were stated, those that it has values in."""
        if len(self.kind_names) == 1:
            return (slice(0, self.num_features),)
        return self._kind_columns or filled_columns(self.x, self.kinds, len(self.kind_names))

    @property
    def stated_columns(self) -> Columns | None:
        return self.kind_columns if len(self.kind_names) == 1 else self._kind_columns

    @property
    def own_ids(self) -> np.ndarray:
        """`node_ids` without the "kind:" that keeps those of several kinds apart."""
        return ids.unqualified(self.node_ids, self.kinds, self.kind_names)

    def rows(self, nodes: Iterable[Any]) -> np.ndarray:
        """The row of each node, given as (kind, id), as "kind:id", or by an unambiguous id."""
        return ids.NodeIndex(self).rows(nodes)

    @property
    def edge_sets(self) -> tuple[EdgeSet, ...]:
        if self._edge_sets is not None:
            return self._edge_sets
        return (EdgeSet(Relation(NODE, EDGE, NODE), self.adjacency, self.adjacency),)

    @property
    def has_edge_sets(self) -> bool:
        """False if `adjacency` is all that was given."""
        return self._edge_sets is not None

    @property
    def relations(self) -> dict[Relation, sp.csr_array]:
        """For each relation, nodes × nodes: row i lists the nodes that send to node i.

        Edges with a direction, or between two kinds, make two relations.
        """
        return {key: matrix for one in self.edge_sets for key, matrix in one.relations.items()}

    @property
    def is_relational(self) -> bool:
        """Whether there is more to the edges than `adjacency` holds."""
        return len(self.kind_names) > 1 or len(self.relations) > 1

    @property
    def directed(self) -> bool:
        """Whether any edges keep a direction, stated or assumed."""
        return any(one.directed is not False for one in self.edge_sets)

    @property
    def assumed_direction(self) -> bool:
        """Whether any direction is only the order of an edge's ends, which may mean nothing."""
        return any(one.directed is None for one in self.edge_sets)

    def with_kinds(
        self, kinds: np.ndarray, names: Sequence[str], columns: Columns | None = None
    ) -> Graph:
        """With each node's position in `names`, unchecked. The edges are to be given afterwards."""
        kinds = kinds.astype(np.int16, copy=False)
        return self.derive(_kinds=kinds, kind_names=tuple(names), _kind_columns=columns)

    def with_edges(
        self,
        edges: Edges,
        directed: Direction | Sequence[Direction] = False,
        sums_repeats: bool = False,
    ) -> Graph:
        """These nodes with other edges, unchecked. `directed` may differ between the types."""
        reduce, count, sets = np.add if sums_repeats else np.maximum, self.num_nodes, None
        if directed is False and edges.types is None and self.kind_names == (NODE,):
            adjacency = to_undirected(edges.sources, edges.targets, edges.weights, count, reduce)
        else:
            sets = relations.edge_sets(edges, self.kinds, self.kind_names, directed, reduce)
            adjacency = relations.merged(sets, count, reduce)
        timeline = None if edges.times is None else edges
        return self.derive(
            adjacency=adjacency, _edge_sets=sets, sums_repeats=sums_repeats, timeline=timeline
        )

    def with_edge_sets(self, sets: Iterable[EdgeSet]) -> Graph:
        """These nodes with other edges, unchecked."""
        sets = tuple(sets)
        return self.derive(_edge_sets=sets, adjacency=relations.merged(sets, self.num_nodes))

    def merged(self) -> Graph:
        """The graph as one undirected relation among one kind of node."""
        is_plain = self._edge_sets is None and self.kind_names == (NODE,)
        return self if is_plain else self.derive(adjacency=self.adjacency)

    def undirected(self) -> Graph:
        """The graph without direction, but with its kinds and types."""
        return self._undirected(range(len(self.edge_sets))) if self.directed else self

    def as_stated(self) -> Graph:
        """The graph without any direction that was only assumed."""
        assumed = [place for place, one in enumerate(self.edge_sets) if one.directed is None]
        return self._undirected(assumed) if assumed else self

    def _undirected(self, places: Sequence[int]) -> Graph:
        return Schema.of(self).undirected(places).conform(self)

    def _edge_lists(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        stated = self.as_stated()
        return [one.edge_list(stated.directed) for one in stated.edge_sets]

    @property
    def edge_index(self) -> np.ndarray:
        """2 × E: each edge once, by type and in sorted order.

        Without a stated direction the smaller node is first, or the one of the earlier kind.
        """
        ends = [np.stack(each[:2]) for each in self._edge_lists()]
        return np.hstack([np.empty((2, 0), np.int64), *ends])

    @property
    def edge_weight(self) -> np.ndarray:
        """The weight of each column of `edge_index`."""
        return np.concatenate([np.empty(0, np.float32), *(each[2] for each in self._edge_lists())])

    @property
    def edge_type_names(self) -> list[str] | None:
        """The type of each edge set; None if no types were given."""
        names = [one.relation.name for one in self.edge_sets]
        return None if set(names) <= {EDGE} else names

    @property
    def edge_type(self) -> np.ndarray | None:
        """The type of each column of `edge_index`, as it was given; None if none were."""
        stated = self.as_stated()
        if (names := stated.edge_type_names) is None:
            return None
        return as_given(names).repeat([len(each[0]) for each in stated._edge_lists()])

    @property
    def edge_time(self) -> np.ndarray | None:
        """When each column of `edge_index` first appeared; None if no times were given."""
        if self.timeline is None:
            return None
        stated = self.as_stated()
        pairs = zip(times.dated_rows(stated), stated._edge_lists(), strict=True)
        return np.concatenate([[], *(times.first_times(rows, *ends[:2]) for rows, ends in pairs)])

    def split_by_time(self, val_from: Any = None, test_from: Any = None) -> Graph:
        """Labelled nodes train if they are before `val_from`, and test from `test_from` on.

        A node's time is its `node_time`, or without those the time of its first edge. Training
        then sees only what was there before the first date, and validation before the second.
        Without `val_from`, a fifth of the training nodes validate.
        """
        return times.split(self, val_from, test_from)

    def before(self, time: Any) -> Graph:
        """The graph without its nodes and edges from that time on."""
        cut = times.as_time(time, "time")
        graph = times.with_edges_before(self, cut)
        if self.node_time is not None and (is_later := self.node_time >= cut).any():
            return graph.subgraph(~is_later)
        return graph if graph is self else graph.following_edges()

    @property
    def training_labels(self) -> np.ndarray:
        """`y` on the training nodes, and unknown elsewhere."""
        return labels.only(self.y, self.train_mask)

    @property
    def nbytes(self) -> int:
        """Bytes of the features, edges and labels."""
        edges = sum(map(_nbytes, self.as_stated().relations.values()))
        return _nbytes(self.x) + edges + self.y.nbytes

    @property
    def is_scaled(self) -> bool:
        """Whether the features are a result's output, so that nothing scales them again."""
        return self.provenance.scaling is not None

    @property
    def is_denoised(self) -> bool:
        """Whether the edges are a result's output, so that it does not denoise them again."""
        return self.provenance.denoiser is not None

    def classes(self, mask: np.ndarray | None = None) -> np.ndarray:
        """The distinct labels, as the user gave them, of all nodes or of those in `mask`.

        For tags, those of all the columns. A regression has none.
        """
        numbers = labels.class_numbers(self.y if mask is None else self.y[mask])
        return numbers if self.class_names is None else self.class_names[numbers]

    def require_classes(self, what: str) -> None:
        if self.task != "classification":
            raise InputError(f"{what} is defined for classes only, but the task is {self.task!r}")

    def codes(self, classes: np.ndarray) -> np.ndarray:
        """Each node's position in `classes`; -1 if it has no label, or another one.

        For tags, `y` with the columns `classes`.
        """
        return labels.recoded(self.y, self.classes(), classes)

    def replace(self, **changes: Any) -> Graph:
        """A checked copy with some of the constructor's arguments changed.

        A training mask that held every labelled node outside the other masks goes on doing so.
        Other features count as raw numbers, and other edges as not denoised.
        """
        from graphdecant.data.editing import replaced

        return replaced(self, changes)

    def rewired(self) -> Graph:
        """For a copy that was given other edges: the graph with all that follows from them."""
        return self.derive(provenance=replace(self.provenance, denoiser=None)).following_edges()

    def with_edges_of(self, other: Graph) -> Graph:
        """These nodes and features, with the edges of `other`, which has the same nodes."""
        provenance = replace(self.provenance, denoiser=other.provenance.denoiser)
        edges = {name: getattr(other, name) for name in (*EDGE_FIELDS, "kind_names", "_kinds")}
        return self.derive(**edges, provenance=provenance)

    def following_edges(self) -> Graph:
        """With any features that come from the edges taken from them again."""
        return self if self.encoding is None else self.encoding.follow_edges(self)

    def derive(self, **fields: Any) -> Graph:
        """A copy that shares its arrays, with some attributes swapped and nothing checked.

        For methods whose output already has the stored form. Other callers want `replace`.
        An `adjacency` alone gives a graph of one relation; `with_edge_sets` keeps several.
        """
        copy, own = object.__new__(Graph), vars(self)
        if "adjacency" in fields and "_edge_sets" not in fields:
            own = {name: value for name, value in own.items() if name not in _RELATIONAL_FIELDS}
        elif self._kind_columns and fields.get("x", self.x).shape[1] != self.num_features:
            own = own | {"_kind_columns": None}
        copy._set(**(own | fields))
        return copy

    def subgraph(self, nodes: Any) -> Graph:
        """The graph induced by a boolean mask, or by distinct node numbers in their order."""
        from graphdecant.data.editing import induced

        return induced(self, checks.selection(nodes, self.num_nodes))

    def state(self) -> State:
        """The graph's arrays and JSON, for a `.decant` file. Times are not among them."""
        from graphdecant.data.graph_state import graph_state

        return graph_state(self)

    @classmethod
    def from_state(cls, state: State) -> Graph:
        from graphdecant.data.graph_state import graph_fields

        return object.__new__(cls).derive(**graph_fields(state))

    @classmethod
    def from_pyg(
        cls,
        data: Data | HeteroData,
        *,
        split: int = 0,
        task: str | None = None,
        directed: bool | None = None,
    ) -> Graph:
        """A graph from a PyG `Data` or `HeteroData`.

        Args:
            split: the column of masks that hold several.
            directed: by default, edges keep their direction if they have types.
        """
        from graphdecant.data.pyg.read import from_pyg

        return from_pyg(data, split, task, directed)

    def to_pyg(self, *, sparse: bool = False, hetero: bool = False, self_loops: bool = True) -> Any:
        """A PyG `Data` with both directions of each edge, and `edge_type` if there are relations.

        Args:
            sparse: give CSR features.
            hetero: give a `HeteroData`, in which each kind has its own columns.
            self_loops: False leaves out those of a condensed or denoised graph. So does
                `ToSparseTensor`, after which `GCNConv` adds a loop even where there is one.
        """
        from graphdecant.data.pyg.write import to_data, to_hetero_data

        return to_hetero_data(self, sparse) if hetero else to_data(self, sparse, self_loops)


def same_values(first: Features, second: Features) -> bool:
    return first is second or (first.shape == second.shape and not (first != second).sum())


def _nbytes(matrix: Features) -> int:
    if isinstance(matrix, np.ndarray):
        return matrix.nbytes
    return matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
