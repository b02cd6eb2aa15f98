"""Solving with small networks on an adaptive tree of boxes."""
