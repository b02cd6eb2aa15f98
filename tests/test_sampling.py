"""Every sampler's weighted points integrate without bias, on the host and on the device."""

import jax
import numpy as np
import pytest

import pinn
from pinn.problem.lowering import lower
from pinn.system.sampling import Evidence, Plan, device_uniforms, host_uniforms
from problems import poisson

GROUPS = lower(poisson.problem).groups


def ridge(points):
    """Of integral one over the unit square, and thin along x."""
    return np.exp(-(((points[..., 0] - 0.3) / 0.004) ** 2)) / (0.004 * np.sqrt(np.pi))


def mean(points, function):
    return float((np.asarray(points.weights) ** 2 * function(np.asarray(points.points))).sum())


def plan_of(sampler):
    return Plan.of(GROUPS, sampler, 2000, 384, "float64")


@pytest.mark.parametrize("sampler", [pinn.Uniform(4001, 999), pinn.QuasiRandom(), pinn.Adaptive()])
@pytest.mark.parametrize("device", [False, True])
def test_points_are_unbiased_and_in_their_regions(sampler, device):
    if device:
        draw = jax.jit(lambda plan: plan.draw(device_uniforms(jax.random.key(0), "float64")))
        inside, edge = draw(plan_of(sampler)).batch
    else:
        inside, edge = (
            plan_of(sampler).draw(host_uniforms(np.random.default_rng(0), "float64")).batch
        )
    assert ((inside.points > 0) & (inside.points < 1)).all()
    assert np.isin(edge.points, (0, 1)).any(axis=-1).all()
    assert mean(inside, lambda p: p[..., 0] ** 2 * p[..., 1]) == pytest.approx(1 / 6, rel=0.05)
    assert mean(edge, lambda p: p[..., 0] ** 2) == pytest.approx(5 / 12, rel=0.05)


def test_adaptive_points_gather_on_a_ridge_and_still_integrate_it():
    plan, uniforms = plan_of(pinn.Adaptive()), host_uniforms(np.random.default_rng(0), "float64")
    for _ in range(4):
        sample = plan.draw(uniforms)
        masses = [ridge(points.points) * points.weights**2 for points in sample.batch]
        plan = plan.adapted(Evidence(sample.units, masses))
    inside = plan.draw(uniforms).batch[0]
    assert np.mean(np.abs(inside.points[..., 0] - 0.3) < 0.01) > 0.4
    assert mean(inside, ridge) == pytest.approx(1, rel=0.1)
    assert mean(inside, lambda p: p[..., 0]) == pytest.approx(0.5, rel=0.1)


def test_a_large_draw_on_the_device_repeats_no_number():
    numbers = np.asarray(device_uniforms(jax.random.key(0), "float64")(0, (10_000, 3)))
    assert numbers.shape == (10_000, 3) and len(np.unique(numbers)) == numbers.size
    assert np.abs(numbers.mean(axis=0) - 0.5).max() < 0.01
