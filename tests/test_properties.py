"""Invariants on seeded random cases, against scikit-learn or brute force."""

import numpy as np
import pytest
from sklearn import metrics as reference

import atc
from atc.data.folds import HELD_FOLDS, Scheme, assign_folds, assign_holdout, link, numbered
from atc.ensemble import bootstrap
from atc.ensemble.decisions import Judge, Rule
from atc.ensemble.metrics import BUILT_IN, Metric, Standing, Truth, find_metric
from atc.ensemble.thresholds import threshold_curve
from atc_plugins.text.context import window_blocks


def case(seed, sizes, rows=120):
    """Skewed labels with gaps, in dialogues, and probabilities that know something of them and often tie."""
    random = np.random.default_rng(seed)
    heads = atc.Heads(atc.Head(f"h{n}", tuple(map(str, range(size)))) for n, size in enumerate(sizes))
    labels = np.stack([np.minimum(*random.integers(size, size=(2, rows))) for size in sizes], 1)
    known = np.hstack([np.eye(size)[column] for size, column in zip(sizes, labels.T, strict=True)])
    proba = heads.softmax((1.5 * known + random.normal(size=known.shape)).round(1))
    labels[random.random(labels.shape) < 0.1] = -1
    return Truth(heads, labels, np.sort(random.integers(rows // 5, size=rows))), proba


def whole_tables(metric):
    """The same metric as a plugin would offer it, which gets no short cuts."""
    return Metric(metric.name, metric.of_confusions)


@pytest.mark.parametrize("sizes", [(13,), (70,), (3, 40), (4, 4, 4)])
def test_metrics_of_many_classes_and_several_heads_agree_with_scikit_learn(sizes):
    truth, proba = case(sum(sizes), sizes)
    predicted, expected, pooled = Rule.neutral(truth.heads).decide(truth.heads, proba), [], []
    for labels, given, block, rows in zip(truth.columns, predicted.T, truth.heads.blocks, truth.annotated, strict=True):
        y, guess, dialogue = labels[rows], given[rows], truth.dialogue[rows]
        *macro, _ = reference.precision_recall_fscore_support(y, guess, average="macro", zero_division=0)
        auc = np.mean([reference.roc_auc_score(y == n, proba[rows, block.start + n]) for n in np.unique(y)])
        by_dialogue = np.mean([(y == guess)[dialogue == number].mean() for number in np.unique(dialogue)])
        expected.append([*macro, auc, reference.accuracy_score(y, guess), by_dialogue])
        pooled.append(block.start + np.stack([y, guess]))
    names = ("precision", "recall", "macro_f1", "auc", "accuracy", "dialogue_accuracy", "micro_f1")
    micro = reference.f1_score(*np.hstack(pooled), average="micro")
    assert [BUILT_IN[name].score(truth, proba, predicted) for name in names] == pytest.approx(
        [*np.mean(expected, 0), micro]
    )


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "micro_f1", "f2", "ccl"])
@pytest.mark.parametrize("sizes", [(2,), (2, 2, 2, 2), (2, 20, 2)])
def test_short_cuts_change_no_rule_and_no_resample(name, sizes):
    truth, proba = case(len(sizes), sizes)
    metric = find_metric(name)
    rule = Judge(metric).pick(truth, proba)
    assert rule == Judge(whole_tables(metric)).pick(truth, proba)
    rest = truth, truth.dialogue, proba, rule.decide(truth.heads, proba)
    assert np.allclose(*(bootstrap.resampled_scores(one, *rest) for one in (metric, whole_tables(metric))))


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "micro_f1", "ccl"])
@pytest.mark.parametrize("sizes", [(2,), (2, 2, 2), (2, 3)])
def test_the_best_of_the_candidate_thresholds_is_the_best_of_all(name, sizes):
    truth, proba = case(len(name), sizes, rows=60)
    metric, rule = BUILT_IN[name], Rule.neutral(truth.heads)
    cuts, curve = threshold_curve(truth, proba, 0)
    best = cuts[Standing(metric, truth, rule.decide(truth.heads, proba)).gains(0, curve).argmax()]

    def score(cut):
        rule.thresholds[0] = cut
        return metric.score(truth, proba, rule.decide(truth.heads, proba))

    assert score(best) == pytest.approx(max(map(score, [0, *(np.unique(proba[:, 1]) + 1e-5)])))


@pytest.mark.parametrize("seed", range(10))
def test_any_labels_and_groups_give_splits_that_share_no_group(seed):
    random = np.random.default_rng(seed)
    truth, _ = case(seed, random.integers(2, 9, 1 + seed % 3), rows=300)
    labels = np.hstack([truth.labels[:, :1].clip(0), truth.labels[:, 1:]])
    ties = [numbered(random.integers(3000, size=300).tolist()) for _ in range(2)]
    groups, count = link(*ties), int(random.integers(3, 12))
    if seed % 2:
        folds, scheme = assign_holdout(labels, truth.heads, groups, 0.2, seed), Scheme(1, holdout=True)
        count = HELD_FOLDS + 2
    else:
        folds, scheme = assign_folds(labels, truth.heads, groups, count, seed), Scheme(int(random.integers(2, count)))
    assert set(folds) == set(range(count))
    splits = [scheme.split(folds, part, stops_early=True) for part in range(scheme.parts)]
    assert sorted(np.concatenate([split.held for split in splits])) == np.flatnonzero(scheme.scored(folds)).tolist()
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(300))
        assert all(sum(len(set(tie[rows])) for rows in split) == len(set(tie)) for tie in ties)


@pytest.mark.parametrize("seed", range(20))
def test_a_window_holds_exactly_the_near_turns_of_the_same_dialogue(seed):
    random = np.random.default_rng(seed)
    dialogue, window = np.sort(random.integers(6, size=30)), atc.Window(*random.integers(5, size=2).tolist())
    corpus = atc.Corpus([*map(str, range(30))], dialogue=dialogue.tolist())
    texts = atc.Texts(corpus, random.permutation(30)[:12], window, None)
    seen, blocks = window_blocks(texts)
    for position, row in enumerate(texts.rows):
        near = [n for n in range(30) if dialogue[n] == dialogue[row] and -window.before <= n - row <= window.after]
        assert [n for offset in range(-6, 7) if (n := texts.neighbours(offset)[position]) >= 0] == near
        assert texts.strings("joined")[position] == "_".join(map(str, near))
        assert texts.pairs()[position] == (str(row), "|".join(map(str, near)) * (len(near) > 1))
        sides = [[row], *[[n for n in near if n < row]] * bool(window.before), [n for n in near if n > row]]
        for block, turns in zip(blocks, sides, strict=False):
            weights = dict(zip(seen, block.toarray()[position], strict=True))
            assert weights == pytest.approx({n: (n in turns) / max(1, abs(n - row)) for n in seen})
