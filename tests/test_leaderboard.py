import json
import re
import shutil

import numpy as np
import pytest
from command import atc
from markdown_it import MarkdownIt
from project import parse_csv
from rich.cells import cell_len

from atc.report.runs import Run
from atc.report.sheet import Sheet
from atc.report.views import VIEWS

RUN = "runs/recipe"


def board_of(project, *options):
    return {row["model"]: row for row in json.loads(atc(project, "leaderboard", RUN, "--json", *options))}


def test_the_leaderboard_ranks_models_the_stack_and_the_majority(finished):
    board = board_of(finished)
    scores = [row["oof"] for row in board.values()]
    assert board.keys() == {"linear", "lightgbm", "stack", "majority"}
    assert scores == sorted(scores, reverse=True)
    assert board["stack"]["interval"][0] < board["stack"]["oof"] < board["stack"]["interval"][1]
    assert board["majority"]["tied"] is False
    assert board["linear"]["weight"] + board["lightgbm"]["weight"] == pytest.approx(1)
    assert all(board["linear"][key] > 0 for key in ("seconds", "rows_per_second", "bytes", "test", "spread"))


def test_metrics_and_order_change_without_retraining(finished):
    board = board_of(finished, "--metric", "log_loss", "--metric", "accuracy")
    oof = finished.results().oof
    assert [row["oof"] for row in board.values()] == sorted(row["oof"] for row in board.values())
    assert board["linear"]["accuracy"] == pytest.approx((oof.predicted["linear"] == oof.truth.labels).mean())
    assert list(board_of(finished, "--sort", "model")) == sorted(board)
    assert 'Did you mean "seconds"' in atc(finished, "leaderboard", RUN, "--sort", "second", status=2)


def test_csv_and_markdown_carry_the_same_scores(finished):
    score = board_of(finished)["stack"]["oof"]
    rows = parse_csv(atc(finished, "leaderboard", RUN, "--csv"))
    assert [float(row["oof"]) for row in rows if row["model"] == "stack"] == [score]
    assert f"| stack | {score:.3f}" in atc(finished, "leaderboard", RUN, "--markdown")


@pytest.mark.parametrize("view", [view for view in VIEWS if view != "keywords"])
def test_every_view_fits_eighty_columns(finished, view):
    lines = atc(finished, "leaderboard", RUN, "--show", view).splitlines()
    assert len(lines) > 3
    assert max(map(cell_len, lines)) <= 80
    assert not any("…" in line or "\x1b" in line for line in lines)


def test_a_run_without_keywords_names_the_models_that_find_them(finished):
    assert "`gcae`" in atc(finished, "leaderboard", RUN, "--show", "keywords", status=2)


def test_details_are_data_in_json_and_csv(finished):
    [folds] = json.loads(atc(finished, "leaderboard", RUN, "--show", "folds", "--model", "linear", "--json"))
    run = Run(finished / RUN)
    assert [*folds["rows"][0].values()] == ["linear", *run.results.oof.fold_scores(run.metric(), "linear")]
    trials = parse_csv(atc(finished, "leaderboard", RUN, "--show", "trials", "--csv"))
    assert [float(row["c"]) for row in trials] == [trial.values["c"] for trial in run.manifest.record("linear").trials]
    assert trials[0]["table"].startswith("linear")


def test_views_add_up(finished):
    run = Run(finished / RUN)
    [matrix], [by_class], [by_fold] = (
        VIEWS[name](run, "linear", "accuracy") for name in ("confusion", "classes", "folds")
    )
    counts = np.array([row[1:] for row in matrix.rows], int)
    assert counts.sum(1).tolist() == [sum(row[5] == label for row in finished.train) for label in "01"]
    assert float(by_class.rows[1][3]) == pytest.approx(counts[1, 1] / counts[1].sum(), abs=1e-3)
    assert np.mean([*map(float, by_fold.rows[0][1:])]) == pytest.approx(counts.trace() / counts.sum(), abs=0.01)


def test_runs_are_compared_only_when_they_can_be(finished, project):
    shutil.copytree(finished / RUN, project / "first")
    project.recipe(models={"linear": {"before": 0, "after": 0}})
    atc(project, "run", "recipe.yaml", "--out", "blind")
    rows = json.loads(atc(project, "leaderboard", "first", "blind", "--json"))
    [blind] = [row for row in rows if (row["run"], row["model"]) == ("blind", "linear")]
    assert blind["difference"] == pytest.approx(blind["oof"] - board_of(finished)["linear"]["oof"])
    assert blind["difference_tied"] is False
    assert "models.linear.before" in atc(project, "leaderboard", "first", "blind")

    project.table("fewer.csv", project.train[:-20])
    for setting, reason in (("seed=1", "folds"), ("metric=f1", "metrics"), ("data.train=fewer.csv", "data")):
        atc(project, "run", "recipe.yaml", "--out", reason, "--set", setting)
        shown = atc(project, "leaderboard", "first", reason)
        assert f"they have different {reason}" in shown
        assert "Δ" not in shown
    assert "Δ" in atc(project, "leaderboard", "first", "metrics", "--metric", "auc")


def test_users_text_stays_text(project):
    names = {"0": "[red]不好笑", "1": "=\x1b[31m<script>"}
    project.table("train.csv", [[*row[:4], row[4] + " <img src=x>", names[row[5]]] for row in project.train])
    project.recipe(data={"test": None}, models={"很长的一个线性模型名字": {"plugin": "linear"}})
    shown = project.atc("run", "recipe.yaml")
    for options in ([], ["--show", "confusion"], ["--show", "classes", "--csv"], ["--show", "classes", "--markdown"]):
        text = atc(project, "leaderboard", RUN, *options)
        assert "\x1b" not in text + shown.stderr
        assert "--csv" in options or max(map(cell_len, text.splitlines())) <= 80
    assert "[red]不好笑" in atc(project, "leaderboard", RUN, "--show", "confusion")
    assert ",'=" in atc(project, "leaderboard", RUN, "--show", "classes", "--csv")
    atc(project, "report", RUN)
    page = (project / RUN / "report.html").read_text("utf-8")
    assert "&lt;img src=x&gt;" in page
    assert not any(part in page for part in ("<script", "<img", "://"))


def test_the_report_has_every_part(finished, project):
    atc(project, "report", finished / RUN, "-o", "page.html")
    page = (project / "page.html").read_text("utf-8")
    assert all(
        f"<h2>{title}</h2>\n<section><figure>" in page
        for title in ("Leaderboard", "Windows", "Thresholds", "Calibration", "Confusions", "Worst errors")
    )
    assert f"{board_of(finished)['stack']['oof']:.3f}" in page
    assert "Keywords" not in page


def test_the_report_says_why_a_part_is_missing_and_refuses_damaged_results(finished, project):
    run = shutil.copytree(finished / RUN, project / "run")
    next(run.glob("data/*/corpus.json")).write_text("")
    atc(project, "report", "run")
    assert re.search("Worst errors</h2>\n<section><p>[^<]* is damaged", (run / "report.html").read_text("utf-8"))
    next(run.glob("results/*/*.npy")).write_text("")
    assert "is damaged" in atc(project, "report", "run", status=2)


def test_markdown_shows_every_cell_and_note_as_it_is():
    random = np.random.default_rng(0)
    texts = ["__init__", "# one", "- two", "3. three", "+ four", "---"]
    texts += ["".join(random.choice([*"a好1__*`|<>[]()!&;~\\#-+.= "], 8)).strip() for _ in range(300)]
    source = Sheet("", ["cell"], [[text] for text in texts], texts).markdown()
    blocks = [one for one in MarkdownIt().enable(["table", "strikethrough"]).parse(source) if one.type == "inline"]
    assert ["".join(part.content for part in block.children) for block in blocks] == ["cell", *texts, *texts]


def test_someone_elses_probabilities_join_the_stack_if_their_folds_agree(finished, project):
    atc(project, "probabilities", finished / RUN, "--model", "lightgbm", "-o", "theirs.csv")
    project.recipe(models={"fasttext": {}, "theirs": {"predictions": "theirs.csv"}})
    atc(project, "run", "recipe.yaml")
    ours, original = board_of(project)["theirs"], board_of(finished)["lightgbm"]
    assert (ours["oof"], ours["test"]) == pytest.approx((original["oof"], original["test"]))
    assert ours["weight"] > 0
    assert "theirs" in project.atc("predict", RUN, "test.csv").stderr
    assert "folds differ" in atc(project, "run", "recipe.yaml", "--seed", "1", status=2)
