from tirai.mechanisms._exponential import exponential as exponential
from tirai.mechanisms._exponential import top_k as top_k
from tirai.mechanisms._local import RandomizedResponse as RandomizedResponse
from tirai.mechanisms._local import UnaryEncoding as UnaryEncoding
from tirai.mechanisms._multiplicative_weights import Histogram as Histogram
from tirai.mechanisms._multiplicative_weights import (
    multiplicative_weights as multiplicative_weights,
)
from tirai.mechanisms._private_frame import Answer as Answer
from tirai.mechanisms._running import running_total as running_total
from tirai.mechanisms._smooth_median import smooth_median as smooth_median
from tirai.mechanisms._sparse_vector import ReusableHoldout as ReusableHoldout
from tirai.mechanisms._sparse_vector import SparseVector as SparseVector
from tirai.mechanisms._vector_mean import vector_mean as vector_mean
