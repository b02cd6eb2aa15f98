"""Elasticity, bending and flow."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d, div, grad, laplacian

from .case import Case, Quantity, at_points, flux, peak
from .quadrature import Patch, cuts, edge, face, maximum, plane
from .series import Series
from .units import Burst, Placing, Span, between


def cantilever(random):
    """Timoshenko and Goodier's, in plane stress, with its tractions on all sides but one."""
    at, depth, nu = Placing(random), between(random, 0.01, 0.5), random.uniform(0, 0.49)
    modulus, deflection = between(random, 1, 2e11), at.size * between(random, 1e-7, 1e-2)
    across = plane(1j * at.turn)

    def exact(x, y):
        x, y = (z := at.back(x, y)).real, z.imag
        u = -y * ((6 - 3 * x) * x + (2 + nu) * (y**2 - depth**2 / 4))
        v = 3 * nu * y**2 * (1 - x) + (4 + 5 * nu) * depth**2 * x / 4 + (3 - x) * x**2
        turned = (u + 1j * v) * at.turn * deflection
        return jnp.stack([turned.real, turned.imag])

    def stress(du):
        strain = (du + du.T) / 2
        return modulus / (1 + nu) * (strain + nu / (1 - nu) * jnp.trace(strain) * jnp.eye(2))

    def loaded(u, x, y, normal):
        shear = 3 * modulus * deflection / at.size * (depth**2 / 4 - at.back(x, y).imag ** 2)
        return stress(grad(u)) @ normal - shear * across

    def von_mises(u, du):
        return jnp.sqrt(1.5 * jnp.sum(stress(du) ** 2) - 0.5 * jnp.trace(stress(du)) ** 2)

    corners = np.array([0, 1, 1, 0]) + 0.5j * depth * np.array([-1, -1, 1, 1])
    conditions = [
        pinn.Dirichlet("root", u=exact),
        pinn.Boundary("free", lambda u, normal: stress(grad(u)) @ normal),
        pinn.Boundary("tip", loaded),
    ]
    domain, field = (
        at.polygon(corners, ["free", "tip", "free", "root"]),
        pinn.Field("u", shape=(2,)),
    )
    problem = pinn.Problem(domain, field, lambda u: div(stress(grad(u))), conditions)
    axes = [cuts(0, 1, [0, 1], depth / 8), cuts(-depth / 2, depth / 2)]
    patches = [Patch(axes, lambda nodes: (plane(at(nodes @ [1, 1j])), at.size**2))]
    reaction = flux(lambda u, du: across @ stress(du), exact, "root", edge(*at(corners[[3, 0]])))
    return Case(problem, {"u": exact}, patches, reaction, peak(von_mises, exact, patches))


def beam(random):
    """Euler and Bernoulli's, clamped and propped, under its weight and a concentrated load."""
    span, stiffness = Span(random, 1e-3, 100), between(random, 1e-3, 1e9)
    force = stiffness / span.size**2 * between(random, 1e-4, 1)
    burst, weight = Burst(random, span), force / span.size * between(random, 0.01, 3)

    def load(x):
        return weight + force * burst(x)

    bending = Series.fit(load, burst.cuts).integral().integral()
    sag, length = bending.integral().integral(), span.size
    # The shear force and the moment at the clamp leave no moment and no deflection at the prop.
    shear = 3 * sag.last / length**3 - 1.5 * bending.last / length
    moment = -bending.last - shear * length

    def exact(x):
        return (
            sag(x) + (moment / 2 + shear * (x - span.low) / 6) * (x - span.low) ** 2
        ) / stiffness

    conditions = [
        pinn.Dirichlet(u=0.0),
        pinn.Neumann("x_min", u=0.0),
        pinn.Boundary("x_max", lambda u, x: stiffness * d(u, x, x)),
    ]
    problem = pinn.Problem(
        pinn.Box(x=span.ends), "u", lambda u, x: stiffness * d(u, x, x, x, x) - load(x), conditions
    )
    patches = [Patch([burst.cuts])]
    sagging = at_points(lambda x: -(bending(x) + moment + shear * (x - span.low)))
    reaction = Quantity(lambda u, x: stiffness * d(u, x, x, x), lambda: shear, "x_min")
    worst = Quantity(lambda u, x: -stiffness * d(u, x, x), lambda: maximum(sagging, patches))
    return Case(problem, {"u": exact}, patches, reaction, worst)


def kovasznay(random):
    """The steady wake of a grid, at Reynolds numbers where it is stable."""
    at, reynolds = Placing(random, turns=False), between(random, 1, 40)
    density, viscosity = between(random, 1, 1e4), between(random, 1e-5, 1)
    speed = reynolds * viscosity / density / at.size
    decay = reynolds / 2 - np.hypot(reynolds / 2, 2 * np.pi)
    lower = complex(random.uniform(-0.2, 0), random.uniform(-0.5, 0))
    box, axes = at.box(lower, complex(random.uniform(0.5, 2), random.uniform(0.55, 0.95)))

    def exact(x, y):
        z = at.back(x, y)
        wake = jnp.exp(decay * z.real + 2j * np.pi * z.imag)
        return speed * jnp.stack([1 - wake.real, decay / (2 * np.pi) * wake.imag])

    def pressure(x, y):
        return -density * speed**2 * jnp.exp(2 * decay * at.back(x, y).real) / 2

    def momentum(u, p):
        return density * grad(u) @ u + grad(p) - viscosity * laplacian(u)

    x0, y0 = at.point(0.25 + 0.25j)
    gauge = pinn.Point({"x": x0, "y": y0}, lambda p, x, y: p - pressure(x, y))
    fields, conditions = [pinn.Field("u", shape=(2,)), "p"], [pinn.Dirichlet(u=exact), gauge]
    problem = pinn.Problem(box, fields, [momentum, lambda u: div(u)], conditions)
    drag = flux(lambda u, du: viscosity * (du + du.T)[0], exact, "y_max", face(axes, 1, -1))
    fastest = peak(lambda u, du: jnp.linalg.norm(u), exact, [Patch(axes)])
    return Case(problem, {"u": exact, "p": pressure}, [Patch(axes)], drag, fastest)


KINDS = [cantilever, beam, kovasznay]
