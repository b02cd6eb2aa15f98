"""Heat flows down through a layer of copper and then one of glass, in metres, watts and kelvin."""

import numpy as np

import pinn
from pinn import d, dn, laplacian

K1, K2, BOTTOM, FLUX = 1.38, 400.0, 293.15, 200.0

glass, copper = pinn.Box(x=(0, 1), y=(0, 0.5)), pinn.Box(x=(0, 1), y=(0.5, 1))
problem = pinn.Problem(
    pinn.Box(x=(0, 1), y=(0, 1)),
    fields=[pinn.Field("T1", where=glass), pinn.Field("T2", where=copper)],
    equations=[
        pinn.Equation(lambda T1: K1 * laplacian(T1), where=glass),
        pinn.Equation(lambda T2: K2 * laplacian(T2), where=copper),
    ],
    conditions=[
        pinn.Interface(glass, copper, lambda T1, T2: [T1 - T2, K1 * dn(T1) - K2 * dn(T2)]),
        pinn.Dirichlet("y_min", T1=BOTTOM),
        pinn.Neumann("y_max", T2=FLUX / K2),
        pinn.Neumann(["x_min", "x_max"], T1=0.0, T2=0.0),
    ],
)
tol = 1e-5


def reference(x, y):
    T = BOTTOM + FLUX * (np.minimum(y, 0.5) / K1 + np.maximum(y - 0.5, 0) / K2) + 0 * x
    return {"T1": np.where(y <= 0.5, T, np.nan), "T2": np.where(y >= 0.5, T, np.nan)}


def checks(solution):
    """The downward flux in each layer, where on a grid it is farthest from the true one."""
    x, y = np.linspace(0, 1, 21)[:, None], np.linspace(0, 0.5, 11)
    fluxes = {
        "flux in the glass": solution.evaluate(lambda T1, y: K1 * d(T1, y), x=x, y=y),
        "flux in the copper": solution.evaluate(lambda T2, y: K2 * d(T2, y), x=x, y=y + 0.5),
    }
    return {name: (float(q.flat[np.abs(q - FLUX).argmax()]), FLUX) for name, q in fluxes.items()}
