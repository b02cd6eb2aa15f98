"""A sheet of an Excel workbook, rewritten as a table with tabs."""

import datetime
import decimal
import io
import itertools
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...core.errors import ProblemError, choices
from .cells import is_number

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

MOST_ROWS = 1_048_576  # Excel's own limit
MOST_CELLS = 20_000_000  # with the empty ones, which take no room in the file
SAMPLE = 200  # rows, in which a sheet must show its numbers


def as_table(content: bytes, name: str | None) -> list[str]:
    """A line for each row. Without a name, the one sheet that holds a table."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and charts
        sheets = _sheets(content, data_only=True)
        if name is None:
            name = _only_table(sheets)
        elif name not in sheets:
            raise ProblemError(f"it has no sheet {name!r}. {choices(name, sheets)}")
        lines, gaps = [], {}
        for i, (cells, unset) in enumerate(_rows(sheets[name])):
            lines.append("\t".join(cells))
            if unset:
                gaps[i] = unset
        if gaps:
            # A script that writes formulas stores no results, which must not pass for gaps.
            formulas = _sheets(content, data_only=False)[name].iter_rows(values_only=True)
            for i, row in enumerate(itertools.islice(formulas, max(gaps) + 1)):
                for k in (k for k in gaps.get(i, ()) if row[k] is not None):
                    raise ProblemError(
                        f"row {i + 1}, column {k + 1}, has a formula without a result. Open the "
                        "workbook in a spreadsheet program, and save it again."
                    )
    return lines


def _sheets(content: bytes, data_only: bool) -> dict[str, "ReadOnlyWorksheet"]:
    try:
        import openpyxl
    except ImportError:
        raise ImportError(
            "Reading a workbook needs openpyxl. Install it with: pip install 'pinn[excel]'"
        ) from None
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
    return {sheet.title: sheet for sheet in book.worksheets}


def _only_table(sheets: dict[str, "ReadOnlyWorksheet"]) -> str:
    def is_table(sheet: "ReadOnlyWorksheet") -> bool:
        first = (cells for cells, _ in itertools.islice(_rows(sheet), SAMPLE))
        return any(sum(map(bool, cells)) > 1 and any(map(is_number, cells)) for cells in first)

    shown = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
    tables = [name for name in shown if is_table(sheets[name])] or shown[:1]
    if len(tables) > 1:
        raise ProblemError(
            f"the sheets {', '.join(tables)} all hold numbers. Pick one, as in sheet={tables[0]!r}."
        )
    return tables[0]


def _rows(sheet: "ReadOnlyWorksheet") -> Iterator[tuple[list[str], list[int]]]:
    """The cells of each row as text, and which of them are in the file without a value."""
    total = 0
    for i, row in enumerate(sheet.iter_rows()):
        total += len(row)
        if i >= MOST_ROWS or total > MOST_CELLS:
            raise ProblemError(
                f"its sheet spans more than {MOST_ROWS:,} rows or {MOST_CELLS:,} cells. Copy the "
                "table to a new workbook."
            )
        empty = (k for k, cell in enumerate(row) if cell.value is None and cell.data_type == "n")
        yield [_text(cell.value) for cell in row], [k for k in empty if hasattr(row[k], "row")]


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, float) and "." in repr(value):
        # Without a decimal mark, a true number reads the same beside text with either mark.
        sign, digits, exponent = decimal.Decimal(repr(value)).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    if isinstance(value, datetime.timedelta):
        return f"{_text(value.total_seconds())} s"
    return "" if value is None else " ".join(str(value).replace('"', "'").split())
