"""A problem made ready, and the weighted residuals of a model on its points."""
