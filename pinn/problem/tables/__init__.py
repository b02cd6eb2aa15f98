"""Tables of numbers: read from files and data frames, and interpolated."""
