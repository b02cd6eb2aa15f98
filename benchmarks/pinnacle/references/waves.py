"""Wave2d-CG, by a spectral element on each pixel and a Chebyshev series for cos(t√A).

The start does not balance the fluxes between the phases, so it sends out kinks, and every pixel
must carry short waves. An outer pixel is a half: it is taken whole, and kept even about the wall.
Arrays are [pixel in x, node in x, node in y, pixel in y], with shared nodes repeated.
"""

import numpy as np
from numpy import cos, exp, ndarray, pi, sin
from numpy.polynomial import Legendre
from scipy import fft
from scipy.interpolate import BarycentricInterpolator


def _element(degree: int) -> tuple[BarycentricInterpolator, ndarray, float]:
    """On (−1, 1): Lobatto's shapes, −d²/dx² over the assembled mass, and its largest eigenvalue."""
    legendre = Legendre.basis(degree)
    nodes = np.r_[-1, legendre.deriv().roots(), 1]
    shapes, weights = BarycentricInterpolator(nodes, np.eye(degree + 1)), legendre(nodes) ** -2
    slopes = shapes.derivative(nodes)
    matrix = slopes.T * weights @ slopes / weights[:, None]
    largest = np.linalg.eigvals(matrix).real.max()
    matrix[[0, -1]] /= 2
    return shapes, matrix, largest


def _joined(parts: ndarray) -> None:
    """Sums what neighbours give to a node, and mirrors the outer pixels."""
    half = parts.shape[1] // 2
    for view in (parts, parts.transpose(3, 2, 1, 0)):
        view[1:, 0] += view[:-1, -1]
        view[:-1, -1] = view[1:, 0]
        view[0, :half], view[-1, -half:] = view[0, ::-1][:half], view[-1, ::-1][-half:]


def wave2d_cg(
    image: ndarray, degree: int, x: ndarray, y: ndarray, t: ndarray
) -> dict[str, ndarray]:
    """With c = 12 on the true pixels of any square image."""
    count, (shapes, matrix, largest) = len(image), _element(degree)
    highest = (count - 1) * np.sqrt(24.05 * largest)  # just above every frequency
    # Single precision halves the time. Rounded so, the matrix still takes constants to zero.
    matrix = np.round(2**22 * matrix * (2 * (count - 1) / highest) ** 2) / 2**22
    matrix -= np.diag(matrix.sum(axis=1))
    shares = np.diag(np.r_[0.5, np.ones(degree - 1), 0.5])  # of a node's mass, in this pixel
    matrix = (np.kron(matrix, shares) + np.kron(shares, matrix)).astype(np.float32)
    moduli = np.where(image.T, 12, 1).astype(np.float32, order="C")[:, None]

    line = (2 * np.arange(count)[:, None] + shapes.xi) / (count - 1)
    line = 1 - abs(2 - abs(line))
    u = np.multiply.outer(exp(-((line + 0.5) ** 2) / 0.18), exp(-(line.T**2) / 0.18))
    u = u.astype(np.float32, order="C")
    change, force = np.zeros_like(u), np.zeros_like(u)
    flat_u, flat_force = (array.reshape(count, -1, count) for array in (u, force))

    places = (np.array([x, y]) + 1) * (count - 1) / 2
    i, j = pixels = np.round(places).astype(int)
    weights = np.einsum("na,nb->nab", *shapes(2 * (places - pixels))).astype(np.float32)
    nodes = np.arange(u.size).reshape(u.shape)[i, :, :, j]

    # Leapfrog steps at the limit of stability are Chebyshev's recurrence.
    terms = fft.next_fast_len(int(highest * t[-1] / 2) + 100)
    values = np.empty((terms, len(x)), np.float32)
    for n in range(terms):
        values[n] = np.einsum("nab,nab->n", u.take(nodes), weights)
        for first in range(0, count, 8):  # in blocks that stay in the cache
            rows = slice(first, first + 8)
            strains = flat_u[rows] - flat_u[rows, :1]
            strains *= moduli[rows]
            np.matmul(matrix, strains, out=flat_force[rows])
        _joined(force)
        change -= force if n else force / 2
        u += change
    frequencies = highest * sin(pi / 2 * (np.arange(terms) + 0.5) / terms)
    series = fft.dct(cos(np.outer(t, frequencies))) / terms
    series[:, 0] /= 2
    return {"u": series.astype(np.float32) @ values}
