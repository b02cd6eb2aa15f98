"""Heat and waves in space and time."""

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc

import pinn
from pinn import d, dn, laplacian

from .case import Case, flux, highest
from .quadrature import Patch, cuts, face
from .units import Scale, Span, aspect, between


def _case(problem, exact, axes, k, end):
    """The flux is that of `k` times the gradient, through an end of x, over all the time."""
    wall, patches = face(axes, 0, end, len(axes) - 1), [Patch(axes)]
    passed = flux(lambda u, du: -k * du, exact, "x_max" if end else "x_min", wall)
    return Case(problem, {"u": exact}, patches, passed, highest(exact, patches))


def rod(random):
    """Held at one end and heated at the other, throughout or for a moment. Solved by images."""
    span, time, scale = Span(random, 1e-4, 10), Span(random, 1e-3, 1e5), Scale(random)
    k, fourier = between(random, 0.1, 400), between(random, 0.1, 2)
    capacity = k * time.size / (fourier * span.size**2)
    is_brief, share = random.random() < 0.5, between(random, 1e-4, 0.3)
    on = time(random.uniform(0.05, 0.6)) if is_brief else time.low
    off = on + share * time.size if is_brief else time(2)
    images = np.arange(10)

    def response(x, elapsed):
        depth = 2 * jnp.sqrt(fourier * jnp.maximum(elapsed / time.size, 1e-40))
        z = jnp.stack([2 * images + span.back(x), 2 * images + 2 - span.back(x)]) / depth
        direct, mirrored = jnp.exp(-(z**2)) / np.sqrt(np.pi) - z * erfc(z)
        return jnp.where(elapsed > 0, depth * (direct - mirrored) @ (-1.0) ** images, 0.0)

    def exact(x, t):
        return scale(response(x, t - on) - response(x, t - off))

    def heated(u, t):
        supply = k * scale.height / span.size
        return k * dn(u) - (jnp.where((t > on) & (t < off), supply, 0.0) if is_brief else supply)

    def conduction(u, x, t):
        return capacity * d(u, t) - k * d(u, x, x)

    conditions = [
        pinn.Initial(u=scale.level),
        pinn.Boundary("x_min", heated),
        pinn.Dirichlet("x_max", u=scale.level),
    ]
    domain = pinn.Box(x=span.ends) * pinn.Time(t=time.ends)
    axes = [cuts(*span.ends, [span.low], 1e-4 * span.size), cuts(*time.ends, [on, off])]
    return _case(pinn.Problem(domain, "u", conduction, conditions), exact, axes, k, -1)


def plate(random):
    """Insulated on three sides and cooled on the fourth, with a warm start and a steady source."""
    span, time, scale = Span(random, 1e-3, 10), Span(random, 1e-3, 1e5), Scale(random)
    k, width = between(random, 0.1, 400), span.size / aspect(random)
    diffusivity = between(random, 0.02, 2) * span.size**2 / time.size
    root, start, ripple = random.uniform(0.3, 1.5), random.uniform(0, 1), random.uniform(0.2, 1)
    along, across = root / span.size, np.pi * random.integers(1, 4) / width
    slow, fast = diffusivity * along**2, diffusivity * (along**2 + across**2)
    warming = between(random, 0.5, 5) / time.size

    def shape(x, y, mean, wavy):
        return scale(jnp.cos(along * (x - span.low)) * (mean + wavy * jnp.cos(across * y)))

    def exact(x, y, t):
        t = t - time.low
        mean = start * jnp.exp(-slow * t) - warming / slow * jnp.expm1(-slow * t)
        return shape(x, y, mean, ripple * jnp.exp(-fast * t))

    def conduction(u, x, t):
        source = scale.height * warming * jnp.cos(along * (x - span.low))
        return d(u, t) - diffusivity * laplacian(u) - source

    conditions = [
        pinn.Initial(u=lambda x, y: shape(x, y, start, ripple)),
        pinn.Neumann(["x_min", "y_min", "y_max"], u=0.0),
        pinn.Boundary("x_max", lambda u: k * dn(u) + k * along * np.tan(root) * (u - scale.level)),
    ]
    domain = pinn.Box(x=span.ends, y=(0, width)) * pinn.Time(t=time.ends)
    times = cuts(*time.ends, [time.low], min(0.25 / fast, time.size), 9)
    axes = [cuts(*span.ends, panels=9), cuts(0, width, panels=11), times]
    return _case(pinn.Problem(domain, "u", conduction, conditions), exact, axes, k, -1)


def string(random):
    """Fixed at both ends, and started in three of its first six modes."""
    span, time, reach = Span(random, 0.01, 100), Span(random, 1e-4, 10), between(random, 1e-6, 0.01)
    tension, speed = between(random, 1, 1e5), random.uniform(0.5, 3) * span.size / time.size
    modes = random.choice(np.arange(1, 7), 3, replace=False)
    plucked, struck = reach * span.size * random.normal(size=(2, 3)) / modes
    pitches = np.pi * modes * speed / span.size

    def shape(x, amplitudes):
        return jnp.sin(np.pi * modes * span.back(x)) @ amplitudes

    def exact(x, t):
        phases = pitches * (t - time.low)
        return shape(x, plucked * jnp.cos(phases) + struck * jnp.sin(phases))

    def motion(u, x, t):
        return tension / speed**2 * d(u, t, t) - tension * d(u, x, x)

    start = pinn.Initial(u=lambda x: shape(x, plucked), u_t=lambda x: shape(x, struck * pitches))
    domain = pinn.Box(x=span.ends) * pinn.Time(t=time.ends)
    problem = pinn.Problem(domain, "u", motion, [start, pinn.Dirichlet(u=0.0)])
    return _case(problem, exact, [cuts(*span.ends), cuts(*time.ends, panels=59)], tension, 0)


KINDS = [rod, plate, string]
