"""The solve of a problem whose sizes have a `Range`."""
