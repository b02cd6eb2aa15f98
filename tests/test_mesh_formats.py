"""The groups and cells of each format of mesh file, and why some files are refused."""

import codecs
import sys

import meshio
import pytest
from meshing import measure, meshed
from support import assert_close

from pinn import Mesh, ProblemError, ProblemWarning

# 2 × 1, with the curves 1 below, 2 on the right, 3 above and 4 on the left.
PLATE = 'SetFactory("OpenCASCADE"); Rectangle(1) = {0, 0, 0, 2, 1};'
# 1 × 2 × 3, with the surfaces 1 and 2 across x, 3 and 4 across y, and 5 and 6 across z.
BRICK = """SetFactory("OpenCASCADE"); Box(1) = {0, 0, 0, 1, 2, 3};
Physical Surface("wall") = {1, -2, 5}; Physical Volume("steel") = {1};"""
WALLED = PLATE + 'Physical Curve("wall") = {1, -3}; Physical Surface("plate") = {-1};'
PRISMS = PLATE + 'Extrude {0, 0, 3} {Surface{1}; Layers{2}; Recombine;} Physical Volume("a") = {1};'
VERSIONS = [{"MshFileVersion": v, "Binary": b} for v in (2.2, 4.1) for b in (0, 1)]


def measures(path):
    domain = Mesh(path)
    parts = {name: measure(domain.boundary([name])) for name in domain.parts}
    insides = {name: measure(domain.within(name).interior()) for name in domain.subdomains}
    return pytest.approx(parts), pytest.approx(insides)


@pytest.mark.parametrize("version", VERSIONS, ids=str)
@pytest.mark.parametrize(
    "script, parts, subdomains",
    [
        (WALLED, {"wall": 4}, {"plate": 2}),
        (BRICK, {"wall": 14}, {"steel": 6}),
        (
            PLATE + "Physical Curve(7) = {1, 2}; Physical Curve(8) = {-2, 4};"
            "Physical Surface(7) = {1}; Physical Surface(9) = {1};",
            {"7": 3, "8": 2},
            {"7": 2, "9": 2},
        ),
        (
            PLATE + 'Physical Curve("Wärme 1", 1) = {1, 2}; Physical Curve("cold", 2) = {2};'
            'Physical Surface("Wärme 1", 2) = {1};',
            {"Wärme 1": 3, "cold": 1},
            {"Wärme 1": 2},
        ),
    ],
    ids=["reversed curve", "reversed surface", "unnamed", "one name in two dimensions"],
)
def test_a_physical_group_is_whole(tmp_path, version, script, parts, subdomains):
    assert measures(meshed(tmp_path / "a.msh", script, **version)) == (parts, subdomains)


@pytest.mark.parametrize("binary", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"partitions": 3},
        {"partitions": 3, "PartitionCreateGhostCells": 1},
        {"partitions": 3, "PartitionCreateTopology": 0},
        {"partitions": 3, "MshFileVersion": 2.2},
        {"SaveAll": 1},
        {"SaveParametric": 1},
        {"FirstNodeTag": 10**9},
    ],
    ids=str,
)
def test_the_way_of_saving_changes_nothing(tmp_path, options, binary):
    path = meshed(tmp_path / "a.msh", BRICK, Binary=binary, **options)
    assert measures(path) == ({"wall": 14}, {"steel": 6})


@pytest.mark.parametrize("suffix", ["msh", "vtk", "inp", "med"])
def test_prisms_of_15_nodes(tmp_path, suffix):
    path = meshed(tmp_path / f"a.{suffix}", PRISMS, order=2, SecondOrderIncomplete=1)
    assert_close(measure(Mesh(path).boundary()), 22)


def test_the_groups_of_a_med_file(tmp_path, monkeypatch):
    with pytest.warns(ProblemWarning, match="reversed members.*'G_2D_-1'"):
        Mesh(meshed(tmp_path / "a.med", BRICK))
    path = meshed(tmp_path / "a.med", BRICK.replace("-2", "2") + 'Physical Surface("base") = {5};')
    assert measures(path) == ({"wall": 14, "base": 2}, {"steel": 6})
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="a.med needs h5py"):
        Mesh(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: text.replace(b"\n", b" \r\n\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"$Comments\nin $ per m\n$EndComments\n" + text.rstrip(),
    ],
)
@pytest.mark.parametrize("version", [2.2, 4.1])
def test_a_gmsh_file_that_an_editor_saved(tmp_path, change, version):
    path = meshed(tmp_path / "a.msh", WALLED, MshFileVersion=version)
    path.write_bytes(change(path.read_bytes()))
    assert measures(path) == ({"wall": 4}, {"plate": 2})


@pytest.mark.parametrize("version", VERSIONS, ids=str)
def test_a_gmsh_file_that_lacks_a_piece_is_refused(tmp_path, version):
    whole = (path := meshed(tmp_path / "a.msh", WALLED, **version)).read_bytes()
    for closing in (b"\n$EndNodes", b"\n$EndElements"):
        end = whole.index(closing)
        path.write_bytes(whole[: end - 12] + whole[end:])
        with pytest.raises(ProblemError, match="damaged"):
            Mesh(path)


def test_what_gmsh_wrote_and_is_not_read_is_refused_with_the_cause(tmp_path):
    for version in (1, 3, 4):
        with pytest.raises(ProblemError, match=f"version {version} of Gmsh's format"):
            Mesh(meshed(tmp_path / "a.msh", WALLED, MshFileVersion=version))
    for ghosts in (0, 1):
        options = {"PartitionSplitMeshFiles": 1, "PartitionCreateGhostCells": ghosts}
        meshed(tmp_path / "a.msh", WALLED, 0.3, partitions=3, **options)
        with pytest.raises(ProblemError, match="only partition 2 of 3"):
            Mesh(tmp_path / "a_2.msh")
    with pytest.raises(ProblemError, match="no format with the suffix '.unv'"):
        Mesh(meshed(tmp_path / "a.unv", WALLED))


def test_version_4_0_as_meshio_writes_it(tmp_path):
    mesh = meshio.Mesh([[0.0, 0, 0], [2, 0, 0], [0, 1, 0]], {"triangle": [[0, 1, 2]]})
    meshio.gmsh.write(tmp_path / "a.msh", mesh, "4.0", binary=False)
    assert_close(measure(Mesh(tmp_path / "a.msh").interior()), 1)


@pytest.mark.parametrize("suffix", ["vtp", "vtk"])
def test_polydata(tmp_path, monkeypatch, suffix):
    from vtkmodules import vtkFiltersSources, vtkIOLegacy, vtkIOXML

    source = vtkFiltersSources.vtkCylinderSource(resolution=6, radius=1, height=2)
    writer = vtkIOXML.vtkXMLPolyDataWriter if suffix == "vtp" else vtkIOLegacy.vtkPolyDataWriter
    path = tmp_path / f"a.{suffix}"
    writer(input_connection=source.GetOutputPort(), file_name=str(path)).Write()
    assert_close(measure(Mesh(path).boundary()), 12 + 3 * 3**0.5, 1e-5)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ProblemError, match="VTK cannot read it"):
        Mesh(path)
    monkeypatch.setitem(sys.modules, "vtkmodules", None)
    with pytest.raises(ImportError, match="PolyData.*pip install vtk"):
        Mesh(path)


def test_cells_that_meshio_skips_are_not_left_out(tmp_path):
    """A triangle, and beside it a strip of two."""
    arrays = {"connectivity": "0 1 2 1 3 2 4", "offsets": "3 7", "types": "5 6"}
    cells = "".join(
        f'<DataArray type="Int64" Name="{k}">{v}</DataArray>' for k, v in arrays.items()
    )
    (path := tmp_path / "a.vtu").write_text(
        '<VTKFile type="UnstructuredGrid" version="0.1"><UnstructuredGrid>'
        '<Piece NumberOfPoints="5" NumberOfCells="2"><Points>'
        '<DataArray type="Float64" NumberOfComponents="3">0 0 0 1 0 0 0 1 0 2 0 0 2 1 0</DataArray>'
        f"</Points><Cells>{cells}</Cells></Piece></UnstructuredGrid></VTKFile>"
    )
    with pytest.raises(ProblemError, match="VTK's type 6"):
        Mesh(path)


def test_nodes_in_another_order_are_not_taken_for_curves(tmp_path):
    script = BRICK + "Transfinite Surface{:}; Recombine Surface{:}; Transfinite Volume{1};"
    mesh = meshio.read(meshed(tmp_path / "a.vtk", script, order=2, SecondOrderIncomplete=1))
    as_in_exodus = mesh.cells_dict["hexahedron20"][:, [*range(12), 16, 17, 18, 19, 12, 13, 14, 15]]
    meshio.Mesh(mesh.points, {"hexahedron20": as_in_exodus}).write(tmp_path / "a.vtu")
    with pytest.warns(ProblemWarning, match="hexahedron20 are taken as straight"):
        assert_close(measure(Mesh(tmp_path / "a.vtu").boundary()), 22)
