import csv
import gzip
import io
import json
import time
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from atc.data import table as tables
from atc.data.dataset import Reading, build_dataset
from atc.data.output import Output, as_text
from atc.data.readers import read_table
from atc.data.readers.typed import frame_table
from atc.data.task import load_task
from atc.data.words import Segmenter
from atc.errors import AtcError
from atc.recipe.load import recipe_from
from atc.recipe.schema import Columns, Context

ROWS = [["我们今天去哪里吃饭，你说呢", "NA"], ['a 5" disk, twice', "null"], ["这个笑话真的一点也不好笑", "1"]]


def saved(rows, delimiter=",", ending="\n"):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator=ending).writerows(rows)
    return buffer.getvalue()


def read(tmp_path, content, name="t.csv", **where):
    table = read_table(written(tmp_path, content, name), ["text", "label"], **where)
    rows = [list(row) for row in zip(table["text"], table["label"], strict=True)]
    # atc fit knows no names beforehand, and must find the same table.
    assert read_table(tmp_path / name, **where).rows == table.rows
    return rows


def written(tmp_path, content, name="t.csv"):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def filed(output, suffix=".csv"):
    output.write(file := io.BytesIO(), suffix)
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        for name, content in files.items():
            file.writestr(name, content)
    return archive.getvalue()


CLEAN = saved([["text", "label"], *ROWS])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "gb18030")),
        *(saved([["text", "label"], *ROWS], delimiter) for delimiter in ";\t|"),
        *(saved([["text", "label"], *ROWS], ending=ending) for ending in ("\r\n", "\r")),
        saved([[" TEXT", "Label "], *ROWS]),
        saved([["Export, March"], [], ["text", "label"], ROWS[0], ["", ""], [], *ROWS[1:]]),
        "Export of March\nMade by: sales\n\n" + CLEAN,
        saved([["Export, March", ""], ["", ""], ["text", "label"], *ROWS]),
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
    archive = zipped({"folder/t.csv": CLEAN, "folder/other.csv": "x"})
    lines = "\n".join(json.dumps({"text": text, "label": label}) for text, label in ROWS)
    assert read(tmp_path, workbook.getvalue(), "t.xlsx") == ROWS
    assert read(tmp_path, archive, "t.zip", member="t.csv") == ROWS
    assert read(tmp_path, lines, "t.jsonl") == ROWS
    with pytest.raises(AtcError, match="Name one table"):
        read(tmp_path, archive, "t.zip")


def test_an_error_in_a_workbook_is_no_empty_cell(tmp_path):
    book, rows = openpyxl.Workbook(), [["fine", "a"], ["lost", "#N/A"], ["bad", "b"]]
    for row in (["text", "label"], *rows):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    keys = {"name": "t", "data": {"train": "t.xlsx", "text": "text", "label": "label"}}
    with pytest.raises(AtcError, match='line 3: "label" is "#N/A"'):
        load_task(recipe_from(keys, "test", tmp_path))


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
        ('text,label\nfine,1\n"open, and,0\nnext,1\n', "line 3: a quoted cell"),
        ("text,label,label\na,1,0\n", '2 columns named "label"'),
        ("txt,label\na,1\n", 'Did you mean "txt"'),
        ("text,label\n", "no rows"),
        ("text,label\ntext,label\n", "no rows"),
        ("", "empty"),
        (bytes(range(256)) * 9, "does not look like text"),
    ],
)
def test_an_ambiguous_or_broken_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(AtcError, match=message):
        read(tmp_path, content)


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(AtcError, match="1 GiB"):
        read(tmp_path, CLEAN)


FRAME = pd.DataFrame(ROWS, columns=["text", "label"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("t.json", FRAME.to_json(orient=form)) for form in ("records", "columns", "index", "split", "table")),
        ("t.json", json.dumps(FRAME.to_dict("list"))),
        ("t.json", json.dumps({"version": 1, "rows": FRAME.to_dict("records")}, indent=1)),
        ("t.json", FRAME.to_json(orient="records", lines=True)),
        ("t.jsonl", FRAME.to_json(orient="records", lines=True).replace("\n", "\r")),
        ("t.parquet", FRAME.to_parquet()),
        ("t.xls", saved([["text", "label"], *ROWS], "\t")),
        ("t.csv", filed(Output(["text", "label"], ROWS), ".xlsx")),
        ("t.csv.gz", gzip.compress(CLEAN.encode())),
        ("t.jsonl.gz", gzip.compress(FRAME.to_json(orient="records", lines=True).encode())),
        ("t.zip", zipped({"./data/t.csv": CLEAN, "README.md": "x", "LICENSE": "y", "__MACOSX/._t.csv": "z"})),
        ("t.txt", saved([["text", "label"], *ROWS], "\t")),
        ("t.txt", "".join(f"__label__{label} {text}\n" for text, label in ROWS)),
        ("t.train", "".join(f"{text}\t__label__{label}\r\n" for text, label in ROWS)),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_every_format_gives_the_same_table(tmp_path, name, content):
    assert read(tmp_path, content, name) == ROWS


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("big5", ["這家飯店的服務很好，我們下次還會再來", "房間太小了，而且晚上很吵", "早餐種類豐富，價錢也合理"]),
        ("gbk", ["这家饭店的服务很好，我们下次还会再来", "房间太小了，而且晚上很吵", "早餐种类丰富，价钱也合理"]),
        ("cp1252", ["The café was lovely – we’ll be back", "It cost €40, a bit much", "“Naïve” is the word for it"]),
        ("cp1252", ["Le déjeuner était très bon", "La chambre est à côté de la gare", "Ça ne vaut pas le détour"]),
        ("cp932", ["このホテルはとても良かったです", "部屋が狭くて、夜はうるさかった", "朝ごはんがおいしかった"]),
        ("cp1251", ["Очень хороший отель и приятный персонал", "Номер маленький, ночью шумно", "Завтрак был вкусный"]),
    ],
)
def test_a_legacy_encoding_is_detected(tmp_path, encoding, texts):
    rows = [[text, str(n % 2)] for n, text in enumerate(texts * 3)]
    assert read(tmp_path, saved([["text", "label"], *rows]).encode(encoding)) == rows


def english(ending):
    texts = ["I love this phone", "where is my card, it has not come", "the top up failed again", "quick delivery"]
    return [["text", "label"], *([f"{text} {ending}", "1"] for text in texts * 20)]


def test_a_guess_that_no_byte_can_refute_is_shown_with_a_word_to_check(tmp_path):
    path = written(tmp_path, saved(rows := english("😀")).encode("gb18030"))
    [notice] = read_table(path).notices
    assert all(words in notice for words in ("line 2", "a guess", '"”9ü6"', "--encoding"))
    named = read_table(path, encoding="gb18030")
    assert (named.rows, named.notices) == (rows[1:], [])
    assert read_table(path, encoding="cp1252").notices == []


def test_utf8_with_many_control_characters_is_still_text(tmp_path):
    assert read(tmp_path, saved(rows := english("\x1b[1mé\x1b[0m"))) == rows[1:]


@pytest.mark.parametrize("text", ["这家饭店的服务很好", "Le déjeuner était très bon"])
def test_damaged_bytes_are_counted_and_spoil_nothing_else(tmp_path, text):
    good = f"{text},1\n".encode()
    table = read_table(written(tmp_path, b"text,label\n" + good * 9 + b"a\xffb \xe4\xb8,0\n" + good))
    assert table["text"] == [text] * 9 + ["a\ufffdb \ufffd", text]
    assert table.notices == ["t.csv: 2 characters could not be decoded, and became \ufffd; the first is in line 11."]


def test_a_wrong_encoding_is_refused_but_replacement_characters_in_the_file_are_not(tmp_path):
    with pytest.raises(AtcError, match=r"line 2: .* not valid utf-8.*--encoding"):
        read(tmp_path, (CLEAN * 3).encode("gbk"), encoding="utf-8")
    assert read_table(written(tmp_path, "text,label\n" + "it\ufffds fine,1\n" * 50)).notices == []


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize("labels", [["ham", "spam"], ["0", "1"], ["question", "message"]])
@pytest.mark.parametrize("flip", [1, -1])
def test_a_file_without_a_header_loses_no_row(tmp_path, separator, labels, flip):
    texts = ["ok", *["call me, now", "see you", "win big"] * 2]
    rows = [[labels[n % 2], text][::flip] for n, text in enumerate(texts)]
    path = written(tmp_path, saved(rows, separator))
    assert read_table(path).rows == read_table(path, ["column1", "column2"]).rows == rows
    assert read_table(path).columns == ["column1", "column2"]
    assert read_table(path, header=True).rows == rows[1:]


@pytest.mark.parametrize("header", [["v1", "v2"], ["Urteil", "Bewertung des Kunden"], ["0", "1"], ["spam", "text"]])
def test_an_unusual_header_is_still_a_header(tmp_path, header):
    rows = [["ham", "see you at noon"], ["spam", "win big, today"]] * 3
    table = read_table(written(tmp_path, saved([header, *rows])))
    assert (table.columns, table.rows) == (header, rows)


@pytest.mark.parametrize(
    ("lines", "texts"),
    [
        (['"say "hi" now","1"', '"plain","1"', '"more","1"'], ['say "hi" now', "plain", "more"]),
        ([r'"say \"hi\", now",1', '"a, b",1'], ['say "hi", now', "a, b"]),
        (['"a, b" , 1', '"c\nd" ,1'], ["a, b", "c\nd"]),
        (['"open,1', "next,1"], ['"open', "next"]),
        (['"Yes, sir" he said,1', '"a, b",1'], ['"Yes, sir" he said', "a, b"]),
    ],
)
def test_quotes_that_break_the_rules_are_read_as_they_were_meant(tmp_path, lines, texts):
    assert read(tmp_path, "\n".join(["text,label", *lines])) == [[text, "1"] for text in texts]


def test_notes_in_a_column_without_a_name_do_not_stop_reading(tmp_path):
    assert read(tmp_path, "text,label,,\nfine,1,,\ngood,0,check this,\n") == [["fine", "1"], ["good", "0"]]


@pytest.mark.parametrize(("last", "kept"), [("Total,2", 3), ("合计：,2.0", 3), ("Total,1", 4), ("Great,2", 4)])
def test_only_a_row_that_adds_up_is_taken_for_totals(tmp_path, last, kept):
    table = read_table(written(tmp_path, f"text,label\nfine,1\nbad,0\ngood,1\n{last}\n"))
    assert (len(table.rows), len(table.lines), len(table.notices)) == (kept, kept, 4 - kept)


def test_a_single_column_keeps_its_empty_texts_and_its_commas(tmp_path):
    path = written(tmp_path, 'text\nhello, you\n""\n"a, b"\n\n   \nwell; yes\n')
    assert read_table(path, ["text"])["text"] == ["hello, you", "", "a, b", "", "well; yes"]
    plain = written(tmp_path, 'hello, you\n"quoted\n', "t.txt")
    assert read_table(plain, ["text"], bare="text")["text"] == ["hello, you", '"quoted']


def test_nested_objects_become_columns(tmp_path):
    lines = ['{"data": {"text": "a"}, "cats": {"x": 1, "y": 0}}', '{"data": {"text": "b"}, "cats": null}']
    table = read_table(written(tmp_path, "\n".join(lines), "t.jsonl"))
    assert (table.columns, table.rows) == (["data.text", "cats.x", "cats.y"], [["a", "1", "0"], ["b", "", ""]])


def test_a_frames_gaps_are_empty_and_its_strings_are_exact():
    frame = pd.DataFrame({"text": ["NA", None, "007"], "label": [1.0, np.nan, -1], "id": [2**60 + 1, 2, 3]})
    assert frame_table("t", frame).rows == [["NA", "1", str(2**60 + 1)], ["", "", "2"], ["007", "-1", "3"]]


@pytest.mark.parametrize("form", ["dict", "list", "series", "records", "index"])
def test_a_frame_as_a_dict_is_the_same_table(form):
    frame = pd.DataFrame({"text": ["a", "b"], "label": pd.array([1, None], "Int64"), "at": pd.NaT}, index=[7, 3])
    assert frame_table("t", frame.to_dict(form)).rows == [["a", "1", ""], ["b", "", ""]]


@pytest.mark.parametrize("label", ["xyz", 1])
def test_a_single_cell_is_no_column(label):
    with pytest.raises(AtcError, match="a column is a list of cells"):
        frame_table("t", {"text": [*"abc"], "label": label})


def test_a_folder_for_each_class_reads_alike_on_disk_and_zipped(tmp_path):
    good, bad = "这家饭店的服务很好，我们下次还会再来", "房间太小了，而且晚上很吵，没有办法睡觉"
    texts = {
        "all/差/10.txt": bad,
        "all/差/2.txt": bad,
        "all/好/1.txt": good,
        "all/README": "about",
        "all/.DS_Store": "",
    }
    files = {name: text.encode("gbk") for name, text in texts.items()}
    files["all/好/1.txt"] += b"\xba"
    for name, content in files.items():
        written(tmp_path, content, name)
    for path in (tmp_path / "all", written(tmp_path, zipped(files), "all.zip")):
        table = read_table(path)
        assert table.rows == [["好/1.txt", good + "\ufffd", "好"], ["差/2.txt", bad, "差"], ["差/10.txt", bad, "差"]]
        assert "1 character could not be decoded" in table.notices[0]
        assert "README" in table.notices[1]


def test_folders_that_windows_zipped_with_backslashes_are_folders(tmp_path):
    table = read_table(written(tmp_path, zipped({"a\\": "", "a\\1.txt": "one", "b\\2.txt": "two"}), "t.zip"))
    assert table.rows == [["a/1.txt", "one", "a"], ["b/2.txt", "two", "b"]]


def test_a_name_that_zipfile_took_from_an_extra_field_stays(tmp_path, monkeypatch):
    """Python 3.12 and later do so, and leave the flag for UTF-8 unset."""
    monkeypatch.setattr(zipfile.ZipInfo, "_decodeExtra", lambda entry, *_: setattr(entry, "filename", "评论.csv"))
    assert read(tmp_path, zipped({"t.csv": CLEAN}), "t.zip", member="评论.csv") == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"text": "a"}\n{"text": \n', "t.jsonl, line 2"),
        ("t.json", '[\n{"text": "a"},\n{"text" 1}]', "t.json, line 3"),
        ("t.json", "[]", "t.json has no rows"),
        ("t.parquet", FRAME.to_parquet()[:-20], "t.parquet cannot be read"),
        ("t.xlsx", zipped({"a": "b"}), "t.xlsx cannot be read"),
        ("t.xls", "<html><table></table></html>", "t.xls cannot be read"),
        ("t.zip", zipped({"t.csv": CLEAN})[:-30], "t.zip cannot be unzipped"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-9], "t.csv.gz cannot be unzipped"),
        ("t.csv", '""\n""\n', "t.csv is empty"),
        (
            "t.zip",
            zipped({f"{part}/{label}/1.txt": "x" for part in ("test", "train") for label in "ab"}),
            "test, train",
        ),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_a_damaged_file_is_named(tmp_path, name, content, message):
    with pytest.raises(AtcError, match=message):
        read_table(written(tmp_path, content, name))


def test_formulas_stay_text_and_numbers_stay_numbers():
    assert [as_text(cell) for cell in ("=1+1", "@x", "-2", "-1.5e3", "-", "a=b")] == [
        "'=1+1",
        "'@x",
        "-2",
        "-1.5e3",
        "-",
        "a=b",
    ]


def test_csv_neutralises_free_text_but_not_labels():
    output = Output(["=text", "label"], [["=1+1", "=x"], ["a\rb", "-1"]], exact=[1])
    assert filed(output) == b"'=text,label\n'=1+1,=x\n\"a\rb\",-1\n"


def test_chinese_gets_a_byte_order_mark_unless_a_scorer_reads_it():
    output = Output(["id", "label"], [["1", "好"]])
    assert filed(output) == "\ufeffid,label\n1,好\n".encode()
    assert filed(output._replace(for_scorer=True)) == "id,label\n1,好\n".encode()


def test_a_late_chinese_row_still_gives_the_file_its_byte_order_mark():
    output = Output(["id", "text"], [*([str(n), "a" * 999] for n in range(2500)), ["0", "好"], ["1", "b"]] * 2)
    assert filed(output) == output.csv().encode("utf-8-sig")


def test_a_workbook_holds_no_formula_and_changes_no_cell():
    texts = ["=1+1", "007", "1.0", "12345678901234567890", "1e5", "NA", "好", "<r>a & b</r>", "http://example.org"]
    content = filed(Output([*"abcdefghijk"], [[*texts, "-1", "0.25"]]), ".xlsx")
    cells = openpyxl.load_workbook(io.BytesIO(content)).active[2]
    assert [cell.value for cell in cells] == [*texts, -1, 0.25]
    assert {cell.data_type for cell in cells} == {"s", "n"}


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("last", [4, 9])
@pytest.mark.parametrize("other", ["label", "id"])
def test_a_pair_of_bare_quotes_merges_no_rows(tmp_path, separator, last, other):
    texts = ['"' * (n == 3) + f"some text {n}" + '"' * (n == last) for n in range(12)]
    rows = [[text, "ab"[n % 2]] if other == "label" else [str(n), text] for n, text in enumerate(texts)]
    header = ["text", "label"] if other == "label" else ["id", "text"]
    table = read_table(written(tmp_path, "\n".join(map(separator.join, [header, *rows]))))
    assert (table.rows, table.lines) == (rows, [*range(2, 14)])


@pytest.mark.parametrize(
    ("text", "other", "notices"),
    [("Hi\nthanks, Bo", "fine", 0), ("I paid\n1,000", "well, fine", 0), ("Hi\nno, sir\nbye, Bo", "fine", 1)],
)
def test_quoted_lines_as_wide_as_rows_stay_one_cell(tmp_path, text, other, notices):
    rows = [["1", other], ["1", text], ["0", "bad"]]
    table = read_table(written(tmp_path, saved([["label", "text"], *rows])))
    assert (table.rows, len(table.notices)) == (rows, notices)


def with_test(tmp_path, test):
    """A task whose training table has no header."""
    train = written(tmp_path, saved([[f"this is text number {n}", "ab"[n % 2]] for n in range(12)]), "train.csv")
    data = {"train": str(train), "test": str(written(tmp_path, test)), "text": "column1", "label": "column2"}
    return load_task(recipe_from({"name": "t", "data": data, "models": {"naive_bayes": {}}}, "test", tmp_path))


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("id,text\n0,where is my card\n1,it is late again\n", "line 1: this is a header"),
        ("text\nwhere is my card\nit is late again\n", "line 1: this is a header"),
        ("Nr,Nachricht\n0,where is my card\n1,it is late again\n", "line 1: this is a header"),
        ("0,where is my card\n1,it is late again\n", "text seems to be in column2"),
        ("a,where is my card\nb,it is late again\n", "text seems to be in column2"),
    ],
)
def test_columns_known_by_position_are_not_mistaken_in_new_rows(tmp_path, test, message):
    with pytest.raises(AtcError, match=message):
        with_test(tmp_path, test)


@pytest.mark.parametrize("test", ["my card\nlate\n", "my card,a\nlate,b\n", "id,column1\n0,my card\n1,late\n"])
def test_new_rows_for_a_table_without_a_header(tmp_path, test):
    assert with_test(tmp_path, test).test.corpus.text == ["my card", "late"]


def test_a_test_table_whose_label_has_another_name_gets_a_notice(tmp_path):
    task = with_test(tmp_path, "column1,gold\nmy card,a\nlate,b\n")
    assert task.test_labels is None
    assert 'not scored, as it has no labels in "column2". If they are in another column (gold)' in task.notices[-1]


def test_turns_are_ordered_alike_in_every_time_zone(monkeypatch):
    table = frame_table(
        "t", {"text": ["late", "early"], "chat": [1, 1], "at": ["2024-03-31 03:10", "2024-03-31 02:30"]}
    )
    columns = Columns(text="text", label="label", dialogue="chat", order="at")
    try:
        monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        corpus = build_dataset(table, Reading(columns, Context(), "en", False, Segmenter())).corpus
    finally:
        monkeypatch.undo()
        time.tzset()
    assert corpus.text == ["early", "late"]
