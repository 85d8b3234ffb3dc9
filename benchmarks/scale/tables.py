"""Tables of any size, spliced from the clauses of the `shopping` reviews. No text is a copy of another."""

import csv
import random
import re
from collections import defaultdict

from atc.data.readers import read_table

_POOL = 60
_SHORT_DIALOGUES, _SHORT_TURNS = 20, 30


def _reviews(data_dir):
    table = read_table(data_dir / "shopping" / "online_shopping_10_cats.zip", ["cat", "label", "review"])
    return list(zip(table["cat"], table["label"], table["review"], strict=True))


def _clauses(text):
    return re.findall(r"[^，。！？,.!?；\s]+[，。！？,.!?；\s]*", text)


def _spliced(pool, draw):
    """The start of one clause and the end of another, so that no cache of clauses flatters a large table."""
    first, second = draw.choice(pool), draw.choice(pool)
    return first[: len(first) // 2] + second[len(second) // 2 :]


def reviews(data_dir, rows):
    """A sample of the real reviews; or more, each spliced from reviews of one category and sentiment."""
    real, draw = _reviews(data_dir), random.Random(0)
    if rows <= len(real):
        return [("label", "text"), *(row[1:] for row in draw.sample(real, rows))]
    pools, shapes = defaultdict(list), []
    for category, label, text in real:
        pools[category, label] += (clauses := _clauses(text))
        shapes.append((category, label, max(1, len(clauses))))
    made = (
        (label, "".join(_spliced(pools[category, label], draw) for _ in range(count)))
        for category, label, count in draw.choices(shapes, k=rows)
    )
    return [("label", "text"), *made]


def _topics(data_dir, count, draw):
    """All clauses, and for each topic a few that it draws on."""
    clauses = [clause for *_, text in _reviews(data_dir) for clause in _clauses(text)]
    return clauses, [draw.sample(clauses, _POOL) for _ in range(count)]


def classes(data_dir, count, rows):
    draw = random.Random(0)
    clauses, topics = _topics(data_dir, count, draw)
    made = (
        (f"class {topic}", "".join(_spliced(pool, draw) for pool in (clauses, topics[topic], clauses, clauses)))
        for topic in (row % count for row in range(rows))
    )
    return [("label", "text"), *made]


def labels(data_dir, count, rows):
    """Up to three labels a row, some far commoner than others."""
    draw, made = random.Random(0), []
    clauses, topics = _topics(data_dir, count, draw)
    weights = [1 / (5 + topic) for topic in range(count)]
    for _ in range(rows):
        own = sorted(set(draw.choices(range(count), weights, k=draw.randint(1, 3))))
        text = "".join(_spliced(pool, draw) for pool in (clauses, *(topics[topic] for topic in own), clauses))
        made.append((";".join(f"label {topic}" for topic in own), text))
    return [("label", "text"), *made]


def dialogue(data_dir, turns):
    """One long dialogue of real reviews, and short ones to fill the other folds."""
    short = [f"short {turn // _SHORT_TURNS}" for turn in range(_SHORT_DIALOGUES * _SHORT_TURNS)]
    names = ["long"] * turns + short
    rows = zip(names, reviews(data_dir, len(names))[1:], strict=True)
    return [("dialogue", "speaker", "label", "text"), *((n, "AB"[len(row[1]) % 2], *row) for n, row in rows)]


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
