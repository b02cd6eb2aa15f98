"""The messages that the troubleshooting page quotes are ones that the package gives."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def quoted():
    """The fixed words in each table's column of messages."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", (ROOT / "docs/troubleshooting.md").read_text()):
        header, *rows = [line.split("|") for line in table.splitlines()]
        column = header.index(" Message ")
        for message in re.findall(r"`(.*?)`", " ".join(row[column] for row in rows)):
            yield from filter(None, (words.strip(" ,") for words in message.split("…")))


def test_each_quoted_message_is_in_the_source():
    trees = [ast.parse(file.read_text()) for file in (ROOT / "pinn").rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    source = "\n".join(node.value for node in nodes if isinstance(node.value, str)).lower()
    messages = list(quoted())
    assert len(messages) > 80
    assert [message for message in messages if message.lower() not in source] == []
