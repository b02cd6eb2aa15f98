"""The parts that make a step in a plane quick, each against the plain way to the same numbers."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinn
from pinn import Box, Dirichlet, Initial, Problem, Time, d, div, grad, laplacian
from pinn.core.banded import sparse_of
from pinn.core.precision import precision
from pinn.core.radau import radau
from pinn.local.limits import Exhausted
from pinn.local.mesh import RICHER
from pinn.stepping import kernels
from pinn.stepping.lines import Lines
from pinn.stepping.meshes import Mesher
from pinn.stepping.plan import evolution_of
from pinn.stepping.shifts import Pencil
from pinn.system.setup import set_up

PLATE = Box(x=(0, 2), y=(0, 1))


def carried():
    def heat(u, x, y, t):
        conductivity = (1 + u**2) * jnp.where(x + y < 1.3, 0.1, 0.3)
        return d(u, t) + 9 * u * d(u, x) - div(conductivity * grad(u)) + jnp.sin(t * y)

    return Problem(PLATE * Time(t=(0, 1)), ["u"], [heat], [Initial(u=0.0), Dirichlet(u=1.0)])


def flow():
    def momentum(u, v, p, t):
        w = jnp.array([u, v])
        return d(w, t) + grad(w) @ w + grad(p) - 0.01 * laplacian(w)

    conditions = [
        Initial(u=0.0, v=0.0),
        Dirichlet(["x_min", "y_min", "y_max"], u=lambda t: t, v=0.0),
        Dirichlet("x_max", p=0.0, v=0.0),
    ]
    equations = [lambda u, v: div([u, v]), momentum]
    return Problem(PLATE * Time(t=(0, 1)), ["p", "u", "v"], equations, conditions)


@pytest.fixture(scope="module", params=[carried, flow])
def lines(request):
    """On boxes of several sizes, with random weights."""
    with precision("float64"):
        plan = evolution_of(set_up(request.param(), None, "float64").structure, {})
        mesher = Mesher(plan, 4)
        tree = mesher.first
        for count in (6, 5):
            cuts = (tree.lower + tree.upper)[nodes := tree.leaves[-count:]] / 2
            tree = tree.divided(nodes, np.where(plan.materials.is_spanned, cuts, np.nan))
        mesh = mesher.mesh(tree)
        found = Lines(plan, mesh, mesh.rule, RICHER, lambda: None, True)
        shape = len(mesh.cells), found.width, 2, 4, len(plan.rates)
        yield found, 0.01 * np.random.default_rng(0).standard_normal(shape)


def test_kernels_and_shared_tables_give_the_rows_of_the_steady_assembly(lines, monkeypatch):
    (lines, weights), calls, forces = lines, [], kernels.forces
    monkeypatch.setattr(kernels, "forces", lambda *own: calls.append(own[1]) or forces(*own))
    monkeypatch.setattr("pinn.stepping.lines.KERNELS", 0)
    # There a derivative in time reads the value, and the time is that of the sites.
    weights = weights[:, :, [0, 0], :1]
    plain = lines.assembler(weights[:, :, 0, 0], np.zeros(0)).residual
    time = lines.rule.inside.points[:1, 0, lines.plan.time]
    found = lines.residual(time, weights).rows[:, :, 0]
    assert {len(batch.materials) for batch in calls} == {1, 2}
    np.testing.assert_allclose(found, plain, atol=1e-7 * np.abs(plain).max())


def test_both_linear_solvers_invert_the_whole_matrix_of_a_step(lines):
    (lines, weights), rule, size = lines, radau(4), 0.05
    matrices = lines.slopes(0.5, weights[:, :, :, :1])[0]
    sizes, count = np.array(matrices[0].richer), lines.live.sum()
    stiffness, mass = (sparse_of(own.blocks, sizes).tocsr() for own in matrices)
    known = np.random.default_rng(1).standard_normal((count, rule.stages))
    joints = -stiffness[count:, :count] @ known
    rows = stiffness[:count] @ np.vstack([known, joints])
    rows += mass[:count, :count] @ known @ rule.slopes.T / size

    pencil, (values, to_modes, from_modes) = (
        Pencil(lines.mesh, matrices, RICHER, lambda: None),
        rule.modes,
    )
    direct = (from_modes @ pencil.solve(1 / (size * values), to_modes @ rows.T)).real.T
    np.testing.assert_allclose(direct, known, atol=1e-5)
    iterated = pencil.iterated(rule, size, rows, np.full(rows.shape, 1e-8), lambda _: 1.0)
    np.testing.assert_allclose(iterated, known, atol=1e-5)


def test_boxes_are_refused_by_their_memory(lines):
    mesher = Mesher(lines[0].plan, 8)
    tree = mesher.first
    while len(tree.leaves) < 8000:
        cuts = (tree.lower + tree.upper)[tree.leaves] / 2
        tree = tree.divided(tree.leaves, np.where(mesher.plan.materials.is_spanned, cuts, np.nan))
    with pytest.raises(Exhausted, match="would need more than 4 GB"):
        mesher.mesh(tree)


def test_a_front_of_a_reaction_crosses_a_plate():
    def front(x, y, t):
        return 1 / (1 + jnp.exp((0.6 * x + 0.8 * y - 0.4 - 0.25 * t) / 0.1))

    def nagumo(u, t):
        return d(u, t) - 0.05 * laplacian(u) - 10 * u * (1 - u) * (u - 0.25)

    conditions = [Initial(u=lambda x, y: front(x, y, 0.0)), Dirichlet(u=front)]
    solution = pinn.solve(Problem(PLATE * Time(t=(0, 2)), ["u"], [nagumo], conditions), tol=1e-3)
    x, y, t = np.random.default_rng(0).uniform(0, [2, 1, 2], (4000, 3)).T
    exact = np.asarray(front(x, y, t))
    error = np.sqrt(np.mean((solution(x=x, y=y, t=t)["u"] - exact) ** 2)) / exact.std()
    assert solution.status == "converged"
    assert error < 1.3 * solution.error_estimate < 1.3e-3


def test_a_field_far_smaller_than_expected_is_noticed_early_and_starts_as_given():
    def shape(x, y):
        return jnp.sin(2 * jnp.pi * x) * jnp.sin(3 * jnp.pi * y)

    def heat(u, x, y, t):
        return d(u, t) - laplacian(u) - shape(x, y) * jnp.cos(2 * t)

    problem = Problem(PLATE * Time(t=(0, 9)), ["u"], [heat], [Initial(u=0.0), Dirichlet(u=0.0)])
    solution, rate = pinn.solve(problem, tol=1e-3), 13 * np.pi**2
    x, y, t = np.random.default_rng(0).uniform(0, [2, 1, 9], (20_000, 3)).T
    in_time = rate * (np.cos(2 * t) - np.exp(-rate * t)) + 2 * np.sin(2 * t)
    exact = np.asarray(shape(x, y)) * in_time / (rate**2 + 4)
    error = np.sqrt(np.mean((solution(x=x, y=y, t=t)["u"] - exact) ** 2)) / exact.std()
    assert solution.status == "converged"
    assert error < 1.3 * solution.error_estimate < 1.3e-3
    assert "smaller than expected" in str(solution.decisions)
    assert np.abs(solution(x=x, y=y, t=0 * t)["u"]).max() < 1e-9 * exact.std()
