"""The choices that users have of how points are drawn."""

import dataclasses
from typing import ClassVar, Literal

from ...core.errors import ProblemError, require_count


@dataclasses.dataclass(frozen=True)
class Sampler:
    """interior: points for the equations, in each subdomain.
    boundary: points for each region that has conditions.
    every: steps between redraws; None never redraws, and "auto" suits the optimiser.
    """

    interior: int | None = 1000
    boundary: int | None = 200
    every: int | Literal["auto"] | None = "auto"
    even: ClassVar[bool] = False
    adaptive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("interior", "boundary", "every"):
            if (value := getattr(self, name)) is not None and (name, value) != ("every", "auto"):
                require_count(f"{type(self).__name__}: {name}", value)

    def period(self, automatic: int) -> int:
        return automatic if self.every == "auto" else self.every or 2**30


@dataclasses.dataclass(frozen=True)
class Uniform(Sampler):
    """Independent, uniformly random points. See `Sampler` for the arguments."""


@dataclasses.dataclass(frozen=True)
class QuasiRandom(Sampler):
    """Evenly spread points, shifted at random. See `Sampler` for the arguments."""

    even: ClassVar[bool] = True


@dataclasses.dataclass(frozen=True)
class Adaptive(Sampler):
    """More points where the residual is large or the network is loosely pinned, and near faces.

    Counts left out are chosen, and raised as needed, by the solver. See `Sampler`.
    """

    interior: int | None = None
    boundary: int | None = None
    even: ClassVar[bool] = True
    adaptive: ClassVar[bool] = True


def check_sampler(sampler: object) -> None:
    if not isinstance(sampler, Sampler | None):
        raise ProblemError(
            f"{sampler!r} is not a sampler. Pass pinn.Adaptive(), pinn.Uniform(interior=1000) or "
            "pinn.QuasiRandom(interior=1000)."
        )
