"""Observations from arrays and data frames, and their stated noise."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pinn
from pinn import Data
from pinn.problem.lowering.observations import observations, stated_noise

NAN = np.nan
XS, US = [0.0, 0.5, 1.0], [4.0, NAN, 6.0]
ROWS = [[0, 4, 1], [0.5, 0, 0], [1, 6, 1]]
LINE = pinn.Problem(pinn.Box(x=(0, 1)), ["u", "v", pinn.Field("w", shape=2)], lambda u: u)


def laid_out(data):
    pool = observations(LINE, data)
    return np.hstack([pool.points, pool.tags])


@pytest.mark.parametrize(
    "column",
    [
        US,
        (4, None, 6),
        [4, pd.NA, 6],
        jnp.array(US),
        np.array(US)[:, None],
        np.ma.masked_equal([4, -999, 6], -999),
        np.ma.masked_invalid([4, np.inf, 6]),
        pd.Series(US, index=[7, 3, 5]),
        pd.Series([4, None, 6], dtype="Int64"),
        pd.Series([4, None, 6], dtype="Float32"),
        pd.DataFrame({"u": pd.array([4, None, 6], dtype="Int64")}),
    ],
)
def test_kinds_of_column(column):
    assert_array_equal(laid_out(Data(x=XS, u=column)), ROWS)


def test_whole_frames():
    frame = pd.DataFrame({"x": XS, "u": US})
    messy = pd.DataFrame({"day": pd.Timestamp(0), " X ": XS, "note": "dry", "Temp": US})
    for data in Data(**frame), Data(frame), Data(frame.set_index("x")), Data(messy, u="Temp"):
        assert_array_equal(laid_out(data), ROWS)
    assert_array_equal(laid_out(Data({"x": XS, "u": US, "note": "dry"})), ROWS)


def test_data_are_copied():
    xs, us, noise = np.array(XS), np.array(US), np.ones(3)
    frame = pd.DataFrame({"x": XS, "u": US})
    terms = Data(x=xs, u=us, noise=noise), Data({"x": xs, "u": us}), Data(frame)
    xs[0] = us[0] = noise[0] = frame.loc[0, "u"] = 0.25
    for data in terms:
        assert_array_equal(laid_out(data), ROWS)


@pytest.mark.parametrize(
    "noise, typical",
    [(None, [NAN] * 3), (0.5, [0.5] * 3), (0, [0] * 3), ({"w": 2, "u": None}, [2, 2, NAN])],
)
def test_one_noise_for_all_rows(noise, typical):
    data = Data(x=XS, w=np.ones((3, 2)), u=US, noise=noise)
    assert_array_equal(stated_noise(LINE, data), typical)
    assert_array_equal(laid_out(data)[:, 4:], [[1, 1, 1], [1, 1, 0], [1, 1, 1]])


@pytest.mark.parametrize("unit", [1, 1e-200])
def test_noise_by_row_gives_factors_with_a_mean_square_of_one(unit):
    data = Data(x=XS, u=US, v=XS, noise={"u": np.array([1, NAN, 2]) * unit, "v": 0})
    typical = (2 / (1 + 1 / 4)) ** 0.5
    assert_allclose(stated_noise(LINE, data), [typical * unit, 0])
    assert_allclose(laid_out(data)[:, 3:].T, [[typical, 0, typical / 2], [1, 1, 1]])


def test_noise_of_each_component_of_an_expression():
    noise = np.array([[1, 3], [2, 3], [4, 3]])
    data = Data(lambda w: w, x=XS, values=np.ones((3, 2)), noise={"values": noise})
    assert_allclose(stated_noise(LINE, data) / laid_out(data)[:, 3:], noise)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Data(x=XS, u=[1, 2]), "differ in length.*'x': 3, 'u': 2"),
        (lambda: Data({"x": XS, "u": [1, 2]}), "differ in length: u"),
        (lambda: Data(x=[0, 1, 2], u=US), "row 2 has x = 2, outside"),
        (lambda: Data(x=US, u=XS), "row 0 has x = 4"),
        (lambda: Data(x=[0, None, 1], u=US), "row 1 has x = nan: a coordinate is missing"),
        (lambda: Data(x=XS, u=[1, 2, -np.inf]), "row 2 has an infinite 'u'"),
        (lambda: Data(x=XS, u=pd.Series([1, "dry", 2])), "'u' has 'dry' in row 1"),
        (lambda: Data(x=pd.to_timedelta([0, 1, 2]), u=US), "timedelta64"),
        (lambda: Data(x=XS, u=[1j, 2, 3]), "imaginary"),
        (lambda: Data(x=XS, w=[[1, 2], [3], [4, 5]]), "rows of different lengths"),
        (lambda: Data(x=XS, w=US), "needs 2 value"),
        (lambda: Data(x=XS, u=US, noise=-1), "noise of 'u' is -1"),
        (lambda: Data(x=XS, u=US, noise=[1, 1]), "differ in length"),
        (lambda: Data(x=XS, u=US, noise=[1, 1, 0]), "row 2 has a noise of 0"),
        (lambda: Data(x=XS, u=US, noise=[NAN, 1, 1]), "row 0 has a noise of nan"),
        (lambda: Data(x=XS, u=US, noise={"v": 1}), "'v', which is not observed"),
        (lambda: Data({"x": XS, "u": US}, v=np.ones(3)), "must be a header"),
        (lambda: Data("data.csv"), r"Data.read\('data.csv'\)"),
        (lambda: Data(x=0.5, u=np.ones(200_001)), r"limit of 200,000.*\[::2\]"),
    ],
)
def test_bad_data_are_refused(make, message):
    with pytest.raises(pinn.ProblemError, match=message):
        laid_out(make())
