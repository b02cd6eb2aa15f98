"""Unknown numbers as one vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..estimate.errors import CONSTANT_SPREAD, NEARLY_CONSTANT
from ..spaces.model import Inferred, Units

ROUNDING = 1e-11  # of its guess: a value that is none


class Unknowns:
    """`positions` are their entries as one vector of order one, zero at the guesses."""

    @property
    def units(self) -> Mapping[str, Units]:
        raise NotImplementedError

    @property
    def size(self) -> int:
        return sum(own.offset.size for own in self.units.values())

    @property
    def places(self) -> dict[str, np.ndarray]:
        """Indexing the positions by an entry gives that unknown's, in its shape."""
        ends = np.cumsum([own.offset.size for own in self.units.values()], dtype=int)
        return {
            name: np.arange(end - own.offset.size, end).reshape(own.offset.shape)
            for (name, own), end in zip(self.units.items(), ends, strict=True)
        }

    def unknowns(self, positions: np.ndarray) -> dict[str, Inferred]:
        own: dict[str, Any] = {name: np.asarray(positions[i]) for name, i in self.places.items()}
        return {name: Inferred(own[name], units) for name, units in self.units.items()}

    def positions(self, earlier: Mapping[str, Any]) -> np.ndarray:
        """Those of any earlier values that fit, by bisection, and otherwise of the guesses."""
        values = {name: own.offset for name, own in self.units.items()}
        values |= {n: v for n, v in earlier.items() if n in values and v.shape == values[n].shape}
        wanted = np.concatenate([[], *map(np.ravel, values.values())])
        low, high = np.outer([-30.0, 30.0], np.ones(self.size))
        for _ in range(60 if earlier and self.size else 0):
            is_below = self.entries(np.sinh(middle := (low + high) / 2)) < wanted
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return np.sinh((low + high) / 2)

    def values(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.asarray(own.value) for name, own in self.unknowns(positions).items()}

    def entries(self, positions: np.ndarray) -> np.ndarray:
        return np.concatenate([[], *map(np.ravel, self.values(positions).values())])

    def rates(self, positions: np.ndarray) -> np.ndarray:
        """The slope of each entry by its position."""
        return np.asarray(self.entries(positions + 1e-6) - self.entries(positions - 1e-6)) / 2e-6

    @np.errstate(all="ignore")  # a step may be wild
    def errors(self, positions: np.ndarray, true: np.ndarray) -> tuple[dict[str, float], ...]:
        """By name: the error, and what that is measured against. Each entry has its own size."""
        values, errors, spreads = self.values(positions), {}, {}
        for name, value in self.values(true).items():
            sizes = sizes_of(
                value, np.abs(value - values[name]), np.asarray(self.units[name].scale)
            )
            spreads[name] = float(np.linalg.norm(np.ravel(sizes)))
            errors[name] = float(np.max(np.abs(value - values[name]) / sizes)) * spreads[name]
            if not np.isfinite(errors[name]):
                errors[name], spreads[name] = np.inf, 1.0
        return errors, spreads


def sizes_of(value: np.ndarray, error: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """What each entry is measured against: itself, unless it cannot be told from zero."""
    is_zero = np.abs(value) < np.clip(3 * error, ROUNDING * scale, NEARLY_CONSTANT * scale)
    return np.where(is_zero, CONSTANT_SPREAD * scale, np.abs(value))
