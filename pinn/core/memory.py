"""How much memory an accelerator gives JAX, from which the sizes of the largest arrays follow."""

import contextlib
import contextvars
from collections.abc import Iterable, Iterator

import jax
import numpy as np

from .devices import Devices

ASSUMED = 6 * 2**30  # bytes; what JAX takes of a card of 8 GiB
UNIT = 2**20

_agreed: contextvars.ContextVar[int | None] = contextvars.ContextVar("agreed", default=None)


def device_memory() -> int:
    """In bytes. Processes that share a solve must make arrays of the same shapes from it.

    So where there are several, and they have not compared their devices, a small card is assumed.
    """
    if (agreed := _agreed.get()) is not None:
        return agreed
    return ASSUMED if jax.process_count() > 1 else _least(jax.local_devices()[:1])


@contextlib.contextmanager
def memory_of(devices: Devices) -> Iterator[None]:
    """Inside, `device_memory` is that of the smallest of these. All their processes must enter."""
    least = _least(devices.mesh.local_devices if devices.mesh else jax.local_devices()[:1])
    if devices.are_in_several_processes:
        from jax.experimental import multihost_utils

        least = int(multihost_utils.process_allgather(np.int32(least // UNIT)).min()) * UNIT
    token = _agreed.set(least)
    try:
        yield
    finally:
        _agreed.reset(token)


def _least(devices: Iterable[jax.Device]) -> int:
    # The limit and not what is free, which would let earlier work change the course of a solve.
    return min((device.memory_stats() or {}).get("bytes_limit") or ASSUMED for device in devices)
