"""The Python in the README and the manual runs. A page's blocks share their names."""

import functools
import re
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.io
import scipy.optimize
from matplotlib import pyplot

import pinn

pytestmark = [pytest.mark.docs, pytest.mark.filterwarnings("ignore::pinn.ConvergenceWarning")]

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(p.read_text())
]
STEPS = 2  # of each solve: the pages' code is tested here, and its accuracy in the benchmarks


def solve(problem, *, whole=pinn.solve, **settings):
    return whole(problem, **settings | {"max_steps": STEPS, "progress": False})


def burgers(u, x, t, nu):
    return pinn.d(u, t) + u * pinn.d(u, x) - nu * pinn.d(u, x, x)


class Mixer(eqx.Module):
    mixing: jax.Array
    layers: list

    def __init__(self, key):
        self.mixing, self.layers = jnp.eye(2), [eqx.nn.MLP(2, 1, 4, 1, jnp.tanh, key=key)]

    def __call__(self, point):
        return self.layers[0](self.mixing @ point)


class Reader(dict):
    """What a reader of the manual is taken to have at hand. The README must bring its own."""

    def __init__(self):
        xs, key = np.linspace(0, 1, 20), jax.random.key(0)
        domain = pinn.Box(x=(-1, 1)) * pinn.Time(t=(0, 1))
        conditions = [pinn.Initial(u=lambda x: -jnp.sin(jnp.pi * x)), pinn.Dirichlet(u=0.0)]
        problem = pinn.Problem(domain, ["u"], [burgers], conditions, {"nu": 0.1})
        super().__init__(pinn=pinn, jax=jax, jnp=jnp, np=np, eqx=eqx, optax=optax, scipy=scipy)
        self |= {name: getattr(pinn, name) for name in pinn.__all__ if name in OPERATORS}
        self |= dict.fromkeys(["xs", "ys", "ts", "us", "vs", "fluxes"], xs)
        self |= {"zs": np.outer(xs, xs), "times": 5 * xs, "measured": np.exp(-xs) * np.cos(5 * xs)}
        self |= {"domain": domain, "conditions": conditions, "burgers": burgers, "problem": problem}
        self |= {"key": key, "network": Mixer(key), "frame": {"x": xs, "Temp": xs}}

    @functools.cached_property
    def solution(self):
        return solve(self["problem"])

    def __missing__(self, name):
        if name != "solution":
            raise KeyError(name)
        return self.solution


OPERATORS = ("d", "dn", "grad", "div", "curl", "laplacian", "hessian", "at", "integral", "function")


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pinn, "solve", solve)
    write_the_files_that_pages_read()
    text, names = page.read_text(), {} if page.name == "README.md" else Reader()
    for block in BLOCK.finditer(text):
        above = "\n" * text.count("\n", 0, block.start(1))  # so that tracebacks name the right line
        exec(compile(above + block[1], page, "exec"), names)
    pyplot.close("all")
