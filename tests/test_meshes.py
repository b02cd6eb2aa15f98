"""Domains from STL and Gmsh files, which the tests write with other libraries."""

import sys

import meshio
import numpy as np
import pytest
import skfem
import trimesh
from skfem.io.meshio import to_meshio
from support import assert_close

from pinn import Ball, Box, Mesh, ProblemError


def measure(region):
    return region.quadrature()[2].sum()


def brick(extents=(1, 2, 3), centre=(0, 0, 0)):
    return trimesh.creation.box(extents).apply_translation(centre)


def saved(folder, content, name="part.stl"):
    if isinstance(content, trimesh.Trimesh):
        content = content.export(file_type="stl")
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("kind", ["stl", "stl_ascii"])
def test_a_surface_in_any_winding_encloses_its_volume(tmp_path, kind):
    ring = trimesh.creation.torus(1, 0.4, 12, 8)
    turned = np.random.default_rng(0).random((len(ring.faces), 1)) < 0.5
    mixed = trimesh.Trimesh(ring.vertices, np.where(turned, ring.faces[:, ::-1], ring.faces))
    domain = Mesh(saved(tmp_path, mixed.export(file_type=kind)), scale=2)
    points, normals, areas = domain.boundary().quadrature()
    assert_close(
        [areas.sum(), areas @ (points * normals)[:, 0]], [4 * ring.area, 8 * ring.volume], 1e-6
    )
    nodes, _, weights = domain.interior().quadrature()
    assert_close(weights @ nodes[:, 0] ** 2, areas @ (points**3 * normals)[:, 0] / 3, 1e-4)
    x, y, z = domain.interior().spread(1000, 3)[0].T
    sag = 2 * (1 - np.cos(np.pi / 12))  # of the chords around the ring
    assert (np.hypot(np.hypot(x, y) - 2, z) < 0.8 + sag).all()
    assert domain.contains(points[::97]).all()


def test_lines_through_edges_and_vertices_are_counted_once(tmp_path):
    domain = Mesh(saved(tmp_path, brick((2, 2, 2)).subdivide()))
    grid = np.indices((7, 7, 7)).reshape(3, -1).T / 2 - 1.5
    assert (domain.contains(grid) == (np.abs(grid) <= 1).all(axis=1)).all()


def test_cavities_named_solids_and_combinations(tmp_path):
    text = "".join(
        part.export(file_type="stl_ascii").replace("solid", f"solid {name}", 1) + "\n"
        for name, part in {"skin": brick((4, 4, 4)), "cavity": brick()}.items()
    )
    domain = Mesh(saved(tmp_path, text.replace("\n", "\r\n")))
    assert measure(domain.interior()) == pytest.approx(58)
    points, normals, areas = domain.boundary(["cavity"]).quadrature()
    assert areas @ (points * normals).sum(axis=1) == pytest.approx(-18)
    drilled = domain - Ball(x=1.2, y=0.3, radius=0.1, name="bore")
    areas = [measure(drilled.boundary([name])) for name in ("bore", "skin")]
    assert areas == pytest.approx([0.8 * np.pi, 96 - 0.02 * np.pi], rel=1e-5)


def test_rounding_between_facets_is_no_gap(tmp_path):
    corners = brick().triangles + np.random.default_rng(0).uniform(-2e-7, 2e-7, (12, 3, 3))
    loose = trimesh.Trimesh(corners.reshape(-1, 3), np.arange(36).reshape(-1, 3), process=False)
    assert measure(Mesh(saved(tmp_path, loose)).interior()) == pytest.approx(6, rel=1e-5)


def test_a_box_is_flush_with_a_face_in_single_precision(tmp_path):
    block = Mesh(saved(tmp_path, trimesh.creation.box(bounds=[[0, 0, 0], [0.1, 0.7, 0.3]])))
    for domain, area in [
        (block | Box(x=(0, 0.1), y=(0.7, 1), z=(0, 0.3)), 0.86),
        (block - Box(x=(0, 0.1), y=(0.2, 0.4), z=(0.1, 0.3)), 0.58),
        (block.within(Box(x=(0, 0.1), y=(0, 0.35), z=(0, 0.3))), 0.31),
        (block.within(Box(x=(0.03, 0.031), y=(0.2, 0.201), z=(0.299, 1))), 1e-6),
    ]:
        measures = [face.measure for face in domain.body.walls]
        assert sum(measures) == pytest.approx(area, rel=0.01) and min(measures) > area / 100


def gmsh(folder, kind, binary=False):
    """A unit square or cube in two halves along x, with its side x = 0 named."""
    names = {"triangle": ("Tri", "line"), "quad": ("Quad", "line"), "tetra": ("Tet", "triangle")}
    maker, side = (names | {"hexahedron": ("Hex", "quad")})[kind]
    mesh = getattr(skfem, f"Mesh{maker}")().refined(1)
    size, cells = mesh.dim(), to_meshio(mesh).cells[0].data
    inlet = mesh.facets[:, mesh.facets_satisfying(lambda p: p[0] == 0)].T
    tags = [np.full(len(inlet), 1), 1 + (mesh.p[0, cells].mean(axis=1) > 0.5)]
    meshio.Mesh(
        np.pad(mesh.p.T, ((0, 0), (0, 3 - size))),
        [(side, inlet), (kind, cells)],
        cell_data={"gmsh:physical": tags, "gmsh:geometrical": tags},
        field_data={"inlet": [1, size - 1], "left": [1, size], "right": [2, size]},
    ).write(folder / "part.msh", "gmsh22", binary=binary)
    return folder / "part.msh"


@pytest.mark.parametrize("kind", ["triangle", "quad", "tetra", "hexahedron"])
def test_physical_names_are_parts_and_subdomains(tmp_path, kind):
    domain = Mesh(gmsh(tmp_path, kind, binary=kind == "tetra"))
    assert (domain.parts, domain.subdomains) == (["inlet"], ["left", "right"])
    regions = domain.interior(), domain.within("left").interior(), domain.boundary(["inlet"])
    assert_close([measure(region) for region in regions], [1, 0.5, 1])
    points, normals, areas = domain.interface("right", "left").quadrature()
    assert (points[:, 0] == 0.5).all() and areas @ normals[:, 0] == pytest.approx(-1)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: trimesh.Trimesh(brick().vertices, brick().faces[1:]), "open.*3 of its edges"),
        (lambda: brick() + brick(centre=(0.3, 0.2, 0.1)), "crosses or lies against itself"),
        (lambda: brick().export(file_type="stl")[:-60], "announces 12.*holds 10.*truncated"),
        (lambda: brick().export(file_type="stl_ascii")[:-300], "truncated"),
        (lambda: brick().export(file_type="stl_ascii").replace("0.5", "0,5"), "not three numbers"),
        (lambda: brick().export(file_type="stl_ascii").replace("1.5", "nan"), "NaN"),
        (lambda: "solid a\nendsolid a", "no cells"),
        (lambda: "x,y\n1,2\n", "no STL file"),
        (lambda: "", "empty"),
    ],
)
def test_a_bad_surface_is_refused(tmp_path, make, message):
    with pytest.raises(ProblemError, match=f"part.stl.*{message}"):
        Mesh(saved(tmp_path, make()))


def test_other_bad_files_are_refused(tmp_path, monkeypatch):
    whole = gmsh(tmp_path, "triangle").read_bytes()
    for cut in range(20, len(whole) - 12, 37):
        with pytest.raises(ProblemError, match="truncated|cannot read|no cells"):
            Mesh(saved(tmp_path, whole[:cut], "cut.msh"))
    with pytest.raises(ProblemError, match="cannot read"):
        Mesh(saved(tmp_path, "nonsense", "part.vtk"))
    with pytest.raises(ProblemError, match="no such file"):
        Mesh(tmp_path / "missing.stl")
    monkeypatch.setattr("pinn.geometry.meshes.MOST_FACETS", 10)
    with pytest.raises(ProblemError, match="12 facets"):
        Mesh(saved(tmp_path, brick()))
    monkeypatch.setitem(sys.modules, "meshio", None)
    with pytest.raises(ImportError, match=r"pinn\[mesh\]"):
        Mesh(tmp_path / "part.vtk")
