"""What is computed once for an encoder: its lower layers' token states, and each row's pooled vectors."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

import atc
from atc_plugins.encoders.packing import Packs
from atc_plugins.encoders.source import Encoder

if TYPE_CHECKING:
    from atc_plugins.encoders.network import Slice


class _OnEncoder(atc.Feature):
    encoder: Encoder

    def choose_device(self, requested: str) -> str:
        from atc_plugins.neural.device import find_device

        return find_device(requested).type

    def variant(self, device: str) -> str:
        return "bf16" if self.encoder.uses_bf16(device) else "fp32"


class Pretraining(_OnEncoder):
    """The encoder's weights after further masked-LM training on the training text."""

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        from atc_plugins.encoders.masked_lm import pretrain

        return pretrain(self.encoder, texts.corpus, work.device)

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        return {"losses": texts.fitted(self)["losses"]}

    def cost(self, texts: atc.Texts, device: str) -> float:
        layers = self.encoder.checkpoint.depth * self.encoder.pretrain_epochs
        return 5 * layers * self.encoder.layer_seconds(texts, device)


def pretraining_of(encoder: Encoder) -> list[atc.Feature]:
    return [Pretraining(encoder=encoder)] if encoder.pretrain_epochs else []


def load_slice(texts: atc.Texts, encoder: Encoder, start: int, stop: int) -> "Slice":
    from atc_plugins.encoders.engine import build_slice

    trained = texts.fitted(Pretraining(encoder=encoder))["weights"] if encoder.pretrain_epochs else {}
    return build_slice(encoder.checkpoint, start, stop, trained)


class Trunk(_OnEncoder):
    """`states[tokens, size]` after the first `depth` layers, in bf16."""

    parallel = True
    depth: int = Field(ge=1)

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        from atc_plugins.encoders.engine import encode

        packs = Packs.of(texts, self.encoder)
        states = work.allocate((len(packs.ids), self.encoder.checkpoint.size), np.int16)
        encode(
            load_slice(texts, self.encoder, 0, self.depth),
            packs,
            work,
            bf16=self.encoder.uses_bf16(work.device),
            states=states,
        )
        return {"states": states}

    def cost(self, texts: atc.Texts, device: str) -> float:
        return 2 + self.depth * self.encoder.layer_seconds(texts, device)


class Pooled(_OnEncoder):
    """`vectors[taps, rows, 2 * size]`. It starts from the trunk if a fine-tuned model has cached one."""

    parallel = True

    def reuses(self) -> Sequence[atc.Feature]:
        return [Trunk(encoder=self.encoder, depth=self.encoder.taps[0])]

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        from atc_plugins.encoders.engine import encode

        encoder, [trunk] = self.encoder, self.reuses()
        lower = texts.feature(trunk)["states"] if work.has(trunk) else None
        network = load_slice(texts, encoder, 0 if lower is None else encoder.taps[0], encoder.taps[-1])
        network.cached_layer = encoder.taps[0]
        vectors = work.allocate((len(encoder.taps), len(texts), 2 * encoder.checkpoint.size), np.float16)
        encode(
            network,
            Packs.of(texts, encoder),
            work,
            bf16=encoder.uses_bf16(work.device),
            lower=lower,
            taps=encoder.taps,
            vectors=vectors,
        )
        return {"vectors": vectors}

    def cost(self, texts: atc.Texts, device: str) -> float:
        return 2 + self.encoder.checkpoint.depth * self.encoder.layer_seconds(texts, device)
