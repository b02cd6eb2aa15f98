"""Spectral solutions for the problems that have no closed form. They use nothing of `pinn`."""

import functools

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import polynomial
from scipy.interpolate import make_interp_spline


@functools.cache
def periodic(rate, start, interval, end, points, snapshots, slack=1e-4):
    """The function (x, t) that solves u_t = rate(u, dx), where dx(u, n) is an nth derivative.

    A Fourier series in space, Diffrax in time, and a spline through the snapshots. Each step may
    err by slack / points².
    """
    left, length = interval[0], interval[1] - interval[0]
    modes = np.fft.ifftshift(np.arange(points) - points // 2)
    kept = modes != -points // 2  # the sign of the highest mode is ambiguous

    # Sampling a start with a kink on the grid itself would alias into every mode.
    fine = np.asarray(start(left + length * np.arange(64 * points) / (64 * points)))
    first = np.fft.ifft(np.fft.fft(fine)[modes] * kept / 64)
    real = np.isrealobj(fine)

    def dx(u, order):
        factor = (2j * np.pi / length * modes) ** order * kept
        if real:
            return jnp.fft.irfft(factor[: points // 2 + 1] * jnp.fft.rfft(u))
        return jnp.fft.ifft(factor * jnp.fft.fft(u))

    def slope(t, parts, _):
        if real:
            return rate(parts, dx)
        change = rate(parts[0] + 1j * parts[1], dx)  # Diffrax wants a real state
        return jnp.stack([change.real, change.imag])

    times = np.linspace(0, end, snapshots + 1)
    with jax.default_device(jax.devices("cpu")[0]):  # many tiny steps, which a GPU is slow at
        path = diffrax.diffeqsolve(
            diffrax.ODETerm(slope),
            diffrax.Tsit5(),
            *(0.0, end, None, jnp.array(first.real if real else [first.real, first.imag])),
            saveat=diffrax.SaveAt(ts=times),
            stepsize_controller=diffrax.PIDController(rtol=0, atol=slack / points**2),
            max_steps=10**7,
        )
    values = np.asarray(path.ys)
    return _through(times, values if real else values[:, 0] + 1j * values[:, 1], interval)


@functools.cache
def stiff(linear, flux, start, interval, end, points, snapshots, steps=20):
    """The function (x, t) that solves u_t + flux(u)_x = L u, where L is linear(k) on a wave.

    A Fourier series in space, and between snapshots so many `steps` of Cox and Matthews' ETDRK4.
    """
    length, h = interval[1] - interval[0], end / snapshots / steps
    k = 2 * np.pi / length * np.arange(points // 2 + 1)
    whole, half = np.exp(h * linear(k)), np.exp(h * linear(k) / 2)
    # The weights cancel badly near zero, so each is the mean over a circle about its argument.
    z = h * linear(k)[:, None] + np.exp(1j * np.pi * (np.arange(32) + 0.5) / 32)
    midway, first, middle, last = (
        h * weight.mean(axis=1).real
        for weight in (
            (np.exp(z / 2) - 1) / z,
            (np.exp(z) * (4 - 3 * z + z**2) - 4 - z) / z**3,
            2 * (np.exp(z) * (z - 2) + 2 + z) / z**3,
            (np.exp(z) * (4 - z) - 4 - 3 * z - z**2) / z**3,
        )
    )

    def rate(series):
        return -1j * k * np.fft.rfft(flux(np.fft.irfft(series)))

    values = [np.asarray(start(interval[0] + length * np.arange(points) / points))]
    u = np.fft.rfft(values[0])
    for _ in range(snapshots):
        for _ in range(steps):
            now = rate(u)
            guess = half * u + midway * now
            early = rate(guess)
            late = rate(half * u + midway * early)
            then = rate(half * guess + midway * (2 * late - now))
            u = whole * u + first * now + middle * (early + late) + last * then
        values.append(np.fft.irfft(u))
    return _through(np.linspace(0, end, snapshots + 1), np.array(values), interval)


def _through(times, values, interval):
    """The function (x, t) through snapshots on a periodic grid."""
    left, length = interval[0], interval[1] - interval[0]
    points, real = values.shape[1], np.isrealobj(values)
    if real:
        series = np.fft.rfft(values)[:, :-1] / points * np.r_[1, np.full(points // 2 - 1, 2)]
    else:
        series = np.fft.fftshift(np.fft.fft(values), axes=1) / points
    spline = make_interp_spline(times, series, k=5)

    def evaluate(x, t):
        turn = np.exp(2j * np.pi * (x - left) / length)
        levels, level = np.unique(t, return_inverse=True)
        total = polynomial.polyval(turn, spline(levels).T[:, level], tensor=False)
        return total.real if real else total / turn ** (points // 2)

    return functools.partial(_in_chunks, evaluate)


def _in_chunks(evaluate, x, t, size=1000):
    """In order of time, so that the points of a grid share their series."""
    x, t = np.broadcast_arrays(x, t)
    order = np.argsort(t, axis=None)
    chunks = np.split(order, range(size, t.size, size))
    values = np.concatenate([evaluate(x.flat[chunk], t.flat[chunk]) for chunk in chunks])
    return values[np.argsort(order)].reshape(x.shape)
