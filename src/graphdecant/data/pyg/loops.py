"""Self-loops that are listed in `edge_index`, and stay out of a sparse `adj_t`.

`GCNConv` adds a loop to an `edge_index` only where there is none, but to a sparse tensor always.
"""

from typing import Any

import torch
from torch_geometric.data import Data
from torch_geometric.data.storage import GlobalStorage
from torch_geometric.utils import is_torch_sparse_tensor, mask_select, remove_self_loops


class _ListedLoops(GlobalStorage):
    """Drops the loops when it is given the `adj_t` of its edges, as by `ToSparseTensor`."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "adj_t" and "edge_index" in self and is_torch_sparse_tensor(value):
            is_edge = self.edge_index[0] != self.edge_index[1]
            if value._nnz() == len(is_edge):
                for name in self.edge_attrs():
                    self[name] = self._edges_of(name, is_edge)
                value = remove_self_loops(value)[0]
        super().__setitem__(key, value)

    def _edges_of(self, name: str, is_edge: torch.Tensor) -> Any:
        value = self[name]
        if isinstance(value, list | tuple):
            return [item for item, is_kept in zip(value, is_edge.tolist(), strict=True) if is_kept]
        axis = self._parent().__cat_dim__(name, value)
        if isinstance(value, torch.Tensor):
            return mask_select(value, axis, is_edge)
        return value.compress(is_edge.cpu().numpy(), axis)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Saved as PyG's own class, so that the file opens without graphdecant."""
        return GlobalStorage, (), self.__getstate__()


def with_listed_loops(data: Data) -> Data:
    object.__setattr__(data.stores[0], "__class__", _ListedLoops)
    return data
