"""Differentially private mechanisms beyond adding noise: selection, comparison and local DP."""

from tirai._base.lazy import exports_of

__all__, __getattr__, __dir__ = exports_of(__name__)
