"""Numerical building blocks that know nothing of labels, splits or methods."""
