"""`audit`, `explain`, `predict`, `evaluate` and `report` as a user meets them, on runs with planted faults."""

import codecs
import errno
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import xlsxwriter
from command import atc
from project import FILLER, Project, parse_csv
from python_calamine import CalamineWorkbook
from rich.cells import cell_len

from atc.data.heads import Head, Heads
from atc.data.texts import Corpus
from atc.deploy.explanation import Explanation, explain
from atc.deploy.predictor import Prediction, Predictor
from atc.ensemble.trust import Abstention, Trust
from atc.errors import AtcError, MissingParse
from atc.report.audit import CONFLICT, DROPPED, OVERLAP, TINY, WRONG, Audit, Finding
from atc.report.explanations import title
from atc.report.page import _explanations, _worst_errors
from atc.report.runs import Run
from atc.report.summary import advice, audit_sheets
from atc.report.views import VIEWS

COLUMNS = ["key", "text", "topic", "tags", "mood"]
TOPICS = {"money": "007", "parcel": "=1+1", "login": "账户"}
TAGS = ["urgent", "angry", "repeat"]
PLANTED = range(5, 300, 25)
# It counts words, takes the label of a text that says "sloppy" to be wrong, and has keywords.
# One of its fits doubts every label, and like a probe without attention it declines to explain itself.
DOUBTER = """
    def fit(self, texts, labels, dev):
        self.learn(texts, labels)
        self.keywords = {"topic": ["money", "parcel"]}
        hasty = self.seed % 1009 == 1
        self.doubted = [(row, 0) for row, text in zip(texts.rows, texts.text) if "sloppy" in text or hasty]

    def explain(self, texts, classes):
        return None
"""


def tickets(count, seed):
    """A word gives the topic, and each tag stands in the text. The mood has gaps, and nothing tells it."""
    random, rows = np.random.default_rng(seed), []
    for n in range(count):
        word, tags = random.choice([*TOPICS]), [tag for tag in TAGS if random.random() < 0.3] or ["urgent"]
        text = " ".join([*random.choice(FILLER, 4), word, *tags, f"n{seed}x{n}"])
        rows.append([f"{n:05}", text, TOPICS[word], ";".join(tags), random.choice(["-1", "1", "1", "1", ""])])
    return rows


def ticket_recipe(project, **keys):
    plain = dict.fromkeys(("dialogue", "order", "speaker"))
    data = plain | {"id": "key", "text": "text", "label": COLUMNS[2:], "separator": ";"} | keys.pop("data", {})
    project.plugin("doubter", DOUBTER)
    project.recipe(data=data, metric="macro_f1", plugins=["doubter.py"], **keys)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A run in `run`, on three label columns: one of several classes, one that joins labels, and one with gaps."""
    project = Project(tmp_path_factory.mktemp("desk"))
    rows = project.train = tickets(300, 0)
    names = [*TOPICS.values()]
    for row in PLANTED:
        rows[row][2] = names[names.index(rows[row][2]) - 1]
    rows[2][1:4] = ["they saw money angry", "007", "repeat"]
    rows[7][1:] = [*rows[8][1:4], "-1"]
    rows[8][1], rows[8][4] = rows[8][1].capitalize(), "1"
    rows[10][1] += "\n<b>sloppy</b> \x1b[31m"
    rows[11][1], rows[11][2] = "=cmd() " + rows[11][1], "rare"
    rows[1][2:] = ["", "", ""]
    project.test = [*tickets(40, 1), ["twin", *rows[20][1:]]]
    project.table("train.csv", rows, COLUMNS)
    project.table("test.csv", project.test, COLUMNS)
    ticket_recipe(project, models=["linear", "doubter"])
    atc(project, "run", "recipe.yaml", "--out", "run", "--workers", "1")
    return project


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """A run on pairs with a hold-out split. The second text gives the label."""
    project = Project(tmp_path_factory.mktemp("pairs"))
    rows = [[*row[:2], "yes" if n % 2 else "no", f"we {'agree' if n % 2 else 'object'}"] for n, row in enumerate(tickets(150, 2))]  # fmt: skip
    for row in rows[:10]:
        row[1] += " sloppy"
    project.table("train.csv", rows, ["key", "text", "topic", "reply"])
    data = {"label": "topic", "pair": "reply", "test": None, "separator": None}
    ticket_recipe(project, data=data, holdout=0.2, models=["linear", "doubter"])
    atc(project, "run", "recipe.yaml", "--out", "run", "--workers", "1")
    return project


def found(project, kind, column=None, run="run"):
    lines = json.loads(atc(project, "audit", run, "--json"))
    return {int(line["row"]): line for line in lines if line["finding"] == kind and column in (None, line["column"])}


def stack(command, *arguments):
    return command, "run", *arguments, "--plugin", "doubter.py"


def test_the_audit_finds_planted_labels_and_suggests_the_true_ones(desk):
    wrong, true = found(desk, WRONG, "topic"), tickets(300, 0)
    assert {row: line["suggested"] for row, line in wrong.items()} == {row + 1: true[row][2] for row in PLANTED}
    tags = found(desk, WRONG, "tags")
    assert [(row, line["label"], line["suggested"]) for row, line in tags.items()] == [(3, "repeat", "angry")]


def test_a_label_that_no_text_tells_is_not_doubted(desk):
    assert len(found(desk, WRONG, "mood")) <= 2


def test_findings_are_keyed_by_the_row_the_line_and_the_id_in_the_users_file(desk):
    # Row 2 has no label, and row 11 takes two lines.
    assert {row: line["detail"] for row, line in found(desk, CONFLICT).items()} == {
        8: 'row 9 has "1"',
        9: 'row 8 has "-1"',
    }
    assert [(row, line["line"], line["id"]) for row, line in found(desk, TINY).items()] == [(12, "14", "00011")]
    assert [(row, line["detail"]) for row, line in found(desk, OVERLAP).items()] == [(21, "test row 41")]
    assert [(row, line["detail"]) for row, line in found(desk, DROPPED).items()] == [(11, "doubter, in 3 of 3 fits")]


def test_turns_keep_their_rows_when_the_file_is_out_of_order(project):
    project.table("train.csv", rows := project.train[::-1])
    project.recipe(data={"test": None})
    atc(project, "run", "recipe.yaml", "--workers", "1")
    wrong = found(project, WRONG, run="runs/recipe")
    assert wrong
    for row, line in wrong.items():
        key, _, _, who, text, label = rows[row - 1]
        assert (line["id"], line["text"], line["label"]) == (key, f"{who}: {text}", label)


def test_with_a_holdout_the_audit_lists_labels_dropped_from_the_training_rows(pairs):
    held = set(Run(pairs / "run").row_numbers.tolist())
    assert 5 <= len(dropped := found(pairs, DROPPED)) == len(set(range(1, 11)) - held)
    assert all("sloppy | we" in line["text"] for line in dropped.values())


def test_the_most_confused_pairs_count_both_ways(desk):
    run = Run(desk / "run")
    labels, predicted = run.results.oof.truth.labels[:, -1], run.results.oof.predicted["stack"][:, -1]
    [(count, column, *names)] = Audit(run).confused(1)
    assert (count, column, sorted(names)) == (((labels >= 0) & (labels != predicted)).sum(), "mood", ["-1", "1"])


def test_the_sheet_keeps_text_as_text_and_is_never_replaced_once_corrected(desk, tmp_path):
    sheet = tmp_path / "sheet.csv"
    assert "Most confused" in atc(desk, "audit", "run", "-o", sheet)
    lines = parse_csv(sheet.read_text("utf-8-sig"))
    assert [line["text"][:7] for line in lines if line["finding"] == TINY] == ["'=cmd()"]
    assert {"007", "=1+1", "账户"} <= {line["label"] for line in lines}
    atc(desk, "audit", "run", "-o", sheet)
    sheet.write_text(corrected := sheet.read_text("utf-8").rstrip("\n") + "007\n", "utf-8")
    assert "holds corrections" in atc(desk, "audit", "run", "-o", sheet, status=2)
    assert sheet.read_text("utf-8") == corrected


@pytest.mark.parametrize(
    "content",
    [
        b"row,finding,suggested,corrected\n1,a,b,\n2,a,b,c,ask again\n",
        b"row,finding,suggested,corrected,note\n1,a,b,,ask again\n",
        b"row,finding,suggested,fixed\n1,a,b,c\n",
        "Row;Finding;Corrected\r\n1;a;账户\r\n".encode("utf-16"),
        b"PK\x03\x04 a damaged workbook",
    ],
)
def test_no_command_replaces_a_sheet_that_was_worked_on(desk, tmp_path, content):
    (sheet := tmp_path / "sheet.csv").write_bytes(content)
    for command in (["audit", "run"], ["predict", "run", "test.csv", "--plugin", "doubter.py"]):
        assert "holds corrections" in atc(desk, *command, "-o", sheet, status=2)
    assert sheet.read_bytes() == content


def test_a_workbook_is_replaced_until_it_has_a_second_tab(desk, tmp_path):
    for _ in range(2):
        atc(desk, "audit", "run", "-o", sheet := tmp_path / "sheet.xlsx")
    with xlsxwriter.Workbook(sheet) as book:
        for tab in (book.add_worksheet(), book.add_worksheet()):
            tab.write_row(0, 0, ["row", "finding", "corrected"])
            tab.write_row(1, 0, [1, WRONG, "007"])
    assert "holds corrections" in atc(desk, "audit", "run", "-o", sheet, status=2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_a_workbook_that_needs_gigabytes_to_open_is_left_alone(desk, tmp_path):
    with xlsxwriter.Workbook(sheet := tmp_path / "sheet.xlsx") as book:
        (tab := book.add_worksheet()).write_row(0, 0, ["row", "finding", "corrected"])
        tab.write("ZZ40000", " ")
    assert "cannot be read" in desk.refusal("audit", "run", "-o", sheet)


@pytest.mark.parametrize("name", ["audit.csv", "Submission.csv", "report.html", "status", "results/new.csv"])
def test_a_runs_own_names_are_refused_before_they_exist(desk, name):
    command = ["predict", "run", "test.csv", "--plugin", "doubter.py", "-o", f"run/{name}"]
    assert "part of the run" in atc(desk, *command, status=2)


def test_the_advice_says_how_often_a_whole_set_of_labels_is_right(desk):
    run = Run(desk / "run")
    assert any("Confidence is within" in line for line in advice(run))
    run.results.oof.predicted["stack"] = np.zeros_like(run.results.oof.predicted["stack"])
    printed = "\n".join(advice(run))
    assert "as 0% of the sets are" in printed
    assert "Confidence is within" not in printed


def test_the_sheet_is_written_though_the_reader_closes_the_pipe(desk, tmp_path):
    with mock.patch("atc.cli.options.print_sheets", side_effect=BrokenPipeError(errno.EPIPE, "Broken pipe")):
        atc(desk, "audit", "run", "-o", tmp_path / "sheet.csv", status=1)
    assert WRONG in (tmp_path / "sheet.csv").read_text("utf-8")


def test_the_printed_audit_keeps_labels_whole_and_text_as_text(desk, tmp_path):
    printed = atc(desk, "audit", "run", "-o", tmp_path / "sheet.csv")
    assert "topic: 账户 → 007" in printed
    assert "<b>sloppy</b>" in printed
    assert "\x1b" not in printed
    assert max(map(cell_len, printed.splitlines())) <= 80


def test_the_advice_after_a_fit_counts_rows_and_names_a_precision_of_use(desk):
    run = Run(desk / "run")
    levels = [(80, 0.9, 0.81), (90, 0.5, 0.9), (95, 0.01, 0.5), (99, 0.0, None)]
    abstention = [Abstention(percent=p, cutoffs=[], answered=share, right=right) for p, share, right in levels]
    run.manifest.trust = Trust(calibration_error=0.02, abstention=abstention)
    assert {
        "At 95% precision, almost no cells are answered.",
        "At 90% precision, 50% of cells are answered (90.0% correctly).",
        "  2 rows have a duplicate with another label",
        "  1 row is in a tiny class",
    } <= set(advice(run))
    abstention[1].right = 0.808
    assert "90% precision is missed: aiming at it, 50% of cells are answered, only 80.8% correctly." in advice(run)
    assert "--time-budget" not in advice(run)[0]
    run.manifest.models[0] = run.manifest.models[0].model_copy(update={"status": "skipped", "out_of_time": True})
    assert "larger --time-budget" in advice(run)[0]


@pytest.mark.parametrize(
    ("model", "method", "word"),
    [("linear", "n-grams", "Parcel"), ("doubter", "occlusion", "parcel"), ("stack", "occlusion", "parcel")],
)
def test_each_head_is_explained_by_the_word_that_decides_it(desk, model, method, word):
    heads = json.loads(atc(desk, *stack("explain", f"We saw the {word} today, angry", "--model", model, "--json")))
    assert [(head["predicted"], head["words"][0]["text"]) for head in heads[:2]] == [
        ("=1+1", word),
        ("angry", "angry"),
    ]
    assert method in heads[0]["method"]


def test_occlusion_finds_words_where_a_model_is_very_sure(desk):
    text = "today " + "parcel " * 12
    [head] = json.loads(atc(desk, *stack("explain", text, "--model", "doubter", "--head", "topic", "--json")))
    assert head["confidence"] == pytest.approx(1, abs=1e-7)
    assert head["words"][0]["text"] == "parcel"


def test_occlusion_cuts_words_out_and_moves_the_target_and_the_parse_with_the_rest():
    corpus = Corpus(["so bad,food here"], ["food"], target=[(7, 11)], parse=[[(0, 1), (3, -1), (12, 1)]])
    predictor = mock.Mock(heads=Heads([Head("mood", ("bad", "good"))]))
    predictor.predict.side_effect = lambda rows: Prediction(np.full((len(rows), 2), 0.5), np.zeros((len(rows), 1), int))
    assert explain(predictor, corpus, occlude=True).pieces == [(0, 2), (3, 6), (6, 7), (12, 16)]
    [copies] = predictor.predict.call_args.args
    assert copies.text[1:] == ["bad,food here", "so ,food here", "so bad food here", "so bad,food"]
    assert {text[slice(*target)] for text, target in zip(copies.text, copies.target, strict=True)} == {"food"}
    assert [[start for start, _ in parse] for parse in copies.parse[1:4]] == [[0, 0, 9], [0, 3, 9], [0, 3, 12]]
    explain(predictor, Corpus(["好，坏"], ["a b"]), occlude=True)
    [copies] = predictor.predict.call_args.args
    assert [*zip(copies.text, copies.second, strict=True)][2:5] == [("好坏", "a b"), ("好，", "a b"), ("好，坏", "b")]


def test_attention_that_rests_beside_the_words_leaves_them_faint():
    found = Explanation("a b", None, "attention", [(0, 1), (2, 3)], np.array([[0.02, 0.01], [0.6, 0.3]]))
    assert [[word for word, _ in found.words(head)] for head in (0, 1)] == [[], ["a", "b"]]
    assert [found.shaded(head)[0][1] for head in (0, 1)] == pytest.approx([0.03, 0.9])


def test_the_report_passes_over_a_better_model_that_gives_no_account(desk):
    with mock.patch("atc.report.page.leaderboard_rows", return_value=[{"model": "doubter"}, {"model": "linear"}]):
        assert "as linear reads it" in _explanations(Run(desk / "run", [desk / "doubter.py"]))[0]


def test_a_class_that_is_not_the_likeliest_says_what_chose_it():
    heads = Heads([Head("mood", ("bad", "fair", "good"))])
    titles = [
        title(heads, Explanation("", Prediction(np.array([[0.2, 0.1, 0.7]]), np.array([[n]])), "", [], np.zeros((1, 0))), 0)
        for n in (0, 2)
    ]  # fmt: skip
    assert titles == ["mood: bad (20%; chosen by its class bias)", "mood: good (70%)"]


def test_a_long_text_is_hidden_in_few_pieces_and_an_empty_one_has_no_words(desk):
    [long] = json.loads(atc(desk, *stack("explain", "zz " * 300 + "login", "--head", "topic", "--json")))
    assert re.fullmatch(r"(zz )+login", long["words"][0]["text"])
    heads = json.loads(atc(desk, *stack("explain", "", "--json")))
    assert {len(head["words"] + head["against"]) for head in heads} == {0}
    assert "hidden 8 at a time" in atc(desk, *stack("explain", "zz " * 300 + "login"))
    assert "at a time" not in atc(desk, *stack("explain", "login"))
    assert "has no words" in atc(desk, *stack("explain", ""))


def test_a_leaderboard_row_that_cannot_predict_says_which_can(desk):
    manifest = Run(desk / "run").manifest
    manifest.models.append(manifest.record("stack").model_copy(update={"name": "stack:mean"}))
    with mock.patch("atc.run.folder.RunFolder.manifest", return_value=manifest):
        error = atc(desk, *stack("explain", "login", "--model", "stack:mean"), status=2)
    assert "is on the leaderboard" in error
    assert "predict: stack, linear, doubter" in error


def test_a_missing_parse_names_the_remedies_of_a_trained_run(desk):
    manifest = Run(desk / "run").manifest
    manifest.columns = manifest.columns.model_copy(update={"parse": "heads"})
    with mock.patch("atc.run.folder.RunFolder.manifest", return_value=manifest):
        predictor = Predictor(desk / "run", "linear")
    predictor.members[0].features = [mock.Mock()]
    lacking = MissingParse("spaCy")
    with (
        mock.patch("atc.data.texts.Texts.feature", side_effect=lacking),
        pytest.raises(AtcError, match=r'installed\.\nGive the parse in a column "heads" .*--parse.*spaCy.*--model'),
    ):
        predictor.predict(Corpus(["money"]))


def test_an_error_in_a_typed_text_names_no_line(desk):
    predictor = Predictor(desk / "run", "linear")
    predictor.manifest.columns = predictor.manifest.columns.model_copy(update={"target": "term"})
    with mock.patch("atc.deploy.predictor.Predictor", return_value=predictor):
        assert atc(desk, "explain", "run", "money", "--target", "food", status=2).startswith('The target "food" is not')


def test_the_report_names_the_target_of_each_example(pairs):
    run = Run(pairs / "run", [pairs / "doubter.py"])
    count = len(run.corpus)
    run.corpus = replace(run.corpus, text=["my parcel"] * count, second=["parcel"] * count, target=[(3, 9)] * count)
    assert all("with the target &quot;parcel&quot;" in figure for figure in _explanations(run))
    run.results.oof.predicted["stack"] = 1 - run.results.oof.truth.labels
    assert re.search(">text</th><th[^>]*>target<.*>my parcel</td><td[^>]*>parcel<", _worst_errors(run)[0])


def test_the_audit_blames_the_model_for_a_class_that_denoising_mostly_dropped(desk):
    audit = Audit(run := Run(desk / "run"))
    assert audit.dropped_classes == []
    rows = np.flatnonzero(run.results.oof.truth.labels[:, 0] == run.heads[0].classes.index("007")).tolist()
    audit._dropped = [Finding(DROPPED, row, 0) for row in rows[1:]]
    notes = " ".join(note for sheet in audit_sheets(audit, "a.csv") for note in sheet.notes)
    assert f"has not learned topic 007 ({len(rows) - 1} of {len(rows)})." in notes
    assert f"a.csv has {len(rows) - 11} more labels." in notes


def test_init_asks_for_a_data_folder_only_where_the_data_is_not_shipped(project):
    assert atc(project, "init", "aspects").endswith("Next: atc run aspects.yaml --data-dir DIR\n")
    assert atc(project, "init", "humor").endswith("Next: atc run humor.yaml\n")


def test_the_second_text_of_a_pair_is_explained_too(pairs):
    [head] = json.loads(atc(pairs, "explain", "run", "the road", "--pair", "we agree", "--model", "linear", "--json"))
    assert (head["predicted"], head["words"][0]["text"]) == ("yes", "agree")
    assert "--pair" in atc(pairs, "explain", "run", "the road", "--model", "linear", status=2)


def test_an_explanation_is_coloured_in_a_terminal_and_listed_in_a_pipe(desk, monkeypatch):
    command = stack("explain", "[red]money[/red] \u202e", "--head", "topic")
    piped = atc(desk, *command)
    assert re.match(r"topic: 007 \(\d+%\)\n  for: money", piped)
    assert "doubter's keywords: money | parcel" in piped
    assert "\x1b" not in piped
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    coloured = atc(desk, *command)
    assert "48;2;74;152;222mmoney" in coloured
    assert "[red]money[/red]" in re.sub("\x1b.*?m", "", coloured)
    assert "\u202e" not in coloured


def test_the_report_and_every_view_show_several_kinds_of_label(desk, tmp_path):
    atc(desk, *stack("report", "-o", tmp_path / "page.html"))
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(part in page for part in ("money, parcel", "<details open>", "<span style=", "wrongly given"))
    for view in VIEWS.keys() - {"trials", "importance", "windows"}:
        sheets = json.loads(atc(desk, "leaderboard", "run", "--show", view, "--json"))
        assert all(sheet["rows"] for sheet in sheets), view


def test_predictions_keep_labels_and_ids_exact_and_free_text_as_text(desk, tmp_path):
    rows = [["007", "=cmd() money"], ["12345678901234567890", "@parcel parcel"], ["-x", "login 登录"], ["1.50", ""]]
    desk.table(tmp_path / "new.csv", rows, COLUMNS[:2])
    for name in ("out.csv", "out.xlsx"):
        atc(desk, *stack("predict", tmp_path / "new.csv", "--proba", "-o", tmp_path / name))
    content = (tmp_path / "out.csv").read_bytes()
    assert content.startswith(codecs.BOM_UTF8)
    assert content.decode("utf-8-sig") == atc(desk, *stack("predict", tmp_path / "new.csv", "--proba"))
    written = parse_csv(content.decode("utf-8-sig"))
    assert [row["key"] for row in written] == [row[0] for row in rows]
    assert [row["text"] for row in written] == ["'=cmd() money", "'@parcel parcel", "login 登录", ""]
    assert [row["predicted_topic"] for row in written[:3]] == [*TOPICS.values()]
    book = CalamineWorkbook.from_path(tmp_path / "out.xlsx")
    header, *cells = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert header == list(written[0])
    assert [row[:3] for row in cells[:3]] == [[*row, label] for row, label in zip(rows, TOPICS.values(), strict=False)]
    assert [row[-1] for row in cells] == [float(row[header[-1]]) for row in written]


def test_a_submission_has_no_byte_order_mark_and_is_the_runs_own(desk, tmp_path):
    atc(desk, *stack("predict", "test.csv", "--submission", "-o", tmp_path / "answers.csv"))
    content = (tmp_path / "answers.csv").read_bytes()
    assert content.startswith(b"key,topic,tags,mood\n00000,")
    assert content == (desk / "run/submission.csv").read_bytes()


def test_abstention_leaves_empty_only_the_cells_that_it_is_unsure_of(desk):
    every, sure = (parse_csv(atc(desk, *stack("predict", "test.csv", *more))) for more in ([], ["--precision", "90"]))
    assert sum(row["predicted_topic"] != "" for row in sure) > 35
    assert sum(row["predicted_mood"] != "" for row in sure) < 15
    assert all(cell in ("", full[key]) for row, full in zip(sure, every, strict=True) for key, cell in row.items())
    assert "one of 80, 90" in atc(desk, *stack("predict", "test.csv", "--precision", "0"), status=2)


def test_a_label_that_training_never_saw_counts_as_an_error(pairs, tmp_path):
    rows = [["a", "the road", label, "we agree"] for label in ("yes", "YES ", "yes", "maybe", "")]
    pairs.table(tmp_path / "new.csv", rows, ["key", "text", "topic", "reply"])
    scores = json.loads(atc(pairs, "evaluate", "run", tmp_path / "new.csv", "--model", "linear", "--json"))
    assert (scores["rows"], scores["accuracy"]) == (4, 0.75)
    assert np.isfinite([scores["auc"], scores["log_loss"]]).all()


def test_no_output_replaces_an_input_or_a_table_of_the_run(desk, tmp_path):
    shutil.copy(desk / "train.csv", tmp_path / "renamed.csv")
    (tmp_path / "train.csv").write_text("corrected after the run")
    desk.table(new := tmp_path / "new.csv", desk.test[:3], COLUMNS)
    (tmp_path / "to-input.csv").symlink_to(new)
    (tmp_path / "to-training.csv").symlink_to(tmp_path / "train.csv")
    targets = [*tmp_path.glob("*.csv"), desk / "run/run.json", desk / "doubter.py", desk / "recipe.yaml"]
    before = [path.read_bytes() for path in targets]
    for path in targets:
        atc(desk, *stack("predict", new, "-o", path), status=2)
    for command in ("audit", "probabilities", "report"):
        atc(desk, command, "run", "-o", tmp_path / "train.csv", status=2)
    assert [path.read_bytes() for path in targets] == before


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "atc", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.findall(r"\| +(numpy|pydantic|rich|ruamel|scipy)$", imports, re.MULTILINE)
