"""Show explanations, in a terminal and as data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rich.text import Text

from atc.data.heads import Heads
from atc.deploy.explanation import FAINT, Explanation
from atc.errors import AtcError, suggest
from atc.report.sheet import printable


def colour(weight: float) -> tuple[int, ...] | None:
    """Blue speaks for the class and orange against it."""
    full = (74, 152, 222) if weight > 0 else (240, 150, 60)
    return tuple(round(250 + (dark - 250) * abs(weight)) for dark in full) if abs(weight) > FAINT else None


def legend(explanation: Explanation) -> str:
    if (explanation.weights < 0).any():
        return "Blue speaks for the prediction, and orange against it."
    return "Darker words count more."


def method_note(explanation: Explanation) -> str:
    if not explanation.pieces:
        return "The text has no words to weigh."
    step = explanation.words_a_piece
    return f"By {explanation.method}." + f" The text is long, so its words were hidden {step} at a time." * (step > 1)


def shown_heads(heads: Heads, explanation: Explanation, name: str | None = None) -> list[int]:
    """The named head; else all. Of joined labels, those that were predicted, or else the likeliest."""
    names, prediction = [head.name for head in heads], explanation.prediction
    if name is not None:
        if name not in names:
            raise AtcError(f'The run has no head "{name}".\n{suggest(name, names, "Heads")}')
        return [names.index(name)]
    present, shown = heads.chosen(prediction.proba, np.ones_like(prediction.predicted))[0], []
    for own in heads.columns.values():
        shown += [n for n in own if prediction.predicted[0, n]] or [own[present[own].argmax()]]
    return shown


def records(heads: Heads, explanation: Explanation, shown: list[int]) -> list[dict[str, Any]]:
    prediction = explanation.prediction
    confidence = heads.chosen(prediction.proba, prediction.predicted)[0]
    return [
        {
            "head": heads[n].name,
            "predicted": heads[n].classes[prediction.predicted[0, n]],
            "confidence": float(confidence[n]),
            "method": explanation.method,
            "words": [{"text": word, "weight": weight} for word, weight in explanation.words(n)],
            "against": [{"text": word, "weight": weight} for word, weight in explanation.words(n, against=True)],
        }
        for n in shown
    ]


def title(heads: Heads, explanation: Explanation, head: int) -> str:
    [record] = records(heads, explanation, [head])
    predicted = record["predicted"] or f"not {heads[head].classes[1]}"
    proba, chance = explanation.prediction.proba[0, heads.blocks[head]], f"{record['confidence']:.0%}"
    if proba.max() > record["confidence"]:
        chance += f"; chosen by its {'threshold' if len(proba) == 2 else 'class bias'}"
    return f"{heads[head].column or record['head']}: {predicted} ({chance})"


def in_terminal(
    heads: Heads,
    explanation: Explanation,
    shown: list[int],
    keywords: Mapping[str, Mapping[str, Sequence[str]]],
    *,
    coloured: bool,
) -> Text:
    """Without colours, the lists of words say it all. `keywords` are by model, then by head."""
    text = Text()
    for head in shown:
        text.append(printable(title(heads, explanation, head)) + "\n", "bold")
        if coloured:
            text.append("  ")
            for part, weight in explanation.shaded(head):
                shade = colour(weight)
                text.append(printable(part), "black on rgb({},{},{})".format(*shade) if shade else None)
            text.append("\n")
        lists = {
            "for": [word for word, _ in explanation.words(head)],
            "against": [word for word, _ in explanation.words(head, against=True)],
            **{f"{model}'s keywords": own.get(heads[head].name) for model, own in keywords.items()},
        }
        for name, words in lists.items():
            text.append(printable(f"  {name}: {' | '.join(words)}") + "\n" if words else "")
        text.append("\n")
    return text.append(method_note(explanation) + f" {legend(explanation)}" * (coloured and bool(explanation.pieces)))
