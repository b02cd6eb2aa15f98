"""A solution's values in files for other programs: VTK, CSV and NumPy's archive."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.errors import ProblemError
from ...problem.lowering import blame
from .contents import Contents
from .grid import Grid
from .tables import write_csv, write_npz
from .vtk import write_legacy, write_series, write_vtu

WRITERS = {
    ".vtu": write_vtu,
    ".pvd": write_series,
    ".vtk": write_legacy,
    ".csv": write_csv,
    ".npz": write_npz,
}


def export(path: Any, contents: Contents, resolution: Any, given: Mapping[str, Any]) -> Path:
    with blame("export"):
        file = Path(path) if isinstance(path, str | os.PathLike) else Path()
        if file.suffix.lower() not in WRITERS:
            raise ProblemError(
                f"cannot tell a format from {str(path)!r}. End the name in .vtu for ParaView, in "
                ".pvd for a series in time, or in .vtk, .csv or .npz."
            )
        WRITERS[file.suffix.lower()](file, Grid(contents.problem, resolution, given), contents)
    return file


__all__ = ["Contents", "export"]
