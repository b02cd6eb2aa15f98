"""Starts, scales and weights that the solver finds for itself."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from cases import XS, sagging, solve

import pinn
from pinn import d
from pinn.core.devices import Devices
from pinn.system.sampling import Adaptive
from pinn.system.setup import set_up
from pinn.training import balance, remodelling
from pinn.training.coach import Liberty
from pinn.training.loop import Training
from pinn.training.optimizers import stages_of
from pinn.training.run import Run
from pinn.training.spectrum import waves_in
from pinn.training.state import State, plan_for

LINE = pinn.Box(x=(0, 1))


def start_of(problem, seed=0):
    random, setup = np.random.default_rng(seed), set_up(problem, None, "float64")
    return State.of(setup, setup.model(random), plan_for(setup, Adaptive()), random), random


def girder(waves):
    def equation(u, x, waves):
        return d(u, x, x, x, x) - jnp.cos(waves * x)

    ends = [pinn.Dirichlet(u=0.0), pinn.Neumann(u=0.0)]
    return pinn.Problem(LINE, "u", equation, ends, {"waves": waves})


@pytest.mark.parametrize("seed", range(4))
def test_the_first_layer_is_tuned_to_the_load_and_not_to_the_random_weights(seed):
    state, random = start_of(girder(0.0), seed)
    assert remodelling.attuned(state, random) is state
    tuned = remodelling.attuned(*start_of(girder(60.0), seed))
    first = tuned.model.networks["u"].layers[0]
    assert abs(first.weight[0, 0]) == pytest.approx(30, rel=1e-3)  # per half of the length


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
    state, random = start_of(problem)
    deviation = np.std(np.cos(k * (XS - 0.5)) / np.cos(k / 2))
    assert state.setup.scales.scale[0] < deviation / 10
    assert 1 < remodelling.measured_scales(state.estimated(random)).scale[0] / deviation < 8


def test_a_field_that_is_lost_under_a_huge_scale_is_not_taken_for_a_constant():
    field = pinn.Field("u", scale=1e5)
    problem = pinn.Problem(LINE, field, lambda u, x: d(u, x, x) + 1, pinn.Dirichlet(u=0.0))
    state, random = start_of(problem)
    silent = State.of(state.setup, remodelling._silenced(state), state.plan, random)
    almost = silent.moved(silent.vector + 1e-9 * random.normal(size=silent.vector.size), random)
    assert almost.estimated(random).estimate.worst > 1  # the field is about zero, and wrong


def test_firmness_multiplies_the_conditions_alone_and_leaves_the_misfit_as_it_is():
    state, random = start_of(sagging())
    firmer = balance.firmed(state, random)
    before, after = (each.evaluator.objective.weights for each in (state, firmer))
    assert [float(b[0] / a[0]) for a, b in zip(before, after, strict=True)] == [1, balance.FIRMING]
    gaps = [abs(state.model(x)[0] - np.cosh(2 * x)) for x in (0.0, 1.0)]
    misfit = max(gaps) / state.setup.scales.scale[0]
    assert balance.value_misfit(state) == pytest.approx(misfit)
    assert balance.value_misfit(firmer) == pytest.approx(misfit)


def test_a_shapeless_state_with_a_tiny_error_is_not_the_best():
    state, random = start_of(sagging())
    estimate = state.estimated(random).estimate

    def judged(error, spread):
        figures = {"errors": {"u": error}, "spreads": {"u": spread}}
        return dataclasses.replace(state, estimate=dataclasses.replace(estimate, **figures))

    run = Run(stages_of(None, None), 0, 0, Devices(), None, random, None)
    training, collapsed, fair = Training(run, state, 1e-9, Liberty(False)), (2e-7, 1e-7), (1e-3, 1)
    training._keep(judged(*collapsed))
    training._keep(judged(*fair))
    assert training.result().estimate.worst == 1e-3
    training._keep(judged(*collapsed))
    assert training.result().estimate.worst == 1e-3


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
