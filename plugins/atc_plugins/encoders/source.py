"""Which encoder a model uses: the parameters that name it, and the identity of what is cached for it."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

import atc
from atc_plugins.encoders.hub import Checkpoint, find_checkpoint
from atc_plugins.encoders.presets import PRESETS, repository

Precision = Literal["auto", "fp32"]
_checkpoint = cache(find_checkpoint)


class Encoder(BaseModel):
    """`revision` pins the weights and tokenizer of a hub model; a folder's name holds its content's digest."""

    model_config = ConfigDict(frozen=True)

    encoder: atc.File
    revision: str | None
    max_tokens: int
    precision: Precision = "auto"
    pretrain_epochs: int = 0
    pretrain_text: atc.File | None = None

    @property
    def checkpoint(self) -> Checkpoint:
        return _checkpoint(self.encoder, self.revision)

    @property
    def original(self) -> "Encoder":
        return self.model_copy(update={"pretrain_epochs": 0, "pretrain_text": None})

    @property
    def taps(self) -> tuple[int, int, int]:
        """The layers that probes read: at two thirds of the depth, at five sixths, and the top."""
        depth = self.checkpoint.depth
        return max(1, depth * 2 // 3), max(1, round(depth * 5 / 6)), depth

    def uses_bf16(self, device: str) -> bool:
        from atc_plugins.neural.device import find_device, has_bf16

        return self.precision == "auto" and has_bf16(find_device(device))

    def layer_seconds(self, texts: atc.Texts, device: str) -> float:
        """Roughly what one layer's forward pass over the texts takes on one core."""
        from atc_plugins.neural.device import operations_a_second

        corpus = texts.corpus
        characters = sum(
            len(corpus.turns[row]) + len(corpus.second[row] if corpus.second else "") for row in texts.rows
        )
        tokens = (characters / (1 if texts.language == "zh" else 3.5) + 2 * len(texts)) * (
            1.3 if corpus.dialogue else 1
        )
        return float(26 * self.checkpoint.size**2 * tokens / operations_a_second(device, bf16=self.uses_bf16(device)))


class EncoderParams(atc.Params):
    encoder: atc.File | None = atc.fixed(
        None,
        about=f"A Hugging Face name, a folder or a preset; else by language.\nPresets: {', '.join(PRESETS)}.",
    )
    revision: str | None = atc.fixed(None, about="A commit of the hub model; else the one that is downloaded.")
    max_tokens: int = atc.fixed(256, ge=16, le=8192, about="Tokens a pack; longer texts are chunked and pooled.")
    precision: Precision = atc.fixed("auto", about="`auto` is bf16 where the hardware has it; `fp32` never is.")
    pretrain_epochs: int = atc.fixed(0, ge=0, about="Epochs of further masked-LM training on the training text.")
    pretrain_text: atc.File | None = atc.fixed(None, about="More text for that: a UTF-8 file, one text a line.")

    @field_validator("pretrain_text")
    @classmethod
    def _is_used(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text and not info.data.get("pretrain_epochs"):
            raise ValueError("it is read only if pretrain_epochs is set")
        return text

    @property
    def source(self) -> Encoder:
        return Encoder(**{name: getattr(self, name) for name in Encoder.model_fields})


class EncoderModel(atc.Model):
    """A model whose `Params` extend `EncoderParams`."""

    runtime = "torch"
    # What rounding to bf16 allows.
    tolerance = 0.05

    @classmethod
    def prepare(cls, params: EncoderParams, language: str) -> Mapping[str, Any]:
        """Download the encoder if need be, and pin it by its full name and commit."""
        name = repository(params.encoder, language)
        checkpoint = _checkpoint(name, params.revision)
        if params.pretrain_text and not Path(params.pretrain_text).is_file():
            raise atc.AtcError(f"pretrain_text is {params.pretrain_text}, but there is no such file")
        return {"encoder": name, "revision": None if Path(name).is_absolute() else checkpoint.folder.name}
