"""The words behind a prediction: by the model's own account, or else by hiding them in turn."""

from dataclasses import dataclass, replace
from unicodedata import east_asian_width

import numpy as np

from atc.data.heads import Labels
from atc.data.texts import Corpus
from atc.deploy.predictor import Prediction, Predictor
from atc.plugin.model import Weights

# Each piece costs a prediction, so a longer text is hidden several words at a time.
MOST_PIECES = 40
FAINT = 0.1
"""The strength below which a piece is not shown."""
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
    words_a_piece: int = 1

    def _strengths(self, head: int) -> Weights:
        """From -1 to 1. Attention that mostly rests beside the words, as on "not mentioned", leaves them all faint."""
        weights = self.weights[head]
        strongest = min(1, weights.sum()) if self.method == "attention" else 1
        return np.asarray(strongest * weights / (np.abs(weights).max(initial=0) or 1))

    def words(self, head: int, *, against: bool = False) -> list[tuple[str, float]]:
        """The few that speak most for it, or against it, each once."""
        weights, words = self.weights[head], dict[str, float]()
        strengths = self._strengths(head) * (-1 if against else 1)
        for n in np.argsort(-strengths, kind="stable")[: (strengths > FAINT).sum()]:
            words.setdefault(self.text[slice(*self.pieces[n])], float(weights[n]))
        return list(words.items())[:_LISTED]

    def shaded(self, head: int) -> list[tuple[str, float]]:
        """The whole text in parts, each with a weight from -1 to 1."""
        parts, end = [], 0
        for (start, stop), weight in zip(self.pieces, self._strengths(head).tolist(), strict=True):
            parts += [(self.text[end:start], 0.0), (self.text[start:stop], weight)]
            end = stop
        return [part for part in (*parts, (self.text[end:], 0.0)) if part[0]]


def explain(predictor: Predictor, corpus: Corpus, *, occlude: bool = False) -> Explanation:
    """`corpus` has one row."""
    return (None if occlude else own_account(predictor, corpus)) or _by_occlusion(predictor, corpus)


def _parts(corpus: Corpus) -> list[str]:
    return [*corpus.text, *(corpus.second if corpus.second and not corpus.target else ())]


def own_account(predictor: Predictor, corpus: Corpus) -> Explanation | None:
    """None where the model gives none, and for a pair, since a model accounts for its first text only."""
    [text], [places] = corpus.text, corpus.segmenter.whole.places(corpus.text)
    if not places or predictor.model == "stack" or len(_parts(corpus)) > 1:
        return None
    with predictor.computing():
        prediction, [member], [texts] = predictor.predict(corpus), predictor.members, predictor.texts(corpus)
        with member.blamed():
            folds = [own[0] for model in member.models if (own := model.explain(texts, prediction.predicted))]
    if not folds or texts.text != [text]:
        return None
    weights = np.add.reduceat(np.mean(folds, 0), [0, *(start for start, _ in places[1:])], 1)
    return Explanation(text, prediction, member.kind.explains_by, places, weights)


def _by_occlusion(predictor: Predictor, corpus: Corpus) -> Explanation:
    """A pair is shown as one text. A target term is never hidden, since the prediction is about it."""
    prediction, parts = predictor.predict(corpus), _parts(corpus)
    runs = list(enumerate(corpus.segmenter.whole.places(parts)))
    if corpus.target:
        [(first, last)], [(_, words)] = corpus.target, runs
        runs = [(0, [word for word in words if word[1] <= first]), (0, [word for word in words if word[0] >= last])]
    step = -(-sum(len(words) for _, words in runs) // MOST_PIECES) or 1
    cuts = [(part, words[n][0], words[n : n + step][-1][1]) for part, words in runs for n in range(0, len(words), step)]
    shift = len(parts[0] + _BETWEEN)
    pieces = [(part * shift + start, part * shift + stop) for part, start, stop in cuts]
    losses = _losses(predictor, _copies(corpus, cuts), prediction.predicted)
    return Explanation(_BETWEEN.join(parts), prediction, "occlusion", pieces, losses, step)


def _copies(corpus: Corpus, cuts: list[tuple[int, int, int]]) -> Corpus:
    """The row as it is, and then without each cut: its text (1 is the second), its start and its stop."""
    copies = corpus.select([0] * (1 + len(cuts)))
    for row, (part, start, stop) in enumerate(cuts, 1):
        cells = copies.second if part and copies.second else copies.text
        cells[row] = text = _without(whole := cells[row], start, stop)
        if part:
            continue
        # What follows the cut moves up, and a word inside it keeps its node in the tree.
        lost = len(whole) - len(text)
        if copies.target and (target := copies.target[row])[0] >= stop:
            copies.target[row] = (target[0] - lost, target[1] - lost)
        if copies.parse:
            copies.parse[row] = [(max(min(at, start), at - lost), head) for at, head in copies.parse[row]]
    return replace(copies, dialogue=corpus.dialogue and list(range(len(copies))))


def _without(text: str, start: int, stop: int) -> str:
    """Spaced like any cleaned text: an encoder has tokens for runs of spaces, and no training row holds them."""
    left, right = text[:start], text[stop:]
    edges = left[-1:] + right[:1]
    merges = edges.isalnum() and "W" not in map(east_asian_width, edges)
    return " ".join((left + " " * merges + right).split())


def _losses(predictor: Predictor, copies: Corpus, classes: Labels) -> Weights:
    """What the log-odds of each predicted class lose from the first row to each of the others."""
    proba, losses = predictor.predict(copies).proba, []
    for block, chosen in zip(predictor.heads.blocks, classes[0], strict=True):
        # The others are summed, since 1 - p rounds to zero where a model is very sure.
        sides = np.stack([proba[:, block][:, chosen], np.delete(proba[:, block], chosen, 1).sum(1)])
        own, others = np.log(np.maximum(sides, sides[sides > 0].min(initial=_FLOOR)))
        losses.append((own[0] - others[0]) - (own[1:] - others[1:]))
    return np.array(losses)
