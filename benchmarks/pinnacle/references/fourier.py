"""Series of sines and cosines in space, and Cox and Matthews' ETDRK4 in time."""

import itertools
import math
from collections.abc import Callable

import inputs
import numpy as np
from numpy import exp, ndarray, pi, sin
from scipy import fft


def _phi(z: ndarray, order: int) -> ndarray:
    """The sum of zⁿ / (n + order)!. Its closed form cancels badly near zero."""
    terms = [1 / math.factorial(n) for n in range(order + 12)]
    small = abs(z) < 0.3
    away = np.where(small, 1.0, z)
    closed = (exp(away) - np.polyval(terms[:order][::-1], away)) / away**order
    return np.where(small, np.polyval(terms[order:][::-1], z), closed)


def stepper(linear: ndarray, rate: Callable, h: float, dtype: type = float) -> Callable:
    """What takes the u of u_t = linear · u + rate(u, t) from one time to another, in steps of h."""
    z = h * linear
    one, two, three = (h * _phi(z, order) for order in (1, 2, 3))
    weights = [exp(z), exp(z / 2), h / 2 * _phi(z / 2, 1)]
    weights += [one - 3 * two + 4 * three, 2 * two - 4 * three, 4 * three - two]
    whole, half, midway, first, middle, last = (weight.astype(dtype) for weight in weights)

    def advance(u: ndarray, start: float, end: float) -> ndarray:
        for t in start + h * np.arange(round((end - start) / h)):
            now, halfway = rate(u, t), half * u
            guess = halfway + midway * now
            early = rate(guess, t + h / 2)
            late = rate(halfway + midway * early, t + h / 2)
            then = rate(half * guess + midway * (2 * late - now), t + h)
            u = whole * u + first * now + middle * (early + late) + last * then
        return u

    return advance


def heat2d_lt(size: tuple[int, float], x: ndarray, y: ndarray, t: ndarray) -> dict[str, ndarray]:
    """The solution stays odd about x = 0 and even about x = 1/8, so an eighth is solved."""
    count, step = size
    kx, ky = 4 * pi * np.arange(1, count // 4, 2), pi * np.arange(1, count)
    across, up = (np.arange(count // 8)[:, None] + 0.5) / count, np.arange(1, count) / count
    shape = 5 * sin(4 * pi * across) * sin(2 * pi * up)

    def transform(values: ndarray) -> ndarray:  # its own inverse
        return fft.dst(fft.dst(values, 4, axis=0, norm="ortho"), 1, norm="ortho")

    def rate(series: ndarray, time: float) -> ndarray:
        return transform(sin(transform(series) ** 2) * shape * (1 + 2 * sin(pi * time / 4)))

    advance = stepper(-0.001 * (kx[:, None] ** 2 + ky**2), rate, step)
    path = [transform(sin(4 * pi * across) * sin(3 * pi * up))]
    for start, end in itertools.pairwise(t):
        path.append(advance(path[-1], start, end))
    in_x, in_y = sin(np.outer(kx, x)) * 32**0.5 / count, sin(np.outer(ky, y))
    return {"u": np.array([((series @ in_y) * in_x).sum(axis=0) for series in path])}


def _wavenumbers(count: int, period: float) -> tuple[ndarray, ndarray]:
    gap = period / count / (2 * pi)
    return fft.fftfreq(count, gap)[:, None], fft.rfftfreq(count, gap)


def _series(values: ndarray) -> ndarray:
    return fft.rfft2(values, norm="forward")


def _values(series: ndarray) -> ndarray:
    return fft.irfft2(series, norm="forward")


def _sampler(count: int, period: float, x: ndarray, y: ndarray) -> Callable:
    """What sums series [field, kx, ky] at the points."""
    kx, ky = _wavenumbers(count, period)
    in_x = exp(1j * kx * x).astype(np.complex64)
    in_y = (np.where(ky, 2, 1)[:, None] * exp(1j * np.outer(ky, y))).astype(np.complex64)
    return lambda series: np.einsum("fkn,kn->fn", series.astype(np.complex64) @ in_y, in_x).real


def gs(size: tuple[int, float], x: ndarray, y: ndarray, t: ndarray) -> dict[str, ndarray]:
    count, step = size
    kx, ky = _wavenumbers(count, 2)

    def rate(series: ndarray, _: float) -> ndarray:
        u, v = _values(series)
        reaction = _series(u * v * v)
        rates = np.array([-reaction, reaction])
        rates[0, 0, 0] += 0.04
        return rates

    def spot(a: float, b: float) -> ndarray:
        line = 2 * np.arange(count) / count - 1
        return np.outer(exp(-80 * (line - a) ** 2), exp(-80 * (line - b) ** 2))

    squares = kx**2 + ky**2
    advance = stepper(np.array([-1e-5 * squares - 0.04, -5e-6 * squares - 0.1]), rate, step)
    path = [_series(np.array([1 - spot(-0.05, -0.02), spot(0.05, 0.02)]))]
    for start, end in itertools.pairwise(t):
        path.append(advance(path[-1], start, end))
    return dict(zip("uv", np.stack([*map(_sampler(count, 2, x + 1, y + 1), path)], 1), strict=True))


def _resized(series: ndarray, count: int) -> ndarray:
    kept = min(count, series.shape[1]) // 2
    resized = np.zeros((len(series), count, count // 2 + 1), np.complex64)
    rows = np.arange(1 - kept, kept)
    resized[:, rows, :kept] = series[:, rows, :kept]
    return resized


def _burgers_span(series: ndarray, span: float, speed: float) -> ndarray:
    count = series.shape[1]
    kx, ky = _wavenumbers(count, 1)
    dx, dy = ((1j * k * (abs(k) < pi * (count - 1))).astype(np.complex64) for k in (kx, ky))

    def rate(series: ndarray, _: float) -> ndarray:
        u, v, spin = map(_values, [*series, dx * series[1] - dy * series[0]])
        energy = _series((u * u + v * v) / 2)
        return np.array([_series(spin * v) - dx * energy, -_series(spin * u) - dy * energy])

    step = span / math.ceil(span * count * speed)  # a Courant number of 1
    return stepper(-0.001 * (kx**2 + ky**2), rate, step, np.float32)(series, 0, span)


def burgers2d_c(most: int, x: ndarray, y: ndarray, t: ndarray) -> dict[str, ndarray]:
    """One period, seen from the mean flow. The grid coarsens as the fronts weaken and widen."""
    grid = np.meshgrid(*[np.arange(32) / 32] * 2, indexing="ij")
    series = _series(np.array([inputs.burgers_start(*grid, axis) for axis in (0, 1)]))
    drift = series[:, 0, 0].real.copy()
    series[:, 0, 0] = 0
    strongest, path = np.hypot(*_values(series)).max(), []
    for start, end in itertools.pairwise([t[0], *t]):
        for _ in range(parts := math.ceil((end - start) / 0.0201)):
            speed = np.hypot(*_values(series)).max()
            share = min(speed / strongest, 1) ** 0.7  # the fronts weaken more slowly than the peak
            count = 2 * fft.next_fast_len(int(most / 2 * share), real=True)
            series = _burgers_span(_resized(series, count), (end - start) / parts, speed)
        sample = _sampler(series.shape[1], 1, x - drift[0] * end, y - drift[1] * end)
        path.append(sample(series) + drift[:, None])
    return dict(zip("uv", np.stack(path, 1), strict=True))
