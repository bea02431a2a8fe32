"""What every encoder is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from graphdecant.graph import Graph
from graphdecant.io.tables.table import Table

Block: TypeAlias = np.ndarray | sp.csr_array


@dataclass(frozen=True)
class Encoder(ABC):
    """One column's fitted rule. Its fields are JSON, so encoders save and compare as they are.

    Attributes:
        column: the column that it reads; None if it reads none.
        kind: what the column was taken for.
    """

    column: str | None
    kind: str

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @abstractmethod
    def encode(self, table: Table, column: str, graph: Graph) -> tuple[Block, str]:
        """Rows × `width` features from `column`, and a remark on cells it could not use."""

    @property
    def is_fitted(self) -> bool:
        """Whether another table would have given the same cells other features."""
        return True

    def summary(self) -> str:
        return self.kind


def count_of(count: int | float, what: str) -> str:
    return f"{int(count):,} {what}" if count else ""
