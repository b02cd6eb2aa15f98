"""Transport at any smooth speed a = v − min v + 1 (Wang, Wang and Perdikaris, 2021).

The initial and inflow values meet at an angle, so the solution has a kink that moves.
"""

import jax.numpy as jnp
import numpy as np
from scipy.integrate import cumulative_simpson

import pinn
from pinn import d

problem = pinn.Problem(
    pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
    fields=["u"],
    equations=[lambda u, x, t, a: d(u, t) + a * d(u, x)],
    conditions=[
        pinn.Initial(u=lambda x: jnp.sin(jnp.pi * x)),
        pinn.Dirichlet("x_min", u=lambda t: jnp.sin(jnp.pi * t / 2)),
    ],
    parameters={"a": pinn.RandomFunction(of=["x"], length=0.2, minimum=1.0)},
)
tol = 2e-2  # of the standard deviation, which is under half of the solution's RMS


def members():
    """Points, fresh functions, and the solution for each along its characteristics."""
    from problems._families import smooth_functions

    x, t, functions, exact = np.linspace(0, 1, 2001), (np.arange(100) + 0.5) / 100, [], []
    for v in smooth_functions(0.2):
        functions.append(lambda x, v=v, least=v(x).min(): v(x) - least + 1)  # noqa: B008
        arrivals = cumulative_simpson(1 / functions[-1](x), x=x, initial=0)
        early = arrivals[10::20, None] - t
        carried = np.sin(np.pi * np.interp(early, arrivals, x))
        exact.append(np.where(early > 0, carried, np.sin(-np.pi * early / 2)))
    return {"x": x[10::20, None], "t": t}, {"a": functions}, np.array(exact)
