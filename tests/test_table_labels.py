"""From a table's cells to heads, labels and a corpus."""

import csv
import json
import re

import numpy as np
import pytest

import atc
from atc.data.classes import infer_heads
from atc.data.cleaning import clean, detect_language, tidied
from atc.data.dataset import build_dataset
from atc.data.labels import label_cells
from atc.data.readers.typed import column_table
from atc.data.spans import read_parses
from atc.data.task import load_task
from atc.data.texts import Corpus
from atc.data.words import Segmenter
from atc.errors import AtcError
from atc.recipe.load import recipe_from
from atc.recipe.schema import Data


def heads_of(cells, **keys):
    return infer_heads(column_table("t.csv", {"label": cells}), Data(train="t", text="text", label="label", **keys))


@pytest.fixture
def task(tmp_path):
    """The task of some columns. Unless they include a text or a label, each row gets one."""

    def load(train, test=None, cleaning=None, **data):
        tables = {name: columns for name, columns in {"train": train, "test": test}.items() if columns}
        for name, columns in tables.items():
            rows = range(len(next(iter(columns.values()))))
            columns = {"text": [f"text {n}" for n in rows], "label": [n % 2 for n in rows]} | columns
            with (tmp_path / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        data = {"text": "text", "label": "label", **{name: f"{name}.csv" for name in tables}, **data}
        return load_task(recipe_from({"data": data, "cleaning": cleaning or {}}, "r.yaml", tmp_path))

    return load


@pytest.mark.parametrize(
    ("cells", "positive", "classes"),
    [
        (["1", "1.0", " 1", "１", "1.000e+00", "0"], None, ("0", "1")),
        (["Yes", "Yes", "yes", "no", ""], None, ("no", "Yes")),
        (["ham", "ham", "bad"], None, ("ham", "bad")),
        (["0", "1"], "0", ("1", "0")),
        (["10", "-1", "2", "-2"], None, ("-2", "-1", "2", "10")),
        (["01", "1", "2"], None, ("01", "1", "2")),
        ([*"01" * 50, "NaN"], None, ("0", "1", "NaN")),
    ],
)
def test_classes_and_the_positive_one(cells, positive, classes):
    assert heads_of(cells, positive=positive)[0][0].classes == classes


def test_odd_labels_come_back_as_given(task):
    cells = ["NA", "null", "None", "007", "7", "-1", "a/b", "2.0", "=x", "[spam]"] * 2
    found = task({"label": cells, "text": cells})
    assert label_cells(found.heads, found.labels) == {"label": cells}
    assert found.train.corpus.text == cells


def test_merged_spellings_get_a_notice():
    [head], [notice] = heads_of(["Billing", "billing ", "Billing", "other", "sales"])
    assert head.classes == ("Billing", "other", "sales")
    assert '"Billing" and "billing "' in notice


def test_a_stray_full_stop_gets_a_notice():
    [head], [notice] = heads_of(["sales", "sales.", "C", "C++"])
    assert (head.size, notice) == (4, 'In "label", "sales" and "sales." are two classes.')


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, range(500))], "right column"),
        (["a", "A ", ""], 't.csv: the label column "label" needs two or more classes, but every label is "a"'),
        (["", ""], "it is empty"),
        ([*"01" * 50, "#DIV/0!"], 'line 101: "label" is "#DIV/0!"'),
        ([[0, 1, 0], [1, 1, 0]], "lists of 0 and 1"),
    ],
)
def test_what_cannot_be_a_label_is_refused(cells, message):
    with pytest.raises(AtcError, match=message):
        heads_of(cells)


def test_twenty_rows_get_fewer_folds_and_keep_their_tiny_classes(task):
    found = task({"label": [*"a" * 10, *"b" * 7, "c", "c", "d", "", " "]})
    assert (found.heads[0].classes, found.rows.tolist()) == (tuple("abcd"), [*range(20)])
    assert np.bincount(found.folds).tolist() == [4] * 5


def test_test_labels_match_whatever_their_spelling_and_an_unseen_one_is_no_class(task):
    found = task({"label": ["1", "2", "Billing"] * 4}, {"label": ["1.0", "billing ", "01", ""]})
    assert found.test_labels[:, 0].tolist() == [0, 2, 3, -1]
    assert found.notices == ["test.csv: rows with a label that training never saw, which count as errors: 1."]


def test_a_test_table_of_one_new_class_is_scored_but_another_coding_is_refused(task):
    assert task({"label": [*"ab" * 6]}, {"label": ["c", "C"]}).test_labels.tolist() == [[2], [2]]
    with pytest.raises(AtcError, match=r'test\.csv, line 2: "label" is "0", and no label here'):
        task({"label": [*"ab" * 6]}, {"label": ["0", "1"]})


@pytest.mark.parametrize(
    ("write", "separator"),
    [
        (";".join, ";"),
        ("， ".join, ","),
        (json.dumps, None),
        (str, None),
        (lambda labels: str(np.array(labels)), None),
    ],
)
def test_joined_labels_become_a_head_each(task, write, separator):
    found = task({"label": [*map(write, [["a"], ["a", "好"], ["c d", "好"]] * 4), ""]}, separator=separator)
    assert [head.name for head in found.heads] == ["a", "c d", "好"]
    assert found.labels.tolist() == [[1, 0, 0], [1, 0, 1], [0, 1, 1]] * 4
    assert label_cells(found.heads, found.labels)["label"][1] == f"a{separator or ';'}好"


def test_an_empty_list_is_a_row_to_which_no_label_applies(task):
    found = task({"label": ["[ 8 20]", "[8]", "[]"] * 4}, {"label": ["[8, 9]"]})
    assert found.labels[:3].tolist() == [[1, 1], [1, 0], [0, 0]]
    assert found.test_labels.tolist() == [[1, 0, 1]]


def test_a_gap_is_not_a_class_unless_the_column_holds_only_ticks(task):
    columns = {"food": ["-1", "1", "", ""] * 4, "price": ["", "hi", "lo", ""] * 4, "urgent": ["x", "", "", ""] * 4}
    found = task(columns, label=["food", "price"])
    assert (len(found.rows), found.labels[:3].tolist()) == (12, [[0, -1], [1, 0], [-1, 1]])
    found = task(columns, {"food": [""], "urgent": [""]}, label=["food", "urgent"])
    assert (found.labels[:4, 1].tolist(), found.test_labels) == ([1, 0, 0, 0], None)


def test_empty_emoji_and_long_texts_keep_their_rows(task):
    texts = ["", "😀", "word " * 100_000 + "end", "last"]
    assert task({"label": [*"01" * 6]}, {"text": texts}).test.corpus.text == texts


def test_several_texts_are_joined_and_a_pair_is_not(task):
    corpus = task({"subject": [*"abcd"], "other": [*"wxyz"]}, text=["subject", "text"], pair="other").train.corpus
    assert (corpus.text[0], corpus.second[0]) == ("a text 0", "w")


def test_control_characters_become_the_punctuation_they_stood_for():
    assert clean("You\x92re  late\x85") == "You're late…"


def test_an_accent_is_one_character_however_it_was_stored():
    assert clean("cafe\u0301") == clean("caf\xe9") == "caf\xe9"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("我们今天去 KTV 吗", "zh"),
        ("這家飯店很好", "zh"),
        ("What did you do with the keys?", "en"),
        ("wireless mouse, black, 2 pack", "en"),
        ("Ik weet niet of dit goed is", "other"),
        ("Das Paket ist nicht angekommen", "other"),
        ("no me gusta la comida", "other"),
        ("saya tidak suka makanan", "other"),
        ("Очень хороший отель", "other"),
        ("今日はいい天気ですね", "ja"),
        ("오늘 날씨가 좋네요", "ko"),
        ("วันนี้อากาศดีมาก", "th"),
        ("123 😀", "other"),
    ],
)
def test_language(text, language):
    assert detect_language([text]) == language


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't go, Zoë!", ["don't", "go", ",", "zoë", "!"]),
        ("我们去KTV唱歌😀", ["我们", "去", "ktv", "唱歌", "😀"]),
        ("यह अच्छा है", ["यह", "अच्छा", "है"]),
        ("오늘 날씨", ["오늘", "날씨"]),
        ("ホテルはいい", ["ホテル", "は", "い", "い"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก"]),
    ],
)
def test_spaced_and_unspaced_scripts_are_split(text, words):
    segmenter = Segmenter(unspaced=True)
    assert segmenter.split([text]) == [words]
    assert [text[start:end].lower() for start, end in segmenter.places([text])[0]] == words


def test_cleaning_is_the_same_for_training_rows_and_new_ones(task, tmp_path):
    (tmp_path / "stop.txt").write_text("這個\r\nThe\r\n", "utf-8-sig")
    cleaning = {"simplify": True, "punctuation": False, "stop_words": "stop.txt", "dictionary": ["頭髮飯 9 n"]}
    text = "這個頭髮飯，很好！ the END"
    found = task({"text": [text, "b", "c", "d"]}, cleaning=cleaning)
    (tmp_path / "stop.txt").unlink()
    new = build_dataset(column_table("new", {"text": [text]}), found.reading).corpus
    for corpus in (Corpus.from_json(found.train.corpus.to_json()), new):
        assert corpus.text[0] == "这个头发饭，很好！ the END"
        assert corpus.segmenter.split(corpus.text[:1]) == [["头发饭", "很", "好", "end"]]
        assert corpus.segmenter.split(corpus.text[:1], "characters") == [[*"头发饭很好", "end"]]
        assert corpus.segmenter.places(corpus.text[:1]) == [[(2, 5), (6, 7), (7, 8), (14, 17)]]


def test_a_saved_run_cleans_new_texts_without_its_word_lists(project):
    (project / "stop.txt").write_text("這個\n那個\n", "utf-8")
    rows = [[f"{n} 这个{['头发饭', '书桌'][n % 2]}，还行", n % 2] for n in range(24)]
    project.table("train.csv", rows, ["line", "funny"])
    data = dict.fromkeys(["test", "id", "dialogue", "order", "speaker"])
    cleaning = {"simplify": True, "punctuation": False, "stop_words": "stop.txt", "dictionary": ["頭髮飯"]}
    project.recipe(data=data, metric="accuracy", folds=3, cleaning=cleaning)
    project.atc("run", "recipe.yaml", "--workers", 1)
    (project / "stop.txt").unlink()
    run = atc.load(project / "runs/recipe", "linear", workers=1)
    plain, dressed, other = run.prediction(["这个头发饭，还行", "那個頭髮飯！還行", "那個書桌！還行"]).proba
    np.testing.assert_allclose(dressed, plain, atol=1e-6)
    assert plain[0] > 0.5 > other[0]


TERMS = {"text": [f"{n}  ok fish ,  2\xa01/2 bad fish" for n in range(4)], "term": ["fish"] * 4}


@pytest.mark.parametrize(("edges", "start"), [((6, 7), 22), ((24, 28), 22), ((2, 3), 5), (("", ""), 5)])
def test_a_target_is_found_by_words_by_characters_or_by_itself(task, edges, start):
    edges = {"start": [edges[0]] * 4, "end": [edges[1]] * 4}
    corpus = task(TERMS | edges, target="term", start="start", end="end").train.corpus
    assert (corpus.text[0][start : start + 4], corpus.target[0], corpus.second[0]) == (
        "fish",
        (start, start + 4),
        "fish",
    )


def test_a_parse_points_at_the_words_of_the_cleaned_text(task):
    corpus = task(TERMS | {"heads": ["3 3 0 3 7 7 3"] * 4}, target="term", parse="heads").train.corpus
    assert corpus.parse[0] == [(0, 2), (2, 2), (5, -1), (10, 2), (12, 6), (18, 6), (22, 2)]


def test_a_parse_is_placed_in_linear_time_as_cleaning_each_words_prefix_would():
    def tidy(text):
        sizes.append(len(text))
        return tidied(text, simplify=True)

    bits = ["a", "e", "\u0301", " ", "  ", "\x00", "\x1c", "\x85", "\x1b[0m", "\u2019", "頭", "髮", "\n"]
    text, sizes = "".join(np.array(bits, object)[np.random.default_rng(0).integers(len(bits), size=900)]), []
    starts = [word.start() for word in re.finditer(r"\S+", text)]
    [parse] = read_parses({"heads": ["0 " * len(starts)]}, "heads", [text], tidy)
    assert sum(sizes) < 4 * len(text)
    assert [start for start, _ in parse] == [len(tidy(text[:start] + "x")) - 1 for start in starts]


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"term": ["fish", "meat"] * 2}, {}, 'line 3: the target "meat" is not in the text'),
        ({"a": [1] * 4, "b": [2] * 4}, {"start": "a", "end": "b"}, "line 2: .* neither words nor characters 1 to 2"),
        ({"heads": ["0 1"] * 4}, {"parse": "heads"}, "line 2: .* each of the text's 7 words"),
    ],
)
def test_a_target_or_a_parse_that_does_not_fit_its_text_is_refused(task, columns, keys, message):
    with pytest.raises(AtcError, match=message):
        task(TERMS | columns, target="term", **keys)
