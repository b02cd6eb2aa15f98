"""Tuning a first layer of sines to the waves that are in the residual.

Before training the residual is the data: sources, and boundary and initial values. Later it is
what the network has failed to represent.
"""

import dataclasses
from typing import Any

import equinox as eqx
import numpy as np

from ..core.precision import cast
from ..spaces.layers import Dense
from ..spaces.model import Branch, Model
from .state import State

POINTS, CANDIDATES, POLISHINGS = 768, 768, 6
SLOWEST, FASTEST = 5.0, 120.0  # radians per unit; random weights cover what is slower
LEAST_SHARE = 0.05  # of the loss, for a wave to count
MOST_FEATURES = 6  # in more dimensions a random search finds nothing


def tuned(state: State, model: Model, first: int, random: np.random.Generator) -> Model:
    """The model, with up to half of its own units from the `first` on given to the state's waves.

    It is the very same model if there are none.
    """
    branches = [
        _tuned_branch(state, branch, first, random) if own else branch
        for branch, own in zip(model.branches, state.setup.owns, strict=True)
    ]
    if all(new is old for new, old in zip(branches, model.branches, strict=True)):
        return model
    return cast(dataclasses.replace(model, branches=tuple(branches)), state.setup.dtype)


def _tuned_branch(state: State, branch: Branch, first: int, random: np.random.Generator) -> Branch:
    layer = branch.network.layers[0]
    weight: Any = np.array(layer.weight)
    bias: Any = np.array(layer.bias)
    room, found = (len(weight) - first + 2) // 4, []
    if branch.in_size > MOST_FEATURES or not np.isfinite(state.loss):
        return branch
    sample, by_group = state.survey
    for (points, _, weights), residuals in zip(sample.batch, by_group, strict=True):
        share = float(np.square(residuals, dtype=float).sum()) / (state.loss or 1.0)
        if share > LEAST_SHARE and weights.size >= 64:
            some = random.permutation(weights.size)[:POINTS]
            features = _features(branch, points.reshape(weights.size, -1)[some])
            rows = residuals.reshape(weights.size, -1)[some]
            waves = waves_in(features, weights.ravel()[some], rows, room, random)
            found += [(share * part, wave) for part, wave in waves if share * part > LEAST_SHARE]
    fast = [wave for _, wave in sorted(found, key=lambda pair: -pair[0]) if _is_fast(wave)]
    for i, wave in enumerate(fast[:room]):
        pair = slice(first + 2 * i, first + 2 * i + 2)
        weight[pair], bias[pair] = np.where(wave == 0, weight[pair], wave), [0, np.pi / 2]
    network = eqx.tree_at(lambda n: n.layers[0], branch.network, Dense(weight, bias))
    return dataclasses.replace(branch, network=network) if fast else branch


def _is_fast(wave: np.ndarray) -> bool:
    return bool(SLOWEST < np.linalg.norm(wave) < 2 * FASTEST)


def _features(branch: Branch, points: np.ndarray) -> np.ndarray:
    """What the network is given for these points."""
    points, logs = points.astype(float), list(branch.log_axes)
    points[:, logs] = np.log(points[:, logs])
    x = (points - np.asarray(branch.inputs.offset)) / np.asarray(branch.inputs.scale)
    angles = np.pi * x[:, list(branch.periodic_axes)]
    return np.hstack([x[:, list(branch.plain_axes)], np.cos(angles), np.sin(angles)])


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
