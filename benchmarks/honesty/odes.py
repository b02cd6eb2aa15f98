"""Ordinary differential equations in time."""

import jax.numpy as jnp
import numpy as np

import pinn
from pinn import d

from .case import Case, highest, total
from .quadrature import Patch, fine_cuts
from .series import Series, trajectory
from .units import Burst, Scale, Span, between


def _case(span, fields, equations, start, rate, times):
    problem = pinn.Problem(pinn.Time(t=span.ends), list(fields), equations, pinn.Initial(**start))
    exact, patches = fields["u"], [Patch([times])]
    return Case(problem, fields, patches, total(rate, exact, times), highest(exact, patches))


def chain(random):
    """Bateman's: v decays to u, and u to w, at rates that differ by up to 1e4."""
    span, amount = Span(random, 1e-6, 1e9), between(random, 1e-9, 1e20)
    slow = between(random, 0.5, 8) / span.size
    a, b = random.permutation([slow, slow * between(random, 1.5, 1e4)])

    def v(t):
        return amount * jnp.exp(-a * (t - span.low))

    def u(t):
        return a / (b - a) * (v(t) - amount * jnp.exp(-b * (t - span.low)))

    def decay(u, v, w, t):
        return [d(v, t) + a * v, d(u, t) - a * v + b * u, d(w, t) - b * u]

    fields = {"u": u, "v": v, "w": lambda t: amount - u(t) - v(t)}
    start, times = {"u": 0.0, "v": amount, "w": 0.0}, fine_cuts(*span.ends, [span.low])
    return _case(span, fields, decay, start, lambda u: b * u, times)


def predators(random):
    """Lotka and Volterra's, over up to about four cycles."""
    span, (prey, hunters) = Span(random, 1, 1e8), 10 ** random.uniform(0, 6, 2)
    pace, skew, start = random.uniform(3, 25), between(random, 0.5, 2), random.uniform(0.3, 2.5, 2)

    def rates(s, y):
        return pace * skew * y[0] * (1 - y[1]), pace / skew * y[1] * (y[0] - 1)

    def populations(u, v, t):
        born, fed = rates(t, (u / prey, v / hunters))
        return [d(u, t) - prey * born / span.size, d(v, t) - hunters * fed / span.size]

    first, second = trajectory(rates, start)
    fields = {
        "u": lambda t: prey * first(span.back(t)),
        "v": lambda t: hunters * second(span.back(t)),
    }
    initial = {"u": prey * start[0], "v": hunters * start[1]}
    return _case(span, fields, populations, initial, lambda u: u, fine_cuts(*span.ends))


def oscillator(random):
    """A driven mass on a damped spring, which in half the cases hardens a little."""
    span, mass, reach = Span(random), between(random, 1e-6, 1e4), between(random, 1e-6, 1)
    own, damping = 2 * np.pi * between(random, 1, 15), between(random, 0.01, 1)
    drive, hardening = own * random.uniform(0.3, 2), random.uniform(0, 0.1) * random.integers(2)
    stiffness, start = mass * (own / span.size) ** 2, random.uniform(-1, 1)

    def rates(s, y):
        spring = y[0] + hardening * y[0] ** 3
        return own * y[1], own * (np.sin(drive * s) - 2 * damping * y[1] - spring)

    def motion(u, t):
        friction = 2 * damping * np.sqrt(stiffness * mass) * d(u, t)
        spring = stiffness * u * (1 + hardening * (u / reach) ** 2)
        force = stiffness * reach * jnp.sin(drive * span.back(t))
        return mass * d(u, t, t) + friction + spring - force

    path = trajectory(rates, [start, 0.0])[0]
    fields, initial = {"u": lambda t: reach * path(span.back(t))}, {"u": reach * start, "u_t": 0.0}
    return _case(span, fields, motion, initial, lambda u: u**2, fine_cuts(*span.ends))


def pulse(random):
    """A body that cools, and takes one short pulse of heat."""
    span, scale, capacity = Span(random), Scale(random), between(random, 1e-3, 1e6)
    burst, cooling, energy = Burst(random, span), random.uniform(0.5, 6), between(random, 0.1, 10)
    loss, start = capacity * cooling / span.size, random.uniform(0, 1)
    taken = Series.fit(lambda t: burst(t) * np.exp(cooling * span.back(t)), burst.cuts).integral()

    def exact(t):
        return scale((start + energy * taken(t)) * jnp.exp(-cooling * span.back(t)))

    def lost(u):
        return loss * (u - scale.level)

    def balance(u, t):
        return capacity * d(u, t) + lost(u) - capacity * scale.height * energy * burst(t)

    return _case(span, {"u": exact}, balance, {"u": scale(start)}, lost, burst.cuts)


KINDS = [chain, predators, oscillator, pulse]
