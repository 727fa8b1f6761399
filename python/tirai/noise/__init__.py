"""Differentially private noise: cryptographic, exact on integers and safe for floats."""

from tirai.noise._in_plans import add_to_expression as add_to_expression
from tirai.noise._mechanisms import gaussian, laplace
from tirai.noise._mechanisms import gaussian_for as gaussian_for
from tirai.noise._mechanisms import laplace_for as laplace_for

__all__ = ["gaussian", "laplace"]
