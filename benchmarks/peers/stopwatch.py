"""The one clock that every solver runs against, and the command line of a driver."""

import importlib.metadata
import json
import pathlib
import sys
import time

import cases
import numpy as np

ADAM_WIDTHS, ADAM_POINTS, ADAM_EDGE = [64] * 4, 4096, 256
ADAM_BLOCK, ADAM_BLOCKS = 10, 5  # steps between readings of the clock, and readings kept


class Stopwatch:
    """Starts after the imports. It counts set-up, compilation and training, but not scoring."""

    def __init__(self, case, seconds, target):
        self.points, self._exact = cases.scoring_set(case)
        self._seconds, self._target = seconds, target
        self.curve = []  # of (seconds, error)
        self._start = time.perf_counter()

    def score(self, predict):
        """Record the error of `predict(points)`, and say whether the run is over.

        The caller has waited for any work still queued, which would otherwise go uncounted.
        """
        elapsed = time.perf_counter() - self._start
        gap = np.asarray(predict(self.points), float).reshape(self._exact.shape) - self._exact
        error = float(np.linalg.norm(gap) / np.linalg.norm(self._exact))
        self.curve.append((elapsed, error if np.isfinite(error) else sys.float_info.max))
        self._start = time.perf_counter() - elapsed
        return bool(error <= self._target or elapsed >= self._seconds)


class Laps:
    """Times blocks of Adam steps. The first two blocks, which may compile, are dropped."""

    def __init__(self):
        self._readings = []

    def lap(self):
        """Call after each block. Says whether there have been enough."""
        self._readings.append(time.perf_counter())
        return len(self._readings) >= ADAM_BLOCKS + 2

    @property
    def step(self):
        return float(np.median(np.diff(self._readings[1:]))) / ADAM_BLOCK


def serve(package, solve, adam=None):
    """Do the job in the first argument, and write its result to the file in the second."""
    job = json.loads(sys.argv[1])
    wall, cpu = time.perf_counter(), time.process_time()
    if job["case"] == "adam":
        adam(job["seed"], laps := Laps())
        result = {"step": laps.step}
    else:
        watch = Stopwatch(job["case"], job["seconds"], job["target"])
        solve(job["case"], job["seed"], watch)
        result = {"curve": watch.curve}
    share = (time.process_time() - cpu) / (time.perf_counter() - wall)
    result |= {"job": job, "cpu_share": share, "version": importlib.metadata.version(package)}
    draft = pathlib.Path(sys.argv[2] + ".part")  # so that an interrupted run leaves no result
    draft.write_text(json.dumps(result))
    draft.replace(sys.argv[2])
