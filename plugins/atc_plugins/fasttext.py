import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.text.tokens import Tokens, parts_of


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
        words = [Tokens(part=part).lists(texts) for part in parts_of(corpus)]
        speakers = ["_".join(who.casefold().split()) for who in corpus.speaker or ()]
        neighbours = {offset: texts.neighbours(offset).tolist() for offset in texts.window.offsets}
        lines = []
        for position, row in enumerate(texts.rows.tolist()):
            tokens = [f"{part}:{word}" for part, rows in enumerate(words) for word in rows[row]]
            if texts.language == "zh":
                tokens += [f"c:{character}" for word in words[0][row] for character in word]
            tokens += [f"s:{speakers[row]}"] if speakers else []
            for offset, rows in neighbours.items():
                if (other := rows[position]) >= 0:
                    tokens += [f"{'b' if offset < 0 else 'a'}:{word}" for word in words[0][other]]
                    tokens += [f"s{offset}:{speakers[other] == speakers[row]}"] if speakers else []
            lines.append(" ".join(tokens))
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

    def predict_head(self, learner: bytes, texts: atc.Texts) -> NDArray[np.floating]:
        import fasttext

        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.bin").write_bytes(learner)
            model = fasttext.load_model(str(Path(folder, "model.bin")))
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
