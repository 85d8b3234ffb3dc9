"""What the classic networks share: bf16 by default, a cost by the token, and a second stream of characters."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

import atc
from atc_plugins.encoders.source import Precision
from atc_plugins.text.tokens import Unit
from atc_plugins.words.model import Band, WordModel
from atc_plugins.words.params import WordParams, like
from atc_plugins.words.vectors import Alphabet

Kernels = Annotated[tuple[Annotated[int, Field(ge=1, le=16)], ...], Field(min_length=1, max_length=8)]


class BaselineParams(WordParams):
    precision: Precision = like(WordParams, "precision", "auto")
    epochs: int = like(WordParams, "epochs", 3)
    learning_rate: float = like(WordParams, "learning_rate", 6e-3)
    unit: Unit = like(WordParams, "unit", "words")


class Baseline(WordModel):
    Params: ClassVar[type[atc.Params]] = BaselineParams
    tolerance = 0.02
    pace: ClassVar[float]
    """Its time an epoch over that of `lstm` in fp32, both with 64 hidden units."""

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return cls.pace * super().cost(params, texts, heads, device)


class SpelledParams(BaselineParams):
    """The characters are a sequence of their own, and no part of a word's vector."""

    unit: Unit = atc.fixed("words", about="How Chinese is split for the sequence of words.")
    characters: int = atc.fixed(12, ge=1, le=32, about="Characters of each word in the sequence of characters.")
    character_embedding: int = like(WordParams, "character_embedding", 64)

    @model_validator(mode="after")
    def _has_words(self) -> Self:
        if not (self.embedding or self.states or self.elmo or self.bayes):
            raise ValueError("with embedding 0, a word needs states, elmo or bayes")
        return self

    @property
    def alphabet(self) -> None:
        return None

    @property
    def letters(self) -> Alphabet:
        return Alphabet(sequences=self.sequences, length=self.characters)


class SpelledBaseline(Baseline):
    """Its bands also hold each turn's `letters`, and the `openings` among them, where a word starts."""

    params: SpelledParams

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        # A word of an alphabet has three times the characters of a Chinese one.
        return super().cost(params, texts, heads, device) * (1 if texts.language == "zh" else 3)

    def band(self, texts: atc.Texts, rows: atc.Rows, tokens: atc.Rows, real: NDArray[np.bool_]) -> Band:
        words = texts.feature(self.params.sequences)["words"][tokens]
        spelled = texts.feature(self.params.letters)["spellings"][words] * real[..., None]
        # A row starts with the speaker's mark, whose spelling is no part of the text.
        spelled[:, 0, 1:] = 0
        present = spelled > 0
        lengths = present.sum((1, 2))
        places = np.arange(lengths.max()) < lengths[:, None]
        letters, openings = np.zeros(places.shape, np.int64), np.zeros(places.shape, bool)
        letters[places], openings[places] = spelled[present], np.nonzero(present)[2] == 0
        return super().band(texts, rows, tokens, real) | {"letters": letters, "openings": openings}
