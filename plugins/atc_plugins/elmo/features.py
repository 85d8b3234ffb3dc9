"""ELMo as shared features: the pretrained model, and its vectors for every word of a corpus."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import atc
from atc_plugins.elmo.files import FILE_NAME, read_model, write_model
from atc_plugins.neural.feature import TorchFeature
from atc_plugins.text.tokens import TokenSequences, Unit
from atc_plugins.words.skipgram import PretrainingText, Skipgram

_BATCH_TOKENS = 4096
_MOST_PADDED = 8 * _BATCH_TOKENS
_MOST_WORDS = 200_000


class LanguageModel(TorchFeature):
    """Fits `weights` and a `vocabulary` on the training text and `unlabelled`, or takes them from the file `saved`."""

    parallel = True
    unit: Unit = "words"
    size: int = 128
    epochs: int = 3
    vector_epochs: int | None = None
    unlabelled: atc.TrainingFile | None = None
    saved: atc.TrainingFile | None = None

    @property
    def _vectors(self) -> Skipgram:
        text = PretrainingText(unit=self.unit, unlabelled=self.unlabelled)
        return Skipgram(text=text, size=self.size, epochs=self.vector_epochs)

    def fit(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        if self.saved:
            model = read_model(Path(self.saved))
            if texts.language == "zh" and model["unit"] != self.unit:
                raise atc.AtcError(f"the ELMo in elmo_from reads {model['unit']}, so set unit to that")
            # A file of atc 0.3 may name a region.
            language = model["language"].partition("-")[0]
            if texts.language != language and "other" not in (texts.language, language):
                raise atc.AtcError(f"the ELMo in elmo_from reads {language}, but this is {texts.language}")
            return model
        assert work.folder
        file = work.folder / FILE_NAME
        try:
            model = read_model(file)
        except atc.AtcError:
            work.folder.mkdir(parents=True, exist_ok=True)
            write_model(model := self._pretrained(texts, work), file)
        for checkpoint in work.folder.glob("*.checkpoint"):
            checkpoint.unlink()
        scores = "; held-out perplexity {:,.0f} forward and {:,.0f} backward".format(*model["perplexity"])
        measured = not math.isnan(model["perplexity"][0])
        print(f"ELMo: pretrained on {model['tokens']:,} tokens{scores * measured}. For elmo_from in other runs: {file}")
        return model

    def _pretrained(self, texts: atc.Texts, work: atc.Work) -> dict[str, Any]:
        from atc_plugins.elmo.pretraining import pretrain

        vectors, text = texts.fitted(self._vectors), texts.feature(self._vectors.text)
        vocabulary, table = vectors["vocabulary"][:_MOST_WORDS], vectors["table"][:_MOST_WORDS].astype(np.float32)
        if len(vocabulary) < 2:
            raise atc.Skip("hardly any word occurs twice, so there is nothing to pretrain ELMo on")
        # Skip-gram vectors share one large component, and are the longer the rarer the word.
        table -= table.mean(0)
        table /= np.sqrt((table**2).mean(1, keepdims=True)) + 1e-6
        marks = np.random.default_rng(0).standard_normal((2, self.size))
        rows = np.split(_ids(_numbers(vocabulary), text["vocabulary"])[text["ids"]], text["starts"][1:-1])
        weights, perplexity = pretrain(rows, np.vstack([marks, table]).astype(np.float16), self.epochs, work)
        about = {"unit": self.unit, "language": texts.language, "tokens": len(text["ids"]), "perplexity": perplexity}
        return {"vocabulary": vocabulary, "weights": weights, **about}

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        return {"size": 2 * texts.fitted(self)["weights"]["table"].shape[1]}

    def cost(self, texts: atc.Texts, device: str) -> float:
        if self.saved:
            return 1
        seconds_a_token = 3e-5 + 3e-5 * (self.size / 128) ** 2
        return self._vectors.cost(texts, device) + seconds_a_token * self.epochs * self._vectors.text.tokens(texts)


class ELMo(TorchFeature):
    """`layers[tokens, layers, size]` for the tokens of `TokenSequences`: the last layer, or all three to mix."""

    parallel = True
    model: LanguageModel = LanguageModel()
    every_layer: bool = False

    def reuses(self) -> Sequence[atc.Feature]:
        return [self.model]

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        import torch

        from atc_plugins.elmo.network import DEPTH, Embedder
        from atc_plugins.neural.device import find_device, one_thread, threads_for

        model, sequences = texts.fitted(self.model), texts.feature(TokenSequences(unit=self.model.unit))
        # Loading takes longer than reading a few texts.
        kept = {} if work.kept is None else work.kept
        if self.model not in kept:
            kept[self.model] = _numbers(model["vocabulary"]), Embedder(model["weights"]).to(find_device(work.device))
        numbers, embedder = kept[self.model]
        ids, starts = _ids(numbers, sequences["spelled"])[sequences["words"]], sequences["starts"]
        count = 1 + DEPTH if self.every_layer else 1
        layers = work.allocate((len(ids), count, texts.feature(self.model)["size"]), np.float16)

        def embed(spans: atc.Rows) -> None:
            tokens = [np.arange(*span) for span in spans]
            with one_thread(), torch.no_grad():
                states = embedder([ids[own] for own in tokens])
            layers[np.concatenate(tokens)] = states[:, -count:].half().cpu().numpy()

        with ThreadPoolExecutor(threads_for(embedder.table.device, work.threads)) as threads:
            list(threads.map(embed, _batches(starts)))
        return {"layers": layers, "starts": starts}

    def cost(self, texts: atc.Texts, device: str) -> float:
        return 1 + 3e-5 * (self.model.size / 128) ** 2 * PretrainingText().tokens(texts)


def _batches(starts: atc.Rows) -> Iterator[atc.Rows]:
    """`[texts, 2]`: where texts of like length start and stop. One that is longer than a batch is read in pieces."""
    long = np.flatnonzero(np.diff(starts) > _BATCH_TOKENS)
    cuts = np.unique(np.concatenate([starts, *(np.arange(starts[n], starts[n + 1], _BATCH_TOKENS) for n in long)]))
    spans, lengths = np.stack([cuts[:-1], cuts[1:]], 1), np.diff(cuts)
    order = np.argsort(lengths, kind="stable")
    for batch in np.split(order, np.flatnonzero(np.diff(lengths[order].cumsum() // _BATCH_TOKENS)) + 1):
        # One long text would pad hundreds of short ones to its length.
        yield from np.array_split(spans[batch], -(-len(batch) * lengths[batch[-1]] // _MOST_PADDED))


def _numbers(vocabulary: Sequence[str]) -> dict[str, int]:
    return {word: number for number, word in enumerate(vocabulary, 2)}


def _ids(numbers: Mapping[str, int], tokens: Sequence[str]) -> Any:
    """The marks of `TokenSequences`, which alone hold a space, stand for a boundary."""
    from atc_plugins.elmo.network import BOUNDARY, UNKNOWN

    return np.array([numbers.get(token, BOUNDARY if " " in token else UNKNOWN) for token in tokens], np.int32)
