import numpy as np
import pytest
from project import COLUMNS

import atc
from atc.data.folds import Scheme, assign_folds, sample_rows
from atc.data.task import load_task
from atc.recipe.load import load_recipe

HEADS = atc.Heads([atc.Head("label", ("a", "b", "c"))])
PLAIN = {"dialogue": None, "order": None, "speaker": None}


def task_of(project, **data):
    project.recipe(data=data)
    return load_task(load_recipe(project / "recipe.yaml"))


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_grouped_stratified_and_even(seed):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(400), random.integers(1, 1 + 2 ** (seed % 5), 400))
    labels = np.sort(random.choice(3, (len(groups), 1), p=[0.7, 0.2, 0.1]), 0 if seed % 2 else 1)
    folds = assign_folds(labels, HEADS, groups, 10, seed)
    assert len(set(zip(groups, folds, strict=True))) == 400
    counts = np.bincount(folds * 3 + labels[:, 0]).reshape(10, 3)
    assert (np.ptp(counts, 0) <= np.bincount(groups).max() + 0.05 * counts.mean(0)).all()
    assert not np.array_equal(folds, assign_folds(labels, HEADS, groups, 10, seed + 1))
    sample = sample_rows(groups, folds, 150, seed)
    assert np.isin(groups, groups[sample]).sum() == len(sample)
    assert len(set(folds[sample])) == 10
    assert 130 <= len(sample) <= 150 + 10 * np.bincount(groups).max()


def test_eight_folds_train_one_stops_and_one_is_predicted():
    folds = np.arange(10)
    assert [part.tolist() for part in Scheme(10).split(folds, 9, stops_early=True)] == [[*range(1, 9)], [0], [9]]
    assert [part.tolist() for part in Scheme(10).split(folds, 9, stops_early=False)] == [[*range(9)], [], [9]]


def test_dialogue_never_spans_two_folds_whatever_the_row_order(project):
    project.table("train.csv", project.train[::-1])
    task = task_of(project)
    assert len(set(zip(task.train.column("scene"), task.folds, strict=True))) == 60
    turns = np.array(task.train.column("turn"), int)
    assert np.array_equal(turns, np.arange(len(turns)) - task.train.corpus.bounds[0])


def test_duplicates_and_groups_stay_in_one_fold(project):
    project.table(
        "train.csv", [*project.train, *([*row[:1], "", *row[2:4], row[4].upper(), row[5]] for row in project.train)]
    )
    task = task_of(project, **PLAIN, group="scene")
    assert np.array_equal(*np.split(task.folds, 2))
    assert len(set(zip(task.train.column("scene")[: len(project.train)], task.folds, strict=False))) == 60


def test_dialogue_ids_that_differ_in_case_stay_apart(project):
    project.table(
        "train.csv", [[row[0], "aA"[int(row[1]) % 2] + str(int(row[1]) // 2), *row[2:]] for row in project.train]
    )
    assert len(set(task_of(project).train.corpus.dialogue)) == 60


def test_unlabelled_turns_stay_as_context(project):
    project.table("train.csv", [[*row[:5], "" if row[2] == "0" else row[5]] for row in project.train])
    task = task_of(project)
    assert (len(task.train.corpus), len(task.rows)) == (len(project.train), len(project.train) - 60)


def test_given_folds_that_would_leak_are_refused(project):
    with pytest.raises(atc.AtcError, match=r"line 3: .*would leak"):
        task_of(project, fold="turn")


def test_given_folds_are_used_as_they_are(project):
    project.table("train.csv", [[*row, f"f{int(row[1]) % 3}"] for row in project.train], [*COLUMNS, "part"])
    task = task_of(project, fold="part")
    assert task.folds.tolist() == [int(row[1]) % 3 for row in project.train]
    assert task.scheme == Scheme(3)


def test_a_holdout_is_one_stratified_split(project):
    project.table("train.csv", [[f"text {n}", "ab"[n % 5 == 0]] for n in range(1000)], ["line", "funny"])
    project.recipe(data={**PLAIN, "id": None, "test": None}, holdout=0.2)
    task = load_task(load_recipe(project / "recipe.yaml"))
    train, dev, held = task.scheme.split(task.folds, 0, stops_early=True)
    assert (task.scheme.parts, len(train), len(dev), len(held)) == (1, 720, 80, 200)
    assert task.labels[held].sum() == 40
    assert np.array_equal(np.flatnonzero(task.scheme.scored(task.folds)), held)


def test_rare_labels_of_many_heads_are_spread_over_the_folds():
    heads = atc.Heads(atc.Head(str(n), ("0", "1")) for n in range(12))
    labels = (np.random.default_rng(0).random((1000, 12)) < np.geomspace(0.01, 0.4, 12)).astype(np.int64)
    folds = assign_folds(labels, heads, np.arange(1000), 5, 0)
    counts = np.array([labels[folds == fold].sum(0) for fold in range(5)])
    assert (np.ptp(counts, 0) <= 2 + 0.2 * counts.mean(0)).all()


def test_a_pair_and_its_mirror_image_stay_in_one_fold(project):
    rows = [[f"one {n}", f"two {n}", str(n % 2)] for n in range(40)]
    project.table("train.csv", [*rows, *([b, a, label] for a, b, label in rows)], ["line", "other", "funny"])
    assert np.array_equal(*np.split(task_of(project, **PLAIN, id=None, test=None, pair="other").folds, 2))


def test_input_forms():
    corpus = atc.Corpus(["one", "two", "three", "other"], speaker=["A", "B", "A", "C"], dialogue=[0, 0, 0, 1])
    texts = atc.Texts(corpus, np.array([1, 2]), atc.Window(1, 2), None)
    assert texts.strings("alone") == ["B:two", "A:three"]
    assert texts.strings("joined") == ["A:one_B:two_A:three", "B:two_A:three"]
    assert texts.strings("pair") == ["B:two [SEP] A:one|B:two|A:three", "A:three [SEP] B:two|A:three"]
    assert [texts.neighbours(offset).tolist() for offset in (-2, -1, 1)] == [[-1, -1], [0, 1], [2, -1]]


def test_the_pair_form_drops_far_context_first():
    corpus = atc.Corpus([letter * 90 for letter in "abcdef"], dialogue=[0] * 6)
    [(turn, context)] = atc.Texts(corpus, np.array([4]), atc.Window(4, 1), None).pairs()
    assert (turn, context) == ("e" * 90, "|".join(letter * 90 for letter in "def"))
