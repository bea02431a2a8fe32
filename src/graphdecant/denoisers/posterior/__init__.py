"""The default denoiser: each edge's posterior chance of being real, and mended labels."""

from graphdecant.denoisers.posterior.denoiser import Posterior

__all__ = ["Posterior"]
