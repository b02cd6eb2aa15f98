"""The choices that users have of how points are drawn."""

import dataclasses
from typing import ClassVar, Literal

from ...core.errors import ProblemError, require_count


@dataclasses.dataclass(frozen=True)
class Sampler:
    """How the collocation points of a deep network are drawn. See `Uniform` for the arguments."""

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
    """Independent, uniformly random collocation points, for `solve(sampler=...)`.

    Args:
        interior: The number of points for the equations, in each subdomain.
        boundary: The number of points for each region that has conditions.
        every: The steps between redraws. None keeps the points, and "auto" suits the optimiser.
    """


@dataclasses.dataclass(frozen=True)
class QuasiRandom(Sampler):
    """Evenly spread collocation points, shifted at random, for `solve(sampler=...)`.

    Args:
        interior: The number of points for the equations, in each subdomain.
        boundary: The number of points for each region that has conditions.
        every: The steps between redraws. None keeps the points, and "auto" suits the optimiser.
    """

    even: ClassVar[bool] = True


@dataclasses.dataclass(frozen=True)
class Adaptive(Sampler):
    """Collocation points that follow the residual: the default for a deep network.

    More are drawn near walls, and where the residual is large or few points constrain the network.
    Their weights undo that preference. Counts that are left out are chosen, and raised as needed.

    Args:
        interior: The number of points for the equations, in each subdomain.
        boundary: The number of points for each region that has conditions.
        every: The steps between redraws. None keeps the points, and "auto" suits the optimiser.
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
