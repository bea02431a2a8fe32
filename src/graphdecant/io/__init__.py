"""Readers, writers and the `.decant` file."""

from graphdecant._utils.openmp import limit_polars

limit_polars()
