"""Interval bounds hold, and the survey finds what points would miss."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import exp1, gammainc

import pinn
from pinn.analysis.features import is_opaque, survey
from pinn.notation.intervals import enclose
from pinn.problem.lowering import Scope

KNOTS = np.sort(np.r_[np.linspace(-2, 2, 40), 0.31234, 0.31235, 0.31236])
SPIKED = np.sin(KNOTS) + 3 * (KNOTS == 0.31235)
GRID = np.linspace(-2, 2, 9)
SURFACE = pinn.Table((GRID, GRID), np.random.default_rng(0).normal(size=(9, 9)))


def expression_of(fn):
    scope = Scope(pinn.Problem(pinn.Box(x=(0, 1), y=(0, 1)), "u", lambda u: u))
    return scope.expression(scope.add(lambda names: fn(names["x"], names["y"])))


def many(x, y):
    z = x + 1j * y
    waves = [jnp.sin(7 * x) * jnp.cos(5 * y), jnp.tan(x), jnp.cosh(x * y), jnp.arctan2(y, x)]
    powers = [x**2 - y**3, x**-1, y**-2, abs(x) ** y, x / y, jnp.hypot(x, y), jnp.log(abs(y))]
    jumps = [x % 0.3, jnp.floor(3 * y), jnp.where((x > y) | (y > 1), x, -y), jnp.sign(x - y)]
    tables = [jnp.interp(x, KNOTS, SPIKED), SURFACE(x, y)]
    loops = [
        jax.lax.scan(lambda total, c: (total * x - c, total), y, GRID)[0],
        jax.lax.cond(x > 0, jnp.sin, jnp.exp, y),
        jnp.array([x, -y]) @ jnp.array([y, x * x]),
        jax.nn.relu(x - y),
    ]
    parts = [part(own) for own in (jnp.exp(z * z), z**3 / (z - 3)) for part in (jnp.real, abs)]
    return jnp.stack(waves + powers + jumps + tables + loops + parts)


def test_bounds_hold_every_value_and_close_in_on_a_point():
    random, expression = np.random.default_rng(0), expression_of(many)
    lower = random.uniform(-2, 1, (400, 2))
    size = np.where(np.arange(400)[:, None] < 300, 10 ** random.uniform(-3, 0, (400, 2)), 1e-13)
    ((low, high),) = jax.jit(jax.vmap(lambda a, b: enclose(expression, a, b, {})))(
        lower, lower + size
    )
    points = lower + size * random.random((50, 400, 2))
    values = jax.jit(jax.vmap(jax.vmap(lambda p: many(*p))))(points)
    slack = 1e-9 * (1 + abs(values))
    assert (low - slack <= values).all() and (values <= high + slack).all()
    assert ((high - low)[300:] < 1e3 * slack[0, 300:]).all()


def features_of(fn):
    return survey(expression_of(fn), {}, np.zeros(2), np.ones(2))


@pytest.mark.parametrize(
    ("fn", "place", "width"),
    [
        (lambda x, y: jnp.tanh((x - 0.5) / 1e-5), (0.5, 0.9), 1e-5),
        (
            lambda x, y: jnp.tanh((y - 0.31) / 1e-7) - jnp.tanh((y - 0.310001) / 1e-7),
            (0, 0.31),
            1e-7,
        ),
        (lambda x, y: jnp.where(abs(x - 0.3712) < 1e-7, 0.01, 1), (0.3712, 0.2), 1e-7),
        (lambda x, y: 1.0 * (jnp.hypot(x - 0.37, y - 0.58) < 1e-6), (0.37, 0.58), 1e-6),
        (lambda x, y: 99 * x + jnp.exp(-((x - 0.5) ** 2 + y**2) / 1e-12), (0.5, 0), 1e-6),
        (lambda x, y: jnp.where(abs(x - 0.5) < 1e-6, 0.01, 1), (0.5, 0.2), 1e-6),
        (lambda x, y: 1.0 * (x**2 + y**2 < 1e-10), (0, 0), 1e-5),
        (lambda x, y: 1e-6 / ((x - 0.377) ** 2 + 1e-12), (0.377, 0), 1e-6),
        (lambda x, y: jnp.interp(x, KNOTS, SPIKED), (0.31235, 0), 1e-5),
    ],
)
def test_a_narrow_feature_is_found_at_its_place_and_size(fn, place, width):
    lower, upper, is_resolved = features_of(fn)
    gaps = np.maximum(lower - place, place - upper).max(axis=1)
    assert is_resolved.all() and (gaps < 30 * width).all()
    assert width / 30 < (upper - lower).min() < 20 * width


def test_smooth_functions_poles_and_large_shapes_have_no_features():
    def plain(x, y):
        return jnp.stack([jnp.sin(20 * x) * jnp.exp(x * y), 1 / x, x**2 + y**2 < 0.3, x > 0.4])

    def guarded(x, y):
        return jnp.stack([jnp.where(abs(y - 0.3) < 1e-9, 1, jnp.sin(y - 0.3) / (y - 0.3)), x > 0])

    assert not len(features_of(plain).lower) and not len(features_of(guarded).lower)


def test_a_thin_ring_is_too_much_to_resolve():
    found = features_of(lambda x, y: jnp.exp(-(((jnp.hypot(x, y) - 0.7) / 1e-5) ** 2)))
    assert not found.is_resolved.any()
    assert len(found.lower)
    assert (np.hypot(*found.lower.T) < 0.701).all() and (np.hypot(*found.upper.T) > 0.699).all()


def test_a_callback_cannot_be_bounded():
    def outside(x, y):
        return jax.pure_callback(np.sin, x, x, vmap_method="expand_dims")

    wrapped = jax.custom_jvp(outside)
    wrapped.defjvp(lambda given, changes: (outside(*given), changes[0]))
    assert is_opaque(expression_of(outside)) and is_opaque(expression_of(wrapped))
    assert not is_opaque(expression_of(many))
    assert not is_opaque(expression_of(lambda x, y: exp1(x + 1) + gammainc(2.0, y)))


def test_a_spot_on_a_tabulated_path_is_found():
    def spot(x, y):
        return jnp.exp(
            -(((x - jnp.interp(y, np.arange(3) / 2, np.array([0.2, 0.7, 0.4]))) / 1e-5) ** 2)
        )

    assert len(features_of(spot).lower) > 100
