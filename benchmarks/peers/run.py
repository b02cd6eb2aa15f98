"""`pinn` beside DeepXDE, jinns and scimba: `python benchmarks/peers/run.py`. Needs Linux.

Each run is a fresh process on one core. Finished runs are kept, so the command resumes.
"""

import argparse
import concurrent.futures
import json
import math
import os
import pathlib
import queue
import subprocess
import sys

import cases
import report

HERE = pathlib.Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SEEDS = (0, 1, 2)
GRACE = 1.15  # a peer is stopped at this multiple of the best peer's median time
PEERS = {  # the likeliest winner first, so that the others can be stopped early
    "burgers": ("scimba", "jinns", "deepxde"),
    "kovasznay": ("jinns", "scimba", "deepxde"),
    "poisson": ("scimba", "jinns", "deepxde"),
    "adam": ("scimba", "jinns", "deepxde"),
}


def peers_python(folder):
    """The peers' own environment, installed from PyPI unless it is there and up to date."""
    python, stamp, wanted = folder / "bin/python", folder / "installed", HERE / "requirements.txt"
    if not stamp.exists() or stamp.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        stamp.write_text(wanted.read_text())
    return python


def environment():
    """One thread, no GPU and no cache, whatever the shell has set."""
    given = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_", "PYTHON"))}
    threads = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    return {
        **given,
        **threads,
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(HERE.parent)]),
        "JAX_PLATFORMS": "cpu",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "CUDA_VISIBLE_DEVICES": "",
        "DDE_BACKEND": "pytorch",
        "MPLBACKEND": "Agg",
    }


class Core:
    """Runs jobs on one core, or reads what an earlier run left."""

    def __init__(self, number, python, results):
        self._number, self._python, self._results = number, python, results

    def run(self, solver, case, seed, **limits):
        job = {"solver": solver, "case": case, "seed": seed, **limits}
        path = self._results / f"{solver}-{case}-{seed}.json"
        if not path.exists() or not _covers(json.loads(path.read_text()), job):
            print(f"Running {solver} on {case}, seed {seed}", file=sys.stderr, flush=True)
            python = sys.executable if solver in report.OURS else self._python
            command = [python, HERE / f"with_{solver}.py", json.dumps(job), path]
            with open(path.with_suffix(".log"), "w") as log:
                pinned = ["taskset", "-c", str(self._number), *command]
                if subprocess.run(pinned, env=environment(), stdout=log, stderr=log).returncode:
                    raise SystemExit(f"{solver} failed on {case}. See {log.name}.")
        return json.loads(path.read_text())

    def race(self, case):
        """By solver, its runs."""
        if case == "adam":
            solvers = ("deep", *PEERS[case])  # in turns, since a machine's pace drifts
            turns = [[self.run(solver, case, seed) for solver in solvers] for seed in SEEDS]
            return dict(zip(solvers, zip(*turns, strict=True), strict=True))
        target, cap, best, found = cases.TARGETS[case], cases.CAPS[case], math.inf, {}
        for peer in PEERS[case]:
            runs = found[peer] = []
            for seed in SEEDS:
                runs.append(
                    self.run(peer, case, seed, target=target, seconds=min(cap, GRACE * best))
                )
                if sum(report.time_to(run, target) == math.inf for run in runs) > len(SEEDS) / 2:
                    break  # the median is a miss, whatever the other seeds do
            best = min(best, report.median_time(runs, target))
        limits = {"target": target, "seconds": cap}
        for solver in (*report.OURS, "skfem") if case == "poisson" else report.OURS:
            found[solver] = [self.run(solver, case, seed, **limits) for seed in SEEDS]
        return found


def _covers(run, job):
    """Whether a kept run went as far as the job asks."""
    if job["solver"] == "pinn":  # whose `tol` is the target
        return run["job"] == job
    if "curve" not in run or report.time_to(run, job["target"]) < math.inf:
        return True
    return run["job"]["seconds"] >= job["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--redo", nargs="+", choices=report.NAMES, default=[], help="run afresh")
    parser.add_argument("--environment", type=pathlib.Path, default=ROOT / "build/peers/venv")
    parser.add_argument("--results", type=pathlib.Path, default=ROOT / "build/peers")
    options = parser.parse_args()
    python, results = peers_python(options.environment.absolute()), options.results
    results.mkdir(parents=True, exist_ok=True)
    for solver in options.redo:
        for case in options.cases:
            for seed in SEEDS:
                (results / f"{solver}-{case}-{seed}.json").unlink(missing_ok=True)
    cores = queue.Queue()
    for number in sorted(os.sched_getaffinity(0)):
        cores.put(Core(number, python, results))

    def race(case):
        core = cores.get()  # all the solvers of a case share it
        try:
            return core.race(case)
        finally:
            cores.put(core)

    with concurrent.futures.ThreadPoolExecutor(cores.qsize()) as pool:
        found = dict(zip(options.cases, pool.map(race, options.cases), strict=True))
    print(tables := report.tables(found))
    (results / "peers.md").write_text(tables + "\n")
    report.plot(found, results / "peers.png")


if __name__ == "__main__":
    main()
