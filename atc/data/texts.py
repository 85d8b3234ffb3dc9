"""What a model reads: rows of text with their speakers and neighbouring turns, and never a label."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from atc.data.words import Segmenter
from atc.recipe.schema import Form

if TYPE_CHECKING:
    from atc.plugin.features import Feature

Rows = NDArray[np.int64]
CONTEXT_CHARACTERS = 300


class Window(NamedTuple):
    """How many turns before and after a row a model may read."""

    before: int = 0
    after: int = 0

    @property
    def offsets(self) -> list[int]:
        return [offset for offset in range(-self.before, self.after + 1) if offset]


@dataclass(frozen=True, eq=False)
class Corpus:
    """All the rows of a table, labelled or not. A dialogue's turns are consecutive and in order."""

    text: list[str]
    second: list[str] | None = None
    speaker: list[str] | None = None
    dialogue: list[int] | None = None
    language: str = "other"
    speaker_prefix: bool = True
    max_after: int | None = None
    segmenter: Segmenter = Segmenter()  # noqa: RUF009
    target: list[tuple[int, int]] | None = None
    """The characters of each text that the label is about. `second` then repeats them."""
    parse: list[list[tuple[int, int]]] | None = None
    """For each word of each text, its first character and the word that it depends on; -1 for a root."""
    simplify: bool = False

    def __len__(self) -> int:
        return len(self.text)

    def tidy(self, text: str) -> str:
        """Clean a string as the rows were."""
        from atc.data.cleaning import tidied

        return tidied(text, simplify=self.simplify)

    def to_json(self) -> str:
        return json.dumps({field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def from_json(cls, content: bytes) -> "Corpus":
        given = json.loads(content)
        settings: list[Any] = [tuple(one) if isinstance(one, list) else one for one in given.pop("segmenter", ())]
        return cls(**given, segmenter=Segmenter(*settings))

    def select(self, rows: Sequence[int]) -> "Corpus":
        """A corpus of some rows; of dialogues, take whole ones."""
        columns: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        columns = {name: [cells[row] for row in rows] for name, cells in columns.items() if isinstance(cells, list)}
        return replace(self, **columns)

    def extended(self, *more: "Corpus") -> "Corpus":
        """These rows and then those of `more`, with their dialogues kept apart. A column that one lacks is dropped."""
        names = [field.name for field in fields(self) if isinstance(getattr(self, field.name), list)]
        columns = {name: [getattr(corpus, name) for corpus in (self, *more)] for name in names}
        if None not in (dialogues := columns.get("dialogue", [None])):
            starts = accumulate((max(numbers, default=-1) + 1 for numbers in dialogues), initial=0)
            columns["dialogue"] = [[start + n for n in ns] for start, ns in zip(starts, dialogues, strict=False)]
        joined: dict[str, Any] = {name: None if None in parts else [*chain(*parts)] for name, parts in columns.items()}
        return replace(self, **joined)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    @cached_property
    def turns(self) -> list[str]:
        """Each row's text, after `speaker:` if the recipe asks for the prefix."""
        if not (self.speaker and self.speaker_prefix):
            return self.text
        return [f"{who}:{text}" if who else text for who, text in zip(self.speaker, self.text, strict=True)]

    @cached_property
    def bounds(self) -> tuple[Rows, Rows]:
        """For each row, the first row of its dialogue and the row after its last."""
        numbers = np.arange(len(self)) if self.dialogue is None else np.array(self.dialogue)
        return np.searchsorted(numbers, numbers, "left"), np.searchsorted(numbers, numbers, "right")


class FeatureSource(Protocol):
    threads: int
    """The cores that the current job may use."""

    def values(self, feature: "Feature", corpus: Corpus) -> Mapping[str, Any]: ...

    def state(self, feature: "Feature") -> Mapping[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Texts:
    """Some rows of a corpus, seen through a window."""

    corpus: Corpus
    rows: Rows
    window: Window
    source: FeatureSource

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: slice | Sequence[int] | NDArray[Any]) -> "Texts":
        return replace(self, rows=self.rows[positions])

    @property
    def text(self) -> list[str]:
        return [self.corpus.text[row] for row in self.rows]

    @property
    def language(self) -> str:
        return self.corpus.language

    def neighbours(self, offset: int) -> Rows:
        """The corpus row `offset` turns from each row; -1 beyond the dialogue or the window."""
        first, stop = self.corpus.bounds
        rows = self.rows + offset
        inside = (rows >= first[self.rows]) & (rows < stop[self.rows])
        return np.where(inside & (-self.window.before <= offset <= self.window.after), rows, -1)

    def context(self, row: int) -> tuple[list[str], list[str]]:
        """The turns before and after a corpus row, cut to the window."""
        first, stop = self.corpus.bounds
        turns = self.corpus.turns
        start, end = max(first[row], row - self.window.before), min(stop[row], row + self.window.after + 1)
        return turns[start:row], turns[row + 1 : end]

    def pairs(self) -> list[tuple[str, str]]:
        """Each row in the pair form: its turn, and its second text or its context."""
        corpus = self.corpus
        pairs = []
        for row in self.rows.tolist():
            second = corpus.second[row] if corpus.second else ""
            context = _context_string(corpus.turns[row], *self.context(row))
            pairs.append((corpus.turns[row], "|".join(filter(None, (second, context)))))
        return pairs

    def strings(self, form: Form = "joined") -> list[str]:
        """One string a row: the turn `alone`, `joined` to its neighbours with `_`, or as a `pair`."""
        if form == "pair":
            return [" [SEP] ".join(filter(None, pair)) for pair in self.pairs()]
        corpus = self.corpus
        strings = []
        for row in self.rows.tolist():
            before, after = ([], []) if form == "alone" else self.context(row)
            joined = "_".join((*before, corpus.turns[row], *after))
            strings.append(f"{joined} [SEP] {corpus.second[row]}" if corpus.second else joined)
        return strings

    def feature(self, feature: "Feature") -> Mapping[str, Any]:
        """A shared feature's values for the whole corpus; index them with `rows` or `neighbours`."""
        return self.source.values(feature, self.corpus)

    def fitted(self, feature: "Feature") -> Mapping[str, Any]:
        """What a shared feature learned from the training text."""
        return self.source.state(feature)

    def rendered(self, form: Form) -> Corpus:
        """These rows as a corpus without dialogues, their context written into the text."""
        plain = replace(self.corpus.select(self.rows.tolist()), speaker=None, dialogue=None, max_after=None)
        if form == "pair":
            pairs = self.pairs()
            paired = plain.second is not None or self.window != Window()
            return replace(plain, text=[one for one, _ in pairs], second=[two for _, two in pairs] if paired else None)
        return replace(plain, text=replace(self, corpus=replace(self.corpus, second=None)).strings(form))


def _context_string(turn: str, before: list[str], after: list[str]) -> str:
    """The window's turns joined with a bar. The farthest are dropped until the rest fit the limit."""
    if not before and not after:
        return ""
    while len(joined := "|".join((*before, turn, *after))) > CONTEXT_CHARACTERS and len(before + after) > 1:
        before, after = (before[1:], after) if len(before) > len(after) else (before, after[:-1])
    return joined[-CONTEXT_CHARACTERS:] if before else joined[:CONTEXT_CHARACTERS]
