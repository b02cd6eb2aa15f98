"""A body of revolution, given by its section."""

import dataclasses

from ..core.errors import ProblemError, choices
from .domains import Domain
from .faces import STEP
from .shapes import Sizeable
from .solids import Combination, Slab


class Axisymmetric(Sizeable, Domain):
    """The body of revolution that a section sweeps out as it turns about the axis r = 0.

    `grad`, `div`, `laplacian`, `curl` and all integrals are those of that body, so an integral has
    the weight 2πr. A vector lists the section's coordinates in their order, and then the hoop
    direction. The axis needs no condition.

    Args:
        domain: The section, in r ≥ 0: a shape in two coordinates, or an interval of the radius.
        radius: The name of the coordinate that is the distance from the axis.

    Example:
        ```python
        rod = pinn.Axisymmetric(pinn.Box(r=(0, 0.004), z=(0, 0.01)))
        ```
    """

    options = ("radius",)

    def __init__(self, domain: Domain, radius: str = "r") -> None:
        if not isinstance(domain, Domain):
            raise ProblemError(
                "Axisymmetric takes the section of the body, as in "
                f"Axisymmetric(Box(r=(0, 1), z=(0, 2))), not {domain!r}."
            )
        names = [domain.labels[axis] for axis in domain.space]
        if not isinstance(radius, str) or radius not in set(names) & set(domain.coordinates):
            advice = choices(str(radius), names) if names else "This domain has no space."
            raise ProblemError(
                f"Axisymmetric: radius={radius!r} must name the coordinate that is the distance "
                f"from the axis. {advice}"
            )
        i = domain.labels.index(radius)
        if domain.lower[i] < -(rounding := STEP * domain.upper[i]) and not domain.is_box:
            domain = _tightened(domain, i, rounding)
        axes = list(domain.axes)
        lower = 0.0 if abs(axes[i].lower) <= rounding else axes[i].lower
        axes[i] = dataclasses.replace(axes[i], lower=lower, is_radius=True)
        super().__init__(axes, domain.solid)


def _tightened(domain: Domain, axis: int, rounding: float) -> Domain:
    """The bounds of a shape may still hold a half that was subtracted from it."""
    if (domain.body.sample(4096)[0][:, axis] < -rounding).any():
        return domain
    half = Slab((axis,), 0.0, 2 * domain.upper[axis], ((), ()))
    axes = list(domain.axes)
    axes[axis] = dataclasses.replace(axes[axis], lower=0.0)
    return Domain(axes, Combination.of("&", domain.shape, half))
