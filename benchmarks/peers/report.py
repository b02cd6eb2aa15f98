"""Tables and a plot, from the runs of each solver on each case."""

import math
import pathlib
import re
import statistics

import cases
from matplotlib.figure import Figure

NAMES = {
    "pinn": "`pinn`",
    "scimba": "scimba",
    "jinns": "jinns",
    "deepxde": "DeepXDE",
    "skfem": "scikit-fem",
}
PEERS = ("scimba", "jinns", "deepxde")


def time_to(run, target):
    return next((seconds for seconds, error in run["curve"] if error <= target), math.inf)


def median_time(runs, target):
    return statistics.median(time_to(run, target) for run in runs)


def error_at(run, seconds):
    """The least error by then. A run that met its target earlier counts with its last."""
    return min((error for time, error in run["curve"] if time <= seconds), default=math.inf)


def median_error(runs, seconds):
    return statistics.median(error_at(run, seconds) for run in runs)


def tables(found):
    times, errors = [], []
    for case in [case for case in found if case != "adam"]:
        runs, target, title = found[case], cases.TARGETS[case], case.capitalize()
        medians = {solver: median_time(runs[solver], target) for solver in runs}
        best = min(PEERS, key=medians.__getitem__)
        cells = [_time(runs[solver], target) if solver in runs else "" for solver in NAMES]
        times.append([title, f"{target:.0e}", *cells, _ratio(medians[best], medians["pinn"])])
        if (then := medians[best]) < math.inf:
            theirs, ours = median_error(runs[best], then), median_error(runs["pinn"], then)
            figures = f"{then:.1f}", f"{theirs:.1e}", f"{ours:.1e}", _ratio(theirs, ours)
            errors.append([title, NAMES[best], *figures])
    parts = [
        "Median seconds to a relative L2 error. For a miss, the time given and the error reached.",
        _table(["Problem", "Error", *NAMES.values(), "Best peer over `pinn`"], times),
        "Median errors at the time that the best peer takes. `pinn` stops at 1/1000 of the target.",
        _table(["Problem", "Best peer", "Seconds", "Its error", "`pinn`'s error", "Ratio"], errors),
    ]
    if "adam" in found:
        steps = {
            solver: statistics.median(run["step"] for run in runs)
            for solver, runs in found["adam"].items()
        }
        ratio = _ratio(min(steps[peer] for peer in PEERS), steps["pinn"])
        row = [*(f"{1e3 * step:.1f}" for step in steps.values()), ratio]
        parts += [
            "Milliseconds for an Adam step: Poisson, tanh 4×64, 4,096 points, float32.",
            _table([*map(NAMES.get, steps), "Best peer over `pinn`"], [row]),
        ]
    return "\n\n".join([*parts, _conditions(found)])


def plot(found, path):
    raced = [case for case in found if case != "adam"]
    if not raced:
        return
    figure = Figure(figsize=(4.2 * len(raced), 3.6), layout="constrained")
    for case, axes in zip(raced, figure.subplots(1, len(raced), squeeze=False)[0], strict=True):
        for number, (solver, name) in enumerate(NAMES.items()):
            for seed, run in enumerate(found[case].get(solver, [])):
                style = {"color": f"C{number}", "label": None if seed else name.strip("`")}
                axes.plot(*zip(*run["curve"], strict=True), linewidth=1, **style)
        axes.axhline(cases.TARGETS[case], color="grey", linestyle=":")
        axes.set(title=case.capitalize(), xlabel="seconds", ylabel="relative L2 error")
        axes.set(yscale="log", xlim=(0, None), ylim=(cases.TARGETS[case] / 1e4, 3))
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)


def _time(runs, target):
    if (seconds := median_time(runs, target)) < math.inf:
        return f"{seconds:.2f}" if seconds < 1 else f"{seconds:.1f}"
    given = min(run["curve"][-1][0] for run in runs if time_to(run, target) == math.inf)
    return f"> {given:.0f} ({median_error(runs, math.inf):.0e})"


def _ratio(theirs, ours):
    if not math.isfinite(theirs + ours):
        return "a miss"
    return f"{theirs / ours:,.{int(theirs < 100 * ours)}f}×"


def _table(header, rows):
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]
    )


def _conditions(found):
    runs = [run for solvers in found.values() for runs in solvers.values() for run in runs]
    versions = sorted({f"{NAMES[run['job']['solver']]} {run['version']}" for run in runs})
    model = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
    return (
        f"One core of {model[1] if model else 'an unnamed CPU'}; {', '.join(versions)}. "
        f"Each run had at least {min(run['cpu_share'] for run in runs):.0%} of its core."
    )
