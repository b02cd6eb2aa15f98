"""The solve of a problem with an unknown field, whose smoothness the data choose."""
