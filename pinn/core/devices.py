"""The devices that share a batch's blocks, in one process or in several."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from .errors import ProblemError

AXIS = "points"


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@contextlib.contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise MemoryError(
            "The device ran out of memory. Use a smaller network or fewer points (sampler=), or "
            "optimizer=pinn.LBFGS(). Another process may hold the GPU: JAX takes 75% of it at "
            "the start, unless XLA_PYTHON_CLIENT_PREALLOCATE=false."
        ) from error


@dataclasses.dataclass(frozen=True)
class Devices:
    """With no mesh, JAX's default device does everything."""

    mesh: Mesh | None = None

    @classmethod
    def of(cls, given: Any) -> "Devices":
        """From what was passed to `solve`."""
        if given is None:
            return cls()
        listed = list(given) if isinstance(given, list | tuple) else [given]
        if not listed or not all(isinstance(device, jax.Device) for device in listed):
            raise ProblemError(f"devices must be a list such as jax.devices(), not {given!r}.")
        if len(set(listed)) < len(listed) or len({device.platform for device in listed}) > 1:
            raise ProblemError("devices must all differ, and be of one kind. Try jax.devices().")
        processes = {device.process_index for device in listed}
        if processes not in ({jax.process_index()}, set(range(jax.process_count()))):
            raise ProblemError(
                "devices must be this process's own, or include some of every process. Pass "
                "jax.local_devices() or jax.devices()."
            )
        return cls(Mesh(np.array(listed), (AXIS,), axis_types=(AxisType.Auto,)))

    @property
    def count(self) -> int:
        return 1 if self.mesh is None else self.mesh.size

    @property
    def are_in_several_processes(self) -> bool:
        return self.mesh is not None and self.mesh.is_multi_process

    @property
    def speaks(self) -> bool:
        """Whether this is the process that prints and writes."""
        return not self.are_in_several_processes or jax.process_index() == 0

    def agreed(self, value: float) -> float:
        """The first process's value. Clocks differ, and a process that stopped alone would hang."""
        if not self.are_in_several_processes:
            return value
        from jax.experimental import multihost_utils

        return float(multihost_utils.broadcast_one_to_all(np.float32(value)))

    def broadcast(self, data: bytes) -> bytes:
        """The first process's bytes."""
        if not self.are_in_several_processes:
            return data
        from jax.experimental import multihost_utils

        size = int(multihost_utils.broadcast_one_to_all(np.uint32(len(data))))
        padded = data[:size].ljust(1 << size.bit_length())  # so that few programs are compiled
        shared = multihost_utils.broadcast_one_to_all(np.frombuffer(padded, np.uint8))
        return np.asarray(shared, np.uint8)[:size].tobytes()

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        """Around work that only the first process does, so that its refusal stops them all."""
        try:
            yield
        except ProblemError as error:
            self.broadcast(str(error).encode())
            raise
        if message := self.broadcast(b""):
            raise ProblemError(message.decode())

    def dealt(self, batch: Any) -> Any:
        """[block, ...] as [turn, device, ...]. Blocks that fill the last turn have no weight."""

        def deal(points: Any) -> Any:
            blocks = len(points.weights)
            index = np.arange(blocks + -blocks % self.count).reshape(-1, self.count)
            points = jax.tree.map(lambda array: array[index % blocks], points)
            return points._replace(weights=points.weights * (index < blocks)[..., None])

        return batch if self.mesh is None else self.split(tuple(map(deal, batch)), axis=1)

    def split(self, tree: Any, axis: int = 0) -> Any:
        """With one entry of that axis on each device."""
        return self._placed(tree, PartitionSpec(*[None] * axis, AXIS))

    def shared(self, tree: Any) -> Any:
        """With a whole copy on each device."""
        return self._placed(tree, PartitionSpec())

    def _placed(self, tree: Any, spec: PartitionSpec) -> Any:
        if self.mesh is None:
            return jax.device_put(tree)
        sharding = NamedSharding(self.mesh, spec)

        def place(array: Any) -> Any:
            if isinstance(array, jax.core.Tracer):
                return jax.lax.with_sharding_constraint(array, sharding)
            if isinstance(array, jax.Array) and array.sharding.device_set == sharding.device_set:
                return jax.device_put(array, sharding)
            array = np.asarray(array)  # every process has it, so nothing need be sent
            return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

        return jax.tree.map(place, tree)

    @functools.cache  # noqa: B019  (the same function finds its compiled code again)
    def each(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function whose last argument is a block, made to take one block from every device."""
        if self.mesh is None:
            return function

        @jax.jit
        def mapped(*arguments: Any) -> Any:
            return self.split(jax.vmap(functools.partial(function, *arguments[:-1]))(arguments[-1]))

        return mapped
