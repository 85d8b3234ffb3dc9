"""Ten folds of `linear` against scikit-learn's `cross_val_predict`: same features, penalty and folds, one core each."""

import numpy as np
from setting import ccl_task, fresh_texts, load_jieba, parser, timed
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import atc
from atc.ensemble.decisions import Judge
from atc.ensemble.metrics import BUILT_IN, Truth
from atc.plugin.fitting import fit_splits
from atc_plugins.linear import Linear
from atc_plugins.text.ngrams import character_ngrams

PARAMS = Linear.Params()


def ours(task, window):
    splits = [task.scheme.split(task.folds, fold, stops_early=False) for fold in range(10)]
    models, proba = [Linear(PARAMS, task.heads) for _ in splits], np.empty((len(task.rows), 2), np.float32)
    with fresh_texts(task.train.corpus, window) as texts:
        fit_splits(models, texts, task.labels, splits)
        for model, (_, _, held) in zip(models, splits, strict=True):
            proba[held] = model.predict(texts[held])
    return proba


def theirs(task, window):
    """The text is segmented once, outside the folds, as a careful user would."""
    corpus = task.train.corpus
    texts = atc.Texts(corpus, task.rows, atc.Window(*window), None)
    words = np.array([*map(" ".join, corpus.segmenter.split(corpus.text)), ""], object)
    characters = np.array([*(f" {text} " for text in corpus.text), ""], object)
    speakers = np.array([*corpus.speaker, ""], object)
    columns, steps, weights = [], [], {}

    def add(values, step, weight):
        name = str(len(columns))
        steps.append((name, step, [len(columns)] if isinstance(step, OneHotEncoder) else len(columns)))
        columns.append(values)
        weights[name] = weight

    for offset in (0, *texts.window.offsets):
        rows, scale = texts.neighbours(offset), (PARAMS.context_weight if offset else 1) / 2**0.5
        shared = {"min_df": 2, "sublinear_tf": True}
        add(words[rows], TfidfVectorizer(token_pattern=r"\S+", ngram_range=(1, PARAMS.words), **shared), scale)
        longest = character_ngrams(corpus.language)
        add(characters[rows], TfidfVectorizer(analyzer="char", ngram_range=(1, longest), **shared), scale)
        add(speakers[rows], OneHotEncoder(handle_unknown="ignore"), 0.25 if offset else 0.5)
        if offset:
            add(np.where(rows < 0, 2, speakers[rows] == speakers[texts.rows]), OneHotEncoder(), 0.5)
    pipeline = make_pipeline(ColumnTransformer(steps, transformer_weights=weights), LogisticRegression(C=PARAMS.c))
    table, folds = np.stack(columns, 1), PredefinedSplit(task.folds)
    return cross_val_predict(pipeline, table, task.labels[:, 0], cv=folds, method="predict_proba")


options = parser(__doc__).parse_args()
threadpool_limits(1)
load_jieba()
for language in ("zh", "en"):
    task = ccl_task(language, options.data_dir)
    truth = Truth(task.heads, task.labels, task.train.dialogue)
    for window in (Linear.window, (0, 0)):
        times = []
        for side in (ours, theirs):
            proba, seconds = timed(lambda: side(task, window))  # noqa: B023
            predicted = Judge(BUILT_IN["ccl"]).cross_fitted(truth, proba, task.folds)
            ccl, auc = (BUILT_IN[name].score(truth, proba, predicted) for name in ("ccl", "auc"))
            print(f"{language} {tuple(window)} {side.__name__}: {seconds:.2f} s, ccl {ccl:.3f}, auc {auc:.4f}")
            times.append(seconds)
        print(f"== {language} {tuple(window)}: {times[1] / times[0]:.1f} times as fast", flush=True)
