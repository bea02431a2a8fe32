"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

Features: TypeAlias = np.ndarray | sp.csr_array
State: TypeAlias = dict[str, Any]
"""Nested dicts and lists of arrays, tensors and JSON values: what a file can hold."""
