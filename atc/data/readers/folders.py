"""A folder a class and a file a text, on disk or zipped."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import IO

from atc.data.readers import pieces
from atc.data.readers.decoding import Damage, Decoded, decode, guess_encoding
from atc.data.table import MAX_CELL, Table
from atc.errors import AtcError

Files = Mapping[str, Callable[[], IO[bytes]]]
"""What opens each file, by its path in the folder."""
_VOTERS = 31


def is_clutter(name: str) -> bool:
    return bool(re.search(r"/$|(^|/)(\.(?!/)|__MACOSX/|Thumbs\.db$|desktop\.ini$)", name))


def folder_parts(name: str, files: Files, encoding: str | None, whole: bool) -> Iterator[Table]:
    """The columns are `file`, `text` and `label`. With no folders at all, the texts have no labels."""
    paths = sorted(map(PurePosixPath, files), key=lambda p: [part.zfill(20) for part in re.split(r"(\d+)", str(p))])
    if not paths:
        raise AtcError(f"{name} holds no files.")
    depth = Counter(len(path.parts) for path in paths).most_common(1)[0][0]
    kept = [path for path in paths if len(path.parts) >= depth]
    level = next((n for n in range(depth - 1) if len({path.parts[n] for path in kept}) > 1), depth - 2)
    if level < depth - 2:
        inner = ", ".join(sorted({path.parts[level] for path in kept})[:10])
        raise AtcError(f"{name} has folders inside {inner}. Name the one folder that holds a folder for each class.")
    notices = []
    if outside := [path for path in paths if len(path.parts) < depth]:
        notices.append(f"{name}: files outside the class folders are left out: {len(outside):,}, such as {outside[0]}.")
    damage, settled = Damage(name), bool(encoding)
    for contents, before, _ in pieces.gathered(_contents(name, files, kept), whole):
        if not settled:
            encoding, settled = _vote(contents), not all(map(bytes.isascii, contents))
        decoded = [decode(name, content, encoding) for content in contents]
        rows = [
            ["/".join(path.parts[max(level, 0) :]), one.text, path.parts[level] if level >= 0 else ""]
            for path, one in zip(kept[before : before + len(decoded)], decoded, strict=True)
        ]
        joined = Decoded("".join(one.text for one in decoded), str(encoding), sum(one.damaged for one in decoded))
        damage.add(joined, next((row[0] for row in rows if "\ufffd" in row[1]), ""))
        lines = [*range(before + 1, before + len(rows) + 1)]
        yield Table(name, encoding, ["file", "text", "label"], rows, lines, damage.notices + notices).within_limits()


def _contents(name: str, files: Files, paths: Sequence[PurePosixPath]) -> Iterator[pieces.Piece[bytes]]:
    contents, size = [], 0
    for done, path in enumerate(paths, 1):
        with files[str(path)]() as file:
            # No encoding takes more than four bytes a character.
            contents.append(file.read(4 * MAX_CELL))
            if file.read(1):
                raise AtcError(f"{name}: {path} is over the limit of {MAX_CELL:,} characters for a text.")
        if (size := size + len(contents[-1])) >= pieces.PIECE_BYTES or done == len(paths):
            yield pieces.Piece(contents, done - len(contents), done == len(paths))
            contents, size = [], 0


def _vote(contents: list[bytes]) -> str | None:
    """A short or damaged file misleads the detector, so the longest files vote."""
    voters = sorted(contents, key=lambda content: (content.isascii(), -len(content)))
    voters = [content for content in voters[:_VOTERS] if not content.isascii()] or voters[:1]
    votes = [*filter(None, map(guess_encoding, voters))]
    return max(votes, key=votes.count, default=None)
