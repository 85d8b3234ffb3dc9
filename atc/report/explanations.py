"""Show explanations, in a terminal and as data."""

from typing import Any

from rich.text import Text

from atc.data.heads import Heads
from atc.deploy.explanation import Explanation
from atc.errors import AtcError, suggest
from atc.report.sheet import printable

_FAINT = 0.1


def colour(weight: float) -> tuple[int, ...] | None:
    """Blue speaks for the class and orange against it."""
    full = (74, 152, 222) if weight > 0 else (240, 150, 60)
    return tuple(round(250 + (dark - 250) * abs(weight)) for dark in full) if abs(weight) > _FAINT else None


def shown_heads(heads: Heads, explanation: Explanation, name: str | None = None) -> list[int]:
    """The named head; else all, but for joined labels that were not predicted."""
    names = [head.name for head in heads]
    if name is not None:
        if name not in names:
            raise AtcError(f'The run has no head "{name}".\n{suggest(name, names, "Heads")}')
        return [names.index(name)]
    return [n for n, head in enumerate(heads) if not head.column or explanation.prediction.predicted[0, n]]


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
        }
        for n in shown
    ]


def title(record: dict[str, Any]) -> str:
    return f"{record['head']}: {record['predicted'] or 'no'} ({record['confidence']:.0%})"


def in_terminal(heads: Heads, explanation: Explanation, shown: list[int], *, coloured: bool) -> Text:
    text = Text()
    for head, record in zip(shown, records(heads, explanation, shown), strict=True):
        text.append(printable(title(record)), "bold")
        text.append(printable("  " + " | ".join(word["text"] for word in record["words"])) + "\n")
        for part, weight in explanation.shaded(head) if coloured else ():
            shade = colour(weight)
            text.append(printable(part), "black on rgb({},{},{})".format(*shade) if shade else None)
        text.append("\n\n" * coloured)
    legend = " Blue speaks for the class, and orange against it." * coloured
    return text.append(f"By {explanation.method}.{legend}")
