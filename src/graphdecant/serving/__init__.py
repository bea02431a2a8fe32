"""Scoring single nodes of a graph that grows."""
