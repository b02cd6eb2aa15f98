"""Quickly compiled programs give the same answers, and give way by work, not by the clock."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinn.core import quick_compile

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU compiles quickly")


def test_quick_compiling_changes_nothing_but_rounding_and_traces_once():
    traces = []

    @jax.jit
    def program(x):
        traces.append(x)
        return jnp.tanh(x @ x.T) * jnp.exp(x).sum()

    x = np.random.default_rng(0).normal(size=(5, 3))
    for version in (quick_compile.quickly_compiled(program), program):
        np.testing.assert_allclose(version(x), np.tanh(x @ x.T) * np.exp(x).sum(), rtol=1e-13)
    assert len(traces) == 1


@on_cpu
def test_every_solve_compiles_quickly_at_first_and_changes_over_after_the_same_work():
    program = jax.jit(jnp.sin)
    for _ in range(2):
        assert quick_compile.quick_at_first(program) is program
        with quick_compile.quick_start():
            quick_compile.spend(1000)
            assert (
                quick_compile.quick_at_first(program)
                is quick_compile.quickly_compiled(program)
                is not program
            )
            quick_compile.spend(int(quick_compile.ENTRIES))
            assert quick_compile.quick_at_first(program) is program


def test_options_that_jax_lacks_are_left_out(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(quick_compile, "WITHOUT_MLIR", {"xla_no_such_option": False})
    monkeypatch.setattr(quick_compile, "FAST_PRESET", {"xla_nor_this": False})
    assert quick_compile._options.__wrapped__() == quick_compile.UNOPTIMISED


def test_a_gpu_is_never_hurried(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert quick_compile._options.__wrapped__() == {}
