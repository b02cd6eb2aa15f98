"""The self-scaled Broyden method."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import sagging, small_mlp, solve, true_error

import pinn
from pinn.training.optimizers import SSBroyden, broyden


@pytest.mark.parametrize("seed", range(20))
def test_an_update_is_in_the_scaled_broyden_family_and_stays_definite(seed):
    random = np.random.default_rng(seed)
    old, true = (root @ root.T + 0.1 * np.eye(6) for root in random.normal(size=(2, 6, 6)))
    s = random.normal(size=6)
    y, bs = true @ s * 10 ** random.uniform(-2, 2), old @ s
    new = np.asarray(jax.jit(broyden.updated)(np.linalg.inv(old), s, y, s @ bs))
    assert np.allclose(new @ y, s) and np.linalg.eigvalsh(new).min() > 0
    # The family in its direct form: B' = τ (B - Bs sB / sBs + θ w wᵀ) + y yᵀ / ys.
    w = y / (y @ s) - bs / (s @ bs)
    terms = np.stack([old - np.outer(bs, bs) / (s @ bs), np.outer(w, w)], -1).reshape(-1, 2)
    rest = (np.linalg.inv(new) - np.outer(y, y) / (y @ s)).ravel()
    factors = np.linalg.lstsq(terms, rest)[0]
    assert np.allclose(terms @ factors, rest, atol=1e-7 * abs(rest).max())
    assert factors[0] > 0


def test_a_step_without_curvature_leaves_the_matrix():
    s, update = jnp.ones(6), jax.jit(broyden.updated)
    for step, change, sbs in [(s, -s, 6.0), (0 * s, 0 * s, 0.0), (s, s, 0.0), (s, s * np.nan, 6.0)]:
        assert np.array_equal(update(jnp.eye(6), step, change, sbs), np.eye(6))


def test_it_solves_although_points_are_redrawn_too_often_to_learn_the_matrix_anew():
    options = {"network": small_mlp(), "sampler": pinn.Uniform(64, 2, every=10), "tol": None}
    assert true_error(solve(sagging(), optimizer=SSBroyden(), max_steps=500, **options)) < 1e-5


def test_too_many_weights_are_refused():
    with pytest.raises(pinn.ProblemError, match="SSBroyden.*limit of 10,000"):
        broyden.self_scaled_broyden().init([np.zeros(10_001)])
