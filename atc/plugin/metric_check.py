"""Try a metric on made-up rows, so that a faulty one is found before any training."""

import numpy as np

from atc.data.heads import Heads
from atc.ensemble.decisions import Rule
from atc.ensemble.metrics import Confusion, Metric, Truth
from atc.errors import AtcError
from atc.plugin.discovery import author_traceback

_ALTERNATIVES = 7


def try_metric(metric: Metric, heads: Heads) -> None:
    if metric.built_in:
        return
    random, rows = np.random.default_rng(0), 2 * _ALTERNATIVES * max(head.size for head in heads)
    labels = np.stack([np.arange(rows) // _ALTERNATIVES % head.size for head in heads], 1)
    truth, proba = Truth(heads, labels, np.arange(rows) // 3), heads.softmax(random.normal(size=(rows, heads.width)))
    predicted = Rule.neutral(heads).decide(heads, proba)
    remedy = "Index its tables as counts[..., true, predicted], and return one score for each leading entry."
    try:
        metric.score(truth, proba, predicted)
        parts = (np.arange(first, rows, _ALTERNATIVES) for first in range(_ALTERNATIVES))
        by_head = zip(*(truth[part].confusions(predicted[part]) for part in parts), strict=True)
        tables = [Confusion(*np.stack(alternatives, 1)) for alternatives in by_head]
        shape = np.shape(metric.of_confusions(tables)) if metric.of_confusions else (_ALTERNATIVES,)
    except Exception as error:
        hint = f"\n{remedy}" if metric.of_confusions else ""
        raise AtcError(f'The metric "{metric.name}" fails:\n{author_traceback(error)}{hint}') from None
    if shape != (_ALTERNATIVES,):
        raise AtcError(f'The metric "{metric.name}" returned shape {shape} for {_ALTERNATIVES} tables. {remedy}')
