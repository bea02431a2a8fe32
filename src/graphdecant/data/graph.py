"""The one data type: an immutable graph with features, labels and splits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.adjacency import edge_list, induced_subgraph, take_rows, to_undirected
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features
from graphdecant.data import checks, labels, relations
from graphdecant.data.provenance import Provenance
from graphdecant.data.relations import EDGE, NODE, EdgeSet, Relation

if TYPE_CHECKING:
    from torch_geometric.data import Data

    from graphdecant._utils.types import State

MASKS = ("train_mask", "val_mask", "test_mask")
_NODE_FIELDS = ("x", "y", "node_ids", *MASKS)
_RELATIONAL_FIELDS = ("directed", "kind_names", "_kinds", "_edge_sets")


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
        edge_type: a name or a number for each edge.
        node_type: a name or a number for each node: its kind.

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
    directed: bool = False
    kind_names: tuple[str, ...] = (NODE,)
    _kinds: np.ndarray | None = None
    _edge_sets: tuple[EdgeSet, ...] | None = None
    """None for one undirected relation among one kind, which is `adjacency`."""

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
        directed: bool = False,
        edge_type: Any = None,
        node_type: Any = None,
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
        if node_type is not None:
            kinds, names = relations.type_codes(node_type, "node_type", count, "node")
            self._set(_kinds=kinds, kind_names=tuple(names))
        self._set(
            adjacency=to_undirected(ends[0], ends[1], weights, count),
            x=x,
            y=y,
            y_soft=labels.soft_labels(y_soft, y, class_numbers(y)),
            train_mask=train,
            val_mask=val,
            test_mask=test,
            node_ids=checks.node_ids(node_ids, count),
            class_names=class_names,
            self_loops=len(np.unique(ends[0][ends[0] == ends[1]])) == count,
            encoding=None,
        )
        if directed or edge_type is not None or node_type is not None:
            sets = relations.edge_sets(
                ends, weights, edge_type, self.kinds, self.kind_names, directed
            )
            self._set(_edge_sets=sets, directed=bool(directed))

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            is_array = isinstance(value, np.ndarray) or sp.issparse(value)
            vars(self)[name] = checks.read_only(value) if is_array else value

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a Graph is immutable; use graph.replace({name}=...)")

    def __repr__(self) -> str:
        kinds = {"classification": "classes={}", "multilabel": "tags={}"}
        target = kinds.get(self.task, "task='regression'").format(self.num_classes)
        return (
            f"Graph(nodes={self.num_nodes}, edges={self.num_edges}, features={self.num_features}, "
            f"{target}, train={self.train_mask.sum()}, "
            f"val={self.val_mask.sum()}, test={self.test_mask.sum()})"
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
        """Undirected edges, each counted once, without self-loops."""
        return self.adjacency.nnz // 2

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
    def edge_sets(self) -> tuple[EdgeSet, ...]:
        if self._edge_sets is not None:
            return self._edge_sets
        return (EdgeSet(Relation(NODE, EDGE, NODE), self.adjacency, self.adjacency),)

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

    def with_edge_sets(self, sets: Iterable[EdgeSet]) -> Graph:
        """These nodes with other edges, unchecked."""
        sets = tuple(sets)
        return self.derive(_edge_sets=sets, adjacency=relations.merged(sets, self.num_nodes))

    def merged(self) -> Graph:
        """The graph as one undirected relation among one kind of node."""
        return self.derive(adjacency=self.adjacency)

    @property
    def edge_index(self) -> np.ndarray:
        """2 × E: each edge once, the smaller node first, in sorted order."""
        return np.stack(edge_list(self.adjacency)[:2]).astype(np.int64)

    @property
    def edge_weight(self) -> np.ndarray:
        """The weight of each column of `edge_index`."""
        return edge_list(self.adjacency)[2]

    @property
    def training_labels(self) -> np.ndarray:
        """`y` on the training nodes, and unknown elsewhere."""
        return labels.only(self.y, self.train_mask)

    @property
    def nbytes(self) -> int:
        """Bytes of the features, edges and labels."""
        return _nbytes(self.x) + _nbytes(self.adjacency) + self.y.nbytes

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
        numbers = class_numbers(self.y if mask is None else self.y[mask])
        return numbers if self.class_names is None else self.class_names[numbers]

    def require_classes(self, what: str) -> None:
        if self.task != "classification":
            raise InputError(f"{what} is defined for classes only, but the task is {self.task!r}")

    def codes(self, classes: np.ndarray) -> np.ndarray:
        """Each node's position in `classes`; -1 if it has no label, or another one.

        For tags, `y` with the columns `classes`.
        """
        position = {str(label): code for code, label in enumerate(classes.tolist())}
        own = [position.get(str(label), -1) for label in self.classes().tolist()]
        if self.task == "multilabel":
            tags = np.zeros((self.num_nodes, len(classes) + 1), np.float32)  # the last is for -1
            tags[:, own] = self.y
            return labels.only(tags[:, :-1], self.labelled)
        numbers = class_numbers(self.y)
        if numbers.max(initial=0) >= self.num_nodes:
            return np.array([-1, *own], np.int64)[numbers.searchsorted(self.y, "right")]
        table = np.full(numbers.max(initial=0) + 2, -1)  # the last is for -1
        table[numbers] = own
        return table[self.y]

    def replace(self, **changes: Any) -> Graph:
        """A checked copy with some of the constructor's arguments changed.

        A training mask that held every labelled node outside the other masks goes on doing so.
        Other features count as raw numbers, and other edges as not denoised.
        """
        fields = {name: getattr(self, name) for name in (*_NODE_FIELDS, "class_names")}
        if np.array_equal(self.train_mask, self.labelled & ~self.val_mask & ~self.test_mask):
            fields["train_mask"] = None
        task = changes.pop("task", None)
        if is_inferred := task is None and changes.get("y") is not None:
            task = labels.inferred_task(changes["y"], self.task)
        fields["task"] = task = task or self.task
        if task == "classification" and is_inferred and self.num_classes <= labels.MANY_VALUES:
            fields["task"] = None  # so that hundreds of whole numbers are questioned
        if task != self.task:
            fields["class_names"] = None
            if task == "regression":
                fields["y"] = (
                    np.where(self.labelled, self.y, np.nan) if self.y.ndim == 1 else self.y
                )
        elif "y" not in changes:
            fields["y_soft"] = self.y_soft
        if "edge_index" not in changes:
            fields |= {"edge_index": self.edge_index, "edge_weight": self.edge_weight}
        changed = Graph(**(fields | changes))
        graph = changed.derive(
            encoding=self.encoding,
            provenance=self.provenance,
            self_loops=changed.self_loops if "edge_index" in changes else self.self_loops,
        )
        if "x" in changes:
            scaling = self.provenance.scaling if same_values(self.x, graph.x) else None
            provenance = replace(self.provenance, encoding=None, scaling=scaling)
            graph = graph.derive(encoding=self.encoding if scaling else None, provenance=provenance)
        if changes.keys() & {"edge_index", "edge_weight"}:
            return graph if same_values(self.adjacency, graph.adjacency) else graph.rewired()
        return graph

    def rewired(self) -> Graph:
        """For a copy that was given other edges: the graph with all that follows from them."""
        return self.derive(provenance=replace(self.provenance, denoiser=None))._following_edges()

    def with_edges_of(self, other: Graph) -> Graph:
        """These nodes and features, with the edges of `other`, which has the same nodes."""
        provenance = replace(self.provenance, denoiser=other.provenance.denoiser)
        edges = {name: getattr(other, name) for name in ("adjacency", *_RELATIONAL_FIELDS)}
        return self.derive(**edges, provenance=provenance)

    def _following_edges(self) -> Graph:
        return self if self.encoding is None else self.encoding.follow_edges(self)

    def derive(self, **fields: Any) -> Graph:
        """A copy that shares its arrays, with some attributes swapped and nothing checked.

        For methods whose output already has the stored form. Other callers want `replace`.
        An `adjacency` alone gives a graph of one relation; `with_edge_sets` keeps several.
        """
        copy, own = object.__new__(Graph), vars(self)
        if "adjacency" in fields and "_edge_sets" not in fields:
            own = {name: value for name, value in own.items() if name not in _RELATIONAL_FIELDS}
        copy._set(**(own | fields))
        return copy

    def subgraph(self, nodes: Any) -> Graph:
        """The graph induced by a boolean mask, or by distinct node numbers in their order."""
        nodes = checks.selection(nodes, self.num_nodes)
        if np.array_equal(nodes, np.arange(self.num_nodes)):
            return self
        rows = {name: take_rows(getattr(self, name), nodes) for name in _NODE_FIELDS}
        if self.y_soft is not None and self.task == "multilabel":
            rows["y_soft"] = self.y_soft[nodes]
        elif self.y_soft is not None:
            left = np.isin(class_numbers(self.y), rows["y"])
            rows["y_soft"] = checks.among_classes(self.y_soft[nodes], left)
        if self._edge_sets is not None:
            sets = [one.map(lambda edges: induced_subgraph(edges, nodes)) for one in self.edge_sets]
            rows |= {"_edge_sets": tuple(sets), "_kinds": self.kinds[nodes]}
        graph = self.derive(adjacency=induced_subgraph(self.adjacency, nodes), **rows)
        return graph if len(nodes) == self.num_nodes else graph._following_edges()

    def state(self) -> State:
        """The graph's arrays and JSON, for a `.decant` file."""
        state = {k: v for k, v in vars(self).items() if k not in ("encoding", "provenance")}
        if state.pop("_edge_sets", None) is None:
            return {k: v for k, v in state.items() if k not in _RELATIONAL_FIELDS}
        sets = {str(place): one.state() for place, one in enumerate(self.edge_sets)}
        return state | {"kind_names": list(self.kind_names), "edge_sets": sets}

    @classmethod
    def from_state(cls, state: State) -> Graph:
        graph = object.__new__(cls)
        state = dict(state)
        if (sets := state.pop("edge_sets", None)) is not None:
            state["_edge_sets"] = tuple(EdgeSet.from_state(sets[str(k)]) for k in range(len(sets)))
            state["kind_names"] = tuple(state["kind_names"])
        graph._set(**state, encoding=None)
        return graph

    @classmethod
    def from_pyg(cls, data: Data, *, split: int = 0, task: str | None = None) -> Graph:
        """A graph from a PyG `Data`. `split` picks the column of masks that hold several."""
        from graphdecant.data.pyg import from_pyg

        return from_pyg(data, split, task)

    def to_pyg(self, *, sparse: bool = False) -> Data:
        """A PyG `Data` with both directions of each edge. `sparse=True` gives CSR features."""
        from graphdecant.data.pyg import to_pyg

        return to_pyg(self, sparse)


def class_numbers(y: np.ndarray) -> np.ndarray:
    """The distinct values in `y` other than -1, in order; or the numbers of a matrix's columns."""
    if y.dtype.kind == "f":
        return np.arange(y.shape[1] if y.ndim == 2 else 0)
    if y.max(initial=0) < len(y):  # the usual case, which needs no sort
        return np.flatnonzero(np.bincount(y + 1)[1:])
    return np.unique(y[y >= 0])


def same_values(first: Features, second: Features) -> bool:
    return first is second or (first.shape == second.shape and not (first != second).sum())


def _nbytes(matrix: Features) -> int:
    if isinstance(matrix, np.ndarray):
        return matrix.nbytes
    return matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
