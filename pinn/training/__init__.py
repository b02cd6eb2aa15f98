"""The loop that drives a solve: rounds of steps, estimates, and growth when progress stalls."""
