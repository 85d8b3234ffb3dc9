import itertools
import json
import math
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest
from project import COLUMNS, DATA, dialogues, parse_csv
from stored import ARCHIVES, exported, stored_run, with_every_member
from threadpoolctl import ThreadpoolController

import atc
from atc.deploy.predictor import Predictor
from atc.ensemble.decisions import Rule
from atc.export import onnx_graph, speed
from atc.export.limits import Limits
from atc.export.selection import best_fitting, pruned
from atc.plugin.state import folder_bytes
from atc.report.runs import Run
from atc.run import bundle
from atc_plugins.students import hashing
from atc_plugins.students.hashing import NGrams
from atc_plugins.students.ngram import NGramStudent


@pytest.fixture(autouse=True)
def _time_little(monkeypatch):
    monkeypatch.setattr(speed, "_FEWEST_CALLS", 1)
    monkeypatch.setattr(speed, "_ENOUGH_SECONDS", 0)


@pytest.fixture
def talks(tmp_path):
    return stored_run(1, tmp_path / "talks")


@pytest.fixture
def reviews(tmp_path):
    return stored_run(2, tmp_path / "reviews")


def on_test_rows(folder, run):
    predictor = Predictor(folder, workers=1)
    return predictor, predictor.read(run / "test.csv").corpus


def weights(folder):
    return [path.read_bytes() for path in sorted(folder.glob("fits/*/0/*.npy"))]


@pytest.mark.parametrize("version", [1, 2])
def test_every_model_predicts_from_a_moved_bundle_that_holds_no_training_row(tmp_path, version):
    run = with_every_member(stored_run(version, tmp_path / "run"))
    exported(run, tmp_path / "out", prune=False)
    expected, texts = Run(run).results.test.proba, [text for text in Run(run).corpus.text if text.count(" ") > 2]
    expected = {name: proba.copy() for name, proba in expected.items()}
    members = Run(run).manifest.members
    (run / "test.csv").rename(tmp_path / "test.csv")
    shutil.rmtree(run)
    predictor, corpus = on_test_rows(moved := (tmp_path / "out").rename(tmp_path / "moved"), tmp_path)
    found = predictor.by_member(corpus)
    assert list(found) == members
    assert [name for name in members if not np.allclose(found[name], expected[name], atol=2e-3)] == []
    assert {member.name for member in predictor.members if member.merged} >= {"linear", "probe"}
    files = [(moved / name).read_bytes() for name in bundle.files(moved)]
    assert not any(content.startswith((b"\x80\x04\x95", b"\x80\x05\x95", b"PK")) for content in files)
    assert [text for text in (*texts, str(tmp_path)) if any(text.encode() in content for content in files)] == []


def test_a_hub_encoder_is_kept_once_and_trimmed_beside_a_file_plugin_and_imported_predictions(project, reviews):
    from safetensors import safe_open

    cached = project / "hub/models--someone--tiny"
    shutil.copytree(next(reviews.glob("files/*/tiny")), cached / "snapshots" / (commit := "a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    project.plugin("mine", "    from beside_mine import trials")
    (project / "beside_mine.py").write_text("trials = 0")
    theirs = [[row[0], int(row[1]) % 3, 0.2 + 0.6 * int(row[5])] for row in project.train]
    project.table("theirs.csv", theirs, ["id", "fold", "proba_funny_1"])
    project.table("train.csv", [[*row, int(row[1]) % 3] for row in project.train], [*COLUMNS, "fold"])
    encoder = {"encoder": "someone/tiny", "max_tokens": 32, "precision": "fp32"}
    models = {
        "probe": {"params": encoder | {"keep_layers": 1}},
        "finetune": {"params": encoder | {"layers": 1, "top": 2, "epochs": 1}},
        "mine": {},
        "theirs": {"predictions": "theirs.csv"},
    }
    pairs = dict.fromkeys(DATA) | {"id": "id", "text": "line", "pair": "scene", "label": "funny", "fold": "fold"}
    project.recipe(data=pairs | {"test": None}, plugins=["mine.py"], models=models, metric="accuracy")
    hub = {"HF_HUB_CACHE": str(project / "hub")}
    project.atc("run", "recipe.yaml", "--out", "run", "--workers", "1", **hub)
    with_every_member(project / "run")
    printed = project.atc("export", "run", "-o", "out", "--no-prune", "--plugin", "mine.py", **hub).stdout
    assert "theirs cannot predict" in printed
    predict = ("test.csv", "--proba", "--plugin")
    before = project.atc("predict", "run", *predict, "mine.py", **hub).stdout
    for folder in ("hub", "run"):
        shutil.rmtree(project / folder)
    for file in ("mine.py", "beside_mine.py"):
        (project / file).unlink()
    assert project.atc("predict", "out", *predict, "out/plugins/mine.py").stdout == before
    [file] = (project / "out").glob("assets/**/*.safetensors")
    assert {name.split(".")[2] for name in safe_open(file, "np").keys() if ".layer." in name} == {"0", "1"}  # noqa: SIM118
    assert "plugins/mine.py" in (project / "out/README.md").read_text("utf-8")


def test_the_command_states_the_cost_and_its_bundle_serves_the_other_commands(finished, project):
    run = finished / "runs/recipe"
    printed = project.atc("export", run, "-o", "out", "--distill", "--json")
    stack, student = json.loads(printed.stdout)
    assert "Score given up" in printed.stderr
    assert stack["test"] == pytest.approx(finished.board()["stack"]["test"])
    assert student["test"] > stack["test"] - 0.25
    assert student["test"] == pytest.approx(
        json.loads(project.atc("evaluate", "out", "test.csv", "--json").stdout)["ccl"]
    )
    card = (project / "out/README.md").read_text("utf-8")
    assert all(part in card for part in (f"{student['test']:.4f}", f"{len(project.train)} labelled rows", "## Limits"))
    explained = json.loads(project.atc("explain", "out", "we saw the great house", "--json").stdout)
    assert "great" in json.dumps(explained)
    for command in (["leaderboard", "out"], ["report", "out"], ["cache", "out"], ["export", "out", "-o", "again"]):
        assert "is a bundle" in project.refusal(*command)
    assert "add --distill" in project.refusal("export", run, "-o", "other", "--unlabelled", "test.csv")
    assert "leave out --no-prune" in project.refusal("export", run, "-o", "other", "--distill", "--no-prune")

    script = (
        "import atc, sys; atc.load('out').predict(dict(line='很 great', scene=1, turn=1, who='A')); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=project.path, text=True).split()
    assert {"torch", "jieba", "rjieba", "sklearn", "atc_plugins.linear"}.isdisjoint(loaded)


def test_a_damaged_or_newer_bundle_is_refused(talks, tmp_path):
    exported(talks, good := tmp_path / "good", "ngram", test=talks / "test.csv")
    index, array = (
        (good / bundle.INDEX).read_bytes(),
        next(name for name in bundle.files(good) if name.endswith(".npy")),
    )
    damages = [
        (array, (good / array).read_bytes()[:-1] + b"\x55", f"{array} does not have its checksum"),
        (array, None, f"{array} is missing"),
        (bundle.MANIFEST, b"{}", "model.json does not have its checksum"),
        (bundle.INDEX, None, "bundle.json is missing"),
        *((bundle.INDEX, content, "cannot be read") for content in (index[:50], b"[]", b'{"format": "one"}')),
        (bundle.INDEX, index.replace(b'"fits/', b'"../good/fits/'), "own files"),
        (bundle.INDEX, json.dumps({"format": bundle.FORMAT + 1}).encode(), "Upgrade atc"),
    ]
    for number, (name, content, message) in enumerate(damages):
        copy = shutil.copytree(good, tmp_path / str(number))
        (copy / name).unlink() if content is None else (copy / name).write_bytes(content)
        with pytest.raises(atc.AtcError, match=message):
            atc.load(copy)
    for field, path in (("fits", ["../../good/fits/0"]), ("fits", [".."]), ("plugin_file", str(talks / "mine.py"))):
        manifest = bundle.read_manifest(good)
        setattr(manifest.models[0], field, path)
        bundle.seal(copy, manifest)
        with pytest.raises(atc.AtcError, match="cannot read its model"):
            atc.load(copy)
    with pytest.raises(atc.AtcError, match=r"(?s)Unpack it first.*Bundles nearby"):
        atc.load(shutil.make_archive(good, "zip", good))
    (good / bundle.CARD).write_text("Our own notes")
    (good / bundle.INDEX).write_bytes(index.replace(b"\n", b"\r\n"))
    assert len(atc.load(good).predict(talks / "test.csv")) == len(parse_csv((talks / "test.csv").read_text()))


def test_a_refused_export_leaves_nothing_and_loses_nothing(talks, tmp_path, monkeypatch):
    monkeypatch.setattr("os.path.ismount", lambda path: path.name == "volume")
    (tmp_path / "volume").mkdir()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    for out, options, message in (
        ("mine", {}, "exists already"),
        ("volume", {}, "mount point"),
        ("talks/bundle", {}, "inside a run"),
        ("out", {"student": "ngarm"}, 'Did you mean "ngram"'),
        ("out", {"student": "ngram", "settings": {"epocs": 1}}, 'Did you mean "epochs"'),
        ("out", {"student": "ngram", "settings": {"before": -1}}, "whole number of turns"),
        ("out", {"student": "ngram", "onnx": True}, "no ONNX form"),
        ("out", {"student": "ngram", "test": talks / "test.csv", "limits": (math.inf, 1000)}, "over the limit"),
        ("out", {"limits": (math.inf, 1000)}, r"(?s)even alone.*linear: [\d.]+ MB"),
    ):
        with pytest.raises(atc.AtcError, match=message):
            exported(talks, tmp_path / out, **options)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_an_export_that_is_terminated_leaves_nothing(finished, project):
    project.plugin("mine", "    def teach(self, texts, targets):\n        os.kill(os.getpid(), signal.SIGTERM)")
    (project / "mine.py").write_text((project / "mine.py").read_text().replace("atc.Model", "atc.Student"))
    options = ("--student", "mine", "--plugin", "mine.py")
    project.atc("export", finished / "runs/recipe", "-o", "bundles/out", *options, status=143)
    assert not any((project / "bundles").iterdir())


def test_limits_need_their_units():
    assert Limits.parse("20 ms", "1.5GB") == (0.02, 1.5e9)
    assert Limits.parse(".5s", "2MiB") == (0.5, 2 << 20)
    assert Limits.parse(None, "200m") == (math.inf, 2e8)
    for given in (("20", None), ("-1s", None), (None, "200"), (None, "big"), (None, "")):
        with pytest.raises(atc.AtcError, match="with its unit"):
            Limits.parse(*given)


@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_the_best_team_of_three_and_pruning_stays_within_its_slack(seed):
    random = np.random.default_rng(seed)
    teams = [frozenset(team) for size in (1, 2, 3) for team in itertools.combinations("abc", size)]
    gain, cost = dict(zip(teams, random.random(7), strict=True)).get, dict(zip("abc", random.random(3), strict=True))

    def fits(team):
        return sum(map(cost.get, team)) < 1

    assert best_fitting("abc", fits, gain) == max(filter(fits, teams), key=gain)
    assert gain(pruned("abc", gain, 0.1)) >= gain(teams[-1]) - 0.1
    assert pruned("abc", lambda team: min(len(team - {"b"}), 2), 0) == {"a", "c"}


def test_limits_choose_members_that_fit_and_the_score_given_up_is_stated(talks, tmp_path, monkeypatch):
    whole, limit = Run(with_every_member(talks)).manifest.members, 100_000
    sheet = exported(talks, tmp_path / "small", limits=(math.inf, limit))
    stack, small = sheet.records()
    assert folder_bytes(tmp_path / "small") <= limit < stack["bytes"]
    assert any(f"given up: {stack['oof'] - small['oof']:.4f}" in note for note in sheet.notes)
    predictor, corpus = on_test_rows(tmp_path / "small", talks)
    found, run = predictor.predict(corpus), Run(talks)
    assert small["test"] == pytest.approx(run.metric().score(run.results.test.truth, found.proba, found.predicted))

    # Each takes 60 s alone, and these two share most of it.
    monkeypatch.setattr(speed, "steps", lambda m, *_: {m.name in whole[:2] or m.name + "'s": 50, m.name: 10})
    monkeypatch.setattr("atc.export.stacking.Choice._measured_gain", lambda _, team: len(team))
    exported(talks, tmp_path / "quick", limits=(75, math.inf))
    assert set(Predictor(tmp_path / "quick").manifest.members) <= set(whole[:2])


def test_a_copy_of_a_member_is_pruned(talks, tmp_path, monkeypatch):
    run, load = with_every_member(talks), type(Run(talks).results).load

    def all_alike(*arguments):
        results = load(*arguments)
        results.oof.proba.update(dict.fromkeys(Run(run).manifest.members, results.oof.proba["linear"]))
        return results

    monkeypatch.setattr("atc.run.results.Results.load", all_alike)
    exported(run, tmp_path / "out")
    assert len(Predictor(tmp_path / "out").manifest.members) == 1 < len(Run(run).manifest.members)


def test_a_student_learns_from_its_teacher_and_never_from_the_rows_that_score_it(talks, project, monkeypatch):
    test = parse_csv((talks / "test.csv").read_text())
    rows = [[*row.values()] for row in test]
    project.table("flipped.csv", [[*row[:5], 1 - int(row[5])] for row in rows])
    project.table("more.csv", [row[:5] for row in dialogues(30, 7)], COLUMNS[:5])

    def student(name, **options):
        return exported(talks, project / name, "ngram", settings={"epochs": 4}, **options).records()[1]

    plain = student("plain", test=talks / "test.csv")
    flipped = student("flipped", test=project / "flipped.csv", unlabelled=[talks / "test.csv"])
    assert weights(project / "flipped") == weights(project / "plain") != []
    assert flipped["test"] < 1 < plain["test"]
    student("more", test=talks / "test.csv", unlabelled=[project / "more.csv"])
    assert weights(project / "more") != weights(project / "plain")

    # Without test rows, the score must not depend on what the teacher says, and the student must.
    floor, load = student("floor"), type(Run(talks).results).load

    def confused(*arguments):
        results = load(*arguments)
        results.oof.proba["stack"] = results.oof.proba["stack"][::-1]
        return results

    monkeypatch.setattr("atc.run.results.Results.load", confused)
    assert student("confused")["oof"] == floor["oof"] > 0.8
    assert weights(project / "confused") != weights(project / "floor")


@pytest.mark.parametrize(("metric", "trainings"), [("accuracy", 1), ("auc", 1), ("f1", 4)])
def test_a_student_is_rehearsed_only_for_a_metric_that_gains_by_a_threshold(talks, tmp_path, metric, trainings):
    manifest = json.loads((talks / "run.json").read_bytes())
    (talks / "run.json").write_text(json.dumps(manifest | {"metric": metric}))
    with mock.patch.object(NGramStudent, "teach", autospec=True, side_effect=NGramStudent.teach) as teach:
        exported(talks, tmp_path / "out", "ngram", settings={"epochs": 1}, test=talks / "test.csv")
    assert teach.call_count == trainings
    assert (Predictor(tmp_path / "out").manifest.ensemble.thresholds == [0.5]) == (trainings == 1)


def test_training_rows_score_nothing(talks, project):
    project.table("seen.csv", dialogues(24, 0))
    with pytest.raises(atc.AtcError, match="not also a training row"):
        exported(talks, project / "out", "ngram", test=project / "seen.csv")


def test_a_student_for_live_use_reads_no_later_turn(talks, tmp_path):
    manifest = json.loads((talks / "run.json").read_bytes())
    manifest["context"]["max_after"] = 0
    (talks / "run.json").write_text(json.dumps(manifest))
    exported(talks, tmp_path / "out", "ngram", settings={"epochs": 1}, test=talks / "test.csv")
    assert Predictor(tmp_path / "out").manifest.models[0].setup.window == (2, 0)
    with pytest.raises(atc.AtcError, match="from 0 to 0"):
        exported(talks, tmp_path / "other", "ngram", settings={"after": 1})


def test_threads_get_their_own_answers(reviews):
    predictor, corpus = on_test_rows(reviews, reviews)
    rows = [corpus.select([row]) for row in range(3)]
    with ThreadPoolExecutor(3) as threads:
        found = np.concatenate([one.proba for one in threads.map(predictor.predict, rows)])
    assert np.allclose(found, predictor.predict(corpus.select(range(3))).proba, atol=2e-3)


def test_two_models_in_two_threads_leave_blas_the_threads_that_it_had(talks):
    first, second = Predictor(talks).computing(), Predictor(talks).computing()
    blas = ThreadpoolController().select(user_api="blas")
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as setting:
        # Whichever thread sets a limit has the say until it ends.
        original = setting.submit(blas.limit, limits=2).result()
        setting.shutdown()
        before = blas.info()
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        other.submit(second.__exit__, None, None, None).result()
    after = blas.info()
    original.restore_original_limits()
    assert after == before


def test_predicting_leaves_torch_the_threads_that_it_had(tmp_path, request):
    import torch

    shutil.unpack_archive(ARCHIVES / "bundle-format-1.zip", tmp_path)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    before = torch.__config__.parallel_info()
    atc.load(tmp_path / "encoder").predict(tmp_path / "encoder.csv")
    assert torch.__config__.parallel_info() == before


@pytest.mark.parametrize("longest", [2, 4])
def test_hashed_ngrams_are_those_of_each_string_alone(longest, monkeypatch):
    monkeypatch.setattr("atc_plugins.students.hashing._CHARACTERS_AT_ONCE", 50)
    random = np.random.default_rng(0)
    strings = ["".join(random.choice([*"abé Z,好天😀"], random.integers(12))) for _ in range(40)]

    def ngrams(string):
        padded = f" {string.lower()} "
        words = "".join(letter if letter in "abéz" else " " for letter in padded).split()
        lengths = range(1 if longest == 2 else 2, longest + 1)
        found = [padded[start : start + n] for n in lengths for start in range(len(padded) - n + 1)]
        return [*found, *zip(words, strict=True), *itertools.pairwise(words)]

    vectorizer = NGrams.fitted(2 * strings, longest, 10**6)
    matrix = vectorizer.matrix(strings)
    assert np.diff(matrix.indptr).tolist() == [len(ngrams(string)) for string in strings]
    assert matrix.shape[1] == pytest.approx(len({one for string in strings for one in ngrams(string)}), abs=3)
    assert np.allclose(matrix.toarray(), [vectorizer.matrix([string]).toarray()[0] for string in strings])
    assert NGrams.fitted(["a"], longest, 10).matrix(["", "a"]).shape[0] == 2


@pytest.mark.parametrize("longest", [2, 4])
def test_a_long_text_is_hashed_in_pieces_that_add_up_to_the_whole(longest, monkeypatch):
    random = np.random.default_rng(0)
    strings = ["".join(random.choice([*"abé Z,好天😀"], size)) for size in (9, 3001, 0, 40_000, 1000, 1001, 12)]
    whole = NGrams.fitted(strings, longest, 10**6)
    expected = whole.matrix(strings).toarray()
    monkeypatch.setattr(hashing, "_LONG_CHARACTERS", 1000)
    with mock.patch.object(hashing, "_slots", side_effect=hashing._slots) as hashed:
        pieces = NGrams.fitted(strings, longest, 10**6)
        assert np.allclose(pieces.matrix(strings).toarray(), expected, rtol=1e-3)
    assert np.array_equal(pieces.slots, whole.slots)
    assert max(len(string) for call in hashed.call_args_list for string in call.args[0]) < 2000


def test_an_encoder_student_stands_alone_and_its_onnx_graph_agrees_with_it(talks, tmp_path):
    import onnx
    import onnxruntime
    from tokenizers import Tokenizer

    encoder = shutil.copytree(next(talks.glob("files/*/tiny")), tmp_path / "tiny")
    settings = {"encoder": str(encoder), "keep_layers": 1, "epochs": 1, "learning_rate": 5e-3, "precision": "fp32"}
    exported(talks, out := tmp_path / "out", "encoder", settings=settings, test=talks / "test.csv", onnx=True)
    shutil.rmtree(encoder)
    predictor, corpus = on_test_rows(out, talks)
    assert not any(str(tmp_path).encode() in (out / name).read_bytes() for name in bundle.files(out))
    assert b"site-packages" not in (out / "onnx/model.onnx").read_bytes()
    assert {entry.domain: entry.version for entry in onnx.load(out / "onnx/model.onnx").opset_import} == {"": 20}
    [texts], expected = predictor.texts(corpus), predictor.predict(corpus)
    encoded = Tokenizer.from_file(str(out / "onnx/tokenizer.json")).encode_batch(texts.pairs())
    inputs = {
        "input_ids": [one.ids for one in encoded],
        "token_type_ids": [one.type_ids for one in encoded],
        "attention_mask": [one.attention_mask for one in encoded],
    }
    proba, predicted = onnxruntime.InferenceSession(out / "onnx/model.onnx").run(None, inputs)
    assert np.allclose(proba, expected.proba, atol=1e-4)
    assert np.array_equal(predicted, expected.predicted)
    assert proba.std(0).max() > 0.01


@pytest.mark.parametrize("shape", ["targets", "texts"])
def test_the_network_that_becomes_a_graph_pools_as_the_student_does(tmp_path, monkeypatch, shape):
    import torch

    shutil.unpack_archive(ARCHIVES / "bundle-format-1.zip", tmp_path)
    predictor, networks = Predictor(tmp_path / "encoder", workers=1), []
    corpus = predictor.read(tmp_path / "encoder.csv").corpus
    if shape == "texts":
        corpus = replace(corpus, text=["", *corpus.text[1:]], second=None, target=None)
    # Tracing takes seconds, and the test above covers it.
    monkeypatch.setattr(torch.onnx, "export", lambda network, *_, **__: networks.append(network))
    inputs, expected = predictor.members[0].models[0].to_onnx(tmp_path, predictor.texts(corpus)[0])
    logits = networks[0](*map(torch.as_tensor, inputs.values())).detach().numpy()
    assert np.allclose(predictor.heads.softmax(logits), expected, atol=1e-4)
    assert np.allclose(expected, predictor.predict(corpus).proba, atol=1e-4)


@pytest.fixture
def decisions():
    """Heads of every kind, a rule that moves them all, and a graph that passes logits on."""
    import onnx.parser

    tags = [atc.Head(name, ("", name), "tags", ";") for name in "xyz"]
    heads = atc.Heads([atc.Head("mood", ("a", "b", "c")), atc.Head("spam", ("0", "1")), *tags])
    rule = Rule(thresholds=[0.5, 0.2, 0.9, 0.7, 0.8], biases=[0, 1, -1, *[0] * 8], never_empty=["tags"])
    graph = '<ir_version: 9, opset_import: ["": 18]> g (float[n, 11] x) => (float[n, 11] logits) {logits = Identity(x)}'
    logits = np.random.default_rng(0).normal(size=(300, heads.width)).astype(np.float32)

    class Passing(atc.Student):
        error = 0

        def to_onnx(self, folder, texts):
            onnx.save(onnx.parser.parse_model(graph), folder / "model.onnx")
            return {"x": logits}, heads.softmax(logits * (1 + self.error))

    return Passing(None, heads), rule


def test_the_onnx_graph_applies_thresholds_and_biases_and_the_check_can_fail(decisions, tmp_path, monkeypatch):
    student, rule = decisions
    assert "300 of 300" in onnx_graph.write_onnx(student, rule, None, tmp_path / "right")
    add = onnx_graph._add_decisions
    for number, change in enumerate([{"thresholds": [0.5] * 5}, {"biases": []}, {"never_empty": []}]):
        other = rule.model_copy(update=change)
        monkeypatch.setattr(onnx_graph, "_add_decisions", lambda model, heads, _, other=other: add(model, heads, other))
        with pytest.raises(atc.AtcError, match="thresholds"):
            onnx_graph.write_onnx(student, rule, None, tmp_path / str(number))
    student.error = 0.1
    with pytest.raises(atc.AtcError, match="probabilities differ"):
        onnx_graph.write_onnx(student, rule, None, tmp_path / "wrong")


def test_corpora_join_with_their_dialogues_apart():
    corpus = atc.Corpus(["a", "b"], dialogue=[0, 0], parse=[[], []])
    joined = corpus.extended(replace(corpus, parse=None))
    assert (joined.text, joined.dialogue, joined.parse) == (["a", "b", "a", "b"], [0, 0, 1, 1], None)


def test_the_shortcuts_of_cleaning_change_nothing():
    import unicodedata

    from ftfy import fixes

    from atc.data.cleaning import clean

    for text in (f"a{chr(code)}e" for code in itertools.chain(range(0x3100), range(0xFE00, 0x10000))):
        slow = fixes.remove_control_chars(fixes.remove_terminal_escapes(fixes.fix_c1_controls(text)))
        assert clean(text) == " ".join(unicodedata.normalize("NFC", fixes.uncurl_quotes(slow)).split())
