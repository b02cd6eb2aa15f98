"""Every optimiser trains, alone, in stages and in a loop of one's own."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
from cases import XS, compilations, sagging, small_mlp, solve, true_error

import pinn
from pinn import d
from pinn.training.optimizers import gradient

ADAM = optax.adam(optax.cosine_decay_schedule(3e-2, 2000))
FEW = pinn.Uniform(interior=64, boundary=2)
pytestmark = pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")


def adam(**options):
    return solve(sagging(), network=small_mlp(), optimizer=ADAM, sampler=FEW, **options)


def test_adam_trains_and_its_error_is_estimated():
    solution = adam(max_steps=2000, tol=1e-6)
    assert solution.stats["steps"] == 2000 and true_error(solution) < 1e-2
    assert 1 / 3 < solution.error_estimate / true_error(solution) < 3


def test_the_length_of_a_dispatch_changes_nothing(monkeypatch):
    whole = adam(max_steps=300, tol=None)
    monkeypatch.setattr(gradient, "SECONDS", 0.0)
    with compilations() as compiled:
        stepwise = adam(max_steps=300, tol=None)
    assert np.array_equal(whole(x=XS)["u"], stepwise(x=XS)["u"])
    assert not compiled


def test_stages_run_in_order_and_each_improves_on_the_last():
    stages = [
        pinn.Stage(ADAM, steps=250),
        pinn.Stage(pinn.LBFGS(), steps=250),
        pinn.Stage(pinn.GaussNewton(), steps=30, sampler=pinn.QuasiRandom(64, every=None)),
    ]
    solution = solve(sagging(), network=small_mlp(), optimizer=stages, sampler=FEW, tol=None)
    loss = dict(zip(solution.history["step"], solution.history["loss"], strict=True))
    assert loss[0] > 10 * loss[250] > 100 * loss[500] > 1000 * loss[530]


def test_a_nan_never_reaches_the_result():
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)),
        fields=["u", "v"],
        equations=[
            lambda u, v, x: d(v, x) - u,
            pinn.Equation(lambda u, x: d(u, x) - 2 * jnp.sqrt(u) / jnp.sqrt(9 - u), name="root"),
        ],
        conditions=[pinn.Dirichlet("x_min", u=1.0, v=0.0)],
    )
    network = pinn.nn.MLP(4, 1)
    with pytest.warns(pinn.ConvergenceWarning, match="NaN"):
        wild = solve(problem, network=network, optimizer=optax.sgd(1e9), sampler=FEW)
    assert wild.status == "diverged" and np.isfinite(wild(x=XS)["u"]).all()
    assert "root" in wild.message and "x = " in wild.message


def test_steps_that_overshoot_into_nan_are_shortened():
    options = {"network": small_mlp(), "sampler": FEW, "max_steps": 3000, "tol": None}
    solution = solve(sagging(), optimizer=optax.sgd(2.0), **options)
    assert solution.status == "finished" and true_error(solution) < 0.2


@pytest.mark.parametrize("sampler", [FEW, pinn.Adaptive(interior=64)])
def test_a_loop_of_ones_own(sampler):
    model, loss = pinn.loss(sagging(), small_mlp(), sampler)

    def step(carry, key):
        updates, state = ADAM.update(jax.grad(loss)(carry[0], key), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    keys = jax.random.split(jax.random.key(0), 2000)
    (trained, _), _ = jax.lax.scan(step, (model, ADAM.init(model)), keys)
    solution = pinn.Solution.from_model(sagging(), trained, tol=3e-2)
    assert solution.converged and 1 / 3 < solution.error_estimate / true_error(solution) < 3
    assert not pinn.Solution.from_model(sagging(), model).converged


def test_scipy_trains_through_the_flat_vector():
    model, loss = pinn.loss(sagging(), small_mlp(), FEW)
    vector, rebuild = pinn.flatten(model)
    function = jax.jit(jax.value_and_grad(lambda v: loss(rebuild(v), jax.random.key(0))))
    shift = 1e-6 * np.random.default_rng(0).normal(size=vector.shape)
    slope = (function(vector + shift)[0] - function(vector - shift)[0]) / 2
    assert np.isclose(function(vector)[1] @ shift, slope, rtol=1e-6, atol=0)
    result = scipy.optimize.minimize(function, vector, jac=True, method="BFGS", tol=1e-8)
    assert true_error(pinn.Solution.from_model(sagging(), rebuild(result.x), tol=None)) < 1e-4
