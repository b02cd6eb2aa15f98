"""Where a plate is heated, from 400 noisy temperatures: −Δu = q, with q unknown."""

import numpy as np

import pinn


def reference(x, y):
    first, second = np.sin(np.pi * x) * np.sin(np.pi * y), np.sin(2 * np.pi * x) * np.sin(np.pi * y)
    return {"u": first + 0.4 * second, "q": 2 * np.pi**2 * (first + second)}


random = np.random.default_rng(0)
xs, ys = random.random((2, 400))
measured = reference(xs, ys)["u"] + 0.01 * random.normal(size=400)
problem = pinn.Problem(
    pinn.Box(x=(0, 1), y=(0, 1)),
    fields=["u", "q"],
    equations=[lambda u, q: pinn.laplacian(u) + q],
    conditions=[pinn.Dirichlet(u=0.0), pinn.Data(x=xs, y=ys, u=measured)],
)
tol = 1e-3
