"""Differentially private mechanisms beyond adding noise: selection, comparison and local DP."""

from tirai.mechanisms._exponential import exponential, top_k
from tirai.mechanisms._local import RandomizedResponse, UnaryEncoding
from tirai.mechanisms._multiplicative_weights import Histogram, multiplicative_weights
from tirai.mechanisms._private_frame import Answer
from tirai.mechanisms._running import running_total
from tirai.mechanisms._smooth_median import smooth_median
from tirai.mechanisms._sparse_vector import ReusableHoldout, SparseVector
from tirai.mechanisms._vector_mean import vector_mean

__all__ = [
    "Answer",
    "Histogram",
    "RandomizedResponse",
    "ReusableHoldout",
    "SparseVector",
    "UnaryEncoding",
    "exponential",
    "multiplicative_weights",
    "running_total",
    "smooth_median",
    "top_k",
    "vector_mean",
]
