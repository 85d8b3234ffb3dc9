"""Run folders and bundles that a released atc stored must open, and predict the same, in every later one.

Each archive in `data/` is a finished run of that release's models at a tiny size, with its test table beside
it. `store_run.py` makes the archive of a new format, and `store_bundle.py` that of bundles.
"""

import json
import shutil

import numpy as np
import pytest
from project import dialogues
from stored import ARCHIVES, stored_run

import atc
from atc.run import bundle
from atc.run.manifest import FORMAT


def unpacked(project, version):
    return json.loads((stored_run(version, project / "old") / "run.json").read_text("utf-8"))


@pytest.mark.parametrize("version", [*range(1, FORMAT + 1), "2-zoo"])
def test_a_stored_run_opens_and_predicts_as_it_did(project, version):
    manifest = unpacked(project, version)
    assert manifest["format"] == int(str(version).removesuffix("-zoo"))
    scores = {record["name"]: record["scores"] for record in manifest["models"]}
    assert {name: (row["oof"], row["test"]) for name, row in project.board("old").items()} == {
        name: pytest.approx((own["oof"], own["test"])) for name, own in scores.items()
    }
    stored, plugins = project.results("old").test.proba, list((project / "old").glob("plugins/*.py"))
    given = [f"--plugin={file}" for file in plugins]
    for name in ("stack", *manifest["members"]):
        proba = atc.load(project / "old", name, plugins=plugins).prediction(project / "old/test.csv").proba
        assert np.allclose(proba, stored[name], atol=2e-3), name
    submission = project.atc("predict", "old", "old/test.csv", "--submission", *given).stdout
    assert submission == (project / "old/submission.csv").read_text("utf-8")
    evaluated = json.loads(project.atc("evaluate", "old", "old/test.csv", "--json", *given).stdout)
    assert evaluated[manifest["metric"]] == pytest.approx(scores["stack"]["test"])
    project.atc("report", "old", "-o", "report.html")
    assert all(name in (project / "report.html").read_text("utf-8") for name in scores)
    project.atc("audit", "old", "-o", "audit.csv")
    assert (project / "audit.csv").exists()


@pytest.mark.parametrize("version", range(1, bundle.FORMAT + 1))
@pytest.mark.parametrize("name", ["stack", "ngram-dialogues", "ngram-reviews", "encoder"])
def test_a_stored_bundle_opens_and_predicts_as_it_did(tmp_path, version, name):
    shutil.unpack_archive(ARCHIVES / f"bundle-format-{version}.zip", tmp_path)
    assert bundle.read_index(tmp_path / name).format == version
    found, stored = atc.load(tmp_path / name).prediction(tmp_path / f"{name}.csv"), np.load(tmp_path / f"{name}.npz")
    assert np.allclose(found.proba, stored["proba"], atol=2e-3)
    assert np.array_equal(found.predicted, stored["predicted"])


def test_a_run_of_format_1_is_taken_over_on_the_same_folds(project):
    manifest = unpacked(project, 1)
    folds, linear = project.results("old").oof.folds.copy(), project.results("old").oof.proba["linear"].copy()
    project.table("train.csv", dialogues(24, 0))
    shutil.copyfile(project / "old/test.csv", project / "test.csv")
    project.recipe(**manifest["recipe"] | {"models": ["linear"]})
    project.atc("run", "recipe.yaml", "--out", "old")
    assert json.loads((project / "old/run.json").read_text("utf-8"))["format"] == FORMAT
    assert np.array_equal(project.results("old").oof.folds, folds)
    assert np.allclose(project.results("old").oof.proba["linear"], linear, atol=0.02)
