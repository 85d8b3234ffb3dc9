"""`atc predict` on tables of many parts, here parts of a few hundred bytes."""

import gc
import io
import json
import os
import random
import shutil
import signal
import sys
import tracemalloc

import openpyxl
import pytest
from project import COLUMNS, DATA, parse_csv
from test_tables import saved, written

from atc.cli.predict import predict
from atc.data.readers import pieces
from atc.data.readers.opening import STDIN
from atc.deploy import streaming
from atc.deploy.predictor import Predictor
from atc.errors import AtcError
from atc.recipe.schema import Columns

PLAIN, DIALOGUES = Columns(text="line", label="funny"), Columns(**DATA)


@pytest.fixture
def in_process(monkeypatch):
    """The command sets these for its whole process."""
    monkeypatch.setattr(gc, "set_threshold", lambda *_: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch, in_process):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 500)
    monkeypatch.setattr(streaming, "_BATCH_ROWS", 7)


def pipe(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(source := io.BytesIO(content.encode())))
    return source


def batches(path, columns):
    with streaming.streamed(path, columns) as stream:
        return list(stream.batches(2)), stream.notices


def mixed(rows, reach):
    """Each row moves up to `reach` places."""
    dice = random.Random(reach)
    return sorted(rows, key=lambda row: int(row[0]) + dice.uniform(0, reach))


@pytest.mark.parametrize(("reach", "fewest"), [(0, 12), (4, 4), (1000, 1)])
@pytest.mark.parametrize("piped", [False, True])
def test_batches_keep_rows_in_order_and_dialogues_whole(project, monkeypatch, reach, fewest, piped):
    # A spreadsheet may spell one dialogue's number in two ways.
    rows = [[n, scene + ".0" * (turn == "1"), turn, *rest] for n, scene, turn, *rest in mixed(project.test, reach)]
    pipe(monkeypatch, content := saved([COLUMNS, *rows]))
    found, _ = batches(STDIN if piped else written(project.path, content), DIALOGUES)
    assert [row for batch in found for row in batch.rows] == rows
    assert sum(len({*map(float, batch["scene"])}) for batch in found) == 20
    assert len(found) >= fewest


@pytest.mark.parametrize("reach", [0, 1000])
def test_streaming_changes_no_answer(finished, project, capsys, reach):
    run, rows = finished / "runs/recipe", mixed(project.test, reach)
    project.table("new.csv", rows)
    predict(run, project / "new.csv", proba=True, workers=1)
    printed, predictor = capsys.readouterr(), Predictor(run, workers=1)
    whole = predictor.predict(predictor.read(project / "test.csv").corpus).proba[:, 1]
    assert [row["id"] for row in parse_csv(printed.out)] == [row[0] for row in rows]
    proba = [float(row["proba_funny_1"]) for row in parse_csv(printed.out)]
    assert proba == pytest.approx([whole[int(row[0])] for row in rows], abs=1e-4)
    assert f": {len(rows)} rows" in printed.err


def test_rows_without_an_id_are_numbered_across_batches(finished, project, capsys):
    shutil.copytree(finished / "runs/recipe", project / "run")
    manifest = json.loads((project / "run/run.json").read_text("utf-8"))
    manifest["columns"]["id"] = None
    (project / "run/run.json").write_text(json.dumps(manifest), "utf-8")
    predict(project / "run", project / "test.csv", submission=True, model="linear", workers=1)
    assert [row["ID"] for row in parse_csv(capsys.readouterr().out)] == [*map(str, range(len(project.test)))]


def test_a_submission_a_workbook_and_abstaining_span_batches(finished, project, capsys):
    run = finished / "runs/recipe"
    predict(run, project / "test.csv", submission=True, workers=1)
    assert capsys.readouterr().out == (run / "submission.csv").read_text()
    predict(run, project / "test.csv", project / "out.xlsx", precision=90, workers=1)
    _, *rows = openpyxl.load_workbook(project / "out.xlsx").active.values
    assert [row[0] for row in rows] == [*range(len(project.test))]
    assert f"Answered {sum(row[6] is not None for row in rows)} of {len(rows)} rows" in capsys.readouterr().err


@pytest.mark.parametrize("option", [{"proba": True}, {"precision": 95}])
def test_a_submission_refuses_what_it_has_no_place_for(finished, option):
    with pytest.raises(AtcError, match=f"leave out --{next(iter(option))}"):
        predict(finished / "runs/recipe", finished / "test.csv", submission=True, **option)


def test_a_late_fault_leaves_the_old_output_and_no_other_file(finished, project):
    project.table("new.csv", [*project.test, ["999", "99", "soon", "A", "hello", "0"]])
    (project / "out.csv").write_text("old")
    before = {*project.path.iterdir()}
    with pytest.raises(AtcError, match=f'line {len(project.test) + 2}: "turn" is "soon"'):
        predict(finished / "runs/recipe", project / "new.csv", project / "out.csv", workers=1)
    assert ((project / "out.csv").read_text(), {*project.path.iterdir()}) == ("old", before)


def test_a_fault_in_a_file_shows_before_its_first_batch(tmp_path):
    path = written(tmp_path, "line,id\n" + "fine,1\n" * 500 + "one,too,many\n")
    with pytest.raises(AtcError, match="line 502"), streaming.streamed(path, PLAIN):
        pass


def test_dialogues_that_overlap_for_too_long_are_refused_and_adjacent_ones_never(project, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_BYTES", 1000)
    assert batches(project / "test.csv", DIALOGUES)
    project.table("new.csv", [*project.test[1:], project.test[0]])
    with pytest.raises(AtcError, match=r"line 2: .* Sort the table by dialogue"):
        batches(project / "new.csv", DIALOGUES)


def test_a_pipe_is_answered_before_it_ends(monkeypatch):
    source = pipe(monkeypatch, "a text\n" * 100_000)
    with streaming.streamed(STDIN, PLAIN) as stream:
        assert next(stream.batches(2)).rows[0] == ["a text"]
        assert source.tell() < 20_000


def test_a_key_that_comes_late_is_kept_from_a_file_and_named_for_a_pipe(tmp_path, monkeypatch):
    records = [*[{"line": "a"}] * 200, *[{"note": "b", "line": "c"}] * 200, *[{"note": "d"}] * 200]
    pipe(monkeypatch, content := "\n".join(map(json.dumps, records)))
    found, notices = batches(written(tmp_path, content, "t.jsonl"), PLAIN)
    assert {(*row,) for batch in found for row in batch.rows} == {("a", ""), ("c", "b"), ("", "d")}
    assert notices == []
    found, [notice] = batches(STDIN, PLAIN)
    assert {(*row,) for batch in found for row in batch.rows} == {("a",), ("c",), ("",)}
    assert 'left out: "note"' in notice


def test_memory_does_not_grow_with_the_table(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 10_000)
    monkeypatch.setattr(streaming, "_BATCH_ROWS", 100)
    peaks = []
    for count in (800, 800, 6400):
        path = written(tmp_path, saved([COLUMNS, *([n, n // 2, n, "A", "so, what? " * 9, 0] for n in range(count))]))
        tracemalloc.start()
        with streaming.streamed(path, DIALOGUES) as stream:
            assert sum(len(batch.rows) for batch in stream.batches(2)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_a_command_that_is_terminated_while_it_writes_leaves_no_file(project):
    stop = "    def predict(self, texts):\n        if len(texts) == 1:\n            os.kill(os.getpid(), signal.SIGTERM)\n        return self.guess(texts)"
    project.plugin("mine", stop)
    project.recipe(models=["mine"], plugins=["mine.py"], folds=3)
    project.atc("run", "recipe.yaml", "--workers", "1")
    # The first batch ends with the long dialogue, and the second is the last row alone.
    project.table("new.csv", [*([n, 0, n, "A", "hi", 0] for n in range(10_001)), [0, 1, 0, "A", "hi", 0]])
    before = {*project.path.iterdir()}
    project.atc("predict", "runs/recipe", "new.csv", "-o", "out.csv", "--plugin", "mine.py", status=143)
    assert {*project.path.iterdir()} - before <= {project / "__pycache__"}
