"""Functions as a few numbers each, by the Karhunen–Loève expansion of their family."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..core.errors import ProblemError
from ..problem.lowering import blame
from ..problem.random_functions import Process
from ..problem.waves import Waves

Draws = dict[str, np.ndarray]  # by function, the weights of its waves [member, flat weight]

LEFT_OUT, LEAST = 1e-3, 1e-10  # of tol, and of the family's size: the modes that are dropped
MOST_MODES = 400
DRAWS = 2000  # that give the centre of a family whose members are shifted
USUAL = 4.0  # standard deviations, along any mode
EXTREME, LEADING = 3.5, 3  # standard deviations, along each of so many modes
LARGEST, ROUGHEST = 5.0, 0.1  # times the family's size: a function's own, and its misfit


class Expanded(NamedTuple):
    """By function of a batch, in units of the family's size."""

    usual: np.ndarray  # [member, mode]: as far as members of the family go
    excess: np.ndarray  # the rest
    misfits: np.ndarray  # [member, family]: the root mean square of what the modes lack


@dataclasses.dataclass(frozen=True, eq=False)
class Expansion:
    """Its modes are orthogonal over the sensors, and each has the RMS `size` of a member."""

    centre: np.ndarray  # as weights of waves
    modes: np.ndarray  # [mode, flat weight]
    deviations: np.ndarray  # of the members, along each mode
    size: float

    @classmethod
    def of(cls, process: Process, tol: float, random: np.random.Generator) -> "Expansion":
        table, amplitudes = process.table / len(process.table) ** 0.5, process.amplitudes.ravel()
        _, sigmas, vectors = np.linalg.svd(np.linalg.qr(table * amplitudes, "r"))
        tails = np.sqrt(np.cumsum(sigmas[::-1] ** 2)[::-1])
        least = max(LEFT_OUT * min(tol, 1e-3), LEAST) * tails[0]
        count = min(np.count_nonzero(tails > least), MOST_MODES)
        modes, size = vectors[:count] * amplitudes / sigmas[:count, None], float(tails[0])
        centre, deviations = process.mean.weights.ravel(), sigmas[:count]
        if process.minimum is not None:
            centre = (draws := process.draw(DRAWS, random)).mean(axis=0)
            deviations = ((draws - centre) @ (table.T @ (table @ modes.T))).std(axis=0)
        return cls(centre, size * modes, deviations / size, size)


@dataclasses.dataclass(frozen=True, eq=False)
class Inputs:
    """All the random functions of a problem. A *position* has their modes one after another."""

    processes: Mapping[str, Process]
    expansions: Mapping[str, Expansion]

    @functools.cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(len(own.modes) for own in self.expansions.values())]).tolist()
        return dict(zip(self.expansions, map(slice, ends, ends[1:]), strict=False))

    @property
    def count(self) -> int:
        return sum(len(own.modes) for own in self.expansions.values())

    def draw(self, count: int, random: np.random.Generator) -> Draws:
        return {name: own.draw(count, random) for name, own in self.processes.items()}

    def at(self, positions: np.ndarray) -> Draws:
        named = self.expansions.items()
        return {n: own.centre + positions[:, self.spans[n]] @ own.modes for n, own in named}

    def extremes(self) -> Draws:
        """Members that go far along one of the leading modes, either way."""
        deviations = np.concatenate([own.deviations for own in self.expansions.values()])
        leading = np.concatenate([np.r_[own][:LEADING] for own in self.spans.values()])
        positions = EXTREME * np.diag(deviations)[leading]
        draws = self.at(np.vstack([positions, -positions]))
        return {name: own.shifted(draws[name]) for name, own in self._named}

    def functions(self, draws: Draws, member: int = 0) -> dict[str, Waves]:
        return {n: own.mean.with_weights(draws[n][member]) for n, own in self.processes.items()}

    def positions(self, draws: Draws) -> np.ndarray:
        return np.hstack([self._fitted(n, draws[n] @ own.table.T)[0] for n, own in self._named])

    def expanded(self, given: Mapping[str, object]) -> tuple[Expanded, tuple[int, ...]]:
        """Of users' functions, with the shape of their batch."""
        values = {}
        for name, process in self._named:
            if name not in given:
                raise ProblemError(
                    f"the result depends on the function {name}. Pass {name}=..., or a member "
                    f"from problem.draw({name!r})."
                )
            with blame(name):
                values[name] = process.values(given[name])
        try:
            shape = np.broadcast_shapes(*(own.shape[:-1] for own in values.values()))
        except ValueError:
            raise ProblemError("the batches of functions must have one length.") from None
        if not math.prod(shape):
            raise ProblemError("the batch of functions is empty. Give at least one.")
        flat = (np.broadcast_to(own, (*shape, own.shape[-1])) for own in values.values())
        parts = map(self._expanded, values, (own.reshape(-1, own.shape[-1]) for own in flat))
        return Expanded(*map(np.hstack, zip(*parts, strict=True))), shape

    def _expanded(self, name: str, values: np.ndarray) -> Expanded:
        expansion, minimum = self.expansions[name], self.processes[name].minimum
        positions, misfits = self._fitted(name, values)
        sizes = np.hypot(np.linalg.norm(positions, axis=1), misfits)
        subject = name if len(values) == 1 else f"{name}[{{}}]"
        for i in np.flatnonzero(sizes > LARGEST * np.linalg.norm(expansion.deviations))[:1]:
            raise ProblemError(
                f"{subject.format(i)} is too large for the family that was solved for: it differs "
                f"from the mean by {sizes[i] * expansion.size:.3g} (RMS), and a member by "
                f"{expansion.size:.3g}. Solve with another scale or mean."
            )
        for i in np.flatnonzero(misfits > ROUGHEST)[:1]:
            raise ProblemError(
                f"{subject.format(i)} is too rough for the family that was solved for, whose modes "
                f"miss it by {misfits[i] * expansion.size:.3g} (RMS). Solve with a shorter length, "
                "and check that it repeats if the members do."
            )
        usual = positions
        if minimum is not None:
            usual = self._fitted(name, values - values.min(axis=1, keepdims=True) + minimum)[0]
        usual = usual.clip(-USUAL * expansion.deviations, USUAL * expansion.deviations)
        return Expanded(usual, positions - usual, misfits[:, None])

    def _fitted(self, name: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By least squares, from [member, sensor] to the positions and the misfits."""
        centre, modes, inverse = self._at_sensors[name]
        positions = (values - centre) @ inverse
        gaps = (values - centre - positions @ modes) / self.expansions[name].size
        return positions, np.sqrt((gaps**2).mean(axis=1))

    @functools.cached_property
    def _at_sensors(self) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        found = {}
        for name, process in self._named:
            modes = self.expansions[name].modes @ process.table.T
            found[name] = process.table @ self.expansions[name].centre, modes, np.linalg.pinv(modes)
        return found

    @property
    def _named(self) -> list[tuple[str, Process]]:
        return list(self.processes.items())
