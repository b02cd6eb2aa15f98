"""Unsteady flow past the cylinder of Schäfer and Turek (1996), from rest, by `_flow.py`'s elements.

Time is stepped by BDF3. Advection by a recent velocity is implicit and the rest is extrapolated, so
one factorisation serves until the velocity has changed enough to threaten stability.
"""

import functools

import numpy as np
from scipy import sparse

from problems._flow import Elements
from problems._vessels import NEAR, channel, channel_walls

LENGTH, HEIGHT, CENTRE, RADIUS, NU = 2.2, 0.41, 0.2, 0.05, 1e-3
INTERVAL, STENCIL = 0.01, 6  # between snapshots, and how many of them give a value
BDF, AHEAD = np.array([[3, -3 / 2, 1 / 3], [3, -3, 1]])  # weights of the last three steps


class Shedding:
    """The flow for an `inflow(y, t)` until `end`. Call it with x, y and t for u, v and p.

    `cells` lie across the channel, and there are `steps` between snapshots. Those must grow as
    `cells` do, and these suit a mean speed up to 1.

    times, forces: at each step, the fluid's force on the cylinder as [step, axis].
    """

    def __init__(self, inflow, end, cells=10, steps=5):
        self.space = space = Elements(channel(LENGTH, HEIGHT, CENTRE, RADIUS, cells))
        on_cylinder = np.hypot(*(space.basis.doflocs - CENTRE)) < RADIUS * (1 + 1e-3) + NEAR
        # The last snapshots lie past the end, so that values there are interpolated too.
        count = steps * (round(end / INTERVAL) + STENCIL // 2)
        self.times, snapshots, forces = INTERVAL / steps * np.arange(1, count + 1), [], []
        march = _march(space, inflow, self.times, HEIGHT / cells / 40)
        for number, (state, reaction) in enumerate(march, 1):
            forces.append([-part[on_cylinder].sum() for part in space.split(reaction)[:2]])
            if number % steps == 0:
                snapshots.append(state)
        self.snapshots, self.forces = np.array([np.zeros(space.size), *snapshots]), np.array(forces)

    def __call__(self, x, y, t):
        x, y, t = np.broadcast_arrays(x, y, t)
        place, nodes = t.ravel() / INTERVAL, range(STENCIL)
        first = np.clip(place.astype(int) + 1 - STENCIL // 2, 0, len(self.snapshots) - STENCIL)
        lagrange = [
            np.prod([(place - first - j) / (k - j) for j in nodes if j != k], axis=0) for k in nodes
        ]
        probes, found = self.space.probes(x, y), {}
        for (name, probe), part in zip(
            probes.items(), self.space.split(self.snapshots), strict=True
        ):
            columns, shapes = (each.reshape(t.size, -1) for each in (probe.indices, probe.data))
            values = (np.sum(shapes * part[first[:, None] + k, columns], axis=1) for k in nodes)
            found[name] = sum(map(np.multiply, lagrange, values)).reshape(t.shape)
        return found


def _march(space, inflow, times, slip):
    """Each state, and what it leaves of the equations: on a wall, the force that holds it.

    `slip` is how far the extrapolated part of the velocity may carry the fluid in a step.
    """

    def given(t):
        at_inlet = functools.partial(inflow, t=t)
        return space.given(functools.partial(channel_walls, LENGTH, HEIGHT, at_inlet))

    step = times[0]
    inertia = space.padded(sparse.block_diag([space.mass / step] * 2))
    stokes = sparse.bmat(space.stokes([NU * space.stiffness] * 2), "csr") + 11 / 6 * inertia
    free, held = np.isnan(given(0.0)), None
    states = carried = np.zeros((3, space.size))  # the latest first
    for t in times:
        if held is None or step * np.hypot(*space.split(states[0] - held)[:2]).max() > slip:
            held = states[0]
            advection = space.advection(held)
            matrix = stokes + advection
            solve, by_walls, at_walls = space.solver(matrix, free), matrix[:, ~free], matrix[~free]
        load = inertia @ (BDF @ states) + advection @ (AHEAD @ states) - AHEAD @ carried
        state, reaction = given(t), np.zeros(space.size)
        state[free] = solve((load - by_walls @ state[~free])[free])
        reaction[~free] = at_walls @ state - load[~free]
        states = np.array([state, *states[:2]])
        carried = np.array([space.convection(state), *carried[:2]])
        yield state, reaction
