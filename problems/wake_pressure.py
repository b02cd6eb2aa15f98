"""The pressure in the wake of a cylinder that sheds vortices, from 2,000 noisy velocities alone.

The flow is Schäfer–Turek 2D-2, at Reynolds number 100. The window starts one diameter behind the
cylinder's centre, is five long and three wide, and is seen for a period. No condition is known on
its sides. `python -m problems.wake_pressure` writes the table, with the solver of `_shedding.py`.
"""

import functools
import pathlib

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d, div, grad, laplacian

NU, NOISE = 1e-3, 0.015
PERIOD, LATEST = 0.33, 2.5
TABLE = pathlib.Path(__file__).with_suffix(".csv")
WINDOW = {"x": (0.3, 0.8), "y": (0.05, 0.35)}


def momentum(u, v, p, t):
    velocity = jnp.array([u, v])
    return d(velocity, t) + grad(velocity) @ velocity + grad(p) - NU * laplacian(velocity)


def reference(x, y, t, refinement=1):
    flow, start = shedding(refinement)
    return flow(x, y, start + t)


@functools.cache
def shedding(refinement):
    """The flow, and the time of its last peak of lift, which is four fifths of the settled one."""
    from scipy.signal import find_peaks

    from problems._shedding import HEIGHT, Shedding

    def inflow(y, t):
        """Lopsided at first, so that shedding starts sooner."""
        rise, tilt = np.sin(np.pi * np.minimum([t / 0.2, t / 0.4], [0.5, 1])) ** 2
        return 6 * y * (HEIGHT - y) / HEIGHT**2 * rise * (1 + tilt * (y / HEIGHT - 0.5))

    flow = Shedding(inflow, LATEST + PERIOD, 8 + 4 * refinement, 4 + 2 * refinement)
    lift = flow.forces[flow.times < LATEST, 1]
    near = find_peaks(lift)[0][-1] + np.arange(-1, 2)
    return flow, np.polynomial.Polynomial.fit(flow.times[near], lift[near], 2).deriv().roots()[0]


def write_table():
    random = np.random.default_rng(0)
    points = random.uniform(*np.transpose([*WINDOW.values(), (0, PERIOD)]), (2000, 3)).round(5)
    seen = reference(*points.T)
    velocities = np.transpose([seen["u"], seen["v"]]) + random.normal(0, NOISE, (2000, 2))
    np.savetxt(TABLE, np.c_[points, velocities], "%.5f", ",", header="x,y,t,u,v", comments="")


if __name__ == "__main__":
    write_table()

problem = pinn.Problem(
    pinn.Box(**WINDOW) * pinn.Time(t=(0, PERIOD)),
    fields=["u", "v", "p"],
    equations=[momentum, lambda u, v: div([u, v])],
    conditions=[pinn.Data.read(TABLE)],
)
tol = 5e-2
