"""Passes over row blocks, run on threads or on a Dask cluster, into memory or into files."""
