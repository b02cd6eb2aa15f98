"""How honest the solves are of steady problems with closed forms, in random shapes and units.

`python benchmarks/relatives.py FIRST COUNT` draws one problem from each of so many seeds.
"""

import argparse
import warnings

import jax.numpy as jnp
import numpy as np
import truth

import pinn
from pinn import div, dn, grad, laplacian


class Placing:
    """A turn, a shift and a change of units, and a level and a size for the field."""

    def __init__(self, random, turns=True):
        self.size, self.origin = 10 ** random.uniform(-4, 3), complex(*random.uniform(-2, 2, 2))
        self.turn = np.exp(2j * np.pi * random.random() * turns * (random.random() < 0.7))
        self.height = 10 ** random.uniform(-6, 6)
        self.level = self.height * random.choice([0, 30])

    def point(self, z):
        there = (z * self.turn + self.origin) * self.size
        return there.real, there.imag

    def polygon(self, corners, edges=None):
        return pinn.Polygon([self.point(z) for z in corners], edges=edges)

    def disc(self, z, radius, name=None):
        x, y = self.point(z)
        return pinn.Ball(x=x, y=y, radius=radius * self.size, name=name)

    def back(self, x, y):
        return ((x + 1j * y) / self.size - self.origin) / self.turn

    def field(self, function):
        return lambda x, y: self.level + self.height * function(self.back(x, y))


SQUARE = [-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]


def harmonic(domain, exact, conditions=(), where=None, equation=lambda u: laplacian(u)):
    return pinn.Problem(domain, "u", equation, [pinn.Dirichlet(where, u=exact), *conditions]), exact


def corner(random):
    at, angle, is_mixed = Placing(random), random.uniform(0.6, 1.9) * np.pi, random.random() < 0.5
    power, half = np.pi / angle / (1 + is_mixed), np.exp(0.5j * angle)
    exact = at.field(lambda z: ((z / half) ** power * np.exp(0.5j * angle * power)).imag)
    corners = [0, *np.exp(1j * np.linspace(0, angle, 5)) * random.uniform(0.7, 1.3, 5)]
    domain = at.polygon(corners, ["held"] * 5 + ["free" if is_mixed else "held"])
    return harmonic(domain, exact, [pinn.Neumann("free", u=0.0)] * is_mixed, "held")


def electrode(random):
    """A straight side that is held up to a point, and insulated from there."""
    at = Placing(random, turns=False)
    left, right, top = random.uniform(0.2, 3, 3)
    (x0, y0), (x1, y1), edge = at.point(-left), at.point(right + 1j * top), at.point(0)[0]
    exact = at.field(lambda z: (np.sqrt(1j) * jnp.sqrt(z / 1j)).imag)

    def is_free(x, normal):
        return (x < edge) & (normal[1] < -0.5)

    box, free = pinn.Box(x=(x0, x1), y=(y0, y1)), pinn.Neumann(is_free, u=0.0)
    return harmonic(box, exact, [free], lambda x, normal: ~is_free(x, normal))


def pin(random):
    at, radius = Placing(random), 10 ** random.uniform(-5, -0.7)
    centre = complex(*random.uniform(-0.7, 0.7, 2))
    exact = at.field(lambda z: jnp.log(abs(z - centre)) + (radius / (z - centre)).real + z.imag)
    return harmonic(at.polygon(SQUARE) - at.disc(centre, radius), exact)


def spot(random):
    at, width = Placing(random), 10 ** random.uniform(-2, -0.5)
    centre = complex(*random.uniform(-0.7, 0.7, 2))
    exact = at.field(
        lambda z: jnp.exp(-((z - centre) * (z - centre).conj()).real / width**2) + z.real / 10
    )
    return harmonic(at.polygon(SQUARE), exact, equation=lambda u, x, y: laplacian(u - exact(x, y)))


def inclusion(random):
    at, radius, k = Placing(random), 10 ** random.uniform(-1.5, -0.2), 10 ** random.uniform(-4, 4)
    (x0, y0), contrast = at.point(0), (1 - k) / (1 + k)
    exact = at.field(lambda z: z.real * (1 + contrast * jnp.minimum(1, radius**2 / abs(z) ** 2)))

    def conduction(u, x, y):
        return div(
            jnp.where((x - x0) ** 2 + (y - y0) ** 2 < (radius * at.size) ** 2, k, 1) * grad(u)
        )

    return harmonic(at.polygon(np.add(SQUARE, 0.2 + 0.1j)), exact, equation=conduction)


def quadrants(random):
    """Kellogg's four squares, at whose common corner the field goes as a small power."""
    at, power = Placing(random, turns=False), random.uniform(0.15, 0.9)
    ratio, (x0, y0) = np.tan(power * np.pi / 4) ** -2, at.point(0)

    def shape(z):
        sign = jnp.sign(z.real)
        is_good, z = z.real * z.imag > 0, z * sign
        good = (z * np.exp(-0.25j * np.pi)) ** power
        poor = (z * np.exp(0.25j * np.pi)) ** power
        return sign * jnp.where(is_good, good.real, poor.imag / np.tan(power * np.pi / 4))

    def conduction(u, x, y):
        return div(jnp.where((x - x0) * (y - y0) > 0, ratio, 1.0) * grad(u))

    low, high = random.uniform(0.5, 2, (2, 2)) * at.size
    box = pinn.Box(x=(x0 - low[0], x0 + high[0]), y=(y0 - low[1], y0 + high[1]))
    return harmonic(box, at.field(shape), equation=conduction)


def layer(random):
    at, width = Placing(random, turns=False), 10 ** random.uniform(-3, -1)
    exact = at.field(lambda z: jnp.exp((z.real - 1) / width) + jnp.exp((-1 - z.imag) / width))

    def reaction(u):
        return (width * at.size) ** 2 * laplacian(u) - (u - at.level)

    return harmonic(at.polygon(SQUARE), exact, equation=reaction)


def wave(random):
    at, k = Placing(random), random.uniform(3, 25)
    exact = at.field(lambda z: jnp.exp(1j * k * z.real))

    def passes(u, x, y):
        return dn(u - exact(x, y)) - 1j * k / at.size * (u - exact(x, y))

    def helmholtz(u):
        return laplacian(u) + (k / at.size) ** 2 * (u - at.level)

    domain = at.polygon(SQUARE) - at.disc(0.3, random.uniform(0.1, 0.5))
    return pinn.Problem(
        domain, pinn.Field("u", complex=True), helmholtz, pinn.Boundary(passes)
    ), exact


def beam(random):
    """Timoshenko and Goodier's cantilever, with its tractions on all sides but one."""
    at, depth, nu = Placing(random), 10 ** random.uniform(-2, -0.5), random.uniform(0, 0.49)
    modulus = 10 ** random.uniform(0, 11)

    def exact(x, y):
        x, y = (z := at.back(x, y)).real, z.imag
        u = -y * ((6 - 3 * x) * x + (2 + nu) * (y**2 - depth**2 / 4))
        v = 3 * nu * y**2 * (1 - x) + (4 + 5 * nu) * depth**2 * x / 4 + (3 - x) * x**2
        turned = (u + 1j * v) * at.turn * at.height
        return jnp.stack([turned.real, turned.imag], axis=-1)

    def stress(u):
        strain = (grad(u) + grad(u).T) / 2
        return modulus * (strain + nu / (1 - nu) * jnp.trace(strain) * jnp.eye(2))

    corners = np.array([0, 1, 1, 0]) + 0.5j * depth * np.array([-1, -1, 1, 1])
    conditions = [
        pinn.Dirichlet("root", u=exact),
        pinn.Boundary("rest", lambda u, x, y, normal: stress(u - exact(x, y)) @ normal),
    ]
    domain, field = at.polygon(corners, ["rest"] * 3 + ["root"]), pinn.Field("u", shape=(2,))
    return pinn.Problem(domain, field, lambda u: div(stress(u)), conditions), exact


KINDS = [corner, electrode, pin, spot, inclusion, quadrants, layer, wave, beam]


def measure(seed):
    import jax

    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    tol = 10.0 ** -random.integers(2, 7)
    with jax.enable_x64(True):
        problem, exact = kind(random)
        solution = pinn.solve(problem, tol=tol, max_time=60, progress=False)
        x, y = problem.domain.interior().spread(50_000, 2)[0].T
        rows = truth.errors(solution, {"x": x, "y": y}, {"u": np.asarray(exact(x, y))})
    return kind.__name__, tol, solution, truth.over_spread(solution, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    options, found = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for seed in range(options.first, options.first + options.count):
        name, tol, solution, error = measure(seed)
        ratio, stats = solution.error_estimate / error, solution.stats
        found.append((solution.converged, error / tol, ratio if error > 1e-10 else np.nan))
        print(
            f"{seed:4} {name:10} tol {tol:.0e}  error/tol {error / tol:8.2g}  estimate/error "
            f"{ratio:6.2f}  {solution.status} ({stats['space']}), {stats['time']:.1f} s",
            flush=True,
        )
    converged, errors, ratios = map(np.array, zip(*found, strict=True))
    ratios = ratios[np.isfinite(ratios)]
    print(
        f"{converged.mean():.0%} converged, at worst with {errors[converged].max():.2f} tol. The "
        f"estimate is {ratios.min():.2f} to {ratios.max():.1f} times the error, and within a "
        f"factor of 2 in {np.mean(np.abs(np.log2(ratios)) < 1):.0%}."
    )
