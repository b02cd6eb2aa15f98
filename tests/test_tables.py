"""A file gives the numbers that it holds, or a message that says what is in doubt."""

import zipfile

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import pinn
from pinn import Data, Field
from pinn.problem.lowering import lower
from pinn.problem.lowering.observations import observations, stated_noise

CLEAN = "x,u\n0.5,1250.5\n1,-0.002\n2,3\n"
ROWS = [[0.5, 1250.5], [1, -0.002], [2, 3]]
SPACED = CLEAN.replace(",", " ")
BODY = SPACED[4:]


def state(coordinates="x", fields="u"):
    domain = pinn.Box(**dict.fromkeys(coordinates, (0, 10)))
    return pinn.Problem(domain, list(fields), lambda: 0.0)


def numbers(data, *names):
    """Coordinates, then values with NaN where they are missing."""
    pool = observations(state(*names), data)
    values, factors = np.split(pool.tags, 2, axis=1)
    return np.hstack([pool.points, np.where(factors, values, np.nan)])


@pytest.fixture
def write(tmp_path):
    def write(content, encoding="utf-8"):
        path = tmp_path / "file.csv"
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return write


SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": SPACED,
    "bars": "| x | u |\n|---|---|\n| 0.5 | 1250.5 |\n| 1 | -0.002 |\n| 2 | 3 |\n",
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": SPACED.replace(".", ","),
    "quoted decimal commas": '"x","u"\n"0,5","1.250,5"\n"1","-0,002"\n"2","3"\n',
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "stated delimiter": "sep=:\n" + CLEAN.replace(",", ":"),
    "titles": "Run 3,\nRate,100\n\n" + CLEAN,
    "title among spaces": "x against u, run 3\n" + SPACED,
    "units row": CLEAN.replace("u\n", "u\nm,K\n"),
    "units row among spaces": "x u\n(m) (m/s)\n" + BODY,
    "units in headers": CLEAN.replace("x,u", " X [m] , U (m/s)"),
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "comments": "# a, b\n" + CLEAN.replace("\n1,", '\n# 7,8 "\n1,'),
    "header in a comment": "# made today\n# x u\n" + BODY.replace("3\n", "3  # last\n"),
    "COMSOL": "% Dimension:   1\n% Length unit:  m\n% X      u (m/s) @ t=0\n" + BODY,
    "repeated header": CLEAN.replace("\n2", "\nx,u\n2") + "End of data\n",
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "spaced thousands": "x;u\n0,5;1\u202f250,5\n1;-0,002\n2;3\n",
    "Fortran and Unicode": CLEAN.replace("-0.002", "\u22122D-3"),
    "index": ",x,u\n0,0.5,1250.5\n1,1,-0.002\n2,2,3\n",
    "R's row names": '"x" "u"\n"1" 0.5 1250.5\n"2" 1 -0.002\n"7" 2 3\n',
    "R's row names with commas": '"x","u"\n"1",0.5,1250.5\n"2",1,-0.002\n"3",2,3\n',
    "R's row names, unquoted": "x\tu\n1\t0.5\t1250.5\n2\t1\t-0.002\n3\t2\t3\n",
    "quoted, with trailing delimiters": '"x";"u"\n"0,5";"1250,5";\n"1";"-0,002";\n"2";"3";\n',
    "full-width digits and a trailing minus": "x,u\n\uff10.\uff15,1250.5\n1,0.002-\n2,3\n",
    "notes": 'day,u,x,note\n1/2/24,1250.5,0.5,"a; b,\n\nc"\n2/2/24,-0.002,1,run 12\n3/2/24,3,2\n',
}


@pytest.mark.parametrize("text", [CLEAN, *SAME.values()], ids=["clean", *SAME])
def test_a_file_as_people_save_it(write, text):
    assert_array_equal(numbers(Data.read(write(text))), ROWS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_encodings(write, encoding):
    path = write(CLEAN.replace("u", "Température (°C)"), encoding)
    assert_array_equal(numbers(Data.read(path, u="Température (°C)")), ROWS)


@pytest.mark.parametrize("blank", ["", "NA", "nan", "#N/A", "-"])
def test_missing_values(write, blank):
    data = Data.read(write(f"u,x\n{blank},1\n5,2\n"))
    assert_array_equal(numbers(data), [[1, np.nan], [2, 5]])


def test_gaps_in_the_first_rows(write):
    data = Data.read(write("x,u,a,b\n1,2,,\nNA,NA,NA,NA\n3,4,5,6\n7,8,9,0\n"))
    assert_array_equal(numbers(data), [[1, 2], [3, 4], [7, 8]])


@pytest.mark.parametrize(
    "text, options, message",
    [
        ("x;u\n1;1,234\n2;5\n", {}, "line 2, column 'u', has '1,234'.*decimal="),
        ("x;u\n1;1.234\n2;5\n", {}, "decimals or thousands"),
        ("x\tu\n0,5\t1.234\n", {}, "decimals or thousands"),
        ("x;u\n0,5;1\n0.25;2\n", {}, "one decimal mark"),
        (CLEAN, {"decimal": ","}, "line 2.*does not fit"),
        ("x,u\n0,5,1,5\n1,5,2,5\n", {}, "Decimal commas need quotes"),
        ("x,u\n1,5,2\n2,5,3\n3,5,4\n", {}, "Decimal commas need quotes"),
        ("x u\n0.5 1 7\n1 2 8\n2 3 9\n", {}, "pick them by number"),
        (CLEAN + "3,1,234.5\n4,5\n", {}, "line 5 has 3 cell"),
        ("x,u,note\n1,1,234.5,\n2,3,\n4,5,ok\n", {}, "line 2 has 4 cell"),
        (CLEAN + "3", {}, "line 5 has 1 cell"),
        ("x t u\n1 2 3\n1 3\n2 3 4\n", {}, "line 3 has 2 cell"),
        ("x,u\n" + "1,2.125\n" * 6 + "2,2.1", {}, "line 8.*cut short"),
        ("x,u\n1,2o\n2,3\n3,4\n", {}, "line 2, column 'u', has '2o', which is not a number"),
        ("1,2o\n2,3\n3,4\n", {"x": 0, "u": 1}, "line 1, column 1, has '2o'"),
        (CLEAN + "#DIV/0!,4\n", {}, "line 5.*not a number"),
        (CLEAN + "u,x\n4,5\n", {}, "line 5.*one table"),
        ("id,x,u\na,1,2\nb,3,4\nMean,2,3\n", {}, "line 4.*summary"),
        ("id,x,u\na,1,2\n#2,3,4\nc,2,3\n", {}, "line 3 may be a comment"),
        ('x,u,note\n1,2,"\n3,4,"\n5,6,\n', {}, "line 2 has a quotation mark"),
        ('x,u,note\n1,2,ok\n3,4,"open\n5,6,\n', {}, "line 3 has a quotation mark"),
        (CLEAN + "\n11,1\n", {}, "line 6 of .* has x = 11, outside"),
        (CLEAN + ",1\n", {}, "line 5 of .* has x = nan"),
        (CLEAN + "1,1e999\n", {}, "line 5 of .* infinite 'u'"),
        ("x,u,u\n1,2,3\n", {}, "matches the columns 1 .*, 2"),
        ("x,u_mean\n1,2\n", {}, "u='u_mean' to use it"),
        ("x,q\n1,2\n", {}, "no column gives a field"),
        ("s,u\n1,2\n", {}, "no column gives x"),
        (CLEAN, {"u": "uu"}, "no column 'uu'. Did you mean 'u'"),
        (BODY, {}, "pick them by number"),
        (BODY, {"x": 0, "u": 2}, "numbered 0 to 1"),
        (BODY, {"x": 0, "u": 0}, "may be column 0 or the value 0"),
        ("id,u\n1,2\n", {"x": 0}, "may be column 0 or the value 0"),
        (CLEAN, {"every": 0}, "every must be"),
        ("", {}, "no rows of numbers"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", {}, "not a text table"),
        (b"PK\3\4 and no more", {}, "damaged"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400), {}, "'-v7'"),
    ],
)
def test_a_doubtful_file_is_refused(write, text, options, message):
    with pytest.raises(pinn.ProblemError, match=message) as caught:
        numbers(Data.read(write(text), **options))
    assert "file.csv" in str(caught.value)


def test_the_decimal_mark_settles_thousands(write):
    path = write("x;u\n1;1,234\n")
    assert [numbers(Data.read(path, decimal=mark))[0, 1] for mark in ",."] == [1.234, 1234]


def test_mapping_columns(write):
    path = write("Position (m),Temp,sigma,a,b\n1,2,0.5,3,4\n5,6,0.5,7,8\n")
    data = Data.read(path, x="position", u="Temp", t=0.0, noise="sigma", w=["b", "a"])
    names = "xt", ["u", Field("w", shape=2)]
    assert_array_equal(numbers(data, *names), [[1, 0, 2, 4, 3], [5, 0, 6, 8, 7]])
    assert_allclose(stated_noise(state(*names), data), [0.5] * 3)
    data = Data.read(path, x=0, u=4, noise=0.0)
    assert_array_equal(numbers(data), [[1, 4], [5, 8]])
    assert stated_noise(state(), data) == [0]


def test_an_expression_from_a_file_is_lowered(write):
    data = Data.read(write(CLEAN), lambda u, x: pinn.d(u, x), values="u")
    problem = pinn.Problem(pinn.Box(x=(0, 2)), "u", lambda u: u, data)
    assert_array_equal(lower(problem).groups[1].region.tags[:, 0], np.array(ROWS)[:, 1])


def test_letter_case_tells_t_from_T(write):
    assert_array_equal(numbers(Data.read(write("T (K),t (s)\n9,1\n")), "t", "T"), [[1, 9]])
    with pytest.raises(pinn.ProblemError, match="no column gives t"):
        numbers(Data.read(write("T,u\n9,1\n")), "t", "uT")


def test_a_field_that_is_nearly_matched_is_not_dropped(write):
    path, names = write("x,u,presure\n1,2,3\n"), ("x", ["u", "pressure"])
    with pytest.raises(pinn.ProblemError, match="'presure' may hold the field pressure"):
        numbers(Data.read(path), *names)
    assert_array_equal(numbers(Data.read(path, pressure=None), *names), [[1, 2]])


def test_limits(write, tmp_path):
    path = write("x,u\n" + "1,2\n3,4\n" * 200_001)
    with pytest.raises(pinn.ProblemError, match="limit of 200,000.*every=3"):
        Data.read(path)
    assert_array_equal(numbers(Data.read(write(CLEAN), every=2)), ROWS[::2])
    with open(path, "wb") as file:
        file.truncate(101_000_000)
    with pytest.raises(pinn.ProblemError, match="limit of 100 MB"):
        Data.read(path)
    with pytest.raises(pinn.ProblemError, match="absent.csv: it cannot be read"):
        Data.read(tmp_path / "absent.csv")


@pytest.fixture(params=["npz", "mat"])
def save(request, tmp_path):
    def save(**arrays):
        path = tmp_path / f"file.{request.param}"
        np.savez(path, **arrays) if request.param == "npz" else scipy.io.savemat(path, arrays)
        return path

    return save


X, T = np.arange(3.0), np.arange(4.0)
XS, TS = np.meshgrid(X, T, indexing="ij")
U = 10 * XS + TS
GRID = np.column_stack([XS.ravel(), TS.ravel(), U.ravel()])


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X, "t": T, "u": U, "title": "run 1"},
        {"x": X[:, None], "t": T[None], "u": U.T},
        {"x": XS, "t": TS, "u": U},
        {"x": XS.ravel(), "t": TS.reshape(-1, 1), "U": U.ravel()},
    ],
)
def test_arrays_and_grids(save, arrays):
    assert_array_equal(numbers(Data.read(save(**arrays)), "xt"), GRID)


def test_a_lone_matrix_is_a_table(save):
    assert_array_equal(numbers(Data.read(save(a=GRID), x=0, t=1, u=2, every=5), "xt"), GRID[::5])


def test_vectors_on_a_grid(save):
    path, names = save(x=X, t=T, a=U, b=-U.T, w=np.stack([U, -U])), ("xt", [Field("w", shape=2)])
    for data in Data.read(path), Data.read(path, w=["a", "b"]):
        assert_array_equal(numbers(data, *names), np.column_stack([GRID, -U.ravel()]))


def test_a_square_grid_needs_its_axes(save):
    path = save(x=X, t=X, u=U[:, :3].T)
    with pytest.raises(pinn.ProblemError, match=r"ambiguous.*axes=\('t', 'x'\)"):
        numbers(Data.read(path), "xt")
    assert_array_equal(numbers(Data.read(path, axes=("t", "x")), "xt"), GRID[GRID[:, 1] < 3])
    with pytest.raises(pinn.ProblemError, match=r"shape \(3, 3\), but x has 3, t has 4"):
        numbers(Data.read(save(x=X, t=T, u=U[:, :3])), "xt")


def test_nothing_is_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    np.savez(tmp_path / "file.npz", x=X, u=X, extra=np.array([Marker()]))
    assert len(numbers(Data.read(tmp_path / "file.npz"))) == 3
    assert not (tmp_path / "marker").exists()


def test_an_archive_is_measured_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "file.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("u.npy", bytes(101_000_000))
    with pytest.raises(pinn.ProblemError, match="limit of 100 MB"):
        Data.read(tmp_path / "file.npz")
