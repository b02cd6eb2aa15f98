"""Operator learning: one solve for every member of a `RandomFunction`."""
