"""The unknowns of several problems, of which those with one name are one."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ..core.errors import ProblemError
from ..local.unknowns import Unknowns
from ..problem.fields import Unknown
from ..problem.problem import Problem
from ..spaces.model import Units


@dataclasses.dataclass(frozen=True, eq=False)
class Shared(Unknowns):
    stated: Mapping[str, Unknown]
    _units: Mapping[str, Units]

    @property
    def units(self) -> Mapping[str, Units]:
        return self._units

    @property
    def bounds(self) -> np.ndarray:
        """[end, entry]"""
        each = (np.tile(_ends(own), (own.guess.size, 1)) for own in self.stated.values())
        return np.vstack([np.zeros((0, 2)), *each]).T

    def names(self, is_chosen: np.ndarray) -> list[str]:
        """Of those with any of these entries."""
        return [name for name, own in self.places.items() if is_chosen[own].any()]

    def strides(self, positions: np.ndarray) -> np.ndarray:
        """By position, the size of a long step: its distance from the guess or from a bound."""
        gaps = np.abs(self.entries(positions) - self.bounds).min(axis=0)
        with np.errstate(all="ignore"):
            return np.fmin(1 + np.abs(positions), np.fmax(gaps / self.rates(positions), 1))

    def passes_bound(self, positions: np.ndarray, step: np.ndarray) -> np.ndarray:
        """By entry: whether it would, if it were linear in its position."""
        (lower, upper), ends = self.bounds, self.entries(positions) + self.rates(positions) * step
        return np.asarray((ends < lower) | (ends > upper))


def merged(problems: Sequence[Problem]) -> dict[str, Unknown]:
    """Each has all the bounds that it is given, and the first of its guesses within them."""
    found = {}
    for name in dict.fromkeys(name for problem in problems for name in problem.unknowns):
        given = [problem.unknowns[name] for problem in problems if name in problem.unknowns]
        if len(shapes := dict.fromkeys(own.guess.shape for own in given)) > 1:
            raise ProblemError(
                f"The Unknown {name!r} has the shapes {' and '.join(map(str, shapes))} in "
                "different experiments. Give it one shape, or rename one of them."
            )
        lowers, uppers = zip(*map(_ends, given), strict=True)
        lower, upper = max(lowers), min(uppers)
        guesses = [own.guess for own in given if ((lower < own.guess) & (own.guess < upper)).all()]
        if not guesses:
            raise ProblemError(
                f"No guess of the Unknown {name!r} is inside the bounds of all the experiments. "
                "Give them all the same Unknown."
            )
        found[name] = Unknown(guesses[0], (lower, upper))
    return found


def groups_of(problems: Sequence[Problem]) -> list[list[int]]:
    """Of those that share unknowns, directly or through others."""
    names, groups = [{*own.unknowns, *own.laws} for own in problems], list[list[int]]()
    for i, own in enumerate(names):
        linked = [group for group in groups if any(own & names[k] for k in group)]
        groups = [group for group in groups if group not in linked]
        groups.append(sorted([i, *(k for group in linked for k in group)]))
    return sorted(groups)


def _ends(unknown: Unknown) -> tuple[float, float]:
    lower, upper = unknown.bounds or (None, None)
    return -np.inf if lower is None else lower, np.inf if upper is None else upper
