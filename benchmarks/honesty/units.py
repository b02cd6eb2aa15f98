"""Random places, sizes and units, in which a problem of order one is stated."""

import jax.numpy as jnp
import numpy as np

import pinn

from . import quadrature

NARROWEST = 1e-6  # of a feature, over the width of the domain


def between(random, low, high):
    """Evenly in the logarithm."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def aspect(random):
    return between(random, 1, 100) if random.random() < 0.5 else 1.0


class Scale:
    """A size and a level for a field."""

    def __init__(self, random):
        self.height = between(random, 1e-6, 1e6)
        self.level = self.height * float(random.choice([0, 0, 30, 300]))

    def __call__(self, value):
        return self.level + self.height * value


class Span:
    """An interval of space or time, which may start away from zero."""

    def __init__(self, random, shortest=1e-4, longest=1e3):
        self.size = between(random, shortest, longest)
        self.low = self.size * random.uniform(-2, 2) * (random.random() < 0.5)
        self.high = self.low + self.size
        self.ends = self.low, self.high

    def __call__(self, s):
        return self.low + self.size * s

    def back(self, x):
        return (x - self.low) / self.size


class Burst:
    """A narrow top hat or Gaussian of unit integral, somewhere in a span."""

    def __init__(self, random, span):
        self.centre, self.is_flat = span(random.uniform(0.15, 0.85)), random.random() < 0.5
        self.width = span.size * between(random, NARROWEST, 0.1)
        self.ends = self.centre - self.width / 2, self.centre + self.width / 2
        self.cuts = quadrature.fine_cuts(*span.ends, self.ends, self.width / 8)

    def covers(self, x):
        return (x > self.ends[0]) & (x < self.ends[1])

    def __call__(self, x):
        if self.is_flat:
            return jnp.where(self.covers(x), 1 / self.width, 0.0)
        return jnp.exp(-np.pi * ((x - self.centre) / self.width) ** 2) / self.width


class Placing:
    """A turn, a shift and a change of units in the complex plane, and a scale for the field."""

    def __init__(self, random, turns=True):
        self.size, self.origin = between(random, 1e-4, 1e3), complex(*random.uniform(-2, 2, 2))
        self.turn = np.exp(2j * np.pi * random.random() * turns * (random.random() < 0.7))
        self.scale = Scale(random)

    def __call__(self, z):
        return (np.asarray(z) * self.turn + self.origin) * self.size

    def point(self, z):
        return float(self(z).real), float(self(z).imag)

    def polygon(self, corners, edges=None):
        return pinn.Polygon([self.point(z) for z in corners], edges=edges)

    def disc(self, z, radius, name=None):
        x, y = self.point(z)
        return pinn.Ball(x=x, y=y, radius=radius * self.size, name=name)

    def box(self, lower, upper, hot=(), finest=1e-8):
        """With no turn: the box, and the cuts of its axes, graded towards the `hot` points."""
        (x0, y0), (x1, y1), hot = self.point(lower), self.point(upper), self(hot)
        axes = [
            quadrature.cuts(x0, x1, hot.real, finest * self.size),
            quadrature.cuts(y0, y1, hot.imag, finest * self.size),
        ]
        return pinn.Box(x=(x0, x1), y=(y0, y1)), axes

    def back(self, x, y):
        return ((x + 1j * y) / self.size - self.origin) / self.turn

    def field(self, function):
        return lambda x, y: self.scale(function(self.back(x, y)))
