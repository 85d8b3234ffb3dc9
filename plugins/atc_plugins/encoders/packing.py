"""Lay rows out as the sequences that an encoder reads.

Consecutive turns share a pack, with a little overlap on either side, so that a turn is encoded about once. A text
that is longer than a pack is cut into chunks. A *span* is one turn or chunk in one pack; a row *owns* the spans
that stand for it, and appears in others only as context.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import atc
from atc_plugins.encoders.architectures import architecture_of
from atc_plugins.encoders.source import Encoder
from atc_plugins.encoders.tokenizer import Tokenizer, load_tokenizer

# Shares of a pack that repeat the turns before and after those it owns.
_OVERLAP_BEFORE, _OVERLAP_AFTER = 3 / 16, 3 / 32


@dataclass
class _Layout:
    tokenizer: Tokenizer
    limit: int
    ids: list[int] = field(default_factory=list)
    types: list[int] = field(default_factory=list)
    turns: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])
    spans: list[tuple[int, int, int, int, int, bool]] = field(default_factory=list)
    runs: list[tuple[int, int, int, int]] = field(default_factory=list)
    _placed: Counter[int] = field(default_factory=Counter)

    def _write(self, ids: Sequence[int], kind: int = 0, turn: int = 0) -> int:
        self.ids += ids
        self.types += [kind] * len(ids)
        self.turns += [turn] * len(ids)
        return len(self.ids) - self.starts[-1]

    def _span(self, row: int, start: int, end: int, mark: int, *, owned: bool) -> None:
        if owned:
            self.runs.append((row, self._placed[row], self.starts[-1] + start, end - start))
            self._placed[row] += end - start
        # An empty text is read as the special token that follows it.
        self.spans.append((len(self.starts) - 1, row, start, max(end, start + 1), mark, owned))

    def add_text(self, row: int, first: list[int], second: list[int] | None) -> None:
        marks = self.tokenizer
        room = self.limit - len(marks.head) - len(marks.tail) - (0 if second is None else len(marks.middle))
        # The first text keeps as much of the room as it needs, up to half.
        second_room = 0 if second is None else min(len(second), max(room - len(first), room // 2))
        firsts, seconds = _chunks(first, room - second_room), _chunks(second or [], second_room)
        for number in range(max(len(firsts), len(seconds))):
            start, end = self._write(marks.head), self._write(firsts[number % len(firsts)])
            if second is not None:
                self._write(marks.middle)
                self._write(seconds[number % len(seconds)], marks.second_type)
            last = self._write(marks.tail, 0 if second is None else marks.second_type) - 1
            self._span(row, start, end, 0 if marks.head else last, owned=True)
            self.starts.append(len(self.ids))

    def add_target(self, row: int, ids: list[int], term: list[int], target: range) -> None:
        """One pack around the `target` tokens, which alone make the row's span."""
        marks = self.tokenizer
        term = term[: self.limit // 4]
        room = self.limit - len(marks.head) - len(marks.middle) - len(marks.tail) - len(term)
        first = max(0, min(target.start, (target.start + target.stop - room) // 2, len(ids) - room))
        self._placed[row] = first
        self.add_text(row, ids[first : first + room], term)
        pack, _, start, end, mark, _ = self.spans[-1]
        start, end = (min(end, start + edge - first) for edge in (target.start, target.stop))
        self.spans[-1] = (pack, row, start, max(end, start + 1), mark, True)

    def _add_pack(self, turns: Sequence[tuple[int, list[int], bool]]) -> None:
        start = self._write(self.tokenizer.head)
        for number, (row, ids, owned) in enumerate(turns, 1):
            end = self._write([*ids, self.tokenizer.tail[0]], turn=number) - 1
            self._span(row, start, end, end, owned=owned)
            start = end + 1
        self._write(self.tokenizer.tail[1:], turn=len(turns) + 1)
        self.starts.append(len(self.ids))

    def add_dialogue(self, first: int, tokens: list[list[int]], *, causal: bool, singly: bool) -> None:
        """If `causal`, no turn's place depends on a later one. If `singly`, a pack owns one turn only."""
        room = self.limit - len(self.tokenizer.head) - len(self.tokenizer.tail[1:])
        start = 0
        while start < len(tokens):
            if len(tokens[start]) >= room:
                for chunk in _chunks(tokens[start], room - 1):
                    self._add_pack([(first + start, chunk, True)])
                start += 1
                continue
            free = room - len(tokens[start]) - 1
            earlier = range(start - 1, -1, -1)
            before = list(_nearest(tokens, earlier, min(free, int(room * (0.5 if singly else _OVERLAP_BEFORE)))))[::-1]
            free -= sum(len(ids) + 1 for _, ids in before)
            stop = start + 1
            while not singly and stop < len(tokens):
                reserve = 0 if causal or stop == len(tokens) - 1 else int(room * _OVERLAP_AFTER)
                if len(tokens[stop]) + 1 + reserve > free:
                    break
                free -= len(tokens[stop]) + 1
                stop += 1
            after = [] if causal else list(_nearest(tokens, range(stop, len(tokens)), free))
            own = [(turn, tokens[turn]) for turn in range(start, stop)]
            self._add_pack([(first + turn, ids, start <= turn < stop) for turn, ids in (*before, *own, *after)])
            start = stop


def _nearest(tokens: list[list[int]], turns: range, room: int) -> Iterator[tuple[int, list[int]]]:
    """Whole turns outwards while they fit; of the nearest, its adjacent end will do."""
    for turn in turns:
        ids = tokens[turn]
        if len(ids) >= room:
            if turn == turns[0] and room > 1:
                yield turn, ids[: room - 1] if turns.step > 0 else ids[1 - room :]
            return
        room -= len(ids) + 1
        yield turn, ids


def _truncated(ids: list[int], most: int) -> list[int]:
    return ids if len(ids) <= most else ids[: most - most // 4] + ids[-(most // 4) :]


def _chunks(ids: list[int], room: int) -> list[list[int]]:
    count = max(1, -(-len(ids) // max(room, 1)))
    return [ids[len(ids) * n // count : len(ids) * (n + 1) // count] for n in range(count)]


def token_limit(encoder: Encoder) -> int:
    positions: int = encoder.checkpoint.setting("max_position_embeddings", "n_positions", default=-1)
    names = architecture_of(encoder.checkpoint.config)
    # Many families leave their first two positions unused.
    unused = max(2, names.first_position if names else 0)
    return min(encoder.max_tokens, positions - unused) if positions > unused else encoder.max_tokens


def lay_out(corpus: atc.Corpus, encoder: Encoder) -> dict[str, Any]:
    checkpoint = encoder.checkpoint
    tokenizer = load_tokenizer(checkpoint)
    layout = _Layout(tokenizer, token_limit(encoder))
    tokens = tokenizer.encode(corpus.turns)
    seconds: Sequence[list[int] | None] = tokenizer.encode(corpus.second) if corpus.second else [None] * len(tokens)
    if (most := encoder.truncate) and not corpus.target:
        tokens, seconds = [_truncated(ids, most) for ids in tokens], [ids and _truncated(ids, most) for ids in seconds]
    causal = corpus.dialogue is not None and corpus.max_after is not None
    # Only atc's own layers take a turn-causal mask; other encoders never get a later turn at all.
    singly = causal and architecture_of(checkpoint.config) is None
    if corpus.target:
        for row, ((first, stop), offsets) in enumerate(zip(corpus.target, tokenizer.offsets(corpus.text), strict=True)):
            inside = [n for n, (start, end) in enumerate(offsets) if start < stop and end > first] or [0]
            layout.add_target(row, tokens[row], seconds[row] or [], range(inside[0], inside[-1] + 1))
    elif corpus.dialogue is None:
        for row, (ids, second) in enumerate(zip(tokens, seconds, strict=True)):
            layout.add_text(row, ids, second)
    else:
        tokens = [
            [*ids, *tokenizer.middle, *second] if second else ids for ids, second in zip(tokens, seconds, strict=True)
        ]
        for first, stop in sorted(set(zip(*(edge.tolist() for edge in corpus.bounds), strict=True))):
            layout.add_dialogue(first, tokens[first:stop], causal=causal, singly=singly)
    spans = np.array(layout.spans, np.int64)
    owned = spans[spans[:, 5] == 1]
    return {
        "ids": np.array(layout.ids, np.int32),
        "types": np.array(layout.types, np.int8),
        "turns": np.array(layout.turns, np.int16) if causal and not singly else None,
        "starts": np.array(layout.starts, np.int64),
        "spans": spans,
        "runs": np.array(layout.runs, np.int64),
        "span_starts": np.searchsorted(spans[:, 0], np.arange(len(layout.starts))),
        "first_pack": owned[np.searchsorted(owned[:, 1], np.arange(len(corpus))), 0],
        "pack_count": np.bincount(owned[:, 1], minlength=len(corpus)),
        "limit": layout.limit,
    }


class Packing(atc.Feature):
    encoder: Encoder

    def transform(self, texts: atc.Texts, work: atc.Work) -> Mapping[str, Any]:
        return lay_out(texts.corpus, self.encoder)


@dataclass(frozen=True)
class Packs:
    """A corpus laid out. Pack `p` is `ids[starts[p]:starts[p + 1]]`; a row owns consecutive packs.

    `spans` has the columns pack, row, start, end, the position of the span's special token, and owned.
    `runs` has a row, the number of one of its tokens, that token's place in `ids`, and how many follow it there.
    """

    ids: NDArray[np.int32]
    types: NDArray[np.int8]
    turns: NDArray[np.int16] | None
    starts: atc.Rows
    spans: atc.Rows
    runs: atc.Rows
    span_starts: atc.Rows
    first_pack: atc.Rows
    pack_count: atc.Rows
    limit: int

    @classmethod
    def of(cls, texts: atc.Texts, encoder: Encoder) -> "Packs":
        return cls(**texts.feature(Packing(encoder=encoder.original)))

    def owned_by(self, rows: atc.Rows) -> atc.Rows:
        return np.unique(_ranges(self.first_pack[rows], self.pack_count[rows]))

    def spans_in(self, packs: atc.Rows) -> atc.Rows:
        """The spans of the packs, with the pack's position among them as the first column."""
        counts = self.span_starts[packs + 1] - self.span_starts[packs]
        spans = self.spans[_ranges(self.span_starts[packs], counts)]
        spans[:, 0] = np.repeat(np.arange(len(packs)), counts)
        return spans

    def padded(self, packs: atc.Rows) -> tuple[atc.Rows, NDArray[np.bool_]]:
        """`[packs, steps]` token positions, and which of them are real. Few distinct widths reuse kernels."""
        lengths = self.starts[packs + 1] - self.starts[packs]
        longest = lengths.max()
        steps = np.arange(min(-(-longest // 8) * 8, self.limit) if 32 < longest < self.limit else longest)
        real = steps < lengths[:, None]
        return (self.starts[packs, None] + steps) * real, real

    def inputs(self, places: atc.Rows, real: NDArray[np.bool_]) -> tuple[atc.Rows, atc.Rows, NDArray[np.bool_]]:
        """Token ids, token types, and a `[packs, 1 or steps, steps]` mask of what each token may see."""
        visible = real[:, None]
        if self.turns is not None:
            turns = self.turns[places]
            visible = visible & (turns[:, None] <= turns[:, :, None])
        return self.ids[places].astype(np.int64), self.types[places].astype(np.int64), visible

    def batches(self, rows: atc.Rows, tokens: int, shuffle: np.random.Generator | None = None) -> list[atc.Rows]:
        """Positions in `rows`, batched by length up to a budget of tokens. Rows of one pack stay together."""
        packs, leaders, unit = np.unique(self.first_pack[rows], return_index=True, return_inverse=True)
        lengths, counts = self.starts[packs + 1] - self.starts[packs], self.pack_count[rows[leaders]]
        order = np.argsort(-lengths * (shuffle.uniform(0.85, 1.15, len(packs)) if shuffle else 1), kind="stable")
        batch_of = np.empty(len(packs), np.int64)
        batch = width = held = 0
        for index, length, count in zip(order.tolist(), lengths[order].tolist(), counts[order].tolist(), strict=True):
            if held and max(width, length) * (held + count) > tokens:
                batch, width, held = batch + 1, 0, 0
            batch_of[index], width, held = batch, max(width, length), held + count
        numbers = (shuffle.permutation(batch + 1)[batch_of] if shuffle else batch_of)[unit]
        return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])


def _ranges(starts: atc.Rows, counts: atc.Rows) -> atc.Rows:
    return np.asarray(np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum()))
