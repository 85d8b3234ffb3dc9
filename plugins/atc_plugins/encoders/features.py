"""What is computed once for an encoder: its lower layers' token states, and each row's pooled vectors."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

import atc
from atc_plugins.encoders.packing import Packs, lay_out
from atc_plugins.encoders.source import Encoder
from atc_plugins.neural.feature import TorchFeature

if TYPE_CHECKING:
    from atc_plugins.encoders.network import Slice


class _OnEncoder(TorchFeature):
    encoder: Encoder

    def variant(self, device: str) -> str:
        return "bf16" if self.encoder.uses_bf16(device) else "fp32"


class Pretraining(_OnEncoder):
    """The encoder's weights after further masked-LM training on the training text and any further text."""

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        from atc_plugins.encoders.masked_lm import pretrain

        return pretrain(self.encoder, texts.corpus, work.device)

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        return {"losses": texts.fitted(self)["losses"]}

    def cost(self, texts: atc.Texts, device: str) -> float:
        layers = self.encoder.checkpoint.depth * self.encoder.pretrain_epochs
        own = 1 + sum(len(text.encode()) for text in (*texts.text, *(texts.corpus.second or ())))
        further = sum(Path(file).stat().st_size for file in self.encoder.further_text)
        return 1.3 * layers * self.encoder.layer_seconds(texts, device, training=True) * (1 + further / own)


def pretraining_of(encoder: Encoder) -> list[atc.Feature]:
    return [Pretraining(encoder=encoder)] if encoder.pretrain_epochs else []


def load_slice(texts: atc.Texts, encoder: Encoder, start: int, stop: int) -> "Slice":
    from atc_plugins.encoders.engine import build_slice

    trained = texts.fitted(Pretraining(encoder=encoder))["weights"] if encoder.pretrain_epochs else {}
    return build_slice(encoder.checkpoint, start, stop, trained)


def _frozen_slice(texts: atc.Texts, encoder: Encoder, start: int, stop: int, work: atc.Work) -> "Slice":
    """Loading takes longer than encoding hundreds of rows, so while predicting the slice is kept."""
    from atc_plugins.encoders.engine import frozen

    kept = {} if work.kept is None else work.kept
    if (key := (encoder, start, stop)) not in kept:
        kept[key] = frozen(load_slice(texts, encoder, start, stop), work.device, bf16=encoder.uses_bf16(work.device))
    network: Slice = kept[key]
    return network


class Trunk(_OnEncoder):
    """`states[tokens, size]` after the first `depth` layers, in bf16."""

    parallel = True
    depth: int = Field(ge=1)

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        from atc_plugins.encoders.engine import encode

        packs = Packs.of(texts, self.encoder)
        states = work.allocate((len(packs.ids), self.encoder.checkpoint.size), np.int16)
        encode(_frozen_slice(texts, self.encoder, 0, self.depth, work), packs, work, states=states)
        return {"states": states}

    def assets(self) -> Sequence[atc.Asset]:
        return self.encoder.lower_layers(self.depth)

    def cost(self, texts: atc.Texts, device: str) -> float:
        return self.encoder.pass_seconds(texts, device, self.depth)


class Pooled(_OnEncoder):
    """`vectors[taps, rows, 2 * size]`. It starts from the trunk if a fine-tuned model has cached one.

    With `apart`, the two texts of a pair are encoded alone, and a row gets their difference and their product.
    """

    parallel = True
    apart: bool = False

    def reuses(self) -> Sequence[atc.Feature]:
        return [] if self.apart else [Trunk(encoder=self.encoder, depth=self.encoder.taps[0])]

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        from atc_plugins.encoders.engine import encode

        encoder, corpus, size = self.encoder, texts.corpus, self.encoder.checkpoint.size
        lower = next((texts.feature(trunk)["states"] for trunk in self.reuses() if work.has(trunk)), None)
        network = _frozen_slice(texts, encoder, 0 if lower is None else encoder.taps[0], encoder.taps[-1], work)
        network.cached_layer = encoder.taps[0]
        vectors = work.allocate((len(encoder.taps), len(texts), 2 * size), np.float16)
        if self.apart and corpus.second:
            both = np.empty((len(vectors), 2 * len(texts), 2 * size), np.float16)
            packs = Packs(**lay_out(atc.Corpus([*corpus.turns, *corpus.second]), encoder))
            encode(network, packs, work, taps=encoder.taps, vectors=both)
            for tap, means in enumerate(both[..., :size]):
                first, second = np.split(means.astype(np.float32), 2)
                vectors[tap] = np.hstack([np.abs(first - second), first * second])
        else:
            encode(network, Packs.of(texts, encoder), work, lower=lower, taps=encoder.taps, vectors=vectors)
        return {"vectors": vectors}

    def assets(self) -> Sequence[atc.Asset]:
        return self.encoder.lower_layers(self.encoder.depth)

    def cost(self, texts: atc.Texts, device: str) -> float:
        return self.encoder.pass_seconds(texts, device, self.encoder.depth)
