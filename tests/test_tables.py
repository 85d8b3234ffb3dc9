import csv
import io
import json
import zipfile

import numpy as np
import openpyxl
import pytest

from atc.data import table as tables
from atc.data.classes import infer_head
from atc.data.cleaning import clean, detect_language
from atc.data.output import as_text
from atc.data.table import read_table
from atc.errors import AtcError

ROWS = [["我们今天去哪里吃饭，你说呢", "NA"], ['a 5" disk, twice', "null"], ["这个笑话真的一点也不好笑", "1"]]


def saved(rows, delimiter=",", ending="\n"):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator=ending).writerows(rows)
    return buffer.getvalue()


def read(tmp_path, content, name="t.csv", **where):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(tmp_path / name, ["text", "label"], **where)
    return [list(row) for row in zip(table["text"], table["label"], strict=True)]


def column(cells):
    return tables.Table("t.csv", None, ["label"], [[cell] for cell in cells], [*range(2, len(cells) + 2)])


CLEAN = saved([["text", "label"], *ROWS])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "gb18030")),
        *(saved([["text", "label"], *ROWS], delimiter) for delimiter in ";\t|"),
        *(saved([["text", "label"], *ROWS], ending=ending) for ending in ("\r\n", "\r")),
        saved([[" TEXT", "Label "], *ROWS]),
        saved([["Export, March"], [], ["text", "label"], ROWS[0], ["", ""], [], *ROWS[1:]]),
        "sep=;\n" + saved([["text", "label"], *ROWS], ";"),
        saved([["text", "label", ""], *([*row, ""] for row in ROWS)]),
        saved([["text", "label"], ROWS[0], ["text", "label"], *ROWS[1:]]),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path, content) == ROWS


def test_workbooks_json_lines_and_zips_read_alike(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("rows")
    for row in (["A title"], [], ["text", "label"], *ROWS[:2], [ROWS[2][0], 1.0]):
        sheet.append(row)
    book.save(workbook := io.BytesIO())
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        zipped.writestr("folder/t.csv", CLEAN)
        zipped.writestr("folder/other.csv", "x")
    lines = "\n".join(json.dumps({"text": text, "label": label}) for text, label in ROWS)
    assert read(tmp_path, workbook.getvalue(), "t.xlsx") == ROWS
    assert read(tmp_path, archive.getvalue(), "t.zip", member="t.csv") == ROWS
    assert read(tmp_path, lines, "t.jsonl") == ROWS
    with pytest.raises(AtcError, match="Name one table"):
        read(tmp_path, archive.getvalue(), "t.zip")


@pytest.mark.parametrize("seed", range(20))
def test_whatever_csv_writes_comes_back(tmp_path, seed):
    random = np.random.default_rng(seed)
    rows = [["x" + "".join(random.choice([*'a好 ,;\t|"\n\x85'], 8)), str(n)] for n in range(12)]
    content = saved([["text", "label"], *rows], ",;\t|"[seed % 4])
    assert read(tmp_path, content, encoding="utf-8") == rows


@pytest.mark.parametrize("texts", [['"so he said', 'and left"', "end"], ['"Yes," he said', "plain"]])
def test_bare_quotes_in_a_tsv_lose_no_row(tmp_path, texts):
    assert read(tmp_path, "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts)) == [
        [text, "1"] for text in texts
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nfine,1\none, two,0\n", "line 3: this row has 3 cells"),
        ("text,label\nfine,1\nTotal: 1\n", "line 3: this row has 1 cells"),
        ('text,label\nfine,1\n"open,0\nnext,1\n', "line 3: a quoted cell"),
        ("text,label,label\na,1,0\n", '2 columns named "label"'),
        ("txt,label\na,1\n", 'Did you mean "txt"'),
        ("text,label\n", "no rows"),
        ("", "empty"),
        (bytes(range(256)) * 9, "does not look like text"),
    ],
)
def test_an_ambiguous_or_broken_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(AtcError, match=message):
        read(tmp_path, content)


def test_a_list_in_json_lines_is_not_taken_for_a_class(tmp_path):
    with pytest.raises(AtcError, match='line 1: "label" holds several'):
        read(tmp_path, '{"text": "a", "label": ["x", "y"]}', "t.jsonl")


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(AtcError, match="1 GiB"):
        read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("cells", "positive", "classes"),
    [
        (["1", "1.0", " 1", "１", "1.000e+00", "0"], None, ("0", "1")),
        (["Yes", "Yes", "yes", "no", ""], None, ("no", "Yes")),
        (["ham", "ham", "bad"], None, ("ham", "bad")),
        (["0", "1"], "0", ("1", "0")),
        (["10", "-1", "2", "-2"], None, ("-2", "-1", "2", "10")),
    ],
)
def test_classes_and_the_positive_one(cells, positive, classes):
    assert infer_head(column(cells), "label", positive).classes == classes


def test_a_column_of_ids_is_not_taken_for_a_label():
    with pytest.raises(AtcError, match="right column"):
        infer_head(column([*map(str, range(500))]), "label", None)


@pytest.mark.parametrize("stray", ["NaN", "#DIV/0!", "about 0"])
def test_a_stray_value_does_not_become_a_third_class(stray):
    with pytest.raises(AtcError, match=f'line 102: "label" is "{stray}"'):
        infer_head(column([*"01" * 50, stray]), "label", None)


def test_control_characters_become_the_punctuation_they_stood_for():
    assert clean("You\x92re  late\x85") == "You're late…"


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("我们今天去 KTV 吗", "zh"),
        ("What did you do with the keys?", "en"),
        ("Ik weet niet of dit goed is", "other"),
        ("今日はいい天気ですね", "other"),
    ],
)
def test_language(text, language):
    assert detect_language([text]) == language


def test_formulas_stay_text_and_numbers_stay_numbers():
    assert [as_text(cell) for cell in ("=1+1", "@x", "-2", "-1.5e3", "-", "a=b")] == [
        "'=1+1",
        "'@x",
        "-2",
        "-1.5e3",
        "-",
        "a=b",
    ]
