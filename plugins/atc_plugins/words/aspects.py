"""Models that are told what each aspect is: by its keywords, or by the row's target term."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

import atc
from atc_plugins.text.tokens import Places, Unit
from atc_plugins.words.bayes import presence
from atc_plugins.words.keywords import find_keywords
from atc_plugins.words.model import AttendingModel, Band
from atc_plugins.words.params import WordParams


class AspectParams(WordParams):
    unit: Unit = atc.fixed("words", about="How Chinese is split.")
    characters: int = atc.fixed(7, ge=0, le=32, about="Add a vector composed from this many of a word's characters.")
    keywords: dict[str, list[str]] = atc.fixed({}, about="Words that stand for a head; else LightGBM finds them.")
    keyword_count: int = atc.fixed(7, ge=1, le=100, about="Keywords to find for each head.")
    absent: str | int | None = atc.fixed(None, about="The class that means not mentioned; else the commonest.")
    final_convolution: bool = atc.fixed(True, about="A convolution before the last linear layer.")

    @model_validator(mode="after")
    def _has_aspect_vectors(self) -> Self:
        if not (self.embedding or self.characters):
            raise ValueError("an aspect's vector is made of its words' own, so embedding or characters must be above 0")
        return self


class AspectModel(AttendingModel):
    Params: ClassVar[type[atc.Params]] = AspectParams
    params: AspectParams
    window = atc.Window(0, 0)

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        if not texts.corpus.target:
            self.keywords = self._keywords(texts, labels)
        super().fit(texts, labels, dev)

    def _keywords(self, texts: atc.Texts, labels: atc.Labels) -> dict[str, list[str]]:
        params, names, mentioned = self.params, [head.name for head in self.heads], {}
        for name in params.keywords.keys() - names:
            raise atc.AtcError(f'keywords names "{name}", which is no head. {atc.suggest(name, names, "Heads")}')
        for head, column in zip(self.heads, labels.T, strict=True):
            if params.absent is not None and str(params.absent) not in head.classes:
                raise atc.AtcError(f'absent is "{params.absent}", but "{head.name}" has no such class')
            commonest = np.bincount(column[column >= 0], minlength=1).argmax()
            absent = commonest if params.absent is None else head.classes.index(str(params.absent))
            if head.name not in params.keywords:
                mentioned[head.name] = np.where(column < 0, -1, column != absent)
        present = presence(texts.feature(params.sequences), texts.rows)
        vocabulary = ["", "", *texts.fitted(params.sequences)["vocabulary"]]
        found = find_keywords(present, vocabulary, list(mentioned.values()), params.keyword_count) if mentioned else []
        keywords = dict(zip(mentioned, found, strict=True))
        for name, listed in params.keywords.items():
            split = texts.corpus.segmenter.split([*map(texts.corpus.tidy, listed)], params.unit)
            # Any other word would stand for the aspect as the unknown vector.
            keywords[name] = [word for words in split for word in words if word in vocabulary]
            if not keywords[name]:
                raise atc.AtcError(
                    f'no keyword of "{name}" occurs {params.min_count} times (min_count) in the cleaned training text'
                )
        return {name: keywords[name] for name in names}

    def band(self, texts: atc.Texts, rows: atc.Rows, tokens: atc.Rows, real: NDArray[np.bool_]) -> Band:
        band = super().band(texts, rows, tokens, real)
        if texts.corpus.target:
            places, target = (
                texts.feature(Places(unit=self.params.unit)),
                np.array([texts.corpus.target[n] for n in rows]),
            )
            band["target"] = real & (places["start"][tokens] < target[:, 1:]) & (places["end"][tokens] > target[:, :1])
        else:
            if "_keyword_band" not in vars(self):
                self._keyword_band = self._spelled_keywords(texts)
            band["keywords"] = self._keyword_band
        return band

    def _spelled_keywords(self, texts: atc.Texts) -> Band:
        most = max(1, *map(len, self.keywords.values()))
        words = [word for own in self.keywords.values() for word in (*own, *[""] * (most - len(own)))]
        numbers = {word: n for n, word in enumerate(texts.fitted(self.params.sequences)["vocabulary"], 2)} | {"": 0}
        band: Band = {"ids": np.array([numbers.get(word, 1) for word in words]).reshape(-1, most)}
        if self.params.alphabet:
            band |= {
                "spellings": self.params.alphabet.spell(texts, words),
                "spelling": np.arange(len(words)).reshape(-1, most),
            }
        return band
