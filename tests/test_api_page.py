"""The API page lists every public name, and each has a docstring for it to show."""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import pinn

PAGE = (Path(__file__).parent.parent / "docs" / "api.md").read_text()
ENTRIES = re.findall(r"^::: (\S+)(?:\n +options:\n +members: \[(.*)\])?", PAGE, re.MULTILINE)
MEMBERS = {name: re.findall(r"\w+", members) for name, members in ENTRIES}
PUBLIC = {f"pinn.{name}" for name in pinn.__all__ if name != "nn"}
PUBLIC |= {f"pinn.nn.{name}" for name in pinn.nn.__all__}


def test_the_page_lists_the_public_names():
    assert {name for name in MEMBERS if re.fullmatch(r"pinn\.(nn\.)?\w+", name)} == PUBLIC


def test_the_page_shows_all_that_a_solution_has():
    names = {*dir(pinn.Solution), *(field.name for field in dataclasses.fields(pinn.Solution))}
    described = re.findall(r"^ +(\w+) \(.*\):", pinn.Solution.__doc__, re.MULTILINE)
    assert {name for name in names if name[0] != "_"} <= {*MEMBERS["pinn.Solution"], *described}


@pytest.mark.parametrize("name", MEMBERS)
def test_an_entry_and_its_members_have_docstrings(name):
    entry = pkgutil.resolve_name(name)
    assert entry.__doc__ and not entry.__doc__.startswith(f"{entry.__name__}(")  # a dataclass's
    for member in MEMBERS[name]:
        assert inspect.getdoc(getattr(entry, member)), member
