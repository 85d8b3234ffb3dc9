"""Texts for testing a model in this process."""

import re

import numpy as np

import atc
from atc.plugin.store import FeatureStore

MOODS = ("awful", "great")
THINGS = ("house", "road")


def texts_of(corpus, folder, window=(0, 0)):
    return FeatureStore(folder / "features", folder / "cache", corpus.digest, corpus).texts(corpus, atc.Window(*window))


def chains(texts):
    """Parses in which each word depends on the one before it."""
    return [[(word.start(), n - 1) for n, word in enumerate(re.finditer(r"\S+", text))] for text in texts]


def reviews(rows=160):
    """A corpus, heads and labels: each thing is not mentioned, or follows the word for its class."""
    random = np.random.default_rng(0)
    labels = random.choice(3, (rows, len(THINGS)), p=(0.44, 0.28, 0.28))
    texts = []
    for row in labels:
        parts = [f"{MOODS[label - 1]} {thing} ." for thing, label in zip(THINGS, row, strict=True) if label]
        parts += [" ".join(random.choice(["we", "they", "saw", "today"], 3)) + " ."]
        texts.append(" ".join(random.permutation(parts)))
    heads = atc.Heads(atc.Head(thing, ("none", *MOODS)) for thing in THINGS)
    return atc.Corpus(texts, language="en", parse=chains(texts)), heads, labels


def terms(rows=160):
    """The same for a target term. The other term has the other class, so that only the target can tell."""
    random = np.random.default_rng(0)
    labels, texts, targets, seconds = random.integers(2, size=(rows, 1)), [], [], []
    for [label] in labels:
        things = random.permutation(THINGS).tolist()
        parts = [f"{MOODS[label]} {things[0]}", "we saw today", f"{MOODS[1 - label]} {things[1]}"]
        texts.append(" ".join(parts[:: random.choice([1, -1])]))
        seconds.append(things[0])
        targets.append(re.search(things[0], texts[-1]).span())
    corpus = atc.Corpus(texts, seconds, language="en", target=targets, parse=chains(texts))
    return corpus, atc.Heads([atc.Head("mood", MOODS)]), labels


def fitted(kind, task, folder, **params):
    """A model trained on three quarters of the rows, the texts, and its worst head's accuracy on the rest."""
    corpus, heads, labels = task
    texts, cut, params = texts_of(corpus, folder), len(labels) * 3 // 4, kind.Params(**params)
    model = kind(params.model_copy(update=kind.prepare(params, corpus.language)), heads)
    model.fit(texts[:cut], labels[:cut], None)
    proba = model.predict(texts[cut:])
    return model, texts, min((proba[:, b].argmax(1) == labels[cut:, n]).mean() for n, b in enumerate(heads.blocks))
