"""Steady problems beyond conduction in the plane: layers, waves, reactions, and a solid."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d, dn, laplacian

from .case import Case, flux, highest, peak
from .quadrature import Patch, cuts, edge, face, fan, fine_cuts
from .units import NARROWEST, Placing, Scale, Span, aspect, between


def layer(random):
    """Reaction and diffusion, with boundary layers along two sides."""
    at, length = Placing(random, turns=False), aspect(random)
    width = between(random, NARROWEST * length, 0.1)
    box, axes = at.box(0, length + 1j, [0], width / 8)
    exact = at.field(lambda z: jnp.exp(-z.real / width) + jnp.exp(-z.imag / width))

    def reaction(u):
        return (width * at.size) ** 2 * laplacian(u) - (u - at.scale.level)

    problem, patches = pinn.Problem(box, "u", reaction, pinn.Dirichlet(u=exact)), [Patch(axes)]
    uptake = flux(lambda u, du: du, exact, "x_min", face(axes, 0, 0))
    return Case(problem, {"u": exact}, patches, uptake, highest(exact, patches))


def wave(random):
    """A plane wave that passes the walls of a square and of a hole in it."""
    at, k, radius = Placing(random), random.uniform(2, 30), between(random, 0.01, 0.5)
    exact = at.field(lambda z: jnp.exp(1j * k * z.real))
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])

    def passes(u, x, y):
        return dn(u - exact(x, y)) - 1j * k / at.size * (u - exact(x, y))

    def helmholtz(u):
        return laplacian(u) + (k / at.size) ** 2 * (u - at.scale.level)

    domain = at.polygon(corners, [None, "outlet", None, None]) - at.disc(0.3, radius)
    problem = pinn.Problem(domain, pinn.Field("u", complex=True), helmholtz, pinn.Boundary(passes))
    patches = fan(at(corners), at(0.3), radius * at.size, finest=radius / 8)

    def intensity(u, du):
        return (jnp.conj(u - at.scale.level) * du).imag

    power = flux(intensity, exact, "outlet", edge(*at(corners[1:3])))
    return Case(problem, {"u": exact}, patches, power, peak(lambda u, du: u.real, exact, patches))


def reactions(random):
    """In a catalyst slab v turns into u, which decays in its turn."""
    span, feed, diffusivity = Span(random), between(random, 1e-6, 1e3), between(random, 1e-10, 1e-4)
    first, ratio = (
        between(random, 1, 1e4),
        between(random, 1e-2, 1e2),
    )  # a Thiele modulus; D_u / D_v
    second = first * between(random, 1.5, 30) ** random.choice([-1.0, 1.0])
    made, lost = diffusivity * np.array([first**2, ratio * second**2]) / span.size**2

    def profile(modulus, x):
        s = span.back(x)
        return (jnp.exp(modulus * (s - 1)) + jnp.exp(-modulus * (s + 1))) / (
            1 + np.exp(-2 * modulus)
        )

    def exact(x):
        return feed / ratio / ((second / first) ** 2 - 1) * (profile(first, x) - profile(second, x))

    equations = [
        lambda v, x: diffusivity * d(v, x, x) - made * v,
        lambda u, v, x: ratio * diffusivity * d(u, x, x) + made * v - lost * u,
    ]
    conditions = [pinn.Neumann("x_min", u=0.0, v=0.0), pinn.Dirichlet("x_max", u=0.0, v=feed)]
    problem = pinn.Problem(pinn.Box(x=span.ends), ["u", "v"], equations, conditions)
    axes, fields = [fine_cuts(*span.ends, [span.high])], {"u": exact}
    fields["v"] = lambda x: feed * profile(first, x)
    product = flux(lambda u, du: -ratio * diffusivity * du, exact, "x_max", face(axes, 0, -1))
    return Case(problem, fields, [Patch(axes)], product, highest(exact, [Patch(axes)]))


def solid(random):
    """A brick that takes in heat through its top, as from a point above it."""
    span, scale, k = Span(random), Scale(random), between(random, 0.01, 400)
    sides = span.size * np.array([aspect(random), random.uniform(1, 3), 1])
    gap = span.size * between(random, 0.1, 1)
    lamp = span.low + sides * [*random.uniform(0.2, 0.8, 2), 1] + [0, 0, gap]
    ends = [(span.low, span.low + side) for side in sides]

    def distance(x, y, z):
        return jnp.sqrt((x - lamp[0]) ** 2 + (y - lamp[1]) ** 2 + (z - lamp[2]) ** 2)

    def exact(x, y, z):
        return scale(gap / distance(x, y, z))

    def heated(u, x, y, z):
        return k * dn(u) - k * scale.height * gap**2 / distance(x, y, z) ** 3

    held = pinn.Dirichlet(["x_min", "x_max", "y_min", "y_max", "z_min"], u=exact)
    box, top = pinn.Box(x=ends[0], y=ends[1], z=ends[2]), pinn.Boundary("z_max", heated)
    problem = pinn.Problem(box, "u", lambda u: k * laplacian(u), [held, top])
    axes = [cuts(*pair, [hot], gap / 2, 9) for pair, hot in zip(ends, lamp, strict=True)]
    heat = flux(lambda u, du: -k * du, exact, "z_min", face(axes, 2, 0))
    return Case(problem, {"u": exact}, [Patch(axes)], heat, highest(exact, [Patch(axes)]))


KINDS = [layer, wave, reactions, solid]
