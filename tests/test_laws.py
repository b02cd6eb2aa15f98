"""Parameters that are functions: known ones, and laws to infer."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Waves, assert_close, group_of

import pinn
from pinn import d
from pinn.system.checks import check_problem
from pinn.system.setup import set_up
from pinn.training.starts import continued


class Quadratic(eqx.Module):
    a: jax.Array
    b: jax.Array

    def __call__(self, u):
        return self.a + self.b * u**2


class Rounded(Quadratic):
    def __call__(self, u):
        return jnp.round(self.a) + self.b * u**2


def quadratic(a=1.0, b=0.5, dtype="float64", kind=Quadratic):
    return kind(jnp.asarray(a, dtype), jnp.asarray(b, dtype))


def mlp(activation):
    return eqx.nn.MLP("scalar", "scalar", 4, 1, activation, key=jax.random.key(0))


def conduction(u, x, k):
    return d(k(u) * d(u, x), x)


def rod(law, equation=conduction, *more):
    ends = pinn.Dirichlet(u=lambda x: 300 + x)
    return pinn.Problem(pinn.Box(x=(0, 1)), "u", equation, [ends, *more], {"k": law})


@pytest.mark.parametrize(
    "law",
    [
        pinn.Unknown(quadratic()),
        pinn.Unknown(quadratic(dtype="float32")),
        pinn.Unknown(pinn.freeze(quadratic(), lambda k: k.b)),
        quadratic(),
        lambda u: 1 + 0.5 * u**2,
    ],
)
def test_a_derivative_passes_through_a_law(law):
    problem, point = rod(law), np.array([0.3])
    waves = Waves(problem)
    u, ux, uxx = (waves.derivative(point, *[0] * n) for n in range(3))
    assert_close(waves.residual(group_of(problem), point), u * ux**2 + (1 + u**2 / 2) * uxx)


def test_a_law_is_inferred_and_can_be_put_back():
    ts = np.linspace(0, 2, 12)

    def decay(law, *data):
        conditions = [pinn.Initial(u=0.0), *data]
        return pinn.Problem(
            pinn.Time(t=(0, 2)), "u", lambda u, t, f: d(u, t) - f(u), conditions, {"f": law}
        )

    unknown = pinn.Unknown(quadratic(0.5, 0.0, "float32"))
    solution = pinn.solve(decay(unknown, pinn.Data(t=ts, u=np.tanh(ts))), progress=False)
    law = solution.parameters["f"]
    assert solution.converged and set(solution.error_estimates) == {"u"}
    assert law.a.dtype == "float64"
    np.testing.assert_allclose([law.a, law.b], [1, -1], atol=1e-3)
    assert_close(solution.evaluate(lambda u, f: f(u), t=ts), 1 - np.tanh(ts) ** 2, 1e-3)
    assert continued(decay(unknown), solution.network, "float64")[1].laws["f"].b == law.b
    assert not continued(decay(law), solution.network, "float64")[1].laws


def test_a_law_follows_the_precision_of_the_solve():
    model, loss = pinn.loss(rod(pinn.Unknown(quadratic())), dtype="float32")
    assert model.parameters["k"].a.dtype == "float32"
    assert jax.eval_shape(loss, model, jax.random.key(0)).dtype == "float32"


def test_diagnosis_names_the_arrays_of_a_law():
    found = pinn.diagnose(rod(pinn.Unknown(quadratic(kind=Rounded))))
    assert found.dead == {"k.a": "round"} and "k.b" in found.trainable
    found = pinn.diagnose(rod(pinn.Unknown(pinn.freeze(quadratic(), lambda k: k.b))))
    assert found.frozen == ("k.b",) and not found.dead


def check(problem):
    check_problem(set_up(problem, None, "float64"))


def test_an_unused_law_is_refused():
    with pytest.raises(pinn.ProblemError, match="Unknown 'k' is not used"):
        check(rod(pinn.Unknown(quadratic()), lambda u, x: d(u, x, x)))


def test_a_kink_is_refused_only_under_a_second_derivative():
    def twice(u, x, k):
        return d(k(u), x, x)

    pin = pinn.Point({"x": 0.0}, lambda k: k(300.0) - 1)
    check(rod(pinn.Unknown(mlp(jax.nn.relu)), conduction, pin))
    check(rod(pinn.Unknown(mlp(jax.nn.softplus)), twice))
    # No kink lies between 300 and 301 at the start, but training can move one there.
    with pytest.raises(pinn.ProblemError, match="the law 'k' is not smooth enough"):
        check(rod(pinn.Unknown(mlp(jax.nn.relu)), twice))


def test_what_cannot_be_a_law_is_refused():
    with pytest.raises(pinn.ProblemError, match="no floating-point array"):
        pinn.Unknown(jnp.sin)
    with pytest.raises(pinn.ProblemError, match="a law takes no bounds"):
        pinn.Unknown(quadratic(), bounds=(0, None))
