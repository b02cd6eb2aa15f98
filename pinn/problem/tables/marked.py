"""Lines that start like a comment but fit the table: `#1,0.1,301` may be sensor number 1."""

import re
from collections.abc import Iterable, Mapping

from ...core.errors import ProblemError
from .cells import is_missing, is_number
from .layout import Layout
from .rows import Row


def sort_marked(
    rows: Iterable[Row], layout: Layout, keep: Mapping[int, bool]
) -> tuple[set[int], list[int]]:
    """The lines that are rows, and those that are rows which someone commented out."""
    fitting, misfits, patterns = [], [], set()
    for row in rows:
        if not row.mark:
            if any(map(is_number, row.cells)):
                patterns.add(_pattern(row.cells[0]))
        elif _fits(row, layout):
            fitting.append(row._replace(cells=row.cells[:1]))
        elif row.is_numbered and row.mark == "#" and any(map(is_number, row.cells[1:])):
            misfits.append(row.line)
    numbered = sum(row.is_numbered for row in fitting)
    labelled, comments = set(), []
    for row in fitting:
        is_spaced = row.mark[-1].isspace()
        if row.line in keep or not patterns:
            labelled.add(row.line)
        elif 0 in layout.numeric or _pattern(row.cells[0]) in patterns:
            comments.append(row.line)  # without its mark, it starts as the other rows do
        elif row.is_numbered and numbered > 1:
            labelled.add(row.line)
        elif is_spaced and not row.is_numbered:
            comments.append(row.line)
        else:
            raise ProblemError(
                f"line {row.line} may be a comment, or a row labelled {row.mark + row.cells[0]!r}. "
                f"Say which, with keep={{{row.line}: False}} or keep={{{row.line}: True}}."
            )
    # Where #1 is a row, a #2 that lacks a cell is a faulty row, and is refused as one.
    return labelled and labelled | set(misfits), comments


def _pattern(label: str) -> str:
    """What the labels of a series share, as A1 and B12 do."""
    return re.sub(r"(?<![^\W\d])[A-Za-z](?![^\W\d])", "a", re.sub(r"\d+", "9", label))


def _fits(row: Row, layout: Layout) -> bool:
    if not max(layout.numeric, default=0) < len(row.cells) or row.width > len(layout.headers):
        return False
    cells = [row.cells[i] for i in layout.numeric if not is_missing(row.cells[i])]
    # One typing error must not turn a row into a comment.
    return 2 * sum(map(is_number, cells)) >= len(cells) > 0
