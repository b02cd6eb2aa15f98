"""The solvers in benchmarks/pinnacle/references, at small sizes, against independent checks."""

import pathlib
import sys

import numpy as np
import pytest
import skfem
from numpy import cos, exp, pi, sin
from skfem.models import mass

from problems import four_holes, screened_holes
from problems._flow import probes

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "benchmarks" / "pinnacle"))

import inputs  # noqa: E402
import references  # noqa: E402
from references import cosines, elements, flows, fourier, waves  # noqa: E402

X, Y = np.random.default_rng(0).uniform(0.02, 0.98, (2, 200))
NUDGES = np.array([0, 1, -1, 1j, -1j])


def distance(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def stencil(solve, x, y, h):
    """For each field: its values, their slopes in x and y, and their Laplacian."""
    z = (x + 1j * y + h * NUDGES[:, None]).ravel()
    for field in solve(z.real, z.imag).values():
        f, east, west, north, south = np.split(field.astype(float), 5, axis=-1)
        bending = (east + west + north + south - 4 * f) / h**2
        yield f, (east - west) / (2 * h), (north - south) / (2 * h), bending


def test_the_exponential_steps_are_of_fourth_order():
    linear = np.array([-1e-9, -0.5, -8.0])
    exact = 1 / (exp(-linear) + -np.expm1(-linear) / linear)  # of u_t = linear · u − u², from 1
    steppers = (fourier.stepper(linear, lambda u, t: -(u**2), h) for h in (0.04, 0.02))
    coarse, fine = (abs(advance(np.ones(3), 0, 1) / exact - 1) for advance in steppers)
    assert (fine < 1e-5).all() and (coarse > 12 * fine).all()


def test_burgers_starts_as_stated_and_obeys_its_equation():
    start = fourier.burgers2d_c(64, np.zeros(1), np.zeros(1), np.zeros(1))
    assert np.ravel([*start.values()]) == pytest.approx([0.609343, 1.394456], abs=1e-6)
    t = np.array([0, 0.0115, 0.012, 0.0125])
    u, v = stencil(lambda x, y: fourier.burgers2d_c(128, x, y, t), 4 * X, 4 * Y, 0.001)
    for f, f_x, f_y, bending in (u, v):
        rate = (0.001 * bending - u[0] * f_x - v[0] * f_y)[2]
        assert distance((f[3] - f[1]) / 0.001, rate) < 2e-3


def test_the_long_heat_obeys_its_equation_on_the_whole_square():
    t = np.array([0, 0.498, 0.5, 0.502])
    ((u, _, _, bending),) = stencil(
        lambda x, y: fourier.heat2d_lt((192, 0.002), x, y, t), X, Y, 1e-4
    )
    assert u[0] == pytest.approx(sin(4 * pi * X) * sin(3 * pi * Y), abs=1e-12)
    source = 5 * sin(u[2] ** 2) * (1 + 2 * sin(pi / 8)) * sin(4 * pi * X) * sin(2 * pi * Y)
    assert distance((u[3] - u[1]) / 0.004, 0.001 * bending[2] + source) < 1e-2


def test_gray_scott_obeys_its_equations():
    x, y, t = 0.4 * X - 0.2, 0.4 * Y - 0.2, np.array([0, 0.9, 1, 1.1])
    (u, *_, lap_u), (v, *_, lap_v) = stencil(lambda *p: fourier.gs((96, 0.1), *p, t), x, y, 0.005)
    assert v[0] == pytest.approx(exp(-80 * ((x - 0.05) ** 2 + (y - 0.02) ** 2)), abs=1e-5)
    assert distance((u[3] - u[1]) / 0.2, (1e-5 * lap_u + 0.04 * (1 - u) - u * v**2)[2]) < 2e-3
    assert distance((v[3] - v[1]) / 0.2, (5e-6 * lap_v - 0.1 * v + u * v**2)[2]) < 2e-3


@pytest.mark.parametrize(
    ("name", "other"), [("poisson2d_c", four_holes), ("poisson2d_cg", screened_holes)]
)
def test_the_drilled_plates_agree_with_fundamental_solutions(name, other):
    points = {axis: values[:200] for axis, values in references.CASES[name].points().items()}
    assert (
        distance(getattr(elements, name)(30, **points)["u"], other.reference(**points)["u"]) < 1e-4
    )


def test_the_cells_meet_the_robin_condition_whatever_their_conductivity():
    tables = np.random.default_rng(1).uniform(0.3, 3, (3, 5, 5))
    y, inwards = np.arange(-8.0, 9, 4), np.array([[0], [1e-6]])
    x, y = np.reshape(np.broadcast_arrays(10 - inwards, y), (2, -1))
    wall, inner = elements.poisson2d_ms((3, 2), x, y, tables)["u"].reshape(2, 5)
    assert distance((inner - wall) / 1e-6, wall) < 1e-2


def test_the_pipes_meet_their_robin_conditions():
    walls, inwards = np.array([5.001, 3.601, 7.999]) + [3j, 0, 1j], np.array([1, 1, -1])
    solve = lambda x, y: elements.heat2d_cg(0.6, x, y, np.array([0, 1.0]))  # noqa: E731
    ((u, u_x, _, _),) = stencil(solve, walls.real, walls.imag, 1e-4)
    assert not u[0].any()
    assert u[1] - inwards * u_x[1] == pytest.approx([5, 1, 0.1], rel=2e-2)


def test_heat_in_one_phase_follows_its_one_mode(monkeypatch):
    monkeypatch.setattr(inputs, "phases", lambda: np.ones((48, 48), bool))
    t, rate = np.array([[0.004], [0.3]]), 2 * 26 * pi**2
    history = (200 * (exp(1j * pi * t) - exp(-rate * t)) / (rate + 1j * pi)).imag
    found = elements.heat2d_vc((4, 0), X, Y, t[:, 0])["u"]
    assert distance(found, history * sin(pi * X) * sin(5 * pi * Y)) < 1e-3


def test_two_methods_agree_on_waves_in_two_phases():
    image, x, y, t = np.zeros((8, 8), bool), 2 * X - 1, 2 * Y - 1, np.linspace(0, 0.3, 4)
    image[:5, 3:] = image[1, 1:] = True
    mesh, phases = elements.pixel_mesh(image, 0.25, 2)
    basis = skfem.Basis(skfem.MeshTri(2 * mesh.p - 1, mesh.t), skfem.ElementTriP4())
    assert basis.dx[phases].sum() == pytest.approx((4.5 * 4.5 + 2) * (2 / 7) ** 2)
    matrices = elements.conduction(basis, np.where(phases, 12, 1)), mass.assemble(basis)
    start = exp(-((basis.doflocs[0] + 0.5) ** 2 + basis.doflocs[1] ** 2) / 0.18)
    squares, shapes = elements.modes(*matrices, start, *probes(x, y, basis), 300**2, 120)
    found = waves.wave2d_cg(image, 14, x, y, t)["u"]
    assert distance(found, cos(np.outer(t, np.sqrt(squares))) @ shapes) < 1e-2


def test_the_weights_leave_out_the_cap_of_a_ball():
    cap = pi * 0.1**2 * (3 * 0.2 - 0.1) / 3
    assert cosines.weights(24, [(0.4, 0.3, 0.6, 0.2)], 0, 0.5).sum() == pytest.approx(0.5 - cap)


def test_the_cosines_find_a_field_with_no_flux_through_a_cavity():
    """A function of r that is flat on the cavity, and on the walls, whose distance is 1/2."""

    def field(r):
        return exp(-(((r - 0.15) / 0.1) ** 2)) + 1

    def source(x, y, z):
        r = np.sqrt((x - 0.5) ** 2 + (y - 0.5) ** 2 + (z - 0.5) ** 2)
        slope, bump = -200 * (r - 0.15), field(r) - 1
        bending = (slope**2 - 200 + 2 * slope / np.maximum(r, 0.05)) * bump
        return np.where(z < 0.5, 64, 100) * field(r) - bending

    points = np.random.default_rng(2).random((3, 500))
    r = np.linalg.norm(points - 0.5, axis=0)
    found = cosines.screened(source, [(0.5, 0.5, 0.5, 0.15)], 32, points[:, r > 0.15])
    assert distance(found, field(r[r > 0.15])) < 1e-3


def test_the_pulsing_flow_starts_from_its_first_pressure_and_has_no_traction_at_the_outlet():
    x, y = np.r_[2 * X[:20], np.full(3, 1.9999)], np.r_[Y[:20], 0.3, 0.5, 0.7]
    t = np.array([0, 0.008, 0.3])
    u, v, p = stencil(lambda x, y: flows.ns2d_lt((14, 0.002), x, y, t), x, y, 1e-5)
    assert distance(p[0][1], p[0][0]) < 5e-2
    assert abs(u[2] + v[1])[2, 20:].max() < 0.1 * abs(v[1])[2, 20:].max()


def test_a_reference_is_cached_and_compared_with_a_file_once_there_is_one(tmp_path, monkeypatch):
    def solve(size, x, y, t):
        return {"u": (1 + 1 / size) * np.outer(t, x), "v": (1 + 1 / size) * np.outer(t, y)}

    box, times = {"x": (0, 1), "y": (2, 3)}, np.array([1.0, 2, 3])
    case = references.Case(solve, box, "size {}", (1, 4), times, 7, file="plane.dat", every=2)
    monkeypatch.setitem(references.CASES, "plane", case)
    assert references.reference("plane", tmp_path, tmp_path / "cache").published is None
    (tmp_path / "plane.dat").write_text("% x y u v\n1 2 1 2 3 2 4 6\n0 1 0 0 0 1 2 3\n")
    references.reference("plane", tmp_path, tmp_path / "cache")
    found = references.reference("plane", None, tmp_path / "cache")
    assert (found.change, found.published) == pytest.approx((0.6, 0.25))
    assert found.method == "size 4" and set(found.points["t"]) == {1, 3}
    assert found.fields["v"] == pytest.approx(1.25 * found.points["t"] * found.points["y"])


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(ValueError, match="The cases are burgers1d_c"):
        references.reference("burgers", None, tmp_path)
    with pytest.raises(ValueError, match="coefficient tables"):
        references.reference("poisson2d_ms", None, tmp_path)
