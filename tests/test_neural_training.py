"""The shared training loop, its loss and its augmentations."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from corpora import fitted, reviews, texts_of
from sklearn.metrics import f1_score

import atc
from atc.plugin.planted import planted
from atc_plugins.bisru import BiSRU
from atc_plugins.lstm import LSTM
from atc_plugins.neural import NeuralModel, NeuralParams
from atc_plugins.neural.augmentation import shuffled
from atc_plugins.neural.device import find_device, has_bf16
from atc_plugins.neural.layers import Dropout
from atc_plugins.neural.loop import Check, Perturbation, Session
from atc_plugins.neural.objective import Objective, denoising_threshold, macro_f1, softened_weights

SMALL = {"embedding": 8, "hidden": 8, "layers": 1, "learning_rate": 0.03}
BINARY = atc.Heads([atc.Head("a", ("0", "1")), atc.Head("b", ("0", "1"))])


def trained(batches, *, room=99, checks=None, losses=None, **params):
    """A small regression's checkpoints after the shared loop, and its weights and progress at each validation."""
    inputs, seen = torch.randn(32, 3, generator=torch.Generator().manual_seed(0)), []
    torch.manual_seed(0)
    session = Session(torch.nn.Sequential(Perturbation(), torch.nn.Linear(3, 1)), 0, "cpu", mixed_precision=False)

    def loss(rows):
        if len(rows) > room:
            raise torch.OutOfMemoryError
        total = ((session.forward([inputs[rows]]) - inputs[rows, :1]) ** 2).sum()
        if losses is not None:
            losses.append(total.item())
        return total

    def check():
        seen.append((session.weights()["1.weight"], session.done))
        return checks[len(seen) - 1]

    settings = NeuralParams(learning_rate=0.05, **params)
    kept = session.train(settings, lambda _: np.split(np.arange(32), batches), loss, checks and check)
    return [(weights["1.weight"], share) for weights, share in kept], seen


def final(batches, **params):
    [(weights, _)], _ = trained(batches, **params)
    return weights


def test_accumulation_and_running_out_of_memory_change_nothing():
    plain = final(2)
    assert torch.allclose(plain, final(8, accumulation=4), atol=1e-5)
    assert torch.allclose(plain, final(2, room=5), atol=1e-5)
    assert not torch.allclose(plain, final(8), atol=1e-3)
    with pytest.raises(MemoryError, match="single row"):
        trained(2, room=0)


@pytest.mark.parametrize("stop_on", ["loss", "f1"])
def test_training_stops_after_two_validations_without_gain_and_keeps_the_best(stop_on):
    checks = [Check(bad, 0) if stop_on == "loss" else Check(0, 1 - bad) for bad in (0.3, 0.1, 0.2, 0.2, 0)]
    [(weights, _)], seen = trained(8, checks=checks, epochs=2, validations=4, stop_on=stop_on)
    assert [round(16 * done + 0.5) for _, done in seen] == [2, 4, 6, 8]
    assert torch.equal(weights, seen[1][0])


def test_the_last_checkpoints_are_weighted_by_their_f1():
    checks = [Check(-number, f1) for number, f1 in enumerate((0.9, 0.5, 0.51, 0.505))]
    kept, seen = trained(2, checks=checks, epochs=4, checkpoints=3)
    expected = torch.tensor([0.51, 0.505, 0.5]).mul(200).softmax(0)
    assert np.allclose([share for _, share in kept], expected, atol=1e-4)
    assert all(torch.equal(weights, seen[n][0]) for (weights, _), n in zip(kept, (2, 3, 1), strict=True))


def test_a_saved_model_averages_its_checkpoints(tmp_path):
    task = planted(1, dialogues=False)
    texts, params = texts_of(task.corpus, tmp_path), LSTM.Params(**SMALL, epochs=1, validations=5, checkpoints=3)
    model, loaded = LSTM(params, task.heads), LSTM(params, task.heads)
    model.fit(texts[:120], task.labels[:120], atc.Dev(texts[120:150], task.labels[120:150]))
    model.save(tmp_path)
    loaded.load(tmp_path)
    assert len(loaded.shares) > 1
    assert np.array_equal(mixed := loaded.predict(texts), model.predict(texts))
    loaded.shares = [1.0]
    loaded._weights, loaded._sessions = loaded._weights[:1], None
    assert not np.allclose(loaded.predict(texts), mixed, atol=1e-5)


def test_adversarial_training_pushes_inputs_uphill_and_still_learns(tmp_path):
    losses, task = [], planted(1, dialogues=False)
    trained(2, losses=losses, epochs=2, adversarial=0.5)
    assert len(losses) == 8
    assert all(pushed > plain for plain, pushed in zip(losses[::2], losses[1::2], strict=True))
    assert fitted(LSTM, (task.corpus, task.heads, task.labels), tmp_path, **SMALL, adversarial=0.5, epochs=1)[2] > 0.95


def test_the_adversarial_pass_reads_the_same_words_and_drops_the_same_labels(tmp_path, monkeypatch):
    passes, forward, call = [], Perturbation.forward, Objective.__call__

    def watched(point, vectors):
        passes.append([(output := forward(point, vectors)).detach()])
        return output

    def judged(objective, *arguments):
        loss = call(objective, *arguments)
        passes[-1].append(objective.dropped.copy())
        return loss

    monkeypatch.setattr(Perturbation, "forward", watched)
    monkeypatch.setattr(Objective, "__call__", judged)
    corpus, heads, labels = reviews(40)
    # Texts of one length make one band, and so one call a pass.
    texts = texts_of(atc.Corpus([" ".join(text.split()[:4]) for text in corpus.text]), tmp_path)
    options = {"adversarial": 0.01, "shuffle_words": 1, "drop_words": 0.3, "denoise": True, "dropout": 0.5}
    LSTM(LSTM.Params(**SMALL, **options, epochs=2), heads).fit(texts, labels, None)
    assert passes[-1][1].any()
    for (clean, dropped), (pushed, still) in zip(passes[::2], passes[1::2], strict=True):
        assert (pushed - clean).norm() < 0.011
        assert np.array_equal(dropped, still)


def test_without_validations_a_model_trains_on_the_dev_rows_too(tmp_path):
    corpus, heads, labels = reviews(16)
    texts, params = texts_of(corpus, tmp_path), LSTM.Params(**SMALL, epochs=1, validations=0)
    given, whole = LSTM(params, heads), LSTM(params, heads)
    given.fit(texts[:10], labels[:10], atc.Dev(texts[10:], labels[10:]))
    whole.fit(texts, labels, None)
    assert np.array_equal(given.predict(texts), whole.predict(texts))


def test_class_weights_are_the_softmax_of_the_smallest_count_over_each():
    expected = 3 * torch.tensor([0.01, 0.1, 1]).softmax(0).numpy()
    assert np.allclose(softened_weights(np.array([1000, 100, 0, 10])), np.insert(expected, 2, 1))
    labels, logits = np.array([[0, -1]] * 9 + [[1, -1]]), torch.zeros(1, 4)
    common, rare = (Objective(BINARY, labels, weighted=True)(logits, np.array([row])) for row in (0, 9))
    assert rare / common == pytest.approx(np.exp(1 - 1 / 9))


def test_the_denoising_threshold_falls_on_its_schedule():
    assert [*map(denoising_threshold, (0, 0.19, 0.21, 0.31, 0.41, 1))] == [1, 1, 0.3, 0.2, 0.1, 0.1]


def test_denoising_drops_one_head_of_a_row_and_spares_a_rare_class():
    labels = np.array([[0, 0]] * 16 + [[1, 0]])
    # In the first head, the other class leads the given one by 0.25.
    logits = torch.tensor([[0.375, 0.625, 0.6, 0.4], [0.625, 0.375, 0.6, 0.4]]).log().requires_grad_()
    objective, rows = Objective(BINARY, labels, denoise=True), np.array([0, 16])
    objective(logits, rows, 0.25)
    assert not objective.dropped.any()
    objective(logits, rows, 0.5).backward()
    assert np.argwhere(objective.dropped).tolist() == [[0, 0]]
    assert (logits.grad != 0).tolist() == [[False, False, True, True], [True] * 4]


def test_denoising_names_planted_wrong_labels_by_their_corpus_rows(tmp_path):
    task = planted(2, dialogues=False)
    labels, wrong = task.labels.copy(), np.arange(205, 360, 16)
    labels[wrong, 0] ^= 1
    model = BiSRU(BiSRU.Params(**SMALL, epochs=5, denoise=True, dropout=0), task.heads)
    model.fit(texts_of(task.corpus, tmp_path)[200:], labels[200:], None)
    assert model.doubted == [(row, 0) for row in wrong]


def test_validation_f1_agrees_with_scikit_learn():
    heads, random = planted(2, dialogues=False).heads, np.random.default_rng(0)
    logits, labels = random.normal(size=(50, 5)), random.integers(-1, (2, 3), (50, 2))
    scores = [
        f1_score(true[true >= 0], logits[true >= 0, block].argmax(1), average="macro")
        for true, block in zip(labels.T, heads.blocks, strict=True)
    ]
    assert macro_f1(heads, torch.tensor(logits), labels) == pytest.approx(np.mean(scores))


def test_dropped_words_lose_their_whole_vector_in_training_only():
    torch.manual_seed(0)
    point, ones = Perturbation(), torch.ones(40, 50, 4)
    point.drop = 0.2
    kept = point(ones).mean(2)
    assert set(kept.unique().tolist()) == {0, 1}
    assert kept.mean() == pytest.approx(0.8, abs=0.03)
    assert torch.equal(point.eval()(ones), ones)


def test_dropout_drops_its_share_of_every_column_and_keeps_the_mean():
    torch.manual_seed(0)
    output = Dropout(0.25)(ones := torch.ones(4001, 8))
    assert torch.allclose((output == 0).float().mean(0), torch.tensor(0.25), atol=0.03)
    assert output.mean() == pytest.approx(1, abs=0.02)
    assert torch.equal(Dropout(0.25).eval()(ones), ones)


@pytest.mark.parametrize("seed", range(3))
def test_shuffles_keep_words_in_their_sentence_and_sentences_in_their_text(seed):
    random = np.random.default_rng(seed)
    texts, ends = np.sort(random.integers(4, size=90)), random.random(90) < 0.2
    sentence = np.cumsum(np.r_[0, ends[:-1] | (np.diff(texts) > 0)])
    none, sentences, words = (shuffled(texts, ends, random, *shares) for shares in ((0, 0), (1, 0), (0, 1)))
    assert none.tolist() == sorted(sentences) == sorted(words) == [*range(90)]
    assert sentences.tolist() != none.tolist() != words.tolist()
    assert np.array_equal(texts[sentences], texts)
    assert all((np.diff(np.argsort(sentences)[sentence == n]) == 1).all() for n in np.unique(sentence))
    assert np.array_equal(sentence[words], sentence)
    assert np.array_equal(ends[words], ends)


@pytest.mark.parametrize("option", ["drop_words", "shuffle_sentences", "shuffle_words", "class_weights"])
def test_an_option_changes_training_and_never_a_prediction(tmp_path, option):
    task = planted(1, dialogues=False)
    corpus = replace(
        task.corpus.select(range(24)), text=[text.replace(" ", " . ", 1) for text in task.corpus.text[:24]]
    )
    small = corpus, task.heads, task.labels[:24]
    plain, texts, _ = fitted(LSTM, small, tmp_path, **SMALL, epochs=1)
    model = fitted(LSTM, small, tmp_path, **SMALL, epochs=1, **{option: option == "class_weights" or 0.9})[0]
    assert np.array_equal(model.predict(texts), model.predict(texts))
    assert not np.allclose(model.predict(texts), plain.predict(texts), atol=1e-6)


def test_the_models_run_on_another_device_as_on_the_cpu(tmp_path):
    program = Path(__file__).with_name("stand_in_gpu.py")
    done = subprocess.run([sys.executable, program, tmp_path], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_a_numbered_gpu_must_exist_and_decides_the_precision(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: [(8, 0), (7, 5)][device.index or 0])
    assert [has_bf16(find_device(name)) for name in ("auto", "cuda:0", "cuda:1")] == [True, True, False]
    with pytest.raises(atc.AtcError, match="cuda:2, but torch finds no such device"):
        find_device("cuda:2")


def test_a_model_without_word_order_refuses_to_shuffle(tmp_path):
    task = planted(1, dialogues=False)
    with pytest.raises(atc.AtcError, match="none to shuffle"):
        fitted(NeuralModel, (task.corpus, task.heads, task.labels), tmp_path, shuffle_words=0.5)
