"""Fields whose derivatives are known in closed form, and residuals evaluated on them."""

import jax
import jax.numpy as jnp
import numpy as np

from pinn.notation.expression import LAPLACIAN
from pinn.problem.lowering import Layout, lower


class Waves:
    """Each output of a problem as a sum of plane waves."""

    def __init__(self, problem, seed=0):
        random, outputs = np.random.default_rng(seed), len(problem.outputs)
        self.problem = problem
        self.rates = random.uniform(-1.5, 1.5, (outputs, 3, len(problem.inputs)))
        self.phases = random.uniform(0, 6, (outputs, 3))
        for field, columns in problem.columns.items():
            for axis in set(range(len(problem.inputs))) - set(problem.axes[field]):
                self.rates[columns.ravel(), :, axis] = 0

    def __call__(self, point):
        return jnp.sin(self.rates @ point + self.phases).sum(axis=1)

    def derivative(self, point, *axes):
        if axes == LAPLACIAN:
            return sum(self.derivative(point, axis, axis) for axis in self.problem.domain.space)
        angles = self.rates @ np.asarray(point) + self.phases + len(axes) * np.pi / 2
        return (self.rates[..., list(axes)].prod(axis=-1) * np.sin(angles)).sum(axis=1)

    def residual(self, group, point, tag=None):
        """The rows of a group at one point."""
        expression, values = group.expression, self.problem.values
        sites = expression.locate(point, tag, values)
        jet = [[self.derivative(site, *order) for order in expression.orders] for site in sites]
        return np.asarray(Layout.of(self.problem).rows(expression, point, tag, values, jet))


def group_of(problem, index=0):
    return lower(problem).groups[index]


def quickly(function):
    """Compiled without optimisation, for a function that runs once or twice."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def stepwise(function):
    """Run one primitive at a time, so that tests with equal shapes share all compiled code."""
    return jax.disable_jit()(function)


def assert_close(actual, expected, tolerance=1e-12):
    """Equal to rounding, beside the largest expected entry."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    largest = np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, 0, tolerance * largest, equal_nan=False)
