"""The default model: a blend of quick learners, or on a condensed graph the best network."""

from graphdecant.models.auto.architecture import Auto

__all__ = ["Auto"]
