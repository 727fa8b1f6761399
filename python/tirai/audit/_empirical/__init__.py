"""A lower bound on epsilon, from many runs of a mechanism on two neighbours."""
