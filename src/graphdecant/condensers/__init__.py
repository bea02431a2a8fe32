"""Condensers, one to a module."""

from graphdecant.condensers.base import Condenser, condensed_graph

__all__ = ["Condenser", "condensed_graph"]
