import json

import pytest
from project import COLUMNS, parse_csv

from atc.data.texts import Corpus
from atc.deploy.predictor import _chunks


def test_the_submission_holds_every_test_id_in_order(finished):
    rows = parse_csv((finished / "runs/recipe/submission.csv").read_text())
    assert list(rows[0]) == ["id", "funny"]
    assert [row["id"] for row in rows] == [row[0] for row in finished.test]
    assert sum(ours["funny"] == theirs[5] for ours, theirs in zip(rows, finished.test, strict=True)) > 0.8 * len(rows)


def test_predict_needs_no_labels_keeps_the_rows_and_agrees_with_the_run(finished, project):
    run = finished / "runs/recipe"
    expected = {row["id"]: row["funny"] for row in parse_csv((run / "submission.csv").read_text())}
    project.table("new.csv", [[*row[:5], "=cmd()"] for row in project.test[::-1]], [*COLUMNS[:5], "note"])
    project.atc("predict", run, "new.csv", "-o", "out.csv", "--proba")
    rows = parse_csv((project / "out.csv").read_text())
    assert list(rows[0]) == [*COLUMNS[:5], "note", "predicted_funny", "confidence", "proba_funny_0", "proba_funny_1"]
    assert [(row["id"], row["predicted_funny"]) for row in rows] == [*expected.items()][::-1]
    assert all(
        row["confidence"] == row[f"proba_funny_{row['predicted_funny']}"] and row["note"] == "'=cmd()" for row in rows
    )
    assert project.atc("predict", run, "test.csv", "--submission").stdout == (run / "submission.csv").read_text()


def test_evaluate_gives_the_leaderboards_test_score(finished, project):
    run = finished / "runs/recipe"
    project.table("bare.csv", [row[:5] for row in project.test], COLUMNS[:5])
    project.table("answers.csv", [[row[5], row[0]] for row in project.test[::-1]], ["FUNNY", "ID"])
    for arguments in (["test.csv"], ["bare.csv", "--labels", "answers.csv"]):
        scores = json.loads(project.atc("evaluate", run, *arguments, "--json").stdout)
        assert scores["ccl"] == pytest.approx(finished.board()["stack"]["test"])


def test_bad_requests_lose_nothing(finished, project):
    run, before = finished / "runs/recipe", (project / "test.csv").read_bytes()
    assert "also the input" in project.refusal("predict", run, "test.csv", "-o", "test.csv")
    assert (project / "test.csv").read_bytes() == before
    project.table("bare.csv", [row[:4] for row in project.test], COLUMNS[:4])
    assert 'no column "line"' in project.refusal("predict", run, "bare.csv")
    project.table("odd.csv", [[*project.test[0][:5], "no"], [*project.test[1][:5], "yes"]])
    assert "line 2" in project.refusal("evaluate", run, "odd.csv")
    assert "not a run folder" in project.refusal("predict", "nowhere", "test.csv")


def test_a_long_second_text_counts_towards_the_size_of_a_chunk():
    chunks = _chunks(Corpus(["a"] * 4, second=["b" * 600_000] * 4))
    assert [*map(len, chunks)] == [2, 2]
