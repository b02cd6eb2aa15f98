"""Solves problems with known answers, one for each seed, and scores the estimates and error bars.

`python benchmarks/honesty/run.py FIRST COUNT`. Draw new seeds after each change to the solver.
"""

import argparse
import functools
import os
import pathlib
import sys

import numpy as np

ROOT = pathlib.Path(__file__).resolve().parents[2]
sys.path[0] = str(ROOT)

from benchmarks import workers  # noqa: E402
from benchmarks.honesty import KINDS, kind_of  # noqa: E402
from benchmarks.honesty.score import Score, measure, summary  # noqa: E402


def draw(scores, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(5.5, 5.2), layout="constrained")
    line = np.array([1e-12, 10])
    axes.fill_between(line, line / 2, 2 * line, color="0.9", label="within 2×")
    for label, marker, wanted in (("converged", "o", True), ("not converged", "x", False)):
        pairs = [(score.error, score.estimate) for score in scores if score.converged == wanted]
        # What is off the chart is drawn on its frame.
        errors, estimates = np.clip(np.reshape(pairs, (-1, 2)), *line).T
        axes.loglog(errors, estimates, marker, ms=3.5, alpha=0.7, clip_on=False, label=label)
    axes.set(xlabel="true error", ylabel="error_estimate", xlim=line, ylim=line)
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=110)


def main():
    names = [kind.__name__ for kind in KINDS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--kinds", nargs="+", choices=names, default=names, help="skip the seeds of other kinds"
    )
    parser.add_argument("--no-bars", action="store_true", help="skip the flux, peak and point")
    parser.add_argument("--draw", action="store_true", help="redraw docs/calibration.png")
    options, scores = parser.parse_args(), []
    seeds = range(options.first, options.first + options.count)
    seeds = [seed for seed in seeds if kind_of(seed).__name__ in options.kinds]
    job = functools.partial(measure, with_bars=not options.no_bars)
    for seed, score in workers.as_finished(job, seeds, options.jobs):
        scores.append(score or Score(seed, failures=["      the worker died"]))
        print(scores[-1], flush=True)
    print("", *summary(scores, not options.no_bars), sep="\n")
    if options.draw:
        draw(scores, ROOT / "docs" / "calibration.png")
    return int(any(score.is_wrong for score in scores))


if __name__ == "__main__":
    sys.exit(main())
