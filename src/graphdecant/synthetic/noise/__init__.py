"""Damage done to a graph on purpose, to measure how well a method stands it."""

from graphdecant.synthetic.noise.kinds import KINDS, perturb

__all__ = ["KINDS", "perturb"]
