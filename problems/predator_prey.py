"""Lotka–Volterra with its interaction term learned as a network, for forecasts past the data."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp

import pinn
from pinn import d

GROWTH, DEATH, SPAN, START = 1.0, 1.0, 7.0, (2.0, 1.0)

path = solve_ivp(
    lambda _, y: [GROWTH * y[0] - y[0] * y[1], y[0] * y[1] - DEATH * y[1]],
    (0, 2 * SPAN),
    START,
    method="DOP853",
    dense_output=True,
    rtol=1e-13,
    atol=1e-13,
).sol


def populations(prey, predator, t, interaction):
    eaten = interaction(jnp.array([prey, predator]))
    return [d(prey, t) - GROWTH * prey + eaten, d(predator, t) + DEATH * predator - eaten]


def reference(t):
    return dict(zip(["prey", "predator"], path(t), strict=True))


times = np.linspace(0, SPAN, 60)
law = eqx.nn.MLP(2, "scalar", 8, 2, activation=jnp.tanh, key=jax.random.key(0))
problem = pinn.Problem(
    pinn.Time(t=(0, SPAN)),
    fields=["prey", "predator"],
    equations=[populations],
    conditions=[
        pinn.Initial(prey=START[0], predator=START[1]),
        pinn.Data(t=times, **reference(times)),
    ],
    parameters={"interaction": pinn.Unknown(law)},
)
tol = 1e-4
