"""The scaled residuals do not depend on the units in which a problem is stated."""

import jax.numpy as jnp
import numpy as np
import pytest

import pinn
from pinn import d
from pinn.analysis.structure import Structure
from pinn.system.sampling import Adaptive
from pinn.system.setup import set_up
from pinn.system.state import State, plan_for
from problems import cylinder_flow, poiseuille, rod


def reacting(length=1.0, time=1.0, size=1.0, offset=0.0, other=1.0, factor=1.0, **options):
    """A nonlinear system with a source, a flux, a Robin side, an unknown and a field left bare."""

    def transport(u, v, x, t, rate):
        w = (u - offset) / size
        flux = length * d(v / other, x)
        return factor * (time * d(w, t) + flux + rate * time * w**2 - jnp.sin(3 * x / length))

    def law(u, v, x):
        return (v / other + length * d(u, x) / size) / factor

    def cooling(u, v):
        return factor * (v / other - 2 * (u - offset) / size)

    return pinn.Problem(
        pinn.Box(x=(0, length)) * pinn.Time(t=(0, time)),
        fields=[pinn.Field("u", scale=options.get("scale")), "v"],
        equations=[transport, pinn.Equation(law, weight=options.get("weight", 1.0))],
        conditions=[
            pinn.Initial(u=lambda x: offset + size * jnp.cos(2 * x / length)),
            pinn.Neumann("x_min", u=0.3 * size / length),
            pinn.Boundary("x_max", cooling),
        ],
        parameters={"rate": pinn.Unknown(0.5 / time)},
    )


def start_of(problem):
    random, setup = np.random.default_rng(0), set_up(problem, pinn.nn.MLP(4, 1), "float64")
    model = setup.model(random)
    return State.of(setup, model, plan_for(setup, Adaptive(interior=32)), random)


def residuals(problem):
    return np.concatenate([r.ravel() for r in start_of(problem).validation.residuals])


def random_units(seed):
    random = np.random.default_rng(seed)
    names = ("length", "time", "size", "other", "factor")
    units = dict(zip(names, 10 ** random.uniform(-9, 9, 5), strict=True))
    return units | {"offset": units["size"] * random.uniform(-300, 300)}


@pytest.mark.parametrize(
    "units",
    [{"length": 1e-6, "offset": 300.0}, {"length": 1e6, "size": 1e9, "factor": 1e-12}]
    + [random_units(seed) for seed in range(3)],
)
def test_units_do_not_change_the_scaled_residuals(units):
    usual = residuals(reacting())
    assert 1e-3 < np.linalg.norm(usual) < 10
    assert np.allclose(residuals(reacting(**units)), usual, rtol=1e-5, atol=1e-8)


def test_weight_and_scale_override():
    usual, weighted = start_of(reacting()).losses, start_of(reacting(weight=9.0)).losses
    assert weighted["law"] == pytest.approx(9 * usual["law"])
    assert weighted["transport"] == pytest.approx(usual["transport"])
    assert set_up(reacting(scale=123.0), None, "float64").scales.scale[0] == 123.0


def test_scales_are_near_the_true_variation():
    scales = set_up(rod.problem, None, "float64").scales
    assert 300 < scales.offset[0] < 400 and 30 < scales.scale[0] < 300
    # A pressure given only as a constant takes its scale from the viscous term: 1.2 Pa in all.
    scales = set_up(poiseuille.problem, None, "float64").scales
    assert scales.offset[2] == 101325 and 0.03 < scales.scale[2] < 10


def test_an_open_outlet_does_not_set_the_size_of_the_pressure():
    scales = set_up(cylinder_flow.problem, None, "float64").scales
    dynamic = cylinder_flow.MEAN_SPEED**2
    assert dynamic / 5 < scales.scale[2] < 5 * dynamic


@pytest.mark.parametrize("rate", [3e2, 1e5, 1e9])
def test_fields_that_drive_each_other_keep_scales_near_their_size(rate):
    problem = pinn.Problem(
        pinn.Time(t=(0, 1)),
        ["u", "v"],
        [lambda u, v, t: [d(u, t) - rate * v / 1e3, d(v, t) / 1e3 + rate * u]],
        [pinn.Initial(u=1.0, v=0.0)],
    )
    ratios = Structure.of(problem, (), "float64").scales.scale / [1, 1e3]
    assert (ratios > 0.1).all() and (ratios < 100).all()
