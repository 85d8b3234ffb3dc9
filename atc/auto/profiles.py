"""What a column's cells look like."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

from atc.data.classes import MAX_CLASSES, canonical, is_list, split_labels

_SAMPLE_ROWS = 3000
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff]")
_SEPARATORS = ";|,"


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    cells: list[str]

    @cached_property
    def sample(self) -> list[str]:
        """The same rows of every column, spread over the table."""
        return [cell.strip()[:2000] for cell in self.cells[:: 1 + len(self.cells) // _SAMPLE_ROWS]]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(cell for cell in map(str.strip, self.cells) if cell)

    @cached_property
    def _filled(self) -> list[str]:
        return [cell for cell in self.sample if cell] or list(self.counts)[:100]

    @cached_property
    def words(self) -> float:
        """In a filled cell, on average."""
        text = " ".join(self._filled)
        return (len(text.split()) + len(_UNSPACED.findall(text)) / 2) / max(1, len(self._filled))

    @cached_property
    def is_language(self) -> bool:
        """Not numbers, dates, addresses or codes."""
        coded = sum(
            len(re.findall(r"[^\W\d_]", cell)) < len(re.findall(r"\d", cell))
            or bool(re.fullmatch(r"[!-~]*[\d@/][!-~]*", cell))
            for cell in self._filled
        )
        return coded < len(self._filled) / 2

    @property
    def is_unique(self) -> bool:
        return len(self.counts) == len(self.cells)

    @property
    def repeats(self) -> bool:
        return len(self.counts) <= self.counts.total() / 2

    @cached_property
    def classes(self) -> frozenset[str]:
        """The values or joined labels, if they are few enough to be classes."""
        if self.separator:
            return frozenset(canonical(part) for cell in self.counts for part in split_labels(cell, self.separator))
        return (
            frozenset(map(canonical, self.counts)) if self.repeats and len(self.counts) <= MAX_CLASSES else frozenset()
        )

    @cached_property
    def separator(self) -> str | None:
        """What joins several labels in a cell. The parts of a class such as "Food, drinks" occur nowhere else."""
        cells = [cell for cell, _ in self.counts.most_common(_SAMPLE_ROWS)]
        if cells and all(map(is_list, cells)):
            return _SEPARATORS[0]
        for separator in () if all(re.fullmatch(r"-?\d+(,[05]0?)?", cell) for cell in cells) else _SEPARATORS:
            sets = {frozenset(map(canonical, split_labels(cell[:500], separator))) for cell in cells}
            uses = Counter(part for parts in sets for part in parts)
            joined = {part for parts in sets if len(parts) > 1 for part in parts}
            if joined and sum(uses[part] > 1 for part in joined) >= 0.6 * len(joined):
                return separator
        return None

    def decides(self, other: "Profile") -> bool:
        """Whether each of its values comes with one value of the other."""
        pairs = {(canonical(a), canonical(b)) for a, b in set(zip(self.sample, other.sample, strict=True)) if a and b}
        return len(pairs) == len(dict(pairs))

    def gives_away(self, label: "Profile") -> bool:
        """Whether the label can be read off it: by whole cells, or by one word for each class."""
        rows = [(cell, canonical(name)) for cell, name in zip(self.sample, label.sample, strict=True) if name]
        sizes = Counter(name for _, name in rows)
        if len(sizes) < 2:
            return False
        spelled = sum(len(name) > 2 and name in canonical(cell) for cell, name in rows)
        others = sum(
            len(b) > 2 and a != b and b in canonical(cell) for (cell, a), (_, b) in zip(rows, rows[::-1], strict=True)
        )
        if spelled > 0.9 * len(rows) and others < 0.1 * len(rows):
            return True
        marks: dict[str, Counter[str]] = defaultdict(Counter)
        for cell, name in rows:
            for mark in {cell, *re.findall(r"\w+", cell.casefold()), *_UNSPACED.findall(cell)}:
                marks[mark][name] += 1
        best = (counts.most_common(1)[0] + (counts.total(),) for counts in marks.values())
        marked = {name for name, count, total in best if count >= max(3, 0.9 * sizes[name], 0.98 * total)}
        # Where all classes but one have a mark, the lack of any marks the last.
        unmarked = sorted(size for name, size in sizes.items() if name not in marked)
        return bool(marked) and sum(unmarked[:-1]) <= 0.05 * len(rows)
