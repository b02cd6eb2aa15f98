"""VTK's unstructured grids, in XML and in the older binary format, and ParaView's series."""

import base64
import contextlib
import zlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import numpy as np

from ...core.atomic import replacing
from ...core.errors import ProblemError
from ...geometry.cells import section
from ...results.flows import loose_velocity
from .contents import Contents
from .grid import Grid

FRAMES, MOST_FRAMES = 21, 1000
# VTK's numbers for cells, by their dimension and their count of corners.
CELL_TYPES = {(1, 2): 3, (2, 3): 5, (2, 4): 9, (3, 4): 10, (3, 8): 12}
XML_TYPES = {"float64": "Float64", "int32": "Int32", "uint8": "UInt8"}
OPENING = '<?xml version="1.0" encoding="UTF-8"?>\n<VTKFile version="1.0" byte_order="LittleEndian"'


class Scene:
    """Cells that span some axes, with the arrays that ParaView colours them by."""

    def __init__(self, grid: Grid, contents: Contents, axes: Sequence[int]) -> None:
        domain, problem = grid.domain, contents.problem
        if swept := [domain.labels[axis] for axis in axes if axis in domain.ranges]:
            raise ProblemError(
                f"VTK has no axis for the Range {swept[0]}. Give it one value, or write a .npz."
            )
        if not 1 <= len(axes) <= 3 or not set(axes) & set(domain.space):
            raise ProblemError(
                "VTK takes one to three free axes of space. Give the other coordinates a value, or "
                "write a .csv or a .npz."
            )
        lines = grid.lines(axes)
        if any(len(line) < 2 for line in lines.values()):
            raise ProblemError("a list of one value makes no cells. Give a number, or more values.")
        parts = list(dict.fromkeys(problem.subdomains.values()))
        cells = section(domain, grid.point, lines, parts, grid.listed)
        if not len(cells.corners):
            raise ProblemError(
                "no cell of the grid lies in the domain. Move the slice, or raise resolution=."
            )
        # A slice keeps its place in space, so that it lines up with other files.
        shown = [*domain.space, *(axis for axis in axes if axis == domain.time)]
        shown = shown if len(shown) <= 3 else list(axes)
        self.places = np.pad(cells.points[:, shown], [(0, 0), (0, 3 - len(shown))])
        self.corners = cells.corners.astype("int32")
        self.kind = CELL_TYPES[len(axes), cells.corners.shape[1]]
        self._points, self._contents, self._domain = cells.points, contents, domain
        flow = loose_velocity(problem, contents.solution.network)
        self._flow = [problem.outputs[column] for column in flow or ()]

    def arrays(self, time: float | None = None) -> dict[str, np.ndarray]:
        """Each [point, component]. Vectors and tensors of the plane are given three dimensions."""
        points = self._points.copy()
        arrays: dict[str, np.ndarray] = {}
        if time is not None:
            points[:, self._domain.time] = time
        found = self._contents(points)
        if self._flow and set(self._flow) <= set(found) and "velocity" not in found:
            found["velocity"] = np.stack([found[name] for name in self._flow], axis=1)
        for name, values in found.items():
            if len(self._domain.space) == 2 and values.shape[1:] in ((2,), (2, 2)):
                values = np.pad(values, [(0, 0)] + [(0, 1)] * (values.ndim - 1))
            values = values.reshape(len(values), -1)
            parts = {f"{name}.real": values.real, f"{name}.imag": values.imag}
            arrays |= parts if np.iscomplexobj(values) else {name: values}
        return arrays


def write_vtu(path: Path, grid: Grid, contents: Contents) -> None:
    with replacing(path) as draft:
        scene = _still(grid, contents)
        draft.write_text(_document(scene, _geometry(scene), scene.arrays()), "utf-8")


def write_series(path: Path, grid: Grid, contents: Contents) -> None:
    """A file for each time, beside the index. None is replaced until all are written."""
    if (time := grid.domain.time) is None:
        raise ProblemError("a .pvd is a series in time, but there is no Time. Write a .vtu.")
    if not path.name.isprintable():
        raise ProblemError(f"XML cannot hold the name {path.name!r}. Choose a plainer one.")
    times = grid.steps(time, FRAMES, MOST_FRAMES).tolist()
    with contextlib.ExitStack() as files:
        index = files.enter_context(replacing(path))  # entered first, so replaced last
        scene = Scene(grid, contents, [axis for axis in grid.free if axis != time])
        geometry, entries = _geometry(scene), ""
        for number, t in enumerate(times):
            frame = path.with_name(f"{path.stem}_{number:04}.vtu")
            document = _document(scene, geometry, scene.arrays(t))
            files.enter_context(replacing(frame)).write_text(document, "utf-8")
            entries += f'<DataSet timestep="{t!r}" part="0" file={quoteattr(frame.name)}/>\n'
        closing = f'type="Collection">\n<Collection>\n{entries}</Collection>\n</VTKFile>\n'
        index.write_text(f"{OPENING} {closing}", "utf-8")


def write_legacy(path: Path, grid: Grid, contents: Contents) -> None:
    with replacing(path) as draft, open(draft, "wb") as file:

        def write(header: str, values: np.ndarray, dtype: str) -> None:
            file.write(f"{header}\n".encode() + values.astype(dtype).tobytes() + b"\n")

        scene = _still(grid, contents)
        arrays, (count, width), size = scene.arrays(), scene.corners.shape, len(scene.places)
        file.write(b"# vtk DataFile Version 4.2\npinn\nBINARY\nDATASET UNSTRUCTURED_GRID\n")
        write(f"POINTS {size} double", scene.places, ">f8")
        write(f"CELLS {count} {count * (width + 1)}", np.insert(scene.corners, 0, width, 1), ">i4")
        write(f"CELL_TYPES {count}", np.full(count, scene.kind), ">i4")
        file.write(f"POINT_DATA {size}\nFIELD values {len(arrays)}\n".encode())
        for name, values in arrays.items():
            write(f"{quote(name)} {values.shape[1]} {size} double", values, ">f8")


def _still(grid: Grid, contents: Contents) -> Scene:
    """Time can be an axis of the picture beside one of space."""
    time = grid.domain.time
    if time in grid.free and len(set(grid.free) & set(grid.domain.space)) > 1:
        raise ProblemError(
            "this format holds one moment. End the name in .pvd for the whole series, or give "
            f"the time, as in {grid.domain.labels[time]}={grid.domain.upper[time]:g}."
        )
    return Scene(grid, contents, sorted(grid.free, key=lambda axis: axis == time))


def _geometry(scene: Scene) -> str:
    count, width = scene.corners.shape
    cells = {
        "connectivity": scene.corners.ravel(),
        "offsets": width * np.arange(1, count + 1, dtype="int32"),
        "types": np.full(count, scene.kind, "uint8"),
    }
    listed = "".join(_array(name, values) for name, values in cells.items())
    return f"<Points>\n{_array('Points', scene.places)}</Points>\n<Cells>\n{listed}</Cells>\n"


def _document(scene: Scene, geometry: str, arrays: dict[str, np.ndarray]) -> str:
    active = ""
    for role, width in (("Scalars", 1), ("Vectors", 3)):
        if names := [name for name, values in arrays.items() if values.shape[1] == width]:
            active += f" {role}={quoteattr(names[0])}"
    data = "".join(_array(name, values) for name, values in arrays.items())
    return (
        f'{OPENING} type="UnstructuredGrid" header_type="UInt64" '
        'compressor="vtkZLibDataCompressor">\n<UnstructuredGrid>\n'
        f'<Piece NumberOfPoints="{len(scene.places)}" NumberOfCells="{len(scene.corners)}">\n'
        f"<PointData{active}>\n{data}</PointData>\n{geometry}"
        "</Piece>\n</UnstructuredGrid>\n</VTKFile>\n"
    )


def _array(name: str, values: np.ndarray) -> str:
    """Compressed as one block, after a header that is encoded apart."""
    raw = values.astype(values.dtype.newbyteorder("<")).tobytes()
    packed = zlib.compress(raw, 1)
    header = np.array([1, len(raw), len(raw), len(packed)], "<u8").tobytes()
    text = (base64.b64encode(header) + base64.b64encode(packed)).decode()
    several = values.ndim > 1 and values.shape[1] > 1
    components = f' NumberOfComponents="{values.shape[1]}"' if several else ""
    return (
        f'<DataArray type="{XML_TYPES[values.dtype.name]}" Name={quoteattr(name)}{components} '
        f'format="binary">{text}</DataArray>\n'
    )
