"""Differentially private mechanisms beyond adding noise: selection, comparison and local DP."""

from tirai._dp.inputs import Floats as Floats
from tirai._dp.inputs import as_list as as_list
from tirai._dp.inputs import as_series as as_series
from tirai._dp.inputs import categories_of as categories_of
from tirai._dp.inputs import checked_bounds as checked_bounds
from tirai._dp.inputs import collect_private as collect_private
from tirai._dp.inputs import column_type as column_type
from tirai._dp.inputs import positions as positions
from tirai._dp.inputs import require_numeric as require_numeric
from tirai.mechanisms._exponential import exponential, top_k
from tirai.mechanisms._holdout import ReusableHoldout
from tirai.mechanisms._local import RandomizedResponse, UnaryEncoding
from tirai.mechanisms._multiplicative_weights import Histogram, multiplicative_weights
from tirai.mechanisms._private_frame import Answer
from tirai.mechanisms._private_frame import Unit as Unit
from tirai.mechanisms._private_frame import checked_delta as checked_delta
from tirai.mechanisms._private_frame import checked_epsilon as checked_epsilon
from tirai.mechanisms._private_frame import keys_for as keys_for
from tirai.mechanisms._running import running_total
from tirai.mechanisms._smooth_median import smooth_median
from tirai.mechanisms._sparse_vector import SparseVector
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
