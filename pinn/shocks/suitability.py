"""Whether equations of the first order are in conservation form, and what to say if not."""

import functools

import jax
import numpy as np

from ..analysis.checks.coefficients import JUMP, LINES
from ..analysis.checks.jumps import STEPS, Measure, find_jumps, lines, magnitudes, nodes_can_jump
from ..core.chunks import in_chunks
from ..core.quick_compile import quick_jit
from ..geometry import Domain
from ..local.limits import Unsuited
from .law import Law


class Refused(Unsuited):
    """Nothing could follow a jump in this problem. The message says why, and what to do."""


@np.errstate(all="ignore")
def require_conservative(law: Law, points: np.ndarray, states: np.ndarray) -> None:
    """From the states of the data."""
    domain, scales = law.structure.problem.domain, law.structure.scales.scale
    slopes = functools.partial(in_chunks, quick_jit(jax.vmap(law.slopes)))
    moves = np.random.default_rng(0).uniform(0.01, 0.1, (2, *states.shape))
    (usual, other), ones = states + moves * (scales + np.abs(states)), np.ones(len(states))

    def differing(*given: np.ndarray) -> np.ndarray:
        """By row."""
        each = slopes(points, usual, ones), slopes(points, *given)
        return np.asarray(~np.isclose(*each, 1e-10, 0, equal_nan=True).all(axis=(0, 2)))

    if differing(usual, -2 * ones).any():
        raise Unsuited("its equations are not linear in their derivatives")
    t, x = domain.labels[law.time], domain.labels[domain.space[0]]
    for row in np.flatnonzero(differing(other, ones)):
        raise Refused(
            f"{law.group.rows[row]} multiplies a derivative by a field, which leaves the speed of "
            "a shock open. Write it in conservation form, with each product of fields inside the "
            f"derivative: d(u, {t}) + d(u**2 / 2, {x}) for d(u, {t}) + u * d(u, {x}), and "
            f"d(rho * u, {t}) + d(rho * u**2 + p, {x}) for the momentum of a gas."
        )
    for axis in range(len(domain.axes)) if nodes_can_jump(law.written.expression, STEPS) else ():

        def along(points: np.ndarray, _: np.ndarray, axis: int = axis) -> np.ndarray:
            found = slopes(points, usual[:1].repeat(len(points), 0), np.ones(len(points)))
            return np.reshape(found * (law.written.axes == axis), (len(points), -1))

        for place in jumps(domain, along, axis)[:1]:
            raise Refused(
                f"the factor of a derivative along {domain.labels[axis]} jumps at "
                f"{domain.describe(place)}. Divide the equation by it, or move it inside the "
                "derivative if that is what is conserved."
            )


def jumps(domain: Domain, measure: Measure, axis: int) -> list[np.ndarray]:
    """Points at which it jumps along an axis."""
    starts, ends = lines(domain, [axis] * LINES)
    sizes = np.quantile(magnitudes(measure, starts, ends), 0.99, axis=0)
    least = np.where(sizes > 0, JUMP * sizes, np.finfo(float).tiny ** 0.5)
    return [own.point for own in find_jumps(measure, starts, ends, least)]
