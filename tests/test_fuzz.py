"""Damage valid input at random. It is read, or refused with an AtcError; any other exception fails the test."""

import gzip
import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from atc.data.classes import infer_heads, split_labels
from atc.data.dataset import Reading, build_dataset
from atc.data.labels import label_cells, read_labels
from atc.data.table import Table
from atc.data.words import Segmenter
from atc.errors import AtcError
from atc.recipe.load import load_recipe, parse_setting, recipe_from
from atc.recipe.schema import Context, Data
from atc_plugins.words.vector_files import read_vectors

pytestmark = pytest.mark.filterwarnings("ignore::ruamel.yaml.error.YAMLWarning")

TRIALS = 250
PIECES = [
    *"\n\t\r\0\x1b\x85\xa0\ufeff\u0301\u200b\"'\\[]{}:,;；|.-=#&*?!%0１²٣İß好 ",
    *("", "null", "true", "-1", "1e999", ".nan", "nan", "1.0", "9" * 4400, "0x" + "f" * 3700, "x" * 300, "[]", "{}"),
    *(
        "2024-13-01",
        "0001-01-01",
        "2024-01-31",
        "&a ",
        "*a",
        "<<: ",
        "? ",
        "- ",
        "---\n",
        "%YAML 1.3\n---\n",
        "\\ud800",
    ),
    *(f"!!{tag} " for tag in ("int", "float", "bool", "set", "omap", "pairs", "binary", "timestamp", "str", "map")),
]
RECIPE = """extends: base.yaml
data: {train: {path: a.csv}, text: [a, b], label: c, positive: 1}
context: {before: [1, 2], after: {low: 0, high: 3}}
time_budget: 1h30m
models:
  one: &a {plugin: linear, smaller: [{folds: 2}]}
  two: {<<: *a, params: {c: 2}}
"""


def damaged(text, draw):
    """One or two stretches give way to a troublesome piece, often from where a word starts."""
    for _ in range(draw.randint(1, 2)):
        words = [n + 1 for n, letter in enumerate(text) if letter in " =[;"]
        start = draw.choice(words) if words and draw.random() < 0.6 else draw.randint(0, len(text))
        text = text[:start] + draw.choice(PIECES) + text[start + draw.choice((0, 0, 1, 2, 9)) :]
    return text


def fuzz(attempt):
    outcomes = Counter()
    for seed in range(TRIALS):
        try:
            attempt(random.Random(seed))
            outcomes["read"] += 1
        except AtcError as error:
            assert str(error).strip()
            outcomes["refused"] += 1
    assert outcomes["read"] and outcomes["refused"]


def table_of(**columns):
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table("t.csv", None, list(columns), rows, list(range(2, 2 + len(rows))))


def dataset_of(table, **columns):
    data = Data(train="t.csv", text="text", label="label", **columns)
    return build_dataset(table, Reading(data, Context(), "en", False, Segmenter()))


def test_recipes(tmp_path):
    (tmp_path / "base.yaml").write_text("seed: 1")

    def attempt(draw):
        (tmp_path / "r.yaml").write_text(damaged(RECIPE, draw), "utf-8")
        load_recipe(tmp_path / "r.yaml")

    fuzz(attempt)


def test_settings(tmp_path):
    (tmp_path / "r.yaml").write_text("data: {train: a.csv, text: a, label: b}")
    settings = [
        "seed=3",
        "models=[a, b]",
        "models.a.params.c={low: 1, high: 2}",
        "context.before=2",
        "data.train=b.csv",
    ]
    fuzz(lambda draw: load_recipe(tmp_path / "r.yaml", [damaged(draw.choice(settings), draw)]))
    with pytest.raises(AtcError, match="UTF-8"):
        parse_setting("name=\udcff")


def seconds(duration):
    keys = {"data": {"train": "a.csv", "text": "a", "label": "b"}, "time_budget": duration}
    return recipe_from(keys, "test", Path()).recipe.time_budget


def test_durations():
    def attempt(draw):
        assert 0 < seconds(damaged(draw.choice(["90", "1.5 min", "1h 30m 5s"]), draw)) < np.inf

    fuzz(attempt)
    assert [*map(seconds, ("1 hour 2 mins", "2hrs", "3 Minutes 1 sec", "1m30"))] == [3720, 7200, 181, 90]


@pytest.mark.parametrize("duration", ["500ms", "1 month", "2 sessions"])
def test_another_unit_is_not_taken_for_one_with_its_first_letter(duration):
    with pytest.raises(AtcError, match="90s"):
        seconds(duration)


def test_joined_labels():
    def attempt(draw):
        cells = draw.choice([["a;b", "b"], ['["a", "b"]', "['b']"], ["[1 2]", "[2]"], ["[0, 1]", "[1, 0]"], ["a", ""]])
        table = table_of(text=["some text"] * 4, label=[*cells, cells[0], damaged(cells[0], draw)])
        heads = infer_heads(table, Data(train="t.csv", text="text", label="label", separator=";"))[0]
        labels = read_labels(dataset_of(table), heads)
        assert labels.shape == (4, len(heads))
        assert (labels < [head.size for head in heads]).all()
        assert "".join(label_cells(heads, labels.clip(0))["label"]).encode()

    fuzz(attempt)
    assert split_labels(r'["a\ud800", "b"]', ";") == [r"a\ud800", "b"]


def test_a_list_of_labels_comes_back_as_it_was_written():
    for draw in map(random.Random, range(TRIALS)):
        names = [name for _ in range(3) if (name := damaged("one label", draw).strip())]
        assert split_labels(json.dumps(names), ";") == names


def test_spans_and_parses():
    def attempt(draw):
        cells = {"text": "the “fish”  soup was cold", "term": "soup", "start": "2", "end": "3", "parse": "3 3 5 5 0"}
        name = draw.choice(list(cells))
        cells[name] = damaged(cells[name], draw)
        edges = draw.choice([{}, {"start": "start", "end": "end"}])
        table = table_of(**{name: [cell] for name, cell in cells.items()})
        corpus = dataset_of(table, target="term", parse="parse", **edges).corpus
        [text], [(start, end)], [parse] = corpus.text, corpus.target, corpus.parse
        assert 0 <= start <= end <= len(text)
        assert all(0 <= first <= len(text) and -1 <= head < len(parse) for first, head in parse)

    fuzz(attempt)


def test_the_order_of_turns():
    def attempt(draw):
        order = draw.choice([["2", "1"], ["2024-01-31 09:30", "2024-01-31T09:29:10+00:00"]])
        table = table_of(text=["a", "b"], scene=["1", "1"], turn=[damaged(order[0], draw), order[1]])
        assert sorted(dataset_of(table, dialogue="scene", order="turn").corpus.text) == ["a", "b"]

    fuzz(attempt)
    with pytest.raises(AtcError, match="must be a number"):
        dataset_of(table_of(text=["a"], scene=["1"], turn=["NaN"]), dialogue="scene", order="turn")


def test_vector_files(tmp_path):
    numbers = np.array([0.5, -1], "<f4").tobytes().decode("latin-1")
    files = {
        "glove.txt": "cat 0.5 -1\ndog 1 2e-1\n",
        "words.vec": "2 2\ncat 0.5 -1\ndog 1 2e-1\n",
        "words.bin": f"2 2\ncat {numbers}\ndog {numbers}\n",
        "words.vec.gz": gzip.compress(b"1 2\ncat 0.5 -1\n", mtime=0).decode("latin-1"),
    }

    def attempt(draw):
        name = draw.choice(list(files))
        (tmp_path / name).write_bytes(damaged(files[name], draw).encode("latin-1", "replace"))
        vectors = np.stack(list(read_vectors(tmp_path / name, {"cat", "dog"}).values()))
        assert vectors.size and np.isfinite(vectors).all()

    fuzz(attempt)
