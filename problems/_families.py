"""Fresh members of the families of the operator problems, and the errors of a solution on them."""

import numpy as np

COUNT = 100


def smooth_functions(length, count=COUNT, dimension=1, seed=7):
    """Gaussian with a squared-exponential covariance, as sums of 200 random waves each."""
    random = np.random.default_rng(seed)

    def one():
        k, phases = random.normal(size=(dimension, 200)) / length, random.uniform(0, 7, 200)
        weights = random.normal(size=200) / 10
        return lambda *x: np.cos(np.stack(np.broadcast_arrays(*x), axis=-1) @ k + phases) @ weights

    return [one() for _ in range(count)]


def scores(solution, points, functions, exact):
    """The mean relative L2 error; the error as `tol` means it; and, over the functions, the least
    and the greatest ratio of the true error to that function's own estimate.
    """
    found, estimates = (
        ask(**points, **functions)["u"].reshape(len(exact), -1)
        for ask in (solution, solution.error)
    )
    exact = exact.reshape(found.shape)
    errors = np.linalg.norm(found - exact, axis=1)
    ratios = errors / np.linalg.norm(estimates, axis=1)
    return {
        "l2": np.mean(errors / np.linalg.norm(exact, axis=1)),
        "error": np.sqrt(np.mean((found - exact) ** 2)) / exact.std(),
        "ratios": (ratios.min(), ratios.max()),
    }


def diffused(basis, conductivity, source):
    """The finite-element solution of −∇·(k ∇u) = f, with u = 0 on the boundary. None is one."""
    from skfem import BilinearForm, LinearForm, condense, solve
    from skfem.helpers import dot, grad

    k, f = (own(*basis.global_coordinates().value) if own else 1 for own in (conductivity, source))
    matrix = BilinearForm(lambda u, v, _: k * dot(grad(u), grad(v))).assemble(basis)
    return solve(
        *condense(matrix, LinearForm(lambda v, _: f * v).assemble(basis), D=basis.get_dofs())
    )
