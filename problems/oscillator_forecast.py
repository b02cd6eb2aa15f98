"""A recurrent encoder–decoder continues a damped oscillator from its history.

A GRU reads the history. A decoder, fed its own predictions, emits the coefficients of a Chebyshev
series in t. Only the equation and the state at t = 0 train it.
"""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d

DAMPING, FREQUENCY, PAST, FUTURE = 0.2, 2.0, -4.0, 4.0


def trajectory(times):
    """Position and velocity, by Diffrax, of an oscillator released from rest in the past."""

    def slope(t, y, _):
        return jnp.array([y[1], -2 * DAMPING * y[1] - FREQUENCY**2 * y[0]])

    path = diffrax.diffeqsolve(
        diffrax.ODETerm(slope),
        diffrax.Tsit5(),
        *(PAST, FUTURE, None, jnp.array([1.0, 0.0])),
        saveat=diffrax.SaveAt(dense=True),
        stepsize_controller=diffrax.PIDController(rtol=1e-10, atol=1e-12),
    )
    return jax.vmap(path.evaluate)(jnp.ravel(times))


class Forecaster(eqx.Module):
    history: jax.Array
    encoder: eqx.nn.GRUCell
    feedback: eqx.nn.Linear
    decoder: eqx.nn.GRUCell
    readout: eqx.nn.Linear
    terms: int = eqx.field(static=True)

    def __init__(self, history, key, hidden=12, terms=14):
        keys = jax.random.split(key, 4)
        self.history, self.terms = history, terms
        self.encoder = eqx.nn.GRUCell(history.shape[1], hidden, key=keys[0])
        self.feedback = eqx.nn.Linear(1, 4, key=keys[1])
        self.decoder = eqx.nn.GRUCell(4, hidden, key=keys[2])
        self.readout = eqx.nn.Linear(hidden, 1, key=keys[3])

    def coefficients(self):
        def read(state, sample):
            return self.encoder(sample, state), None

        def write(carry, _):
            state = self.decoder(self.feedback(carry[1]), carry[0])
            prediction = self.readout(state)
            return (state, prediction), prediction[0]

        state, _ = jax.lax.scan(read, jnp.zeros(self.encoder.hidden_size), self.history)
        return jax.lax.scan(write, (state, self.history[-1, :1]), length=self.terms)[1]

    def __call__(self, t):
        basis = [jnp.ones_like(t[0]), t[0]]  # the solver maps t to [-1, 1]
        while len(basis) < self.terms:
            basis.append(2 * t[0] * basis[-1] - basis[-2])
        # High terms are damped, since their second derivatives grow as the fourth power.
        return self.coefficients() @ (jnp.stack(basis) / (1 + (np.arange(self.terms) / 4) ** 4))


def oscillator(u, t):
    return d(u, t, t) + 2 * DAMPING * d(u, t) + FREQUENCY**2 * u


history = trajectory(jnp.linspace(PAST, 0, 16))
problem = pinn.Problem(
    pinn.Time(t=(0, FUTURE)),
    fields=["u"],
    equations=[oscillator],
    conditions=[pinn.Initial(u=history[-1, 0], u_t=history[-1, 1])],
)
network = pinn.freeze(Forecaster(history, jax.random.key(0)), lambda n: n.history)
tol = 1e-3


def reference(t):
    return {"u": np.reshape(trajectory(t)[:, 0], np.shape(t))}
