"""Which lines of a table are observations: labels that look like comments, and summaries."""

import numpy as np
import pytest

from pinn import Data, ProblemError
from tests.tables import columns, stated, written

HEADER = "probe,x,T\n"
XS, TS = [0.1, 0.25, 0.7, 0.85], [311.0, 305.5, 297.25, 302.5]
RIGHT = {"x": XS, "T": TS}


def table(labels="ABCD"):
    return "".join(f"{label},{x},{T}\n" for label, x, T in zip(labels, XS, TS, strict=True))


def row(label, statistic, digits=3):
    return f"{label},{statistic(XS):.{digits}f},{statistic(TS):.{digits}f}\n"


def deviation(values):
    return np.std(values, ddof=1)


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize(
    "labels", ["#1 #2 #3 ref", "ref #1 #2 #3", "#1 #2 #3 #4", "#A #B #C #D", "#1a in out #12"]
)
def test_labels_that_start_like_comments(tmp_path, labels, delimiter):
    text = "# made today\n" + (HEADER + table(labels.split())).replace(",", delimiter)
    assert columns(Data.read(written(tmp_path, text))) == RIGHT


def test_such_labels_need_no_header(tmp_path):
    path = written(tmp_path, table(["# 1", "# 2", "ref", "# 3"]))
    assert columns(Data.read(path, x=1, T=2)) == RIGHT


@pytest.mark.parametrize("labels", ["A,#B,C,D", "1,#2,3,4", "S1,%S2,S3,S4", "in,# old,up,out"])
def test_a_row_that_was_commented_out_stays_out_and_is_listed(tmp_path, labels):
    data = Data.read(written(tmp_path, HEADER + table(labels.split(","))))
    assert columns(data)["x"] == [0.1, 0.7, 0.85]
    assert "file.csv: line 3 skipped as commented out" in repr(stated(data))


def test_a_lone_mark_is_for_the_user_to_judge(tmp_path):
    path = written(tmp_path, HEADER + table(["#wall", "in", "up", "out"]))
    with pytest.raises(ProblemError, match=r"line 2 may be a comment.*keep=\{2: True\}"):
        Data.read(path)
    assert columns(Data.read(path, keep={2: True})) == RIGHT
    assert columns(Data.read(path, keep={2: False}))["x"] == XS[1:]
    with pytest.raises(ProblemError, match="keep= names line 9"):
        Data.read(path, keep={9: False})


def test_a_faulty_numbered_row_is_no_comment(tmp_path):
    path = written(tmp_path, HEADER + table(["#1", "#2", "#3", "#4"]) + "#5,300\n")
    with pytest.raises(ProblemError, match="line 6 has 2 cell"):
        Data.read(path)


@pytest.mark.parametrize("labels", ["ABCD", "1234", ["Inlet", "Wall", "Core", "Outlet"]])
@pytest.mark.parametrize(
    "names", [("Mittelwert", "Std dev"), ("平均", "σ"), ("Ø", "écart type"), ("M", "s")]
)
@pytest.mark.parametrize("digits", [1, 3])
def test_a_block_of_statistics_is_skipped_in_any_language(tmp_path, labels, names, digits):
    footer = row(names[0], np.mean, digits) + row(names[1], deviation, digits)
    data = Data.read(written(tmp_path, HEADER + table(labels) + footer))
    assert columns(data) == RIGHT
    assert "lines 6, 7 skipped as statistics" in repr(stated(data))


def test_statistics_with_decimal_commas_above_the_rows_or_among_thinned_ones(tmp_path):
    block = row("Moyenne", np.mean) + row("Somme", sum)
    for text in HEADER + block + table(), HEADER + table() + block:
        path = written(tmp_path, text.replace(",", ";").replace(".", ","))
        assert columns(Data.read(path)) == RIGHT
        assert columns(Data.read(path, every=2))["x"] == XS[::2]


def test_a_total_in_place_of_a_date_is_skipped(tmp_path):
    text = HEADER + table(f"2026-03-0{day}" for day in "1234") + row("Gesamt", sum)
    assert columns(Data.read(written(tmp_path, text))) == RIGHT


@pytest.mark.parametrize("statistic", [np.mean, np.median, deviation, np.var, sum, min, max, len])
def test_one_statistic_may_be_chance(tmp_path, statistic):
    path = written(tmp_path, HEADER + table() + row("Keskiarvo", statistic))
    with pytest.raises(ProblemError, match=r"line 6 .*Keskiarvo.*keep=\{6: False\}"):
        Data.read(path)
    assert columns(Data.read(path, keep={6: False})) == RIGHT
    assert len(columns(Data.read(path, keep={6: True}))["x"]) == 5


@pytest.mark.parametrize(
    "text, lines",
    [
        (table() + row("Media", np.mean) + "Spread %,77,2\n", "6: False, 7: False"),
        (table() + "Spread %,77,2\n" + row("Media", np.mean), "6: False, 7: False"),
        (2 * (table() + row("Media", np.mean)), "6: False, 11: False"),
        ("A,0.5,301\nB,0.5,304\nC,0.5,311\nMedia,0.5,305.3\n", "5: False"),
        (table() + row("", np.mean), "6: False"),
        (table() + "Mean,0.3,300\n", "6: False"),
        (table() + row("n", len, 0), "6: False"),
    ],
)
def test_all_the_lines_in_doubt_are_named(tmp_path, text, lines):
    with pytest.raises(ProblemError, match=rf"keep=\{{{lines}\}}"):
        Data.read(written(tmp_path, HEADER + text))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + table() + "ref,0.475,300\n",
        HEADER + table() + row("E", np.mean),
        HEADER + "in,0,29\ntop,0.29,27\nwall,0.57,22\nout,1,26\n",
        HEADER + "in,0,0\ntop,0.1,0.4\nwall,0.3,0.9\ncore,0.3,0.9\nlid,0.7,0.8\nout,0.9,0.1\n",
        HEADER + "left,0,0\nnear,1,2\nfar,2,4\nright,3,6\n",
        "day,x,T,note\n"
        + "".join(f"2026-03-0{i},{i % 2},{i % 2},\n" for i in range(1, 6))
        + "2026-03-06,1,1,rain\n",
    ],
)
def test_observations_with_new_labels_are_kept(tmp_path, text):
    assert len(columns(Data.read(written(tmp_path, text)))["x"]) == text.count("\n") - 1
