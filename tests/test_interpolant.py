"""A table is the cubic spline through its values, smooth and tame everywhere."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import pinn
from pinn import Table, d
from pinn.core.precision import precision

XS = np.array([1, 1.3, 2, 2.4, 3.1, 4])


def derivatives(table, xs):
    def all_three(x):
        return jnp.stack([table(x), jax.grad(table)(x), jax.grad(jax.grad(table))(x)])

    return np.asarray(jax.jit(jax.vmap(all_three))(jnp.asarray(xs)))


@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-12), ("float32", 2e-5)])
@pytest.mark.parametrize("knots", [XS, np.linspace(1, 4, 100)], ids=["short", "long"])
def test_it_is_the_spline(knots, dtype, tolerance):
    xs, spline = np.r_[knots, np.linspace(1, 4, 37)], CubicSpline(knots, np.sin(knots))
    with precision(dtype):
        found = derivatives(Table(knots, np.sin(knots)), xs)
    assert found.dtype == dtype
    assert_allclose(found.T, [spline(xs, k) for k in range(3)], atol=tolerance)


def test_outside_it_joins_smoothly_and_stays_near_the_end_values():
    values = XS**3 - 0.95
    found = derivatives(Table(XS, values), [1, 4, 1 - 1e-12, 4 + 1e-12, 0.9, 5, -1e30, 1e30])
    assert_allclose(found[2:4], found[:2], atol=1e-6)
    assert_allclose(found[4:, 0], values[[0, -1, 0, -1]], rtol=0.5)
    assert (found[6:, 1:] == 0).all()


def test_points_are_sorted_and_repeats_merged():
    assert_allclose(Table([3, 0, 1, 3, 2], [[9], [0], [1], [9], [4]])(1.5), 2.25)


def test_a_grid_of_vectors():
    def cubic(x, y):
        return np.stack([x**3 * y - y**2, x + y**3], axis=-1)

    ys = np.array([2, 1, 0.5, 0, -1])
    table = Table((XS, ys), cubic(*np.meshgrid(XS, ys, indexing="ij")))
    x, y = np.array([1.1, 2.2, 3.9]), 0.7
    assert_allclose(jax.jit(table)(x, y), cubic(x, y))


def test_from_a_file(tmp_path):
    path = tmp_path / "k.csv"
    path.write_text("k;T (K)\n0,5;300\n1,5;400\n")
    assert_allclose(Table.read(path, "T", "k")(325), 0.75)
    path.write_text("k;T (K)\n0,5;300\n;350\n1,5;400\n")
    with pytest.raises(pinn.ProblemError, match="k.csv: line 3 lacks finite values"):
        Table.read(path, 1, 0)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Table([0, 1, 1], [0, 1, 2]), "point 1 is listed with different values"),
        (lambda: Table([0, 1, 2], [0, 1]), r"shape \(2,\), but the points need \(3,\)"),
        (lambda: Table([0, 1, 2], [0, np.nan, 1]), "row 1 of values is missing"),
        (lambda: Table([1], [1]), "two different points"),
        (lambda: Table(np.ones((4, 2)), np.ones(4)), "span a grid"),
        (lambda: Table(XS, XS)(), r"lambda x: table\(x\)"),
    ],
)
def test_a_bad_table_is_refused(make, message):
    with pytest.raises(pinn.ProblemError, match=message):
        make()


def test_a_spline_that_changes_sign_is_warned_of():
    with pytest.warns(pinn.ProblemWarning, match="below zero"):
        Table(range(6), [1, 1, 1, 100, 100, 100])


def test_conduction_with_a_tabulated_conductivity():
    """With k = exp(T), exp(T) is linear in x. The solution reaches both ends of the table."""
    knots = np.linspace(0, 1, 21)
    k, ends = Table(knots, np.exp(knots)), Table([0, 1], [0, 1])
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)),
        "T",
        lambda T, x: d(k(T) * d(T, x), x),
        pinn.Dirichlet(T=lambda x: ends(x)),
    )
    solution = pinn.solve(problem, tol=1e-5, progress=False)
    assert solution.converged
    assert_allclose(solution(x=knots)["T"], np.log1p((np.e - 1) * knots), atol=1e-5)
