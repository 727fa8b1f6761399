"""Differentially private noise: cryptographic, exact on integers and safe for floats."""

from tirai.noise._mechanisms import gaussian, laplace

__all__ = ["gaussian", "laplace"]
