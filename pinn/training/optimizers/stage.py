"""Optimisers run one after another."""

import dataclasses
from typing import Any

from ...core.errors import ProblemError, require_count
from ...system.sampling import Adaptive, Sampler, check_sampler
from .base import Optimizer
from .conventions import conventional
from .gauss_newton import GaussNewton
from .gradient import Gradient


@dataclasses.dataclass(frozen=True)
class Stage:
    """One of a list of optimisers that `solve` runs one after another.

    Args:
        optimizer: One of `pinn`'s optimisers, or an Optax transformation.
        steps: How many steps it takes. Left out, it runs for as long as it helps.
        sampler: Its own collocation points. Left out, it uses the sampler given to `solve`.

    Example:
        ```python
        stages = [pinn.Stage(optax.adam(1e-3), steps=1000), pinn.Stage(pinn.GaussNewton())]
        ```
    """

    optimizer: Any
    steps: int | None = None
    sampler: Sampler | None = None

    def __post_init__(self) -> None:
        _optimizer(self.optimizer)
        if self.steps is not None:
            require_count("Stage: steps", self.steps)
        check_sampler(self.sampler)


def stages_of(optimizer: Any, sampler: Sampler | None) -> list[Stage]:
    """What was passed to `solve`, with every default filled in."""
    check_sampler(sampler)
    listed = optimizer if type(optimizer) in (list, tuple) else [optimizer]
    if not listed:
        raise ProblemError("optimizer is an empty list. Give it a Stage, or leave it out.")
    stages = [entry if isinstance(entry, Stage) else Stage(entry) for entry in listed]
    return [
        Stage(_optimizer(stage.optimizer), stage.steps, stage.sampler or sampler or Adaptive())
        for stage in stages
    ]


def _optimizer(given: Any) -> Optimizer[Any]:
    if given is None:
        return GaussNewton()
    if isinstance(given, Optimizer):
        return given
    import optax  # slow to import, and the default optimiser does without it

    if isinstance(given, optax.MultiSteps):
        given = optax.GradientTransformationExtraArgs(given.init, given.update)
    if isinstance(given, optax.GradientTransformation):
        return Gradient(conventional(given))
    raise ProblemError(
        f"{given!r} is not an optimiser. Pass pinn.GaussNewton(), pinn.SSBroyden(), pinn.LBFGS(), "
        "an Optax transformation such as optax.adam(1e-3), or a list of pinn.Stage."
    )
