"""Each form of the step, on the host and on a device, against NumPy and against the others."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import sagging, small_mlp, solve, true_error

import pinn
from pinn.core import least_squares
from pinn.training.optimizers import damping, tangent

AMPLE, TIGHT = tangent.Room(100, 10**6, 10**6, 8), tangent.Room(100, 0, 0, 8)
NARROW = tangent.Room(5, 10**6, 0, 8)
pytestmark = pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize(
    ("form", "room", "shape"),
    [("gram", AMPLE, (30, 7)), ("kernel", AMPLE, (6, 20)), ("sketch", NARROW, (30, 20))],
)
def test_a_step_solves_damped_least_squares(monkeypatch, xp, form, room, shape):
    monkeypatch.setattr(tangent, "room", lambda: room)
    random = np.random.default_rng(0)
    matrix, rows = random.normal(size=shape), random.normal(size=shape[0])
    pieces = [xp.asarray(piece) for piece in np.split(matrix, 2)]
    model = tangent.Tangent.of(pieces, *shape, random)
    landscape = damping.Landscape(
        lambda vector: xp.asarray(rows + matrix @ np.asarray(vector)).reshape(2, -1),
        lambda rows: least_squares.transposed_times(pieces, rows),
        True,
    )
    zeros = xp.zeros(shape[1])
    start = damping.Progress(zeros, landscape.residuals(zeros), 0.25, np.False_, 0)
    end = damping.damped_step(start, model, landscape, damping.python_loop)

    basis = np.eye(shape[1])
    if form == "sketch":
        basis = np.asarray(model.signs)[:, None] * np.eye(8)[np.arange(shape[1]) % 8]
    stacked = np.vstack([matrix @ basis, 0.5 * np.eye(basis.shape[1])])
    expected = basis @ np.linalg.lstsq(stacked, np.r_[-rows, np.zeros(basis.shape[1])])[0]
    assert model.form == form and np.allclose(end.vector, expected, rtol=0, atol=1e-12)


def test_the_form_is_the_cheapest_that_fits():
    side, entries = tangent.room().side, tangent.room().entries
    assert tangent.form_for(10**7, 1000) == "gram"
    assert tangent.form_for(1000, 100_000) == "kernel"
    assert tangent.form_for(entries // 100_000 + 1, 100_000) == "sketch"
    assert tangent.form_for(2 * side, side + 1) == "sketch"


def weights_after(steps, **options):
    solution = solve(sagging(), network=small_mlp(), tol=None, max_steps=steps, **options)
    return pinn.flatten(solution.network)[0]


@pytest.mark.parametrize("devices", [None, jax.devices()[:1]])
def test_a_jacobian_that_is_not_kept_gives_the_same_steps(monkeypatch, devices):
    kept = weights_after(4)
    monkeypatch.setattr(tangent, "room", lambda: TIGHT)
    assert np.allclose(weights_after(4, devices=devices), kept, rtol=0, atol=1e-9)


def test_a_sketch_solves(monkeypatch):
    monkeypatch.setattr(tangent, "room", lambda: NARROW._replace(sketch=17))
    solution = solve(sagging(), network=small_mlp(), tol=None, max_steps=60)
    assert true_error(solution) < 1e-4
