"""Word vectors, a reader on top of them, and a head."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import atc
from atc_plugins.elmo.network import DEPTH, Mix
from atc_plugins.neural.layers import ContextHead, Dropout
from atc_plugins.neural.loop import Perturbation
from atc_plugins.neural.sru import BiSRULayer
from atc_plugins.words.params import WordParams
from atc_plugins.words.vectors import StartingVectors

# The size of a word vector's components, to which frozen states are brought.
_STATE_SCALE = 0.5


def table_of(texts: atc.Texts, vocabulary: atc.Feature, size: int, start: StartingVectors | None) -> nn.Embedding:
    if start:
        weights = torch.tensor(texts.fitted(start)["table"], dtype=torch.float32)
    else:
        weights = 0.1 * torch.randn(2 + len(texts.fitted(vocabulary)["vocabulary"]), size)
    table: nn.Embedding = nn.Embedding.from_pretrained(weights, freeze=False, padding_idx=0)
    return table


class Speller(nn.Module):
    """A word's vector from its characters: a BiSRU over them, max-pooled."""

    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.table, self.layer = table, BiSRULayer(table.embedding_dim, -(-table.embedding_dim // 2))
        self.size = self.layer.value.out_features

    def forward(self, spellings: Tensor) -> Tensor:
        mask = spellings.T[..., None] > 0
        pooled: Tensor = self.layer(self.table(spellings.T), mask).masked_fill(~mask, -1e4).amax(0)
        return pooled * mask[0]


class WordVectors:
    """The parts of a word's vector. The first `joint` of its `size` dimensions do not depend on its text."""

    def __init__(self, params: WordParams, texts: atc.Texts, classes: int) -> None:
        self.embedding = table_of(texts, params.sequences, params.embedding, params.word_vectors)
        self.embedding.requires_grad_(self.embedding.embedding_dim > 0)
        elmo = params.elmo_layers
        self.mix = Mix(1 + DEPTH) if elmo and elmo.every_layer else None
        self.speller = None
        if params.alphabet:
            self.speller = Speller(table_of(texts, params.alphabet, params.character_embedding, params.letter_vectors))
        self.joint = self.embedding.embedding_dim + (self.speller.size if self.speller else 0)
        states = texts.fitted(params.word_states)["axes"].shape[1] if params.word_states else 0
        self.size = self.joint + states + (texts.feature(elmo.model)["size"] if elmo else 0) + classes * params.bayes


class Reader(nn.Module):
    """Maps a band's vectors to `[turns, 1 or heads, size]`, and its `[turns, steps, 1 or heads]` attention, if any."""

    size: int
    penalty: Tensor | float = 0.0
    """What the last call adds to the loss, summed over its turns."""

    def forward(self, vectors: Tensor, mask: Tensor, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        raise NotImplementedError


class WordNetwork(nn.Module):
    def __init__(self, words: WordVectors, dropout: float, reader: Reader, head: ContextHead) -> None:
        super().__init__()
        self.embedding, self.speller, self.mix = words.embedding, words.speller, words.mix
        self.perturbation = Perturbation()
        self.dropout = Dropout(dropout)
        self.reader = reader
        self.head = head

    def _vectors(self, band: dict[str, Any]) -> Tensor:
        parts = [self.embedding(band["ids"])] if self.embedding.embedding_dim else []
        parts += [functional.embedding(band["spelling"], self.speller(band["spellings"]))] if self.speller else []
        parts += [_STATE_SCALE * band["states"].float()] if "states" in band else []
        if "elmo" in band:
            parts.append(_STATE_SCALE * (self.mix(band["elmo"]) if self.mix else band["elmo"][..., 0, :]))
        parts += [band["bayes"]] if "bayes" in band else []
        device = parts[0].device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        return torch.cat([part.to(dtype) for part in parts], 2)

    def _read(self, band: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        if keywords := band.get("keywords"):
            present = keywords["ids"][..., None] > 0
            band = band | {"aspects": (self._vectors(keywords) * present).sum(1) / present.sum(1).clamp(min=1)}
        vectors = self.dropout(self.perturbation(self._vectors(band)))
        read: tuple[Tensor, Tensor | None] = self.reader(vectors, band["ids"] > 0, band)
        return read

    def attention(self, band: dict[str, Any]) -> Tensor | None:
        return self._read(band)[1]

    def forward(self, bands: list[dict[str, Any]], blocks: Tensor, indicators: Tensor) -> Tensor:
        turns, self.penalty = [], torch.zeros((), device=blocks.device)
        for band in bands:
            turns.append(self._read(band)[0])
            self.penalty = self.penalty + self.reader.penalty
        logits: Tensor = self.head(torch.einsum("brt,thd->rhbd", blocks, torch.cat(turns)).flatten(2), indicators)
        return logits
