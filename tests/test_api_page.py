"""The API page has a row for every public name, with the arguments that the code takes."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import pinn

PAGE = (Path(__file__).parent.parent / "docs" / "api.md").read_text()
FIRST_CELLS = " ".join(re.findall(r"^\| (`.*?`) \|", PAGE, re.MULTILINE))
LISTED = dict(re.findall(r"`([\w.]+)(\(.*?\))?`", FIRST_CELLS))  # the arguments, by name
SAID_ONCE = {"name", "weight"}  # above the table of terms

ATTRIBUTES = {*dir(pinn.Solution), *(field.name for field in dataclasses.fields(pinn.Solution))}
PUBLIC = (
    {name: getattr(pinn, name) for name in pinn.__all__ if name not in ("nn", "Solution")}
    | {f"nn.{name}": getattr(pinn.nn, name) for name in pinn.nn.__all__}
    | {f".{name}": getattr(pinn.Solution, name, None) for name in ATTRIBUTES if name[0] != "_"}
    | {"Data.read": pinn.Data.read, "Table.read": pinn.Table.read}
    | {"solution": pinn.Solution.__call__}
)
PUBLIC["Solution.from_model"] = PUBLIC.pop(".from_model")


def test_the_page_lists_the_public_names_and_no_others():
    assert LISTED.keys() == PUBLIC.keys()


@pytest.mark.parametrize("name", [name for name, arguments in LISTED.items() if arguments])
def test_the_arguments_are_those_of_the_code(name):
    shown = re.findall(r"(?:\(|, )\**([a-z_]+)", LISTED[name])
    taken = [each for each in inspect.signature(PUBLIC[name]).parameters if each != "self"]
    assert shown in (taken, [each for each in taken if each not in SAID_ONCE])
