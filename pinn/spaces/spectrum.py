"""The plane waves in scattered residuals, by matching pursuit (Mallat and Zhang, 1993).

The best of many random wave vectors is polished by Gauss–Newton and taken out, and so on. That
finds a few strong waves, of up to about 40 cycles across the domain, in up to six dimensions.
"""

from collections.abc import Sequence

import numpy as np

from .space import Residuals

POINTS, CANDIDATES, POLISHINGS = 768, 768, 6
SLOWEST, FASTEST = 5.0, 120.0  # radians per unit; random weights cover what is slower
LEAST_SHARE = 0.05  # of the loss, for a wave to count
MOST_INPUTS = 6  # in more dimensions a random search finds nothing


def fast_waves(
    groups: Sequence[Residuals], count: int, random: np.random.Generator
) -> list[np.ndarray]:
    """At most so many wave vectors, the strongest first."""
    squares = np.array([np.square(group.rows, dtype=float).sum() for group in groups])
    if groups[0].points.shape[1] > MOST_INPUTS or not 0 < squares.sum() < np.inf:
        return []
    found = []
    for (points, weights, rows), share in zip(groups, squares / squares.sum(), strict=True):
        if share > LEAST_SHARE and len(points) >= 64:
            some = random.permutation(len(points))[:POINTS]
            waves = waves_in(points[some], weights[some], rows[some], count, random)
            found += [(share * part, wave) for part, wave in waves if share * part > LEAST_SHARE]
    waves_by_share = [wave for _, wave in sorted(found, key=lambda pair: -pair[0])]
    return [w for w in waves_by_share if SLOWEST < np.linalg.norm(w) < 2 * FASTEST][:count]


def waves_in(
    x: np.ndarray, weights: np.ndarray, rows: np.ndarray, count: int, random: np.random.Generator
) -> list[tuple[float, np.ndarray]]:
    """Wave vectors, with the share of the squares that each explains, by matching pursuit.

    `rows` [point, row] are already multiplied by the `weights`. Along a constant column of `x` a
    wave vector is zero.
    """
    varies, total, found = np.ptp(x, axis=0) > 1e-9, np.sum(rows**2), []
    if not (varies.any() and total > 0):
        return []
    directions = random.normal(size=(CANDIDATES, x.shape[1])) * varies
    sizes = (FASTEST ** random.random(CANDIDATES)) / np.linalg.norm(directions, axis=1)
    candidates = directions * sizes[:, None]
    phases = (candidates @ x.T).astype("float32")
    waves = np.cos(phases) + 1j * np.sin(phases)
    for _ in range(count):
        power = np.abs(np.einsum("cp,pr->cr", waves, (weights[:, None] * rows).astype("float32")))
        wave = _polished(x * varies, weights, rows, candidates[(power**2).sum(1).argmax()])
        wave = _slowed(x, weights, rows, wave * varies)
        left = _fitted(x @ wave, weights, rows)[2]
        if (share := float(np.sum(rows**2) - np.sum(left**2)) / total) < LEAST_SHARE:
            break
        found.append((share, wave))
        rows = left
    return found


def _slowed(x: np.ndarray, weights: np.ndarray, rows: np.ndarray, wave: np.ndarray) -> np.ndarray:
    """Halved while that fits about as well, since a constant on a face fits any wave across it."""

    def explained(wave: np.ndarray) -> float:
        return float(np.sum(rows**2) - np.sum(_fitted(x @ wave, weights, rows)[2] ** 2))

    enough = explained(wave) / 1.5
    while np.linalg.norm(wave) > SLOWEST and explained(wave / 2) > enough:
        wave = wave / 2
    return wave


def _polished(x: np.ndarray, weights: np.ndarray, rows: np.ndarray, wave: np.ndarray) -> np.ndarray:
    """The nearest wave vector of best fit, by Gauss–Newton."""
    for _ in range(POLISHINGS):
        basis, amplitudes, left = _fitted(x @ wave, weights, rows)
        turned = basis[:, ::-1] * [-1, 1] @ amplitudes
        slopes = (turned[..., None] * x[:, None]).reshape(-1, x.shape[1])
        wave = wave + np.clip(np.linalg.lstsq(slopes, left.ravel())[0], -1.5, 1.5)
    return wave


def _fitted(phases: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """A cosine and a sine, their amplitudes, and what they leave of the rows."""
    basis = np.stack([np.cos(phases), np.sin(phases)], axis=1) * weights[:, None]
    amplitudes = np.linalg.lstsq(basis, rows)[0]
    return basis, amplitudes, rows - basis @ amplitudes
