"""Tables and a plot, from the runs of each solver on each case."""

import math
import pathlib
import re
import statistics

import cases
from matplotlib.figure import Figure

NAMES = {
    "pinn": "`pinn`",
    "deep": "`pinn`, deep network",
    "scimba": "scimba",
    "jinns": "jinns",
    "deepxde": "DeepXDE",
    "skfem": "scikit-fem",
}
OURS, PEERS = ("pinn", "deep"), ("scimba", "jinns", "deepxde")


def time_to(run, target):
    return next((seconds for seconds, error in run["curve"] if error <= target), math.inf)


def median_time(runs, target):
    return statistics.median(time_to(run, target) for run in runs)


def median_error(runs):
    """Of the least that each run reached."""
    return statistics.median(min(error for _, error in run["curve"]) for run in runs)


def tables(found):
    times, ratios = [], []
    for case in [case for case in found if case != "adam"]:
        runs, target, title = found[case], cases.TARGETS[case], case.capitalize()
        cells = [_time(runs[solver], target) if solver in runs else "" for solver in NAMES]
        times.append([title, f"{target:.0e}", *cells])
        medians = {solver: median_time(runs[solver], target) for solver in runs}
        best = min(PEERS, key=medians.__getitem__)
        figures = (_ratio(medians[best], medians[solver]) for solver in OURS)
        name = NAMES[best] if medians[best] < math.inf else "none"
        ratios.append([title, name, *figures, f"{median_error(runs['pinn']):.0e}"])
    parts = [
        "Median seconds to a relative L2 error. For a miss, the time taken and the error reached. "
        "`pinn` is the whole of `solve(problem, tol=target)`, with its estimate. The other "
        "networks, `pinn`'s deep one too, are stopped when their true error meets the target.",
        _table(["Problem", "Target", *NAMES.values()], times),
        "The best PINN library's time over `pinn`'s, and the true error of `pinn`'s answer.",
        _table(["Problem", "Best peer", *map(NAMES.get, OURS), "Error of `pinn`"], ratios),
    ]
    if "adam" in found:
        steps = {
            solver: statistics.median(run["step"] for run in runs)
            for solver, runs in found["adam"].items()
        }
        ratio = _ratio(min(steps[peer] for peer in PEERS), steps["deep"])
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
    figure = Figure(figsize=(4.2 * len(raced), 4.0), layout="constrained")
    for case, axes in zip(raced, figure.subplots(1, len(raced), squeeze=False)[0], strict=True):
        for number, (solver, name) in enumerate(NAMES.items()):
            for seed, run in enumerate(found[case].get(solver, [])):
                style = {"color": f"C{number}", "label": None if seed else name.replace("`", "")}
                if solver == "pinn":  # which gives one answer, at the end
                    style |= {"marker": "*", "markersize": 12, "linestyle": ""}
                axes.plot(*zip(*run["curve"], strict=True), linewidth=1, **style)
        axes.axhline(cases.TARGETS[case], color="grey", linestyle=":")
        axes.set(title=case.capitalize(), xlabel="seconds", ylabel="relative L2 error")
        axes.set(xscale="log", yscale="log", ylim=(cases.TARGETS[case] / 1e3, 3))
    every = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    lines = {label: line for pairs in every for line, label in pairs}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=2 * len(raced))
    figure.savefig(path, dpi=110)


def _time(runs, target):
    if (seconds := median_time(runs, target)) < math.inf:
        return f"{seconds:.2f}" if seconds < 3 else f"{seconds:.1f}"
    given = min(run["curve"][-1][0] for run in runs if time_to(run, target) == math.inf)
    return f"> {given:.{int(given < 10)}f} ({median_error(runs):.0e})"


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
    names = NAMES | {"deep": NAMES["pinn"]}
    versions = sorted({f"{names[run['job']['solver']]} {run['version']}" for run in runs})
    model = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
    return (
        f"One core of {model[1] if model else 'an unnamed CPU'}; {', '.join(versions)}. "
        f"Each run had at least {min(run['cpu_share'] for run in runs):.0%} of its core."
    )
