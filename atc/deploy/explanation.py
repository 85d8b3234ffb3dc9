"""The words behind a prediction: by the model's own account, or else by hiding them in turn."""

from dataclasses import dataclass, replace

import numpy as np

from atc.data.heads import Labels
from atc.data.texts import Corpus
from atc.deploy.predictor import Prediction, Predictor
from atc.plugin.model import Weights

# Each piece costs a prediction, so a longer text is hidden several words at a time.
MOST_PIECES = 40
FAINT = 0.1
"""The share of the strongest weight below which a piece is not shown."""
_LISTED = 5
_FLOOR = 1e-6
_BETWEEN = " | "
Span = tuple[int, int]


@dataclass(frozen=True)
class Explanation:
    """`weights[heads, pieces]` say how much each piece of the text speaks for the head's predicted class."""

    text: str
    prediction: Prediction
    method: str
    pieces: list[Span]
    weights: Weights

    def words(self, head: int, *, against: bool = False) -> list[tuple[str, float]]:
        """The few that speak most for it, or against it, each once."""
        weights, words = self.weights[head], dict[str, float]()
        strengths = (-weights if against else weights) / (np.abs(weights).max(initial=0) or 1)
        for n in np.argsort(-strengths, kind="stable")[: (strengths > FAINT).sum()]:
            words.setdefault(self.text[slice(*self.pieces[n])], float(weights[n]))
        return list(words.items())[:_LISTED]

    def shaded(self, head: int) -> list[tuple[str, float]]:
        """The whole text in parts, each with a weight from -1 to 1."""
        weights = self.weights[head] / (np.abs(self.weights[head]).max(initial=0) or 1)
        parts, end = [], 0
        for (start, stop), weight in zip(self.pieces, weights.tolist(), strict=True):
            parts += [(self.text[end:start], 0.0), (self.text[start:stop], weight)]
            end = stop
        return [part for part in (*parts, (self.text[end:], 0.0)) if part[0]]


def explain(predictor: Predictor, corpus: Corpus, *, occlude: bool = False) -> Explanation:
    """`corpus` has one row. A pair is shown as one text, by occlusion: a model accounts for its first text only."""
    prediction, paired = predictor.predict(corpus), corpus.second and not corpus.target
    parts = [*corpus.text, *((corpus.second or ()) if paired else ())]
    text, places = _BETWEEN.join(parts), corpus.segmenter.whole.places(parts)
    if places[0] and predictor.model != "stack" and not (occlude or paired):
        [member], [texts] = predictor.members, predictor.texts(corpus)
        with member.blamed():
            folds = [own[0] for model in member.models if (own := model.explain(texts, prediction.predicted))]
        if folds and texts.text == [text]:
            weights = np.add.reduceat(np.mean(folds, 0), [0, *(start for start, _ in places[0][1:])], 1)
            return Explanation(text, prediction, member.kind.explains_by, places[0], weights)
    step, pieces = -(-sum(map(len, places)) // MOST_PIECES) or 1, []
    for words, shift in zip(places, (0, len(parts[0] + _BETWEEN)), strict=False):
        pieces += [(shift + words[n][0], shift + words[n : n + step][-1][1]) for n in range(0, len(words), step)]
    # Spaces in a piece's place keep the target and the parse where they are.
    hidden = [text, *(text[:start] + " " * (stop - start) + text[stop:] for start, stop in pieces)]
    copies, end = corpus.select([0] * len(hidden)), len(parts[0])
    copies = replace(
        copies,
        text=[one[:end] for one in hidden],
        second=[one[end + len(_BETWEEN) :] for one in hidden] if paired else copies.second,
        dialogue=corpus.dialogue and list(range(len(hidden))),
    )
    return Explanation(text, prediction, "occlusion", pieces, _losses(predictor, copies, prediction.predicted))


def _losses(predictor: Predictor, copies: Corpus, classes: Labels) -> Weights:
    """What the log-odds of each predicted class lose from the first row to each of the others."""
    proba, losses = predictor.predict(copies).proba, []
    for block, chosen in zip(predictor.heads.blocks, classes[0], strict=True):
        # The others are summed, since 1 - p rounds to zero where a model is very sure.
        sides = np.stack([proba[:, block][:, chosen], np.delete(proba[:, block], chosen, 1).sum(1)])
        own, others = np.log(np.maximum(sides, sides[sides > 0].min(initial=_FLOOR)))
        losses.append((own[0] - others[0]) - (own[1:] - others[1:]))
    return np.array(losses)
