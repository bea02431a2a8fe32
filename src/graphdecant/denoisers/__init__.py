"""Denoisers, one to a module."""

from graphdecant.denoisers.base import Denoiser

__all__ = ["Denoiser"]
