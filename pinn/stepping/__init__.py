"""Initial-value problems, marched in time: local networks in space, and Radau steps."""
