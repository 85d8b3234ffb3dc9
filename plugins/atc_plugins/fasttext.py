import tempfile
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.text.tokens import Tokens, parts_of


def _tagged(tag: str, tokens: Sequence[str]) -> str:
    return f"{tag}:" + f" {tag}:".join(tokens) if tokens else ""


def _loaded(learner: bytes) -> Any:
    import fasttext

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.bin").write_bytes(learner)
        return fasttext.load_model(str(Path(folder, "model.bin")))


class FastText(atc.PerHeadModel):
    """fastText on words and word pairs, with each side of the context under its own tag."""

    name = "fasttext"
    window = atc.Window(0, 1)
    timed = True

    class Params(atc.Params):
        learning_rate: float = atc.tuned(0.2, 0.05, 1, log=True, gt=0, about="Initial learning rate.")
        epochs: int = atc.tuned(6, 2, 40, log=True, ge=1, about="Passes over the training rows.")
        ngrams: int = atc.tuned(2, 1, 2, ge=1, le=5, about="Longest word n-gram.")
        size: int = atc.fixed(24, ge=2, le=1000, about="Dimensions of a word vector.")

    params: Params

    def _lines(self, texts: atc.Texts) -> list[str]:
        """Every token carries a tag, so no text can pass for fastText's `__label__` or `</s>`."""
        corpus = texts.corpus
        parts = [texts.feature(Tokens(part=part)) for part in parts_of(corpus)]

        def words(row: int, part: int = 0) -> list[str]:
            ids, starts, vocabulary = (parts[part][name] for name in ("ids", "starts", "vocabulary"))
            return [vocabulary[number] for number in ids[starts[row] : starts[row + 1]].tolist()]

        speakers = ["_".join(who.casefold().split()) for who in corpus.speaker or ()]
        neighbours = {offset: texts.neighbours(offset).tolist() for offset in texts.window.offsets}
        lines = []
        for position, row in enumerate(texts.rows.tolist()):
            own = [words(row, part) for part in range(len(parts))]
            tokens = [_tagged(str(part), some) for part, some in enumerate(own)]
            if texts.language == "zh":
                tokens.append(_tagged("c", "".join(own[0])))
            tokens += [f"s:{speakers[row]}"] if speakers else []
            for offset, rows in neighbours.items():
                if (other := rows[position]) >= 0:
                    tokens.append(_tagged("b" if offset < 0 else "a", words(other)))
                    tokens += [f"s{offset}:{speakers[other] == speakers[row]}"] if speakers else []
            lines.append(" ".join(filter(None, tokens)))
        return lines

    def fit_head(self, texts: atc.Texts, labels: atc.Rows, dev: atc.Dev | None) -> bytes:
        import fasttext

        lines = self._lines(texts)
        order = np.random.default_rng(self.seed).permutation(len(lines))
        with tempfile.TemporaryDirectory() as folder:
            rows, saved = Path(folder, "rows.txt"), Path(folder, "model.bin")
            rows.write_text("".join(f"__label__{labels[i]} {lines[i]}\n" for i in order), "utf-8", "replace")
            fasttext.train_supervised(
                str(rows),
                lr=self.params.learning_rate,
                epoch=self.params.epochs,
                wordNgrams=self.params.ngrams,
                dim=self.params.size,
                bucket=min(200_000, 1000 + 8 * len(lines)),
                seed=self.seed,
                thread=1,
                verbose=0,
            ).save_model(str(saved))
            return saved.read_bytes()

    @cached_property
    def _load(self) -> Callable[[bytes], Any]:
        return cache(_loaded)

    def predict_head(self, learner: bytes, texts: atc.Texts) -> NDArray[np.floating]:
        model = self._load(learner)
        proba = np.zeros((len(texts), len(model.labels)))
        for row, (names, values) in enumerate(zip(*model.predict(self._lines(texts), k=-1), strict=True)):
            proba[row, [int(name.removeprefix("__label__")) for name in names]] = values
        proba += 1e-9
        proba /= proba.sum(1, keepdims=True)
        return proba

    @classmethod
    def cost(cls, params: Any, texts: atc.Texts, heads: atc.Heads, device: str) -> float:
        return len(heads) * (0.2 + 3e-6 * sum(map(len, texts.text)))


@atc.hookimpl
def atc_models() -> list[type[atc.Model]]:
    return [FastText]
