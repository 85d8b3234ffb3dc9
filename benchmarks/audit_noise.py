"""Plant wrong labels in a CSV table, fit it, and count how many of them the audit finds."""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from atc.report.audit import WRONG


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--label", required=True)
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--models", default="naive_bayes")
    args = parser.parse_args()
    with args.table.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    random, column = np.random.default_rng(0), header.index(args.label)
    labels = np.array([row[column] for row in rows])
    planted = set(random.choice(len(rows), round(args.share * len(rows)), replace=False).tolist())
    for row in sorted(planted):
        rows[row][column] = str(random.choice(labels[labels != labels[row]]))
    with tempfile.TemporaryDirectory() as folder:
        table, run, atc = Path(folder, "planted.csv"), Path(folder, "run"), [sys.executable, "-m", "atc"]
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        subprocess.run(
            [*atc, "fit", str(table), f"--label={args.label}", f"--models={args.models}", f"--out={run}"], check=True
        )
        findings = json.loads(subprocess.check_output([*atc, "audit", str(run), "--json"]))
    listed = {int(line["row"]) - 1 for line in findings if line["finding"] == WRONG}
    print(f"\nPlanted {len(planted)}; listed {len(listed)}, of which {len(listed & planted)} were planted.")


if __name__ == "__main__":
    main()
