"""A folder a class and a file a text, on disk or zipped."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath

from atc.data.readers.decoding import Decoded, damage_notice, decode, guess_encoding
from atc.data.table import Table
from atc.errors import AtcError

_VOTERS = 31


def is_clutter(name: str) -> bool:
    return bool(re.search(r"/$|(^|/)(\.(?!/)|__MACOSX/|Thumbs\.db$|desktop\.ini$)", name))


def folder_table(name: str, files: Mapping[str, bytes], encoding: str | None) -> Table:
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
    # A short or damaged file misleads the detector, so the longest files vote.
    voters = sorted((files[str(path)] for path in kept), key=lambda content: (content.isascii(), -len(content)))
    voters = [content for content in voters[:_VOTERS] if not content.isascii()] or voters[:1]
    votes = [encoding] if encoding else [*filter(None, map(guess_encoding, voters))]
    encoding = max(votes, key=votes.count, default=None)
    decoded = [decode(name, files[str(path)], encoding) for path in kept]
    rows = [
        ["/".join(path.parts[max(level, 0) :]), one.text, path.parts[level] if level >= 0 else ""]
        for path, one in zip(kept, decoded, strict=True)
    ]
    whole = Decoded("".join(one.text for one in decoded), str(encoding), sum(one.damaged for one in decoded))
    notices = damage_notice(name, whole, next((row[0] for row in rows if "\ufffd" in row[1]), ""))
    if outside := [path for path in paths if len(path.parts) < depth]:
        notices.append(f"{name}: files outside the class folders are left out: {len(outside):,}, such as {outside[0]}.")
    return Table(name, encoding, ["file", "text", "label"], rows, list(range(1, len(rows) + 1)), notices)
