"""Time and peak memory of `atc predict` on a large CSV file that is made from a table's texts."""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from atc.data.readers import read_table
from atc.run.folder import RunFolder


def write_rows(path, table, columns, count):
    """Each text is half of one and half of another, so that no cache of texts helps."""
    texts, dice = table.joined(columns.text), random.Random(0)
    others = {name: table[name] for name in columns.inputs if name not in columns.text}
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["row", columns.text[0], *others])
        for number in range(count):
            lap, row = divmod(number, len(texts))
            own, other = texts[row], dice.choice(texts)
            cells = [f"{lap}-{c[row]}" if name == columns.dialogue else c[row] for name, c in others.items()]
            writer.writerow([number, own[: len(own) // 2] + other[len(other) // 2 :], *cells])


def measure(*arguments):
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "atc", "predict", *arguments], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "atc predict failed"
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a run or a bundle with one text column")
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    given = parser.parse_args()
    columns = RunFolder(given.model).manifest().columns
    table = read_table(given.table, columns.names)
    for count in given.rows:
        with tempfile.TemporaryDirectory() as folder:
            rows, output = Path(folder, "rows.csv"), Path(folder, "predicted.csv")
            write_rows(rows, table, columns, count)
            seconds, peak = measure(given.model, rows, "-o", output)
            with output.open(encoding="utf-8-sig", newline="") as file:
                answered = islice(csv.reader(file), 1, None)
                assert all(cells[0] == str(n) and cells[-2] for n, cells in zip(range(count), answered, strict=True))
            print(
                f"{count:,} rows, {rows.stat().st_size / 1e6:,.0f} MB: {seconds:.1f} s, "
                f"{count / seconds:,.0f} rows a second, peak {peak / 1e6:,.0f} MB"
            )


if __name__ == "__main__":
    main()
