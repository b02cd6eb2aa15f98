"""Steady conduction along a line, with narrow features in its data."""

import jax.numpy as jnp
import numpy as np
from scipy.interpolate import CubicSpline

import pinn
from pinn import d, dn

from .case import Case, flux, highest
from .quadrature import Patch, face, fine_cuts
from .series import Series
from .units import NARROWEST, Burst, Scale, Span, between


def _slab(random, span, edges, conductivity, source, stated=None):
    """Held on the left, and held or cooled on the right. The answer is two integrations.

    `conductivity` is relative and `source` is per unit of x. The solver is given `stated` for the
    source, if there is one.
    """
    scale, k, biot = Scale(random), between(random, 0.01, 400), between(random, 0.1, 100)
    is_held, outside = random.random() < 0.5, random.uniform(-1, 1)
    made = Series.fit(source, edges).integral()
    resistance = Series.fit(lambda x: 1 / conductivity(x) / span.size, edges).integral()
    drop = Series.fit(lambda x: made(x) / conductivity(x) / span.size, edges).integral()
    film = 0 if is_held else 1 / biot
    leaving = (outside + drop.last + film * made.last) / (resistance.last + film)

    def exact(x):
        return scale(leaving * resistance(x) - drop(x))

    def conduction(u, x):
        supply = k * scale.height / span.size * (stated or source)(x)
        return d(k * conductivity(x) * d(u, x), x) + supply

    first, last = (k * float(conductivity(x)) for x in span.ends)
    cooled = pinn.Boundary(
        "x_max", lambda u: last * dn(u) + biot * k / span.size * (u - scale(outside))
    )
    conditions = [
        pinn.Dirichlet("x_min", u=scale.level),
        pinn.Dirichlet("x_max", u=scale(outside)) if is_held else cooled,
    ]
    problem = pinn.Problem(pinn.Box(x=span.ends), "u", conduction, conditions)
    heat = flux(lambda u, du: -first * du, exact, "x_min", face([edges], 0, 0))
    return Case(problem, {"u": exact}, [Patch([edges])], heat, highest(exact, [Patch([edges])]))


def _absorbed(random, span):
    """The source that radiation leaves as it fades."""
    power, fading = between(random, 0.3, 10), random.uniform(0.5, 6)
    return lambda x: power / span.size * jnp.exp(-fading * span.back(x))


def wall(random):
    """A thin layer of another material."""
    span, contrast = Span(random), between(random, 1e-4, 1e4)
    layer, source = Burst(random, span), _absorbed(random, span)
    return _slab(
        random, span, layer.cuts, lambda x: jnp.where(layer.covers(x), contrast, 1), source
    )


def step(random):
    """Two materials that blend over a short distance."""
    span, contrast = Span(random), between(random, 1e-4, 1e4)
    centre, width = span(random.uniform(0.15, 0.85)), span.size * between(random, NARROWEST, 0.03)

    def conductivity(x):
        return 1 + (contrast - 1) * (1 + jnp.tanh((x - centre) / width)) / 2

    edges = fine_cuts(*span.ends, [centre], width / 4)
    return _slab(random, span, edges, conductivity, _absorbed(random, span))


def heater(random):
    span, power = Span(random), between(random, 0.1, 30)
    burst, background = Burst(random, span), _absorbed(random, span)
    return _slab(
        random, span, burst.cuts, lambda x: 1.0, lambda x: power * burst(x) + background(x)
    )


def table(random):
    """A tabulated source, one of whose values is a spike."""
    span, count = Span(random), round(between(random, 20, 20_000))
    points, spike = np.linspace(*span.ends, count), int(count * random.uniform(0.15, 0.85))
    values = np.sin(random.uniform(1, 9) * span.back(points)) / span.size
    values[spike] += count / span.size * between(random, 0.03, 10)
    return _slab(
        random, span, points, lambda x: 1.0, CubicSpline(points, values), pinn.Table(points, values)
    )


def kirchhoff(random):
    """A conductivity that is exponential in the temperature, and so linear in its own integral."""
    span, scale, k = Span(random), Scale(random), between(random, 0.01, 400)
    growth = np.log(between(random, 1.5, 1e4)) * random.choice([-1, 1])
    heating = random.uniform(1, 5)
    rise = np.expm1(growth) * 4 * heating / (1 + heating) ** 2  # the hottest point is at 1

    def exact(x):
        s = span.back(x)
        return scale(jnp.log1p(rise * s * (1 + heating * (1 - s))) / growth)

    def conductivity(u):
        return k * jnp.exp(growth * (u - scale.level) / scale.height)

    def conduction(u, x):
        supply = 2 * k * scale.height * heating * rise / growth / span.size**2
        return d(conductivity(u) * d(u, x), x) + supply

    right = pinn.Dirichlet("x_max", u=scale(np.log1p(rise) / growth))
    conditions = [pinn.Dirichlet("x_min", u=scale.level), right]
    problem = pinn.Problem(pinn.Box(x=span.ends), "u", conduction, conditions)
    axes = [fine_cuts(*span.ends, span.ends)]
    heat = flux(lambda u, du: -conductivity(u) * du, exact, "x_min", face(axes, 0, 0))
    return Case(problem, {"u": exact}, [Patch(axes)], heat, highest(exact, [Patch(axes)]))


KINDS = [wall, step, heater, table, kirchhoff]
