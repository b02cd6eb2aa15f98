"""Users' own networks, through `solve`."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from cases import XS, compilations, sagging, small_mlp, solve, true_error

import pinn
from pinn import d
from problems import oscillator_forecast

FEW = pinn.QuasiRandom(interior=128)


def test_jax_derivatives_of_a_field_train_as_d_does():
    def by_hand(u, x, k):
        return jax.hessian(pinn.function(u))(jnp.array([x]))[0, 0] - k**2 * u

    usual = sagging()
    other = pinn.Problem(usual.domain, ["u"], [by_hand], usual.conditions, usual.parameters)
    first, second = (solve(p, network=small_mlp(), sampler=FEW) for p in (usual, other))
    assert np.allclose(first(x=XS)["u"], second(x=XS)["u"], rtol=1e-8) and second.converged


def test_a_float32_network_is_cast_up():
    solution = solve(sagging(), network=small_mlp(dtype=jnp.float32), sampler=FEW, tol=1e-6)
    assert solution.converged and true_error(solution) < 1e-6
    assert solution(x=XS.astype("float32"))["u"].dtype == "float64"


def test_float32_is_float32_throughout_and_says_when_tol_is_beyond_it():
    options = {"network": small_mlp(), "sampler": FEW, "dtype": "float32"}
    solution = solve(sagging(), tol=1e-3, **options)
    arrays = jax.tree.leaves(eqx.filter(solution.network, eqx.is_inexact_array))
    assert {array.dtype.name for array in arrays} == {solution(x=XS)["u"].dtype.name} == {"float32"}
    assert solution.converged and true_error(solution) < 1e-3
    with pytest.warns(pinn.ConvergenceWarning), pytest.warns(pinn.ProblemWarning, match="float32"):
        assert not solve(sagging(), tol=1e-9, max_steps=60, **options).converged


def test_the_low_road_stays_in_float32():
    model, loss = pinn.loss(sagging(), small_mlp(), pinn.Uniform(32), dtype="float32")
    program = jax.jit(jax.value_and_grad(loss)).lower(model, jax.random.key(0)).as_text()
    assert "f32" in program and "f64" not in program


def test_new_points_and_parameters_trace_nothing_again():
    traces = []

    class Counted(eqx.Module):
        inner: eqx.nn.MLP

        def __call__(self, x):
            traces.append(x)
            return self.inner(x)

    first = solve(sagging(), network=Counted(small_mlp()), sampler=FEW)
    assert first.stats["engine"] == "general" and traces
    with compilations() as compiled:
        second = solve(sagging(2.5), start=first, sampler=pinn.QuasiRandom(interior=128), seed=1)
    assert not compiled
    looked_at = len(traces)  # the checks read the module, but compile nothing
    solve(sagging(2.5), start=second, sampler=FEW, max_steps=0)
    checks = len(traces) - looked_at
    solve(sagging(3.0), start=second, sampler=FEW, seed=2)
    assert len(traces) - looked_at == 2 * checks


class Reservoir(eqx.Module):
    """A recurrent cell of large fixed matrices, with one vector that trains."""

    entry: eqx.nn.Linear
    mixing: jax.Array
    readout: jax.Array
    gain: jax.Array
    order: jax.Array

    def __init__(self, size=40):
        keys = jax.random.split(jax.random.key(1), 3)
        self.entry = eqx.nn.Linear(1, size, key=keys[0])
        self.mixing = jax.random.normal(keys[1], (size, size)) / size
        self.readout = jax.random.normal(keys[2], (size,)) / size**0.5
        self.gain, self.order = jnp.ones(size), jnp.arange(size)[::-1]

    def __call__(self, x):
        def cell(state, _):
            return self.gain * jnp.tanh(self.mixing @ state[self.order] + self.entry(x)), None

        return self.readout @ jax.lax.scan(cell, jnp.zeros_like(self.gain), length=2)[0]


@pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")
@pytest.mark.parametrize(
    "optimizer", [pinn.GaussNewton(), pinn.LBFGS(), optax.adamw(1e-2, weight_decay=0.1)]
)
def test_frozen_arrays_stay_to_the_bit_and_cost_no_columns(optimizer):
    before = Reservoir()
    network = pinn.freeze(before, lambda n: (n.mixing, n.readout))
    solution = solve(
        sagging(), network=network, optimizer=optimizer, sampler=FEW, max_steps=20, tol=None
    )
    after = solution.network.networks["u"].network
    for name in ("mixing", "readout", "order"):
        assert np.array_equal(getattr(after, name), getattr(before, name))
    assert not np.allclose(after.gain, before.gain)
    assert not np.allclose(after.entry.weight, before.entry.weight)
    assert solution.stats["weights"] == 3 * 40
    assert solution.history["loss"][-1] < solution.history["loss"][0]


class Gated(eqx.Module):
    gate: eqx.nn.Linear
    experts: eqx.nn.MLP
    hard: bool = eqx.field(static=True)

    def __call__(self, x):
        scores = self.gate(x)
        shares = jax.nn.one_hot(jnp.argmax(scores), 2) if self.hard else jax.nn.softmax(scores)
        return shares @ self.experts(x)


def test_argmax_is_named_before_training_and_softmax_trains():
    key = jax.random.key(0)
    parts = eqx.nn.Linear(1, 2, key=key), eqx.nn.MLP(1, 2, 6, 1, jnp.tanh, key=key)
    with pytest.raises(pinn.ProblemWarning, match=r"gate\.weight.*argmax|argmax.*gate\.weight"):
        solve(sagging(), network=Gated(*parts, hard=True))
    solution = solve(sagging(), network=Gated(*parts, hard=False), sampler=FEW)
    assert solution.converged and true_error(solution) < 1e-4
    assert not np.allclose(solution.network.networks["u"].gate.weight, parts[0].weight)


def test_a_custom_backward_rule_on_the_weights_trains_and_is_estimated():
    @jax.custom_vjp
    def doubled(weight):
        return 2 * weight

    doubled.defvjp(lambda weight: (2 * weight, None), lambda _, slope: (2 * slope,))

    class Polynomial(eqx.Module):
        weight: jax.Array

        def __call__(self, x):
            return jnp.polyval(doubled(self.weight), x)

    solution = solve(sagging(), network=Polynomial(jnp.zeros(10)), sampler=FEW)
    assert solution.converged and true_error(solution) < 1e-4


def test_a_recurrent_encoder_decoder_continues_an_oscillator():
    case = oscillator_forecast
    solution = solve(case.problem, network=case.network, sampler=FEW, tol=case.tol)
    times = np.linspace(0, case.FUTURE, 100)
    exact = case.reference(times)["u"]
    assert solution.converged
    assert np.linalg.norm(solution(t=times)["u"] - exact) < 1e-3 * np.linalg.norm(exact)


def test_a_network_per_field_one_of_them_physical():
    problem = pinn.Problem(
        pinn.Box(x=(0, 1)),
        fields=["u", "v"],
        equations=lambda u, v, x: [d(u, x) - v, d(v, x) - 4 * u],
        conditions=pinn.Dirichlet(u=lambda x: jnp.cosh(2 * x)),
    )
    networks = {"u": pinn.nn.Physical(small_mlp()), "v": pinn.nn.Siren(8, 1)}
    solution = solve(problem, network=networks, sampler=FEW)
    assert solution.converged and true_error(solution) < 1e-4
    own = solution.network.networks["u"].network
    assert own(jnp.array([0.5]))[0] == pytest.approx(np.cosh(1), rel=1e-3)
