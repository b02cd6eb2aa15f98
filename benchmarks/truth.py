"""The problems in problems/, and the true error of a solution against their references."""

import importlib
import pathlib
import sys

import numpy as np

ROOT = pathlib.Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))
NAMES = sorted(path.stem for path in (ROOT / "problems").glob("[a-z]*.py"))
GRID_POINTS = 100_000


def load(name):
    return importlib.import_module(f"problems.{name}")


def settings(case):
    """All that a problem's file may set."""
    return {"tol": case.tol, "network": getattr(case, "network", None), "progress": False}


def grid(problem):
    """Cell centres of a dense grid, by coordinate; scattered points where few would be inside."""
    domain = problem.domain
    size = len(problem.inputs)
    if size > 3:
        unit = np.random.default_rng(0).random((GRID_POINTS // 5, size))
    else:
        side = round(GRID_POINTS ** (1 / size))
        unit = (np.indices((side,) * size).reshape(size, -1).T + 0.5) / side
    points = domain.lower + unit * (domain.upper - domain.lower)
    if domain.radius is not None:  # even in the body, as its norms are
        ends, r = np.array([domain.lower, domain.upper])[:, domain.radius] ** 2, domain.radius
        points[:, r] = np.sqrt(ends[0] + unit[:, r] * (ends[1] - ends[0]))
    if not domain.is_box:
        points = points[domain.contains(points)]
        if len(points) < len(unit) / 10:
            points = domain.interior().spread(len(unit) // 5, size)[0]
    return {name: points[:, index] for name, index in domain.coordinates.items()}


def scattered(problem):
    """Few points of a grid fall inside a shock, unless it runs through a whole line of them."""
    points = problem.domain.interior().spread(20 * GRID_POINTS, len(problem.inputs))[0]
    return {name: points[:, index] for name, index in problem.domain.coordinates.items()}


def errors(solution, coordinates, exact):
    """By name: the RMS error, the RMS of the exact values, and their standard deviation.

    For a field in `stats["norms"]`, all three are mean absolute values. But the last is
    the standard deviation, up to twice the mean absolute one.
    """
    found = solution(**coordinates) | solution.parameters
    rows = {}
    for name, values in exact.items():
        values, gap = np.asarray(values), found[name] - np.asarray(values)
        if name in solution.parameters:
            rows[name] = np.linalg.norm(gap), np.linalg.norm(values), np.linalg.norm(values)
            continue
        kept = np.isfinite(values).reshape(len(values), -1).all(axis=1)  # in the field's subdomain
        values, gap, own = values[kept], gap[kept], {n: c[kept] for n, c in coordinates.items()}
        if "added" in solution.undetermined.get(name, ""):
            values, gap = (_less_free_part(solution, name, own, a) for a in (values, gap))
        parts = (gap, values, values - values.mean(axis=0))
        power = 1 if name in solution.stats.get("norms", {}) else 2
        error, size, deviation = (_mean_size(part, power) for part in parts)
        if power == 1:
            deviation = min(_mean_size(parts[2], 2), 2 * deviation)
        rows[name] = error, size, deviation
    return rows


def _mean_size(values, power):
    lengths = np.linalg.norm(values.reshape(len(values), -1), axis=1)
    return np.mean(lengths**power) ** (1 / power)


def scored(solution, case):
    """The `errors` on a grid, less any part of it that the case leaves out."""
    points = (scattered if "cells" in solution.stats else grid)(solution.problem)
    if hasattr(case, "scored"):
        points = {axis: values[case.scored(**points)] for axis, values in points.items()}
    return errors(solution, points, case.reference(**points))


def _less_free_part(solution, name, coordinates, values):
    """Less the mean, at each time if a function of time is free."""
    problem, levels = solution.problem, np.zeros(len(values), int)
    if "time" in solution.undetermined[name]:
        levels = np.unique(coordinates[problem.inputs[problem.domain.time]], return_inverse=True)[1]
    return values - (np.bincount(levels, values) / np.bincount(levels))[levels]


def over_spread(solution, rows):
    """The worst error as `tol` means it. A constant field has only the solver's own yardstick."""
    spreads = solution.stats["spreads"]
    return max(
        error / (deviation if deviation > 1e-9 * spreads[name] else spreads[name])
        for name, (error, _, deviation) in rows.items()
    )
