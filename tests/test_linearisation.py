"""Each form of the step, on the host and on a device, against NumPy and against the others."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import sagging, small_mlp, solve, true_error

import pinn
from pinn.system import linearisation
from pinn.system.linearisation import Gram, Kernel, Room, Selection, Sketch, form_for, linearise
from pinn.training.optimizers import damping

AMPLE, TIGHT = Room(100, 10**6, 10**6, 8), Room(100, 0, 0, 8)
NARROW = Room(5, 10**6, 0, 8)
pytestmark = pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize(
    ("form", "room", "shape"),
    [(Gram, AMPLE, (30, 7)), (Kernel, AMPLE, (6, 20)), (Sketch, NARROW, (30, 20))],
)
def test_a_step_solves_damped_least_squares(monkeypatch, xp, form, room, shape):
    monkeypatch.setattr(linearisation, "room", lambda: room)
    random = np.random.default_rng(0)
    matrix, rows = random.normal(size=shape), random.normal(size=shape[0])
    pieces = [xp.asarray(piece) for piece in np.split(matrix, 2)]
    model = linearise(pieces, *shape, random)
    landscape = damping.Landscape(
        lambda vector: xp.asarray(rows + matrix @ np.asarray(vector)).reshape(2, -1),
        True,
    )
    zeros = xp.zeros(shape[1])
    start = damping.Iterate(zeros, landscape.residuals(zeros), 0.25)
    end = damping.damped_step(start, model, landscape, damping.python_loop)

    basis = np.eye(shape[1])
    if form is Sketch:
        basis = np.asarray(model.signs)[:, None] * np.eye(8)[np.arange(shape[1]) % 8]
    stacked = np.vstack([matrix @ basis, 0.5 * np.eye(basis.shape[1])])
    expected = basis @ np.linalg.lstsq(stacked, np.r_[-rows, np.zeros(basis.shape[1])])[0]
    assert type(model) is form and np.allclose(end.vector, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_the_adjoint_and_the_null_space_come_from_the_same_factor(seed):
    random = np.random.default_rng(seed)
    matrix, rows, gradient = (random.normal(size=size) for size in [(30, 8), 30, 8])
    matrix[:, 1], is_kept = matrix[:, 0], np.arange(8) != 5  # so that (1, −1, 0, …) is free
    gradient[1] = gradient[0]
    linear = Selection.of(np.split(matrix, 2), is_kept).damped(1e-9)
    step = linear.step(rows.reshape(2, -1))
    assert step[5] == 0
    assert np.allclose(step[is_kept], -np.linalg.pinv(matrix[:, is_kept]) @ rows, atol=1e-4)
    assert np.allclose(np.concatenate(linear.image(step)), matrix @ step)
    assert np.concatenate(linear.adjoint(gradient)) @ rows == pytest.approx(-gradient @ step, 1e-4)
    null = linear.null_vector(random)
    assert np.allclose(null / null[0], [1, -1, 0, 0, 0, 0, 0, 0], atol=1e-6)


def test_leverages_are_the_diagonal_of_the_hat_matrix():
    matrix = np.random.default_rng(0).normal(size=(30, 4))
    linear = linearise([matrix], 30, 4, None).damped(0.0)
    [found] = linear.leverages(np.eye(4), [matrix])
    assert np.allclose(found, np.diag(matrix @ np.linalg.pinv(matrix)))


def test_the_form_is_the_cheapest_that_fits():
    side, entries = linearisation.room().side, linearisation.room().entries
    assert form_for(10**7, 1000) is Gram
    assert form_for(1000, 100_000) is Kernel
    assert form_for(entries // 100_000 + 1, 100_000) is Sketch
    assert form_for(2 * side, side + 1) is Sketch


def weights_after(steps, **options):
    solution = solve(sagging(), network=small_mlp(), tol=None, max_steps=steps, **options)
    return pinn.flatten(solution.network)[0]


@pytest.mark.parametrize("devices", [None, jax.devices()[:1]])
def test_a_jacobian_that_is_not_kept_gives_the_same_steps(monkeypatch, devices):
    kept = weights_after(4)
    monkeypatch.setattr(linearisation, "room", lambda: TIGHT)
    assert np.allclose(weights_after(4, devices=devices), kept, rtol=0, atol=1e-9)


def test_a_sketch_solves(monkeypatch):
    monkeypatch.setattr(linearisation, "room", lambda: NARROW._replace(sketch=17))
    solution = solve(sagging(), network=small_mlp(), tol=None, max_steps=60)
    assert true_error(solution) < 1e-4
