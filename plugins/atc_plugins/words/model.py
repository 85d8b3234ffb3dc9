"""Models that read each turn's words once a batch, and give a turn its neighbours' vectors as context."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.heads.bayes import indicators
from atc_plugins.neural.context import ContextModel
from atc_plugins.text.context import block_count, window_blocks
from atc_plugins.text.tokens import Places
from atc_plugins.words.bayes import bayes_features, presence
from atc_plugins.words.params import WordParams

if TYPE_CHECKING:
    from torch import nn

    from atc_plugins.neural.loop import Session
    from atc_plugins.words.network import Reader, WordVectors

Band = dict[str, Any]
"""Turns of like length, as arrays of `[turns, steps]`."""

# Consecutive turns in one batch share their context.
_RUN = 16
_MIN_STEPS_AN_EPOCH = 30


class WordModel(ContextModel):
    """Define `reader`."""

    Params: ClassVar[type[atc.Params]] = WordParams
    params: WordParams
    window = atc.Window(1, 1)
    timed = shuffles = True

    def __init__(self, params: WordParams, heads: atc.Heads, seed: int = 0, device: str = "auto") -> None:
        super().__init__(params, heads, seed, device)
        self.mixed_precision = params.precision == "auto"

    def reader(self, texts: atc.Texts, words: "WordVectors") -> "Reader":
        raise NotImplementedError

    @classmethod
    def prepare(cls, params: WordParams, language: str) -> Mapping[str, Any]:
        # `unit` splits only Chinese characters, so elsewhere a second value would pretrain the same ELMo again.
        unit = {"unit": "words"} if params.elmo and language not in ("zh", "ja") else {}
        if not params.states:
            return unit
        settled = params.encoder_params.settled(language)
        return unit | {"states": settled["encoder"], "states_revision": settled["revision"]}

    @classmethod
    def fetch(cls, params: WordParams) -> bool:
        return bool(params.states) and params.encoder_params.source.fetch()

    @classmethod
    def features(cls, params: WordParams) -> Sequence[atc.Feature]:
        states, elmo = params.word_states, params.elmo_layers
        pretrained = (states and states.trunk, states, elmo and elmo.model, elmo)
        return [*filter(None, (params.word_vectors, params.letter_vectors, *pretrained))]

    def fit(self, texts: atc.Texts, labels: atc.Labels, dev: atc.Dev | None) -> None:
        if (self.params.shuffle_sentences or self.params.shuffle_words) and not texts.corpus.segmenter.punctuation:
            raise atc.AtcError("shuffling goes by sentences, and `cleaning.punctuation: false` drops their ends")
        if self.params.bayes:
            self._own = np.zeros((len(texts.corpus), self.heads.width), np.float32)
            self._own[texts.rows] = indicators(self.heads, labels)
            self.counts = presence(texts.feature(self.params.sequences), texts.rows).T @ self._own[texts.rows]
            self.prior = self.heads.prior(labels)
        super().fit(texts, labels, dev)

    def network(self, texts: atc.Texts) -> "nn.Module":
        from atc_plugins.words.network import WordNetwork, WordVectors

        words = WordVectors(self.params, texts, self.heads.width)
        reader = self.reader(texts, words)
        head = self.head(texts, reader.size * block_count(texts.window), self.params.dropout)
        return WordNetwork(words, self.params.dropout, reader, head)

    def batches(self, texts: atc.Texts, shuffle: np.random.Generator | None) -> list[atc.Rows]:
        size = self.params.batch_size
        size = min(size, max(4, len(texts) // _MIN_STEPS_AN_EPOCH)) if shuffle else size
        order = np.argsort(texts.rows)
        if not texts.window.offsets:
            # Texts of like length waste little on padding.
            lengths = np.diff(texts.feature(self.params.sequences)["starts"])[texts.rows]
            order = np.argsort(lengths * (shuffle.uniform(0.9, 1.1, len(texts)) if shuffle else 1), kind="stable")
        elif shuffle:
            run = min(_RUN, size // 2 + 1)
            runs = (np.arange(len(texts)) + shuffle.integers(run)) // run
            order = order[np.argsort(shuffle.permutation(runs[-1] + 1)[runs], kind="stable")]
        batches = np.array_split(order, -(-len(texts) // size))
        return [batches[number] for number in shuffle.permutation(len(batches))] if shuffle else batches

    def _tokens(self, texts: atc.Texts, rows: atc.Rows) -> tuple[atc.Rows, NDArray[np.bool_]]:
        """`[rows, steps]` places among the sequences' tokens, and which of them are real."""
        sequences = texts.feature(self.params.sequences)
        starts = sequences["starts"][rows]
        stops = sequences["starts"][rows + 1]
        lengths = np.minimum(stops - starts, self.params.max_tokens)
        if targets := texts.corpus.target:
            for n in np.flatnonzero(lengths < stops - starts):
                starts[n] += self._skipped(texts, slice(starts[n], stops[n]), targets[rows[n]])
        steps = np.arange(lengths.max())
        real = steps < lengths[:, None]
        tokens = (starts[:, None] + steps) * real
        if self.is_shuffling:
            movable = real & (texts.feature(Places(unit=self.params.unit))["start"][tokens] >= 0)
            ends = sequences["ends"][sequences["words"][tokens[movable]]]
            tokens[movable] = tokens[movable][self.shuffled(np.nonzero(movable)[0], ends)]
        return tokens, real

    def _skipped(self, texts: atc.Texts, tokens: slice, target: tuple[int, int]) -> int:
        """How many of a long row's tokens to pass over, so that its target is in the middle of those that are read."""
        places, most = texts.feature(Places(unit=self.params.unit)), self.params.max_tokens
        starts, ends = places["start"][tokens], places["end"][tokens]
        # Marks and the second text lie at -1, and one mark comes before the words.
        first, stop = (1 + int(((starts >= 0) & before).sum()) for before in (ends <= target[0], starts < target[1]))
        return max(0, min(first, (first + stop - most) // 2, len(starts) - most))

    def band(self, texts: atc.Texts, rows: atc.Rows, tokens: atc.Rows, real: NDArray[np.bool_]) -> Band:
        params, sequences = self.params, texts.feature(self.params.sequences)
        band: Band = {"ids": (sequences["ids"][tokens] * real).astype(np.int64)}
        if params.alphabet:
            distinct, band["spelling"] = np.unique(sequences["words"][tokens], return_inverse=True)
            band["spellings"] = texts.feature(params.alphabet)["spellings"][distinct]
        if params.word_states:
            band["states"] = texts.feature(params.word_states)["vectors"][tokens]
        if params.elmo_layers:
            band["elmo"] = texts.feature(params.elmo_layers)["layers"][tokens]
        if params.bayes:
            own = self._own[rows, None] * real[..., None] if self.is_training else None
            band["bayes"] = bayes_features(self.heads, self.counts[band["ids"]], self.prior, own)
        return band

    def inputs(self, texts: atc.Texts) -> Sequence[Any]:
        seen, blocks = window_blocks(texts)
        starts = texts.feature(self.params.sequences)["starts"]
        lengths = np.minimum(starts[seen + 1] - starts[seen], self.params.max_tokens)
        # Turns of like length are read together, so that one long turn does not pad all the others.
        numbers = np.maximum(np.log(lengths.max() / lengths) // np.log(2.5), 0).clip(max=2)
        order = np.argsort(numbers, kind="stable")
        bands = [
            self.band(texts, rows, *self._tokens(texts, rows))
            for rows in (seen[numbers == n] for n in np.unique(numbers))
        ]
        return bands, np.stack([block.toarray()[:, order] for block in blocks]), self.extras(texts)

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        tokens = sum(map(len, texts.text)) / (1 if texts.language == "zh" else 4)
        return float(0.5 + 1.5e-5 * params.epochs * tokens * (params.hidden / 64) ** 1.5)


class AttendingModel(WordModel):
    """A word model whose reader tells where it looked."""

    explains_by = "attention"

    def word_weights(self, session: "Session", text: atc.Texts, band: Band, classes: atc.Rows) -> NDArray[np.float32]:
        """`[steps, 1 or heads]` for the one text in a band: the reader's attention."""
        return session.call(session.network.attention, [band])[0].numpy()

    def explain(self, texts: atc.Texts, classes: atc.Labels) -> Sequence[atc.Weights]:
        places, explained = texts.feature(Places(unit=self.params.unit)), []
        with self.sessions(texts) as [(session, _), *_]:
            for position, chosen in enumerate(classes):
                one = texts[[position]]
                tokens, real = self._tokens(one, one.rows)
                shares = self.word_weights(session, one, self.band(one, one.rows, tokens, real), chosen)
                edges = zip(places["start"][tokens[0]], places["end"][tokens[0]], strict=True)
                explained.append(self.over_characters(len(one.text[0]), edges, shares))
        return explained
