"""Fits to noisy data by a network that is too small to hold the equations."""

import dataclasses
import math

import numpy as np
import pytest

import pinn
from pinn import d
from pinn.core.precision import precision
from pinn.system.setup import set_up
from pinn.training import actions
from pinn.training.history import Action, Decision
from pinn.training.loop import begin
from pinn.training.optimizers import stages_of
from pinn.training.progress import Task


def wave(x, t):
    return np.tanh(3 * np.sin(5 * (x - t))) * np.exp(-t)


RANDOM = np.random.default_rng(0)
(X, T), (OTHER_X, OTHER_T) = RANDOM.random((2, 400)), RANDOM.random((2, 1000))
PROBLEM = pinn.Problem(
    pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1)),
    "u",
    lambda u, x, t, k: d(u, t) + d(u, x) + k * u,
    pinn.Data(x=X, t=T, u=wave(X, T) + 0.01 * RANDOM.normal(size=400)),
    {"k": pinn.Unknown(2.0)},
)


def fit(width):
    network = pinn.nn.MLP(width=width, depth=2)
    with pytest.warns(pinn.ConvergenceWarning):
        return pinn.solve(PROBLEM, network=network, tol=1e-3, max_steps=60, seed=1, progress=False)


def test_the_data_keep_their_weight():
    assert Action.LIGHTEN_DATA not in [each.action for each in fit(3).decisions]


def test_the_bars_hold_what_the_network_lacks():
    solution = fit(4)
    errors = abs(solution(x=OTHER_X, t=OTHER_T)["u"] - wave(OTHER_X, OTHER_T))
    bars = solution.error(x=OTHER_X, t=OTHER_T)["u"]
    assert np.mean(errors < 2 * bars) > 0.85 and np.median(bars / errors) < 3


@precision("float64")
def test_a_restart_forgets_what_the_lost_fit_made_of_the_guesses_and_the_data():
    setup, random = set_up(PROBLEM, None, "float64"), np.random.default_rng(0)
    lost = dataclasses.replace(
        setup,
        scales=dataclasses.replace(setup.scales, parameters={"k": np.array(1e-20)}),
        data_fit=dataclasses.replace(setup.data_fit, level=1 / 16),
    )
    task = Task(setup, stages_of(None, None), random)
    progress = begin(task, task.state(0, lost, lost.model(random)), None, 1e-3, math.inf)
    state = actions.apply(task, progress, Decision(Action.RESTART, amount=1)).state
    assert state.model.parameters["k"] == 2 and state.setup.data_fit.level == 1
