"""What is past a stated limit is refused before it costs much, and what is within one does not cost its square."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

import atc
from atc.auto.candidates import LARGE_ROWS, Extent, candidate_models
from atc.data import classes
from atc.data.duplicates import contents, twins
from atc.data.table import Table
from atc.ensemble import bootstrap, metrics
from atc.ensemble.decisions import Judge
from atc.errors import AtcError
from atc.recipe import parsing
from atc.recipe.load import MAX_CHAIN, load_recipe
from atc.recipe.schema import Data

BASE = "data: {train: a.csv, text: a, label: b}\n"


@contextmanager
def memory_under(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def swelling(level):
    return "".join(f"k{n}: &k{n} {level.format(', '.join([f'*k{n - 1}'] * 9))}\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param("k0: &k0 [x]\n" + swelling("[{}]"), "20,000 values", id="aliases"),
        pytest.param("k0: &k0 {a: 1}\n" + swelling("{{<<: [{}]}}"), "20,000 values", id="merges"),
        pytest.param("k0: &k0 [x]\n" + swelling("{{? [{}] : 1}}"), "20,000 values", id="keys"),
        pytest.param(f"a: &a {'x' * 5000}\nb: [{'*a, ' * 200}]", "1,000,000 characters", id="a long text"),
        pytest.param("a: &a [*a]", "inside its own anchor", id="a loop"),
        pytest.param("a:\n" + "- " * 400_000, "12 deep", id="nesting"),
        pytest.param("a: &a [[[[[[[[x]]]]]]]]\nb: [[[[[[[[*a]]]]]]]]", "12 deep", id="nesting by alias"),
        pytest.param("seed: 0x" + "f" * 4000, "too long", id="a number"),
        pytest.param("#" * 1_000_001, "1,000,000 bytes", id="size"),
    ],
)
def test_a_recipe_past_a_limit_is_refused_before_it_is_built(tmp_path, text, words):
    (tmp_path / "r.yaml").write_text(text)
    with memory_under(10), pytest.raises(AtcError, match=words):
        load_recipe(tmp_path / "r.yaml")


def test_reading_stops_at_the_limit_of_values(monkeypatch):
    monkeypatch.setattr(parsing, "MAX_VALUES", 100)
    with pytest.raises(AtcError, match="more than 100 values"):
        parsing.parse_yaml(b"- 1\n" * 200 + b"\t}", "r.yaml")


def test_a_chain_of_recipes_has_a_limit(tmp_path):
    (tmp_path / "1.yaml").write_text(BASE)
    for number in range(2, MAX_CHAIN + 2):
        (tmp_path / f"{number}.yaml").write_text(f"extends: {number - 1}.yaml")
    assert len(load_recipe(tmp_path / f"{MAX_CHAIN}.yaml").files) == MAX_CHAIN
    with pytest.raises(AtcError, match="chain of more than 20"):
        load_recipe(tmp_path / f"{MAX_CHAIN + 1}.yaml")


def heads_of(cells, **keys):
    table = Table("t.csv", None, ["label"], [[cell] for cell in cells], list(range(len(cells))))
    return classes.infer_heads(table, Data(train="t.csv", text="text", label="label", **keys))[0]


def test_classes_have_a_limit(monkeypatch):
    names = [f"class {number}" for number in range(classes.MAX_CLASSES)]
    assert heads_of(names * 2).width == 5000
    with pytest.raises(AtcError, match="over 5,000 different values"):
        heads_of([*names, "one more"] * 2)
    monkeypatch.setattr(classes, "MAX_PROBABILITIES", 39)
    with pytest.raises(AtcError, match="10 rows and 4 classes"):
        heads_of(["a;b", "a"] * 5, separator=";")


def test_scoring_many_classes_builds_no_square_table(monkeypatch):
    monkeypatch.setattr(bootstrap, "MAX_CELLS", 100_000)
    size, rows, metric = 2000, np.arange(50), metrics.BUILT_IN["macro_f1"]
    truth = metrics.Truth(atc.Heads([atc.Head("h", tuple(map(str, range(size))))]), rows[:, None], rows)
    proba = np.eye(50, size, dtype=np.float32)
    with memory_under(8 * size**2 / 1e6):
        assert Judge(metric).best_score(truth, proba) == 1
        assert (bootstrap.resampled_scores(metric, truth, rows % 5, proba, truth.labels) == 1).all()


@pytest.mark.parametrize("name", ["macro_f1", "micro_f1", "f2"])
def test_a_labels_threshold_does_not_read_every_other_label(name, monkeypatch):
    reads, tallies, random = [], metrics._tallies, np.random.default_rng(0)
    monkeypatch.setattr(metrics, "_tallies", lambda counts: reads.append(1) or tallies(counts))
    heads = atc.Heads(atc.Head(str(number), ("0", "1")) for number in range(40))
    truth = metrics.Truth(heads, random.integers(2, size=(50, 40)), np.arange(50))
    Judge(metrics.find_metric(name)).pick(truth, heads.softmax(random.normal(size=(50, 80))))
    assert 40 <= len(reads) <= 2 * 40


def test_a_turn_is_compared_by_a_short_key_however_long_its_dialogue():
    corpus = atc.Corpus([f"turn {number}" for number in range(1000)] * 2, dialogue=[0] * 1000 + [1] * 1000)
    [key] = set(contents(corpus))
    assert len(key) <= 32
    assert twins(corpus, corpus).tolist() == [*range(1000)] * 2


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("count", [2, 50])
def test_a_large_table_gets_an_encoder_only_by_name(language, count):
    data, extent = {"label": ["a", "b"], "language": language}, Extent(LARGE_ROWS + 1, count, 2 * count)
    plugins = {entry.get("plugin", name) for name, entry in candidate_models(data, extent, None).items()}
    assert plugins == {"naive_bayes", "linear_svm", "linear"}
    assert candidate_models(data, extent, ["minilm_relu", "finetune"])["finetune"]["smaller"]
    assert "finetune" in candidate_models(data | {"pair": "c"}, extent, None)


def test_many_classes_get_fewer_ngrams():
    models = candidate_models({"label": ["a"], "language": "en"}, Extent(20_000, 1000, 1000), None)
    capped = {name: most for name, entry in models.items() if (most := entry.get("params", {}).get("max_ngrams"))}
    assert capped == {"naive_bayes": 32_000, "linear_svm": 32_000}
