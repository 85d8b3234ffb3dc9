import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from corpora import fitted, reviews, texts_of
from project import dialogues
from stored import exported, with_every_member

import atc
from atc.data.task import load_task
from atc.data.unlabelled import load_unlabelled
from atc.export.speed import Speed
from atc.plugin.discovery import discover
from atc.recipe.load import load_recipe
from atc.run.entries import model_entry
from atc_plugins.elmo import ELMo, LanguageModel, features, pretraining
from atc_plugins.elmo.files import read_model, write_model
from atc_plugins.lstm import LSTM
from atc_plugins.transformer import ELMoTransformer, PaperELMoTransformer

SMALL = {"size": 16, "epochs": 1, "vector_epochs": 1}
WORK = atc.Work(1, "cpu", np.zeros, lambda _: False)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elmo")
    texts_of(reviews()[0], folder).fitted(LanguageModel(**SMALL))
    [file] = folder.glob("pretrained/*/*")
    return str(file)


def vectors(saved, folder, *sentences):
    values = texts_of(atc.Corpus([*sentences]), folder).feature(
        ELMo(model=LanguageModel(saved=saved), every_layer=True)
    )
    # A mark comes before each text's words.
    return [own[1:].astype(np.float32) for own in np.split(values["layers"], values["starts"][1:-1])]


def pretrained(rows, folder, **work):
    table = np.random.default_rng(0).standard_normal((12, 16)).astype(np.float16)
    folder.mkdir(exist_ok=True)
    return pretraining.pretrain(rows, table, 2, replace(WORK, folder=folder, **work))


def test_each_direction_reads_its_own_side_only(saved, tmp_path):
    one, other = vectors(saved, tmp_path, "we saw great house today", "we saw awful house today")
    changed = np.abs(one - other).reshape(5, 3, 2, 16).max(3) > 5e-3
    assert changed[:, -1, 0].tolist() == [False, False, True, True, True]
    assert changed[:, -1, 1].tolist() == [True, True, True, False, False]
    # The same word, then, has other vectors in another sentence, in all but the input layer.
    assert changed[3].any(1).tolist() == [False, True, True]


def test_neither_direction_can_predict_noise_but_both_learn_a_pattern(tmp_path):
    random = np.random.default_rng(0)
    noise = list(random.integers(2, 12, (60, 30), np.int32))
    assert min(pretrained(noise, tmp_path / "noise")[1]) > 9
    counting = [(2 + (row[0] + np.arange(30)) % 10).astype(np.int32) for row in noise]
    assert max(pretrained(counting, tmp_path / "counting")[1]) < 2


def test_vectors_do_not_depend_on_the_other_texts(saved, tmp_path):
    [alone] = vectors(saved, tmp_path, "great road .")
    assert np.allclose(alone, vectors(saved, tmp_path, "", "great road .", "we saw today " * 9)[1], atol=5e-3)


def test_a_long_text_neither_fills_a_batch_nor_pads_the_short_ones():
    starts = np.cumsum([0, *[2] * 900, 2000, 10_000])
    batches = list(features._batches(starts))
    assert max(np.diff(spans).max() for spans in batches) == 4096
    assert max(len(spans) * np.diff(spans).max() for spans in batches) < 40_000
    assert sorted(token for span in np.vstack(batches) for token in range(*span)) == [*range(starts[-1])]


def test_a_truncated_checkpoint_or_model_is_trained_again(saved, tmp_path):
    (folder := tmp_path / "pretrained" / Path(saved).parent.name).mkdir(parents=True)
    whole = Path(saved).read_bytes()
    for name in ("forward.checkpoint", "elmo.safetensors"):
        (folder / name).write_bytes(whole[:-9])
    texts_of(reviews()[0], tmp_path).fitted(LanguageModel(**SMALL))
    assert [file.read_bytes() for file in folder.iterdir()] == [whole]


def test_interrupted_pretraining_resumes_to_the_same_weights_on_any_threads(tmp_path, monkeypatch):
    rows = list(np.random.default_rng(0).integers(2, 12, (20, 20), np.int32))
    steps, stop = [], None

    def count(*_):
        steps.append(1)
        if len(steps) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(atc, "report_progress", count)
    whole, _ = pretrained(rows, tmp_path / "whole", threads=2)
    total, stop = len(steps), len(steps) // 3
    steps.clear()
    monkeypatch.setattr(pretraining, "CHECKPOINT_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        pretrained(rows, tmp_path / "broken")
    resumed, _ = pretrained(rows, tmp_path / "broken")
    assert len(steps) == total + 1
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)


def test_any_word_model_learns_from_a_mix_of_a_saved_elmo(saved, tmp_path):
    params = {"elmo": "mix", "elmo_from": saved, "embedding": 0, "hidden": 16, "learning_rate": 0.02, "dropout": 0}
    model, _, accuracy = fitted(LSTM, reviews(), tmp_path, unit="words", epochs=5, **params)
    assert accuracy > 0.8
    assert model._weights[0]["mix.shares"].std() > 0.01
    assert not (tmp_path / "pretrained").exists()


def test_a_saved_elmo_serves_its_language_whatever_region_it_names(saved, tmp_path):
    write_model(read_model(Path(saved)) | {"language": "en-us"}, regional := tmp_path / "regional.safetensors")
    assert np.array_equal(vectors(str(regional), tmp_path, "a"), vectors(saved, tmp_path, "a"))


def test_a_file_that_does_not_fit_is_named(saved, tmp_path):
    (tmp_path / "notes.txt").write_text("no model")
    with pytest.raises(atc.AtcError, match=r"notes\.txt, which is not an ELMo"):
        vectors(str(tmp_path / "notes.txt"), tmp_path, "a")
    with pytest.raises(atc.AtcError, match="which is missing"):
        vectors("pretrained/*/elmo.safetensors", tmp_path, "a")
    with pytest.raises(atc.AtcError, match="reads en, but this is zh"):
        texts_of(atc.Corpus(["好"], language="zh"), tmp_path).fitted(LanguageModel(saved=saved))


def test_the_preset_has_the_published_size_and_the_published_ranges_are_searched(saved, tmp_path):
    params = PaperELMoTransformer.Params(elmo_from=saved)
    corpus, heads, _ = reviews()
    reader = PaperELMoTransformer(params, heads).network(texts_of(corpus, tmp_path)).reader
    assert (len(reader.encoders), len(reader.decoders), reader.encoders[0].heads) == (6, 6, 8)
    assert reader.places.shape == (128, 512) == (params.max_tokens, 2 * params.elmo_size)
    space = ELMoTransformer.Params.search_space()
    assert (space["layers"].extremes, space["max_tokens"].extremes) == ([1, 8], [64, 128, 256])


def test_unlabelled_text_loses_repeats_and_the_test_texts(project):
    def load(source):
        project.recipe(data={"unlabelled": source})
        loaded = load_recipe(project / "recipe.yaml")
        return load_unlabelled(loaded, load_task(loaded), None)

    lines = ["fresh, words", "Fresh,  words", project.test[0][4].upper(), project.train[0][4], "more"]
    (project / "more.txt").write_text("\r\n".join(lines), "utf-16")
    project.table("more.csv", [["x", line] for line in lines], ["topic", "body"])
    kept, notice = load("more.txt")
    assert kept == load({"path": "more.csv", "text": "body"})[0] == ["Fresh, words", "more"]
    assert "without 1 " in notice
    with pytest.raises(atc.AtcError, match=r"data\.unlabelled\.text"):
        load("more.csv")


@pytest.mark.parametrize(
    ("written", "reads"),
    [
        ({}, False),
        ({"params": {"vectors": "skipgram"}}, True),
        ({"params": {"characters": 2, "character_vectors": "skipgram"}}, True),
        ({"params": {"elmo": [None, "mix"]}}, True),
        ({"params": {"elmo": "mix", "elmo_from": "train.csv"}}, False),
        ({"smaller": [{"params": {"vectors": "skipgram"}}]}, True),
    ],
)
def test_only_a_model_that_may_pretrain_needs_the_unlabelled_table(project, written, reads):
    project.recipe(models={"gru": written})
    loaded = load_recipe(project / "recipe.yaml")
    assert model_entry(loaded, discover(), "gru", loaded.recipe.models["gru"]).awaits_unlabelled == reads


def test_unlabelled_text_loses_the_second_texts_of_test_pairs(project):
    project.table("pairs.csv", [[f"first {n}", f"second {n}", n % 2] for n in range(12)], ["a", "b", "label"])
    project.table("asked.csv", [["one", "two"]], ["a", "b"])
    (project / "more.txt").write_text("one\ntwo\nsecond 3\nthree")
    data = "train: pairs.csv, test: asked.csv, unlabelled: more.txt, text: a, pair: b, label: label"
    (project / "pairs.yaml").write_text(f"data: {{{data}}}")
    loaded = load_recipe(project / "pairs.yaml")
    assert load_unlabelled(loaded, load_task(loaded), None)[0] == ["three"]


def test_a_holdout_run_pretrains_once_on_the_unlabelled_text_and_predicts_and_exports_without_it(project, monkeypatch):
    (project / "more.txt").write_text("".join(f"zebra {n} crossing\n" for n in range(9)))
    params = {"elmo_size": 8, "elmo_epochs": 1, "vector_epochs": 1, "hidden": 8, "layers": 1, "epochs": 1}
    models = {"elmo_transformer": {"params": params}, "lstm": {"params": params | {"elmo": "mix"}}}
    project.table("train.csv", dialogues(100, 0))
    project.recipe(data={"unlabelled": "more.txt"}, models=models, holdout=0.4)
    assert project.atc("run", "recipe.yaml", "--workers", 1).stderr.count("held-out perplexity") == 1
    [file] = (project / "runs/recipe").glob("pretrained/*/*")
    assert b"zebra" in file.read_bytes()
    for gone in (project / "more.txt", file):
        gone.unlink()
    assert project.atc("cache", "runs/recipe", "--clear")
    assert not list((project / "runs/recipe").glob("**/unlabelled.txt"))
    model = atc.load(project / "runs/recipe", model="elmo_transformer")
    expected = model.prediction(project / "test.csv").proba
    assert len(expected) == len(project.test)

    monkeypatch.setattr("atc.export.speed.measure", lambda *_: Speed(1, 1))
    exported(run := with_every_member(project / "runs/recipe"), project / "out", prune=False)
    _, student = exported(run, project / "student", "ngram", settings={"epochs": 4}).records()
    assert student["oof"] > 1
    shutil.rmtree(run)
    found = atc.load(project / "out", model="elmo_transformer").prediction(project / "test.csv").proba
    assert np.allclose(found, expected, atol=1e-6)
    assert len(list((project / "out").glob("features/LanguageModel-*"))) == 1
    files = [file.read_bytes() for file in (project / "out").rglob("*") if file.is_file()]
    assert not any(text.encode() in file for text in ("zebra 1 crossing", str(project.path)) for file in files)
