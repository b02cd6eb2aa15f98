"""A reference solution for each case of PINNacle, computed with none of pinn's solvers."""

import dataclasses
import os
import pathlib
import sys

import inputs
import numpy as np
from numpy import ndarray

sys.path.append(str(pathlib.Path(__file__).resolve().parents[3]))  # for problems/

from .cases import CASES, Case  # noqa: E402

Folder = str | os.PathLike


@dataclasses.dataclass(frozen=True)
class Reference:
    """Distances are relative L2 norms, pooled over all points, times and fields."""

    points: dict[str, ndarray]
    fields: dict[str, ndarray]
    change: float  # between the two finest resolutions
    method: str
    published: float | None  # the distance from PINNacle's file, at its points


def reference(name: str, data: Folder | None, cache: Folder) -> Reference:
    """That of a function in statements.py. `data` is PINNacle's folder ref/, if it is at hand."""
    if name not in CASES:
        raise ValueError(f"There is no case {name!r}. The cases are {', '.join(CASES)}.")
    case, saved = CASES[name], pathlib.Path(cache, f"{name}.npz")
    file = pathlib.Path(data, case.file) if data and case.file else None
    file = file if file and file.exists() else None
    if saved.exists():
        found = _load(saved)
        if found.published is not None or not file:
            return found
    extras = {}
    if name == "poisson2d_ms":
        if not data:
            raise ValueError("poisson2d_ms needs the folder of PINNacle's coefficient tables.")
        extras["tables"] = inputs.cell_tables(data)
    found = _computed(case, file, extras)
    _save(found, saved)
    return found


def _computed(case: Case, file: pathlib.Path | None, extras: dict) -> Reference:
    points = case.points()
    asked, count = dict(points), len(points["x"])
    if file:  # its points are solved for too, after ours
        rows = np.loadtxt(file, comments="%", encoding="utf-8")
        for corner in case.singular:
            rows = rows[abs(rows[:, :2] - corner).max(axis=1) > 1e-9]
        x, y, *theirs = rows.T
        asked = {"x": np.r_[points["x"], x], "y": np.r_[points["y"], y]}
    if case.times is not None:
        asked["t"], times = case.times, case.times[:: case.every]
        points = {name: np.tile(values, len(times)) for name, values in points.items()}
        points["t"] = times.repeat(count)
    runs = [case.solve(size, **asked, **extras) for size in case.sizes] or [case.solve(**asked)]
    names = list(runs[-1])
    # Each is [field, time, point].
    coarse, fine = (
        np.array([np.atleast_2d(runs[i][name]) for name in names], float) for i in (0, -1)
    )
    scored = np.s_[:, :: case.every, :count]
    return Reference(
        points,
        dict(zip(names, fine[scored].reshape(len(names), -1), strict=True)),
        _distance(coarse[scored], fine[scored]),
        case.method.format(*case.sizes[-1:]),
        _distance(np.vstack(fine[..., count:]), np.array(theirs)) if file else None,
    )


def _distance(values: ndarray, truth: ndarray) -> float:
    return float(np.linalg.norm(values - truth) / np.linalg.norm(truth))


def _save(found: Reference, path: pathlib.Path) -> None:
    arrays = {"change": found.change, "method": found.method}
    arrays["published"] = np.nan if found.published is None else found.published
    for group in ("points", "fields"):
        arrays |= {f"{group}.{name}": values for name, values in getattr(found, group).items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}.npz")  # so that no reader finds half a file
    np.savez(draft, **arrays)
    draft.replace(path)


def _load(path: pathlib.Path) -> Reference:
    with np.load(path) as saved:
        points, fields = (
            {key.removeprefix(group): saved[key] for key in saved if key.startswith(group)}
            for group in ("points.", "fields.")
        )
        published = None if np.isnan(saved["published"]) else float(saved["published"])
        return Reference(points, fields, float(saved["change"]), str(saved["method"]), published)
