"""Redraws the pictures of the README and the tutorials, from real solves."""

import contextlib
import re
import runpy
import shutil
import tempfile
from pathlib import Path

import numpy as np
from matplotlib import cm, colors, pyplot

import pinn

DOCS = Path(__file__).resolve().parents[1]


def solved(name):
    case = runpy.run_path(str(DOCS.parent / "problems" / f"{name}.py"))
    return case, pinn.solve(case["problem"], tol=case["tol"], progress=False)


def faces(x, y, z, count=48):
    """Grids on the three faces of a brick that the picture shows."""
    a, b = np.meshgrid(*[np.linspace(0, 1, count)] * 2)
    for shares in ((a, 0 * a, b), (1 + 0 * a, a, b), (a, b, 1 + 0 * a)):
        yield [low + (high - low) * s for (low, high), s in zip((x, y, z), shares, strict=True)]


def draw_heat_sink(axes):
    case, solution = solved("heat_sink")
    side, base, fin = (0, case["SIDE"]), (0, case["BASE"]), (case["BASE"], case["TOP"])
    fins = [((0.001 + 0.009 * i, 0.003 + 0.009 * i), side, fin) for i in range(5)]
    grids = [face for brick in [(side, side, base), *fins] for face in faces(*brick)]
    values = [solution(x=x, y=y, z=z)["T"] for x, y, z in grids]
    scale = cm.ScalarMappable(colors.Normalize(np.min(values), np.max(values)), "plasma")
    for grid, value in zip(1e3 * np.array(grids), values, strict=True):  # from back to front
        shades = scale.to_rgba(value)
        axes.plot_surface(*grid, facecolors=shades, shade=False, antialiased=False, lw=0)
        axes.plot(*grid[:, [0, 0, -1, -1, 0], [0, -1, -1, 0, 0]], color="0.3", lw=0.4, zorder=1)
    axes.set_box_aspect((4, 4, 3), zoom=1.25)
    axes.view_init(22, -62)
    axes.set_axis_off()
    axes.set_title(f"A heat sink: estimated error {solution.error_estimate:.0e}")
    axes.figure.colorbar(scale, ax=axes, label="temperature, K", shrink=0.8, location="left")


def draw_burgers(axes):
    _, solution = solved("burgers")
    x = np.sinh(np.linspace(-4, 4, 801)) / np.sinh(4)
    for t in (0, 0.25, 0.5, 0.75, 1):
        axes.plot(x, solution(x=x, t=t)["u"], color=pyplot.cm.plasma(0.8 * t), label=f"t = {t}")
    axes.set(xlabel="x", ylabel="u")
    axes.set_title(f"Burgers' equation: estimated error {solution.error_estimate:.0e}")
    axes.legend(frameon=False)


def draw_showcase():
    figure = pyplot.figure(figsize=(10, 3.4), layout="constrained")
    draw_heat_sink(figure.add_subplot(121, projection="3d", computed_zorder=False))
    draw_burgers(figure.add_subplot(122))
    figure.savefig(DOCS / "showcase.png", dpi=130)


def draw_tutorial(page):
    """Its pictures are those that its own code writes."""
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```$", text)), {})
        for name in re.findall(r"\]\((\w+\.png)\)", text):
            shutil.copy(name, DOCS)


if __name__ == "__main__":
    draw_showcase()
    for page in sorted(DOCS.glob("tutorial-*.md")):
        draw_tutorial(page)
