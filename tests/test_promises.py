"""The promises of docs/architecture.md, kept from the command line."""

import json
import shutil
import signal
import sys
import time

import numpy as np
import pytest
import tiny
from project import COLUMNS, dialogues, parse_csv, same_results, wait_for

from atc.run.folder import RunFolder

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
GATED = """
    def fit(self, texts, labels, dev):
        if len(list(Path("runs").glob("*/*/gated-*"))) >= 3:
            Path("waiting").write_text(str(os.getpid()))
            while Path("gate").exists():
                time.sleep(0.05)
        self.learn(texts, labels)
"""


def every_model(project, precision="auto"):
    encoder = {"encoder": str(tiny.write_nezha(project / "tiny")), "max_tokens": 48, "precision": precision}
    neural = {"epochs": 2}
    params = {"linear": {}, "fasttext": {}, "lightgbm": {}, "lstm": neural, "bisru": neural}
    params |= {"probe": encoder, "finetune": encoder | neural, "sequence": encoder | neural}
    return {name: {"params": values} for name, values in params.items()}


def test_a_base_models_predictions_for_a_fold_ignore_that_folds_labels(project):
    project.recipe(data={"fold": "part", "test": None}, models=every_model(project))
    for name, flip in (("before", False), ("after", True)):
        rows = [[*row[:5], int(row[5]) ^ (flip and int(row[1]) % 3 == 0), int(row[1]) % 3] for row in project.train]
        project.table("train.csv", rows, [*COLUMNS, "part"])
        project.atc("run", "recipe.yaml", "--out", name)
    before, after = project.results("before").oof, project.results("after").oof
    held = before.folds == 0
    for name in every_model(project):
        assert np.array_equal(before.proba[name][held], after.proba[name][held]), name
        assert not np.array_equal(before.proba[name][~held], after.proba[name][~held]), name


def test_max_after_holds_for_every_model_and_the_stack_after_a_move(project):
    models = every_model(project, "fp32") | {"paired": {"plugin": "linear", "form": "pair"}}
    project.recipe(folds=3, context={"max_after": 0}, models=models, data={"test": "both.csv"})
    early = [row for row in project.test if int(row[2]) < 3]
    later = [[f"x{row[0]}", row[1], "9", "Z", "great red " * 5, "1"] for row in early[::3]]
    rewritten = [[f"b{row[0]}", f"b{row[1]}", *row[2:]] for row in (*early, *later)]
    project.table("both.csv", [*project.test, *rewritten])
    project.atc("run", "recipe.yaml")
    test = project.results().test
    first, second = ([test.ids.index(prefix + row[0]) for row in early] for prefix in ("", "b"))
    assert test.proba.keys() == {*models, "stack", "majority"}
    for name, proba in test.proba.items():
        assert np.abs(proba[first] - proba[second]).max() < 2e-3, name

    # The run holds all that it needs, under no path of this machine, and nothing pickled by atc.
    shutil.rmtree(project / "tiny")
    moved = (project / "runs" / "recipe").rename(project / "moved")
    project.atc("cache", "moved", "--clear")
    for path in (path for path in moved.rglob("*") if path.is_file() and "files" not in path.parts):
        content = path.read_bytes()
        assert str(project.path).encode() not in content, path
        assert path.suffix in {".json", ".npy", ".bin", ".safetensors", ".csv", ".txt", ".lock"}, path
        assert path.suffix != ".npy" or not np.load(path, allow_pickle=False).dtype.hasobject
    for name in ("stack", "finetune", "paired"):
        rows = parse_csv(project.atc("predict", "moved", "both.csv", "--proba", "--model", name).stdout)
        by_id = {row["id"]: float(row["proba_funny_1"]) for row in rows}
        assert np.allclose([by_id[name] for name in test.ids], test.proba[name][:, 1], atol=1e-5)


def test_shuffled_labels_score_at_chance(project):
    rows = dialogues(300, 2)
    labels = np.random.default_rng(0).permutation([row[5] for row in rows])
    project.table("train.csv", [[*row[:5], label] for row, label in zip(rows, labels, strict=True)])
    project.recipe(metric="accuracy", folds=10, tuning={"trials": 4}, models=["linear", "lightgbm", "fasttext"])
    project.atc("run", "recipe.yaml")
    board = project.board("runs/recipe", "--metric", "accuracy,auc")
    assert all(row["oof"] < board["majority"]["oof"] + 0.01 and row["auc"] < 0.54 for row in board.values())


def test_test_labels_reach_scoring_only(project):
    project.recipe(tuning={"trials": 3})
    project.atc("run", "recipe.yaml", "--out", "before")
    project.table("test.csv", [[*row[:5], 1 - int(row[5])] for row in project.test])
    # Warm commands all hash alike, which would hide a result that follows the order of a set.
    project.atc("run", "recipe.yaml", "--out", "after", "--workers", "1", PYTHONHASHSEED="1")
    assert same_results(project.results("before"), project.results("after"))
    assert (project / "before/submission.csv").read_text() == (project / "after/submission.csv").read_text()
    assert project.board("before")["stack"]["test"] > project.board("after")["stack"]["test"] + 0.5


@posix_only
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_killed_run_resumes_to_the_same_result_and_holds_its_lock_until_then(project, how):
    project.plugin("gated", GATED)
    project.recipe(plugins=["gated.py"], models=["gated", "linear"], tuning={"trials": 6})
    project.atc("run", "recipe.yaml", "--out", "whole", "--workers", "1")
    (project / "gate").touch()
    process = project.background("run", "recipe.yaml", "--workers", "3")
    wait_for(lambda: (project / "waiting").exists() and (project / "runs/recipe/status.json").exists())
    assert "Another atc is running" in project.refusal("run", "recipe.yaml")
    assert "gated" in project.atc("leaderboard", "runs/recipe").stderr
    process.send_signal(getattr(signal, how))
    assert "Traceback" not in process.communicate()[1]
    assert "has not finished" in project.refusal("leaderboard", "runs/recipe")
    done = project.fits()
    (project / "gate").unlink()
    project.atc("run", "recipe.yaml")
    assert len(done) >= 3
    assert done.items() <= project.fits().items()
    assert same_results(project.results("whole"), project.results())


def test_watching_follows_a_run_to_its_leaderboard(project):
    project.plugin("gated", GATED)
    project.recipe(plugins=["gated.py"], models=["gated"], folds=6)
    (project / "gate").touch()
    run = project.background("run", "recipe.yaml")
    wait_for((project / "runs/recipe/status.json").exists)
    watcher = project.background("leaderboard", "runs/recipe", "--watch", "--json")
    time.sleep(1.5)
    assert watcher.poll() is None
    (project / "gate").unlink()
    run.communicate()
    assert "gated" in {row["model"] for row in json.loads(watcher.communicate()[0])}


def test_only_what_changed_is_trained_again(project):
    project.plugin("first")
    project.plugin("second", "    import sibling")
    (project / "sibling.py").write_text("VALUE = 1\n")
    project.recipe(plugins=["first.py", "second.py"], models=["linear", "first"])

    def retrained(*options):
        before = project.fits()
        project.atc("run", "recipe.yaml", *options)
        return {name.partition("-")[0] for name, _ in project.fits().items() - before.items()}

    assert retrained() == {"linear", "first"}
    assert retrained() == set()
    project.recipe(plugins=["first.py", "second.py"], models=["linear", "first", "second"])
    assert retrained() == {"second"}
    project.plugin("first", "    edited = True")
    assert retrained() == {"first"}
    (project / "sibling.py").write_text("VALUE = 22\n")
    assert retrained() == {"second"}
    assert retrained("--set", "models.linear.params.c=7") == {"linear"}
    assert retrained("--set", "metric=f1") == set()
    assert retrained("--seed", "1") == {"linear", "first", "second"}
    project.table("train.csv", [*project.train[:-1], [*project.train[-1][:4], "another line", "1"]])
    assert retrained() == {"linear", "first", "second"}


def test_a_file_that_a_parameter_names_is_part_of_the_key(project):
    body = "    class Params(atc.Params):\n        smoothing: float = 1\n        words: atc.File\n"
    project.plugin(
        "reading",
        body
        + "    def fit(self, texts, labels, dev):\n        print(Path(self.params.words).read_text())\n        self.learn(texts, labels)",
    )
    project.recipe(plugins=["reading.py"], models={"reading": {"params": {"words": "words.txt"}}})
    for content in ("first words", "other words"):
        (project / "words.txt").write_text(content)
        assert content in project.atc("run", "recipe.yaml").stderr


@posix_only
def test_one_plugin_cannot_sink_a_run_and_a_rerun_tries_it_again(project):
    faults = {
        "segfault": ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
        "raising": ("1 / 0", "ZeroDivisionError"),
        "exiting": ("os.fork() or time.sleep(600); os._exit(3)", "exit status 3"),
        "hanging": ("time.sleep(600)", "job_timeout"),
        "nan": ("return self.guess(texts) * np.nan", "NaN"),
    }
    for name, (fault, _) in faults.items():
        body = f"    def predict(self, texts):\n        if Path('broken').exists():\n            {fault}\n        return self.guess(texts)"
        project.plugin(name, body)
    project.recipe(plugins=[f"{name}.py" for name in faults], models=[*faults, "linear"], job_timeout="3s")
    (project / "broken").touch()
    shown = project.atc("run", "recipe.yaml", "--workers", "4", status=1).stderr
    board = project.board()
    assert all(
        board[name]["status"] == "failed" and cause in board[name]["cause"] for name, (_, cause) in faults.items()
    )
    assert board["stack"]["oof"] > board["majority"]["oof"]
    assert 'raising.py", line' in shown
    assert "1 / 0" in shown
    (project / "broken").unlink()
    project.atc("run", "recipe.yaml")
    assert {row["status"] for row in project.board().values()} == {"ok"}


def test_a_full_disk_is_a_clear_error_and_the_run_resumes(project):
    body = "    def save(self, folder):\n        if Path('full').exists():\n            raise OSError(28, 'No space left on device')\n        super().save(folder)"
    project.plugin("large", body)
    project.recipe(plugins=["large.py"], models=["large"])
    (project / "full").touch()
    assert "No space left on device. Free some" in project.refusal("run", "recipe.yaml")
    assert not list((project / "runs").rglob(".partial-*"))
    (project / "full").unlink()
    project.atc("run", "recipe.yaml")


def test_too_little_budget_is_a_skip_with_the_time_needed_and_a_rerun_tries_again(project):
    price = "    @classmethod\n    def cost(cls, *_):\n        return float(Path('price').read_text())\n"
    project.plugin("dear", price)
    project.recipe(plugins=["dear.py"], models=["dear", "linear"], time_budget="5m")
    (project / "price").write_text("1000")
    project.atc("run", "recipe.yaml", "--workers", "1")
    row = project.board()["dear"]
    assert (row["status"], "needs about 3," in row["cause"]) == ("skipped", True)
    assert [record.name for record in RunFolder(project / "runs/recipe").manifest().models if record.out_of_time] == [
        "dear"
    ]
    (project / "price").write_text("0.1")
    project.atc("run", "recipe.yaml")
    assert project.board()["dear"]["status"] == "ok"


def test_under_a_budget_a_new_model_leaves_the_others_as_they_are(project):
    for name, seconds in (("first", 15), ("second", 1)):
        project.plugin(name, f"    @classmethod\n    def cost(cls, *_):\n        return {seconds}\n")
    project.recipe(plugins=["first.py", "second.py"], time_budget="200s", tuning={"trials": 8})
    project.atc("run", "recipe.yaml", "--models", "first", "--workers", "1")
    before = RunFolder(project / "runs/recipe").manifest().record("first")
    project.atc("run", "recipe.yaml", "--models", "first,second", "--workers", "1")
    assert 1 < len(before.trials) < 8
    assert RunFolder(project / "runs/recipe").manifest().record("first").trials == before.trials


def test_a_trunk_too_large_for_the_cache_does_not_fail_the_probe(project):
    project.table("train.csv", [[*row[:4], f"{row[4]} " * 16, row[5]] for row in project.train])
    models = every_model(project)
    models["finetune"]["params"]["layers"] = 1
    project.recipe(data={"test": None}, cache_gb=1.3e-3, models={name: models[name] for name in ("probe", "finetune")})
    project.atc("run", "recipe.yaml", status=1)
    board = project.board()
    assert (board["probe"]["status"], "cache_gb" in board["finetune"]["cause"]) == ("ok", True)


@pytest.mark.parametrize("budget", [None, "2h"])
def test_a_cheap_model_finishes_before_a_dear_one_takes_the_cores(project, budget):
    cost = "    @classmethod\n    def cost(cls, *_):\n        return {}\n"
    note = (
        "    def fit(self, texts, labels, dev):\n        print('fitting', self.name)\n        self.learn(texts, labels)"
    )
    project.plugin("dear", cost.format(9) + note)
    project.plugin("cheap", cost.format(1) + note)
    project.recipe(plugins=["dear.py", "cheap.py"], models=["dear", "cheap"], tuning={"trials": 4}, time_budget=budget)
    lines = project.atc("run", "recipe.yaml", "--workers", "1").stderr.splitlines()
    order = [line for line in lines if line.startswith("fitting")]
    assert order == sorted(order)
    assert len(set(order)) == 2


def test_under_a_budget_a_model_of_unknown_cost_has_a_result_before_it_is_tuned(project):
    fit = "    def fit(self, texts, labels, dev):\n        print('fitting', self.params.smoothing)\n"
    project.plugin("unpriced", fit + "        self.learn(texts, labels)")
    project.recipe(plugins=["unpriced.py"], models=["unpriced"], tuning={"trials": 3, "folds": 1}, time_budget="2h")
    lines = project.atc("run", "recipe.yaml", "--workers", "1").stderr.splitlines()
    fitted = [line for line in lines if line.startswith("fitting")]
    assert (fitted[:4], len(set(fitted))) == (["fitting 1.0"] * 4, 3)


def test_a_model_that_overruns_the_budget_is_skipped(project):
    project.plugin("slow", "    def fit(self, texts, labels, dev):\n        time.sleep(600)")
    project.recipe(plugins=["slow.py"], models=["linear", "slow"])
    project.atc("run", "recipe.yaml", "--time-budget", "5s", "--workers", "6")
    assert {name: row["status"] for name, row in project.board().items() if name in ("linear", "slow")} == {
        "linear": "ok",
        "slow": "skipped",
    }


def test_loading_a_run_never_runs_its_code_unasked(project):
    project.plugin("mine", "    import beside")
    (project / "beside.py").write_text("open('ran', 'w').close()")
    project.recipe(plugins=["mine.py"], models=["mine"])
    project.atc("run", "recipe.yaml")
    (project / "ran").unlink()
    project.atc("leaderboard", "runs/recipe")
    project.atc("report", "runs/recipe")
    assert "--plugin" in project.refusal("predict", "runs/recipe", "test.csv")
    assert not (project / "ran").exists()
    for file in ("mine.py", "beside.py"):
        (project / file).unlink()
    project.atc("predict", "runs/recipe", "test.csv", "--plugin", "runs/recipe/plugins/mine.py")


def test_a_folder_of_other_files_or_of_a_later_format_is_left_alone(project, finished):
    project.recipe()
    assert "not a run" in project.refusal("run", "recipe.yaml", "--out", ".")
    shutil.copytree(finished / "runs/recipe", project / "later")
    (project / "later/run.json").write_text('{"format": 99}')
    assert "Upgrade atc" in project.refusal("run", "recipe.yaml", "--out", "later")
    assert "Upgrade atc" in project.refusal("leaderboard", "later")


def test_help_imports_no_numerical_library(project):
    imported = project.atc("--help", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "typer" in imported
    assert not any(library in imported for library in ("numpy", "pydantic", "torch"))
