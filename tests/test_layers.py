"""Imports point one way, in the order of the table in docs/architecture.md."""

import ast
import pathlib
import re

import pytest

ROOT = pathlib.Path(__file__).parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
LAYERS = re.findall(r"^\|[^|]*\| `(\w+)(?:/|\.py)` \|", PAGE, re.MULTILINE)
FILES = [f for f in sorted((ROOT / "pinn").rglob("*.py")) if not f.match("pinn/__*__.py")]


def layer_of(file):
    return file.relative_to(ROOT / "pinn").with_suffix("").parts[0]


def imported_layers(file):
    """At the top of the file, and so not those that a method imports when it is called."""
    for node in ast.parse(file.read_text()).body:
        if isinstance(node, ast.ImportFrom) and file.parents[node.level - 1] == ROOT / "pinn":
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from (name.partition(".")[0] for name in names if node.level)


def test_the_table_lists_every_layer_once():
    assert sorted(LAYERS) == sorted({layer_of(file) for file in FILES})


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_earlier_ones(layer):
    used = {name for file in FILES if layer_of(file) == layer for name in imported_layers(file)}
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])
