"""Where local networks end."""

MOST_LEAVES = 40_000
MOST_ENTRIES = 5 * 10**8  # of a matrix and its factors, which is 4 GB
MOST_FACETS = 50_000


class Unsuited(Exception):
    """Local networks cannot solve this problem. The message is a clause that says why."""


class TooLarge(Unsuited):
    pass
