"""Explicit steps on a grid, one axis after another.

A step that leaves a state which cannot be is made again: first without slopes around that cell
(Clain, Diot and Loubère, 2011), and then shorter.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..core.arrays import Array
from .grid import Grid
from .plan import Plan
from .sweep import Sweep
from .waves import Speeds, State

COURANT = 0.92  # that a step aims at; one is the most that it may have
STIFF = 2.0  # steps, in the time in which the source changes a field
MOST_TRIES = 30


class Flow(NamedTuple):
    """All that one step hands to the next."""

    w: State
    speeds: Speeds  # along the first axis
    time: Array
    steps: Array
    totals: Array  # [kind, row]: what has entered, left and been made
    crossings: Array  # cells that the fastest wave crosses in a unit of time
    rate: Array  # one over the longest step
    is_flat: Array  # by cell: whether this try is to be without its slopes
    tries: Array  # that have failed in a row


@dataclasses.dataclass(eq=False)
class Scheme:
    plan: Plan
    grid: Grid
    is_convex: bool

    def __post_init__(self) -> None:
        axes = range(len(self.grid.edges))
        self._sweeps = [Sweep(self.plan, self.grid, k, self.is_convex) for k in axes]

    def begin(self) -> Flow:
        w, zero = self.plan.amounts.means(self.grid), np.zeros(())
        totals, is_flat = np.zeros((3, len(w))), np.zeros(w[0].shape, bool)
        time, count = np.array(self.plan.ends[0]), np.zeros((), int)
        return Flow(w, (0 * w[0], 0 * w[0]), time, count, totals, zero, zero, is_flat, count)

    def advance(self, flow: Flow, times: Array, most_steps: Array) -> tuple[Flow, jax.Array]:
        """With the states in the domain [time, output, *cell]. It ends short if it is stuck."""

        def until(flow: Flow, end: Array) -> tuple[Flow, jax.Array]:
            def goes_on(flow: Flow) -> Array:
                return (flow.time < end) & (flow.steps < most_steps) & (flow.tries < MOST_TRIES)

            flow = jax.lax.while_loop(goes_on, functools.partial(self._tried, end), flow)
            return flow, jnp.stack([own[self.grid.core] for own in flow.w])

        speeds = self._sweeps[0].speeds(flow.time, flow.w)
        return jax.lax.scan(until, flow._replace(speeds=speeds), times)

    def _tried(self, end: Array, flow: Flow) -> Flow:
        count = jnp.ceil((end - flow.time) * flow.rate / COURANT).clip(1)
        size, sweeps = (end - flow.time) / count, self._sweeps
        later = jnp.where(count == 1, end, flow.time + size)
        w, speeds, totals, crossings = flow.w, flow.speeds, flow.totals, []
        is_bad = jnp.zeros_like(flow.is_flat)
        for sweep, following in zip(sweeps, [*sweeps[1:], sweeps[0]], strict=True):
            w, own, crossed = sweep(flow.time, size, w, speeds, flow.is_flat)
            speeds, totals = following.speeds(later, w), totals + size * own
            is_bad |= ~jnp.isfinite(speeds[1] + sum(w))
            crossings.append(crossed)
        rate = crossed = jnp.nanmax(jnp.stack(crossings))
        if not self.plan.waves.stiffness.vanishes.all():
            (squares,) = self.plan.waves.stiffness(sweeps[0].point(later), w)
            squares = jnp.where(self.grid.is_inside & ~is_bad, jnp.abs(squares), 0)
            rate = jnp.fmax(rate, STIFF * jnp.sqrt(squares.max()))

        def accepted() -> Flow:
            rest = crossed, rate, jnp.zeros_like(is_bad), 0 * flow.tries
            return Flow(w, speeds, later, flow.steps + 1, totals, *rest)

        def refused() -> Flow:
            near = is_bad
            for k in range(near.ndim):
                near |= jnp.roll(near, 1, k) | jnp.roll(near, -1, k)
            least = jnp.where(flow.tries > 1, 2 / size, flow.rate)
            more = jnp.fmin(jnp.fmax(rate, least), 1e3 / size)
            return flow._replace(rate=more, is_flat=flow.is_flat | near, tries=flow.tries + 1)

        is_good = ~is_bad.any() & (size * rate <= 1) & (later > flow.time)
        return jax.lax.cond(is_good, accepted, refused)
