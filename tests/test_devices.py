"""Several devices take the same steps as one."""

import json
import pathlib
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from cases import sagging, solve

import pinn
from pinn.core.devices import Devices, memory_advice
from pinn.system.sampling import Points

SCRIPT = pathlib.Path(__file__).with_name("sharded.py")


def run(*argument_lists):
    """For each process, its report and what it wrote to standard error."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, SCRIPT, *a], **pipes) for a in argument_lists]
    try:
        outputs = [process.communicate(timeout=400) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), outputs
    return [(json.loads(out.splitlines()[-1]), err) for out, err in outputs]


def test_four_devices_in_one_process():
    [(report, _)] = run([])
    assert report["devices"] == 4 and max(report["gaps"].values()) < 1e-9
    assert report["summing"] == 2


def test_two_processes_on_loopback_of_which_one_speaks_and_decides(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    (first, spoken), (second, silent) = run(["0", port, tmp_path], ["1", port, tmp_path])
    assert first == second and first["devices"] == 2 and max(first["gaps"].values()) < 1e-9
    assert first["summing"] == 1
    assert "step 4" in spoken and "step" not in silent
    whole, resumed = first["answers"]
    assert whole[0] == "converged" and resumed == whole and first["resumed at"] == 20
    assert [path.name for path in tmp_path.iterdir()] == ["0.checkpoint"]
    assert "another problem" in first["refusal"]


def test_dealing_keeps_every_weight_once():
    weights = np.arange(6.0).reshape(3, 2)
    [dealt] = Devices.of(jax.devices()[0]).dealt((Points(weights[..., None], weights, weights),))
    assert np.array_equal(dealt.weights, weights[:, None])


@pytest.mark.parametrize("devices", [4, "gpu", [], jax.devices()[:1] * 2])
def test_bad_devices_are_refused(devices):
    with pytest.raises(pinn.ProblemError, match=r"jax\.devices\(\)"):
        solve(sagging(), devices=devices)


def test_running_out_of_memory_gives_advice():
    with pytest.raises(MemoryError, match="fewer points"), memory_advice():
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
