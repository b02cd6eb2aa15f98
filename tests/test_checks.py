"""Mistakes that are refused before training, and unusual but valid problems that are not."""

import pathlib
import runpy

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinn
from pinn import (
    Boundary,
    Box,
    Data,
    Dirichlet,
    Field,
    Final,
    Initial,
    Neumann,
    Periodic,
    Point,
    Problem,
    ProblemError,
    ProblemWarning,
    Time,
    Unknown,
    d,
    div,
    dn,
    grad,
    laplacian,
)
from pinn.analysis.checks import check_coefficients
from pinn.system.checks import (
    check_finite,
    check_problem,
    check_smoothness,
    first_bad_point,
)
from pinn.system.sampling import Points
from pinn.system.setup import set_up

LINE, SQUARE, SPAN = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1)), Time(t=(0, 1))
STRIP = LINE * SPAN
ENDS = [Dirichlet("x_min", u=0.0), Dirichlet("x_max", u=1.0)]
GALLERY = sorted((pathlib.Path(__file__).parents[1] / "problems").glob("[a-z]*.py"))


def rod(u, x):
    return d(u, x, x) + 1


def beam(u, x):
    return d(u, x, x, x, x) - 1


def poisson(u):
    return laplacian(u) + 1


def heat(u, t):
    return d(u, t) - laplacian(u)


def wave(u, t):
    return d(u, t, t) - laplacian(u)


def spring(u, t):
    return d(u, t, t) + u


def stokes(w, p):
    return [grad(p) - laplacian(w), div(w)]


def vorticity(psi, omega):
    return [laplacian(psi) + omega, laplacian(omega) - 1]


def pendulum(a, b, pull, t):
    return [d(a, t, t) + pull * a, d(b, t, t) + pull * b + 1, a**2 + b**2 - 1]


def stress(w):
    return grad(w) + grad(w).T + div(w) * jnp.eye(2)


def conduction(k):
    return lambda u, x: d(k(x) * d(u, x), x)


def step(x):
    return jnp.where(x < 0.5, 1.0, 10.0)


def prepared(problem, network=None, dtype="float64"):
    setup = set_up(problem, network, dtype)
    return setup, setup.model(np.random.default_rng(0))


def check(problem, network=None, dtype="float64"):
    """Whether the checks pass; they raise, or warn, if not."""
    setup, model = prepared(problem, network, dtype)
    check_problem(setup)
    check_coefficients(setup.structure)
    return check_smoothness(setup, model) is None


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


@pytest.mark.parametrize("path", GALLERY, ids=lambda path: path.stem)
def test_the_gallery_passes(path):
    problem = runpy.run_path(str(path))["problem"]
    if isinstance(problem, list):
        assert all(map(check, problem))
        return
    values = {name: problem.draw(name) for name in problem.functions}
    for name, own in problem.unknowns.items():
        if isinstance(own, pinn.Eigenvalue) or name in problem.shape_parameters:
            values[name] = own.guess
    values |= {name: own.lower for name, own in problem.ranges.items() if problem.sweeps}
    problem = problem.given(values)
    if path.stem == "quenched_rod":
        with pytest.warns(ProblemWarning, match=r"Initial\(T\) and Dirichlet\(T\).*300 and 400"):
            check(problem)
    elif path.stem in ("checkerboard", "two_phases"):  # which local networks solve
        with pytest.raises(ProblemError, match="Only a flux may jump"):
            check(problem)
    elif path.stem == "stepped_rod":
        with pytest.warns(ProblemWarning, match="disagree at the corner"):
            check(problem)
    else:
        assert check(problem)


W = Field("w", shape=(2,))
VALID = {
    "beam given at one end": (
        LINE,
        "u",
        beam,
        Boundary("x_min", lambda u, x: [u, d(u, x), d(u, x, x), d(u, x, x, x)]),
    ),
    "plate with its whole gradient given": (
        SQUARE,
        "u",
        lambda u: laplacian(laplacian(u)) - 1,
        [Dirichlet(u=0), Boundary(lambda u: grad(u))],
    ),
    "initial values on a box": (LINE, "u", rod, [Dirichlet("x_min", u=1), Neumann("x_min", u=0)]),
    "the same value twice": (LINE, "u", rod, [Dirichlet(u=0), Dirichlet("x_min", u=0)]),
    "pure Neumann, pinned": (LINE, "u", rod, [Neumann(u=-0.5), Point({"x": 0}, lambda u: u)]),
    "predicates that share a side": (
        SQUARE,
        "u",
        poisson,
        [Dirichlet(lambda x: x <= 0.5, u=0), Neumann(lambda x: x >= 0.5, u=0)],
    ),
    "Cauchy data on three sides": (
        SQUARE,
        "u",
        poisson,
        [kind(["x_min", "x_max", "y_min"], u=0) for kind in (Dirichlet, Neumann)],
    ),
    "sideways heat": (STRIP, "u", heat, [Dirichlet("x_min", u=1), Neumann("x_min", u=0)]),
    "contact": (
        LINE,
        "u",
        rod,
        [
            ENDS[0],
            Boundary("x_max", lambda u: [jnp.minimum(u, 0), jnp.minimum(dn(u), 0), u * dn(u)]),
        ],
    ),
    "flow with all given at the outlet": (
        SQUARE,
        [W, "p"],
        stokes,
        [Dirichlet(w=lambda y: [y * (1 - y), 0]), Dirichlet("x_max", p=0)],
    ),
    "unsteady flow with no pressure given": (
        SQUARE * SPAN,
        [W, "p"],
        lambda w, p, t: [d(w, t) + grad(p) - laplacian(w), div(w)],
        [Dirichlet(w=0), Initial(w=0)],
    ),
    "stream function": (SQUARE, ["psi", "omega"], vorticity, [Dirichlet(psi=0), Neumann(psi=0)]),
    "elasticity": (
        SQUARE,
        W,
        lambda w: div(stress(w)) + 1,
        [
            Dirichlet("x_min", w=0),
            Boundary(["x_max", "y_min", "y_max"], lambda w, normal: stress(w) @ normal),
        ],
    ),
    "pendulum of index three": (SPAN, ["a", "b", "pull"], pendulum, Initial(a=0.6, a_t=0)),
    "singular mass matrix": (
        SPAN,
        ["u", "v"],
        lambda u, v, t: [d(u - v, t) + u, d(v - u, t) + v - 1],
        Point({"t": 0}, lambda u, v: u - v),
    ),
    "regular at a singular start": (
        SPAN,
        "u",
        lambda u, t: d(u, t, t) + 2 / t * d(u, t) + u,
        Initial(u=1),
    ),
    "degenerate at both ends": (LINE, "u", lambda u, x: d(x * (1 - x) * d(u, x), x) - u + x, []),
    "algebraic": (LINE, "u", lambda u, x: u**3 + u - x, []),
    "two points in time": (SPAN, "u", spring, [Initial(u=0), Final(u=1)]),
    "a point in time": (SPAN, "u", spring, [Initial(u=0), Point({"t": 0.5}, lambda u: u - 1)]),
    "backward": (STRIP, "u", lambda u, t: d(u, t) + laplacian(u), [Final(u=1), Neumann(u=1)]),
    "periodic in time": (
        STRIP,
        "u",
        heat,
        [Periodic("t"), Dirichlet(u=lambda t: jnp.sin(2 * jnp.pi * t))],
    ),
    "periodic in space": (LINE, "u", lambda u, x: d(u, x, x) - u + 1, Periodic("x")),
    "eigenvalue": (
        LINE,
        "u",
        lambda u, x, k: d(u, x, x) + k * u,
        [Dirichlet(u=0), Neumann("x_min", u=-1)],
        {"k": Unknown(9)},
    ),
    "data alone": (STRIP, "u", wave, Data(x=[0.2, 0.4], t=[0.1, 0.9], u=[1, 2])),
    "unknown source": (
        STRIP,
        ["u", Field("f", of="t")],
        lambda u, f, t: heat(u, t) - f,
        [Initial(u=0), Dirichlet(u=0), Neumann("x_min", u=lambda t: t)],
    ),
    "a row of unknowns alone": (
        LINE,
        "u",
        lambda u, x, k: [rod(u, x), k - 2],
        ENDS,
        {"k": Unknown(0)},
    ),
    "many dimensions": (Box(x=[(0, 1)] * 100), "u", poisson, Dirichlet(u=lambda x: x.sum())),
    "tiny units": (
        Box(x=(0, 1e-9)) * Time(t=(0, 1e-18)),
        "u",
        heat,
        [Initial(u=lambda x: 1e24 * (1 + jnp.sin(jnp.pi * x * 1e9))), Dirichlet(u=1e24)],
    ),
    "logarithm": (
        LINE,
        "u",
        lambda u, x: d(u, x, x) + d(u, x) / x - jnp.log(u),
        [Neumann("x_min", u=0), Dirichlet("x_max", u=2)],
    ),
    "kinked coefficient": (
        LINE,
        "u",
        conduction(lambda x: jnp.where(x < 0.5, 1, 2 * x) + jnp.abs(x - 0.3)),
        ENDS,
    ),
    "steep coefficient": (
        LINE,
        "u",
        conduction(lambda x: jnp.where(x > 0, 2 + jnp.tanh(1e6 * (x - 0.4)), 1)),
        ENDS,
    ),
    "jump on or past the boundary": (
        LINE,
        "u",
        conduction(lambda x: step(x + 0.5) + step(x - 2)),
        ENDS,
    ),
    "jump along another axis": (
        SQUARE,
        "u",
        lambda u, x, y: d(step(y) * d(u, x), x) + d(u, y, y) + step(x),
        Dirichlet(u=0),
    ),
    "threshold that is not reached": (
        LINE,
        "u",
        lambda u, x: d(step(u - 1) * d(jnp.maximum(u, 0) ** 2, x), x),
        ENDS,
    ),
    "flux form": (LINE, ["u", "q"], lambda u, q, x: [q - step(x) * d(u, x), d(q, x)], ENDS),
    "two fields tied at a jump": (
        LINE,
        ["u", "v"],
        lambda u, v, x: d(jnp.where(x < 0.5, u, 10 * v), x, x),
        [
            ENDS[0],
            Dirichlet("x_max", v=1),
            Point({"x": 0.5}, lambda u, v, x: [u - v, d(u - 10 * v, x)]),
        ],
    ),
}

REFUSED = {
    "empty predicate": ("selects none", LINE, "u", rod, Dirichlet(lambda x: x > 2, u=0)),
    "where left out": (
        r"both prescribe u on x_max.* 0 and 1 ",
        LINE,
        "u",
        rod,
        [Dirichlet(u=0), ENDS[1]],
    ),
    "overlapping predicates": (
        "both prescribe u",
        SQUARE,
        "u",
        poisson,
        [Dirichlet(lambda x: x < 0.6, u=0), Dirichlet(lambda x: x > 0.4, u=1)],
    ),
    "two fluxes": (
        "same derivative of u on x_min",
        LINE,
        "u",
        rod,
        [Neumann(u=0), Neumann("x_min", u=1)],
    ),
    "two starts": (
        "both prescribe u at the start",
        SPAN,
        "u",
        spring,
        [Initial(u=0, u_t=0), Initial(u=1)],
    ),
    "value and flux": (
        r"Dirichlet\(u\) and Neumann\(u\) on y_max: u has too many",
        SQUARE,
        "u",
        poisson,
        [Dirichlet(u=0), Neumann("y_max", u=1)],
    ),
    "value and radiation": (
        "too many conditions on x_max",
        STRIP,
        "u",
        heat,
        [Initial(u=1), Dirichlet(u=1), Boundary("x_max", lambda u: dn(u) + u**4)],
    ),
    "five on a beam": (
        "order in x is 4",
        LINE,
        "u",
        beam,
        [Dirichlet(u=0), Neumann(u=0), Boundary("x_max", lambda u, x: d(u, x, x))],
    ),
    "too many in a system": (
        r"w\[0\] has too many",
        SQUARE,
        [W, "p"],
        stokes,
        [Dirichlet(w=0), Neumann("x_max", w=0)],
    ),
    "no start": (r"heat: too few initial.*Initial\(u=...\)", STRIP, "u", heat, Dirichlet(u=0)),
    "no speed": (r"takes 2 and has 1.*u_t=", STRIP, "u", wave, [Dirichlet(u=0), Initial(u=0)]),
    "one of two starts": (
        r"Initial\(v=",
        SPAN,
        ["u", "v"],
        lambda u, v, t: [d(u, t) - v, d(v, t) + u],
        Initial(u=1),
    ),
    "no condition": ("u is of order 2 in x but has no condition", SQUARE, "u", poisson, []),
    "no condition on one field": (
        "v is of order 1",
        LINE,
        ["u", "v"],
        [rod, lambda v, x: d(v, x) - v],
        ENDS,
    ),
    "no condition on a coupled field": (
        "omega is of order 2",
        SQUARE,
        ["psi", "omega"],
        vorticity,
        Dirichlet(psi=0),
    ),
    "unused field": ("'v' enters no", LINE, ["u", "v"], rod, ENDS),
    "unused unknown": (
        "'k' is not used",
        LINE,
        "u",
        lambda u, x, k: rod(u, x),
        ENDS,
        {"k": Unknown(1)},
    ),
    "no field in a term": (
        "equation: its residual depends on no field",
        LINE,
        "u",
        [rod, lambda x: x],
        ENDS,
    ),
    "no field in a row": ("entry 1 of its residual", LINE, "u", lambda u, x: [rod(u, x), x], ENDS),
    "step": ("jumps at x = 0.5.*flux form", LINE, "u", conduction(step), ENDS),
    "small step on a slope": (
        "jumps at x = 0.3",
        LINE,
        "u",
        conduction(lambda x: jnp.exp(3 * x) - 0.01 * jnp.sign(x - 0.3)),
        ENDS,
    ),
    "table": (
        "jumps at",
        LINE,
        "u",
        conduction(lambda x: jnp.arange(1.0, 9.0)[(7 * x).astype(int)]),
        ENDS,
    ),
    "inclusion": (
        "jumps at",
        Box(x=(0, 1e-6), y=(0, 1e-6)),
        "u",
        lambda u, x, y: div(step(5e6 * jnp.hypot(x - 4e-7, y - 6e-7)) * grad(u)) - 1,
        Dirichlet(u=0),
    ),
    "step in the field": ("jumps at", LINE, "u", lambda u, x: d(step(u) * d(u, x), x), ENDS),
}


@cases(VALID)
def test_a_valid_problem_passes(case):
    assert check(Problem(*case))


@cases(REFUSED)
def test_a_mistake_is_refused(case):
    with pytest.raises(ProblemError, match=case[0]):
        check(Problem(*case[1:]))


def test_a_jump_is_found_in_single_precision():
    with pytest.raises(ProblemError, match="flux form"):
        check(Problem(LINE, "u", conduction(step), ENDS), dtype="float32")


@cases(
    {
        "lid": (
            SQUARE,
            "u",
            poisson,
            [Dirichlet(lambda y: jnp.isclose(y, 1), u=1), Dirichlet(lambda y: y < 1, u=0)],
        ),
        "lid in one term": (SQUARE, "u", poisson, Dirichlet(u=lambda y: jnp.where(y == 1, 1, 0))),
        "final": (STRIP, "u", heat, [Final(u=lambda x: x), Dirichlet(u=0)]),
    }
)
def test_values_that_disagree_at_a_corner_warn_once(case):
    with pytest.warns(ProblemWarning, match="disagree at the corner") as caught:
        check(Problem(*case))
    assert [warning.filename for warning in caught] == [__file__]


class Custom(eqx.Module):
    weight: jax.Array
    function: object = eqx.field(static=True)

    def __call__(self, x):
        return self.function(self.weight * x[0])


def custom(function):
    return Custom(jnp.ones(()), function)


def mlp(**options):
    return eqx.nn.MLP(1, 1, 16, 2, key=jax.random.key(0), **options)


def of_order(order):
    return Problem(LINE, "u", lambda u, x: d(u, *[x] * order) - 1, ENDS[0])


def test_a_network_may_have_the_conditions_built_in():
    problem, network = Problem(LINE, "u", rod), custom(lambda x: x * (1 - x))
    assert check(problem, pinn.nn.Physical(network))
    with pytest.warns(ProblemWarning, match="built in"):
        check(problem, network)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("activation", "order"), [(jax.nn.relu, 1), (jax.nn.elu, 2)])
def test_an_activation_serves_up_to_its_order(activation, order, dtype):
    assert check(of_order(order), mlp(activation=activation), dtype)
    with pytest.raises(ProblemError, match=f"order {order} jumps.*activation=jnp.tanh"):
        check(of_order(order + 1), mlp(activation=activation), dtype)


def test_a_kink_is_found_in_any_network():
    for network in (
        pinn.nn.MLP(activation=jax.nn.leaky_relu),
        custom(lambda x: jnp.sin(9 * x) + 0.1 * jnp.abs(x)),
    ):
        with pytest.raises(ProblemError, match="not smooth enough"):
            check_smoothness(*prepared(of_order(2), network))


def test_a_steep_but_smooth_network_passes():
    assert check(of_order(3), custom(lambda x: jax.nn.softplus(1e4 * (x - 0.2))))


def test_a_kink_along_an_axis_of_first_order_passes():
    network = Custom(jnp.ones(()), jnp.abs)
    assert check(Problem(SPAN * LINE, "u", heat, [Initial(u=0), Dirichlet(u=0)]), network)


def test_a_jump_in_the_value_is_described_and_not_refused():
    network = custom(lambda x: jnp.array([x, 0.01 + 2 * x])[jnp.argmax(jnp.array([-x, x]))])
    setup, model = prepared(Problem(LINE, Field("u", scale=0.5), rod, ENDS), network)
    check_smoothness(setup, model)
    assert check_smoothness(setup, model) == "the network's u jumps by 0.005 at x = 0.5"
    assert "derivative of u of order 1" in check_smoothness(setup, model, threshold=0.1)


def surveyed(problem):
    setup, model = prepared(problem)
    samples = [group.region.spread(8, 1) for group in setup.system.groups]
    block = tuple(Points(*sample, np.ones(8)) for sample in samples)
    objective = setup.objective()
    residuals = jax.jit(lambda: objective.residuals(model, block))()
    return setup, *jax.tree.map(lambda array: np.asarray(array)[None], (block, residuals))


@cases(
    {
        "field": (r"NaN at x = .*bounds=", lambda u, x: d(u, x, x) - jnp.log(u - 0.9), ENDS),
        "source": (
            "equation: .*NaN at x = 0.[0-4].*negative",
            lambda u, x: d(u, x, x) - jnp.sqrt(x - 0.5),
            ENDS,
        ),
        "condition": (r"Dirichlet\(u\): .*infinite at x = 0,", rod, Dirichlet(u=lambda x: 1 / x)),
    }
)
def test_a_residual_that_is_not_finite_is_refused(case):
    setup, batch, residuals = surveyed(Problem(LINE, "u", *case[1:]))
    check_problem(setup)
    with pytest.raises(ProblemError, match=case[0]) as caught:
        check_finite(setup, batch, residuals)
    assert str(caught.value).startswith(first_bad_point(setup, batch, residuals))


def test_bounds_keep_a_residual_finite():
    field = Field("u", bounds=(0, None))
    validation = surveyed(Problem(LINE, field, lambda u, x: d(u, x, x) - jnp.log(u), Neumann(u=1)))
    check_finite(*validation)
    assert first_bad_point(*validation) is None
