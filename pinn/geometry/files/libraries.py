"""The formats that optional libraries read: meshio, and VTK for its PolyData."""

import contextlib
import io
import pathlib
import re
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import ProblemError, warn
from ..elements import KINDS, Block

if TYPE_CHECKING:
    import meshio

# meshio gives quadratic cells in VTK's order. These are the nodes after the corners, in Gmsh's.
HEXAHEDRON = [8, 11, 16, 9, 17, 10, 18, 19, 12, 15, 13, 14]
WEDGE = [6, 8, 12, 7, 13, 14, 9, 11, 10]
PYRAMID = [5, 8, 9, 6, 10, 7, 11, 12]
QUADRATIC = {
    "line3": [2],
    "triangle6": [3, 4, 5],
    "quad8": [4, 5, 6, 7],
    "quad9": [4, 5, 6, 7, 8],
    "tetra10": [4, 5, 6, 7, 9, 8],
    "hexahedron20": HEXAHEDRON,
    "hexahedron27": [*HEXAHEDRON, 24, 22, 20, 21, 23, 25, 26],
    "wedge15": WEDGE,
    "wedge18": [*WEDGE, 15, 17, 16],
    "pyramid13": PYRAMID,
    "pyramid14": [*PYRAMID, 13],
}
ASTRAY = 0.6  # of an edge: how far its node may be from its middle. A half circle has 0.5.
ADVICE = "Export it again, as STL or in Gmsh's format."


def read_with_meshio(path: pathlib.Path) -> tuple[np.ndarray, list[Block]]:
    try:
        import meshio
    except ImportError:
        raise _missing(path, "meshio", "'pinn[mesh]'") from None
    if not path.name.lower().endswith(tuple(meshio.extension_to_filetypes)):
        raise ProblemError(f"meshio knows no format with the suffix {path.suffix!r}. {ADVICE}")
    # Its readers know these cells, but then fail to find them in this table.
    meshio._mesh.topological_dimension.update(wedge15=3, pyramid13=3)
    try:
        # meshio prints what it could not read, and then goes on or exits.
        with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
            mesh = meshio.read(path)
    except ModuleNotFoundError as error:
        raise _missing(path, str(error.name), str(error.name)) from None
    except (Exception, SystemExit) as error:
        cause = said.getvalue().partition("\n")[0] if isinstance(error, SystemExit) else repr(error)
        raise ProblemError(
            f"meshio cannot read it{f' ({cause})' if cause else ''}, so it is damaged, or has a "
            f"format or cells that meshio lacks. {ADVICE}"
        ) from error
    if skipped := re.search(r"cannot\s+handle\s+\(type\s+(\d+)", said.getvalue()):
        raise ProblemError(f"it has cells of VTK's type {skipped[1]}, which meshio lacks. {ADVICE}")
    blocks = [_block(mesh, i) for i, each in enumerate(mesh.cells) if len(each)]
    for name in sorted({name for block in blocks for name in block.groups}):
        if re.fullmatch(r"G_\dD_-\d+", name):
            warn(
                f"Mesh: Gmsh wrote the reversed members of a physical group apart, as {name!r}, so "
                "that group lacks them. Export it in Gmsh's own format, or name both parts."
            )
    return mesh.points, blocks


def _block(mesh: "meshio.Mesh", index: int) -> Block:
    name = mesh.cells[index].type
    if (kind := name.rstrip("0123456789")) not in KINDS:
        raise ProblemError(f"it has cells of type {name}. Export triangles or tetrahedra.")
    cells, corners = mesh.cells[index].data.astype(int), KINDS[kind].corners
    if cells.shape[1] < corners or cells.min() < 0 or cells.max() >= len(mesh.points):
        raise ProblemError("it is damaged: a cell lacks one of its nodes. Export it again.")
    groups = _groups(mesh, index)
    if name in QUADRATIC and cells.shape[1] == corners + len(QUADRATIC[name]):
        block = Block(kind, 2, cells[:, [*range(corners), *QUADRATIC[name]]], groups)
        if _is_in_order(mesh.points, block):
            return block
    if name != kind:
        warn(
            f"Mesh: the cells of type {name} are taken as straight, since the order of their "
            "nodes is not known. Export them in Gmsh's format to keep their curves."
        )
    return Block(kind, 1, cells[:, :corners], groups)


def _is_in_order(points: np.ndarray, block: Block) -> bool:
    """meshio leaves the nodes of some formats, such as Exodus, in the order of the file."""
    for node, edge in enumerate(KINDS[block.kind].edges.split(), KINDS[block.kind].corners):
        start, end, middle = (points[block.cells[:, int(i)]] for i in (*edge, node))
        away, length = np.linalg.norm([middle - (start + end) / 2, end - start], axis=2)
        if (away > ASTRAY * length).any():
            return False
    return True


def _groups(mesh: "meshio.Mesh", block: int) -> dict[str, np.ndarray]:
    """Sets of cells, MED's groups, and the physical groups of a mesh that came from Gmsh."""
    sets = {name: rows[block] for name, rows in mesh.cell_sets.items() if ":" not in name}
    groups = {name: np.asarray(rows, int) for name, rows in sets.items() if rows is not None}
    labels: dict[str, list[int]] = {}
    if "gmsh:physical" in mesh.cell_data:
        tags, dimension = np.abs(mesh.cell_data["gmsh:physical"][block]), mesh.cells[block].dim
        names = {tuple(np.ravel(key)): name for name, key in mesh.field_data.items()}
        for tag in np.unique(tags[tags > 0]).tolist():
            labels.setdefault(names.get((tag, dimension), str(tag)), []).append(tag)
    elif "cell_tags" in mesh.cell_data:
        tags = mesh.cell_data["cell_tags"][block]
        for family, own in getattr(mesh, "cell_tags", {}).items():
            for name in own:
                labels.setdefault(name.strip("\0 "), []).append(family)
    groups |= {name: np.flatnonzero(np.isin(tags, own)) for name, own in labels.items()}
    return {name: rows for name, rows in groups.items() if len(rows)}


def read_polydata(path: pathlib.Path, is_xml: bool) -> tuple[np.ndarray, list[Block]]:
    """Its polygons and strips as triangles, and its lines as segments."""
    try:
        from vtkmodules import vtkCommonCore, vtkFiltersCore, vtkIOLegacy, vtkIOXML
        from vtkmodules.util.numpy_support import vtk_to_numpy
    except ImportError:
        raise _missing(path, "vtk, since it is PolyData", "vtk") from None
    reader = vtkIOXML.vtkXMLPolyDataReader() if is_xml else vtkIOLegacy.vtkPolyDataReader()
    reader.SetFileName(str(path))
    # VTK raises nothing: it reports to this window, and returns what it has read so far.
    window, said = vtkCommonCore.vtkOutputWindow, vtkCommonCore.vtkStringOutputWindow()
    before = window.GetInstance()
    window.SetInstance(said)
    try:
        reader.Update()
    finally:
        window.SetInstance(before)
    data = reader.GetOutput()
    if (report := said.GetOutput().strip()) or not data.GetNumberOfCells():
        cause = report.splitlines()[-1].rpartition("): ")[2] if report else "it finds no cells"
        raise ProblemError(f"VTK cannot read it ({cause}), so it is damaged. {ADVICE}")
    for cells in (data.GetLines(), data.GetPolys(), data.GetStrips()):
        nodes = vtk_to_numpy(cells.GetConnectivityArray())
        if ((nodes < 0) | (nodes >= data.GetNumberOfPoints())).any():
            raise ProblemError("it is damaged: a cell lacks one of its nodes. Export it again.")
    splitter = vtkFiltersCore.vtkTriangleFilter()
    splitter.SetInputData(data)
    splitter.Update()
    data = splitter.GetOutput()
    blocks = []
    for kind, cells in (("line", data.GetLines()), ("triangle", data.GetPolys())):
        nodes = vtk_to_numpy(cells.GetConnectivityArray()).astype(int)
        blocks.append(Block(kind, 1, nodes.reshape(-1, KINDS[kind].corners), {}))
    return vtk_to_numpy(data.GetPoints().GetData()).copy(), blocks


def _missing(path: pathlib.Path, library: str, package: str) -> ImportError:
    return ImportError(
        f"Reading {path.name} needs {library}. Install it with: pip install {package}"
    )
