"""How the cost of reading a table grows from 20,000 rows to 200,000.

    python benchmarks/tables.py [--rounds N] [KIND ...]

Each kind is read in a process of its own, which reports its CPU time and its peak memory, with
JAX loaded. A round reads the small file five times, the large one once, and the small one five
times more, so that both meet the same load on the machine. Times are means, without imports.
"""

import argparse
import datetime
import gzip
import multiprocessing
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import pinn

FIRST, FEW, MANY = 1000, 20_000, 200_000  # rows; the first file only loads the libraries
KINDS = ("plain.csv", "plain.csv.gz", "log.csv", "log.xlsx", "tecplot.dat", "comsol.txt")
UNITS = {"x": "m", "t": "min", "T": "K"}
TIMES = 100  # in a COMSOL export


def write(path: Path, count: int) -> None:
    """A log has labels, timestamps, units to convert and a footer of statistics."""
    table = np.random.default_rng(0).uniform(0, 100, (count, 3)).round(4)
    rows = table.tolist()
    if path.stem == "log":
        start = datetime.datetime(2026, 3, 1)
        rows = [
            ["probe", "t", "x (mm)", "T (°C)"],
            *(
                [f"#{i % 8}", start + datetime.timedelta(seconds=i), x, T]
                for i, (x, _, T) in enumerate(rows)
            ),
            ["Mittelwert", "", *table.mean(axis=0)[::2].round(4).tolist()],
            ["Streuung", "", *table.std(axis=0)[::2].round(4).tolist()],
        ]
    elif path.stem == "tecplot":
        rows = [["VARIABLES = x t T"], [f"ZONE I={count} F=POINT"], *rows]
    elif path.stem == "comsol":
        values = table[:, 2].reshape(-1, TIMES)
        header = ["% X", *(f"T (K) @ t={t}" for t in range(TIMES))]
        rows = [header, *np.column_stack([table[: len(values), 0], values]).tolist()]
    else:
        rows = [["x", "t", "T"], *rows]
    if path.suffix == ".xlsx":
        import openpyxl

        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        book.save(path)
    else:
        content = "".join(",".join(map(str, row)) + "\n" for row in rows).encode()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def write_all(folder: str, kind: str) -> None:
    for count in FIRST, FEW, MANY:
        Path(folder, str(count)).mkdir()
        write(Path(folder, str(count), kind), count)


def measure(folder: str, kind: str, rounds: int) -> tuple[float, float, float]:
    """Seconds for few rows and for many, and megabytes."""
    seconds: dict[int, list[float]] = {FIRST: [], FEW: [], MANY: []}
    for count in FIRST, *rounds * (*5 * [FEW], MANY, *5 * [FEW]):
        begun = time.process_time()
        data = pinn.Data.read(Path(folder, str(count), kind), units=UNITS)
        assert len(data.columns({"x": 1, "t": 1}, {"T": 1})[0]["T"]) == count
        del data  # or the next reading would pay for freeing it
        seconds[count].append(time.process_time() - begun)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return statistics.mean(seconds[FEW]), statistics.mean(seconds[MANY]), memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", default=KINDS, help=", ".join(KINDS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{'':14}{FEW:>9,}{MANY:>10,}{'ratio':>7}{'memory':>10}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for kind in arguments.kinds:
            with tempfile.TemporaryDirectory() as folder:
                pool.apply(write_all, (folder, kind))
                few, many, memory = pool.apply(measure, (folder, kind, arguments.rounds))
            print(
                f"{kind:14}{few:7.2f} s{many:8.2f} s{many / few:7.1f}{memory:7.0f} MB", flush=True
            )


if __name__ == "__main__":
    main()
