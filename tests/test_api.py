"""atc from Python: `fit`, `load` and the scikit-learn estimator."""

import json
import pickle
import shutil
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from project import COUNTING, FILLER
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import atc
from atc.api import fitting
from atc.data.task import load_task
from atc.recipe.load import load_recipe
from atc.run.folder import RunFolder
from atc.run.runner import Stopped

QUICK = {"models": ["naive_bayes"], "workers": 1, "verbose": False, "time_budget": 60}
CUES = ["refund", "parcel", "password"]
TOPICS = ["NA", "007", "a/b"]


def tickets(rows=90, seed=0):
    """Each label column follows from the cue word and from "now"."""
    random = np.random.default_rng(seed)
    cue, urgent = np.arange(rows) % 3, random.random(rows) < 0.4
    words = (
        [*random.choice(FILLER, 5), *[CUES[c]] * 2, *["now" if u else "later"] * 2]
        for c, u in zip(cue, urgent, strict=True)
    )
    return pd.DataFrame(
        {
            "body": [" ".join(random.permutation(row)) for row in words],
            "topic": pd.Categorical(np.array(TOPICS)[cue]),
            "stars": cue - 1,
            "urgent": urgent,
            "tags": [[CUES[c], *["now"] * int(u)] for c, u in zip(cue, urgent, strict=True)],
        },
        index=random.permutation(rows) + 100,
    )


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    """Its test table has ten rows of a topic that training never saw."""
    test = tickets(40, 1)[["body", "topic"]].astype(str)
    test.iloc[:10, 1] = "new"
    return atc.fit(tickets()[["body", "topic"]], test=test, out=tmp_path_factory.mktemp("api") / "run", **QUICK)


def test_a_frame_is_fitted_without_naming_its_columns_and_an_unseen_test_label_is_an_error(topics):
    [stack] = (row for row in topics.leaderboard() if row["model"] == "stack")
    assert (stack["oof"], stack["test"]) == (1, 0.75)


def test_the_recipe_of_a_frames_run_reads_the_rows_that_were_fitted(topics):
    task, manifest = load_task(load_recipe(topics.path / "recipe.yaml")), RunFolder(topics.path).manifest()
    assert task.train.corpus.text == tickets()["body"].tolist()
    assert [task.train.table.checksum, task.test.table.checksum] == manifest.sources
    assert list(task.heads) == manifest.heads


def test_rows_are_taken_in_every_usual_form(topics, tmp_path):
    new = tickets(6, 2)
    texts, expected = new["body"].tolist(), new["topic"].tolist()
    new.to_csv(tmp_path / "new.csv")
    forms = [new, new["body"], texts, np.array(texts), np.array(texts)[:, None], iter(texts), {"body": texts}]
    for rows in (*forms, new.to_dict("records"), tmp_path / "new.csv"):
        assert topics.predict(rows) == expected
    assert topics.predict(texts[1]) == topics.predict({"body": texts[1]}) == "007"
    assert topics.predict([]) == topics.predict(new[:0]) == []
    assert atc.load(topics.path, "naive_bayes").predict(new) == expected


def test_rows_that_do_not_fit_the_run_are_refused(topics):
    with pytest.raises(atc.AtcError, match='no column "body"'):
        topics.predict(tickets(3)[["stars", "topic"]])
    with pytest.raises(atc.AtcError, match="row 1"):
        topics.predict([("refund", "parcel")])


def test_empty_emoji_and_very_long_texts_get_one_finite_prediction_in_order(topics):
    texts = ["refund", "", None, "🙂🎉", "parcel " * 100_000, float("nan"), " \n", "password"]
    labels, proba = topics.predict(texts), pd.DataFrame(topics.predict_proba(texts))
    assert [labels[0], labels[4], labels[7]] == TOPICS
    assert labels == proba.idxmax(axis=1).tolist()
    assert np.allclose(proba.to_numpy().sum(1), [1] * len(texts))


def test_a_result_abstains_explains_and_audits(topics):
    assert topics.predict([tickets()["body"].iloc[0], ""], precision=95) == ["NA", None]
    assert "parcel" in json.dumps(topics.explain("the old parcel"))
    assert topics.audit() == []


def test_labels_come_back_in_the_type_that_they_were_given_in():
    train, new = tickets(), tickets(12, 1)
    labels = ["topic", "stars", "urgent", "tags"]
    train["stars"] = train["stars"].mask(np.arange(len(train)) % 10 == 0)
    answers = atc.fit(train, label=labels, **QUICK).predict(new)
    for answer, given in zip(answers, new[labels].to_dict("records"), strict=True):
        assert repr(answer) == repr(given | {"tags": sorted(given["tags"])})


def test_each_frame_gets_a_run_of_its_own_and_the_same_frame_continues_its_run():
    first, second = tickets()[["body", "topic"]], tickets(30, 1)[["body", "topic"]]
    run = atc.fit(first, **QUICK).path
    fits = {path: path.stat().st_mtime_ns for path in run.glob("fits/*/fit.json")}
    assert atc.fit(second, **QUICK).path != run
    assert atc.fit(first, **QUICK).path == run
    assert fits
    assert fits == {path: path.stat().st_mtime_ns for path in run.glob("fits/*/fit.json")}


def test_ambiguous_columns_stop_the_fit_before_anything_is_written(tmp_path):
    with pytest.raises(atc.AtcError, match='"topic" or "urgent"'):
        atc.fit(tickets()[["body", "topic", "urgent"]], **QUICK)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("table", [None, pd.Series(CUES)])
def test_what_is_no_table_is_refused(table):
    with pytest.raises(atc.AtcError, match="Give a data frame"):
        atc.fit(table, **QUICK)


def test_a_model_that_fails_is_named_with_its_cause(project):
    project.plugin("mine", "    def fit(self, texts, labels, dev):\n        raise ValueError('no luck')")
    with pytest.warns(UserWarning, match="mine failed.*no luck"):
        atc.fit(tickets(30), label="topic", plugins="mine.py", **QUICK)
    with pytest.raises(atc.AtcError, match=r"mine: .*no luck"):
        atc.fit(tickets(30), label="topic", plugins="mine.py", **QUICK | {"models": "mine"})


def test_a_class_that_cannot_travel_to_a_worker_is_refused():
    class Locked(atc.Model):
        name, lock = "locked", threading.Lock()

    with pytest.raises(atc.AtcError, match="Locked cannot be sent to a worker"):
        atc.fit(tickets(30), label="topic", plugins=[Locked], **QUICK)


def test_the_estimator_is_cloned_and_cross_validated(tmp_path):
    frame, estimator = tickets(60), atc.TextClassifier(**QUICK)
    assert clone(estimator).get_params() == estimator.get_params()
    assert cross_val_score(estimator, frame["body"], frame["urgent"], cv=2, scoring="roc_auc").min() > 0.95
    with pytest.raises(NotFittedError):
        estimator.predict(["refund"])
    assert not any(tmp_path.iterdir())


def test_the_estimator_keeps_scikit_learns_classes_and_survives_pickling():
    frame = tickets()
    labels = np.array(["billing ", "Billing", "1.0"])[frame["stars"] + 1]
    estimator = atc.TextClassifier(**QUICK).fit(frame[["body"]], labels)
    stored, folder, proba = pickle.dumps(estimator), estimator.model_.path, estimator.predict_proba(CUES)
    assert estimator.classes_[proba.argmax(1)].tolist() == ["billing ", "Billing", "1.0"]
    assert estimator.score(frame, labels) == 1
    del estimator
    assert not folder.exists()
    assert np.array_equal(pickle.loads(stored).predict_proba(CUES), proba)


def test_the_estimator_takes_pairs_and_several_targets_of_which_one_never_varies():
    frame = tickets()
    pairs = [("we saw", text) for text in frame["body"]]
    targets = np.stack([frame["urgent"], np.zeros(len(frame)), frame["stars"] == 0], 1).astype(int)
    estimator = atc.TextClassifier(**QUICK).fit(pairs, targets)
    assert (estimator.predict(pairs) == targets).mean() > 0.98
    assert [block.shape for block in estimator.predict_proba(pairs[:5])] == [(5, 2), (5, 1), (5, 2)]


@pytest.mark.parametrize(
    ("labels", "cause"), [([0.5, 1.5, 2.5], "continuous"), ([1, 1, 1], "one class"), ([0, 1], "inconsistent")]
)
def test_the_estimator_refuses_what_are_not_classes_for_its_rows(labels, cause):
    with pytest.raises(ValueError, match=cause):
        atc.TextClassifier(**QUICK).fit(CUES, labels)


def test_ctrl_c_keeps_the_result_and_still_stops_a_cross_validation(monkeypatch):
    run = fitting.Fitting.run

    def stopped(self):
        run(self)
        raise Stopped

    monkeypatch.setattr(fitting.Fitting, "run", stopped)
    frame, estimator = tickets(30), atc.TextClassifier(**QUICK)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(frame["body"], frame["topic"])
    assert estimator.predict(CUES).tolist() == TOPICS


SCRIPT = f"""
import asyncio, json
print("started")
atc.check_plugin(Counting)


async def cell():
    return atc.fit(json.loads(Path("rows.json").read_text()), label="stars", plugins=[Counting], **{QUICK} | dict(models="mine"))


# A notebook runs its cells inside an event loop.
model = asyncio.run(cell())
print(atc.load(model.path, plugins=[Counting]).predict({CUES}))
"""


@pytest.mark.parametrize("has_file", [True, False])
def test_a_class_from_a_script_without_a_main_guard_or_from_a_notebook_is_a_plugin(tmp_path, has_file):
    tickets(30).to_json("rows.json", orient="records")
    (tmp_path / "script.py").write_text(code := COUNTING.format(name="mine", body="") + SCRIPT)
    done = subprocess.run([sys.executable, *(["script.py"] if has_file else ["-c", code])], capture_output=True)
    assert done.stdout.decode().splitlines() == ["started", "[-1, 0, 1]"], done.stderr.decode()


def test_what_predicts_imports_no_large_library_of_its_own():
    code = "import sys, atc.api.trained, atc.cli.output, atc.cli.watching, atc.deploy.streaming; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.decode().split()
    assert {"torch", "sklearn", "scipy", "pandas", "pyarrow", "optuna", "fastapi"}.isdisjoint(modules)


def test_a_row_of_a_frame_or_a_gap_gets_one_answer(topics):
    frame = tickets(4, 2)
    expected = topics.predict(frame)
    assert frame.apply(topics.predict, axis=1).tolist() == expected
    assert [topics.predict(row) for row in frame.itertuples()] == expected
    assert topics.predict([row for _, row in frame.iterrows()]) == expected
    assert topics.predict(frame.body.set_axis([*"abcd"])) == expected
    assert [topics.predict(gap) for gap in (None, np.nan, pd.NA)] == [topics.predict("")] * 3
    with pytest.raises(atc.AtcError, match="Give a text"):
        topics.predict(object())


def test_errors_speak_of_what_the_caller_gave():
    frame = tickets()
    for values in (frame.topic, frame.topic.to_numpy(), list(frame.topic)):
        with pytest.raises(atc.AtcError, match="`label` takes a column's name"):
            atc.fit(frame, label=values, **QUICK)
    with pytest.raises(atc.AtcError, match=r'^the table has no column "nope"'):
        atc.fit(frame, label="nope", **QUICK)
    with pytest.raises(atc.AtcError, match=r'^the table, row 3: "topic" is "#N/A"'):
        atc.fit(frame.assign(topic=["a", "b", "#N/A"] * 30), label="topic", **QUICK)
    with pytest.raises(atc.AtcError, match=r'^X has no column "nope".\nColumns: body$'):
        atc.TextClassifier(columns={"text": "nope"}).fit(frame[["body"]], frame.topic)


@pytest.mark.parametrize("method", ["leaderboard", "audit"])
def test_a_run_whose_folder_is_gone_says_so(topics, method):
    model = atc.load(shutil.copytree(topics.path, "copy"))
    shutil.rmtree("copy")
    with pytest.raises(atc.AtcError, match="fitted again or removed"):
        getattr(model, method)()
