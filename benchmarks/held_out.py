"""Small problems that are not in problems/, and that no rule of the solver was written for.

Each function gives a `Case`. The references are closed forms, or SciPy's solvers.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import integrate, optimize

import pinn
from pinn import d, div, grad, laplacian


class Case(NamedTuple):
    problem: pinn.Problem
    tol: float
    reference: Callable
    network: object = None


def _boundary_value(rates, ends, length, guess):
    nodes = np.linspace(0, length, 400)
    found = integrate.solve_bvp(rates, ends, nodes, guess(nodes), tol=1e-9, max_nodes=10**5)
    assert found.success
    return found.sol


def _initial_value(rates, span, start):
    return integrate.solve_ivp(
        rates, span, start, "DOP853", dense_output=True, rtol=1e-12, atol=1e-14
    ).sol


def pellet():
    """A second-order reaction in a catalyst slab, in SI units, at a Thiele modulus of 30."""
    problem = pinn.Problem(
        pinn.Box(x=(0, 3e-3)),
        "c",
        lambda c, x: 1e-9 * d(c, x, x) - 2e-3 * c**2,
        [pinn.Neumann("x_min", c=0.0), pinn.Dirichlet("x_max", c=50.0)],
    )
    found = _boundary_value(
        lambda s, y: [y[1], 900 * y[0] ** 2],
        lambda a, b: [a[1], b[0] - 1],
        1,
        lambda s: np.array([s**8, 8 * s**7]),
    )
    return Case(problem, 1e-6, lambda x: {"c": 50 * found(x / 3e-3)[0]})


def wedge_flow():
    """Falkner and Skan's boundary layer, for β = 0.1."""
    problem = pinn.Problem(
        pinn.Box(s=(0, 12)),
        "f",
        lambda f, s: d(f, s, s, s) + f * d(f, s, s) + 0.1 * (1 - d(f, s) ** 2),
        [pinn.Dirichlet("s_min", f=0.0), pinn.Neumann(f=lambda s: s / 12)],
    )
    found = _boundary_value(
        lambda s, y: [y[1], y[2], -y[0] * y[2] - 0.1 * (1 - y[1] ** 2)],
        lambda a, b: [a[0], a[1], b[1] - 1],
        12,
        lambda s: np.array([s - 1 + np.exp(-s), 1 - np.exp(-s), np.exp(-s)]),
    )
    return Case(problem, 1e-5, lambda s: {"f": found(s)[0]})


def duffing():
    """A hardening spring that rings down, over twenty periods."""
    problem = pinn.Problem(
        pinn.Time(t=(0, 100)),
        "u",
        lambda u, t: d(u, t, t) + 0.05 * d(u, t) + u + u**3,
        pinn.Initial(u=1.5, u_t=0.0),
    )
    found = _initial_value(lambda t, y: [y[1], -0.05 * y[1] - y[0] - y[0] ** 3], (0, 100), [1.5, 0])
    return Case(problem, 1e-4, lambda t: {"u": found(t)[0]})


def brusselator():
    """A chemical oscillator, which has fast and slow phases."""

    def rates(u, v):
        return [1 + u**2 * v - 4 * u, 3 * u - u**2 * v]

    problem = pinn.Problem(
        pinn.Time(t=(0, 25)),
        ["u", "v"],
        lambda u, v, t: d(jnp.array([u, v]), t) - jnp.array(rates(u, v)),
        pinn.Initial(u=1.01, v=3.0),
    )
    found = _initial_value(lambda t, y: rates(*y), (0, 25), [1.01, 3.0])
    return Case(problem, 1e-4, lambda t: dict(zip("uv", found(t), strict=True)))


def invasion():
    """The front of Fisher's equation that has a closed form."""

    def front(x, t):
        return (1 + jnp.exp(x / 6**0.5 - 5 * t / 6)) ** -2

    problem = pinn.Problem(
        pinn.Box(x=(-10, 30)) * pinn.Time(t=(0, 10)),
        "u",
        lambda u, x, t: d(u, t) - d(u, x, x) - u * (1 - u),
        [pinn.Initial(u=front), pinn.Dirichlet(u=front)],
    )
    return Case(problem, 1e-4, lambda x, t: {"u": front(x, t)})


def resonator():
    """A room driven by one wall just under its first resonance, which amplifies 100 times."""
    across, along = np.pi / 3, (np.pi - 0.01) / 5
    problem = pinn.Problem(
        pinn.Box(x=(0, 5), y=(0, 3)),
        "p",
        lambda p: laplacian(p) + (across**2 + along**2) * p,
        pinn.Dirichlet(p=lambda x, y: x / 5 * jnp.sin(across * y)),
    )
    size = 1 / np.sin(5 * along)
    return Case(problem, 1e-4, lambda x, y: {"p": size * np.sin(along * x) * np.sin(across * y)})


def cable():
    """The potential in a coaxial cable whose core is a tenth of its radius."""
    gap = pinn.Ball(x=0, y=0, radius=5e-3, name="screen") - pinn.Ball(
        x=0, y=0, radius=5e-4, name="core"
    )
    ends = [pinn.Dirichlet("screen", V=0.0), pinn.Dirichlet("core", V=400.0)]
    problem = pinn.Problem(gap, "V", lambda V: laplacian(V), ends)
    return Case(problem, 1e-3, lambda x, y: {"V": -400 * np.log10(np.hypot(x, y) / 5e-3)})


def corrugation():
    """A membrane under a load with seven waves, and a smooth one."""

    def shape(x, y):
        return (jnp.sin(jnp.pi * x / 2) + 0.1 * jnp.sin(7 * jnp.pi * x)) * jnp.sin(jnp.pi * y)

    def equation(w, x, y):
        return laplacian(w - shape(x, y))

    problem = pinn.Problem(pinn.Box(x=(0, 2), y=(0, 1)), "w", equation, pinn.Dirichlet(w=0.0))
    return Case(problem, 1e-5, lambda x, y: {"w": shape(x, y)})


def cooling():
    """A rate from noisy readings. The right answer is the least-squares fit."""

    def curve(t, start, k):
        return 20 + start * np.exp(-k * t)

    times = np.linspace(0, 900, 30)
    seen = curve(times, 70, 4e-3) + np.random.default_rng(0).normal(0, 0.5, 30)
    problem = pinn.Problem(
        pinn.Time(t=(0, 900)),
        "T",
        lambda T, t, k: d(T, t) + k * (T - 20),
        pinn.Data(t=times, T=seen),
        {"k": pinn.Unknown(0.1)},
    )
    best = optimize.curve_fit(curve, times, seen, [70, 4e-3], xtol=1e-14, ftol=1e-14)[0]
    return Case(problem, 1e-4, lambda t: {"T": curve(t, *best), "k": best[1]})


def epidemic():
    """An outbreak from one case in a thousand, on a network that the user chose."""

    def rates(S, I):  # noqa: E741
        return [-0.5 * S * I, 0.5 * S * I - 0.1 * I]

    problem = pinn.Problem(
        pinn.Time(t=(0, 80)),
        ["S", "I"],
        lambda S, I, t: d(jnp.array([S, I]), t) - jnp.array(rates(S, I)),  # noqa: E741
        pinn.Initial(S=0.999, I=0.001),
    )
    found = _initial_value(lambda t, y: rates(*y), (0, 80), [0.999, 0.001])
    return Case(problem, 1e-4, lambda t: dict(zip("SI", found(t), strict=True)), pinn.nn.MLP(12))


def plucked():
    """A string let go from a parabola, whose curvature then jumps along the characteristics."""
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
        "u",
        lambda u, x, t: d(u, t, t) - d(u, x, x),
        [pinn.Initial(u=lambda x: x * (1 - x), u_t=0.0), pinn.Dirichlet(u=0.0)],
    )

    def odd(x):
        return (x % 1) * (1 - x % 1) * (-1) ** np.floor(x)

    return Case(problem, 3e-3, lambda x, t: {"u": (odd(x - t) + odd(x + t)) / 2})


def outflow_layer():
    """Convection and diffusion at a Péclet number of 300."""
    problem = pinn.Problem(
        pinn.Box(x=(0, 3)), "c", lambda c, x: d(c, x) - 0.01 * d(c, x, x) - 1, pinn.Dirichlet(c=0.0)
    )
    return Case(problem, 1e-5, lambda x: {"c": x - 3 * np.exp((x - 3) / 0.01)})


def bent_strip():
    """A strip of 8:1 in pure bending and plane stress, with its exact displacement at one end."""

    def stress(u):
        strain = (grad(u) + grad(u).T) / 2
        return (strain + 0.3 / 0.7 * jnp.trace(strain) * jnp.eye(2)) / 1.3

    def exact(x, y):
        return jnp.stack([x * y, -(x**2 + 0.3 * y**2) / 2], axis=-1)

    def traction(u, y, normal):
        return stress(u) @ normal - jnp.array([y * normal[0], 0])

    problem = pinn.Problem(
        pinn.Box(x=(0, 8), y=(-0.5, 0.5)),
        pinn.Field("u", shape=(2,)),
        lambda u: div(stress(u)),
        [pinn.Dirichlet("x_min", u=exact), pinn.Boundary(["x_max", "y_min", "y_max"], traction)],
    )
    return Case(problem, 1e-3, lambda x, y: {"u": exact(x, y)})


def blowflies():
    """Hutchinson's delayed logistic equation. The reference takes one delay at a time."""
    problem = pinn.Problem(
        pinn.Time(t=(0, 9)),
        "n",
        lambda n, t: d(n, t) - 1.4 * n * (1 - pinn.at(n, t=t - 1)),
        pinn.History(n=0.02),
    )
    pieces = [lambda t: np.array([0.02 + 0 * t])]
    for k in range(9):

        def rate(t, n, past=pieces[-1]):
            return 1.4 * n * (1 - past(t - 1))

        pieces.append(_initial_value(rate, (k, k + 1), pieces[-1](k)))

    def reference(t):
        return {"n": np.choose(t.astype(int), [piece(t)[0] for piece in pieces[1:]])}

    return Case(problem, 1e-3, reference)


def whistle():
    """A pipe of 14 half waves, driven at one end. Nothing in its data shows the waves."""
    problem = pinn.Problem(
        pinn.Box(x=(0, 2)),
        "p",
        lambda p, x: d(p, x, x) + 23.0**2 * p,
        [pinn.Dirichlet("x_min", p=1.0), pinn.Neumann("x_max", p=0.0)],
    )
    return Case(problem, 1e-4, lambda x: {"p": np.cos(23 * (2 - x)) / np.cos(46)})


def plasma_sheath():
    """Troesch's problem at λ = 7, whose solution is steep at one wall."""
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)),
        "u",
        lambda u, x: d(u, x, x) - 7 * jnp.sinh(7 * u),
        pinn.Dirichlet(u=lambda x: x),
    )
    found = _boundary_value(
        lambda x, y: [y[1], 7 * np.sinh(7 * y[0])],
        lambda a, b: [a[0], b[0] - 1],
        1,
        lambda x: np.array([x**20, 20 * x**19]),
    )
    return Case(problem, 1e-4, lambda x: {"u": found(x)[0]})


def hot_spot():
    """A plate with a smooth source of a twentieth of its width."""

    def rise(x, y):
        return jnp.exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) / 0.05**2) + x * y

    problem = pinn.Problem(
        pinn.Box(x=(0, 1), y=(0, 1)),
        "T",
        lambda T, x, y: laplacian(T - rise(x, y)),
        pinn.Dirichlet(T=rise),
    )
    return Case(problem, 1e-3, lambda x, y: {"T": rise(x, y)})


def notch():
    """Laplace's equation around a corner of 225°."""

    def exact(x, y):
        angle = (jnp.arctan2(y, x) + 1) % (2 * jnp.pi) - 1
        return jnp.hypot(x, y) ** 0.8 * jnp.sin(0.8 * angle)

    shape = pinn.Polygon([(0, 0), (1, 0), (1, 1), (-1, 1), (-1, -1)])
    problem = pinn.Problem(shape, "u", lambda u: laplacian(u), pinn.Dirichlet(u=exact))
    return Case(problem, 1e-3, lambda x, y: {"u": exact(x, y)})


def lorenz():
    """Chaos, which makes early errors grow."""

    def rates(x, y, z):
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    problem = pinn.Problem(
        pinn.Time(t=(0, 5)),
        ["x", "y", "z"],
        lambda x, y, z, t: d(jnp.array([x, y, z]), t) - jnp.array(rates(x, y, z)),
        pinn.Initial(x=0.1, y=0.1, z=20.0),
    )
    found = _initial_value(lambda t, y: rates(*y), (0, 5), [0.1, 0.1, 20.0])
    return Case(problem, 1e-3, lambda t: dict(zip("xyz", found(t), strict=True)))


def ignition():
    """Growth from one part in 100,000, which magnifies early errors as much."""
    problem = pinn.Problem(
        pinn.Time(t=(0, 24)), "u", lambda u, t: d(u, t) - u * (1 - u), pinn.Initial(u=1e-5)
    )
    return Case(problem, 1e-5, lambda t: {"u": 1 / (1 + (1e5 - 1) * np.exp(-t))})


def draining():
    """A tank that runs almost empty, so that a small error takes the root of a negative level."""
    problem = pinn.Problem(
        pinn.Time(t=(0, 99.8)),
        "h",
        lambda h, t: d(h, t) + 0.04 * jnp.sqrt(h),
        pinn.Initial(h=4.0),
    )
    return Case(problem, 1e-6, lambda t: {"h": (2 - 0.02 * t) ** 2})


def shock():
    """A viscous shock that travels a hundred times its thickness."""

    def front(x, t):
        return 0.5 - 0.5 * jnp.tanh((x - t / 2) / 0.02)

    problem = pinn.Problem(
        pinn.Box(x=(-0.5, 2.5)) * pinn.Time(t=(0, 4)),
        "u",
        lambda u, x, t: d(u, t) + u * d(u, x) - 0.005 * d(u, x, x),
        [pinn.Initial(u=front), pinn.Dirichlet(u=front)],
    )
    return Case(problem, 1e-4, lambda x, t: {"u": front(x, t)})


def overstated():
    """A rod with one condition too many, 1% off. What counts is giving up soon."""
    conditions = [
        pinn.Dirichlet(u=lambda x: jnp.exp(-2 * x)),
        pinn.Point({"x": 0.5}, lambda u: u - 1.01 / np.e),
    ]
    problem = pinn.Problem(pinn.Box(x=(0, 1)), "u", lambda u, x: d(u, x, x) - 4 * u, conditions)
    return Case(problem, 1e-5, lambda x: {"u": np.exp(-2 * x)})


def wide_network():
    """The user's network has about as many weights as the solver has points."""
    return notch()._replace(network=pinn.nn.Siren(24, 3))


def past_rounding():
    """An easy decay, at a tolerance that float64 cannot meet."""
    problem = pinn.Problem(
        pinn.Time(t=(0, 1)), "u", lambda u, t: d(u, t) + 0.1 * u, pinn.Initial(u=1.0)
    )
    return Case(problem, 1e-17, lambda t: {"u": np.exp(-0.1 * t)})


def past_noise():
    return cooling()._replace(tol=1e-12)


def loose_end():
    """A rod with a condition missing, which must not converge."""
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)), "u", lambda u, x: d(u, x, x) - 4 * u, pinn.Dirichlet("x_min", u=1.0)
    )
    return Case(problem, 1e-4, lambda x: {"u": np.exp(-2 * x)})


CASES = {
    case.__name__: case
    for case in (
        *(pellet, wedge_flow, duffing, brusselator, invasion, resonator, cable, corrugation),
        *(cooling, epidemic, plucked, outflow_layer, bent_strip, blowflies),
        *(whistle, plasma_sheath, hot_spot, notch, lorenz, ignition, draining, shock),
        *(overstated, wide_network, past_rounding, past_noise, loose_end),
    )
}
