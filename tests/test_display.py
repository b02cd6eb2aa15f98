import dataclasses
import html.parser
import sys
import types

import numpy as np
import optax
import pytest
from cases import sagging, small_mlp

import pinn
from pinn import Box
from pinn.core import display
from pinn.training import bars
from tests.test_solution import exact

NAME = '<img src="x" onerror="alert(1)"> & $a$'


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def assert_shows(source, *texts):
    page = Page(source)
    assert page.tags <= {"div", "b", "table", "tr", "th", "td", "br"}
    for text in texts:
        assert any(text in shown for shown in page.texts), (text, page.texts)


def test_names_in_a_domain_and_a_problem_stay_text():
    domain = Box(x=(0, 1), name=NAME)
    assert_shows(display.domain_html(domain), "x in [0, 1]", f"{NAME}.x_min")
    equation, condition = pinn.Equation(lambda u: u, name=NAME + "1"), pinn.Dirichlet(u=0.0)
    problem = pinn.Problem(domain, "u", equation, condition, {"k": pinn.Unknown(2.0)})
    assert_shows(display.problem_html(problem), NAME + "1", "Dirichlet", "k = Unknown(2.0)")


def test_a_solution_shows_its_verdict_and_its_unknowns():
    solution = exact(Box(x=(0, 1)), "u", lambda x: x, parameters={"c": pinn.Unknown(2.0)})
    assert display.GOOD in solution._repr_html_()
    failed = dataclasses.replace(solution, status="stalled", message=NAME)
    failed = dataclasses.replace(failed, standard_errors={"c": 0.25})
    assert display.GOOD not in failed._repr_html_()
    assert_shows(failed._repr_html_(), "Solution: stalled", NAME, "u 2.0e-06", "c = 2 ± 0.25")


def test_a_summary_claims_no_more_than_is_known():
    solution = exact(Box(x=(0, 1)), "u", lambda x: x, parameters={"c": pinn.Unknown(101325.1234)})
    for error, shown in [(0.012, "101325.123 ± 0.012"), (12, "101325 ± 12"), (np.inf, "± inf")]:
        assert shown in repr(dataclasses.replace(solution, standard_errors={"c": error}))
    loose = dataclasses.replace(solution, undetermined={"u": "a constant"})
    assert_shows(loose._repr_html_(), "u 2.0e-06 apart from what is undetermined")
    lost = dataclasses.replace(solution, error_estimates={"u": 1e-6, "c": np.nan})
    assert np.isnan(lost.error_estimate)


def test_long_summaries_are_cut():
    source = display.summary("Long", {"lines": ["x" * 10_000] * 1000})
    assert len(source) < 60_000 and "and 976 more" in source


@pytest.mark.parametrize("progress", [True, False])
def test_a_notebook_gets_one_bar_that_is_updated(progress, monkeypatch, capsys):
    outputs = []

    def show(bundle, raw, display_id):
        outputs.append(shown := dict(bundle))
        return types.SimpleNamespace(update=lambda bundle, raw: shown.update(bundle))

    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=show))
    options = {"network": small_mlp(), "optimizer": optax.sgd(1e-3), "max_steps": 500}
    pinn.solve(sagging(), tol=None, sampler=pinn.Uniform(64, 2), progress=progress, **options)
    assert capsys.readouterr() == ("", "")
    assert len(outputs) == progress
    assert all('value="100"' in o["text/html"] and "step 500" in o["text/plain"] for o in outputs)


def test_ipython_in_a_terminal_gets_a_bar_of_text(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=object))
    bar = bars.new_bar()
    bar.show(30, "step {3}")
    bar.close()
    assert " 30%|" in (shown := capsys.readouterr().err) and shown.endswith("step {3}\n")


def test_windows_move_the_bar_and_only_the_whole_has_an_estimate(capsys):
    bar = bars.ProgressBar(1e-4, float("inf"), float("inf"))
    bar.show(1.0, 10, 0.5, 1e-9, solved=0.62)
    assert " 62%|" in (shown := capsys.readouterr().err) and "62% of the time solved" in shown
    bar.show(2.0, 20, 0.5, 3e-5)
    bar.close()
    assert "100%" in (shown := capsys.readouterr().err) and "estimated error 3.0e-05" in shown
