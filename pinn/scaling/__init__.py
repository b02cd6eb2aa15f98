"""The natural size of every field, unknown and term, found before any training."""
