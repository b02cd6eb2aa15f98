"""The fit of unknowns that several experiments share, or that are sizes of a shape."""
