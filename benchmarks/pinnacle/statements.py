"""The 22 problems of PINNacle, as a user would state them."""

import inputs
import jax.numpy as jnp
import numpy as np
from jax.numpy import cos, exp, pi, sin, sinh

import pinn
from pinn import (
    Ball,
    Boundary,
    Box,
    Dirichlet,
    Initial,
    Neumann,
    Periodic,
    Problem,
    Time,
    d,
    div,
    dn,
    grad,
    laplacian,
)

SQUARE, CENTRED = Box(x=(0, 1), y=(0, 1)), Box(x=(-1, 1), y=(-1, 1))


def drilled(domain, holes, name):
    for *centre, radius in holes:
        domain -= Ball(**dict(zip("xyz", centre, strict=False)), radius=radius, name=name)
    return domain


def bump(x, y):
    return sin(pi * x) * sin(pi * y)


def by_phase(inside, outside, x, y):
    """A coefficient from the image of the two phases, at the nearest of its nodes."""
    image = jnp.asarray(np.where(inputs.phases(), inside, outside))
    return image[jnp.round(255 * y).astype(int), jnp.round(255 * x).astype(int)]


def burgers1d_c():
    def burgers(u, x, t):
        return d(u, t) + u * d(u, x) - 0.01 / pi * d(u, x, x)

    conditions = [Initial(u=lambda x: -sin(pi * x)), Dirichlet(u=0.0)]
    return Problem(Box(x=(-1, 1)) * Time(t=(0, 1)), ["u"], [burgers], conditions)


def burgers2d_c():
    def burgers(u, v, t):
        velocity = jnp.array([u, v])
        return d(velocity, t) + grad(velocity) @ velocity - 0.001 * laplacian(velocity)

    start = Initial(
        u=lambda x, y: inputs.burgers_start(x, y, 0, jnp),
        v=lambda x, y: inputs.burgers_start(x, y, 1, jnp),
    )
    domain = Box(x=(0, 4), y=(0, 4)) * Time(t=(0, 1))
    return Problem(domain, ["u", "v"], [burgers], [start, Periodic("x"), Periodic("y")])


def poisson2d_c():
    plate = drilled(Box(x=(-0.5, 0.5), y=(-0.5, 0.5), name="rim"), inputs.FOUR_DISCS, "holes")
    conditions = [Dirichlet("rim", u=1.0), Dirichlet("holes", u=0.0)]
    return Problem(plate, ["u"], [lambda u: laplacian(u)], conditions)


def poisson2d_cg():
    def screened(u, x, y):
        return -laplacian(u) + 64 * u - 10 * (17 + x**2 + y**2) * sin(pi * x) * sin(4 * pi * y)

    plate = drilled(Box(x=(-1, 1), y=(-1, 1), name="rim"), inputs.UNEVEN_DISCS, "holes")
    return Problem(plate, ["u"], [screened], [Dirichlet("rim", u=0.2), Dirichlet("holes", u=1.0)])


def poisson3d_cg():
    def screened(u, x, y, z):
        a, b, c, r2 = sin(pi * x), sin(10 * pi * y), sin(5 * pi * z), x**2 + y**2 + z**2
        source = 20 * exp(a + b + c) * (r2 - 1) / (r2 + 1) + 100 * a * b * c
        return -laplacian(u) + jnp.where(z < 0.5, 8.0, 10.0) ** 2 * u - source

    solid = drilled(Box(x=(0, 1), y=(0, 1), z=(0, 1)), inputs.BALLS, "cavities")
    return Problem(solid, ["u"], [screened], [Neumann(u=0.0)])


def poisson2d_ms(folder):
    conductivity, level, amplitude = map(jnp.asarray, inputs.cell_tables(folder))

    def conduction(u, x, y):
        across, up = (x + 10) / 4, (y + 10) / 4
        i, j = jnp.floor(across).astype(int), jnp.floor(up).astype(int)
        source = level[i, j] + amplitude[i, j] * bump(across - i, up - j)
        return -div(conductivity[i, j] * grad(u)) - source

    return Problem(
        Box(x=(-10, 10), y=(-10, 10)), ["u"], [conduction], [Boundary(lambda u: dn(u) + u)]
    )


def heat2d_vc():
    def heat(u, x, y, t):
        source = 200 * sin(pi * x) * sin(5 * pi * y) * sin(pi * t)
        return d(u, t) - div(by_phase(2.0, 1.0, x, y) * grad(u)) - source

    return Problem(SQUARE * Time(t=(0, 5)), ["u"], [heat], [Initial(u=0.0), Dirichlet(u=0.0)])


def heat2d_ms():
    def heat(u, x, y, t):
        return d(u, t) - d(u, x, x) / (500 * pi) ** 2 - d(u, y, y) / pi**2

    conditions = [Initial(u=lambda x, y: sin(20 * pi * x) * sin(pi * y)), Dirichlet(u=0.0)]
    return Problem(SQUARE * Time(t=(0, 5)), ["u"], [heat], conditions)


def heat2d_cg():
    def convection(ambient):
        return lambda u: dn(u) + u - ambient

    plate = drilled(Box(x=(-8, 8), y=(-12, 12), name="rim"), inputs.HOT_PIPES, "hot")
    plate = drilled(plate, inputs.COLD_PIPES, "cold")
    ambients = {"hot": 5.0, "cold": 1.0, "rim": 0.1}
    walls = [Boundary(part, convection(ambient)) for part, ambient in ambients.items()]
    equations = [lambda u, t: d(u, t) - laplacian(u)]
    return Problem(plate * Time(t=(0, 3)), ["u"], equations, [Initial(u=0.0), *walls])


def heat2d_lt():
    def heat(u, x, y, t):
        forcing = (1 + 2 * sin(pi * t / 4)) * sin(4 * pi * x) * sin(2 * pi * y)
        return d(u, t) - 0.001 * laplacian(u) - 5 * sin(u**2) * forcing

    conditions = [Initial(u=lambda x, y: sin(4 * pi * x) * sin(3 * pi * y)), Dirichlet(u=0.0)]
    return Problem(SQUARE * Time(t=(0, 100)), ["u"], [heat], conditions)


def momentum(u, v, p):
    velocity = jnp.array([u, v])
    return grad(velocity) @ velocity + grad(p) - 0.01 * laplacian(velocity)


def continuity(u, v):
    return div([u, v])


def ns2d_c():
    conditions = [
        Dirichlet("y_max", u=lambda x: 4 * x * (1 - x), v=0.0),
        Dirichlet(["x_min", "x_max", "y_min"], u=0.0, v=0.0),
        pinn.Point({"x": 0.0, "y": 0.0}, lambda p: p),
    ]
    return Problem(SQUARE, ["u", "v", "p"], [momentum, continuity], conditions)


def ns2d_cg():
    vertices = [(0, 1), (0, 0), (4, 0), (4, 2), (2, 2), (2, 1)]
    step = pinn.Polygon(vertices, edges=["inlet", "wall", "outlet", "wall", "wall", "wall"])
    conditions = [
        Dirichlet("inlet", u=lambda y: 4 * y * (1 - y), v=0.0),
        Dirichlet("wall", u=0.0, v=0.0),
        Dirichlet("outlet", p=0.0, v=0.0),
    ]
    return Problem(step, ["u", "v", "p"], [momentum, continuity], conditions)


def ns2d_lt():
    def forced(u, v, p, x, y, t):
        force = jnp.array([0.0, -bump(x, y) * sin(pi * t)])
        return d(jnp.array([u, v]), t) + momentum(u, v, p) - force

    def inflow(y, t):
        return sin(pi * y) * (sin(pi * t) + sin(3 * pi * t) + sin(5 * pi * t))

    conditions = [
        Initial(u=0.0, v=0.0),
        Dirichlet("x_min", u=inflow, v=0.0),
        Dirichlet(["y_min", "y_max"], u=0.0, v=0.0),
        Boundary("x_max", lambda u, v, p, x, y: [0.02 * d(u, x) - p, d(u, y) + d(v, x)]),
    ]
    domain = Box(x=(0, 2), y=(0, 1)) * Time(t=(0, 5))
    return Problem(domain, ["u", "v", "p"], [forced, continuity], conditions)


def wave1d_c():
    start = Initial(u=lambda x: sin(pi * x) + sin(4 * pi * x) / 2, u_t=0.0)
    equations = [lambda u, x, t: d(u, t, t) - 4 * d(u, x, x)]
    return Problem(Box(x=(0, 1)) * Time(t=(0, 1)), ["u"], equations, [start, Dirichlet(u=0.0)])


def wave2d_cg():
    def wave(u, x, y, t):
        return d(u, t, t) - div(by_phase(12.0, 1.0, (x + 1) / 2, (y + 1) / 2) * grad(u))

    start = Initial(u=lambda x, y: exp(-((x + 0.5) ** 2 + y**2) / 0.18), u_t=0.0)
    return Problem(CENTRED * Time(t=(0, 5)), ["u"], [wave], [start, Neumann(u=0.0)])


def wave2d_ms():
    def shape(x, y):
        return sin(pi * x) * sinh(pi * y) + sinh(3 * pi * x) * sin(2 * pi * y)

    def wave(u, x, y, t):
        return d(u, t, t) - d(u, x, x) - 2 * d(u, y, y) + 2 * pi**2 * shape(x, y) * cos(pi * t)

    conditions = [Initial(u=shape, u_t=0.0), Dirichlet(u=lambda x, y, t: shape(x, y) * cos(pi * t))]
    return Problem(SQUARE * Time(t=(0, 100)), ["u"], [wave], conditions)


def gs():
    equations = [
        lambda u, v, t: d(u, t) - 1e-5 * laplacian(u) - 0.04 * (1 - u) + u * v**2,
        lambda u, v, t: d(v, t) - 5e-6 * laplacian(v) + 0.1 * v - u * v**2,
    ]
    start = Initial(
        u=lambda x, y: 1 - exp(-80 * ((x + 0.05) ** 2 + (y + 0.02) ** 2)),
        v=lambda x, y: exp(-80 * ((x - 0.05) ** 2 + (y - 0.02) ** 2)),
    )
    conditions = [start, Periodic("x"), Periodic("y")]
    return Problem(CENTRED * Time(t=(0, 200)), ["u", "v"], equations, conditions)


def ks():
    def flame(u, x, t):
        linear = 100 / 16**2 * d(u, x, x) + 100 / 16**4 * d(u, x, x, x, x)
        return d(u, t) + 100 / 16 * u * d(u, x) + linear

    conditions = [Initial(u=lambda x: cos(x) * (1 + sin(x))), Periodic("x")]
    return Problem(Box(x=(0, 2 * pi)) * Time(t=(0, 1)), ["u"], [flame], conditions)


def pnd():
    def given(x):
        return sin(pi * x / 2).sum()

    equations = [lambda u, x: laplacian(u) + pi**2 / 4 * given(x)]
    return Problem(Box(x=[(0, 1)] * 5), ["u"], equations, [Dirichlet(u=given)])


def hnd():
    def given(x, t):
        return exp(x @ x / 2 + t)

    equations = [lambda u, x, t: d(u, t) - laplacian(u) / 5 + x @ x * given(x, t) / 5]
    conditions = [Initial(u=lambda x: given(x, 0.0)), Neumann(u=given)]
    return Problem(Ball(x=[0] * 5) * Time(t=(0, 1)), ["u"], equations, conditions)


def observed(values, seed, **coordinates):
    noise = inputs.NOISE * np.random.default_rng(seed).standard_normal(values.shape)
    return pinn.Data(**coordinates, u=values + noise, noise=inputs.NOISE)


def pinv(seed=0):
    def rim(x, y):
        return 1 / (1 + x**2 + y**2 + (x - 1) ** 2 + (y - 1) ** 2)

    def conduction(u, a, x, y):
        slopes = (2 * x - 1) * cos(pi * x) * sin(pi * y) + (2 * y - 1) * sin(pi * x) * cos(pi * y)
        source = 2 * pi**2 * rim(x, y) * bump(x, y) + 2 * pi * rim(x, y) ** 2 * slopes
        return -div(a * grad(u)) - source

    x, y = np.reshape(np.meshgrid(*[np.linspace(0, 1, 50)] * 2), (2, -1))
    conditions = [Dirichlet(a=rim), observed(bump(x, y), seed, x=x, y=y)]
    return Problem(SQUARE, ["u", "a"], [conduction], conditions)


def hinv(folder, seed=0):
    def heat(u, a, x, y, t):
        slopes = (cos(pi * x) * sin(pi * y)) ** 2 + (sin(pi * x) * cos(pi * y)) ** 2
        source = exp(-t) * ((4 * pi**2 - 1) * bump(x, y) + pi**2 * (2 * bump(x, y) ** 2 - slopes))
        return d(u, t) - div(a * grad(u)) - source

    x, y, t = inputs.probes(folder)
    conditions = [Dirichlet(a=2.0), observed(exp(-t) * bump(x, y), seed, x=x, y=y, t=t)]
    fields = ["u", pinn.Field("a", of=["x", "y"])]
    return Problem(CENTRED * Time(t=(0, 1)), fields, [heat], conditions)
