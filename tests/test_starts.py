"""Starts, scales and weights that the solver finds for itself."""

import jax.numpy as jnp
import numpy as np
import pytest
from cases import XS, sagging, solve

import pinn
from pinn import d
from pinn.spaces.spectrum import waves_in
from pinn.system.setup import set_up
from pinn.system.state import State, plan_for
from pinn.training.examination import value_misfit
from pinn.training.remodelling import REWEIGHING, with_conditions_weighed

pytestmark = pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")

LINE = pinn.Box(x=(0, 1))


def girder(waves):
    def equation(u, x, waves):
        return d(u, x, x, x, x) - jnp.cos(waves * x)

    ends = [pinn.Dirichlet(u=0.0), pinn.Neumann(u=0.0)]
    return pinn.Problem(LINE, "u", equation, ends, {"waves": waves})


@pytest.mark.parametrize("seed", range(4))
def test_the_first_layer_is_tuned_to_the_load_and_not_to_the_random_weights(seed):
    def fastest(waves):
        start = solve(girder(waves), tol=None, max_steps=0, seed=seed).network
        return np.abs(start.networks["u"].layers[0].weight).max()

    assert fastest(0.0) < 8
    assert fastest(60.0) == pytest.approx(30, rel=1e-3)  # per half of the length


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        (lambda u, x: jnp.exp(x) * d(u, x, x) - u + x, True),
        (lambda u, x: d(u, x, x) + 1e-3 * u * d(u, x), False),
        (lambda u, x: d(u, x, x) - jnp.sin(u), False),
    ],
)
def test_linearity_is_read_from_the_terms(equation, expected):
    problem = pinn.Problem(LINE, "u", equation, pinn.Dirichlet(u=lambda x: x))
    assert set_up(problem, None, "float64").structure.is_linear == expected


def test_the_size_of_a_linear_solution_is_found_before_training():
    k = np.pi - 0.01  # near resonance, so u is 200 times its boundary values
    ends = pinn.Dirichlet(u=1.0)
    problem = pinn.Problem(LINE, "u", lambda u, x: d(u, x, x) + k**2 * u, ends)
    solution = solve(problem, tol=1e-5)
    assert solution.decisions[1][:2] == (10, "rescale") and solution.converged
    exact = np.cos(k * (XS - 0.5)) / np.cos(k / 2)
    assert np.std(solution(x=XS)["u"] - exact) < 1e-5 * exact.std()


def test_a_field_that_is_lost_under_a_huge_scale_is_not_taken_for_a_constant():
    field = pinn.Field("u", scale=1e5)
    problem = pinn.Problem(LINE, field, lambda u, x: d(u, x, x) + 1, pinn.Dirichlet(u=0.0))
    vector, rebuild = pinn.flatten(pinn.loss(problem)[0])
    output = np.arange(vector.size) >= vector.size - 14  # the last layer
    almost = rebuild(
        np.where(output, 1e-9 * np.random.default_rng(0).normal(size=vector.size), vector)
    )
    assert pinn.Solution.from_model(problem, almost).error_estimate > 1  # about zero, and wrong


def test_the_weight_of_the_conditions_is_theirs_alone_and_leaves_the_misfit_as_it_is():
    random, setup = np.random.default_rng(0), set_up(sagging(), None, "float64")
    state = State.of(setup, setup.model(random), plan_for(setup, pinn.Adaptive()), random)
    heavier = with_conditions_weighed(state, 1, random)
    before, after = (each.evaluator.objective.weights for each in (state, heavier))
    assert [float(b[0] / a[0]) for a, b in zip(before, after, strict=True)] == [1, REWEIGHING]
    gaps = [abs(state.model(x)[0] - np.cosh(2 * x)) for x in (0.0, 1.0)]
    misfit = float(max(gaps) / state.setup.scales.scale[0])
    assert [value_misfit(state), value_misfit(heavier)] == pytest.approx([misfit, misfit])


def test_the_blasius_layer_is_found_past_its_local_minimum():
    problem = pinn.Problem(
        pinn.Box(s=(0, 10)),
        fields="f",
        equations=lambda f, s: d(f, s, s, s) + f * d(f, s, s) / 2,
        conditions=[pinn.Dirichlet("s_min", f=0.0), pinn.Neumann(f=lambda s: s / 10)],
    )
    solution = solve(problem)
    shear = solution.evaluate(lambda f, s: d(f, s, s), s=0.0)
    assert solution.converged and shear == pytest.approx(0.332057, abs=1e-3)  # Howarth, 1938


@pytest.mark.parametrize("seed", range(4))
def test_a_constant_on_one_face_is_no_wave(seed):
    random = np.random.default_rng(seed)
    along, is_right = random.uniform(-1, 1, 600), np.arange(600) < 300
    x = np.where(is_right[:, None], np.c_[np.ones(600), along], np.c_[along, np.ones(600)])
    waves = waves_in(x, np.ones(600), 1.0 * is_right[:, None], 3, random)
    assert all(np.linalg.norm(wave) < 10 for _, wave in waves)
