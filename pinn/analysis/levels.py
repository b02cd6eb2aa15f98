"""The constant around which a field varies, by a condition or by its neighbour at an interface."""

import numpy as np

from .probe import POINTS, Probe


def constant_roots(probe: Probe, g: int, row: int, output: int, others: np.ndarray) -> np.ndarray:
    """At each point, the constant field that satisfies a row, by Newton's method."""
    size = len(probe.problem.outputs)
    value = probe.groups[g].expression.orders.index(())
    roots, done = np.ones(POINTS), np.zeros(POINTS, bool)
    for _ in range(200):
        levels = np.where(np.arange(size) == output, roots[:, None], others)
        response = probe.response(g, probe.jet(g, levels, np.zeros(size)), probe.problem.values)
        slopes = response.by_jet[:, row, :, value, output]
        # Where the sites cancel, as in ∫ u sin x, the row says little about a constant.
        firm = np.abs(slopes.sum(axis=1)) >= np.abs(slopes).sum(axis=1) / 4
        step = response.residual[:, row] / np.where(firm, slopes.sum(axis=1), np.nan)
        roots = roots - step
        done = np.abs(step) <= 1e-12 * np.abs(roots)
        if (done | ~np.isfinite(roots)).all():
            break
    return roots[done & np.isfinite(roots)]


def _ties(probe: Probe, enters: list[np.ndarray]) -> list[tuple[int, int, int, int]]:
    """(group, row, output, other), either way round, where an interface relates two values."""
    ties = []
    for g, group in enumerate(probe.groups):
        if group.kind == "interface" and () in (orders := group.expression.orders):
            for row, used in enumerate(enters[g][:, orders.index(())]):
                if len(pair := np.flatnonzero(used).tolist()) == 2:
                    ties += [(g, row, pair[0], pair[1]), (g, row, pair[1], pair[0])]
    return ties


def inherited_levels(
    probe: Probe, enters: list[np.ndarray], offset: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """An output with no `known` values starts from those of its neighbour."""
    offset, known, ties = offset.copy(), known.copy(), _ties(probe, enters)
    for g, row, output, other in ties * len(offset):
        lacks = known[other] and not known[output]
        if lacks and len(roots := constant_roots(probe, g, row, output, offset)):
            offset[output], known[output] = np.median(roots), True
    return offset


def fitted_levels(
    probe: Probe, enters: list[np.ndarray], offset: np.ndarray, scale: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Inherited levels, moved to those of the linear fields that best meet every term.

    A good conductor varies little, around a level that a poor one may put far from any given.
    """
    loose = sorted({output for _, _, output, _ in _ties(probe, enters) if not known[output]})
    if not loose:
        return offset
    responses, tables = probe(probe.jets(offset, 0 * scale), probe.problem.values), []
    for group, (points, _), response in zip(probe.groups, probe.samples, responses, strict=True):
        effects, sizes = probe.linear_effects(group, points, response, scale)
        table = np.concatenate([effects.reshape(*sizes.shape, -1), response.residual[..., None]], 2)
        if group.expression.is_local:
            tables.append((table / sizes[..., None]).reshape(sizes.size, -1))
    table = np.concatenate(tables)
    table = table[np.isfinite(table).all(axis=1)]
    change = np.linalg.lstsq(table[:, :-1], -table[:, -1], rcond=1e-9)[0].reshape(len(offset), -1)
    return np.where(np.isin(range(len(offset)), loose), offset + change[:, 0] * scale, offset)
