import dataclasses
import functools
import subprocess
import sys
import warnings

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pinn
from pinn import Box, Field, ProblemError, Time, Unknown, at, d, nn
from pinn.estimate import ErrorMap
from pinn.output.files.solutions import FORMS
from pinn.system.setup import set_up
from pinn.training.starts import continued

KEY = jax.random.key(0)
SQUARE = Box(x=(0, 1), y=(-1, 2))
X, Y = np.linspace(0.05, 0.95, 7), np.linspace(-0.9, 1.9, 7)


class Own(eqx.Module):
    inner: eqx.nn.Linear
    outer: jax.Array
    order: jax.Array
    activation: object = eqx.field(static=True)
    gain: float

    def __init__(self, inputs=2, outputs=1, key=KEY, activation=jnp.tanh, width=5, gain=1.0):
        self.inner = eqx.nn.Linear(inputs, width, key=key)
        self.outer = jax.random.normal(key, (outputs, width))
        self.order = jax.random.permutation(key, width)
        self.activation, self.gain = activation, gain

    def __call__(self, x):
        return self.gain * self.outer @ self.activation(self.inner(x))[self.order]


def untrained(network=None, domain=SQUARE, fields="u", dtype="float64", **options):
    problem = pinn.Problem(domain, fields, **{"equations": lambda u: u - 1} | options)
    model = set_up(problem, network, dtype).model(np.random.default_rng(0))
    return pinn.Solution(problem, model, "converged", "Met.", {"u": 2e-6}, {}, {}, {})


@pytest.fixture
def again(tmp_path):
    def again(solution, **options):
        solution.save(tmp_path / "saved.pinn")
        return pinn.load(tmp_path / "saved.pinn", **options)

    return again


def assert_same(loaded, solution, **points):
    points = points or {"x": X, "y": Y}
    np.testing.assert_equal(loaded(**points), solution(**points))
    assert loaded.network.engine == solution.network.engine
    assert_array_equal(*(pinn.flatten(s.network)[0] for s in (loaded, solution)), strict=True)


def mlp(*sizes, **options):
    return eqx.nn.MLP(*sizes, **{"activation": jnp.tanh} | options, key=KEY)


NETWORKS = {
    "default": lambda: None,
    "named activation": lambda: nn.MLP(4, 2, activation=jax.nn.gelu),
    "own activation": lambda: nn.MLP(4, 2, activation=lambda z: z + jnp.sin(3.1 * z) ** 2),
    "siren": lambda: nn.Siren(4, 1),
    "fourier": lambda: nn.FourierFeatures(4, 1),
    "pirate": lambda: nn.PirateNet(4),
    "equinox": lambda: mlp(2, "scalar", 4, 3, scan=True, use_final_bias=False),
    "physical": lambda: nn.Physical(mlp(2, 1, 4, 1, final_activation=jax.nn.softplus)),
    "frozen": lambda: pinn.freeze(mlp(2, 1, 4, 2), lambda n: n.layers[1].weight),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_librarys_networks_come_back_to_the_bit(again, name):
    solution = untrained(NETWORKS[name]())
    assert_same(again(solution), solution)


def test_single_precision_stays_single(again):
    solution = untrained(NETWORKS["own activation"](), dtype="float32")
    loaded = again(again(solution))
    assert_same(loaded, solution)
    assert loaded.network(jnp.array([0.5, 0.5])).dtype == "float32"


def test_fields_of_every_kind_and_ranges(again):
    fields = [Field("u", bounds=(0, 3)), Field("z", shape=2, complex=True), Field("q", of="y")]
    solution = untrained(
        {"q": mlp("scalar", "scalar", 3, 1)},
        fields=fields,
        conditions=pinn.Periodic("x", "z"),
        parameters={"k": pinn.Range(0.1, 10, log=True), "c": [1.0, 2j]},
    )
    loaded = again(solution)
    assert_same(loaded, solution, x=X, y=Y, k=3.0)
    assert_array_equal(loaded.parameters["c"], [1, 2j])
    assert repr(loaded.problem) == repr(solution.problem)
    assert loaded.problem.periodic == solution.problem.periodic


def test_functions_tables_and_laws_serve_in_expressions(again):
    parameters = {
        "smooth": lambda a, b: 2 + a * jnp.exp(-b),
        "table": pinn.Table([0, 1, 2, 4], [1.0, 3.0, 2.0, 5.0]),
        "law": Unknown(mlp("scalar", "scalar", 3, 1)),
        "c": Unknown(2.0, bounds=(0, None)),
    }

    def flux(u, x, y, smooth, table, law, c):
        return d(smooth(x, b=y) * table(x) * law(u), x) * c

    solution = untrained(nn.MLP(3, 1), parameters=parameters)
    loaded = again(again(solution))
    assert_allclose(loaded.evaluate(flux, x=X, y=Y), solution.evaluate(flux, x=X, y=Y), 1e-14)
    with pytest.raises(ProblemError, match="real scalars"):
        loaded.parameters["smooth"](X, Y)


def test_a_function_that_is_no_formula_is_asked_for_when_needed(again):
    def step(x):
        return jnp.where(x < 0.5, 1.0, 10.0)

    solution = untrained(nn.MLP(3, 1), parameters={"k": step})
    with omits("the parameter k, since the value uses a comparison.*like="):
        bare, supplied = again(solution), again(solution, like={"k": step})
    with omits("the parameter k, since the solution was loaded without it"):
        bare = again(bare)
    with pytest.raises(ProblemError, match=r"like=\{'k': function\}"):
        bare.evaluate(lambda k, x: k(x), x=X)
    assert_array_equal(supplied.evaluate(lambda k, x: k(x), x=X), step(X))


def omits(message):
    return pytest.warns(pinn.ProblemWarning, match=f"The file does not hold {message}")


def test_every_omission_is_named_at_the_users_line_and_the_file_is_written_first(tmp_path):
    parameters = {"first": lambda v: v[0], "pair": lambda x: (x, x), "kept": lambda x: 2 * x}
    solution = untrained(nn.MLP(3, 1), parameters=parameters)
    with pytest.raises(pinn.ProblemWarning), warnings.catch_warnings(action="error"):
        solution.save(tmp_path / "saved.pinn")
    assert_same(pinn.load(tmp_path / "saved.pinn"), solution)
    with omits(".*one array from real scalars") as said:
        solution.save(tmp_path / "saved.pinn")
    assert [str(each.message).split()[7] for each in said] == ["first,", "pair,"]
    assert {each.filename for each in said} == {__file__}


def test_a_history_that_is_no_formula_is_named(again):
    past = pinn.History(u=lambda t: jnp.floor(t))
    with omits("the history of u, since the value uses floor"):
        loaded = again(untrained(nn.MLP(3, 1), Time(t=(0, 1)), conditions=past))
    with omits("the history of u, since the solution was loaded without it"):
        loaded = again(loaded)
    with pytest.raises(ProblemError, match="history of u is code"):
        loaded.evaluate(lambda u, t: at(u, t=t - 1), t=X)


def test_a_map_of_errors_that_has_no_form_is_refused(again):
    with pytest.raises(ProblemError, match="cannot save"):
        again(dataclasses.replace(untrained(nn.MLP(3, 1)), _error_map=lambda points: points))


def test_a_delay_still_finds_its_history(again):
    past = pinn.History(u=lambda t, a: a * jnp.cos(t))
    solution = untrained(nn.MLP(3, 1), Time(t=(0, 1)), conditions=past, parameters={"a": 2.0})
    found = again(again(solution)).evaluate(lambda u, t: at(u, t=t - 1), t=X)
    assert_allclose(found, 2 * np.cos(X - 1), 1e-14)


def test_shapes_keep_their_parts(again):
    wedge = pinn.Polygon([(0, -1), (1, -1), (1, 2)], edges=["base", "side", "slope"])
    solution = untrained(nn.MLP(3, 1), wedge - pinn.Ball(x=0.75, y=0, radius=0.125, name="hole"))
    loaded = again(solution)
    assert list(loaded.problem.domain.parts) == list(solution.problem.domain.parts)
    assert_allclose(loaded.integrate(lambda x: 1.0, "hole"), np.pi / 4, 1e-9)
    points = np.random.default_rng(0).uniform([0, -1], [1, 2], (300, 2))
    assert_array_equal(*(s.problem.domain.contains(points) for s in (loaded, solution)))


def test_a_mesh_needs_its_file_no_more_and_exports_as_before(again, tmp_path):
    corners = ["0 0 0", "1 0 0", "0 1 0", "0 0 1"]
    faces = ("021", "013", "032", "123")
    loops = ("".join(f"vertex {corners[int(i)]}\n" for i in face) for face in faces)
    facets = "".join(f"facet normal 0 0 0\nouter loop\n{v}endloop\nendfacet\n" for v in loops)
    (stl := tmp_path / "corner.stl").write_text(f"solid wall\n{facets}endsolid wall\n")
    solution = untrained(nn.MLP(3, 1), pinn.Mesh(stl))
    stl.unlink()
    loaded = again(solution)
    assert_allclose(loaded.integrate(lambda x: 1.0), 1 / 6, 1e-3)
    for each, name in ((solution, "a.csv"), (loaded, "b.csv")):
        each.export(tmp_path / name)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_subdomains_and_exact_conditions_are_kept(again):
    rod, left = Box(x=(0, 1)), Box(x=(0, 0.4))
    fields = [Field("u", where=left), Field("v", where=rod - left)]
    ends = [
        pinn.Dirichlet("x_min", u=3.0, exact=True),
        pinn.Dirichlet("x_max", v=lambda x: jnp.exp(x), exact=True),
    ]
    equations = [pinn.Equation(lambda u: u - 1, where=left)]
    solution = untrained(nn.MLP(3, 1), rod, fields, equations=equations, conditions=ends)
    loaded = again(solution)
    assert_same(loaded, solution, x=X)
    assert_allclose([loaded(x=0.0)["u"], loaded(x=1.0)["v"]], [3, np.e], 1e-14)
    assert loaded.problem.absent(np.array([[0.2], [0.7]])).tolist() == [[0, 1], [1, 0]]


def test_a_network_of_many_inputs_keeps_its_trends(again):
    solution, points = untrained(domain=Box(x=[(0, 1)] * 12)), np.full((1, 12), 0.3)
    vector, rebuild = pinn.flatten(solution.network)
    solution = dataclasses.replace(solution, network=rebuild(vector + 0.1))
    assert_same(again(solution), solution, x=points)


def test_a_module_of_ones_own_needs_its_like(again):
    solution = untrained(pinn.freeze(Own(), lambda n: n.outer))
    with pytest.raises(ProblemError, match=r"network of u is a module of your own \(Own\)"):
        again(solution)
    other = Own(key=jax.random.key(1))
    half = eqx.tree_at(lambda n: n.outer, other, other.outer.astype(jnp.bfloat16))
    for like in (half, functools.partial(Own), {"u": nn.Physical(other)}, [Own(width=3), other]):
        assert_same(again(solution, like=like), solution)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": jnp.sin}, "computes something else"),
        ({"gain": 1.000001}, "computes something else"),
        ({"width": 6}, r"has float64\[6, 2\] at .inner.weight, not float64\[5, 2\]"),
        (None, "has 4 arrays, not 4|has 6 arrays, not 4"),
    ],
)
def test_a_like_that_differs_is_refused(again, options, message):
    with pytest.raises(ProblemError, match=message):
        again(untrained(Own()), like=Own(**options) if options else mlp(2, 1, 5, 2))


def test_a_law_of_ones_own_is_checked_too(again):
    solution = untrained(nn.MLP(3, 1), parameters={"law": Unknown(Own(3))})
    law = again(solution, like=Own(3, key=jax.random.key(1))).parameters["law"]
    assert_array_equal(law(jnp.ones(3)), solution.parameters["law"](jnp.ones(3)))
    with pytest.raises(ProblemError, match="the law law .* computes something else"):
        again(solution, like=Own(3, activation=jax.nn.sigmoid))


def test_an_activation_that_is_no_formula_takes_the_architecture_as_its_like(again):
    architecture = nn.MLP(3, 1, activation=lambda z: jax.nn.softplus(2 * z))
    solution = untrained(architecture)
    with omits("the code of the network of u, since the value uses logaddexp.*like=module"):
        assert_same(again(solution, like=architecture), solution)


def test_a_loaded_law_is_a_start(again):
    law = mlp("scalar", "scalar", 3, 1, activation=lambda z: z * jnp.tanh(z))
    solution = untrained(nn.MLP(3, 1), parameters={"law": Unknown(law)})
    vector, rebuild = pinn.flatten(solution.network)
    loaded = again(dataclasses.replace(solution, network=rebuild(vector + 0.1)))
    model = continued(solution.problem, loaded.network, "float64")[1]
    assert_array_equal(pinn.flatten(model)[0], vector + 0.1)


def test_the_correlations_of_many_unknowns_are_kept(again):
    names = [f"k[{i}]" for i in range(500)]
    pairs = {(a, b): 1 / (1 + i + 2 * j) for i, a in enumerate(names) for j, b in enumerate(names)}
    solution = dataclasses.replace(untrained(nn.MLP(3, 1)), correlations=pairs)
    assert again(solution).correlations == pairs


def decay(rate):
    t = np.linspace(0.1, 2, 30)
    seen = np.exp(-1.5 * t) + 0.01 * np.random.default_rng(0).normal(size=30)
    return pinn.Problem(
        Time(t=(0, 2)),
        "u",
        lambda u, t, k: d(u, t) + k * u,
        [pinn.Point({"t": 0.0}, lambda u, a: u - a), pinn.Data(t=t, u=seen)],
        {"k": Unknown(rate), "a": Unknown(0.5)},
    )


@pytest.fixture(scope="module")
def inferred():
    return pinn.solve(decay(1.0), tol=1e-3, progress=False)


def test_the_verdict_and_the_error_bars_are_kept(again, inferred):
    loaded, points = again(inferred), X[:, None]
    for field in dataclasses.fields(inferred):
        ours, theirs = getattr(loaded, field.name), getattr(inferred, field.name)
        if field.name.endswith("_map"):
            assert_array_equal(ours(points), theirs(points))
        elif field.name not in ("problem", "network"):
            np.testing.assert_equal(ours, theirs)
    assert repr(loaded) == repr(inferred) and loaded.correlations
    assert loaded.parameters == inferred.parameters


def test_a_loaded_solution_is_a_start_but_holds_no_equations(again):
    loaded = again(inferred := pinn.solve(decay(1.0), tol=None, max_steps=10, progress=False))
    resumed = pinn.solve(decay(1.0), tol=None, start=loaded, max_steps=0, progress=False)
    assert_same(resumed, inferred, t=X)
    with pytest.raises(ProblemError, match="State the problem again"):
        pinn.solve(loaded.problem)


def test_a_fresh_process_evaluates_and_plots(tmp_path, inferred):
    inferred.save(tmp_path / "decay.pinn")
    script = (
        "import sys, pinn; s = pinn.load(sys.argv[1]); s.plot(sys.argv[2])\n"
        "print(float(s(t=0.7)['u']).hex(), s.evaluate(lambda u, t: pinn.d(u, t), t=0.7))"
    )
    command = [sys.executable, "-c", script, tmp_path / "decay.pinn", tmp_path / "decay.svg"]
    value, slope = subprocess.run(command, capture_output=True, check=True).stdout.decode().split()
    assert float.fromhex(value) == inferred(t=0.7)["u"]
    assert float(slope) == pytest.approx(-1.5 * np.exp(-1.05), rel=0.03)
    assert all(text in (tmp_path / "decay.svg").read_text() for text in ("95% band", "data"))


def test_no_class_has_a_field_that_its_form_forgets():
    """A new field would be lost in silence. Add it to the `Form` and the manual, then here."""
    kinds = {form.tag: form.kind for form in FORMS} | {"solution": pinn.Solution, "moves": ErrorMap}
    counts = {tag: len(dataclasses.fields(kind)) for tag, kind in kinds.items() if is_ours(kind)}
    assert counts == {
        "solution": 17,  # `_unfinished` is never saved
        "moves": 4,
        "formula": 3,
        "function": 3,
        "dense": 2,
        "waves": 1,
        "perceptron": 4,
        "mosaic": 13,
        "slabs": 15,
        "gated block": 2,
        "gated": 4,
        "units": 3,
        "inferred": 2,
        "pin": 2,
        "branch": 9,
        "model": 5,
        "windows": 3,
        "range": 3,
        "axis": 8,
        "slab": 5,
        "sphere": 5,
        "polytope": 8,
        "combination": 4,
        "field": 8,
        "absent parameter": 2,
        "past": 2,
        "expansion": 10,
        "morph": 6,
        "design": 7,
        "size": 1,
        "sketch": 3,
        "clipped units": 3,
        "clipped field": 8,
        "sum of waves": 4,
        "at point": 2,
        "process": 4,
        "function modes": 4,
        "regression": 7,  # the last serves the fit alone
        "operator": 6,
    }


def is_ours(kind):
    return dataclasses.is_dataclass(kind) and kind.__module__.startswith("pinn.")
