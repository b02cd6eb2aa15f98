"""The Python in the README and the manual runs. A page's blocks share their names."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from matplotlib import pyplot

import pinn

pytestmark = pytest.mark.docs

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(p.read_text())
]
TUTORIALS = [page for page in PAGES if page.name.startswith("tutorial")]
STEPS = 2  # of each solve on the other pages: the benchmarks test the accuracy


def write_the_files_that_pages_read():
    headers = {
        "probes.csv": "x,t,u",
        "run.csv": "Position (m),Temp,sigma",
        "log.csv": "x (mm),t (min),T (degC)",
        "flux.csv": "x,t,q",
        "steel.csv": "T,k,rho",
    }
    rows = np.arange(1.0, 13).reshape(4, 3)
    for name, header in headers.items():
        np.savetxt(name, rows, delimiter=",", header=header, comments="")
    np.savetxt("bare.txt", rows)
    scipy.io.savemat("burgers.mat", {"x": rows[:, 0], "t": rows[0], "usol": rows})
    np.savez("cavity.npz", x=rows[0], y=rows[0], u=rows[:3])


def run(page):
    text, names = page.read_text(), {}
    for block in BLOCK.finditer(text):
        above = "\n" * text.count("\n", 0, block.start(1))  # so that tracebacks name the right line
        exec(compile(above + block[1], page, "exec"), names)
    pyplot.close("all")


@pytest.mark.filterwarnings("error::pinn.ConvergenceWarning")
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_converges_and_passes_its_own_checks(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(page)


@pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if p not in TUTORIALS], ids=lambda p: p.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    brief = functools.partial(pinn.solve, max_steps=STEPS, progress=False)
    monkeypatch.setattr(pinn, "solve", brief)
    write_the_files_that_pages_read()
    run(page)
