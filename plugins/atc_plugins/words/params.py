"""What stands for a word: any concatenation of its own vector, its characters', ELMo, frozen states, class shares."""

from copy import copy
from typing import Any, Literal, Self

from pydantic import ValidationInfo, field_validator, model_validator

import atc
from atc_plugins.elmo import ELMo, LanguageModel
from atc_plugins.encoders.features import Trunk
from atc_plugins.encoders.pieces import WordStates
from atc_plugins.encoders.source import EncoderParams, Precision
from atc_plugins.neural.context import ContextParams
from atc_plugins.text.tokens import TokenSequences, Unit
from atc_plugins.words.vectors import RANDOM, SKIPGRAM, Alphabet, StartingVectors

ELMoLayers = Literal["last", "mix"]


def like(params: type[atc.Params], name: str, default: Any) -> Any:
    """An inherited parameter with another default."""
    field = copy(params.model_fields[name])
    field.default = default
    return field


class WordParams(ContextParams):
    dropout: float = atc.tuned(0.3, 0.1, 0.6, ge=0, lt=1, about="Dropout of word vectors and turn vectors.")
    unit: Unit = atc.tuned("characters", choices=["characters", "words"], about="How Chinese is split.")
    embedding: int = atc.fixed(64, ge=0, le=2048, about="Dimensions of a word's own vector; a file has its own.")
    vectors: atc.TrainingFile = atc.fixed(RANDOM, about="Words start `random`, from `skipgram`, or from a file.")
    vector_epochs: int | None = atc.fixed(None, ge=1, about="Skip-gram passes; else 8 for words, 15 for characters.")
    min_count: int = atc.fixed(2, ge=1, about="A word that occurs less often is unknown.")
    characters: int = atc.fixed(0, ge=0, le=32, about="Add a vector composed from this many of a word's characters.")
    character_embedding: int = atc.fixed(32, ge=2, le=1024, about="Dimensions of a character's vector.")
    character_vectors: atc.TrainingFile = atc.fixed(RANDOM, about="Like `vectors`, for those characters.")
    states: atc.File | None = atc.fixed(None, about="Add the frozen states of this encoder.")
    states_revision: str | None = atc.fixed(None, about="A commit of that encoder; else the one that is downloaded.")
    states_layer: int | None = atc.fixed(None, ge=1, about="Its layer; else at two thirds of the depth.")
    states_size: int = atc.fixed(192, ge=1, about="Principal components kept of the states.")
    elmo: ELMoLayers | None = atc.fixed(None, about="Add ELMo: its `last` layer, or a learned `mix` of all three.")
    elmo_size: int = atc.fixed(128, ge=2, le=1024, about="Units a direction, and dimensions of its word2vec input.")
    elmo_epochs: int = atc.fixed(3, ge=1, about="Passes of pretraining.")
    elmo_from: atc.TrainingFile | None = atc.fixed(None, about="An ELMo that another run saved, to use as it is.")
    unlabelled: atc.TrainingFile | None = atc.fixed(None, about="More lines to pretrain on; else data.unlabelled.")
    bayes: bool = atc.fixed(False, about="Add each word's shares of the classes, in the fold's other rows.")
    hidden: int = atc.fixed(64, ge=2, le=2048, about="Units a direction.")
    layers: int = atc.fixed(1, ge=1, le=12, about="Recurrent layers.")
    max_tokens: int = atc.fixed(1024, ge=2, about="Tokens read of a longer text.")
    precision: Precision = atc.fixed("fp32", about="`auto` trains in bf16 where the hardware has it.")

    @field_validator("character_vectors")
    @classmethod
    def _has_characters(cls, source: str, info: ValidationInfo) -> str:
        if source != RANDOM and info.data.get("characters") == 0:
            raise ValueError("it is read only if characters is at least 1")
        return source

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if self.elmo_from and not self.elmo:
            raise ValueError("elmo_from is read only if elmo is `last` or `mix`")
        if not (self.embedding or self.characters or self.states or self.elmo or self.bayes):
            raise ValueError("with embedding 0, a word needs characters, states, elmo or bayes")
        return self

    def reads_unlabelled(self) -> bool:
        return SKIPGRAM in (self.vectors, self.character_vectors) or bool(self.elmo and not self.elmo_from)

    @property
    def sequences(self) -> TokenSequences:
        return TokenSequences(unit=self.unit, min_count=self.min_count)

    @property
    def alphabet(self) -> Alphabet | None:
        return Alphabet(sequences=self.sequences, length=self.characters) if self.characters else None

    def _starting(self, source: str, size: int, letters: Alphabet | None) -> StartingVectors | None:
        if source == RANDOM or (source == SKIPGRAM and not size):
            return None
        given: dict[str, Any] = {
            "epochs": self.vector_epochs,
            "unlabelled": self.unlabelled if source == SKIPGRAM else None,
        }
        return StartingVectors(source=source, sequences=self.sequences, letters=letters, size=size, **given)

    @property
    def word_vectors(self) -> StartingVectors | None:
        return self._starting(self.vectors, self.embedding, None)

    @property
    def letter_vectors(self) -> StartingVectors | None:
        letters = Alphabet(sequences=self.sequences, length=1)
        return self._starting(self.character_vectors, self.character_embedding, letters) if self.characters else None

    @property
    def elmo_layers(self) -> ELMo | None:
        if not self.elmo:
            return None
        given: dict[str, Any] = {"size": self.elmo_size, "epochs": self.elmo_epochs, "unlabelled": self.unlabelled}
        given = {"saved": self.elmo_from} if self.elmo_from else given | {"vector_epochs": self.vector_epochs}
        return ELMo(model=LanguageModel(unit=self.unit, **given), every_layer=self.elmo == "mix")

    @property
    def encoder_params(self) -> EncoderParams:
        return EncoderParams(encoder=self.states, revision=self.states_revision)

    @property
    def word_states(self) -> WordStates | None:
        if not self.states:
            return None
        source = self.encoder_params.source
        trunk = Trunk(encoder=source, depth=min(source.depth, self.states_layer or source.taps[0]))
        return WordStates(trunk=trunk, unit=self.unit, size=self.states_size)
