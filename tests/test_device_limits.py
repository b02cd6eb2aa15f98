"""The path that a GPU takes, on a CPU: its sizes follow the card, and its step compiles once."""

import jax
import numpy as np
import pytest
from cases import XS, compilations, sagging, small_mlp, solve
from jax.experimental import multihost_utils

import pinn
from pinn.core import memory
from pinn.core.devices import Devices
from pinn.system import linearisation, state
from pinn.system.linearisation import Gram, Kernel, Sketch, form_for
from pinn.system.setup import set_up
from pinn.training import loop
from pinn.training.history import Action, Decision

GIB = 2**30
pytestmark = pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")


@pytest.fixture
def card(monkeypatch):
    """Makes the limits those of a GPU that gives JAX so many bytes."""

    def install(limit):
        stats = limit and {"bytes_limit": limit, "bytes_in_use": 0}
        monkeypatch.setattr(jax.Device, "memory_stats", lambda _: stats)

    for module in (linearisation, state):
        monkeypatch.setattr(module, "on_cpu", lambda: False)
    return install


@pytest.mark.parametrize(
    ("limit", "tall", "wide"),
    [(60 * GIB, Gram, Kernel), (12 * GIB, Sketch, Kernel), (3 * GIB, Sketch, Sketch)],
)
def test_the_form_follows_the_memory_of_the_card(card, limit, tall, wide):
    card(limit)
    assert form_for(50_000, 18_000) is tall and form_for(2000, 100_000) is wide


def test_a_card_that_does_not_tell_its_memory_counts_as_small(card):
    card(None)
    assert form_for(50_000, 9000) is Gram and form_for(50_000, 11_000) is Sketch


def test_a_solve_on_a_tiny_card_sketches_and_still_trains(card):
    options = {"network": small_mlp(), "sampler": pinn.Uniform(64, 2), "tol": None, "max_steps": 20}
    card(GIB)
    full = solve(sagging(), devices=jax.devices()[:1], **options).history["loss"]
    card(64 * 24**2)  # for matrices of 24 rows, where the network has 25 weights
    sketched = solve(sagging(), devices=jax.devices()[:1], **options).history["loss"]
    assert full[-1] != sketched[-1] < sketched[0] / 100


def test_a_block_for_the_estimate_fits_the_card(card):
    setup = set_up(sagging(), small_mlp(200, 2), "float64")
    model = setup.model(np.random.default_rng(0))
    for limit in (GIB, 24 * GIB):
        card(limit)
        plan = state.gradient_plan(setup, pinn.Uniform(100_000, 2), model)
        jacobian = 8 * plan.counts[0] * pinn.flatten(model)[0].size
        assert limit / 16 < jacobian <= limit / 8


def test_processes_with_different_cards_choose_alike(card, monkeypatch):
    limits = [60 * GIB, 3 * GIB]
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(Devices, "are_in_several_processes", True)
    gathered = np.array(limits) // memory.UNIT
    monkeypatch.setattr(multihost_utils, "process_allgather", lambda own: np.append(gathered, own))
    alone, together = set(), set()
    for limit in limits:
        card(limit)
        alone.add(linearisation.room())
        with memory.memory_of(Devices.of(jax.devices()[:1])):
            together.add(linearisation.room())
    assert len(alone) == 1 and [room.side for room in together] == [7094]


def test_added_points_compile_nothing_and_give_the_steps_of_the_host(monkeypatch):
    monkeypatch.setattr(loop, "decide", lambda _: Decision(Action.ADD_POINTS, "always"))
    options = {"network": small_mlp(), "tol": None, "optimizer": pinn.GaussNewton(1e6)}
    first = solve(sagging(), devices=jax.devices()[:1], max_steps=10, **options)
    with compilations() as compiled:
        grown = solve(sagging(), devices=jax.devices()[:1], max_steps=21, **options)
    assert grown.stats["points"] > 1.5 * first.stats["points"] and not compiled
    on_host = solve(sagging(), max_steps=21, **options)
    assert np.allclose(grown(x=XS)["u"], on_host(x=XS)["u"], rtol=1e-9, atol=0)


def test_the_kernel_form_gives_the_steps_of_the_host():
    options = {"network": small_mlp(), "sampler": pinn.Uniform(12, 2), "tol": None, "max_steps": 4}
    on_device, on_host = (solve(sagging(), devices=d, **options) for d in (jax.devices()[:1], None))
    assert np.allclose(on_device(x=XS)["u"], on_host(x=XS)["u"], rtol=1e-9, atol=0)
