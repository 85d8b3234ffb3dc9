"""`atc fit`: the models that it chooses, its time budget, and its folder."""

import itertools
import signal
import time

import pytest
from ruamel.yaml import YAML

import atc
from atc.auto.candidates import Extent, candidate_models
from atc.plugin.discovery import discover
from atc.recipe.load import recipe_from
from atc.run.entries import model_entry
from atc.run.folder import RunFolder

QUICK = ("--models", "naive_bayes", "--workers", "1")
PRICED = "    @classmethod\n    def cost(cls, params, *_):\n        return {}\n"


@pytest.fixture
def reviews(project):
    for name, rows in (("reviews.csv", project.train), ("new.csv", project.test)):
        rows = [[f"{row[4]} {row[0]}", "good" if "great" in row[4] else "bad"] for row in rows]
        project.table(name, rows, ["text", "label"])
    return project


@pytest.mark.parametrize("language", ["en", "zh", "other"])
def test_every_kind_of_table_gets_valid_models_and_starts_with_one_that_needs_no_download(tmp_path, language):
    registry = discover([])
    for key, classes, label in itertools.product(("id", "pair", "dialogue", "target"), (2, 50), (["b"], ["b", "d"])):
        data = {"train": "a.csv", "text": ["a"], "label": label, key: "c", "language": language}
        models = candidate_models(data, Extent(1000, classes, classes), None)
        loaded = recipe_from({"name": "a", "data": data, "models": models}, "test", tmp_path)
        plugins = [model_entry(loaded, registry, name, entry).model for name, entry in loaded.recipe.models.items()]
        assert not plugins[0].defines("fetch")
        assert {"probe", "finetune"} <= {plugin.name for plugin in plugins}


def test_without_encoders_it_still_fits_and_its_recipe_runs_to_the_same_result(reviews):
    said = reviews.atc("fit", "reviews.csv", "--test", "new.csv", "--time-budget", "2m")
    board = reviews.board("runs/reviews")
    assert "accuracy" in said.stderr
    assert (board["stack"]["test"], board["finetune"]["status"]) == (1, "skipped")
    reviews.atc("run", "runs/reviews/recipe.yaml", "--out", "again", "--models", "naive_bayes")
    assert reviews.board("again")["naive_bayes"]["oof"] == board["naive_bayes"]["oof"]


def test_a_larger_budget_takes_a_larger_size_and_keeps_finished_work(project):
    project.plugin("sized", PRICED.format("100 * params.smoothing - 99"))
    sizes = {"params": {"smoothing": 9}, "smaller": [{"params": {"smoothing": 2}}, {"params": {"smoothing": 1}}]}
    project.recipe(plugins=["sized.py"], models={"naive_bayes": {}, "sized": sizes})
    chosen, fits = [], {}
    for budget in ("2m", "15m"):
        project.atc("run", "recipe.yaml", "--time-budget", budget, "--workers", "1")
        chosen.append(RunFolder(project / "runs/recipe").manifest().record("sized").setup.params["smoothing"])
        assert fits.items() <= (fits := project.fits()).items()
    assert chosen == [1, 2]


def test_ctrl_c_keeps_the_models_that_have_finished(reviews):
    waiting = "    def fit(self, texts, labels, dev):\n        Path('waiting').touch()\n        time.sleep(600)\n"
    reviews.plugin("slow", PRICED.format(1) + waiting)
    process = reviews.background(
        "fit", "reviews.csv", "--plugin", "slow.py", "--models", "naive_bayes,slow", "--workers", "1"
    )
    try:
        while not (reviews / "waiting").exists():
            assert process.poll() is None, process.communicate()
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        shown = process.communicate(timeout=60)[0]
    finally:
        process.kill()
    assert (process.returncode, "stack" in shown) == (130, True)
    assert reviews.board("runs/reviews")["slow"]["cause"] == "the run was stopped"
    assert "predicted_label" in reviews.atc("predict", "runs/reviews", "new.csv").stdout


def test_a_folder_that_is_not_this_runs_is_left_alone(reviews):
    (reviews / "notes").mkdir()
    (reviews / "notes/mine.txt").write_text("keep")
    assert "not a run" in reviews.refusal("fit", "reviews.csv", "--out", "notes")
    assert "holds the input" in reviews.refusal("fit", "reviews.csv", "--out", ".")
    assert [path.name for path in (reviews / "notes").iterdir()] == ["mine.txt"]

    reviews.atc("fit", "reviews.csv", *QUICK)
    assert "another table" in reviews.refusal("fit", "new.csv", "--out", "runs/reviews")
    recipe = reviews / "runs/reviews/recipe.yaml"
    assert YAML().load(recipe)["data"]["label"] == ["label"]
    recipe.write_text(edited := recipe.read_text() + "seed: 4\n")
    assert "was edited" in reviews.refusal("fit", "reviews.csv", *QUICK)
    assert recipe.read_text() == edited


def test_a_run_is_not_saved_among_the_class_folders(project):
    for number in range(8):
        (project / f"docs/{'ab'[number % 2]}").mkdir(parents=True, exist_ok=True)
        (project / f"docs/{'ab'[number % 2]}/{number}.txt").write_text(f"some words about thing {number}")
    assert "inside its input" in project.refusal("fit", "docs", "--out", "docs/run")


def test_a_frame_continues_its_own_run_and_no_other(tmp_path):
    def rows(topic, count):
        return [{"text": f"{topic} is {mood} {n}", "label": mood} for n in range(count) for mood in ("good", "bad")]

    settings = {"models": "naive_bayes", "workers": 1, "out": tmp_path / "run", "verbose": False}
    atc.fit(rows("the road", 10), **settings)
    with pytest.raises(atc.AtcError, match="another table"):
        atc.fit(rows("the house", 10), **settings)
    atc.fit(rows("the road", 12), **settings)
    assert RunFolder(tmp_path / "run").manifest().rows == 24


def test_twenty_rows_with_a_lone_class_fit(reviews):
    rows = [[f"{word} thing number {n}", word] for n in range(10) for word in ("great", "awful")]
    reviews.table("tiny.csv", [*rows[:19], ["something else entirely", "odd"]], ["text", "label"])
    reviews.atc("fit", "tiny.csv", "--models", "naive_bayes,linear_svm,linear_bayes", "--workers", "1")
    assert reviews.board("runs/tiny")["stack"]["oof"] == pytest.approx(0.95)
