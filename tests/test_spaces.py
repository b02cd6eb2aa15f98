"""A space is one class, and its changes keep the fields."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import XS, Polynomials, sagging, solve, true_error

import pinn
from pinn import d
from pinn.spaces import changes
from pinn.system.setup import set_up
from pinn.system.state import State, plan_for


def test_a_new_kind_of_space_is_refined_until_it_meets_the_tolerance():
    solution = solve(sagging(8.0), network=Polynomials(), tol=1e-8)
    assert [row.action for row in solution.decisions].count("enrich") == 2
    assert solution.converged and solution.stats["weights"] == 24
    assert true_error(solution, np.cosh(8 * XS)) < 1e-8


def test_a_space_may_not_change_the_structure_of_its_network():
    class Unruly(Polynomials):
        def enriched(self, network, residuals, random):
            return pinn.nn.MLP()(1, 1, jax.random.key(0))

    with pytest.raises(TypeError, match="not its structure"):
        solve(sagging(8.0), network=Unruly(), tol=1e-8)


def heat(size, start, end, level):
    domain = pinn.Box(x=[(0, 1)] * size) * pinn.Time(t=(start, end))
    conditions = [pinn.Initial(u=level), pinn.Dirichlet(u=0.0)]
    return pinn.Problem(domain, "u", lambda u, t: d(u, t) - pinn.laplacian(u), conditions)


def values(model, points):
    return jax.jit(jax.vmap(model))(jnp.asarray(points))


@pytest.mark.parametrize("size", [1, 9])  # with so many inputs the network has trends
def test_a_network_moves_to_another_window_and_other_scales_unchanged(size):
    random = np.random.default_rng(size)
    vector, rebuild = pinn.flatten(set_up(heat(size, 0, 2, 3.0), None, "float64").model(random))
    old = rebuild(vector + 0.1 * random.normal(size=vector.size))
    later = set_up(heat(size, 2, 3, 50.0), None, "float64")
    later = dataclasses.replace(later, scales=dataclasses.replace(later.scales, offset=np.ones(1)))
    new, points = later.adopted(old), random.random((9, size + 1)) + ([0] * size + [2])
    assert new.branches[0].inputs.offset[-1] == 2.5 and new.branches[0].outputs[0].offset == 1
    assert np.allclose(values(new, points), values(old, points), rtol=1e-10, atol=0)


def test_enriching_keeps_the_fields():
    random, setup = np.random.default_rng(0), set_up(sagging(), None, "float64")
    state = State.of(setup, setup.model(random), plan_for(setup, pinn.Adaptive()), random)
    richer = changes.enriched(state.model, setup.spaces, state.residuals, random)
    assert pinn.flatten(richer)[0].size > 1.5 * state.vector.size
    assert np.allclose(values(richer, XS), values(state.model, XS), rtol=1e-12, atol=0)
