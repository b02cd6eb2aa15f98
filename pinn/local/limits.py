"""Where local networks end."""

MOST_LEAVES = 40_000
MOST_ENTRIES = 75 * 10**7  # of a matrix and its factors: 6 GB, so that a solve fits in 8
MOST_BESIDE = 5 * 10**8  # the same beside a march's history, and of a search for modes: 4 GB
MOST_UNKNOWNS = 32  # each costs two more passes over the points, at every step
MOST_FACETS = 50_000
MOST_PIXELS, MOST_STEPS = 2**24, 2**18  # of an array that is looked up, and along one of its axes


class Unsuited(Exception):
    """Local networks cannot solve this problem. The message is a clause that says why."""


class Exhausted(Unsuited):
    """The boxes have reached a limit of number, size or memory."""


class Unsettled(Unsuited):
    """Newton's method has failed, which it may not on smaller boxes."""
