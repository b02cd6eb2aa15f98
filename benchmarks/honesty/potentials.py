"""Steady conduction in the plane: corners, holes, small sources and several materials."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import div, grad, laplacian

from .case import Case, flux, highest, peak
from .quadrature import Patch, edge, face, fan, gauss, rim
from .units import NARROWEST, Placing, aspect, between


def _strip(random):
    """A rectangle around the square of side 2, its edges' names, and its narrowest feature."""
    length = 2 * aspect(random)
    corners = np.array([-1 - 1j, length - 1 - 1j, length - 1 + 1j, -1 + 1j])
    return corners, ["rest", "rest", "rest", "end"], NARROWEST * length


def _case(problem, exact, patches, part, wall, k=1.0):
    heat = flux(lambda u, du: -k * du, exact, part, wall)
    return Case(problem, {"u": exact}, patches, heat, highest(exact, patches))


def corner(random):
    at, angle, is_mixed = Placing(random), random.uniform(0.6, 1.97) * np.pi, random.random() < 0.5
    power, half = np.pi / angle / (1 + is_mixed), np.exp(0.5j * angle)
    exact = at.field(lambda z: ((z / half) ** power * np.exp(0.5j * angle * power)).imag)
    corners = np.append(0, np.exp(1j * np.linspace(0, angle, 5)) * random.uniform(0.5, 1.5, 5))
    domain = at.polygon(corners, ["held", "far", "gauge", "far", "far", "last"])
    conditions = [
        pinn.Dirichlet("held", u=at.scale.level),
        pinn.Dirichlet(["far", "gauge"], u=exact),
        pinn.Neumann("last", u=0.0) if is_mixed else pinn.Dirichlet("last", u=at.scale.level),
    ]
    problem = pinn.Problem(domain, "u", lambda u: laplacian(u), conditions)
    return _case(problem, exact, fan(at(corners), at(0)), "gauge", edge(*at(corners[2:4])))


def electrode(random):
    """A straight side that is held up to a point, and insulated from there."""
    at = Placing(random, turns=False)
    left, right, top = random.uniform(0.2, 3, 3) * [1, aspect(random) ** 0.5, 1]
    (box, axes), end = at.box(-left, right + 1j * top, [0]), at.point(0)[0]
    exact = at.field(lambda z: (np.sqrt(1j) * jnp.sqrt(z / 1j)).imag)

    def is_free(x, normal):
        return (x < end) & (normal[1] < -0.5)

    held = pinn.Dirichlet(lambda x, normal: ~is_free(x, normal), u=exact)
    problem = pinn.Problem(box, "u", lambda u: laplacian(u), [held, pinn.Neumann(is_free, u=0.0)])
    return _case(problem, exact, [Patch(axes)], "y_max", face(axes, 1, -1))


def pin(random):
    at, (corners, _, narrowest) = Placing(random), _strip(random)
    radius, centre = between(random, narrowest, 0.2), complex(*random.uniform(-0.7, 0.7, 2))
    exact = at.field(lambda z: jnp.log(abs(z - centre)) + (radius / (z - centre)).real + z.imag)
    domain = at.polygon(corners) - at.disc(centre, radius, "pin")
    problem = pinn.Problem(domain, "u", lambda u: laplacian(u), pinn.Dirichlet(u=exact))
    patches = fan(at(corners), at(centre), radius * at.size, finest=narrowest / 1e3)
    drawn = flux(lambda u, du: du, exact, "pin", rim(at(centre), radius * at.size))
    steepest = peak(lambda u, du: jnp.linalg.norm(du), exact, patches)
    return Case(problem, {"u": exact}, patches, drawn, steepest)


def _ein(s):
    """The integral of (1 - exp(-t)) / t from 0 to s."""
    nodes, weights = gauss(np.array([0.0, 1.0]), 40)
    near = -jnp.expm1(-jnp.minimum(s, 40) * nodes) @ (weights / nodes)
    return jnp.where(s < 40, near, jnp.log(jnp.maximum(s, 40)) + np.euler_gamma)


# A source and its potential, by the squared distance in widths, and the potential far away.
SPOTS = [
    (lambda s: 4 * (1 - s) * jnp.exp(-s), lambda s: jnp.exp(-s), lambda s: 0.0),
    (lambda s: 4 * jnp.exp(-s), lambda s: -_ein(s), lambda s: -jnp.log(s) - np.euler_gamma),
    (
        lambda s: jnp.where(s < 1, 4.0, 0.0),
        lambda s: 1 - jnp.minimum(s, 1) - jnp.log(jnp.maximum(s, 1)),
        lambda s: -jnp.log(s),
    ),
]


def spot(random):
    """A small source: a Gaussian, a disc, or a bump that has no net power."""
    at, (corners, edges, narrowest) = Placing(random), _strip(random)
    width, k = between(random, narrowest, 0.08) * at.size, between(random, 0.01, 400)
    centre = complex(*random.uniform(-0.5, 0.5, 2))
    source, potential, far = SPOTS[random.integers(len(SPOTS))]
    x0, y0 = at.point(centre)

    def distance(x, y):
        return ((x - x0) ** 2 + (y - y0) ** 2) / width**2

    def with_slope(shape):
        return lambda x, y: at.scale(shape(distance(x, y)) + (at.back(x, y) * (1 + 1j)).real / 10)

    def conduction(u, x, y):
        return k * laplacian(u) + k * at.scale.height / width**2 * source(distance(x, y))

    held = pinn.Dirichlet(u=with_slope(far))
    problem = pinn.Problem(at.polygon(corners, edges), "u", conduction, held)
    patches = fan(at(corners), at(centre), finest=narrowest / 1e3)
    return _case(problem, with_slope(potential), patches, "end", edge(*at(corners[[3, 0]])), k)


def inclusion(random):
    at, (corners, edges, narrowest) = Placing(random), _strip(random)
    radius, k = between(random, 100 * narrowest, 0.7), between(random, 1e-4, 1e4)
    (x0, y0), contrast, corners = at.point(0), (1 - k) / (1 + k), corners + 0.2 + 0.1j
    exact = at.field(lambda z: z.real * (1 + contrast / jnp.maximum(1, abs(z / radius) ** 2)))

    def conduction(u, x, y):
        is_inside = (x - x0) ** 2 + (y - y0) ** 2 < (radius * at.size) ** 2
        return div(jnp.where(is_inside, k, 1) * grad(u))

    problem = pinn.Problem(at.polygon(corners, edges), "u", conduction, pinn.Dirichlet(u=exact))
    patches = fan(at(corners), at(0), radius * at.size, finest=narrowest / 100)
    patches += fan(at(corners), at(0), 0, radius * at.size, finest=1)
    return _case(problem, exact, patches, "end", edge(*at(corners[[3, 0]])))


def quadrants(random):
    """Kellogg's four squares, at whose common corner the field goes as a small power."""
    at, power = Placing(random, turns=False), random.uniform(0.1, 0.9)
    ratio, (x0, y0) = np.tan(power * np.pi / 4) ** -2, at.point(0)

    def shape(z):
        sign = jnp.where(z.real < 0, -1, 1)
        z = z * sign
        good = (z * np.exp(-0.25j * np.pi)) ** power
        poor = (z * np.exp(0.25j * np.pi)) ** power
        return sign * jnp.where(z.imag > 0, good.real, poor.imag / np.tan(power * np.pi / 4))

    def conduction(u, x, y):
        return div(jnp.where((x - x0) * (y - y0) > 0, ratio, 1.0) * grad(u))

    left, right, low, high = random.uniform(0.3, 3, 4)
    corners = np.array([-left - 1j * low, right - 1j * low, right, right + 1j * high])
    corners, exact = np.append(corners, -left + 1j * high), at.field(shape)
    domain = at.polygon(corners, [None, None, "gauge", None, None])
    problem = pinn.Problem(domain, "u", conduction, pinn.Dirichlet(u=exact))
    patches = [Patch(at.box(corners[0], corners[3], [0])[1])]
    return _case(problem, exact, patches, "gauge", edge(*at(corners[2:4])), ratio)


def patch(random):
    """A block whose underside is insulated but for a strip, through which heat enters."""
    at, length, k = Placing(random, turns=False), aspect(random), between(random, 0.01, 400)
    a, left = length * between(random, NARROWEST, 0.1), length * random.uniform(0.2, 0.8)
    box, axes = at.box(-left, length - left + 1j, [-a, a], a / 16)
    x0, y0 = at.point(0)

    def exact(x, y):
        x, y = (x - x0) / at.size, (y - y0) / at.size
        ahead, behind = (x - a) ** 2 + y**2, (x + a) ** 2 + y**2
        # A difference of logarithms would cancel far away, and log1p would near the strip's end.
        is_far = abs(4 * a * x) < ahead / 2
        along = (
            x
            * jnp.where(is_far, jnp.log1p(4 * a * x / ahead * is_far), jnp.log(behind / ahead))
            / 2
        )
        across = y * jnp.arctan2(2 * a * y, x**2 + y**2 - a**2)
        return at.scale(-((along + across) / a + jnp.log(ahead * behind) / 2) / (2 * np.pi))

    def heated(u, x):
        supply = k * at.scale.height / (2 * a * at.size)
        return k * pinn.dn(u) - jnp.where(abs(x - x0) < a * at.size, supply, 0.0)

    held = pinn.Dirichlet(["x_min", "x_max", "y_max"], u=exact)
    problem = pinn.Problem(box, "u", lambda u: laplacian(u), [held, pinn.Boundary("y_min", heated)])
    return _case(problem, exact, [Patch(axes)], "y_max", face(axes, 1, -1), k)


KINDS = [corner, electrode, pin, spot, inclusion, quadrants, patch]
