"""What the learners on a table are fitted to."""

from typing import NamedTuple

import torch


class Examples(NamedTuple):
    rows: torch.Tensor
    y: torch.Tensor
