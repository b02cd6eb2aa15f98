import csv
import dataclasses
from urllib.parse import unquote
from xml.etree import ElementTree

import jax.numpy as jnp
import meshio
import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose

import pinn
from pinn import Ball, Box, Field, ProblemError, Time, d, grad
from pinn.system.setup import set_up
from tests.test_solution import exact

SQUARE = Box(x=(0, 1), y=(0, 1))
HOLED = SQUARE - Ball(x=0.5, y=0.5, radius=0.2)


@pytest.fixture(scope="module")
def plate():
    fields = ["u", Field("w", shape=(2,))]
    return exact(HOLED, fields, lambda x, y: [x * y, x**2, 3 * y])


@pytest.fixture(scope="module")
def room():
    domain = Box(x=(0, 2), y=(0, 1), z=(0, 4)) * Time(t=(0, 1))
    return exact(domain, "u", lambda x, y, z, t: x + 10 * y + z * t)


@pytest.mark.parametrize("name", ["plate.vtu", "plate.vtk"])
def test_vtk_holds_a_shape_with_its_vectors_and_tensors(plate, tmp_path, name):
    path = plate.export(tmp_path / name, resolution=31, quantities={"slope": lambda w: grad(w)})
    mesh = meshio.read(path)
    x, y, z = mesh.points.T
    assert_allclose(mesh.point_data["u"].ravel(), x * y)
    assert_allclose(mesh.point_data["w"], np.column_stack([x**2, 3 * y, z]))
    assert_allclose(mesh.point_data["slope"], np.column_stack([2 * x, z, z, z, z + 3, z, z, z, z]))
    triangles = mesh.points[mesh.cells_dict["triangle"]]
    areas = np.cross(*(triangles[:, 1:] - triangles[:, :1]).transpose(1, 0, 2))[:, 2] / 2
    assert_allclose(areas.sum(), 1 - 0.04 * np.pi, 1e-3)
    assert_allclose(np.hypot(x - 0.5, y - 0.5).min(), 0.2, 1e-5)
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_a_series_lists_a_file_of_bricks_for_each_time(room, tmp_path):
    index = room.export(tmp_path / 'a & "b".pvd', t=[0, 0.25, 1], resolution=3)
    entries = ElementTree.parse(index).findall("Collection/DataSet")
    assert [float(entry.get("timestep")) for entry in entries] == [0, 0.25, 1]
    for entry in entries:
        mesh = meshio.read(tmp_path / entry.get("file"))
        assert_allclose(mesh.point_data["u"], mesh.points @ [1, 10, float(entry.get("timestep"))])
    square = [[0, 0], [1, 0], [1, 0.5], [0, 0.5]]
    first = mesh.points[mesh.cells_dict["hexahedron"][0]]
    assert first.tolist() == [[*corner, z] for z in (0, 2) for corner in square]
    assert len(ElementTree.parse(room.export(index, resolution=2)).findall("*/DataSet")) == 21


def test_a_slice_keeps_its_place_and_time_can_be_an_axis(room, tmp_path):
    mesh = meshio.read(room.export(tmp_path / "u.vtu", y=0.5, t=1, resolution={"x": 3, "z": 4}))
    assert len(mesh.cells_dict["quad"]) == 6 and (mesh.points[:, 1] == 0.5).all()
    rod = exact(Time(t=(0, 2)) * Box(x=(0, 1)), "u", lambda t, x: x + 10 * t)
    mesh = meshio.read(rod.export(tmp_path / "u.vtu", resolution=3))
    assert_allclose(mesh.point_data["u"], mesh.points @ [1, 10, 0])


def test_the_components_of_a_flow_are_also_written_as_a_vector(tmp_path):
    flow = exact(SQUARE, ["u", "v"], lambda x, y: [x, -y])
    mesh = meshio.read(flow.export(tmp_path / "u.vtu", resolution=3))
    assert_allclose(mesh.point_data["velocity"], mesh.points * [1, -1, 0])


def test_a_field_of_a_subdomain_is_nan_elsewhere(tmp_path):
    fields = ["u", Field("q", where=Ball(x=0, y=0, radius=0.5))]
    solution = exact(SQUARE, fields, {"u": lambda x, y: x, "q": lambda x, y: y})
    mesh = meshio.read(solution.export(tmp_path / "q.vtu", resolution=21))
    x, y, _ = mesh.points.T
    assert_allclose(mesh.point_data["q"], np.where(np.hypot(x, y) < 0.50001, y, np.nan))
    assert (np.abs(np.hypot(x, y) - 0.5) < 1e-5).sum() > 20


def test_csv_has_a_row_for_each_point_inside_with_every_digit(plate, tmp_path):
    mapped = dataclasses.replace(plate, _error_map=lambda p: -p[:, :1] * np.ones(3))
    path = mapped.export(tmp_path / "plate.csv", resolution=8, errors=True)
    table = pandas.read_csv(path)
    assert list(table) == ["x", "y", "u", "w[0]", "w[1]", "u.error", "w.error[0]", "w.error[1]"]
    assert len(table) == 60 and np.hypot(table.x - 0.5, table.y - 0.5).min() > 0.2
    assert_allclose(table[["u", "u.error"]].T, [table.x * table.y, table.x], 1e-14)


def test_npz_has_the_axes_and_is_nan_in_a_hole(plate, tmp_path):
    quantities = {"file": lambda u, x: d(u, x), "allow_pickle": lambda x: x > 0.5}
    path = plate.export(tmp_path / "a.npz", x=[0, 0.5], resolution=5, quantities=quantities)
    with np.load(path) as arrays:
        assert list(arrays) == ["x", "y", "u", "w", "file", "allow_pickle"]
        assert_allclose(arrays["y"], [0, 0.25, 0.5, 0.75, 1])
        assert_allclose(arrays["file"], [arrays["y"], [0, 0.25, np.nan, 0.75, 1]])
        assert arrays["w"].shape == (2, 5, 2)


def test_complex_fields_and_ranges(tmp_path):
    sweep, field = {"k": pinn.Range(1, 100, log=True)}, Field("u", complex=True)
    solution = exact(Box(x=(0, 1)), field, lambda x, k: [x, jnp.log10(k)], parameters=sweep)
    with np.load(solution.export(tmp_path / "u.npz", x=0.5, resolution=3)) as arrays:
        assert_allclose(arrays["u"], 0.5 + 1j * np.arange(3))
    assert_allclose(pandas.read_csv(solution.export(tmp_path / "u.csv", k=10))["u.imag"], 1)
    assert_allclose(meshio.read(solution.export(tmp_path / "u.vtu", k=10)).point_data["u.imag"], 1)
    with pytest.raises(ProblemError, match="no axis for the Range k"):
        solution.export(tmp_path / "u.vtu")


def test_a_loaded_solution_is_exported_and_drawn_alike(tmp_path):
    fields = ["u", Field("q", where=Box(x=(0, 0.5)))]
    problem = pinn.Problem(HOLED, fields, lambda u: u - 1)
    model = set_up(problem, None, "float64").model(np.random.default_rng(0))
    solution = pinn.Solution(problem, model, "finished", "", {}, {}, {}, {})
    solution.save(tmp_path / "u.pinn")
    both = solution, pinn.load(tmp_path / "u.pinn")
    first, second = (s.export(tmp_path / "u.vtu", resolution=9).read_bytes() for s in both)
    assert first == second
    first, second = (s.plot(tmp_path / "q.png", fields="q", y=0.5).axes[0].lines[0] for s in both)
    assert_allclose(first.get_ydata(), second.get_ydata(), 0)


def test_names_stay_text(plate, tmp_path):
    names = ['=1+2, "σ" <b> & 5%', " @sum", "du/dx"]
    options = {"fields": [], "quantities": dict.fromkeys(names, lambda u: u), "resolution": 5}
    assert list(meshio.read(plate.export(tmp_path / "a.vtu", **options)).point_data) == names
    old = meshio.read(plate.export(tmp_path / "a.vtk", **options))
    assert list(map(unquote, old.point_data)) == names
    with open(plate.export(tmp_path / "a.csv", **options), encoding="utf-8") as file:
        assert next(csv.reader(file)) == ["x", "y", "'" + names[0], "' @sum", "du/dx"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("u.xlsx", {}, "cannot tell a format"),
        ("missing/u.csv", {}, "cannot write"),
        ("u.vtu", {}, "End the name in .pvd"),
        ("u.vtu", {"x": 0, "y": 0, "z": 0}, "one to three free axes"),
        ("u.pvd", {"resolution": 200}, "past the limit"),
        ("u.pvd", {"resolution": {"t": 5000}}, "at most 1,000 files"),
        ("u.pvd", {"resolution": 1.5}, "resolution must be a whole number"),
        ("u.pvd", {"t": [1, 0]}, "rising numbers"),
        ("u.pvd", {"t": [0, 2]}, "t = 2 is outside"),
        ("u.pvd", {"x": [1]}, "makes no cells"),
        ("u.csv", {"s": 0}, "'s' is not a coordinate"),
        ("u.csv", {"fields": "w"}, "'w' is not a field"),
        ("u.csv", {"fields": []}, "nothing to write"),
        ("u.csv", {"errors": True}, "no map of its error"),
        ("u.csv", {"quantities": [abs]}, "must be a dict"),
        ("u.csv", {"quantities": {"x": abs}}, "already names"),
        ("u.npz", {"quantities": {"../a": abs}}, "cannot name a quantity"),
        ("u.csv", {"quantities": {"a": lambda s: s}, "resolution": 2}, "quantity 'a'"),
    ],
)
def test_bad_requests_are_named_and_leave_no_file(room, tmp_path, name, options, message):
    with pytest.raises(ProblemError, match=message):
        room.export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_an_interrupted_series_leaves_the_earlier_one_whole(room, tmp_path):
    def contents():
        return {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    def interrupt(points):
        if points[0, 3] == 1:
            raise KeyboardInterrupt
        return points[:, :1]

    room.export(tmp_path / "u.pvd", t=[0, 1], resolution=2)
    before, failing = contents(), dataclasses.replace(room, _error_map=interrupt)
    with pytest.raises(KeyboardInterrupt):
        failing.export(tmp_path / "u.pvd", t=[0, 1], resolution=3, errors=True)
    assert contents() == before and len(before) == 3
