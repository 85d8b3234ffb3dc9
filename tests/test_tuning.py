import json

import numpy as np
import tiny
from project import COLUMNS, parse_csv

from atc.recipe.shipped import copy_recipe
from atc.run.folder import RunFolder

PLAIN = {"dialogue": None, "order": None, "speaker": None}


def manifest(project):
    return RunFolder(project / "runs/recipe").manifest()


def test_tuning_starts_from_the_defaults_prunes_and_finds_the_window(project):
    body = """
    window = atc.Window(0, 0)

    def fit(self, texts, labels, dev):
        assert self.params.smoothing < 6, "diverged"
        self.learn(self.tagged(texts), labels)

    def predict(self, texts):
        return self.guess(self.tagged(texts))

    def tagged(self, texts):
        lines = [" ".join([text, *(["after-red"] if row >= 0 and "red" in texts.corpus.text[row] else [])]) for text, row in zip(texts.text, texts.neighbours(-1))]
        return atc.Texts(atc.Corpus(lines), np.arange(len(lines)), atc.Window(), None)
"""
    project.plugin("tagged", body)
    project.recipe(plugins=["tagged.py"], models={"tagged": {"before": [0, 1], "after": 0}}, tuning={"trials": 24})
    project.atc("run", "recipe.yaml")
    record = manifest(project).record("tagged")
    assert record.trials[0].values == {"smoothing": 1.0, "window.before": 0}
    assert {trial.state for trial in record.trials} == {"complete", "pruned", "failed"}
    assert all(trial.folds < 3 for trial in record.trials if trial.state == "pruned")
    assert record.setup.window == (1, 0)


def test_heirs_take_the_stand_ins_window_and_heat_maps_are_shown(project):
    search = {"plugin": "linear", "heirs": ["lightgbm"], "seeds": 3, "sample": 350, "before": [0, 1], "after": [0, 4]}
    project.recipe(models=["lightgbm", "fasttext"], window_search=search)
    shown = project.atc("run", "recipe.yaml").stdout
    run = manifest(project)
    assert [len(cell.scores) for cell in run.window_search.cells] == [3] * 4
    assert run.window_search.winner.before == 1
    assert run.record("lightgbm").setup.window == run.window_search.winner != run.record("fasttext").setup.window
    assert "mean of 3 seeds" in shown
    assert "standard deviation" in shown
    project.recipe(
        models=["lightgbm"],
        window_search={"plugin": "linear", "method": "optuna", "trials": 5, "seeds": 1, "form": "pair"},
    )
    project.atc("run", "recipe.yaml")
    assert 2 <= len(manifest(project).window_search.cells) <= 5


def test_the_champions_recipe_runs_with_tiny_encoders_in_place_of_the_real_ones(project):
    copy_recipe("ccl2020-champion", project.path)
    tiny.write_nezha(project / "nezha")
    tiny.write_encoder(project / "albert", "albert")
    project.recipe(
        extends="ccl2020-champion.yaml",
        data={"test_labels": "test.csv"},
        folds=3,
        context={"before": [0, 1], "after": 0},
        window_search={"seeds": 2, "params": {"encoder": "./albert", "epochs": 1}},
        models={"nezha": {"params": {"encoder": "./nezha", "epochs": 1}}},
    )
    project.atc("run", "recipe.yaml")
    run = manifest(project)
    nezha = run.record("nezha").setup
    assert (nezha.form, nezha.params["layers"], nezha.window) == ("pair", "all", run.window_search.winner)
    assert [record.status for record in run.models[:4]] == ["ok", "skipped", "skipped", "skipped"]


def test_seeds_are_averaged(project):
    project.plugin(
        "seeded",
        "    def fit(self, texts, labels, dev):\n        self.p = np.random.rand()\n    def predict(self, texts):\n        return np.tile([1 - self.p, self.p], (len(texts), 1))",
    )
    project.recipe(plugins=["seeded.py"], models={"seeded": {"seeds": 3}})
    project.atc("run", "recipe.yaml")
    fits = [project / "runs/recipe/fits" / name for name in manifest(project).record("seeded").fits]
    first_fold = [np.load(fit / "0.npy")[0, 1] for fit in fits if (fit / "0.npy").exists()]
    results = project.results()
    assert len(set(first_fold)) == 3
    assert np.allclose(results.oof.proba["seeded"][results.oof.folds == 0, 1], np.mean(first_fold))
    assert np.allclose(
        results.test.proba["seeded"][:, 1],
        np.mean([results.oof.proba["seeded"][results.oof.folds == k, 1][0] for k in range(4)]),
    )


def test_several_heads_and_pairs_need_nothing_more_of_a_plugin(project):
    rows = [
        [*row, "" if n % 5 == 0 else next((w for w in ("road", "house") if w in row[4]), "-1")]
        for n, row in enumerate(project.train)
    ]
    project.table("train.csv", rows, [*COLUMNS, "place"])
    project.recipe(
        data=PLAIN | {"label": ["funny", "place"], "pair": "who", "test": None},
        metric=None,
        models=["linear", "lightgbm"],
    )
    project.atc("run", "recipe.yaml")
    assert project.board()["stack"]["metric"] == "macro_f1"
    [sheet] = json.loads(project.atc("leaderboard", "runs/recipe", "--show", "heads", "--json").stdout)
    assert float(sheet["rows"][1]["stack"]) > 0.9
    assert {row["predicted_place"] for row in parse_csv(project.atc("predict", "runs/recipe", "test.csv").stdout)} == {
        "road",
        "house",
        "-1",
    }
