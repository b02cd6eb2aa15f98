"""The errors of values and integrals, and peaks, against closed forms."""

import dataclasses
import pathlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import XS, sagging, solve
from numpy.testing import assert_allclose
from test_solution import exact

import pinn
from pinn import Ball, Box, Dirichlet, Problem, ProblemError, Time, d, dn, grad, laplacian
from pinn.core.trainable import pack
from pinn.estimate import ErrorMap
from problems import kirsch

PI, HERE = np.pi, pathlib.Path(__file__).parent


def erring(solution, share, free=None):
    """A closed form has one weight, its gain. Its estimate is that this is off by a share."""
    direction = np.full((1, pack(solution.network)[0].size), share)
    moves = ErrorMap(solution.problem.domain, free or {}, solution.network, direction)
    return dataclasses.replace(solution, _error_map=moves)


@pytest.fixture(scope="module")
def wave():
    return erring(
        exact(Box(x=(0, 2)) * Time(t=(0, 1)), "u", lambda x, t: jnp.sin(PI * x) + t), 1e-3
    )


@pytest.fixture(scope="module")
def corner():
    """Held on half of a side and insulated on the rest, with u = Im √z."""

    def root(x, y):
        return jnp.sqrt((jnp.hypot(x, y) - x) / 2)

    def is_free(x, normal):
        return (x < 0) & (normal[1] < -0.5)

    held = Dirichlet(lambda x, normal: ~is_free(x, normal), u=root)
    conditions = [held, pinn.Neumann(is_free, u=0.0)]
    problem = Problem(Box(x=(-1, 1), y=(0, 1)), "u", lambda u: laplacian(u), conditions)
    return pinn.solve(problem, tol=1e-4, progress=False)


def test_errors_have_the_structure_of_the_values(wave):
    assert_allclose(wave.error(x=[[0.5], [1.5]], t=[0, 0.5])["u"], [[1e-3, 15e-4], [1e-3, 5e-4]])
    found = wave.error.evaluate(lambda u, x: {"a": [d(u, x), x], "b": 1j * u}, x=1.0, t=1)
    assert_allclose(found["a"], [PI * 1e-3, 0], atol=1e-12)
    assert_allclose(found["b"], np.array(1e-3), strict=True)


def test_signs_cancel_in_an_integral_and_its_edges_move(wave):
    assert_allclose(wave.error.integrate(lambda u: u, t=[0, 1]), [0, 2e-3], atol=1e-12)
    longer = 2 / PI * (np.arccos(0.5 / 1.001) - np.arccos(0.5))
    assert_allclose(wave.error.integrate(lambda u: u > 0.5, t=0), longer, rtol=1e-6)


@pytest.mark.parametrize(("part", "t"), [("a constant", 0.5), ("a function of time", 0.1)])
def test_a_free_level_is_no_error(wave, part, t):
    free = erring(wave, 1e-3, {0: part.replace("a ", "an added ")})
    assert_allclose(free.error(x=[0.5, 1], t=t)["u"], [1e-3, 0], atol=2e-5)


def test_without_an_estimate_there_is_no_bar(wave):
    bare = dataclasses.replace(wave, _error_map=None)
    with pytest.raises(ProblemError, match="no estimate"):
        bare.error(x=1, t=0)
    assert np.isnan(bare.maximum(lambda u: u).error)
    loose = dataclasses.replace(wave, undetermined={"u": "a change that no term notices"})
    assert list(loose.error.evaluate(lambda u, x: {0: u, 1: x}, x=0, t=0).values()) == [np.inf, 0]


def test_the_bars_of_a_deep_network_are_its_errors(tmp_path):
    solve(sagging(), tol=1e-4).save(tmp_path / "rope.pinn")
    solution = pinn.load(tmp_path / "rope.pinn")
    error = abs(solution.evaluate(lambda u, x: d(u, x), x=XS) - 2 * np.sinh(2 * XS))
    bars = solution.error.evaluate(lambda u, x: d(u, x), x=XS)
    assert np.mean(error < 2 * bars) > 0.95 and np.median(bars / error) < 2


def test_windows_and_noise_give_the_bars_of_their_maps():
    for name in ("windows", "inferred"):
        solution = pinn.load(HERE / "format1" / f"{name}.pinn")
        domain = solution.problem.domain
        points = np.linspace(domain.lower, domain.upper, 36)
        maps = filter(None, (solution._error_map, solution._band_map))
        expected = np.sqrt(sum(own(points) ** 2 for own in maps))
        found = solution.error(**dict(zip(solution.problem.inputs, points.T, strict=True)))
        assert_allclose(np.column_stack(list(found.values())), expected, rtol=1e-5)


class Line(eqx.Module):
    slope: jax.Array

    def __call__(self, t):
        return self.slope * t


def test_a_law_and_an_unknown_have_the_bars_of_a_regression():
    """y = c + slope t² / 2, fitted to noisy values."""
    times = np.linspace(0, 1, 30)
    values = 1 + 3 * times**2 + 0.01 * np.random.default_rng(0).normal(size=30)
    problem = Problem(
        Time(t=(0, 1)),
        "y",
        lambda y, t, k: d(y, t) - k(t),
        [pinn.Initial(y=lambda c: c), pinn.Data(t=times, y=values, noise=0.01)],
        {"k": pinn.Unknown(Line(jnp.ones(()))), "c": pinn.Unknown(2.0)},
    )
    design = np.column_stack([np.ones(30), times**2 / 2])
    bars = 0.01 * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    found = solve(problem).error.evaluate(lambda c, k: [c, k(300.0)])
    assert found == pytest.approx(bars * [1, 300], rel=0.3)  # 64 refits give 9%


def test_the_stress_at_a_round_hole_is_finite():
    peak = pinn.solve(kirsch.problem, tol=1e-2, progress=False).maximum(
        lambda u, v: kirsch.stress(u, v)[0, 0] / kirsch.TENSION
    )
    assert abs(peak.value - 3) < 2 * peak.error < 1


def test_local_networks_bound_a_flux_and_a_point_value(corner):
    x, y = np.random.default_rng(0).uniform([-1, 0], 1, (500, 2)).T
    error = abs(corner(x=x, y=y)["u"] - np.sqrt(x + 1j * y).imag)
    bars = corner.error(x=x, y=y)["u"]
    assert np.mean(error < 2 * bars) > 0.95 and np.median(bars / error) < 2
    error = abs(corner.integrate(lambda u: dn(u), "y_min") + 1)  # across the singular point
    assert 0.5 < corner.error.integrate(lambda u: dn(u), "y_min") / error < 5


def test_a_slope_is_unbounded_where_a_condition_changes_and_the_field_is_not(corner):
    steepest = corner.maximum(lambda u: -dn(u), "y_min")
    assert steepest.unbounded and steepest.error == np.inf and "unbounded" in repr(steepest)
    assert abs(steepest.at["x"]) < 1e-4
    top = corner.maximum(lambda u: u)
    assert abs(top.value - np.sqrt(-1 + 1j).imag) < 2 * top.error < 1e-3
    assert top.at == pytest.approx({"x": -1, "y": 1})
    assert not corner.minimum(lambda u: u).unbounded


def test_peaks_at_given_times(wave):
    peak = wave.minimum(lambda u: u, t=[0, 0.5])
    assert_allclose([peak.value, peak.error], [[-1, -0.5], [1e-3, 5e-4]])
    assert_allclose(wave(**peak.at)["u"], peak.value)
    assert repr(wave.maximum(lambda u: u)) == "Peak: 2 ± 0.002 at x = 0.5, t = 1"
    with pytest.raises(ProblemError, match="maximum: .* one real number"):
        wave.maximum(lambda u: [u, u])


def test_narrow_peaks_and_those_on_walls_and_corners():
    shape = Box(x=(0, 2), y=(0, 1)) - Ball(x=2, y=1, radius=0.5, name="notch")
    solution = exact(shape, "u", lambda x, y: x + 2 * y)
    corner = solution.maximum(lambda u: u)
    assert (corner.value, corner.at["x"]) == pytest.approx((3.5, 1.5))
    assert solution.minimum(lambda u: u, "notch").value == pytest.approx(4 - 5**0.5 / 2)
    spike = solution.maximum(
        lambda u, x, y: u + 9 * jnp.exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) / 1e-10)
    )
    assert spike.value == pytest.approx(10.5)


def test_a_deep_networks_slope_is_unbounded_at_a_re_entrant_corner():
    shape = Box(x=(-1, 1), y=(-1, 1)) - Box(x=(0, 1), y=(-1, 0))
    solution = exact(shape, "u", lambda x, y: jnp.tanh(9 * (y - x)) / (1 + x**2 + y**2))
    assert solution.maximum(lambda u: jnp.linalg.norm(grad(u))).unbounded
