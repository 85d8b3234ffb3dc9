"""What a column's cells look like."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from atc.data.classes import canonical, is_list, split_labels

_SAMPLE_ROWS = 1500
# A column with more values is a label only if its name or the user says so.
_MOST_CLASSES = 2000
_SAMPLE_CHARACTERS = 1000
_SENTENCE_WORDS = 3.5
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff]")


def _spaced(text: str) -> str:
    return " ".join(re.sub(r"[_\-./]", " ", text).split())


def _are_qualified(cells: list[str]) -> bool:
    """Whether what follows a comma only ever qualifies what comes first, as in "Yes, probably" and "No, probably"."""
    rows = [parts for cell in cells if (parts := [*map(canonical, split_labels(cell, ","))])]
    firsts, later = {parts[0] for parts in rows}, {part for parts in rows for part in parts[1:]}
    alone = {parts[0] for parts in rows if len(parts) == 1}
    optional = any(len(parts) > 1 and parts[0] in alone for parts in rows)
    return firsts.isdisjoint(later) and (len(later) > 1 or not optional)


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    cells: list[str]

    @cached_property
    def sample(self) -> list[str]:
        """The same rows of every column, spread over the table by a prime step, which no cycle of labels fits."""
        size = len(self.cells)
        rows = range(size) if size <= _SAMPLE_ROWS else (n * 1_000_003 % size for n in range(_SAMPLE_ROWS))
        return [canonical(self.cells[row][:_SAMPLE_CHARACTERS]) for row in rows]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(cell for cell in map(str.strip, self.cells) if cell)

    @cached_property
    def _filled(self) -> list[str]:
        return ([cell for cell in self.sample if cell] or list(self.counts))[:300]

    @cached_property
    def words(self) -> float:
        """In a filled cell, on average."""
        text = " ".join(self._filled)
        return (len(text.split()) + len(_UNSPACED.findall(text)) / 2) / max(1, len(self._filled))

    @cached_property
    def is_language(self) -> bool:
        """Not numbers, dates, addresses, codes or lists."""
        coded = sum(
            len(re.findall(r"[^\W\d_]", cell)) < len(re.findall(r"\d", cell))
            or bool(re.fullmatch(r"[!-~]+", cell) and re.search(r"[\d@/]", cell))
            or bool(re.match(r"""\[\s*(\]$|\{)|\{\s*["']""", cell))
            for cell in self._filled
        )
        return coded < len(self._filled) / 2

    @property
    def is_prose(self) -> bool:
        """Sentences that are mostly different."""
        return self.is_language and self.words >= _SENTENCE_WORDS and not self.repeats

    @property
    def is_unique(self) -> bool:
        return len(self.counts) == len(self.cells)

    @property
    def is_serial(self) -> bool:
        """One phrase around a different number in each row, such as "Support ticket no. 17"."""
        return self.is_unique and len({re.sub(r"\d+", "", cell) for cell in self._filled}) == 1

    @property
    def is_full(self) -> bool:
        return self.counts.total() == len(self.cells)

    @property
    def repeats(self) -> bool:
        return len(self.counts) <= self.counts.total() / 2

    @property
    def is_in_runs(self) -> bool:
        """Its values repeat, in consecutive rows only."""
        return self.repeats and sum(1 for _ in groupby(self.cells)) == len(self.counts)

    @cached_property
    def classes(self) -> frozenset[str]:
        """The values or joined labels, if they are few enough to be classes."""
        if self.separator:
            return frozenset(canonical(part) for cell in self.counts for part in split_labels(cell, self.separator))
        return (
            frozenset(map(canonical, self.counts))
            if self.repeats and len(self.counts) <= _MOST_CLASSES
            else frozenset()
        )

    @cached_property
    def separator(self) -> str | None:
        """What joins several labels in a cell. The parts of a class such as "Food, drinks" occur nowhere else."""
        cells = [cell[:500] for cell, _ in self.counts.most_common(_SAMPLE_ROWS)]
        if cells and all(map(is_list, self.counts)):
            return ";"
        if all(re.fullmatch(r"-?\d+(,[05]0?)?", cell) for cell in cells):
            return None
        for separator in " " if all(re.fullmatch(r"[\d ]+", cell) for cell in cells) else ";|,、":
            if separator == "," and _are_qualified(cells):
                continue
            sets = {frozenset(map(canonical, split_labels(cell, separator))) for cell in cells}
            uses = Counter(part for parts in sets for part in parts)
            joined = {part for parts in sets if len(parts) > 1 for part in parts}
            if joined and sum(uses[part] > 1 for part in joined) >= 0.6 * len(joined):
                return separator
        return None

    def decides(self, other: "Profile") -> bool:
        """Whether each of its values comes with one value of the other."""
        pairs = {(canonical(a), canonical(b)) for a, b in set(zip(self.cells, other.cells, strict=True))}
        pairs = {pair for pair in pairs if all(pair)}
        return len(pairs) == len(dict(pairs))

    def mirrors(self, other: "Profile") -> bool:
        """Whether the two say the same, as a class's name and its number do."""
        same_gaps = all(bool(a.strip()) == bool(b.strip()) for a, b in zip(self.cells, other.cells, strict=True))
        return same_gaps and self.decides(other) and other.decides(self)

    def _beside(self, label: "Profile") -> list[tuple[str, str]]:
        return [(cell, name) for cell, name in zip(self.sample, label.sample, strict=True) if name]

    def states(self, label: "Profile", share: float = 0.9) -> bool:
        """Whether it is the label in other words, or spells it out in over that share of its filled cells."""
        rows = [(cell, name) for cell, name in self._beside(label) if cell]
        if 1 < len(set(rows)) == len(dict(rows)) == len({name for _, name in rows}) <= len(rows) / 2:
            return True
        # Nobody writes "card_arrival" unless copying the label.
        if sum("_" in name and name in cell for cell, name in rows) > 0.1 * len(rows):
            share = 0.1
        spaced = {name: _spaced(name) for name in {name for _, name in rows}}
        rows = [(self._spaced_cells[cell], spaced[name]) for cell, name in rows]
        sizes = Counter(name for _, name in rows if len(name.encode()) > 2)
        spelled = Counter(name for cell, name in rows if name in sizes and name in cell)
        if len(sizes) < 2 or spelled.total() <= share * len(rows):
            return False
        names = [name for name, _ in sizes.most_common(20)]
        # "not spam" holds "spam", which says nothing against it.
        others = Counter(other for cell, name in rows for other in names if other in cell and other not in name)
        everyday = sum(spelled[name] for name in names if others[name] > 0.3 * (len(rows) - sizes[name]))
        return others.total() < 0.1 * len(rows) * len(names) and spelled.total() - everyday > share * len(rows)

    @cached_property
    def _spaced_cells(self) -> dict[str, str]:
        return {cell: _spaced(cell) for cell in self.sample}

    @cached_property
    def _marks(self) -> dict[str, set[str]]:
        return {cell: {cell, *re.findall(r"\w+", cell), *_UNSPACED.findall(cell)} for cell in self.sample}

    def gives_away(self, label: "Profile", *, one_word: bool = False) -> bool:
        """Whether a few words (or one) for each class settle the label, or being filled at all settles one class."""
        rows = self._beside(label)
        sizes = Counter(name for _, name in rows)
        if len(sizes) < 2:
            return False
        filled = Counter(name for cell, name in rows if cell)
        for name, count in filled.most_common(1):
            if count >= max(5, 0.98 * filled.total(), 0.5 * sizes[name]) and len(rows) - sizes[name] >= 5:
                return True
        totals = Counter(mark for cell, _ in rows for mark in self._marks[cell])
        counts = Counter((mark, name) for cell, name in rows for mark in self._marks[cell])
        least = 0.95 if one_word else 0.15
        telling = {
            mark for (mark, name), count in counts.items() if count >= max(3, least * sizes[name], 0.98 * totals[mark])
        }
        marked = Counter(name for cell, name in rows if not telling.isdisjoint(self._marks[cell]))
        # Where all classes but one have marks, the lack of any marks the last.
        unmarked = sorted(size for name, size in sizes.items() if marked[name] < 0.95 * size)
        return len(unmarked) < len(sizes) and sum(unmarked[:-1]) <= 0.05 * (len(rows) - sum(unmarked[-1:]))
