"""A script: prints how far solves on several CPU devices end from the same solves on one.

With no arguments there are four devices in this process; else it is one of two, given its number,
a port on loopback and a folder.
"""

import dataclasses
import json
import sys

import jax

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 1 if sys.argv[1:] else 4)
if sys.argv[1:]:
    address = f"127.0.0.1:{sys.argv[2]}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(sys.argv[1]),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )

import numpy as np  # noqa: E402
import optax  # noqa: E402
from cases import XS, sagging, small_mlp  # noqa: E402

import pinn  # noqa: E402
from pinn.training import examination  # noqa: E402
from pinn.training.optimizers import gradient  # noqa: E402

compiled, summing = gradient._run, set()


def watched(method, *arguments):
    """Notes the gradient methods whose programs add up parts from several devices."""
    if (
        method.devices.mesh
        and "all-reduce" in compiled.lower(method, *arguments).compile().as_text()
    ):
        summing.add(method)
    return compiled(method, *arguments)


gradient._run = watched

# Five blocks for Gauss–Newton, which neither four devices nor two share evenly.
options = {"network": small_mlp(), "sampler": pinn.Uniform(1900, 2), "tol": None, "max_steps": 4}
gaps = {}
optimizers = {"newton": None, "adam": optax.adam(1e-2)}
if not sys.argv[1:]:
    optimizers["broyden"] = gradient.SSBroyden()
for name, optimizer in optimizers.items():
    alone = pinn.solve(sagging(), optimizer=optimizer, progress=False, **options)
    shared = pinn.solve(sagging(), optimizer=optimizer, devices=jax.devices(), **options)
    first, one, many = (
        pinn.flatten(network)[0]
        for network in (small_mlp(), alone.network.networks["u"], shared.network.networks["u"])
    )
    gaps[name] = float(np.abs(one - many).max() / np.abs(one - first).max())
report = {"devices": jax.device_count(), "gaps": gaps, "summing": len(summing)}


def doubtful(*arguments, estimate_error=examination.estimate_error):
    """Alone, a process with such estimates would never stop."""
    found = estimate_error(*arguments)
    return dataclasses.replace(found, errors={"u": 1e3 * found.errors["u"]})


if sys.argv[1:]:
    if jax.process_index() == 1:
        examination.estimate_error = doubtful
    options |= {"tol": 1e-6, "devices": jax.devices(), "progress": False}
    whole = pinn.solve(sagging(), **options | {"max_steps": None})
    options["checkpoint"] = f"{sys.argv[3]}/{sys.argv[1]}.checkpoint"
    pinn.solve(sagging(), **options | {"max_steps": 10})
    rounds = []
    resumed = pinn.solve(sagging(), callbacks=rounds.append, **options | {"max_steps": None})
    report["resumed at"] = rounds[0].stats["steps"]
    report["answers"] = [
        [each.status, each.error_estimate, *each.decisions, *each(x=XS)["u"]]
        for each in (whole, resumed)
    ]
    try:
        pinn.solve(sagging(3.0), **options)
    except pinn.ProblemError as error:
        report["refusal"] = str(error)
print(json.dumps(report))
