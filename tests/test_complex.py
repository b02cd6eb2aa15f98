"""Fields and parameters with complex values."""

import jax.numpy as jnp
import numpy as np
import pytest
from support import Waves, assert_close, group_of

import pinn
from pinn import d
from pinn.notation.expression import LAPLACIAN
from pinn.output.plots.views import views
from pinn.system.checks import check_problem
from pinn.system.setup import set_up

POINT = np.array([0.3, 0.6])


def schroedinger(h, t):
    return 1j * d(h, t) + pinn.laplacian(h) / 2 + jnp.abs(h) ** 2 * h


def line(*conditions, equation=schroedinger, shape=(), **parameters):
    domain = pinn.Box(x=(0, 1)) * pinn.Time(t=(0, 1))
    field = pinn.Field("h", shape=shape, complex=True)
    return pinn.Problem(domain, field, equation, conditions, parameters)


def joined(parts):
    real, imaginary = np.split(np.asarray(parts), 2)
    return real + 1j * imaginary


def test_an_equation_gives_its_real_and_imaginary_parts():
    problem = line()
    waves, group = Waves(problem), group_of(problem)
    h, ht, hxx = (joined(waves.derivative(POINT, *axes)) for axes in [(), (1,), (0, 0)])
    assert_close(joined(waves.residual(group, POINT)), 1j * ht + hxx / 2 + abs(h) ** 2 * h)
    assert group.expression.orders == ((), LAPLACIAN, (1,))


def test_derivatives_pass_through_the_modulus_and_the_conjugate():
    def equation(h, x, c):
        return d(jnp.abs(h) ** 2, x, x) + c * d(jnp.conj(h), x)

    problem = line(equation=equation, shape=(2,), c=2 - 1j)
    waves = Waves(problem)
    h, hx, hxx = (joined(waves.derivative(POINT, *[0] * n)) for n in range(3))
    expected = 2 * abs(hx) ** 2 + 2 * (h.conj() * hxx).real + (2 - 1j) * hx.conj()
    assert_close(joined(waves.residual(group_of(problem), POINT)), expected)
    labels = ["h[0].real", "h[1].real", "h[0].imag", "h[1].imag"]
    assert list(problem.outputs) == [view.label for view in views(problem, ["h"], {})] == labels


def test_conditions_take_complex_values():
    problem = line(pinn.Neumann("x_max", h=lambda t: 2j * t))
    waves, point = Waves(problem), np.array([1.0, 0.5])
    found = waves.residual(group_of(problem, 1), point, np.array([1.0, 0.0]))
    assert_close(joined(found), joined(waves.derivative(point, 0)) - 1j)


@pytest.mark.parametrize(
    ("columns", "observed"),
    [
        ({"h": [1 + 2j, np.nan]}, 1 + 2j),
        ({"h": [1.0, np.nan]}, 1.0),
        ({"h": [[1.0, 2.0], [np.nan, np.nan]]}, 1 + 2j),
        ({"fn": lambda h: h, "values": [1 + 2j, np.nan]}, 1 + 2j),
    ],
)
def test_data_observe_both_parts(columns, observed):
    problem = line(pinn.Data(x=[0.3, 0.4], t=0.6, **columns))
    waves, group = Waves(problem), group_of(problem, 1)
    first, missing = (waves.residual(group, POINT, tag) for tag in group.region.tags)
    assert_close(joined(first), joined(waves(POINT)) - observed)
    assert not missing.any()


def test_both_parts_share_the_scale_of_a_real_start():
    start = pinn.Initial(h=lambda x: 1e-5 * jnp.sin(jnp.pi * x))
    setup = set_up(line(start, pinn.Dirichlet(h=0.0)), None, "float64")
    check_problem(setup)
    real, imaginary = setup.scales.scale
    assert real == imaginary and 3e-6 < real < 3e-5
    zero = (probe := setup.structure.probe)(probe.jets(np.zeros(2), np.zeros(2)), {})[0]
    assert np.isfinite(zero.by_jet).all()  # the modulus has no derivative at zero


def test_a_guess_sets_both_parts():
    field = pinn.Field("h", complex=True, guess=lambda x: 5j + x)
    problem = pinn.Problem(pinn.Box(x=(0, 1)), field, lambda h, x: d(h, x) - 1)
    assert_close(set_up(problem, None, "float64").scales.offset, [0.5, 5], 1e-3)


def test_a_solution_is_complex():
    rate, t = -0.3 + 2j, np.linspace(0, 2, 9)
    problem = pinn.Problem(
        pinn.Time(t=(0, 2)),
        pinn.Field("z", complex=True),
        lambda z, t, rate: d(z, t) - rate * z,
        pinn.Initial(z=1.0),
        {"rate": rate},
    )
    solution = pinn.solve(problem, tol=1e-5, progress=False)
    assert solution.converged and list(solution.error_estimates) == ["z"]
    assert solution.parameters == {"rate": rate}
    assert_close(solution(t=t)["z"], np.exp(rate * t), 2e-5)
    assert_close(solution.evaluate(lambda z, t: d(z, t), t=t), rate * np.exp(rate * t), 1e-3)
    assert_close(solution.integrate(lambda z: z), (np.exp(2 * rate) - 1) / rate, 2e-5)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: pinn.Field("h", complex=True, bounds=(0, 1)), "takes no bounds"),
        (lambda: pinn.Unknown(1j), "two real Unknowns"),
        (lambda: group_of(line(pinn.Data(x=[1j], t=0.5, h=[1.0]))), "but x is real"),
    ],
)
def test_mistakes_are_refused(state, message):
    with pytest.raises(pinn.ProblemError, match=message):
        state()
