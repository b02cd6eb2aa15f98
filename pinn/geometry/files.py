"""Reading the cells of a mesh file, and their named groups."""

import contextlib
import io
import pathlib
import re
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import ProblemError

MOST_BYTES = 2**28
STL_HEADER, STL_FACET = (
    84,
    np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("", "<u2")]),
)


class Block(NamedTuple):
    kind: str  # as meshio names it: triangle, tetra10, ...
    cells: np.ndarray  # [cell, node]
    groups: dict[str, np.ndarray]  # the rows that each name covers


def read(path: pathlib.Path) -> tuple[np.ndarray, list[Block]]:
    if not path.is_file():
        raise ProblemError("there is no such file. Check the path.")
    if not 0 < (size := path.stat().st_size) <= MOST_BYTES:
        raise ProblemError(
            f"it has {size:,} bytes, and the limit is {MOST_BYTES:,}. Export a coarser mesh: only "
            "its outline matters."
            if size
            else "the file is empty. Export it again."
        )
    return _stl(path.read_bytes()) if path.suffix.lower() == ".stl" else _with_meshio(path)


def _stl(content: bytes) -> tuple[np.ndarray, list[Block]]:
    """meshio's reader cannot tell a file that is cut short, and drops the names of solids."""
    count = int.from_bytes(content[STL_HEADER - 4 : STL_HEADER], "little")
    present, extra = divmod(len(content) - STL_HEADER, STL_FACET.itemsize)
    groups: dict[str, np.ndarray] = {}
    # The header of a binary file may start with "solid" too, but text has no zero bytes.
    if (present, extra) == (count, 0) or (present >= 0 and b"\0" in content[80:1024]):
        if content.startswith((b"\xff\xfe", b"\xfe\xff")) and present != count:
            raise ProblemError("it is UTF-16 text. Save it as ASCII or UTF-8.")
        if present != count:
            raise ProblemError(
                f"its header announces {count:,} triangles, but it holds {present:,}, so it is "
                f"{'truncated' if present < count else 'damaged'}, or no STL file. Export it again."
            )
        points = np.frombuffer(content, STL_FACET, count, STL_HEADER)["corners"].reshape(-1, 3)
    else:
        points, groups = _stl_text(content.decode("utf-8-sig", "replace"))
    return points, [Block("triangle", np.arange(len(points)).reshape(-1, 3), groups)]


def _stl_text(text: str) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    _, *pieces = re.split(r"(?i)(?:\A|(?<=[\r\n]))[ \t]*solid\b([^\r\n]*)", text)
    if not pieces:
        raise ProblemError("it is no STL file, in text or in binary, or it is truncated.")
    points, owners = [], []
    for name, body in zip(pieces[::2], map(str.lower, pieces[1::2]), strict=True):
        if (end := body.rfind("endsolid")) < 0:
            raise ProblemError("it is truncated: a solid has no 'endsolid'. Export it again.")
        words = re.findall(r"vertex\s+(\S+)\s+(\S+)\s+(\S+)", body[:end])
        if len(words) != 3 * body.count("endfacet", 0, end):
            raise ProblemError(
                "it is damaged: not every facet has three vertices. Export it again."
            )
        try:
            points.append(np.array(words, float).reshape(-1, 3))
        except ValueError as error:
            raise ProblemError(
                f"a vertex is not three numbers ({error}). Export it again."
            ) from None
        owners += [name.strip()] * (len(words) // 3)
    groups = {name: np.flatnonzero(np.array(owners) == name) for name in dict.fromkeys(owners)}
    return np.concatenate(points), {name: rows for name, rows in groups.items() if name}


def _with_meshio(path: pathlib.Path) -> tuple[np.ndarray, list[Block]]:
    try:
        import meshio
    except ImportError:
        raise ImportError(
            f"Reading {path.name} needs meshio. Install it with: pip install 'pinn[mesh]'"
        ) from None
    with path.open("rb") as file:
        is_gmsh = re.search(rb"(?m)^\$(MeshFormat|Comments)", file.read(1024)) is not None
        file.seek(max(0, path.stat().st_size - 1024))
        if is_gmsh and not re.search(rb"\$End\w+\s*\Z", file.read()):
            raise ProblemError("it is truncated: its last section has no $End. Export it again.")
    try:
        # meshio prints what it could not read, and then exits.
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            mesh = meshio.gmsh.read(path) if is_gmsh else meshio.read(path)
    except (Exception, SystemExit) as error:
        cause = f" ({error})" if isinstance(error, Exception) and str(error) else ""
        raise ProblemError(
            f"meshio cannot read it{cause}, so it is damaged or in an unknown format. Export it "
            "again, as STL or from Gmsh without Mesh.SaveAll."
        ) from error
    return mesh.points, [Block(c.type, c.data, _groups(mesh, i)) for i, c in enumerate(mesh.cells)]


def _groups(mesh: Any, block: int) -> dict[str, np.ndarray]:
    """A physical group with no name goes by its number."""
    sets = {name: rows[block] for name, rows in mesh.cell_sets.items() if ":" not in name}
    groups = {name: np.asarray(rows, int) for name, rows in sets.items() if rows is not None}
    if "gmsh:physical" in mesh.cell_data:
        tags, dimension = mesh.cell_data["gmsh:physical"][block], mesh.cells[block].dim
        names = {tuple(np.ravel(key)): name for name, key in mesh.field_data.items()}
        for tag in np.unique(tags[tags > 0]).tolist():
            groups[names.get((tag, dimension), str(tag))] = np.flatnonzero(tags == tag)
    return {name: rows for name, rows in groups.items() if len(rows)}
