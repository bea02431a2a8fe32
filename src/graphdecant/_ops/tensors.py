"""Moving between NumPy, SciPy and torch without copies."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks, map_csr_blocks
from graphdecant._blockwise.shipping import as_tensor
from graphdecant._ops.adjacency import row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError

CPU = torch.device("cpu")
NARROW = 128


def resolve_device(device: str | torch.device) -> torch.device:
    """The named device, if this machine has it."""
    try:
        found = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device is {device!r}; expected 'cpu', 'cuda' or 'cuda:N'") from error
    gpus = torch.cuda.device_count() if found.type == "cuda" else 0
    if found.type != "cpu" and (found.index or 0) >= gpus:
        raise InputError(f"device is {str(device)!r}, but torch sees no such CUDA GPU here")
    if found.type == "cuda" and found.index is None:  # each thread has a current GPU of its own
        return torch.device("cuda", torch.cuda.current_device())
    return found


def tensor(array: np.ndarray | torch.Tensor, device: torch.device = CPU) -> torch.Tensor:
    """A tensor on `device`. On the CPU it shares the array's memory: do not write to it."""
    if isinstance(array, np.ndarray):
        array = as_tensor(np.asarray(array, order="C"))
    return array.to(device)


def gather(table: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """`table[index]` for a float32 matrix. Bags of one row prefetch, unlike `index_select`."""
    if not (table.is_cpu and table.is_contiguous() and table.shape[1]):
        return table.index_select(0, index)
    offsets = torch.arange(len(index) + 1, dtype=index.dtype)
    return torch.nn.functional.embedding_bag(
        index, table, offsets, mode="sum", include_last_offset=True
    )


def dense(matrix: Any) -> np.ndarray:
    """A NumPy array of dense or sparse features."""
    return matrix.toarray() if sp.issparse(matrix) else matrix


def to_csr(matrix: Any) -> sp.csr_array:
    """A CSR matrix of dense or sparse features. SciPy's own conversion goes through COO."""
    if sp.issparse(matrix):
        return matrix
    positions = np.flatnonzero(matrix != 0)
    index_type = sp.get_index_dtype(maxval=max(len(positions), *matrix.shape))
    indptr = np.searchsorted(positions, np.arange(len(matrix) + 1) * matrix.shape[1])
    parts = (matrix.ravel()[positions], (positions % matrix.shape[1]).astype(index_type))
    return sp.csr_array((*parts, indptr.astype(index_type)), shape=matrix.shape)


def auto_format(matrix: Any) -> Any:
    """Features as CSR if they are wide and mostly zero, else dense, however they were stored."""
    rows, width = matrix.shape
    sample = matrix[np.arange(0, rows, max(1, rows // 256))]
    filled = (sample != 0).sum() / (sample.shape[0] * width)
    return to_format(matrix, sparse=width > NARROW and filled < 0.5)


def to_format(matrix: Any, *, sparse: bool) -> Any:
    """The same features as CSR or dense, by a pass unless they have that form already."""
    if sparse == sp.issparse(matrix):
        return matrix
    if sparse:
        return map_csr_blocks(lambda block: to_csr(matrix[block]), row_blocks(*matrix.shape))
    return map_blocks(lambda block: row_slice(matrix, block).toarray(), row_blocks(*matrix.shape))


def empty(rows: int, columns: int, device: torch.device = CPU) -> torch.Tensor:
    """An unfilled float32 matrix. NumPy's allocator asks for huge pages, which fill 4× faster."""
    if device.type == "cpu":
        return torch.from_numpy(np.empty((rows, columns), np.float32))
    return torch.empty(rows, columns, device=device)


def csr_tensor(matrix: sp.csr_array, device: torch.device = CPU) -> torch.Tensor:
    """torch's own CSR type, for the libraries and kernels that need it."""
    indptr, indices, values = (
        tensor(part, device) for part in (matrix.indptr, matrix.indices, matrix.data)
    )
    return csr_from_parts(indptr, indices, values, matrix.shape)


def csr_from_parts(
    indptr: torch.Tensor, indices: torch.Tensor, values: torch.Tensor, shape: tuple[int, int]
) -> torch.Tensor:
    return torch.sparse_csr_tensor(indptr, indices, values, shape, check_invariants=False)


# torch says once that its CSR type is in beta. A filter around each use would not be thread-safe.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)", module=__name__)
    csr_tensor(sp.csr_array((1, 1), dtype=np.float32))
