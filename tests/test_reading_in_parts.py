"""A table read a part at a time is the table read whole; the limits on tables; and fuzzing."""

import gzip
import io
import json
import random
import sys
import tracemalloc
import zipfile

import pandas as pd
import pytest
import xlsxwriter
from test_tables import saved, written, zipped

from atc.data.readers import delimited, opened, pieces, read_parts, read_table
from atc.data.readers.opening import STDIN
from atc.data.readers.typed import frame_table
from atc.data.table import MAX_CELL
from atc.errors import AtcError

NAMES = ["text", "label"]
CHINESE = "这家饭店的服务很好，我们下次还会再来"


def in_parts(path, size=400, names=NAMES, **where):
    with pytest.MonkeyPatch.context() as patch, opened(path) as source:
        patch.setattr(pieces, "PIECE_BYTES", size)
        return list(read_parts(source, names, **where))


def joined(parts):
    return [row for part in parts for row in part.rows], [line for part in parts for line in part.lines]


def awkward_rows(seed, count=600):
    choose = random.Random(seed).choices
    return [["x" + "".join(choose([*'ab好😀 ,;\t"\n\x85]}\\', "\r\n"], k=9)) + "y", str(n % 3)] for n in range(count)]


def frame(rows):
    return pd.DataFrame(rows, columns=NAMES)


FORMATS = {
    "t.csv": lambda rows: saved([["A title"], NAMES, *rows], ending="\r\n"),
    "t.tsv": lambda rows: saved([NAMES, *rows], "\t"),
    "mac.csv": lambda rows: saved([NAMES, *rows], ";", "\r\n").replace("\r\n", "\r"),
    "wide.csv": lambda rows: saved([NAMES, *rows]).encode("utf-16"),
    "gbk.csv": lambda rows: saved([NAMES, *([f"这家饭店的服务很好{text}", n] for text, n in rows)]).encode("gb18030"),
    "escaped.csv": lambda rows: "text,label\n" + "".join(f'"a \\"{n}\\" b\nc, d",{n}\n' for _, n in rows),
    "bare.tsv": lambda rows: "text\tlabel\n" + "".join(f"{t}\t1\n" for t in ['"a" b', '"c', *['"d"', "e"] * 300]),
    "t.csv.gz": lambda rows: gzip.compress(saved([NAMES, *rows]).encode()),
    "t.zip": lambda rows: zipped({"t.csv": saved([NAMES, *rows])}),
    "folders.zip": lambda rows: zipped({f"{label}/{n}.txt": text for n, (text, label) in enumerate(rows[:99])}),
    "t.jsonl": lambda rows: frame(rows).to_json(orient="records", lines=True, force_ascii=False),
    "long.jsonl": lambda rows: frame([["long " * 200, "0"], *rows[1:]]).to_json(orient="records", lines=True),
    "t.json": lambda rows: frame(rows).to_json(orient="records", force_ascii=False),
    "indented.json": lambda rows: frame(rows).to_json(orient="records", indent=1),
    "t.parquet": lambda rows: frame(rows).to_parquet(),
    "t.train": lambda rows: "".join(f"__label__{label} text {n}\n" for n, (_, label) in enumerate(rows)),
    "t.txt": lambda rows: "".join(f"line {n}\r\n\r\n" for n in range(len(rows))),
}


@pytest.mark.parametrize("name", FORMATS)
def test_the_parts_of_a_table_add_up_to_it_wherever_they_are_cut(tmp_path, name):
    path = written(tmp_path, FORMATS[name](awkward_rows(0)), name)
    whole = read_table(path, NAMES, bare="text")
    assert len(whole.rows) in (99, 600, 602)
    for size in (301, 400, 517):
        parts = in_parts(path, size, bare="text")
        assert len(parts) > 2
        assert joined(parts) == (whole.rows, whole.lines)
        assert (parts[-1].columns, parts[-1].notices) == (whole.columns, whole.notices)


@pytest.mark.parametrize("name", ["t.csv", "wide.csv", "t.csv.gz", "t.json", "t.jsonl", "t.parquet", "t.txt"])
def test_standard_input_is_known_by_its_content(tmp_path, monkeypatch, name):
    path = written(tmp_path, FORMATS[name](awkward_rows(1, 30)), name)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    parts = in_parts(STDIN, bare="text")
    assert joined(parts)[0] == read_table(path, NAMES, bare="text").rows
    assert any("each line is read as a text" in notice for notice in parts[-1].notices) == (name == "t.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_an_encoding_that_shows_late_in_a_pipe_is_still_found(monkeypatch, encoding):
    rows = [["plain words", "0"]] * 200 + [[CHINESE, "1"]] * 40
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved([NAMES, *rows]).encode(encoding))))
    assert joined(in_parts(STDIN))[0] == rows


@pytest.mark.parametrize(("encoding", "text"), [("gbk", CHINESE), ("cp1251", "очень хорошая гостиница и персонал")])
def test_a_file_that_starts_in_english_is_judged_by_its_other_lines(tmp_path, encoding, text):
    rows = [[text[:2], "0"], *[["plain words of an English review " * 10, "0"]] * 100, *[[text, "1"]] * 40]
    path = written(tmp_path, saved([NAMES, *rows]).encode(encoding))
    assert read_table(path, NAMES).rows == joined(in_parts(path, 4000))[0] == rows


@pytest.mark.parametrize("line", ["Text", "label", "reach me by phone, text, mail"])
def test_a_line_of_text_that_names_a_column_is_no_header(tmp_path, line):
    lines = ["my card is lost", "where is it", line, "top up"]
    assert read_table(written(tmp_path, "\n".join(lines), "t.txt"), NAMES, bare="text")["text"] == lines
    for table in ("\ntext\nhello", "A title\nid,text\n1,hello"):
        assert read_table(written(tmp_path, table, "t.txt"), NAMES, bare="text")["text"] == ["hello"]


def test_late_damage_totals_and_faults_are_found_at_their_lines(tmp_path):
    start = "text,label\n" + "好 enough,1\n" * 200
    parts = in_parts(written(tmp_path, start.encode() + b"a\xffb,0\nTotal,200\n" + b",\n" * 600))
    assert len(joined(parts)[0]) == 201
    assert [notice.split("line ")[1][:3] for notice in parts[-1].notices] == ["202", "203"]
    for name, content in {
        "t.csv": start + "one, two,0\n",
        "open.csv": start + '"one, two,0\n' + "more,1\n" * 200,
        "t.jsonl": '{"text": "a"}\n' * 201 + "{\n",
        "t.json": "[\n" + '{"text": "a"},\n' * 200 + '{"text" 1}]',
    }.items():
        with pytest.raises(AtcError, match="line 202"):
            in_parts(written(tmp_path, content, name))


def test_a_json_object_of_many_pieces_is_held(tmp_path):
    [table] = in_parts(written(tmp_path, frame(rows := awkward_rows(2, 60)).to_json(), "t.json"))
    assert table.rows == rows


def lying_zip(name):
    """It says that its member unpacks to 900 MB."""
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.writestr(name, "text,label\na,1\n")
        file.filelist[0].file_size = 900_000_000
    return archive.getvalue()


def far_corner():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["text", "a"])
        sheet.write(1_048_575, 90, "stray")
    return file.getvalue()


def packed(start, repeated, megabytes):
    return gzip.compress(start) + gzip.compress(repeated * (1_000_000 // len(repeated)), 1) * megabytes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("line.csv.gz", lambda: packed(b"text,label\na,1\n", b"a", 100), "line 3: this line is over the limit"),
        ("cell.csv.gz", lambda: packed(b'text,label\n"', b"a" * 999 + b"\n", 100), "line 2: a quote opens a cell"),
        ("t.json.gz", lambda: packed(b'[{"text": "', b"a", 100), "item 1 is not valid JSON, or is over the limit"),
        ("t.csv.gz", lambda: gzip.compress(b"a,1\n" * 250_000) * 5000, "over 200 times its size"),
        ("t.zip", lambda: lying_zip("t.csv"), "over 200 times its size"),
        ("t.xlsx", lambda: lying_zip("xl/sharedStrings.xml"), "over 200 times its size"),
        ("corner.xlsx", far_corner, "stray cell"),
        ("wide.csv", lambda: "text" + ",c" * 20_000 + "\n" + "a\n" * 200, "20,001 columns"),
        ("keys.jsonl", lambda: "".join(f'{{"k{n}":1}}\n' for n in range(17_000)), "17,000 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_what_is_past_a_limit_is_refused_in_little_memory(tmp_path, name, content, message):
    path = written(tmp_path, content(), name)
    tracemalloc.start()
    try:
        with pytest.raises(AtcError, match=message):
            read_table(path, NAMES)
        assert tracemalloc.get_traced_memory()[1] < 9 * MAX_CELL
    finally:
        tracemalloc.stop()


def test_a_cell_may_reach_the_limit_but_not_pass_it(tmp_path):
    assert frame_table("t", {"text": ["a" * MAX_CELL]}).lines == [1]
    with pytest.raises(AtcError, match="line 2: a cell is over the limit"):
        frame_table("t", {"text": ["a", "a" * (MAX_CELL + 1)]})
    text = ("a" * 9999 + "\n") * 300
    assert read_table(written(tmp_path, saved([NAMES, [text, "1"], ["b", "0"]])), NAMES)["text"] == [text, "b"]


def test_quotes_that_never_close_are_not_searched_again_and_again():
    class Counted(list):
        taken = 0

        def __getitem__(self, index):
            self.taken += 1
            return super().__getitem__(index)

    lines = Counted(['a","b\n'] * 1000)
    assert len(list(delimited._rows(lines, ",", {}))) == 1000
    assert lines.taken < 4000


BITS = [*'",;\t\n\r []{}:\\\0', "text", "label", "1", "__label__", '"a"', "null", "好", '"columns"', '"data"', "Total"]


@pytest.mark.parametrize("seed", range(2))
def test_no_damage_ends_in_a_traceback_or_in_ragged_rows(tmp_path, seed):
    dice, outcomes = random.Random(seed), []
    intact = {name: make(awkward_rows(seed, 12)) for name, make in FORMATS.items() if name != "bare.tsv"}
    intact["split.json"] = frame(awkward_rows(seed, 3)).to_json(orient="split")
    intact["nested.json"] = json.dumps({"text": {"0": {"a": [1]}}, "label": {"0": None}})
    for _ in range(300):
        name = dice.choice(list(intact))
        content = bytearray(intact[name].encode() if isinstance(intact[name], str) else intact[name])
        # A third are made of such bits alone.
        del content[dice.choice([0, len(content), len(content)]) :]
        for _ in range(dice.randint(1, 3 if content else 14)):
            at = dice.randint(0, len(content))
            content[at : at + dice.choice([0, 1, 1, 5])] = dice.choice(BITS).encode()
        path, names = written(tmp_path, bytes(content), name), dice.choice([(), ["text"]])
        try:
            parts = in_parts(path, 60, names) if dice.random() < 0.5 else [read_table(path, names)]
        except AtcError:
            outcomes.append(False)
        else:
            assert all(len(row) == len(part.columns) for part in parts for row in part.rows)
            assert joined(parts)[1] == sorted({*joined(parts)[1]})
            outcomes.append(True)
    assert 50 < sum(outcomes) < 250
