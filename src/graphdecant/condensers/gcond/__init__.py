"""GCond: condensation by gradient matching."""

from graphdecant.condensers.gcond.method import GCond

__all__ = ["GCond"]
