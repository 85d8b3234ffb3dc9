"""Fit the models of some folds, showing each only the labels that it may see."""

import random
from collections.abc import Sequence

import numpy as np

from atc.data.folds import Split
from atc.data.heads import Labels
from atc.data.texts import Texts
from atc.plugin.model import Dev, Model


def fit_splits(models: Sequence[Model], texts: Texts, labels: Labels, splits: Sequence[Split]) -> None:
    kind = type(models[0])
    if not kind.fits_folds_together():
        for model, split in zip(models, splits, strict=True):
            fit_split(model, texts, labels, split)
        return
    visible = np.full((len(splits), *labels.shape), -1)
    for shown, split in zip(visible, splits, strict=True):
        shown[split.train] = labels[split.train]
    kind.fit_folds(models, texts, visible)


def fit_split(model: Model, texts: Texts, labels: Labels, split: Split) -> None:
    # A plugin that draws from the global generators is then repeatable too.
    random.seed(model.seed)
    np.random.seed(model.seed)
    dev = Dev(texts[split.dev], labels[split.dev]) if len(split.dev) else None
    model.fit(texts[split.train], labels[split.train], dev)
