import numpy as np
import pytest
import tiny
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

import atc
from atc.plugin.discovery import discover
from atc.plugin.features import FeatureStore
from atc.plugin.planted import planted
from atc_plugins.fasttext import FastText
from atc_plugins.heads.design import Design
from atc_plugins.heads.logistic import fit_logistic, predict_logistic
from atc_plugins.heads.ridge import fit_ridge
from atc_plugins.lstm import LSTM
from atc_plugins.neural import NeuralParams
from atc_plugins.neural.loop import Perturbation, Session
from atc_plugins.neural.sru import BiSRULayer, scan
from atc_plugins.text.ngrams import TfIdf
from atc_plugins.text.tokens import tokenize


def texts_of(corpus, folder, window=(0, 0)):
    return FeatureStore(folder / "features", folder / "cache", corpus.digest, corpus).texts(corpus, atc.Window(*window))


@pytest.mark.parametrize(
    ("name", "params"),
    [(name, {}) for name in discover().models] + [("probe", {"head": "ridge"}), ("probe", {"head": "relu"})],
)
def test_every_built_in_keeps_the_contract(tmp_path, name, params):
    model = discover().model(name)
    if "encoder" in model.Params.model_fields:
        encoder = tiny.write_nezha(tmp_path) if name == "nezha" else tiny.write_encoder(tmp_path, "bert")
        params = params | {"encoder": str(encoder), "max_tokens": 48}
        # Random weights need more of a push than pretrained ones.
        params |= (
            {"learning_rate": 5e-3, "epochs": 8}
            if name == "finetune"
            else {"epochs": 20}
            if name == "sequence"
            else {"c": 30}
        )
    atc.check_plugin(model, **params)


def test_jieba_gets_chinese_only():
    assert tokenize(["我们喜欢Café, привет don't"]) == [["我们", "喜欢", "café", ",", "привет", "don't"]]
    assert tokenize(["我们 ok"], "characters") == [["我", "们", "ok"]]


def test_tfidf_agrees_with_scikit_learn(tmp_path):
    corpus = planted(2, dialogues=False).corpus
    ours = texts_of(corpus, tmp_path).feature(TfIdf(words=0, characters=3))["matrix"]
    settings = {"analyzer": "char", "ngram_range": (1, 3), "min_df": 2, "sublinear_tf": True}
    theirs = TfidfVectorizer(**settings).fit_transform(f" {text} " for text in corpus.text)
    assert np.allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-4)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_batched_heads_agree_with_scikit_learn(tmp_path, kind):
    task, random = planted(2, dialogues=True), np.random.default_rng(0)
    features = (random.normal(size=(360, 12)) + task.labels.repeat(6, 1) / 3).astype(np.float32)
    design = Design(texts_of(task.corpus, tmp_path, (2, 1)), kind(features), 0.5, 0.5)
    matrix = design @ np.eye(design.width, dtype=np.float32)
    labels = np.stack([np.where(task.folds[:, None] == fold, -1, task.labels) for fold in range(2)])
    logistic, ridge = (fit_logistic(design, task.heads, labels, 2.0), fit_ridge(matrix, task.heads, labels, 2.0))
    for fold in range(2):
        rows = task.folds != fold
        proba = predict_logistic(design, task.heads, logistic[fold])
        for block, column in zip(task.heads.blocks, task.labels.T, strict=True):
            theirs = LogisticRegression(C=0.5, tol=1e-8, max_iter=999).fit(matrix[rows, :-1], column[rows])
            assert np.abs(proba[:, block] - theirs.predict_proba(matrix[:, :-1])).max() < 0.02
        theirs = Ridge(2.0).fit(matrix[rows, :-1], task.labels[rows, 0]).predict(matrix[:, :-1])
        assert np.abs(matrix @ ridge[fold][:, 1] / 2.5 - theirs).max() < 0.02


def test_fasttext_reads_its_own_markup_as_text(tmp_path):
    task = planted(1, dialogues=False)
    texts = texts_of(atc.Corpus([f"</s> __label__7\n{text}" for text in task.corpus.text]), tmp_path)
    model = FastText(FastText.Params(epochs=30), task.heads)
    model.fit(texts, task.labels, None)
    assert (model.predict(texts).argmax(1) == task.labels[:, 0]).mean() > 0.95


def test_the_scans_own_gradient_is_right():
    inputs = torch.rand(2, 6, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(scan, tuple(part.requires_grad_() for part in inputs.unbind()))


def test_the_sru_follows_its_equations():
    torch.manual_seed(0)
    layer, states = BiSRULayer(3, 2), torch.randn(5, 1, 3)
    value, forget, reset = layer.value(states), layer.forget(states).sigmoid(), layer.reset(states).sigmoid()
    output = layer(states, torch.ones(5, 1, 1, dtype=torch.bool))
    for units, steps in ((slice(0, 2), range(5)), (slice(2, 4), range(4, -1, -1))):
        cell = 0
        for t in steps:
            cell = forget[t] * cell + (1 - forget[t]) * value[t]
            expected = reset[t] * cell.tanh() + (1 - reset[t]) * value[t]
            assert torch.allclose(output[t, :, units], expected[:, units], atol=1e-6)


def trained(batches, *, room=99, dev_losses=None, losses=None, **params):
    """The weights of a small regression after the shared loop, and each epoch's as the dev check saw them."""
    inputs = torch.randn(32, 3, generator=torch.Generator().manual_seed(0))
    build, seen = lambda: torch.nn.Sequential(Perturbation(), torch.nn.Linear(3, 1)), []

    def loss(rows):
        if len(rows) > room:
            raise torch.OutOfMemoryError
        total = ((session.forward([inputs[rows]]) - inputs[rows, :1]) ** 2).sum()
        if losses is not None:
            losses.append(total.item())
        return total

    def dev_loss():
        seen.append(session.weights()["1.weight"])
        return dev_losses[len(seen) - 1]

    with Session(build, 0, "cpu", mixed_precision=False) as session:
        settings = NeuralParams(learning_rate=0.05, **params)
        session.train(settings, lambda _: np.split(np.arange(32), batches), loss, dev_losses and dev_loss)
        return session.weights()["1.weight"], seen


def test_accumulation_and_running_out_of_memory_change_nothing():
    plain = trained(2)[0]
    assert torch.allclose(plain, trained(8, accumulation=4)[0], atol=1e-5)
    assert torch.allclose(plain, trained(2, room=5)[0], atol=1e-5)
    assert not torch.allclose(plain, trained(8)[0], atol=1e-3)
    with pytest.raises(MemoryError, match="single row"):
        trained(2, room=0)


def test_training_stops_early_and_keeps_the_best_epoch():
    weights, seen = trained(2, dev_losses=[3, 1, 2, 2, 0], epochs=9, patience=2)
    assert len(seen) == 4
    assert torch.equal(weights, seen[1])


def test_adversarial_training_pushes_inputs_uphill_and_still_learns(tmp_path):
    losses = []
    trained(2, losses=losses, epochs=2, adversarial=0.5)
    assert len(losses) == 8
    assert all(pushed > plain for plain, pushed in zip(losses[::2], losses[1::2], strict=True))
    task = planted(1, dialogues=False)
    model, texts = LSTM(LSTM.Params(adversarial=0.5, epochs=2), task.heads), texts_of(task.corpus, tmp_path)
    model.fit(texts, task.labels, None)
    assert (model.predict(texts).argmax(1) == task.labels[:, 0]).mean() > 0.95
