"""Run folders that a released atc stored must open, and predict the same, in every later one.

Each archive in `data/` is a finished run of every built-in model at a tiny size, with its test table beside it.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from project import parse_csv


@pytest.mark.parametrize("version", [1])
def test_a_stored_run_opens_and_predicts_as_it_did(project, version):
    shutil.unpack_archive(Path(__file__).parent / "data" / f"run-format-{version}.zip", project / "old")
    assert {row["status"] for row in project.board("old").values()} == {"ok"}
    project.atc("report", "old")
    stored = project.results("old").test.proba
    for name in stored.keys() - {"majority"}:
        rows = parse_csv(project.atc("predict", "old", "old/test.csv", "--proba", "--model", name).stdout)
        assert np.allclose([float(row["proba_funny_1"]) for row in rows], stored[name][:, 1], atol=2e-3), name
