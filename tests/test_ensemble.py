import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

import atc
from atc.ensemble.blend import fit_logistic
from atc.ensemble.bootstrap import resampled_scores
from atc.ensemble.metrics import BUILT_IN, Truth, find_metric
from atc.ensemble.stack import stack
from atc.ensemble.thresholds import best_score, cross_fitted_decisions, decide


def heads_of(*sizes):
    return atc.Heads(atc.Head(f"h{n}", tuple(map(str, range(size)))) for n, size in enumerate(sizes))


def noisy(seed, sizes=(2,), rows=400, signals=(1.0,)):
    """Labels in dialogues of uneven length, and for each signal a model that knows that much of them."""
    random, heads = np.random.default_rng(seed), heads_of(*sizes)
    labels = np.stack([np.minimum(*random.integers(size, size=(2, rows))) for size in sizes], 1)
    indicators = np.hstack([np.eye(size)[column] for size, column in zip(sizes, labels.T, strict=True)])
    members = np.stack([heads.softmax(s * indicators + random.normal(size=indicators.shape)) for s in signals])
    return Truth(heads, labels, np.sort(random.integers(rows // 6, size=rows))), members


def test_ccl_score_on_the_organisers_worked_example():
    pairs = np.array(
        [[int(digit) for digit in pair] for pair in ["00", "01", "10", "01", "00", "10", "11", "00", "01"]]
    )
    truth = Truth(heads_of(2), pairs[:, 1:], np.array([0, 0, 1, 1, 1, 2, 2, 2, 2]))
    scores = [BUILT_IN[name].score(truth, None, pairs[:, :1]) for name in ("f1", "dialogue_accuracy", "ccl")]
    assert scores == pytest.approx([0.286, 0.444, 0.730], abs=5e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [2, 5])
def test_metrics_agree_with_scikit_learn(seed, size):
    truth, [proba] = noisy(seed, (size,))
    truth.labels[::7] = -1
    predicted, known = decide(truth.heads, proba, [0.5]), truth.labels[:, 0] >= 0
    y, guess, p = truth.labels[known, 0], predicted[known, 0], proba[known]
    average = "binary" if size == 2 else "macro"
    expected = {
        "accuracy": reference.accuracy_score(y, guess),
        "precision": reference.precision_score(y, guess, average=average),
        "recall": reference.recall_score(y, guess, average=average),
        "f1": reference.f1_score(y, guess, average=average),
        "f2": reference.fbeta_score(y, guess, beta=2, average=average),
        "macro-F1": reference.f1_score(y, guess, average="macro"),
        "micro_f1": reference.f1_score(y, guess, average="micro"),
        "auc": reference.roc_auc_score(y, p[:, 1] if size == 2 else p, multi_class="ovr"),
        "log_loss": reference.log_loss(y, p),
    }
    assert {name: find_metric(name).score(truth, proba, predicted) for name in expected} == pytest.approx(
        expected, 1e-5
    )


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_multilabel_f1_counts_positive_classes_only(average):
    truth, [proba] = noisy(0, (2, 2, 2))
    predicted = decide(truth.heads, proba, [0.5] * 3)
    expected = reference.f1_score(truth.labels, predicted, average=average)
    assert find_metric(f"{average}_f1").score(truth, proba, predicted) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["ccl", "f1", "accuracy"])
def test_the_threshold_is_the_best_there_is(seed, name):
    truth, [proba] = noisy(seed, rows=150)
    every = [BUILT_IN[name].score(truth, proba, decide(truth.heads, proba, [cut])) for cut in (0, *proba[:, 1])]
    assert best_score(BUILT_IN[name], truth, proba) == pytest.approx(max(every))


def test_the_stack_of_two_classes_is_logistic_regression_on_log_odds():
    truth, members = noisy(0, rows=3000, signals=(0.5, 1, 1.5))
    odds = np.log(members[..., 1] / members[..., 0]).T
    expected = expit(LogisticRegression(C=1e4).fit(odds, truth.labels[:, 0]).decision_function(odds))
    assert (
        np.abs(fit_logistic(truth.heads, truth.labels, members).apply(truth.heads, members)[:, 1] - expected).max()
        < 0.01
    )


def test_labels_in_a_repeating_order_do_not_mislead_the_stack():
    labels = np.arange(200_000)[:, None] % 2
    members = np.eye(2, dtype=np.float32)[labels.T] * 0.6 + 0.2
    assert np.abs(fit_logistic(heads_of(2), labels, members).bias).max() < 0.1


def test_a_stack_that_would_ignore_every_model_is_not_used():
    truth, members = noisy(0, (3,), signals=(-2,))
    assert stack(BUILT_IN["accuracy"], truth, members, truth.dialogue % 5).ensemble.blend.method == "single"


def test_many_classes_on_few_rows_get_no_biases():
    truth, members = noisy(0, (30,), signals=(1, 2))
    assert not any(fit_logistic(truth.heads, truth.labels, members).bias)


@pytest.mark.parametrize("sizes", [(2,), (2, 3)])
def test_a_folds_stack_and_thresholds_ignore_its_labels(sizes):
    truth, members = noisy(0, sizes, signals=(0.5, 1))
    folds, metric = truth.dialogue % 5, BUILT_IN["ccl"]
    other = Truth(truth.heads, np.where(folds[:, None] == 0, 1, truth.labels), truth.dialogue)
    first, second = (stack(metric, one, members, folds) for one in (truth, other))
    alone = [cross_fitted_decisions(metric, one, members[0], folds)[folds == 0] for one in (truth, other)]
    assert np.array_equal(first.proba[folds == 0], second.proba[folds == 0])
    assert np.array_equal(first.predicted[folds == 0], second.predicted[folds == 0])
    assert np.array_equal(*alone)
    assert not np.array_equal(first.proba, second.proba)


@pytest.mark.parametrize(("signals", "methods"), [((0.3, 1, 2), {"logistic"}), ((30, 0, 0), {"single", "mean"})])
def test_the_regression_is_used_only_if_it_wins(signals, methods):
    truth, members = noisy(0, rows=2000, signals=signals)
    assert stack(BUILT_IN["accuracy"], truth, members, truth.dialogue % 5).ensemble.blend.method in methods


def test_resampling_gives_the_binomial_error_and_widens_with_groups():
    truth, [proba] = noisy(0, rows=3000)
    predicted, accuracy = decide(truth.heads, proba, [0.5]), BUILT_IN["accuracy"]
    right = (predicted == truth.labels)[:, 0]
    spread = resampled_scores(accuracy, truth, np.arange(3000), proba, predicted).std()
    assert spread == pytest.approx(right.std() / 3000**0.5, rel=0.15)
    alike = np.argsort(np.argsort(right)) // 25
    assert resampled_scores(accuracy, truth, alike, proba, predicted).std() == pytest.approx(5 * spread, rel=0.2)
