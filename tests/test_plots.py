import dataclasses
import subprocess
import sys
from xml.etree import ElementTree

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from PIL import Image

import pinn
from pinn import Ball, Box, Data, Field, Polygon, ProblemError, Time, d
from tests.test_solution import exact


@pytest.fixture(autouse=True)
def headless():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def with_errors(solution):
    ones = np.ones(len(solution.problem.outputs))
    return dataclasses.replace(solution, _error_map=lambda p: -1e-6 * p[:, :1] * ones)


def titles(figure):
    return [axes.get_title() for axes in figure.axes]


@pytest.fixture(scope="module")
def room():
    domain = Box(x=(0, 2), y=(0, 1), z=(0, 4)) * Time(t=(0, 1))
    return exact(domain, "u", lambda x, y, z, t: x + 10 * y + z * t)


def test_a_curve_shows_the_field_in_full_digits_beside_its_error():
    figure = with_errors(exact(Box(s=(0, 1)), "u", lambda s: 101325 + s)).plot()
    figure.draw_without_rendering()
    field, error = figure.axes
    s, u = field.lines[0].get_data()
    assert_allclose(u - 101325, s, atol=1e-9)
    assert_allclose(error.lines[0].get_ydata(), 1e-6 * s)
    assert (field.get_xlabel(), field.get_ylabel()) == ("s", "u")
    assert any("101325.4" in tick.get_text() for tick in field.get_yticklabels())
    assert figure.get_suptitle() == "converged: estimated relative error 2.0e-06"


@pytest.mark.parametrize(("length", "aspect"), [(2, 1), (20, "auto")])
def test_maps_keep_their_shape_unless_elongated(length, aspect):
    domain = Box(x=(0, length), y=(0, 1))
    figure = exact(domain, ["u", "v"], lambda x, y: [x - 1e-2, y - 0.25]).plot()
    u, v = (axes.images[0] for axes in figure.axes)
    assert figure.axes[0].get_aspect() == aspect
    assert u.origin == "lower" and u.get_extent() == [0, length, 0, 1]
    assert_allclose(u.get_array()[0, [0, -1]], [0, length], atol=0.05)
    assert_allclose(v.get_array()[[0, -1], 0], [-0.25, 0.75], atol=0.01)
    assert (u.cmap.name, v.cmap.name, v.norm(0.0)) == ("viridis", "RdBu_r", 0.5)
    assert v.colorbar.ax.get_ylabel() == "v"


def test_space_and_time_get_a_map_and_profiles_and_a_source_its_own_curve():
    formulas = {"u": lambda t, x: x * t, "q": lambda x: x}
    solution = exact(Time(_t=(0, 2)) * Box(x=(0, 1)), ["u", Field("q", of="x")], formulas)
    field, profiles, error, source, _ = with_errors(solution).plot().axes
    assert (field.get_xlabel(), field.get_ylabel()) == ("x", "_t")
    assert profiles.get_legend().get_texts()[-1].get_text() == "_t = 2"
    x, u = profiles.lines[-1].get_data()
    assert_allclose(u, 2 * x)
    assert_allclose(error.images[0].get_clim(), [0, 2e-6], rtol=0.01)
    assert len(source.lines) == 1 and not source.images


def test_more_dimensions_get_snapshots_of_a_slice(room):
    figure = with_errors(room).plot()
    assert titles(figure) == [
        *(f"u at t = {t}" for t in (0, 0.5, 1)),
        "estimated error in u at t = 1",
    ]
    assert "slice at z = 2" in figure.get_suptitle()
    first, _, last = (axes.images[0] for axes in figure.axes[:3])
    assert_allclose(last.get_array() - first.get_array(), 2)
    assert first.get_clim() == last.get_clim()


def test_a_list_of_times_chooses_the_snapshots_or_the_profiles(room):
    figure = with_errors(room).plot(t=[0.2, 0.7])
    assert titles(figure) == ["u at t = 0.2", "u at t = 0.7", "estimated error in u at t = 0.7"]
    assert_allclose(figure.axes[1].images[0].get_array() - figure.axes[0].images[0].get_array(), 1)
    _, profiles = room.plot(x=0, y=0, t=np.array([0.1, 0.3])).axes
    assert [text.get_text() for text in profiles.get_legend().get_texts()] == ["t = 0.1", "t = 0.3"]
    assert_allclose([line.get_ydata()[-1] for line in profiles.lines], [0.4, 1.2])


def test_quantities_get_rows_over_the_axes_that_they_depend_on(tmp_path):
    plate = Box(x=(-1, 1), y=(-1, 1)) - Ball(x=0, y=0, radius=0.5)
    solution = with_errors(exact(plate, "u", lambda x, y: x * y**2))
    quantities = {r"$\q{$": lambda u: pinn.grad(u), "z": lambda y: 1j * y}
    figure = solution.plot(tmp_path / "q.png", quantities=quantities)
    assert titles(figure)[2:] == [r"$\q{$[0]", r"$\q{$[1]", "z.real", "z.imag"]
    x, y, values = pixels(figure.axes[3].images[0])
    assert_allclose(values, np.where(np.hypot(x, y) > 0.5, 2 * x * y, np.nan))
    assert_allclose(*figure.axes[5].lines[0].get_data())


def test_fields_make_way_for_quantities():
    solution = exact(Time(t=(0, 1)), Field("u", shape=(9,)), lambda t: t * jnp.arange(9))
    figure = solution.plot(quantities={"total": lambda u: u.sum()})
    assert titles(figure)[-2:] == ["u[4]", "total"] and "6 of 10" in figure.get_suptitle()
    assert_allclose(figure.axes[-1].lines[0].get_ydata()[-1], 36)


def test_given_coordinates_cut_the_domain(room):
    figure = room.plot(x=1, y=0, t=0.5)
    z, u = figure.axes[0].lines[0].get_data()
    assert_allclose(u, 1 + z / 2)
    assert "x = 1, y = 0, t = 0.5" in figure.get_suptitle()


def test_a_reference_function_is_subtracted_from_the_fields_that_it_gives():
    solution = exact(Box(x=(0, 1), y=(0, 1)), ["u", "v"], lambda x, y: [x * y, x])
    figure = with_errors(solution).plot(reference=lambda y, x, shift=2: {"u": x * y + shift})
    assert titles(figure) == [
        *("u", "estimated error in u", "u − reference"),
        *("v", "estimated error in v"),
    ]
    difference = figure.axes[2].images[0]
    assert_allclose(difference.get_array(), -2)
    assert difference.norm(0.0) == 0.5


def test_a_classical_reference_sets_the_range_and_may_stop_early():
    domain, sweep = Time(t=(0, 2)), {"k": pinn.Range(1, 5)}
    problem = pinn.Problem(domain, "u", lambda u, t, k: d(u, t) - k, pinn.Initial(u=0.0), sweep)
    reference = pinn.reference(problem, parameters={"k": 2}, until=1)
    solution = exact(domain, "u", lambda t, k: k * t + 0.1, parameters=sweep)
    field, difference = solution.plot(reference=reference).axes
    t, gap = difference.lines[0].get_data()
    assert_allclose(gap, np.where(t <= 1, 0.1, np.nan))
    assert_allclose(field.lines[1].get_ydata()[t <= 1], 2 * t[t <= 1], atol=1e-12)
    with pytest.raises(ProblemError, match="same problem"):
        exact(Box(x=(0, 1)), "u", lambda x: x).plot(reference=reference)


def test_observations_are_drawn_on_the_curves_that_they_lie_on():
    data = Data(x=[0.1, 0.2, 0.3, 0.4], t=[1, 1, 1, 0.6], v=[5, np.nan, 0, 8])
    domain, terms = Box(x=(0, 1)) * Time(t=(0, 1)), [data, Data(lambda u: u, x=0, t=1, values=[1])]
    solution = exact(domain, ["u", "v"], lambda x, t: [x, t], conditions=terms)
    u, v = solution.plot(t=1).axes
    assert not u.collections and u.get_legend() is None
    assert v.collections[0].get_offsets().tolist() == [[0.1, 5], [0.3, 0]]
    (dots,) = solution.plot(fields="v").axes[1].collections
    assert len(dots.get_offsets()) == 2


def test_standard_errors_give_a_curve_a_band_and_a_map_a_panel():
    solution = exact(Box(x=(0, 1), y=(0, 1)), "u", lambda x, y: 3 + 0 * x)
    solution = dataclasses.replace(solution, _band_map=lambda points: points[:, 1:])
    (curve,) = solution.plot(y=0.5).axes
    edge = curve.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([edge.min(), edge.max()], [3 - 0.98, 3 + 0.98])
    figure = solution.plot()
    assert titles(figure) == ["u", "standard error of u"]
    assert_allclose(figure.axes[1].images[0].get_clim(), [0, 1], atol=0.01)


def test_components_are_capped_and_can_be_chosen():
    solution = exact(Time(t=(0, 1)), Field("u", shape=(9,)), lambda t: t * jnp.arange(9))
    assert "6 of 9 components" in solution.plot().get_suptitle()
    (axes,) = solution.plot(fields="u[8]").axes
    assert axes.lines[0].get_ydata()[-1] == 8


def test_a_coordinate_may_be_called_fields_or_path():
    solution = exact(Box(x=(0, 1), fields=(0, 1), path=(0, 1)), "u", lambda x, a, b: a + 2 * b)
    assert_allclose(solution.plot(fields=1, path=1).axes[0].lines[0].get_ydata(), 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": ["w"]}, "'w' is not a field"),
        ({"s": 0}, "'s' is not a coordinate"),
        ({"reference": 1.0}, "reference must be"),
        ({"reference": lambda x: x}, "must return a dict"),
        ({"reference": lambda x: {"w": x}}, "'w', which is not a field"),
        ({"reference": lambda x: {"u": x[:3]}}, "the shape"),
        ({"reference": lambda s: {"u": s}}, "'s' names no coordinate"),
        ({"fields": 5}, "fields must be a name"),
        ({"t": np.linspace(0, 1, 7)}, "1 to 6 snapshots, not 7.*gif"),
        ({"t": [], "x": 0, "y": 0}, "1 to 12 profiles, not 0"),
        ({"t": [0, 3]}, "t = 3 is outside"),
        ({"t": [0, 1], "x": 0, "y": 0, "z": 0}, "varies in both space and time"),
        ({"quantities": [abs]}, "must be a dict"),
        ({"quantities": {"a\x01": lambda u: u}}, "cannot name a quantity"),
        ({"quantities": {"q": lambda w: w}}, "quantity 'q': the argument 'w'"),
        ({"quantities": {"q": lambda u: {"a": u}}}, "returns a dict"),
        ({"quantities": {"q": lambda u: pinn.dn(u)}}, "only a boundary"),
        ({"t": 3}, "t = 3 is outside"),
        ({"streamlines": True}, "streamlines need a velocity"),
        ({"streamlines": "u"}, "a component for each of the 3 axes"),
        ({"x": 0, "y": 0, "z": 0, "t": 0}, "nothing to draw"),
    ],
)
def test_bad_options_are_named_and_leave_no_figure(room, options, message):
    with pytest.raises(ProblemError, match=message):
        room.plot(**options)
    assert not pyplot.get_fignums()


def test_constant_and_undefined_fields_are_saved_without_pyplot(tmp_path):
    solution = exact(Box(x=(0, 1), y=(0, 1)), ["u", "v"], lambda x, y: [0 * x, jnp.log(x - 2)])
    figure = dataclasses.replace(solution, error_estimates={}).plot(tmp_path / "u.png")
    assert (tmp_path / "u.png").read_bytes().startswith(b"\x89PNG")
    assert "no error estimate" in figure.get_suptitle()
    assert not pyplot.get_fignums()


def test_a_figure_shown_as_a_notebook_result_is_not_shown_again(room, monkeypatch):
    figure = room.plot(x=0, y=0, z=0)
    assert pyplot.get_fignums() == [figure.number]
    monkeypatch.setattr("matplotlib.get_backend", lambda: "inline")
    assert figure._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")
    assert not pyplot.get_fignums()


def test_the_history_shows_terms_by_their_plain_names(room, tmp_path):
    name, loss = r"_cost in $\bad{$", np.array([1, 0.1, 0.01])
    columns = {"step": np.arange(3), "time": loss, "loss": loss, name: loss / 2, "met": 0 * loss}
    history = columns | {"error_estimate": np.array([np.nan, 0.3, np.nan])}
    figure = dataclasses.replace(room, history=history).plot_history(tmp_path / "history.svg")
    losses, estimates = figure.axes
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["total", name, "met"]
    assert_allclose(losses.lines[1].get_ydata(), loss / 2)
    assert estimates.lines[0].get_xydata().tolist() == [[1, 0.3]]
    assert len(room.plot_history(tmp_path / "empty.png").axes) == 1


def test_a_history_of_many_terms_keeps_the_largest_in_a_legend_that_fits(room, tmp_path):
    terms = {f"{i}\x01\n" + "long " * 30: np.array([1.0, i]) for i in range(40)}
    history = {"step": np.arange(2), "loss": np.ones(2)} | terms
    figure = dataclasses.replace(room, history=history).plot_history(tmp_path / "history.svg")
    assert [name.split()[0] for name in part_names(figure)] == ["total", *map(str, range(24, 40))]
    assert "16 largest of 40 terms" in figure.get_suptitle()
    ElementTree.parse(tmp_path / "history.svg")
    box = figure.legends[0].get_window_extent()
    assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)


def test_a_bad_path_is_refused_before_anything_is_evaluated(room, tmp_path):
    untouchable = dataclasses.replace(room, _error_map=lambda points: pytest.fail("evaluated"))
    for path, message in [(0.5, "must name a file"), ("u", "End its name in .png")]:
        for draw in (untouchable.plot, room.plot_history, room.problem.domain.plot):
            with pytest.raises(ProblemError, match=message):
                draw(path)
    with pytest.raises(ProblemError, match="only solution.plot"):
        room.plot_history(tmp_path / "history.gif")


def test_a_logarithmic_range_gets_a_logarithmic_axis():
    sweep = {"k": pinn.Range(1e-3, 1e3, log=True)}
    (axes,) = exact(Box(x=(0, 1)), "u", lambda x, k: jnp.log10(k), parameters=sweep).plot(x=1).axes
    assert axes.get_xscale() == "log"
    assert_allclose(axes.lines[0].get_ydata(), np.linspace(-3, 3, 1001), atol=1e-12)


def test_a_field_that_a_cut_misses_gets_no_row():
    fields = ["u", Field("q", where=Box(y=(0.5, 1)))]
    solution = exact(Box(x=(0, 1), y=(0, 1)), fields, {"u": lambda x, y: x, "q": lambda x, y: y})
    assert titles(solution.plot(y=0.2)) == ["u"] and titles(solution.plot(y=0.5)) == ["u", "q"]
    with pytest.raises(ProblemError, match="where the field exists"):
        solution.plot(y=0.2, fields="q")


def test_an_undetermined_solution_is_not_headed_by_a_small_estimate(room):
    figure = dataclasses.replace(room, status="undetermined").plot_history()
    assert figure.get_suptitle() == "undetermined: the error has no bound"


def test_matplotlib_is_imported_only_to_plot():
    code = "import sys, pinn.solution; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def pixels(image):
    """The centres of a map's pixels, and its values."""
    values = image.get_array().filled(np.nan)
    left, right, bottom, top = image.get_extent()
    y, x = (np.indices(values.shape) + 0.5) / np.reshape(values.shape, (2, 1, 1))
    return left + x * (right - left), bottom + y * (top - bottom), values


def test_holes_and_other_subdomains_are_blank():
    domain = Box(x=(-1, 1), y=(-1, 1)) - Ball(x=0, y=0, radius=0.5)
    fields = ["u", Field("k", where=Box(x=(0, 1))), Field("q", of="x")]
    formulas = {"u": lambda x, y: 1 / (x**2 + y**2), "k": lambda x, y: y, "q": lambda x: x}

    def reference(x, y):
        assert (np.hypot(x, y) > 0.4999).all()
        return {"u": 0.0}

    solution = exact(domain, fields, formulas)
    u, k, q = solution.plot().axes
    x, y, values = pixels(u.images[0])
    assert_allclose(values, np.where(np.hypot(x, y) > 0.5, 1 / (x**2 + y**2), np.nan))
    assert u.images[0].get_clim()[1] <= 4
    assert_allclose(np.hypot(*np.concatenate(u.collections[0].get_segments()).T).min(), 0.5, 1e-4)
    assert_allclose(pixels(k.images[0])[2], np.where((np.hypot(x, y) > 0.5) & (x > 0), y, np.nan))
    assert_allclose(*q.lines[0].get_data())
    x, values = solution.plot(fields="u", y=0, reference=reference).axes[0].lines[0].get_data()
    assert (np.isnan(values) == (np.abs(x) < 0.4999)).all()


def test_a_solid_is_sliced_three_ways_where_there_is_something_to_see():
    domain = Box(x=(0, 2), y=(0, 1), z=(0, 1)) - Box(z=(0.1, 0.8))
    figure = exact(domain, "u", lambda x, y, z: x + 10 * y + 100 * z).plot()
    assert titles(figure)[1:] == ["u at y = 0.5", "u at x = 1"]
    assert np.isfinite(pixels(figure.axes[0].images[0])[2]).all()
    y, z, values = pixels(figure.axes[2].images[0])
    assert_allclose(values, np.where((z < 0.1) | (z > 0.8), 1 + 10 * y + 100 * z, np.nan))


def test_streamlines_follow_a_flow_and_spare_other_pairs():
    square = Box(x=(-1, 1), y=(-2, 2))
    whirl = exact(square, ["u", "v"], lambda x, y: [-y, x])
    *_, axes = whirl.plot().axes
    assert axes.get_title() == "|(u, v)| and streamlines"
    lines = axes.collections[0].get_segments()
    assert len(lines) > 5 and max(np.ptp(np.hypot(*line.T)) for line in lines) < 0.03
    x, y, speed = pixels(axes.images[0])
    assert_allclose(speed, np.hypot(x, y))
    assert titles(whirl.plot(streamlines=False)) == ["u", "v"]
    assert titles(whirl.plot(fields="u")) == ["u"]
    source = exact(square, ["u", "v"], lambda x, y: [x, y])
    assert len(source.plot().axes) == 2
    assert len(source.plot(fields=[], streamlines=("v", "u")).axes) == 1
    vector = exact(square, Field("u", shape=(2,)), lambda x, y: [0 * x, 0 * y])
    assert titles(vector.plot())[-1] == "|u| and streamlines"


def test_an_animation_has_a_frame_for_each_time_on_one_scale(room, tmp_path):
    figure = room.plot(tmp_path / "map.gif", t=[0, 0.5, 1])
    x, y, values = pixels(figure.axes[0].images[0])
    assert_allclose(values, x + 10 * y + 2)
    assert_allclose(figure.axes[0].images[0].get_clim(), [0, 14], atol=0.05)
    assert figure.get_suptitle().endswith("slice at z = 2\nt = 1")
    assert room.plot(tmp_path / "curve.gif", x=0, y=0, t=[0, 1]).axes[0].get_ylim()[1] >= 4
    with Image.open(tmp_path / "map.gif") as maps, Image.open(tmp_path / "curve.gif") as curves:
        assert (maps.n_frames, curves.n_frames) == (3, 2)
    with pytest.raises(ProblemError, match="list of 2 to 300 times"):
        room.plot(tmp_path / "still.gif", t=0.5)
    with pytest.raises(ProblemError, match="needs both space and time"):
        exact(Box(x=(0, 1)), "u", lambda x: x).plot(tmp_path / "steady.gif")
    assert len(list(tmp_path.iterdir())) == 2 and not pyplot.get_fignums()


def part_names(figure):
    return [text.get_text() for legend in figure.legends for text in legend.get_texts()]


def test_a_domain_shows_its_parts_by_plain_name_with_outward_normals(tmp_path):
    edges = [r"_$\bad{$", None, "side", "side"]
    domain = Polygon([(0, 0), (2, 0), (2, 2), (0, 1)], edges=edges)
    domain -= Ball(x=1, y=0.6, radius=0.3, name="hole")
    figure = (domain * Time(t=(0, 1))).plot(tmp_path / "domain.svg")
    assert part_names(figure) == [edges[0], "(no name)", "side", "hole"]
    inside, boundary, arrows = figure.axes[0].collections
    assert domain.contains(inside.get_offsets()).all()
    assert not domain.contains(arrows.get_offsets() + np.column_stack([arrows.U, arrows.V])).any()
    on_hole = np.isclose(np.hypot(*(boundary.get_offsets() - [1, 0.6]).T), 0.3)
    colour = figure.legends[0].legend_handles[-1].get_color()
    assert ((boundary.get_facecolors()[:, :3] == colour).all(axis=1) == on_hole).all()


def test_domains_of_other_dimensions(tmp_path):
    assert part_names(Box(x=(0, 1), name="rod").plot()) == ["rod.x_min", "rod.x_max"]
    assert not part_names(Time(t=(0, 1)).plot(tmp_path / "time.png"))
    pipe = Ball(x=0, y=0, name="wall") * Box(z=(0, 50))
    assert part_names(pipe.plot(tmp_path / "pipe.png")) == ["wall", "z_min", "z_max"]
    assert part_names(Box(x=[(0, 1)] * 2).plot())[-1] == "x[1]_max"
    with pytest.raises(ProblemError, match="up to three dimensions"):
        Box(x=[(0, 1)] * 4).plot()
