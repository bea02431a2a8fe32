"""GCEM: condensation by eigenbasis matching."""

from graphdecant.condensers.gcem.method import GCEM

__all__ = ["GCEM"]
