"""Imports point one way, in the order of the table in docs/architecture.md."""

import ast
import graphlib
import pathlib
import re

import pytest

ROOT = pathlib.Path(__file__).parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text().partition("## Folders")[2].partition("\n## ")[0]
LAYERS = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", PAGE, re.MULTILINE)
FILES = [f for f in sorted((ROOT / "pinn").rglob("*.py")) if not f.match("pinn/__*__.py")]


def layer_of(file):
    return file.relative_to(ROOT / "pinn").with_suffix("").parts[0]


def imported_files(file):
    """Also those that a function imports when it is called, or that only types need."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                places = [source / alias.name, source]
                files = [f for p in places for f in (p.with_suffix(".py"), p / "__init__.py")]
                yield next(each for each in files if each.exists())


def test_the_table_lists_every_layer_once():
    assert sorted(LAYERS) == sorted({layer_of(file) for file in FILES})


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_earlier_ones(layer):
    used = {layer_of(f) for file in FILES if layer_of(file) == layer for f in imported_files(file)}
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_no_files_import_each_other_in_a_circle():
    graph = {file: set(imported_files(file)) for file in FILES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_only_the_spaces_and_their_stored_form_touch_a_networks_layers():
    touching = [file for file in FILES if re.search(r"\.layers\b", file.read_text())]
    assert {f.name for f in touching if layer_of(f) != "spaces"} == {"models.py"}
