"""A frozen encoder's vectors, made ready for a head."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.encoders.features import Pooled, pretraining_of
from atc_plugins.encoders.source import Encoder, EncoderParams
from atc_plugins.heads.timing import product_seconds

Layer = Literal["low", "middle", "top", "all"]
LAYERS: tuple[Layer, ...] = ("low", "middle", "top", "all")
_CHUNK_ROWS = 4096


class FrozenParams(EncoderParams):
    layer: Layer = atc.tuned(
        "all", choices=LAYERS, about="States at two thirds of the depth, at five sixths, at the top, or their mean."
    )
    apart: bool = atc.fixed(False, about="Encode the two texts of a pair alone and compare them.")

    @property
    def features(self) -> Sequence[atc.Feature]:
        return [
            *pretraining_of(self.source),
            Pooled(encoder=self.source, apart=self.apart),
            Components(encoder=self.source, layer=self.layer, apart=self.apart),
        ]

    def vectors(self, texts: atc.Texts) -> NDArray[np.float32]:
        return np.asarray(texts.feature(self.features[-1])["vectors"])


class Components(atc.Feature):
    """`vectors[rows]`: standardised, at unit mean length, and turned to their principal axes, largest first.

    A head with an L2 penalty finds the same solution in any rotation, and in this one finds it in a few steps.
    """

    encoder: Encoder
    layer: Layer
    apart: bool = False
    max_rows: int = 20_000

    def _raw(self, texts: atc.Texts, rows: slice) -> NDArray[np.float32]:
        pooled = texts.feature(Pooled(encoder=self.encoder, apart=self.apart))["vectors"][:, rows]
        return np.asarray(
            pooled.mean(0, np.float32) if self.layer == "all" else pooled[LAYERS.index(self.layer)], np.float32
        )

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        raw = self._raw(texts, slice(None, None, 1 + len(texts) // self.max_rows))
        mean, scale = raw.mean(0), 1 / ((raw.std(0) + 1e-3) * np.float32(raw.shape[1] ** 0.5))
        standard = (raw - mean) * scale
        axes = np.linalg.eigh(standard.T @ standard)[1][:, ::-1]
        return {"mean": mean, "scale": scale, "axes": axes.astype(np.float16)}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        state = texts.fitted(self)
        axes = state["scale"][:, None] * state["axes"].astype(np.float32)
        vectors = work.allocate((len(texts), axes.shape[1]), np.float32)
        for start in range(0, len(texts), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            vectors[rows] = (self._raw(texts, rows) - state["mean"]) @ axes
        return {"vectors": vectors}

    def reuses(self) -> Sequence[atc.Feature]:
        return [Pooled(encoder=self.encoder, apart=self.apart)]

    def cost(self, texts: atc.Texts, device: str) -> float:
        size = 2 * self.encoder.checkpoint.size
        return product_seconds(size**2 * (3 * len(texts) + 20 * size)) + 3e-8 * size * len(texts)
