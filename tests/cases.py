"""Small problems with closed forms. Tests that share one also share its compiled code."""

import contextlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d
from pinn.spaces.space import Space

XS = np.linspace(0, 1, 201)


def sagging(k=2.0):
    """u″ = k² u, with u = cosh kx."""
    return pinn.Problem(
        pinn.Box(x=(0, 1)),
        fields=["u"],
        equations=[lambda u, x, k: d(u, x, x) - k**2 * u],
        conditions=[pinn.Dirichlet(u=lambda x, k: jnp.cosh(k * x))],
        parameters={"k": k},
    )


def stream():
    """Steady transport, which is not elliptic, with u = sin(3x − 6y)."""
    inflow = pinn.Dirichlet(["x_min", "y_min"], u=lambda x, y: jnp.sin(3 * x - 6 * y))
    square = pinn.Box(x=(0, 1), y=(0, 1))
    return pinn.Problem(square, ["u"], [lambda u, x, y: 2 * d(u, x) + d(u, y)], [inflow])


def true_error(solution, exact=None):
    exact = np.cosh(2 * XS) if exact is None else exact
    return np.sqrt(np.mean((solution(x=XS)["u"] - exact) ** 2)) / exact.std()


def small_mlp(width=8, depth=1, **options):
    return eqx.nn.MLP(1, 1, width, depth, jnp.tanh, key=jax.random.key(0), **options)


@contextlib.contextmanager
def compilations():
    """The names of the programs that are compiled inside."""
    names = []

    def listen(event, duration, fun_name="", **_):
        if "backend_compile" in event:
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def solve(problem, **options):
    """By training: with no optimiser named, local networks would take many of these problems."""
    return pinn.solve(problem, progress=False, **{"optimizer": pinn.GaussNewton()} | options)


class Series(eqx.Module):
    coefficients: jax.Array  # [degree, output]

    def __call__(self, x):
        def following(pair, _):
            return (pair[1], 2 * x[0] * pair[1] - pair[0]), pair[0]

        first = jnp.ones_like(x[0]), x[0]
        return jax.lax.scan(following, first, length=len(self.coefficients))[1] @ self.coefficients


class Polynomials(Space):
    """A kind of space that the library lacks: Chebyshev series, enriched by doubling the degree."""

    most_weights = 30

    def build(self, in_size, out_size, random):
        return Series(jnp.zeros((6, out_size)))

    def enriched(self, network, residuals, random):
        return Series(jnp.vstack([network.coefficients, 0 * network.coefficients]))
