"""The solve of a problem with `caputo` or `fractional_laplacian`, by spectral collocation."""
