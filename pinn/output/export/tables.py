"""A grid of values, as rows of text or as NumPy arrays."""

import csv
import zipfile
from pathlib import Path

import numpy as np

from ...core.atomic import replacing
from ...core.errors import ProblemError
from ...geometry.cells import lattice
from .contents import Contents
from .grid import Grid

FORMULA_STARTS = tuple("=+-@")  # what makes a spreadsheet compute a cell
ROWS = 2**14  # turned into text at once


def write_csv(path: Path, grid: Grid, contents: Contents) -> None:
    """A row for each point in the domain."""
    with replacing(path) as draft, open(draft, "w", encoding="utf-8", newline="") as file:
        points, inside = _points(grid, grid.lines(grid.free))
        columns = dict(zip(grid.domain.labels, points[inside].T, strict=True))
        for name, values in contents(points[inside]).items():
            parts = {".real": values.real, ".imag": values.imag}
            for ending, part in (parts if np.iscomplexobj(values) else {"": values}).items():
                for index in np.ndindex(part.shape[1:]):
                    label = name + (str(list(index)) if index else "") + ending
                    columns[label] = part[(slice(None), *index)]
        # Quoted, since a spreadsheet may divide at semicolons instead.
        plain = all(name.isidentifier() for name in columns)
        header = csv.writer(file, quoting=csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL)
        header.writerow("'" * name.lstrip().startswith(FORMULA_STARTS) + name for name in columns)
        table = np.column_stack(list(columns.values()))
        for start in range(0, len(table), ROWS):
            csv.writer(file).writerows(table[start : start + ROWS].tolist())


def write_npz(path: Path, grid: Grid, contents: Contents) -> None:
    """The values along each axis, and arrays over the grid that are NaN outside the domain."""
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        lines = grid.lines(grid.free)
        points, inside = _points(grid, lines)
        arrays = {name: lines.get(i, grid.point[i]) for i, name in enumerate(grid.domain.labels)}
        for name, values in contents(points[inside]).items():
            whole = np.full((len(points), *values.shape[1:]), np.nan, values.dtype)
            whole[inside] = values
            arrays[name] = whole.reshape((*map(len, lines.values()), *values.shape[1:]))
        for name, array in arrays.items():  # `np.savez` takes some names for its own options
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def _points(grid: Grid, lines: dict[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    points = grid.point[None]
    if lines:
        varied = lattice(list(lines.values()))
        points = np.tile(grid.point, (len(varied), 1))
        points[:, list(lines)] = varied
    if not (inside := grid.domain.contains(points)).any():
        raise ProblemError(
            "no point of the grid lies in the domain. Move the slice, or raise resolution=."
        )
    return points, inside
