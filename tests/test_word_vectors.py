"""What stands for a word, and what is added to a text's vector."""

import gzip
import tracemalloc

import numpy as np
import pytest
import tiny
import torch
from corpora import fitted, reviews, texts_of
from scipy import sparse

import atc
from atc_plugins.encoders.engine import stored_states
from atc_plugins.lstm import LSTM
from atc_plugins.text.ngrams import TfIdf, character_ngrams
from atc_plugins.words.keywords import find_keywords
from atc_plugins.words.network import WordVectors
from atc_plugins.words.vector_files import read_vectors

SMALL = {"embedding": 8, "hidden": 4, "epochs": 1}
# The first number's bytes hold a space and a line break.
VECTORS = {"House": [np.frombuffer(b" \n ?", "<f4")[0], 2], "other": [3, 4], "好": [5, -6], "house": [7, 8]}
LINES = "".join(f"{word} {a} {b} \n" for word, (a, b) in VECTORS.items()).encode()
BINARY = b"4 2\n" + b"".join(f"{w} ".encode() + np.array(v, "<f4").tobytes() + b"\n" for w, v in VECTORS.items())


def band_of(model, texts, rows):
    [band], *_ = model.inputs(texts[rows])
    return band


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", b"the 0 0\nhouse of cards 1 1\n" + LINES),
        ("fasttext.vec", b"\xef\xbb\xbf4 2\r\n" + LINES.replace(b"\n", b"\r\n")),
        ("word2vec.bin", BINARY),
        ("word2vec.bin.gz", gzip.compress(BINARY)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_vector_format_gives_the_wanted_words_only(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    found = read_vectors(tmp_path / name, {"house", "好", "absent"})
    assert {word: vector.tolist() for word, vector in found.items()} == {"house": VECTORS["House"], "好": [5, -6]}


def test_a_fasttext_model_gives_vectors_to_words_that_it_never_saw(tmp_path):
    import fasttext

    (tmp_path / "text").write_text("old house small road\n" * 9)
    model = fasttext.train_unsupervised(str(tmp_path / "text"), dim=4, bucket=50, epoch=1, thread=1, verbose=0)
    model.save_model(str(tmp_path / "model.bin"))
    assert np.array_equal(read_vectors(tmp_path / "model.bin", {"houses"})["houses"], model["houses"])


@pytest.mark.parametrize("name", ["large.vec", "large.bin"])
def test_a_large_file_is_filtered_as_it_is_read(tmp_path, name):
    values = b"0.5 " * 1000 if name == "large.vec" else np.full(1000, 0.5, "<f4").tobytes()
    (tmp_path / name).write_bytes(b"5000 1000\n" + b"".join(b"w%d %s\n" % (n, values) for n in range(5000)))
    tracemalloc.start()
    found, peak = read_vectors(tmp_path / name, {"w0", "w4999"}), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [vector.sum() for vector in found.values()] == [500, 500]
    assert peak < (tmp_path / name).stat().st_size / 4


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("v.txt", None, 'no file "v.txt"'),
        ("v.txt", b"", "none of the training text's words"),
        ("v.txt", b"a 1 2\nhouse 1\n", 'line 2: "house" does not have 2 numbers'),
        ("v.txt", b"a 1 2\nhouse 1 nan\n", 'line 2: "house" does not have 2 numbers'),
        ("v.gz", gzip.compress(LINES)[:-12], "v.gz is damaged"),
        ("v.gz", LINES, "v.gz is damaged"),
    ],
    ids=range(6),
)
def test_a_bad_vector_file_is_named_with_its_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(atc.AtcError, match=cause):
        read_vectors(tmp_path / name, {"house"})


def test_words_start_from_their_file_or_near_zero_and_are_trained(tmp_path):
    (file := tmp_path / "vectors.txt").write_bytes(LINES)
    model, texts, _ = fitted(LSTM, reviews(24), tmp_path, **SMALL, vectors=str(file))
    house = 2 + texts.fitted(model.params.sequences)["vocabulary"].index("house")
    start = model.network(texts).embedding.weight.detach().numpy()
    assert np.allclose(start[house], VECTORS["House"], atol=1e-3)
    assert 0 < np.abs(np.delete(start, house, 0)).max() <= 0.01
    assert 0 < np.abs(model._weights[0]["embedding.weight"][house].numpy() - start[house]).max() < 0.1


def test_a_run_reads_a_linked_vector_file_by_its_own_name_and_predicts_without_it(project):
    (project / "blob").write_bytes(gzip.compress(BINARY))
    (project / "vectors.bin.gz").symlink_to("blob")
    project.table("train.csv", project.train[:80])
    project.recipe(folds=3, models={"lstm": {"params": SMALL | {"vectors": "vectors.bin.gz"}}})
    project.atc("run", "recipe.yaml", "--workers", "1")
    (project / "blob").unlink()
    proba = atc.load(project / "runs/recipe", "lstm").prediction(project / "test.csv").proba
    assert np.allclose(proba, project.results().test.proba["lstm"], atol=1e-4)


@pytest.mark.parametrize("feature", ["word_vectors", "letter_vectors"])
def test_skipgram_brings_together_what_shares_its_contexts(tmp_path, feature):
    random, groups = np.random.default_rng(0), ("abcdef", "uvwxyz")
    rows = [" ".join(random.choice(list(groups[row % 2]), 30)) for row in range(300)]
    texts = texts_of(atc.Corpus(rows, language="en"), tmp_path)
    sizes = {"embedding": 8, "character_embedding": 8, "characters": 1, "vector_epochs": 30}
    vectors = getattr(LSTM.Params(vectors="skipgram", character_vectors="skipgram", **sizes), feature)
    vocabulary = texts.fitted(vectors.letters or vectors.sequences)["vocabulary"]
    table = texts.fitted(vectors)["table"][[2 + vocabulary.index(token) for token in "".join(groups)]].astype(float)
    alike = np.corrcoef(table)
    assert min(alike[:6, :6].min(), alike[6:, 6:].min()) > alike[:6, 6:].max()


def test_an_unknown_word_gets_a_vector_from_its_first_characters(tmp_path):
    corpus = atc.Corpus(["house road house road", "hours hound roads ho"], language="en")
    texts, model = texts_of(corpus, tmp_path), LSTM(LSTM.Params(characters=3), reviews(1)[1])
    band = band_of(model, texts, [1])
    assert band["ids"][0, 1:].tolist() == [1] * 4
    speller = WordVectors(model.params, texts, 0).speller
    _, hours, hound, roads, ho = speller(torch.tensor(band["spellings"]))[band["spelling"][0]]
    assert torch.allclose(hours, hound)
    assert not torch.allclose(hours, roads)
    assert torch.allclose(ho, speller(torch.tensor(model.params.alphabet.spell(texts, ["ho"])[:, :2]))[0], atol=1e-6)


def test_a_words_frozen_state_is_the_mean_of_its_own_pieces(tmp_path):
    # Of the tiny vocabulary, "cat" takes three pieces. The stop word is read by the encoder, and then dropped.
    corpus = atc.Corpus(["we cat the house", "they saw " * 9], segmenter=atc.Segmenter(stop_words=("the",)))
    texts, encoder = texts_of(corpus, tmp_path), tiny.write_encoder(tmp_path / "encoder", "bert")
    feature = LSTM.Params(states=str(encoder), states_size=5, unit="words").word_states
    pieces, state = stored_states(texts.feature(feature.trunk)["states"], np.arange(8)).float(), texts.fitted(feature)
    expected = (torch.stack([pieces[1], pieces[2:5].mean(0), pieces[6]]).numpy() - state["mean"]) @ state["axes"]
    assert np.allclose(texts.feature(feature)["vectors"][:4], np.vstack([np.zeros(5), expected]), atol=0.01)


def test_bayes_features_of_a_training_row_leave_that_row_out(tmp_path):
    corpus, heads, labels = reviews(24)
    model, texts, _ = fitted(LSTM, (corpus, heads, labels), tmp_path, **SMALL, bayes=True)
    without = LSTM(model.params, heads)
    without.fit(texts[1:18], labels[1:18], None)
    without.prior, counted = model.prior, band_of(model, texts, [0])["bayes"]
    model._random = np.random.default_rng(0)
    assert np.allclose(band_of(model, texts, [0])["bayes"], band_of(without, texts, [0])["bayes"], atol=1e-5)
    assert not np.allclose(counted, band_of(without, texts, [0])["bayes"], atol=1e-3)
    row = int(np.flatnonzero(labels[:, 0])[-1])
    house = band_of(without, texts, [row])["bayes"][0, 1 + corpus.text[row].split().index("house")]
    assert house[0] < 0 < house[1:3].sum()


def test_topics_are_the_leading_singular_directions_of_tfidf(tmp_path):
    model, texts, _ = fitted(LSTM, reviews(24), tmp_path, **SMALL, topics=3)
    matrix = texts.feature(TfIdf(characters=character_ngrams("en")))["matrix"].toarray()
    leading, topics = np.linalg.svd(matrix)[0][:, :3], model.inputs(texts[:1])[2][:, -3:]
    every = model.extras(texts)[:, -3:]
    assert np.array_equal(topics, every[:1])
    assert np.allclose(np.abs(leading.T @ every) / np.linalg.norm(every, axis=0), np.eye(3), atol=0.05)


@pytest.mark.parametrize("in_a_child", [False, True])
def test_keywords_speak_for_a_mention_and_pass_over_unlabelled_rows(monkeypatch, in_a_child):
    monkeypatch.setattr("atc_plugins.words.keywords._IN_A_CHILD", in_a_child)
    random = np.random.default_rng(0)
    present = random.random((300, 5)) < 0.4
    mentioned = (present[:, 0] | present[:, 4]) & ~present[:, 1]
    labels = [np.where(np.arange(300) < 200, -1, present[:, 2]), mentioned.astype(int), np.zeros(300, int)]
    found = find_keywords(sparse.csr_array(present, dtype=np.float32), ["yes", "no", "b", "c", "!"], labels, 1)
    assert found == [["b"], ["yes"], []]
