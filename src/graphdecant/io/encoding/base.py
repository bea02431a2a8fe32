"""What every encoder is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from graphdecant.data.graph import Graph
from graphdecant.io.tables.table import Table

Block: TypeAlias = np.ndarray | sp.csr_array

MIN_NODES = 10
"""A value that fewer nodes share may identify them, so no encoder keeps it as it is."""


@dataclass
class Remarks:
    """What an encoder could not use, over all batches of a table.

    Attributes:
        counts: cells, by what was the matter with them.
        unseen: values that the fitted table had not; at most `MAX_LEVELS` are remembered.
    """

    counts: Counter[str] = field(default_factory=Counter)
    unseen: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {what}" for what, count in self.counts.items() if count)


@dataclass(frozen=True)
class Encoder(ABC):
    """One column's fitted rule. Its fields are JSON, so encoders save and compare as they are.

    Attributes:
        column: the column that it reads; None if it reads none.
        kind: what the column was taken for.
        node_kind: the kind of node that has the column; None if it is for all nodes.
    """

    column: str | None
    kind: str
    node_kind: str | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @abstractmethod
    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        """Rows × `width` features from `column`. Cells that it cannot use go into `remarks`."""

    @property
    def is_fitted(self) -> bool:
        """Whether another table would have given the same cells other features."""
        return True

    @property
    def name(self) -> str:
        """The column, as in "age", or in "user.age" among several kinds."""
        return ".".join(filter(None, (self.node_kind, self.column or self.kind)))

    def summary(self) -> str:
        return self.kind

    def feature_names(self) -> list[str]:
        name = self.column or self.kind
        return [name] if self.width == 1 else [f"{name}_{place}" for place in range(self.width)]
