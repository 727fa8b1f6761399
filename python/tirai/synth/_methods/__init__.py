"""The methods that fit a graphical model to a coded table, from its noisy marginals."""
