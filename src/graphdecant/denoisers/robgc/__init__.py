"""RobGC: denoising guided by the condensed graph."""

from graphdecant.denoisers.robgc.method import RobGC

__all__ = ["RobGC"]
