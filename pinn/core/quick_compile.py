"""Programs compiled without optimising, which on a CPU would take most of an easy solve.

They compile up to six times sooner and run about three times slower, so a solve starts with them
and changes over if it goes on. Work is counted, not timed: the two kinds round differently, and a
seed must fix the result.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax

from . import clock

UNOPTIMISED = {"xla_backend_optimization_level": 0}
WITHOUT_MLIR = {"xla_cpu_use_fusion_emitters": False}  # later versions of JAX lack this option
FAST_PRESET = {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}  # the next best
ENTRIES = 1.5e8  # of Jacobians: by then the slow code has cost about the time of optimising
OPTIMISING = 6  # that time, in the longest of the quick compilations

_left: contextvars.ContextVar[float] = contextvars.ContextVar("left", default=0.0)


@contextlib.contextmanager
def quick_start() -> Iterator[None]:
    """Around a solve."""
    token = _left.set(ENTRIES)
    try:
        yield
    finally:
        _left.reset(token)


def spend(entries: float) -> None:
    """Count the entries of a Jacobian that has been computed.

    It does not change over if optimising would outlast the solve's time.
    """
    if not 0 < _left.get() <= entries or clock.has_time(OPTIMISING):
        _left.set(_left.get() - entries)


def left() -> float:
    """The entries still to be computed by such programs, which a checkpoint must keep."""
    return _left.get()


def quick_at_first(program: Callable[..., Any]) -> Callable[..., Any]:
    return quickly_compiled(program) if _left.get() > 0 else program


@functools.cache
def quickly_compiled(program: Callable[..., Any]) -> Callable[..., Any]:
    """A jitted function with no static arguments, for calls from outside any other.

    It shares the function's trace.
    """
    return quick_jit(program) if _options() else program


def quick_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=_options() or None)


@functools.cache
def _options() -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    for extra in (WITHOUT_MLIR, FAST_PRESET):
        options: dict[str, Any] = {**UNOPTIMISED, **extra}
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: 0).lower().compile(options)
            return options
    return UNOPTIMISED
