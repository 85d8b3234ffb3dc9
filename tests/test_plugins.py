import subprocess
import sys
import tomllib
from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.pipeline import make_pipeline, make_union

import atc
from atc.plugin import check
from atc.plugin.discovery import discover
from atc.plugin.source import code_digest, neighbours
from atc.plugin.state import load_state, save_state

FIT = "    def fit(self, texts, labels, dev):\n        "
PREDICT = "    def predict(self, texts):\n        "
BROKEN = {
    "shapes and sums": PREDICT + "return self.guess(texts) * 2",
    "learns a planted signal": FIT + "self.learn(texts, labels[::-1])",
    "row order and batch size do not matter": PREDICT
    + "return self.heads.softmax(np.log(self.guess(texts)) / len(texts))",
    "a class missing from a fold": FIT
    + "self.learn(texts, np.stack([np.where(c < 0, c, np.unique(c.clip(0), return_inverse=True)[1]) for c in labels.T], 1))",
    "unannotated labels": FIT + "self.learn(texts, labels % [head.size for head in self.heads])",
    "empty text": PREDICT + "return [text[0] for text in texts.text] and self.guess(texts)",
    "reloads in a new process": FIT + "self.learn(texts, labels); self.tidy = lambda text: text",
    "repeatable": FIT
    + "kept = np.random.default_rng().random(len(texts)) < 0.8; self.learn(texts[kept], labels[kept])",
    "the all-folds path agrees with the plain one": """    @classmethod
    def fit_folds(cls, models, texts, labels):
        for model, shown in zip(models, labels):
            model.learn(texts[:40], shown[:40])""",
    "no leak": """    @classmethod
    def fit_folds(cls, models, texts, labels):
        for model in models:
            model.learn(texts, labels.max(0))""",
    "later turns stay unseen in live use": PREDICT
    + "return self.heads.softmax(np.log(self.guess(texts)) / np.array([[len(texts.corpus.text[stop - 1]) + 1] for stop in texts.corpus.bounds[1][texts.rows]]))",
}


def checked(project, body):
    project.plugin("mine", body)
    return dict(check.findings(discover([project / "mine.py"]).model("mine"), {}))


def test_a_sound_plugin_passes_every_check(project):
    body = (
        "    class Params(atc.Params):\n        smoothing: float = 1\n        ignored: frozenset[str] = frozenset('a')"
    )
    assert checked(project, body) == dict.fromkeys(BROKEN)


@pytest.mark.parametrize("title", BROKEN)
def test_a_broken_plugin_fails_the_check_for_its_fault(project, title, monkeypatch):
    monkeypatch.setattr(check, "_CHECKS", {title: check._CHECKS[title]})
    assert checked(project, BROKEN[title])[title]


def test_a_failed_check_says_what_to_change(project):
    project.plugin("mine", BROKEN["reloads in a new process"])
    assert "self.tidy holds a function" in project.atc("plugin", "check", "mine.py", status=1).stdout
    with pytest.raises(AssertionError, match="define save and load"):
        atc.check_plugin(discover([project / "mine.py"]).model("mine"))


def test_a_new_plugin_joins_a_finished_run_in_three_commands(project):
    project.recipe(tuning={"trials": 2, "folds": 1})
    project.atc("run", "recipe.yaml")
    before = project.fits()
    project.atc("plugin", "new", "bayes")
    project.atc("plugin", "check", "bayes.py")
    project.atc("run", "recipe.yaml", "--plugin", "bayes.py", "--models", "linear")
    board = project.board()
    assert board["bayes"]["oof"] > board["majority"]["oof"]
    assert {name.partition("-")[0] for name, _ in project.fits().items() - before.items()} == {"bayes"}
    assert "0.01 to 5 (log)" in project.atc("models", "bayes", "--plugin", "bayes.py", COLUMNS="120").stdout
    assert "already exists" in project.refusal("plugin", "new", "bayes")


def installed(folder, name, target):
    """Make `folder`, once on the import path, look like an installed package with an entry point."""
    (info := folder / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[atc]\n{name} = {target}\n")


def test_a_new_package_passes_its_test_and_is_found_beside_a_broken_one(project):
    project.atc("plugin", "new", "my-bayes", "--package")
    package = project / "atc-my-bayes"
    with (package / "tests/test_my_bayes.py").open("a") as tests:
        tests.write("\ndef test_saving_it_needed_no_torch():\n    import sys\n    assert 'torch' not in sys.modules\n")
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=package, check=True, capture_output=True)
    [target] = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"]["atc"].values()
    installed(package, "mine", target)
    installed(package, "shaky", "no_such_module")
    listed = project.atc("models", PYTHONPATH=str(package))
    assert all(name in listed.stdout for name in ("my_bayes", "linear", "nezha", "roberta"))
    assert "shaky (no_such_module) did not load" in listed.stderr


def test_a_name_clash_is_an_error(project):
    project.plugin("linear")
    assert 'both offer a model named "linear"' in project.refusal("models", "--plugin", "linear.py")


@pytest.mark.parametrize(
    ("line", "first", "second"),
    [
        ("import settings", "settings.py", "settings.py"),
        ("import settings", "settings.py", "settings/__init__.py"),
        ("from settings import size", "settings/size.py", "settings/size.py"),
    ],
)
@pytest.mark.parametrize("both_import", [True, False])
def test_a_plugin_never_gets_the_module_of_another_in_place_of_its_own(project, line, first, second, both_import):
    project.plugin("one", f"    {line}" * both_import)
    project.plugin("two", f"    {line}")
    for name, module in (("one", first), ("two", second)):
        (file := project / f"{name}-folder" / module).parent.mkdir(parents=True)
        file.write_text(f"owner = {name!r}")
        (project / f"{name}.py").rename(project / f"{name}-folder" / f"{name}.py")
    command = ("models", "--plugin", "one-folder/one.py", "--plugin", "two-folder/two.py")
    message = project.refusal(*command)
    assert all(part in message for part in (f"one-folder/{first}", f"two-folder/{second}", "Rename"))
    file.write_text("owner = 'one'")
    assert "two" in project.atc(*command).stdout


def test_two_plugin_files_of_one_name_are_refused_since_a_run_keeps_both(project):
    for name in ("one", "two"):
        project.plugin(name)
        (project / name).mkdir()
        (project / f"{name}.py").rename(project / name / "model.py")
    project.recipe(plugins=["one/model.py", "two/model.py"], models=["one", "two"])
    assert "have one name" in project.refusal("run", "recipe.yaml")


def test_a_plugin_that_cannot_be_imported_shows_its_authors_traceback_only(project):
    project.plugin("mine", "    undefined_name")
    message = project.atc("models", "--plugin", "mine.py", status=2).stderr
    assert "NameError" in message
    assert {line.split('"')[1] for line in message.splitlines() if "File" in line} == {str(project / "mine.py")}


def test_a_custom_metric_ranks_and_picks_thresholds(project):
    (project / "cost.py").write_text(
        "import atc\n@atc.hookimpl\ndef atc_metrics():\n"
        "    return [atc.Metric('cost', lambda c: 50 * c[0].counts[..., 1, 0] + c[0].counts[..., 0, 1], higher_is_better=False)]"
    )
    project.recipe(plugins=["cost.py"], metric="cost")
    project.atc("run", "recipe.yaml")
    board = project.board("runs/recipe", "--metric", "cost,recall", "--plugin", "cost.py")
    assert list(project.board())[-1] == "majority"
    assert board["linear"]["recall"] > 0.95


@pytest.mark.parametrize("score", ["c[0].counts.sum()", "c[0].missing"])
def test_a_faulty_metric_is_found_before_training(project, score):
    (project / "bad.py").write_text(
        f"import atc\n@atc.hookimpl\ndef atc_metrics():\n    return [atc.Metric('bad', lambda c: {score})]"
    )
    project.recipe(plugins=["bad.py"], metric="bad")
    for command in (["run", "recipe.yaml"], ["plugin", "check", "bad.py"]):
        assert "counts[..., true, predicted]" in project.atc(*command, status=2).stderr
    assert not (project / "runs").exists()


def test_a_plugin_that_is_edited_while_python_runs_is_read_again(project):
    project.plugin("mine")
    code_digest(discover([project / "mine.py"]).model("mine"))
    project.plugin("mine", "    def later(self):\n        import beside")
    (project / "beside.py").write_text("not yet Python")
    assert neighbours(project / "mine.py") == {"beside.py": project / "beside.py"}


def test_a_part_of_an_allocated_array_is_saved_as_that_part(tmp_path):
    allocated = np.lib.format.open_memmap(tmp_path.resolve() / "large.npy", "w+", np.int64, (4,))
    allocated[:] = range(4)
    save_state({"whole": allocated, "part": allocated[1:3]}, tmp_path)
    assert {key: array.tolist() for key, array in load_state(tmp_path).items()} == {
        "whole": [0, 1, 2, 3],
        "part": [1, 2],
    }
    assert len(list(tmp_path.glob("*.npy"))) == 2


def test_a_large_vocabulary_is_saved_compactly_and_left_as_it_was(tmp_path):
    texts = [f'w{n} "v{n % 7}" 词{n}' for n in range(1500)]
    words = make_pipeline(make_union(CountVectorizer(), CountVectorizer(analyzer="char")), SelectKBest(chi2, k=50))
    before = words.fit(texts, np.arange(1500) % 7).transform(texts).toarray()
    save_state({"words": words}, tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 300_000
    for one in (words, load_state(tmp_path)["words"]):
        assert (one.transform(texts).toarray() == before).all()


def test_state_survives_without_pickle(tmp_path):
    forest = make_pipeline(CountVectorizer(), SelectKBest(chi2, k=1), RandomForestClassifier(3, bootstrap=False))
    plain = {
        "nested": {(1, "a"): [None, 1.5, {2}]},
        "bytes": b"\0",
        "counts": Counter("aab"),
        "dict": {"array": "not one"},
    }
    save_state(
        plain | {"large": np.arange(200_000), "sparse": sparse.eye(3), "forest": forest.fit(["aa", "bb"], [0, 1])},
        tmp_path,
    )
    state = load_state(tmp_path)
    assert {key: state[key] for key in plain} == plain
    assert (state["large"][-1], state["sparse"].sum()) == (199_999, 3)
    assert (state["counts"]["unseen"], type(state["sparse"])) == (0, type(sparse.eye(3)))
    with pytest.raises(atc.AtcError, match="defaultdict"):
        save_state({"counts": defaultdict(int)}, tmp_path)
    assert state["forest"].predict(["aa", "bb"]).tolist() == [0, 1]
    with pytest.raises(atc.AtcError, match=r"self\.step holds .*shutil\.rmtree"):
        save_state({"step": CountVectorizer(preprocessor=__import__("shutil").rmtree)}, tmp_path)
