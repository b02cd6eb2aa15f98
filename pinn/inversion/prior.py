"""The Gaussian prior of a series: a level, plus a product over the axes of Matérn processes.

Its *traits* are the logarithms of the amplitude, of the smoothness ν less a half, and of a length
for each axis that the output has. Lengths are in halves of the domain's width.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg

from ..spaces.expansion import waves
from .basis import Series
from .plan import Output

VAGUE = 30.0  # scales: the prior deviation of a level or of an unknown number
JITTER = 1e-6  # of each weight's variance, which keeps a smooth covariance definite


def usual_traits(output: Output, space: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Their mean and covariance before the data. Little is believed, but that the lengths in space
    are alike: left apart, each would settle on an axis along which the data happen to say less."""
    axes = output.blueprint.axes
    shared = 1.5 * np.array([0, 0, *np.isin(axes, space)])
    own = np.array([3.0, 1.5, *np.where(shared[2:], 0.25, 1.5)])
    return np.array([0, 1.5, *[-0.5] * len(axes)]), np.diag(own**2) + np.outer(shared, shared)


def whitener(series: Series, traits: np.ndarray, least: float) -> np.ndarray:
    """An upper triangle W, such that W times the weights is standard normal.

    With each degree the series holds all lower ones, so this is a part of the Kronecker product of
    the axes' own. Given those lower ones, each weight keeps at least the deviation `least`.
    """
    (amplitude, smoothness, *lengths), degrees = np.exp(traits), series.degrees[:-1]
    product = np.ones((len(degrees),) * 2)
    for a, length in zip(series.output.blueprint.axes, lengths, strict=True):
        own = _whitener(series.counts[a], series.repeats[a], smoothness + 0.5, length)
        product *= own.take(degrees[:, a], axis=0).take(degrees[:, a], axis=1)
    product /= np.hypot(amplitude, least * product.diagonal())[:, None]
    return scipy.linalg.block_diag(product, 1 / VAGUE)


def described(series: Series, traits: np.ndarray) -> str:
    (amplitude, smoothness, *lengths), problem = np.exp(traits), series.plan.setup.problem
    half, axes = (problem.domain.upper - problem.domain.lower) / 2, series.output.blueprint.axes
    along = (
        f"{n * half[a]:.2g} in {problem.inputs[a]}" for a, n in zip(axes, lengths, strict=True)
    )
    return (
        f"{series.output.label} varies by {amplitude * series.output.scale:.2g} over "
        f"{' and '.join(along)}, with smoothness {smoothness + 0.5:.2g}"
    )


@functools.lru_cache(64)
def _whitener(count: int, repeats: bool, smoothness: float, length: float) -> np.ndarray:
    """Along one axis, and lower triangular."""
    if repeats:
        rates = waves(count)[0]
        return np.diag((np.pi * (1 + (rates > 0)) * _spectrum(rates, smoothness, length)) ** -0.5)
    rates, transforms = _transforms(count)
    covariance = ((transforms * _spectrum(rates, smoothness, length)) @ transforms.conj().T).real
    root = np.linalg.cholesky(covariance + np.diag(JITTER * covariance.diagonal() + 1e-60))
    return scipy.linalg.solve_triangular(root, np.eye(count), lower=True)


def _spectrum(rates: np.ndarray, smoothness: float, length: float) -> np.ndarray:
    """Of a Matérn process of unit variance. It is Student's density."""
    ratio = math.exp(math.lgamma(smoothness + 0.5) - math.lgamma(smoothness))
    shape = (1 + (rates * length) ** 2 / (2 * smoothness)) ** -(smoothness + 0.5)
    return length * ratio / math.sqrt(2 * math.pi * smoothness) * shape + 1e-100


@functools.lru_cache(8)
def _transforms(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of a rule over all wavenumbers, and [degree, node]: each unit's share of that
    wave, times the root of the node's weight. The nodes crowd towards zero, for long lengths."""
    from scipy.special import spherical_jn  # slow to import

    steps, k = np.arange(-14, 6 * count + 50, 0.5), np.arange(count)[:, None]
    rates, weights = np.logaddexp(0, steps), 1 / (1 + np.exp(-steps))
    return rates, 1j**k * np.sqrt((2 * k + 1) * weights) * spherical_jn(k, rates)
