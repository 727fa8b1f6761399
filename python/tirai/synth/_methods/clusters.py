"""PrivBC's clusters of columns, and which columns may be each other's parents.

Both read only a matrix of pairwise dependence, with zeros on its diagonal.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tirai._base.arrays import Floats

_WITHIN, _BETWEEN = 0.2, 0.3


def cluster_columns(dependence: Floats) -> NDArray[np.intp]:
    """Each column's centre, for the number of clusters with the greatest total interdependence."""
    counts = range(1, math.isqrt(len(dependence)) + 2)
    options = [_around_centres(dependence, min(count, len(dependence))) for count in counts]
    return max(options, key=lambda centres: dependence[np.arange(len(centres)), centres].sum())


def _around_centres(dependence: Floats, count: int) -> NDArray[np.intp]:
    """Seeds as greedy k-means++ does, then assigns columns and moves centres until they rest."""
    closeness = dependence + np.eye(len(dependence))
    centres = [int(dependence.sum(axis=0).argmax())]
    while len(centres) < count:
        reached = np.maximum(closeness, closeness[centres].max(axis=0))
        errors = ((1 - reached) ** 2).sum(axis=1)
        errors[centres] = np.inf
        centres.append(int(errors.argmin()))
    for _ in range(20):
        nearest: NDArray[np.intp] = np.array(centres)[closeness[centres].argmax(axis=0)]
        nearest[centres] = centres
        clusters = [np.flatnonzero(nearest == centre) for centre in centres]
        moved = [int(c[dependence[np.ix_(c, c)].sum(axis=0).argmax()]) for c in clusters]
        if moved == centres:
            break
        centres = moved
    return nearest


def relation_matrix(dependence: Floats, clusters: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Relates two columns unless their dependence is weak beside the strongest that each has.

    The bar is higher between clusters, and the edges of a maximum spanning tree always pass, so
    that the clusters are joined.
    """
    strongest = dependence.max(axis=0)
    bar = np.where(np.equal.outer(clusters, clusters), _WITHIN, _BETWEEN)
    related: NDArray[np.bool_] = dependence >= bar * np.minimum.outer(strongest, strongest)
    joined = np.arange(len(dependence)) == 0
    while not joined.all():
        crossing = np.where(np.outer(joined, ~joined), dependence, -1)
        inside, outside = np.unravel_index(crossing.argmax(), crossing.shape)
        related[inside, outside] = related[outside, inside] = joined[outside] = True
    return related
