"""Which encoder a model uses: the parameters that name it, and the identity of what is cached for it."""

import math
import random
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

import atc
from atc_plugins.encoders.architectures import architecture_of
from atc_plugins.encoders.hub import Checkpoint, fetch_weights, find_checkpoint
from atc_plugins.encoders.presets import PRESETS, repository
from atc_plugins.encoders.tokenizer import load_tokenizer
from atc_plugins.encoders.trimming import LowerLayers

Precision = Literal["auto", "fp32"]
_checkpoint = cache(find_checkpoint)
_SAMPLE_ROWS = 400
# What padding, pooling and the embeddings add to the layers' own time.
_OVERHEAD = 1.15


@lru_cache(maxsize=8)
def _sampled_lengths(checkpoint: Checkpoint, corpus: atc.Corpus) -> list[list[int]]:
    """In tokens, of some rows' texts and second texts."""
    rows = random.Random(0).sample(range(len(corpus)), min(len(corpus), _SAMPLE_ROWS))
    parts = filter(None, (corpus.turns, corpus.second))
    return [[*map(len, load_tokenizer(checkpoint).encode([part[row] for row in rows]))] for part in parts]


class Encoder(BaseModel):
    """`revision` pins the weights and tokenizer of a hub model; a folder's name holds its content's digest."""

    model_config = ConfigDict(frozen=True)

    encoder: atc.File
    revision: str | None
    max_tokens: int
    precision: Precision = "auto"
    pretrain_epochs: int = 0
    pretrain_text: atc.TrainingFile | None = None
    unlabelled: atc.TrainingFile | None = None
    keep_layers: int | None = None
    truncate: int | None = None

    @property
    def checkpoint(self) -> Checkpoint:
        return _checkpoint(self.encoder, self.revision)

    @property
    def original(self) -> "Encoder":
        plain = {"pretrain_epochs": 0, "pretrain_text": None, "unlabelled": None, "keep_layers": None}
        return self.model_copy(update=plain)

    @property
    def further_text(self) -> list[str]:
        """The files that pretraining reads besides the training text."""
        return [*filter(None, (self.pretrain_text, self.unlabelled))]

    @property
    def depth(self) -> int:
        return min(self.checkpoint.depth, self.keep_layers or self.checkpoint.depth)

    def fetch(self) -> bool:
        return fetch_weights(self.encoder, self.checkpoint)

    def lower_layers(self, count: int) -> Sequence[atc.Asset]:
        return [LowerLayers(name=self.encoder, revision=self.revision, count=count)]

    @property
    def taps(self) -> tuple[int, int, int]:
        """The layers that probes read: at two thirds of the depth, at five sixths, and the top."""
        depth = self.depth
        return max(1, depth * 2 // 3), max(1, round(depth * 5 / 6)), depth

    def uses_bf16(self, device: str) -> bool:
        from atc_plugins.neural.device import find_device, has_bf16

        return self.precision == "auto" and has_bf16(find_device(device))

    def layer_seconds(self, texts: atc.Texts, device: str, *, training: bool = False) -> float:
        """What one layer's pass over the texts takes on one core, by a timed sample."""
        from atc_plugins.encoders.timing import seconds_a_token

        checkpoint, corpus = self.checkpoint, texts.corpus
        parts = [[min(n, self.truncate or n) + 1.5 for n in part] for part in _sampled_lengths(checkpoint, corpus)]
        lengths = [sum(row) for row in zip(*parts, strict=True)]
        # The length of the sequence that a token is in, on average.
        steps = self.max_tokens if corpus.dialogue else sum(n * min(n, self.max_tokens) for n in lengths) / sum(lengths)
        shape = (checkpoint.size, checkpoint.attention_heads, 2 ** round(math.log2(steps)))
        each = seconds_a_token(*shape, device, bf16=self.uses_bf16(device), training=training)
        return _OVERHEAD * each * sum(lengths) / len(lengths) * len(texts) * (1.25 if corpus.dialogue else 1)

    def pass_seconds(self, texts: atc.Texts, device: str, layers: int) -> float:
        """The same for loading some layers and running them frozen."""
        foreign = architecture_of(self.checkpoint.config) is None
        loading = 1 + 6 * foreign + 4e-7 * layers * self.checkpoint.size**2
        return loading + layers * self.layer_seconds(texts, device) * (1.15 if foreign else 1)


class EncoderParams(atc.Params):
    encoder: atc.File | None = atc.fixed(
        None,
        about=f"A Hugging Face name, a folder or a preset; else by language.\nPresets: {', '.join(PRESETS)}.",
    )
    revision: str | None = atc.fixed(None, about="A commit of the hub model; else the one that is downloaded.")
    max_tokens: int = atc.fixed(256, ge=16, le=8192, about="Tokens a pack; longer texts are chunked and pooled.")
    truncate: int | None = atc.fixed(None, ge=8, about="Read only this many tokens of a text: its start and its end.")
    keep_layers: int | None = atc.fixed(None, ge=1, about="Use only the encoder's lowest layers.")
    precision: Precision = atc.fixed("auto", about="`auto` is bf16 where the hardware has it; `fp32` never is.")
    pretrain_epochs: int = atc.fixed(0, ge=0, about="Epochs of further masked-LM training on the training text.")
    pretrain_text: atc.TrainingFile | None = atc.fixed(None, about="More text for that: a UTF-8 file, one text a line.")
    unlabelled: atc.TrainingFile | None = atc.fixed(None, about="A second such file; else data.unlabelled.")

    @field_validator("pretrain_text")
    @classmethod
    def _is_used(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text and not info.data.get("pretrain_epochs"):
            raise ValueError("it is read only if pretrain_epochs is set")
        return text

    def reads_unlabelled(self) -> bool:
        return bool(self.pretrain_epochs)

    @property
    def source(self) -> Encoder:
        # A trial without pretraining shares the plain encoder's cache.
        unread = {} if self.reads_unlabelled() else {"unlabelled": None}
        return Encoder(**{name: getattr(self, name) for name in Encoder.model_fields} | unread)

    @property
    def highest_layer(self) -> int:
        """The last that the model reads."""
        return self.source.depth

    def settled(self, language: str) -> dict[str, Any]:
        """The encoder's full name and commit. All but its weights are downloaded if need be."""
        name = repository(self.encoder, language)
        checkpoint = _checkpoint(name, self.revision)
        if self.pretrain_text and not Path(self.pretrain_text).is_file():
            raise atc.AtcError(f"pretrain_text is {self.pretrain_text}, but there is no such file")
        return {"encoder": name, "revision": None if Path(name).is_absolute() else checkpoint.folder.name}


class EncoderModel(atc.Model):
    """A model whose `Params` extend `EncoderParams`."""

    runtime = "torch"
    # What rounding to bf16 allows.
    tolerance = 0.05

    @classmethod
    def prepare(cls, params: EncoderParams, language: str) -> Mapping[str, Any]:
        return params.settled(language)

    @classmethod
    def fetch(cls, params: EncoderParams) -> bool:
        return params.source.fetch()

    @classmethod
    def assets(cls, params: EncoderParams) -> Sequence[atc.Asset]:
        return params.source.lower_layers(params.highest_layer)
