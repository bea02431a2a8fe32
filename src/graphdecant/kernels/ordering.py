"""Putting the values of long vectors in another order, as passes."""

import numpy as np

from graphdecant.kernels.blocks import row_blocks
from graphdecant.passes.run import stack


def take(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`values[places]` for a vector, whose items may be long texts."""
    blocks = row_blocks(len(places), values.itemsize // 4)
    return stack(lambda block: values.take(places[block]), blocks)
