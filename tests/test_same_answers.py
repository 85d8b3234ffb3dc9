"""The command line, Python and the server give the same predictions, for every shape of task, and with a bundle."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from project import FILLER, parse_csv
from serving import served
from stored import exported
from test_streaming import in_process as in_process
from typer.testing import CliRunner

import atc
from atc.cli import app
from atc.deploy.predictor import Predictor

CUES = ["refund", "parcel", "café"]
SHAPES = {
    "binary": {"text": "body", "label": "urgent"},
    "multiclass": {"text": "body", "label": "topic"},
    "joined labels": {"text": "body", "label": "tags", "separator": ";"},
    "several texts and targets": {"text": ["subject", "body"], "label": ["topic", "stars", "urgent"]},
    "pairs": {"text": "subject", "pair": "body", "label": "stars"},
    "aspect terms": {"text": "body", "target": "term", "label": "topic"},
    "dialogues": {"text": "body", "dialogue": "chat", "speaker": "who", "order": "turn", "label": "urgent"},
}


def rows(count, seed):
    """A fifth of the cues mislead, so that probabilities differ from row to row. Dialogues are not adjacent."""
    dice, made = random.Random(seed), []
    for n in range(count):
        topic, urgent = n % 3, dice.random() < 0.4
        cue = CUES[topic] if dice.random() < 0.8 else dice.choice(CUES)
        made.append(
            {
                "subject": " ".join(dice.choices(FILLER, k=2)),
                "body": " ".join([*dice.choices(FILLER, k=4), cue, "now" if urgent else "later"]),
                "term": cue,
                "chat": n % (count // 4),
                "who": dice.choice("AB"),
                "turn": -n,
                "topic": ["NA", "007", "a/b"][topic],
                "stars": topic - 1,
                "urgent": urgent,
                "tags": ";".join(["abc"[topic], *["now"] * urgent]),
            }
        )
    return made


def spelled(label):
    return ";".join(label) if isinstance(label, list) else "" if label is None else str(label)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_command_python_and_the_server_agree(tmp_path, in_process, shape):
    columns, new, run = SHAPES[shape], rows(12, 1), tmp_path / "run"
    unused = {"chat", "who", "turn", "term"} - {*map(str, columns.values())}
    train = pd.DataFrame(rows(72, 0)).drop(columns=list(unused))
    atc.fit(train, **columns, metric="macro_f1", models="naive_bayes", out=run, workers=1, verbose=False)
    proba = agreed(run, columns, new)
    if shape in ("joined labels", "aspect terms", "dialogues"):
        exported(run, bundle := tmp_path / "bundle")
        assert agreed(bundle, columns, new) == pytest.approx(proba, abs=1e-4)


def agreed(run, columns, new):
    """The probabilities on which the three agree."""
    command = ["predict", str(run), "-", "-o", "-", "--proba", "--precision", "80"]
    done = CliRunner().invoke(app, command, input=pd.DataFrame(new).to_csv(index=False), catch_exceptions=False)
    printed, model = parse_csv(done.stdout), atc.load(run, workers=1)
    labels, proba = model.predict(pd.DataFrame(new), precision=80), model.predict_proba(new)
    with served(Predictor(run, workers=1)) as client:
        answers = client.predictions(rows=new, proba=True, precision=80)
        assert client("/model").body["classes"] == model.classes

    assert [answer["label"] for answer in answers] == labels
    assert [answer["proba"] for answer in answers] == json.loads(json.dumps(proba))
    assert len({*map(str, labels)} - {"None"}) > 1
    several = isinstance(columns["label"], list)
    for cells, answer, by_class in zip(printed, answers, proba, strict=True):
        for column in columns["label"] if several else [columns["label"]]:
            label, confidence, own = (
                x[column] if several else x for x in (answer["label"], answer["confidence"], by_class)
            )
            assert cells[f"predicted_{column}"] == spelled(label)
            assert float(cells[f"confidence_{column}" if several else "confidence"]) == pytest.approx(
                confidence, abs=1e-6
            )
            assert {name: float(cells[f"proba_{column}_{name}"]) for name in own} == pytest.approx(own, abs=1e-6)
    return model.prediction(new).proba


def test_threads_may_share_a_model_from_its_first_call(finished):
    model, turns = atc.load(finished / "runs/recipe", workers=2), [[row[4], "great"] for row in finished.test[:4]]

    def ask(texts):
        return model.predict_proba(texts, dialogue=True), model.explain(texts[0])

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ask, turns)) == [*map(ask, turns)]


def test_one_dialogue_needs_neither_its_name_nor_its_order(finished, tmp_path):
    model, turns = atc.load(finished / "runs/recipe", "linear"), [("the red house", "A"), ("we saw the road", "B")]
    expected = model.predict_proba([(text, "x", who, n) for n, (text, who) in enumerate(turns)])
    assert model.predict_proba(turns, dialogue=True) == expected
    frame = pd.DataFrame(turns, columns=["line", "who"])
    assert model.predict_proba(frame, dialogue=True) == expected
    frame.to_csv(file := tmp_path / "turns.csv", index=False)
    assert model.predict_proba(file, dialogue=True) == expected
    assert (model.predict("great"), model.classes) == (1, [0, 1])
    with pytest.raises(atc.AtcError, match="set `dialogue` to true"):
        model.predict(["the red house", "we saw the road"])
