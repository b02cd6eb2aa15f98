"""Networks and unknowns as one function, in the problem's own units."""
