"""Tie an encoder's tokens to the characters of the text, and give each word the mean of its tokens' states."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import atc
from atc_plugins.encoders.features import Trunk
from atc_plugins.encoders.packing import Packs
from atc_plugins.encoders.source import Encoder
from atc_plugins.encoders.tokenizer import load_tokenizer
from atc_plugins.text.tokens import Places, Unit

_CHUNK_WORDS = 8192
_SAMPLE_WORDS = 20_000


class Pieces(atc.Feature):
    """`pieces[tokens]`: the row, first character, end and place in the packs of each token of a row's own text."""

    encoder: Encoder

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        corpus, found = texts.corpus, [np.zeros((0, 4), np.int64)]
        offsets = load_tokenizer(self.encoder.checkpoint).offsets(corpus.turns)
        for row, first, place, count in Packs.of(texts, self.encoder).runs.tolist():
            own = np.array(offsets[row][first : first + count], np.int64).reshape(-1, 2)
            own -= len(corpus.turns[row]) - len(corpus.text[row])
            found.append(np.column_stack([np.full(len(own), row), own, place + np.arange(len(own))])[own[:, 1] > 0])
        pieces = np.concatenate(found).clip(0)
        return {"pieces": pieces[np.lexsort((pieces[:, 1], pieces[:, 0]))]}


class WordStates(atc.Feature):
    """`vectors[tokens of TokenSequences, size]`: frozen states, turned to their principal axes, at unit mean square."""

    trunk: Trunk
    unit: Unit
    size: int

    def _means(self, texts: atc.Texts) -> Any:
        """A sparse `[words, places]` matrix that averages the tokens that overlap each word."""
        places, pieces = (
            texts.feature(Places(unit=self.unit)),
            texts.feature(Pieces(encoder=self.trunk.encoder))["pieces"],
        )
        # One number orders characters across rows.
        span = 1 + max(map(len, texts.corpus.text))
        starts, ends = (places["row"] * span + places[edge] for edge in ("start", "end"))
        first = np.searchsorted(np.maximum.accumulate(pieces[:, 0] * span + pieces[:, 2]), starts, "right")
        counts = (np.searchsorted(pieces[:, 0] * span + pieces[:, 1], ends) - first).clip(0) * (places["start"] >= 0)
        bounds = np.concatenate([[0], counts.cumsum()])
        columns = pieces[np.repeat(first - bounds[:-1], counts) + np.arange(bounds[-1]), 3]
        shape = (len(counts), len(texts.feature(self.trunk)["states"]))
        return sparse.csr_array(
            (np.repeat(1 / counts.clip(1), counts).astype(np.float32), columns, bounds), shape=shape
        )

    def _states(self, texts: atc.Texts, means: Any) -> NDArray[np.float32]:
        used, columns = np.unique(means.indices, return_inverse=True)
        # The cache holds the bits of bf16, which are the upper half of a float's.
        states = (texts.feature(self.trunk)["states"][used].astype(np.int32) << 16).view(np.float32)
        return np.asarray(sparse.csr_array((means.data, columns, means.indptr), (means.shape[0], len(used))) @ states)

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        means = self._means(texts)
        read = np.flatnonzero(np.diff(means.indptr))
        states = self._states(texts, means[read[:: 1 + len(read) // _SAMPLE_WORDS]])
        mean, spread = states.mean(0), states.std(0) + 1e-3
        standard = (states - mean) / spread
        variances, axes = (
            part[..., ::-1][..., : self.size] for part in np.linalg.eigh(standard.T @ standard / len(states))
        )
        return {"mean": mean, "axes": axes / spread[:, None] / np.sqrt(variances.mean() + 1e-9)}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        means, state = self._means(texts), texts.fitted(self)
        vectors = work.allocate((means.shape[0], state["axes"].shape[1]), np.float16)
        for start in range(0, len(vectors), _CHUNK_WORDS):
            part = means[start : start + _CHUNK_WORDS]
            centred = self._states(texts, part) - state["mean"] * (np.diff(part.indptr) > 0)[:, None]
            vectors[start : start + _CHUNK_WORDS] = centred @ state["axes"]
        return {"vectors": vectors}

    def cost(self, texts: atc.Texts, device: str) -> float:
        return 1 + 1.5e-5 * sum(map(len, texts.text))
