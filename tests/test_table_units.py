"""Units in headers, and timestamps, reach the problem in its own units or not at all."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pinn
from pinn import Data, Field, ProblemError, Table
from tests.tables import columns, stated, written

BODY = "200,0,20\n700,1.5,25\n"
SI = {"x": "m", "t": "s", "T": "K"}


@pytest.mark.parametrize(
    "text",
    [
        "x (mm),t (min),T (°C)\n" + BODY,
        "x [mm],t / min,T in degC\n" + BODY,
        "X (MM),t (Min),T （℃）\n" + BODY,
        "x,t,T\nmm,min,C\n" + BODY,
        "x (mm),t,T\n-,[minutes],(deg C)\n" + BODY,
        "x (mm),t,T (°C)\n,min,\n" + BODY,
        "# x t T\n# (mm) (min) (°C)\n" + BODY.replace(",", " "),
        "x,t,T\n200 mm,0,20\n700mm,90,25\n".replace(",20\n", ",293.15\n").replace("25", "298.15"),
        "% Dimension: 1\n% Length unit: mm\n% X  t (min)  T (degC)\n" + BODY.replace(",", " "),
    ],
)
def test_units_wherever_a_table_states_them(tmp_path, text):
    found = columns(Data.read(written(tmp_path, text), units=SI), "xt")
    assert found["x"] == [0.2, 0.7] and found["t"] == [0, 90]
    assert_allclose(found["T"], [293.15, 298.15], 1e-14)


@pytest.mark.parametrize(
    "source, target, right",
    [
        ("°F", "degC", -50 / 3),
        ("W/(cm*K)", "W/m K", 200),
        ("W cm-1 K-1", "W/(m °C)", 200),
        ("g/cm³", "kg/m3", 2000),
        ("10^-3 m²/s", "mm^2/s", 2000),
        ("%", "1", 0.02),
        ("µm", "mm", 0.002),
        ("1/min", "Hz", 1 / 30),
        ("rpm", "rad/s", np.pi / 15),
    ],
)
def test_spellings(tmp_path, source, target, right):
    data = Data.read(written(tmp_path, f"x,T ({source})\n1,2\n"), units={"T": target})
    assert_allclose(columns(data)["T"], [right], 1e-11)


def test_the_summary_shows_the_units(tmp_path):
    path = written(tmp_path, "x (mm),t,T (°C)\n" + BODY)
    plain, converted = Data.read(path), Data.read(path, units=SI)
    assert columns(plain, "xt")["x"] == [200, 700]
    assert "file.csv: x in mm, T in °C" in repr(stated(plain, coordinates="xt"))
    problem = stated(converted, coordinates="xt")
    for text in repr(problem), problem._repr_html_():
        assert "x in m from mm, t taken to be in s, T in K from °C" in text
    assert "Problem" in repr(stated(Data.read(path, T="absent")))


def test_a_pair_states_the_unit_of_the_table(tmp_path):
    path = written(tmp_path, "x_mm,T (°C),L (µm)\n200,20,3\n", encoding="cp1252")
    with pytest.raises(ProblemError, match="'x_mm' may end in a unit"):
        columns(Data.read(path, x="x_mm", units={"x": "m"}))
    with pytest.raises(ProblemError, match="no known unit"):
        columns(Data.read(path, x="L", units={"x": "m"}))
    data = Data.read(path, x="x_mm", units={"x": ("mm", "m"), "T": "K"})
    assert columns(data) == {"x": [0.2], "T": [293.15]}


@pytest.mark.parametrize("header, right", [("s", 5), ("s (°F)", 5), ("s (mK)", 0.009), ("s(T)", 5)])
def test_noise_is_converted_as_a_difference(tmp_path, header, right):
    data = Data.read(written(tmp_path, f"x,T (°F),{header}\n1,50,9\n"), noise="s", units={"T": "K"})
    assert_allclose(columns(data)["noise of T"], [right])


def test_numbers_in_the_program_are_in_the_units_of_the_problem(tmp_path):
    data = Data.read(written(tmp_path, "x (mm),T (mK)\n1,2\n"), t=3.0, noise=0.5, units=SI)
    assert columns(data, "xt") == {"x": [0.001], "t": [3], "T": [0.002], "noise": [0.5]}


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("x (s),T\n1,2\n", {"units": {"x": "m"}}, "in 's', which cannot be converted to m"),
        ("x,T (dBm)\n1,2\n", {"units": {"T": "W"}}, "cannot be converted"),
        ("x,T (rpm)\n1,60\n", {"units": {"T": "Hz"}}, "cannot be converted"),
        ("x,T (Hz)\n1,60\n", {"units": {"T": "rad/s"}}, "cannot be converted"),
        ("x (left),T\n1,2\n", {"units": {"x": "m"}}, "'left', which is no known unit"),
        ("x (m^9^9^9),T\n1,2\n", {"units": {"x": "m"}}, "no known unit"),
        ("x,T\n1,2\n", {"units": {"x": "cubits"}}, "'cubits', which is unknown"),
        ("x,T\n1,2\n", {"units": {"y": "m"}}, "units= names 'y'"),
        ("x,T\n1,2\n", {"units": "m"}, "units must be a dict"),
        ("x (mm),T\ncm,K\n1,2\n", {}, "comes in mm and in cm"),
        ("x,T\n1 mm,2\n1 cm,3\n", {"units": {"x": "m"}}, "comes in mm and in cm"),
        ("x,T\n1 mm,2\n", {}, "has 'mm' after its numbers"),
        ("x,T (K),s (mK)\n1,2,3\n", {"noise": "s"}, "its noise is in mK"),
        ("x,T (K),s (%)\n1,2,3\n", {"noise": "s", "units": {"T": "K"}}, "deviation in K"),
    ],
)
def test_units_that_are_refused(tmp_path, text, options, message):
    with pytest.raises(ProblemError, match=message):
        columns(Data.read(written(tmp_path, text), **options))


def test_components_come_in_one_unit(tmp_path):
    path, fields = written(tmp_path, "x,a (m/s),b (cm/s)\n1,2,3\n"), [Field("w", shape=2)]
    with pytest.raises(ProblemError, match="w comes in m/s, and in cm/s"):
        columns(Data.read(path, w=["a", "b"]), fields=fields)
    data = Data.read(path, w=["a", "b"], units={"w": "m/s"})
    assert columns(data, fields=fields)["w"] == [2, 0.03]


def solved(tmp_path, *texts, **options):
    paths = [written(tmp_path, text, f"{i}.csv") for i, text in enumerate(texts)]
    data = [Data.read(path, **options) for path in paths]
    problem = pinn.Problem(pinn.Time(t=(0, 200)), "T", lambda T, t: pinn.d(T, t), data)
    pinn.loss(problem, pinn.nn.MLP(2, 1))
    return [columns(each, "t")["t"] for each in data]


def test_one_name_has_one_unit_in_all_tables(tmp_path):
    seconds, minutes = "t (s),T (°C)\n1,2\n", "t (min),T (degC)\n2,3\n"
    with pytest.raises(ProblemError, match=r"t comes in min, and in s in Data.*units=\{'t': 's'\}"):
        solved(tmp_path, seconds, minutes)
    assert solved(tmp_path, seconds, minutes, units={"t": "s"}) == [[1], [120]]
    assert solved(tmp_path, "t (sec),T(t)\n2,3\n", "t,T (left)\n3,3\n", seconds) == [[2], [3], [1]]


def test_tables_of_timestamps_share_their_zero(tmp_path):
    logs = "t,T\n2026-03-01 08:00:10,2\n", "t,T\n2026-03-01 08:01:00,3\n"
    with pytest.raises(ProblemError, match="counts from .*'s since 2026-03-01 08:00:10'"):
        solved(tmp_path, *logs, units={"t": "s"})
    assert solved(tmp_path, *logs, units={"t": "s since 2026-03-01 08:00"}) == [[10], [60]]


def seconds(tmp_path, cells, header="t", **options):
    text = f"{header};T\n" + "".join(f"{cell};1\n" for cell in cells.split("|"))
    return columns(Data.read(written(tmp_path, text), **{"units": {"t": "s"}} | options), "t")["t"]


@pytest.mark.parametrize(
    "cells, options, right",
    [
        ("2026-02-28T23:59:59.999|2026-03-01T00:00:00.001", {}, [0, 0.002]),
        ("2026-03-02|2026-03-01", {}, [86400, 0]),
        ("2026-03-29 01:59:00+01:00|2026-03-29 03:00:00+02:00|2026-03-29 01:01Z", {}, [0, 60, 120]),
        ("01/03/2026|13/03/2026", {}, [0, 12 * 86400]),
        ("3/1/2026 12:30 AM|3/13/2026 12:30 PM", {}, [0, 12.5 * 86400]),
        ("01.03.2026 08:00:00,5|02.03.2026 08:00:00", {}, [0, 86399.5]),
        ("28 Feb 2026|Mar 1, 2026", {}, [0, 86400]),
        ("01/02/26|02/02/26", {"dayfirst": True}, [0, 86400]),
        ("01/02/2026|02/02/2026", {"dayfirst": False}, [0, 31 * 86400]),
        ("08:00:00|08:00:30", {}, [0, 30]),
        ("08:00|08:30", {"units": {"t": "h since 6:00"}}, [2, 2.5]),
        ("00:00:30|25:00:00", {}, [30, 90000]),
        ("00:30|01:00", {"header": "t (mm:ss)"}, [30, 60]),
        ("00:30|01:00", {"header": "t (hh:mm)"}, [1800, 3600]),
        ("2026-03-01;23:59:00|2026-03-02;00:01:00", {"header": "date;t"}, [0, 120]),
        ("2026-03-01;23:59:00|2026-03-02;00:01:00", {"header": "t;clock"}, [0, 120]),
        ("08:00:00;a;2026-03-01|08:00:00;b;2026-03-02", {"header": "t;id;date"}, [0, 86400]),
    ],
)
def test_dates_and_clock_times(tmp_path, cells, options, right):
    assert seconds(tmp_path, cells, **options) == right


@pytest.mark.parametrize(
    "cells, options, message",
    [
        ("2026-03-01|2026-03-02", {"units": {}}, r"units=\{'t': 's'\}"),
        ("2026-03-01|2026-03-02", {"units": {"t": "m"}}, "which unit of time"),
        ("01/02/2026|02/02/2026", {}, "line 2.*dayfirst=True"),
        ("26/03/01|26/03/02", {}, "in doubt"),
        ("13/02/2026|02/14/2026", {}, "line 3.*no date in the order"),
        ("2026-02-28|2026-02-30", {}, "line 3.*no date"),
        ("2026-03-01|soon", {}, "line 3.*'soon', which is not a date"),
        ("2026-03-01 08:00Z|2026-03-01 09:00", {}, "Write all times alike"),
        ("00:30|01:00", {}, "hours and minutes, or minutes and seconds"),
        ("23:59:00|00:01:00", {}, "line 3.*next day"),
        ("46082.25|46082.5", {}, "serial dates"),
        ("08:00:00", {"units": {"t": "s since 2026-03-01"}}, "both a date or neither"),
        ("1|2", {"units": {"t": "s since 2026-03-01"}}, "holds numbers"),
    ],
)
def test_times_in_doubt(tmp_path, cells, options, message):
    with pytest.raises(ProblemError, match=message):
        seconds(tmp_path, cells, **options)


def test_timestamps_among_spaces(tmp_path):
    path = written(tmp_path, "t T\n2026-03-01 08:00:00 1,5\n2026-03-01 08:00:30 2,5\n")
    assert columns(Data.read(path, units={"t": "min"}), "t") == {"t": [0, 0.5], "T": [1.5, 2.5]}


STAMPS = pd.date_range("2026-03-29 01:59", periods=2, freq="90s")


@pytest.mark.parametrize(
    "index",
    [STAMPS, STAMPS - STAMPS[0], STAMPS.astype(str), STAMPS.tz_localize("UTC").tz_convert("EET")],
)
def test_times_and_units_in_a_frame(index):
    frame = pd.DataFrame({"T (mK)": [1, 2]}, index.rename("t"))
    data = Data(frame, units={"t": "min", "T": "K"})
    assert columns(data, "t") == {"t": [0, 1.5], "T": [0.001, 0.002]}


def test_a_table_of_coefficients_is_converted(tmp_path):
    path = written(tmp_path, "T (°C),k (W/(cm K))\n0,0.1\n100,0.3\n")
    k = Table.read(path, "T", "k", units={"T": "K", "k": "W/(m K)"})
    assert_allclose(k(323.15), 20, 1e-6)
    assert "points in K from °C" in repr(k)
    assert_allclose(Table.read(path, 0, 1, units={"values": "W/(m K)"})(50), 20, 1e-6)


@pytest.mark.parametrize("name", ["units", "sheet", "keep", "dayfirst"])
def test_a_field_may_have_the_name_of_an_option(tmp_path, name):
    path, right = written(tmp_path, f"x,T,{name}\n1,2,3\n"), {"x": [1], name: [2]}
    assert columns(Data.read(path, **{name: "T"}), fields=[name]) == right
    assert columns(Data(x=[1], **{name: np.array([2])}), fields=[name]) == right
    assert columns(Data.read(path), fields=[name])[name] == [3]
    assert name not in columns(Data.read(path, **{name: None}), fields=["T", name])
    assert columns(Data.read(path, **{name: None})) == {"x": [1], "T": [2]}
