"""The words behind a prediction: by the model's own account, or else by hiding them in turn."""

from dataclasses import dataclass, replace

import numpy as np

from atc.data.heads import Labels
from atc.data.texts import Corpus
from atc.deploy.predictor import Prediction, Predictor
from atc.ensemble.blend import floored_log
from atc.plugin.model import Weights

# Each piece costs a prediction, so a longer text is hidden several words at a time.
MOST_PIECES = 40
Span = tuple[int, int]


@dataclass(frozen=True)
class Explanation:
    """`weights[heads, pieces]` say how much each piece of the text speaks for the head's predicted class."""

    text: str
    prediction: Prediction
    method: str
    pieces: list[Span]
    weights: Weights

    def words(self, head: int, count: int = 5) -> list[tuple[str, float]]:
        """Those that speak most for it."""
        weights = self.weights[head]
        best = [n for n in np.argsort(-weights, kind="stable")[:count] if weights[n] > 0.1 * np.abs(weights).max()]
        return [(self.text[slice(*self.pieces[n])], float(weights[n])) for n in best]

    def shaded(self, head: int) -> list[tuple[str, float]]:
        """The whole text in parts, each with a weight from -1 to 1."""
        weights = self.weights[head] / (np.abs(self.weights[head]).max(initial=0) or 1)
        parts, end = [], 0
        for (start, stop), weight in zip(self.pieces, weights.tolist(), strict=True):
            parts += [(self.text[end:start], 0.0), (self.text[start:stop], weight)]
            end = stop
        return [part for part in (*parts, (self.text[end:], 0.0)) if part[0]]


def explain(predictor: Predictor, corpus: Corpus, *, occlude: bool = False) -> Explanation:
    """`corpus` has one row."""
    [text], prediction = corpus.text, predictor.predict(corpus)
    [words] = corpus.segmenter.whole.places([text])
    if words and predictor.model != "stack" and not occlude:
        [member], [texts] = predictor.members, predictor.texts(corpus)
        with member.blamed():
            folds = [own[0] for model in member.models if (own := model.explain(texts, prediction.predicted))]
        if folds and texts.text == [text]:
            weights = np.add.reduceat(np.mean(folds, 0), [0, *(start for start, _ in words[1:])], 1)
            return Explanation(text, prediction, member.kind.explains_by, words, weights)
    step = -(-len(words) // MOST_PIECES) or 1
    pieces = [(words[n][0], words[min(n + step, len(words)) - 1][1]) for n in range(0, len(words), step)]
    return Explanation(
        text, prediction, "occlusion", pieces, _occluded(predictor, corpus, pieces, prediction.predicted)
    )


def _occluded(predictor: Predictor, corpus: Corpus, pieces: list[Span], classes: Labels) -> Weights:
    """What the log-odds of each predicted class lose without each piece."""
    [text] = corpus.text
    # Spaces in its place keep the target and the parse where they are.
    texts = [text, *(text[:start] + " " * (stop - start) + text[stop:] for start, stop in pieces)]
    dialogue = corpus.dialogue and list(range(len(texts)))
    proba = predictor.predict(replace(corpus.select([0] * len(texts)), text=texts, dialogue=dialogue)).proba
    chosen = predictor.heads.chosen(proba, classes.repeat(len(texts), 0))
    odds = floored_log(chosen) - floored_log(1 - chosen)
    return np.asarray((odds[0] - odds[1:]).T)
