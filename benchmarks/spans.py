"""Solves periodic histories over spans that grow tenfold, and prints how the time grows.

Each is solved once beforehand, so that no compilation flatters the ratio.
"""

import time

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d

RING = pinn.Box(x=(0, 2 * np.pi))


def oscillator(periods):
    start = pinn.Initial(u=1.0, u_t=0.0)
    span = pinn.Time(t=(0, 2 * np.pi * periods))
    return pinn.Problem(span, "u", lambda u, t: d(u, t, t) + u, start)


def transport(periods):
    conditions = [pinn.Initial(u=lambda x: jnp.exp(jnp.sin(x))), pinn.Periodic("x")]
    domain = RING * pinn.Time(t=(0, 2 * np.pi * periods))
    return pinn.Problem(domain, "u", lambda u, x, t: d(u, t) + d(u, x), conditions)


def wave(periods):
    conditions = [pinn.Initial(u=lambda x: jnp.exp(jnp.sin(x)), u_t=0.0), pinn.Periodic("x")]
    domain = RING * pinn.Time(t=(0, 2 * np.pi * periods))
    return pinn.Problem(domain, "u", lambda u, x, t: d(u, t, t) - d(u, x, x), conditions)


def seconds(problem):
    start = time.perf_counter()
    assert pinn.solve(problem, tol=1e-4, progress=False).converged
    return time.perf_counter() - start


if __name__ == "__main__":
    for history in (oscillator, transport, wave):
        _, short, longer, longest = (seconds(history(count)) for count in (1, 10, 100, 1000))
        ratios = f"{longer / short:.1f} and {longest / longer:.1f} times as long"
        print(f"{history.__name__}: {short:.2f} s for 10 periods, then {ratios}", flush=True)
