"""Conversion to and from PyTorch Geometric's `Data` and `HeteroData`."""
