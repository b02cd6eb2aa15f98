"""Each of Optax's optimisers gives what its own documented loop gives, or is refused."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from cases import sagging, small_mlp, solve
from optax import contrib

import pinn
from pinn import d
from pinn.training.optimizers import stages_of

FEW = pinn.Uniform(interior=16, boundary=2)
ADAM, FREE = optax.adam(1e-2), contrib.schedule_free_adamw(1e-2)
LOOKAHEAD = optax.lookahead(ADAM, 7, 0.5)
SAM = contrib.sam(ADAM, optax.chain(contrib.normalize(), optax.sgd(0.05)), sync_period=3)
STEPS = 263  # two rounds, which end between the syncs of LOOKAHEAD and of SAM
pytestmark = pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")


def trained(optimizer, steps=STEPS, **options):
    options = {"network": small_mlp(), "sampler": FEW, "tol": None, "max_steps": steps, **options}
    network = solve(sagging(), optimizer=optimizer, **options).network
    return np.asarray(pinn.flatten(network)[0])


def spied(optimizer):
    """The optimiser, and a dict that holds its weights and its state after the latest step."""
    last = {}

    def update(slopes, state, params, **extras):
        updates, state = optimizer.update(slopes, state, params, **extras)
        jax.debug.callback(last.update, params=optax.apply_updates(params, updates), state=state)
        return updates, state

    return optax.GradientTransformationExtraArgs(optimizer.init, update), last


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def matrices(arrays):
    return [array.ndim == 2 for array in arrays]


def in_a_chain(params, state):
    return contrib.schedule_free_eval_params(state.inner_state[1], params)


def of_the_matrices(params, state):
    free = state.inner_states[True].inner_state
    z = [z if y.ndim == 2 else y for y, z in zip(params, free.z, strict=True)]
    return contrib.schedule_free_eval_params(free._replace(z=z), params)


ANSWERS = {
    "schedule-free": (FREE, lambda params, state: contrib.schedule_free_eval_params(state, params)),
    "chained": (optax.apply_if_finite(optax.chain(optax.clip(1.0), FREE), 3), in_a_chain),
    "partitioned": (optax.partition({True: FREE, False: ADAM}, matrices), of_the_matrices),
    "flattened": (
        optax.flatten(FREE),
        lambda params, state: [contrib.schedule_free_eval_params(state, flat(params))],
    ),
    "lookahead": (optax.chain(optax.clip(1.0), LOOKAHEAD), lambda params, state: params.slow),
    "sam": (SAM, lambda params, state: state.cache),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_the_answer_is_the_evaluation_weights(name):
    optimizer, answer = ANSWERS[name]
    spy, last = spied(optimizer)
    found = trained(spy)
    jax.effects_barrier()
    assert np.allclose(found, flat(answer(**last)), rtol=0, atol=1e-13)
    assert np.abs(found - flat(getattr(last["params"], "fast", last["params"]))).max() > 1e-4


@pytest.mark.parametrize("optimizer", [FREE, LOOKAHEAD, contrib.sophia(3e-3)])
def test_a_resumed_solve_ends_where_an_unbroken_one_does(optimizer, tmp_path):
    path = tmp_path / "checkpoint"
    trained(optimizer, 250, checkpoint=path)
    assert np.array_equal(trained(optimizer, checkpoint=path), trained(optimizer))


@pytest.mark.parametrize(
    "optimizer",
    [
        contrib.sophia(3e-3),
        optax.MultiSteps(contrib.momo_adam(3e-2), 2),
        contrib.sam(ADAM, optax.sgd(1e-3), opaque_mode=True),
    ],
)
def test_optimisers_that_ask_for_more_than_the_gradient_train(optimizer):
    options = {"network": small_mlp(), "sampler": FEW, "tol": None, "max_steps": 1000}
    loss = solve(sagging(), optimizer=optimizer, **options).history["loss"]
    assert loss[-1] < loss[0] / 10


def test_schedule_free_steps_that_overshoot_into_nan_are_shortened():
    options = {"network": small_mlp(), "sampler": FEW, "tol": None, "max_steps": 2000}
    solution = solve(sagging(), optimizer=contrib.schedule_free_sgd(8.0), **options)
    loss = solution.history["loss"]
    assert solution.status == "finished" and loss[-1] < loss[0] / 10


@pytest.mark.parametrize(
    ("optimizer", "advice"),
    [
        (contrib.dpsgd(1e-2, 1.0, 0.1, key=0), "each example.*noisy_sgd"),
        (optax.chain(optax.scale_by_adam(), LOOKAHEAD), "Put it outermost"),
        (optax.lookahead(contrib.sophia(1e-3), 5, 0.5), "obj_fn.*only the gradient"),
        (contrib.sam(optax.polyak_sgd(), ADAM), "'value'.*only the gradient"),
    ],
)
def test_a_later_stage_that_cannot_work_is_refused_before_the_first_trains(optimizer, advice):
    with pytest.raises(pinn.ProblemError, match=advice):
        trained([pinn.Stage(ADAM, 1), optimizer], callbacks=[lambda _: pytest.fail("it trained")])


@pytest.mark.parametrize(
    ("optimizer", "advice"),
    [
        (optax.masked(ADAM, {"layers": True}), "list of arrays"),
        (optax.sm3(1e-2), "Unknown.*adagrad"),
        (optax.scale_by_distance_over_gradients(), "Unknown.*contrib.dog"),
    ],
)
def test_an_optimiser_that_does_not_fit_the_model_is_refused(optimizer, advice):
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)),
        fields=["u"],
        equations=[lambda u, x, k: d(u, x) - k],
        conditions=[pinn.Dirichlet(u=lambda x: x)],
        parameters={"k": pinn.Unknown(2.0)},
    )
    with pytest.raises(pinn.ProblemError, match=advice):
        solve(problem, network=small_mlp(), optimizer=optimizer, sampler=FEW, tol=None, max_steps=1)


def exported():
    """Every optimiser that needs no more than a learning rate."""
    for module in (optax, contrib):
        for name, make in inspect.getmembers(module, inspect.isfunction):
            taken = inspect.signature(make).parameters
            needed = {key for key, each in taken.items() if each.default is each.empty}
            if {"learning_rate", "max_learning_rate"} & set(taken) and needed <= {"learning_rate"}:
                given = dict.fromkeys(needed, 1e-2) | ({"key": 0} if "key" in taken else {})
                yield pytest.param(make, given, id=name)


@pytest.mark.filterwarnings("ignore:.*is deprecated")
@pytest.mark.parametrize(("make", "given"), list(exported()))
def test_every_exported_optimiser_can_step_in_a_loop(make, given):
    """Traced only, since compiling them all would take minutes."""
    transformation = stages_of(make(**given), None)[0].optimizer.transformation

    def loss(arrays):
        return sum((array**2).sum() for array in arrays)

    def step(_, carry):
        arrays, state = carry
        extras = {"value": loss(arrays), "grad": arrays, "value_fn": loss}
        updates, state = transformation.update(arrays, state, arrays, **extras)
        return optax.apply_updates(arrays, updates), state

    arrays = [jnp.ones((4, 3)), jnp.ones(4)]
    jax.eval_shape(lambda a: jax.lax.fori_loop(0, 2, step, (a, transformation.init(a))), arrays)
