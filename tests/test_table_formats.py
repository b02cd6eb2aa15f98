"""Workbooks, packed files, arrays, and the exports of Tecplot and COMSOL."""

import datetime
import gzip
import struct
import sys

import numpy as np
import openpyxl
import pytest
import scipy.io

from pinn import Data, ProblemError, Table
from tests.tables import columns, written

RIGHT = {"x": [0.5, 1.234, 2.0], "T": [301.0, -1e-7, 1250.5]}
ROWS = [["x", "T"], *zip(*RIGHT.values(), strict=True)]
TEXT = "".join(f"{x},{T}\n" for x, T in ROWS)


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Run 3"], [], *([None, *row] for row in ROWS)],
        [*ROWS[:3], ["2", "1.250,5"]],
        [[*row, 'a "note",\non two\tlines'] for row in ROWS],
        [[f"#{i}" if i else "probe", *row] for i, row in enumerate(ROWS)],
    ],
)
def test_a_workbook(tmp_path, rows):
    path = workbook(tmp_path, about=[["Made on 2026-03-01"]], run=rows)
    assert columns(Data.read(path)) == RIGHT


def test_several_sheets(tmp_path):
    path = workbook(tmp_path, first=[["x", "T"], [0, 0]], second=ROWS)
    with pytest.raises(ProblemError, match="first, second all hold numbers.*sheet='first'"):
        Data.read(path)
    with pytest.raises(ProblemError, match="no sheet 'secnd'. Did you mean 'second'"):
        Data.read(path, sheet="secnd")
    assert columns(Data.read(path, sheet="second")) == RIGHT
    assert Table.read(path, "x", "T", sheet="second")(0.5) == 301
    with pytest.raises(ProblemError, match="sheet must be the name of a sheet"):
        columns(Data.read(written(tmp_path, TEXT), sheet="second"))


@pytest.mark.parametrize(
    "make, right",
    [
        (lambda minute: datetime.datetime(2026, 3, 1, 8, minute), [0, 30]),
        (lambda minute: datetime.time(8, minute), [0, 30]),
        (lambda minute: datetime.timedelta(hours=30, minutes=minute), [1810, 1840]),
    ],
)
def test_times_in_a_workbook(tmp_path, make, right):
    path = workbook(tmp_path, run=[["t", "T"], [make(10), 1], [make(40), 2]])
    assert columns(Data.read(path, units={"t": "min"}), "t")["t"] == right


@pytest.mark.parametrize(
    "cell, message",
    [("#DIV/0!", "line 5, column 'T', has '#DIV/0!'"), ("=A5*2", "row 5.*without a result")],
)
def test_a_cell_without_a_number_is_no_gap(tmp_path, cell, message):
    with pytest.raises(ProblemError, match=message):
        columns(Data.read(workbook(tmp_path, run=[*ROWS, [3, cell]])))


def test_a_workbook_names_its_extra(tmp_path, monkeypatch):
    path = workbook(tmp_path, run=ROWS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r"pinn\[excel\]"):
        Data.read(path)


def test_gzip(tmp_path):
    path = tmp_path / "file.csv.gz"
    path.write_bytes(packed := gzip.compress(TEXT.encode()))
    assert columns(Data.read(path)) == RIGHT
    path.write_bytes(packed[:-10])
    with pytest.raises(ProblemError, match="damaged"):
        Data.read(path)
    path.write_bytes(gzip.compress(bytes(1_000_000)) * 101)
    with pytest.raises(ProblemError, match="limit of 100 MB"):
        Data.read(path)


def test_npy(tmp_path):
    np.save(path := tmp_path / "file.npy", ROWS[1:])
    assert columns(Data.read(path, x=0, T=1)) == RIGHT
    np.save(path, np.array(ROWS[1:], [("x", float), ("T", float)]))
    assert columns(Data.read(path)) == RIGHT
    np.save(path, np.array(RIGHT, object))
    with pytest.raises(ProblemError, match="no arrays of numbers"):
        Data.read(path)


def element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def matrix(kind, *parts):
    return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))


def test_a_mat_file_that_also_holds_an_object(tmp_path):
    """MATLAB saves a string as class 17, and its contents in a last array without a name."""
    shape = element(5, struct.pack("<ii", 2, 4))
    nameless = matrix(9, shape, element(1, b""), element(2, bytes(8)))
    opaque = matrix(17, *(element(1, text) for text in (b"title", b"MCOS", b"string")), nameless)
    scipy.io.savemat(path := tmp_path / "file.mat", {"table": ROWS[1:]})
    saved = path.read_bytes()
    path.write_bytes(saved[:128] + opaque + saved[128:] + nameless)
    assert columns(Data.read(path, x=0, T=1)) == RIGHT


POINTS = "0.5 301\n1.234 -1e-7\n2 1250.5\n"
VARIABLES = 'TITLE = "run 3"\nVARIABLES = "X", "T"\n'


@pytest.mark.parametrize(
    "text",
    [
        VARIABLES + "ZONE I=3, F=POINT\n" + POINTS,
        "variables = x T\n" + POINTS.replace(" ", ", "),
        'VARIABLES = "x (m)"\n"T"\nZONE T="a 1"\n I=3, J=1\n DATAPACKING=POINT\n' + POINTS,
        VARIABLES + "ZONE I=3\n" + POINTS.replace(" ", "\n"),
        VARIABLES + "ZONE I=1\n" + POINTS.replace("\n", "\nZONE I=2\n", 1),
        VARIABLES + "ZONE N=3, E=2, F=FEPOINT, ET=LINESEG\n" + POINTS + "1 2\n2 3\n",
    ],
)
def test_tecplot(tmp_path, text):
    assert columns(Data.read(written(tmp_path, text))) == RIGHT


def test_tecplot_zones_by_time(tmp_path):
    zones = (f"ZONE I=3, F=POINT, SOLUTIONTIME={t}\n{POINTS}" for t in (0, 2.5))
    data = Data.read(written(tmp_path, VARIABLES + "".join(zones)), t="SOLUTIONTIME")
    assert columns(data, "xt") == {"t": [0] * 3 + [2.5] * 3} | {k: 2 * v for k, v in RIGHT.items()}


@pytest.mark.parametrize(
    "zone, message", [("I=3, F=BLOCK", "DATAPACKING=POINT"), ("I=2, J=2", "cut short after 3")]
)
def test_tecplot_that_is_refused(tmp_path, zone, message):
    with pytest.raises(ProblemError, match=f"zone at line 3.*{message}"):
        Data.read(written(tmp_path, f"{VARIABLES}ZONE {zone}\n{POINTS}"))


COMSOL = (
    "% Dimension:  1\n% Length unit:  mm\n"
    "% X   T (K) @ t=0   k (W/(m*K)) @ t=0   T (K) @ t=0.5   k (W/(m*K)) @ t=0.5\n"
    "10 1 2 3 4\n20 5 6 7 8\n"
)


def test_comsol_columns_by_time(tmp_path):
    path = written(tmp_path, COMSOL)
    right = {"x": [0.01, 0.02] * 2, "t": [0, 0, 0.5, 0.5], "T": [1, 5, 3, 7], "k": [2, 6, 4, 8]}
    assert columns(Data.read(path, units={"x": "m"}), "xt", "Tk") == right
    found = columns(Data.read(path, s="t", u="k", every=2), "xs", "u")
    assert found == {"x": [10, 10], "s": [0, 0.5], "u": [2, 4]}
    one = columns(Data.read(path, T="T (K) @ t=0.5", t=0.5), "xt")
    assert one == {"x": [10, 20], "t": [0.5, 0.5], "T": [3, 7]}


def test_comsol_columns_in_doubt(tmp_path):
    path = written(tmp_path, "% X   T @ t=0, a=1   T @ t=0, a=2\n1 2 3\n")
    with pytest.raises(ProblemError, match="give one name at one t"):
        columns(Data.read(path), "xt")
    assert columns(Data.read(path), "xta") == {"x": [1, 1], "t": [0, 0], "a": [1, 2], "T": [2, 3]}
    header = "% X" + "".join(f"  T @ t={t}" for t in range(500))
    path = written(tmp_path, header + ("\n1" + " 2" * 500) * 401)
    with pytest.raises(ProblemError, match="200,500 rows.*every=2"):
        columns(Data.read(path), "xt")
