"""The words that tell whether an aspect is mentioned, by LightGBM's importances."""

import json
import pickle
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import atc

# The caller has loaded torch. Elsewhere than on Linux, the two bring OpenMP runtimes that can crash one process.
_IN_A_CHILD = sys.platform != "linux"
_MOST_WORDS = 3000
# Of the best word's gain. Once that word explains everything, trees split on rounding errors.
_LEAST_GAIN = 1e-4
_SETTINGS = {
    "objective": "binary",
    "num_leaves": 8,
    "learning_rate": 0.3,
    "min_data_in_leaf": 3,
    "max_bin": 7,
    "feature_pre_filter": False,
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "verbosity": -1,
}


def find_keywords(present: Any, words: Sequence[str], mentioned: Sequence[atc.Rows], count: int) -> list[list[str]]:
    """`present[rows, words]` marks each row's words. `mentioned` has 1, 0 or -1 for each row, for each aspect."""
    if not _IN_A_CHILD:
        return _by_gain(present, words, mentioned, count)
    task = pickle.dumps((present, words, mentioned, count))
    child = subprocess.run([sys.executable, "-P", "-m", __name__], input=task, stdout=subprocess.PIPE, check=True)
    return list(json.loads(child.stdout.splitlines()[-1]))


def _by_gain(present: Any, words: Sequence[str], mentioned: Sequence[atc.Rows], count: int) -> list[list[str]]:
    import lightgbm
    from scipy import sparse

    frequency = present.sum(0) * np.array([word.isalnum() for word in words])
    columns = np.argsort(-frequency, kind="stable")[: min(_MOST_WORDS, np.count_nonzero(frequency))]
    if not len(columns):
        return [[] for _ in mentioned]
    present = present[:, columns]
    tfidf = present.multiply(np.log((1 + present.shape[0]) / (1 + frequency[columns])) + 1)
    tfidf = sparse.csr_matrix(tfidf.multiply(1 / np.sqrt(tfidf.power(2).sum(1)).clip(1e-9)[:, None]))
    data = lightgbm.Dataset(tfidf, np.zeros(tfidf.shape[0]), params=_SETTINGS)
    keywords = []
    for labels in mentioned:
        # Given weights that are all exactly 1, LightGBM would keep the last aspect's.
        data.set_label(labels.clip(0)).set_weight((labels >= 0) + 1e-9)
        gains = lightgbm.train(_SETTINGS, data, 20).feature_importance("gain")
        # A word that speaks against a mention does not stand for the aspect.
        gains *= (labels == 1) @ present * (labels == 0).sum() > (labels == 0) @ present * (labels == 1).sum()
        best = np.argsort(-gains, kind="stable")[:count]
        keywords.append([words[columns[n]] for n in best if gains[n] > _LEAST_GAIN * gains.max()])
    return keywords


if __name__ == "__main__":
    print(json.dumps(_by_gain(*pickle.load(sys.stdin.buffer))))
