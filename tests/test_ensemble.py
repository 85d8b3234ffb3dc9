import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

import atc
from atc.ensemble import biases, bootstrap
from atc.ensemble.blend import fit_logistic
from atc.ensemble.bootstrap import resampled_scores
from atc.ensemble.decisions import Judge, Rule
from atc.ensemble.metrics import BUILT_IN, Truth, find_metric
from atc.ensemble.stack import Contest, stack
from atc.ensemble.thresholds import threshold_curve
from atc.ensemble.trust import NEVER, PRECISIONS, measure_trust
from atc.run.results import Predictions
from atc.run.scoring import score_run

METHODS = ("logistic", "mean", "weighted", "greedy")
ACCURACY, MACRO_F1 = Judge(BUILT_IN["accuracy"]), Judge(BUILT_IN["macro_f1"])


def decide(heads, proba, thresholds):
    return Rule(thresholds=thresholds).decide(heads, proba)


def heads_of(*sizes):
    return atc.Heads(atc.Head(f"h{n}", tuple(map(str, range(size)))) for n, size in enumerate(sizes))


def noisy(seed, sizes=(2,), rows=400, signals=(1.0,)):
    """Labels in dialogues of uneven length, and for each signal a model that knows that much of them."""
    random, heads = np.random.default_rng(seed), heads_of(*sizes)
    labels = np.stack([np.minimum(*random.integers(size, size=(2, rows))) for size in sizes], 1)
    indicators = np.hstack([np.eye(size)[column] for size, column in zip(sizes, labels.T, strict=True)])
    members = np.stack([heads.softmax(s * indicators + random.normal(size=indicators.shape)) for s in signals])
    return Truth(heads, labels, np.sort(random.integers(rows // 6, size=rows))), members


def calibrated(seed, prior, rows, signal=1.5):
    """Labels of one head, and the probabilities of a model that is exactly as sure as it should be."""
    random, heads = np.random.default_rng(seed), heads_of(len(prior))
    labels = random.choice(len(prior), rows, p=prior)
    evidence = signal * np.eye(len(prior))[labels] + random.normal(size=(rows, len(prior)))
    return Truth(heads, labels[:, None], np.arange(rows)), heads.softmax(signal * evidence + np.log(prior))


def score(judge, rule, truth, proba):
    return judge.metric.score(truth, proba, rule.decide(truth.heads, proba))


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


@pytest.mark.parametrize("seed", range(3))
def test_the_curve_holds_the_tables_of_each_threshold(seed):
    truth, [proba] = noisy(seed, (3, 2), rows=150)
    truth.labels[::7, 1] = -1
    cuts, curve = threshold_curve(truth, proba, 1)
    expected = [truth.confusion(1, decide(truth.heads, proba, [0.5, cut])) for cut in cuts]
    assert np.allclose(np.stack(curve, 1), expected)
    assert curve.counts[0, :, 0].sum() == curve.counts[-1, :, 1].sum() == 0


@pytest.mark.parametrize(("name", "share"), [("accuracy", 0.5), ("f1", 0.05)])
def test_the_threshold_does_better_on_new_rows_than_the_one_that_fits_best(name, share):
    judge, new, gains = Judge(BUILT_IN[name]), calibrated(100, [1 - share, share], 20_000), []
    for seed in range(30):
        truth, proba = calibrated(seed, [1 - share, share], 250)
        cuts, curve = threshold_curve(truth, proba, 0)
        fittest = Rule(thresholds=[cuts[judge.metric.of_confusions([curve]).argmax()]])
        gains.append(score(judge, judge.pick(truth, proba), *new) - score(judge, fittest, *new))
    assert np.mean(gains) > 0.001


@pytest.mark.parametrize("name", ["ccl", "f1", "accuracy", "f2"])
def test_on_many_rows_the_threshold_is_about_the_best_there_is(name):
    truth, [proba] = noisy(0, rows=10_000)
    judge = Judge(find_metric(name))
    every = [score(judge, Rule(thresholds=[cut]), truth, proba) for cut in np.linspace(0, 1, 101)]
    assert judge.best_score(truth, proba) == pytest.approx(max(every), abs=0.003)


@pytest.mark.parametrize("levels", [(0, 1), (0.49, 0.491), (1e-5, 1e-4)])
def test_the_threshold_parts_classes_that_any_gap_parts(levels):
    truth, _ = noisy(0)
    positive = np.array(levels, np.float32)[truth.labels]
    assert ACCURACY.best_score(truth, np.hstack([1 - positive, positive])) == 1


def test_each_label_gets_the_threshold_that_it_would_get_alone():
    parts = [calibrated(0, [1 - share, share], 2000) for share in (0.02, 0.2, 0.5)]
    truth = Truth(heads_of(2, 2, 2), np.hstack([part.labels for part, _ in parts]), np.arange(2000))
    together = MACRO_F1.pick(truth, np.hstack([proba for _, proba in parts])).thresholds
    assert together == [Judge(BUILT_IN["f1"]).pick(*part).thresholds[0] for part in parts]
    assert together[0] < together[2]


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_a_class_of_one_or_two_rows_is_neither_favoured_nor_shunned(rows):
    truth, [proba] = noisy(0, (2, 4))
    truth.labels[:] = truth.labels.clip(0, [0, 2])
    truth.labels[:rows] = [1, 3]
    rule = MACRO_F1.pick(truth, proba)
    assert (rule.thresholds[0], rule.biases[-1]) == (0.5, 0)
    assert any(rule.biases)


def test_a_rare_label_gets_a_low_threshold_only_if_the_model_finds_it():
    given = {}
    for signal in (0.05, 1.5):
        parts = [calibrated(seed, [0.98, 0.02], 300, signal) for seed in range(28)]
        truth = Truth(heads_of(*[2] * 28), np.hstack([part.labels for part, _ in parts]), np.arange(300))
        proba = np.hstack([proba for _, proba in parts])
        rule = MACRO_F1.pick(truth, proba)
        given[signal] = np.less(rule.thresholds, 0.5).mean()
        assert rule.decide(truth.heads, proba).sum() < 2 * truth.labels.sum()
    assert given[0.05] < 0.2 < 0.7 < given[1.5]


def test_a_small_class_is_not_given_to_a_third_of_the_rows_to_catch_all_its_own():
    rows = np.arange(300)
    positive = np.where(rows < 100, 0.04, 0.02).astype(np.float32)
    truth = Truth(heads_of(2), (rows < 10).astype(np.int64)[:, None], rows)
    assert Judge(BUILT_IN["f1"]).pick(truth, np.stack([1 - positive, positive], 1)).thresholds == [0.5]


def test_a_joined_column_that_is_never_empty_always_gets_its_nearest_label():
    heads = atc.Heads(atc.Head(name, ("", name), "tags", ";") for name in "ab")
    proba = np.array([[0.7, 0.3, 0.9, 0.1], [0.1, 0.9, 0.1, 0.9]], np.float32)
    assert Rule(thresholds=[0.8, 0.12], never_empty=["tags"]).decide(heads, proba).tolist() == [[0, 1], [1, 1]]
    rules = [MACRO_F1.pick(Truth(heads, np.array([[1, 0], last]), np.arange(2)), proba) for last in ([0, 1], [0, 0])]
    assert [rule.never_empty for rule in rules] == [["tags"], []]


def test_class_biases_lift_macro_f1_on_new_rows_and_only_where_they_are_wanted():
    prior = [0.8, 0.03, 0.05, 0.12]
    old, new = calibrated(0, prior, 3000, 1), calibrated(1, prior, 20_000, 1)
    neutral = Rule.neutral(old[0].heads)
    assert score(MACRO_F1, MACRO_F1.pick(*old), *new) > score(MACRO_F1, neutral, *new) + 0.04
    assert ACCURACY.pick(*old) == Judge(MACRO_F1.metric, class_biases=False).pick(*old) == neutral


@pytest.mark.parametrize("name", ["macro_f1", "ccl"])
def test_class_biases_agree_with_a_brute_force_search_on_each_resample(name, monkeypatch):
    monkeypatch.setattr(biases, "_LIFTS", np.zeros(1))
    truth, [proba] = noisy(0, (3,), rows=200)
    metric, found = BUILT_IN[name], []
    for rows in np.random.default_rng(0).integers(200, size=(biases.RESAMPLES, 200)):
        found.append(bias := np.zeros(3))
        for label in [0, 1, 2] * 2:
            gains = []
            for bias[label] in biases._STEPS:
                cells = 3 * truth.labels[rows, 0] + (np.log(proba[rows]) + bias).argmax(1)
                penalty = biases._STEP_PENALTY * bias[label] ** 2 / 3
                gains.append(metric.of_confusions([truth.tables(0, rows, cells, (3, 3))]) - penalty)
            bias[label] = biases._STEPS[np.argmax(gains)]
    assert Judge(metric).pick(truth, proba).biases == pytest.approx(np.mean(found, 0), abs=1e-6)


def test_the_plain_ensembles_weigh_models_as_their_methods_say():
    truth, members = noisy(0, (3,), rows=1000, signals=(1.0, 1.1, 1.2, 0))
    contest = Contest(ACCURACY, truth, members, truth.dialogue % 3)

    def accuracy(models):
        return np.mean(members[models].mean(0).argmax(1) == truth.labels[:, 0])

    chosen = []
    while len(chosen) < 8:
        more = max(([*chosen, model] for model in range(4)), key=accuracy)
        if chosen and accuracy(more) <= accuracy(chosen):
            break
        chosen = more
    expected = {
        "mean": np.full(4, 0.25),
        "weighted": softmax([200 * accuracy([model]) for model in range(4)]),
        "greedy": np.bincount(chosen, minlength=4) / len(chosen),
    }
    assert len(chosen) > 2
    for method, weights in expected.items():
        assert np.allclose(contest.blend(method)[1], np.tensordot(weights, members, 1), atol=1e-6), method


@pytest.mark.parametrize("power", [0.3, 3])
def test_every_ensemble_is_calibrated_although_its_models_are_not(power):
    truth, proba = calibrated(0, [0.5, 0.3, 0.2], 4000)
    members, folds = np.stack([truth.heads.softmax(power * np.log(proba))] * 2), truth.dialogue % 3
    assert measure_trust(truth, members[0], proba.argmax(1)[:, None], folds).calibration_error > 0.1
    for name, stacked in stack(ACCURACY, truth, members, folds, METHODS).items():
        assert measure_trust(truth, stacked.proba, stacked.predicted, folds).calibration_error < 0.025, name


def test_abstaining_reaches_its_precision_with_as_many_answers_as_can_be():
    truth, proba = calibrated(0, [0.4, 0.3, 0.3], 3000, 1.8)
    proba, predicted = proba.round(2), proba.argmax(1)[:, None]
    confidence, right = proba.max(1), (predicted == truth.labels)[:, 0]
    levels = measure_trust(truth, proba, predicted, truth.dialogue % 5).abstention
    for percent, level in zip(PRECISIONS, levels, strict=True):
        least = min(cut for cut in np.unique(confidence) if 100 * right[confidence >= cut].mean() >= percent)
        assert level.cutoffs == [least]
        assert level.answered == pytest.approx((confidence >= least).mean(), abs=0.03)
        assert level.right > percent / 100 - 0.005


def test_abstaining_is_judged_on_rows_that_did_not_set_its_cutoff():
    truth, proba = calibrated(0, [0.5, 0.5], 900)
    folds, predicted = truth.dialogue % 3, proba.argmax(1)[:, None]
    truth.labels[:] = np.where(folds[:, None] == 0, 1 - predicted, predicted)
    level = measure_trust(truth, proba, predicted, folds).abstention[-1]
    assert (level.cutoffs, level.right) == ([NEVER], 0)


@pytest.mark.parametrize(("size", "judge"), [(2, ACCURACY), (3, MACRO_F1)])
def test_on_shuffled_labels_no_ensemble_beats_chance(size, judge):
    scores = []
    for seed in range(5):
        truth, _ = calibrated(seed, [1 / size] * size, 600)
        members = np.stack([calibrated([seed, model + 1], [1 / size] * size, 600)[1] for model in range(5)])
        stacks = stack(judge, truth, members, truth.dialogue % 3, METHODS).values()
        scores.append([judge.metric.score(truth, one.proba, one.predicted) for one in stacks])
    assert np.mean(scores, 0).max() < 1 / size + 0.02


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
    assert stack(ACCURACY, truth, members, truth.dialogue % 5)["stack"].ensemble.blend.method == "single"


def test_many_classes_on_few_rows_get_no_biases():
    truth, members = noisy(0, (30,), signals=(1, 2))
    assert not any(fit_logistic(truth.heads, truth.labels, members).bias)


@pytest.mark.parametrize("sizes", [(2,), (2, 3)])
def test_a_folds_ensembles_and_rules_ignore_its_labels(sizes):
    truth, members = noisy(0, sizes, signals=(0.5, 1))
    folds, judge = truth.dialogue % 3, Judge(BUILT_IN["ccl"])
    other = Truth(truth.heads, np.where(folds[:, None] == 0, 1, truth.labels), truth.dialogue)
    first, second = (stack(judge, one, members, folds, METHODS) for one in (truth, other))
    assert np.array_equal(*(judge.cross_fitted(one, members[0], folds)[folds == 0] for one in (truth, other)))
    assert list(first) == ["stack", *(f"stack:{method}" for method in METHODS)]
    for ours, theirs in zip(first.values(), second.values(), strict=True):
        assert np.array_equal(ours.proba[folds == 0], theirs.proba[folds == 0])
        assert np.array_equal(ours.predicted[folds == 0], theirs.predicted[folds == 0])
        assert not np.array_equal(ours.proba, theirs.proba)


def test_each_ensemble_is_ranked_beside_the_stack_by_its_cross_fitted_score(tmp_path):
    truth, members = noisy(0, (2, 3), signals=(0.5, 1, 1.5))
    folds = truth.dialogue % 3
    oof = Predictions(
        [*map(str, range(len(folds)))], truth, truth.dialogue, folds, dict(zip("abc", members, strict=True)), {}
    )
    scores = score_run(tmp_path, MACRO_F1, METHODS, oof, None, ())[1].scores
    assert list(scores) == [*"abc", "stack", *(f"stack:{method}" for method in METHODS), "majority"]
    for name, one in stack(MACRO_F1, truth, members, folds, METHODS).items():
        assert scores[name].oof == MACRO_F1.metric.score(truth, one.proba, one.predicted)
        assert scores[name].oof != score(MACRO_F1, one.ensemble, truth, one.ensemble.apply(truth.heads, members))
    assert scores["c"].loss_without > scores["a"].loss_without


@pytest.mark.parametrize("sizes", [(2,), (3,), (2, 2)])
def test_a_test_label_that_training_never_saw_is_an_error_whatever_is_predicted(sizes):
    truth, _ = noisy(0, sizes, rows=100)
    predicted = truth.labels.copy()
    truth.labels[:10] = sizes
    assert ACCURACY.metric.score(truth, None, predicted) == pytest.approx(0.9)
    assert MACRO_F1.metric.score(truth, None, predicted) < 1


@pytest.mark.parametrize(("signals", "methods"), [((0.3, 1, 2), {"logistic"}), ((30, 0, 0), {"single", "mean"})])
def test_the_regression_is_used_only_if_it_wins(signals, methods):
    truth, members = noisy(0, rows=2000, signals=signals)
    assert stack(ACCURACY, truth, members, truth.dialogue % 5)["stack"].ensemble.blend.method in methods


def test_resampling_gives_the_binomial_error_and_widens_with_groups():
    truth, [proba] = noisy(0, rows=3000)
    predicted, accuracy = decide(truth.heads, proba, [0.5]), BUILT_IN["accuracy"]
    right = (predicted == truth.labels)[:, 0]
    spread = resampled_scores(accuracy, truth, np.arange(3000), proba, predicted).std()
    assert spread == pytest.approx(right.std() / 3000**0.5, rel=0.15)
    alike = np.argsort(np.argsort(right)) // 25
    assert resampled_scores(accuracy, truth, alike, proba, predicted).std() == pytest.approx(5 * spread, rel=0.2)


def test_resampling_in_parts_gives_the_same_scores(monkeypatch):
    truth, [proba] = noisy(0, (2, 5))
    truth.labels[::7, 1] = -1
    arguments = BUILT_IN["ccl"], truth, truth.dialogue, proba, decide(truth.heads, proba, [0.5] * 2)
    whole = resampled_scores(*arguments)
    assert whole.mean() == pytest.approx(BUILT_IN["ccl"].score(truth, *arguments[3:]), abs=0.01)
    monkeypatch.setattr(bootstrap, "MAX_CELLS", 1000)
    assert np.allclose(resampled_scores(*arguments), whole[: bootstrap.FEWER_RESAMPLES])
