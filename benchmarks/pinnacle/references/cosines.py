"""Poisson3d-CG, by Galerkin's method with products of cosines that run on through the cavities.

The Neumann conditions are natural, so the cavities enter only as the region of the integrals. A
product of two of the functions is a series of twice as many cosines. Its integral is thus exact
with weights on a grid of twice as many midpoints, which follow from the transform of a disc.
"""

from collections.abc import Callable

import inputs
import numpy as np
from numpy import cos, exp, ndarray, pi, sin
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import j1, roots_sh_legendre


def _cosines(count: int, x: ndarray) -> ndarray:
    """Orthonormal on (0, 1), as [point, function]."""
    return cos(pi * np.outer(x, np.arange(count))) * np.where(np.arange(count), 2**0.5, 1)


def _along_axes(array: ndarray, *matrices: ndarray) -> ndarray:
    for matrix in matrices:
        array = np.tensordot(array, matrix, (0, 1))
    return array


def weights(count: int, balls: list, low: float, high: float) -> ndarray:
    """At count³ midpoints, those that integrate count³ cosines over the solid between two z."""
    nodes, shares = roots_sh_legendre(2 * count)
    k = np.maximum(pi * np.hypot(*np.ogrid[:count, :count]), 1e-9)[..., None]
    integrals = np.zeros((count,) * 3)
    integrals[0, 0] = (high - low) * shares @ _cosines(count, low + (high - low) * nodes)
    nodes, shares = roots_sh_legendre(count)
    for x, y, z, radius in balls:
        bottom, top = np.clip([z - radius, z + radius], low, high)
        if top > bottom:
            heights = bottom + (top - bottom) * nodes
            radii = np.sqrt(radius**2 - (heights - z) ** 2)
            discs = 2 * pi * radii * j1(k * radii) / k * (top - bottom) * shares
            shifts = np.outer(*_cosines(count, np.array([x, y])))[..., None]
            integrals -= shifts * (discs @ _cosines(count, heights))
    return _along_axes(integrals, *[_cosines(count, (np.arange(count) + 0.5) / count) / count] * 3)


def screened(source: Callable, balls: list, count: int, points: ndarray) -> ndarray:
    """The u of −Δu + k²u = source, with k = 8 below z = 1/2 and 10 above."""
    k, middles = pi * np.arange(count), (np.arange(2 * count) + 0.5) / (2 * count)
    values, slopes = _cosines(count, middles), -(2**0.5) * k * sin(np.outer(middles, k))
    lower, upper = weights(2 * count, balls, 0, 0.5), weights(2 * count, balls, 0.5, 1)
    solid, screening, shape = lower + upper, 64 * lower + 100 * upper, (count,) * 3

    def form(series: ndarray, weight: ndarray, *tables: ndarray) -> ndarray:
        weighted = weight * _along_axes(series.reshape(shape), *tables)
        return _along_axes(weighted, *(table.T for table in tables)).ravel()

    def product(series: ndarray) -> ndarray:
        parts = ([slopes if i == axis else values for i in range(3)] for axis in range(3))
        bending = sum(form(series, solid, *tables) for tables in parts)
        return bending + form(series, screening, *[values] * 3)

    nodes, shares = roots_sh_legendre(2 * count)
    series = _along_axes(source(*np.ix_(*[nodes] * 3)), *[_cosines(count, nodes).T * shares] * 3)
    whole = (82 + sum(np.ix_(*[k**2] * 3))).ravel()  # nearly the matrix of a cube without cavities
    matrix, inverse = (
        LinearOperator((count**3,) * 2, f, dtype=float) for f in (product, lambda r: r / whole)
    )
    # What lies in the cavities is not determined, so the steps are counted, and grow with `count`.
    found = cg(matrix, form(series, solid, *[values] * 3), rtol=1e-9, maxiter=count, M=inverse)[0]
    in_x, in_y, in_z = (_cosines(count, axis) for axis in points)
    planes = zip(in_x.T, found.reshape(shape), strict=True)
    return sum(factor * ((in_y @ plane) * in_z).sum(axis=1) for factor, plane in planes)


def poisson3d_cg(count: int, x: ndarray, y: ndarray, z: ndarray) -> dict[str, ndarray]:
    def source(x: ndarray, y: ndarray, z: ndarray) -> ndarray:
        a, b, c, r2 = sin(pi * x), sin(10 * pi * y), sin(5 * pi * z), x**2 + y**2 + z**2
        return 20 * exp(a + b + c) * (r2 - 1) / (r2 + 1) + 100 * a * b * c

    return {"u": screened(source, inputs.BALLS, count, np.array([x, y, z]))}
