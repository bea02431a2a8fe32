"""The default condenser: a small graph of typical nodes, labelled by the teacher."""

from graphdecant.condensers.partition.method import Partition

__all__ = ["Partition"]
