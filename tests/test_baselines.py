"""The classic networks, the cascade forest and NB-SVM."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from corpora import texts_of
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.svm import LinearSVC

import atc
from atc.plugin.discovery import discover
from atc.plugin.planted import planted
from atc_plugins.attention_bilstm import AttentionBiLSTM
from atc_plugins.cascade_forest import CascadeForest, inner_folds
from atc_plugins.heads.bayes import squared_scales
from atc_plugins.heads.forest import flattened, forest_shares
from atc_plugins.linear_svm import LinearSVM
from atc_plugins.neural.gru import gru_states
from atc_plugins.neural.loop import Session
from atc_plugins.words.convolution import Convolution
from atc_plugins.words.tags import tags

NETWORKS = ("gru", "textcnn", "lstm_cnn", "textrcnn", "dpcnn", "bilinear_cnn", "attention_bilstm")
BINARY = atc.Heads([atc.Head("a", ("0", "1"))])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Texts of every length from none to 20 words, so that every pooling window meets an end."""
    words = np.random.default_rng(0).choice(["a", "red", "house", "very", "tall", "7", "."], 20)
    return texts_of(atc.Corpus([" ".join(words[20 - n :]) for n in range(21)]), tmp_path_factory.mktemp("uneven"))


def untrained(name, texts, **params):
    kind = discover().model(name)
    model = kind(kind.Params(embedding=6, hidden=6, **params), BINARY)
    return model, model.network(texts).eval()


@pytest.mark.parametrize("name", [*NETWORKS, "transformer"])
def test_nothing_in_the_padding_reaches_a_turns_vector(uneven, name):
    model, network = untrained(
        name, uneven, **{"transformer": {"attention_heads": 2, "vectors": "random"}}.get(name, {})
    )
    for decoder in getattr(network.reader, "decoders", ()):
        # At first, no position reads another.
        torch.nn.init.normal_(decoder.positions)

    def read(rows):
        band = model.band(uneven, rows, *model._tokens(uneven, rows))
        band = {key: torch.as_tensor(value) for key, value in band.items()}
        mask = band["ids"] > 0
        vectors = torch.where(mask[..., None], network.embedding(band["ids"]), 9 * torch.randn(*mask.shape, 6))
        return network.reader(vectors, mask, band)[0]

    together = read(uneven.rows)
    assert torch.allclose(together, torch.cat([read(rows) for rows in uneven.rows[:, None]]), atol=1e-5)
    assert together.std(0).max() > 0.01


@pytest.mark.parametrize("name", NETWORKS)
def test_bf16_agrees_with_fp32_and_trains_every_weight(uneven, name):
    model, network = untrained(name, uneven)
    exact, rounded = (
        Session(network, 0, "cpu", mixed_precision=mixed).forward(model.inputs(uneven[12:])) for mixed in (False, True)
    )
    assert torch.allclose(exact, rounded, atol=0.03)
    (rounded * torch.randn_like(rounded)).sum().backward()
    assert [name for name, weights in network.named_parameters() if not weights.grad.any()] == []


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_a_convolution_maps_each_steps_neighbours_in_order(width):
    layer, states = Convolution(3, 2, width), torch.randn(2, 5, 3)
    windows = torch.nn.functional.pad(states, (0, 0, (width - 1) // 2, width // 2)).unfold(1, width, 1).mT.flatten(2)
    assert torch.allclose(layer(states), windows @ layer.weight.T + layer.bias, atol=1e-6)


@pytest.mark.parametrize("steps", [1, 7])
def test_the_gru_and_its_own_gradient_agree_with_torchs(steps):
    grus = torch.nn.ModuleList(torch.nn.GRU(3, 4, batch_first=True) for _ in range(2))
    inputs, weights = torch.randn(2, 5, steps, 3, requires_grad=True), torch.randn(2, 5, steps, 4)
    ours = torch.stack(gru_states(grus, inputs.unbind()))
    theirs = torch.stack([gru(own)[0] for gru, own in zip(grus, inputs, strict=True)])
    assert torch.allclose(ours, theirs, atol=1e-6)
    slopes = (torch.autograd.grad((one * weights).sum(), [inputs, *grus.parameters()]) for one in (ours, theirs))
    assert all(torch.allclose(*both, atol=1e-5) for both in zip(*slopes, strict=True))


def test_the_characters_and_tags_are_those_of_the_words_that_are_read(tmp_path):
    texts = texts_of(atc.Corpus(["", "tall wall houses fall"] * 2), tmp_path)
    model = AttentionBiLSTM(AttentionBiLSTM.Params(characters=5, max_tokens=4), BINARY)
    band = model.band(texts, texts.rows, *model._tokens(texts, texts.rows))
    alphabet = np.array(["", "", *texts.fitted(model.params.letters)["vocabulary"]])
    assert ["".join(row[1:]) for row in alphabet[band["letters"][:2]]] == ["", "tallwallhouse"]
    assert np.flatnonzero(band["openings"][1]).tolist() == [0, 1, 5, 9]
    assert band["tags"][1, 1] == band["tags"][1, 2] != band["tags"][1, 3]


def test_attention_explains_a_text_by_its_own_words_however_its_steps_are_rounded(tmp_path):
    texts = texts_of(atc.Corpus(["tall wall", "wall tall"]), tmp_path)
    model = AttentionBiLSTM(AttentionBiLSTM.Params(epochs=1, precision="fp32"), BINARY)
    model.fit(texts, np.array([[0], [1]]), None)
    for [weights] in model.explain(texts, np.zeros((2, 1), int)):
        assert (weights > 0).tolist() == [letter != " " for letter in "tall wall"]
        assert weights.sum() < 1


def test_chinese_words_get_jiebas_tags_and_others_their_ending_or_kind():
    assert tags(["我们", "喜欢", "酒店", "很", "quickly", "42", "。"]) == ["r", "v", "n", "zg", "-ly", "Nd", "Po"]


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_a_flat_forest_predicts_as_scikit_learns_does_even_with_a_class_missing(kind, monkeypatch):
    monkeypatch.setattr("atc_plugins.heads.forest._WALKS_AT_ONCE", 70)
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(300, 4)).astype(np.float32), random.choice([0, 1, 3], 150)
    forest = kind(5, min_samples_leaf=2, random_state=0).fit(rows[:150], labels)
    # A value at a threshold tells whether rounding has moved it.
    for number, tree in enumerate(forest.estimators_):
        rows[-1 - number, tree.tree_.feature[0]] = tree.tree_.threshold[0]
    assert np.allclose(
        forest_shares(flattened(forest, 4), rows), np.insert(forest.predict_proba(rows), 2, 0, 1), atol=0.005
    )


def test_class_vectors_never_come_from_a_forest_that_saw_the_row():
    random = np.random.default_rng(0)
    rows, labels, folds = random.normal(size=(90, 3)).astype(np.float32), random.integers(2, size=90), np.arange(90) % 3
    model = CascadeForest(CascadeForest.Params(trees=2, min_rows=1), BINARY)
    before, after = (model.grow_level(rows, own, folds, 0)[1] for own in (labels, labels ^ (folds == 0)))
    assert np.array_equal(before[:, folds == 0], after[:, folds == 0])
    assert not np.allclose(before[:, folds == 1], after[:, folds == 1])


def test_inner_folds_keep_copies_and_dialogues_whole(tmp_path):
    copies = atc.Corpus([*"abcdef"] * 2)
    first, second = inner_folds(texts_of(copies, tmp_path), 3, 0).reshape(2, 6)
    assert first.tolist() == second.tolist()
    assert sorted(first) == [0, 0, 1, 1, 2, 2]
    turns = inner_folds(texts_of(replace(copies, dialogue=[n // 4 for n in range(12)]), tmp_path), 3, 0).reshape(3, 4)
    assert sorted(turns.tolist()) == [[n] * 4 for n in range(3)]
    assert set(inner_folds(texts_of(atc.Corpus(["same"] * 2), tmp_path), 3, 0)) == {0, 1}


@pytest.mark.parametrize(("params", "kept"), [({}, 3), ({"levels": 2}, 2), ({"min_gain": 0}, 4)])
def test_the_cascade_grows_until_a_level_gains_too_little(tmp_path, params, kept):
    task, errors, seen = planted(1, dialogues=False), iter([0.4, 0.3, 0.2, 0.1995, 0.25, 0]), []

    class Scripted(CascadeForest):
        def grow_level(self, rows, labels, folds, seed):
            vectors = np.abs(np.eye(2)[labels] - next(errors))
            seen.append((rows, vectors))
            return len(seen), np.stack([vectors] * 2)

    model = Scripted(Scripted.Params(topics=2, **params), task.heads)
    model.fit(texts_of(task.corpus, tmp_path), task.labels, None)
    assert model.learners == [[*range(1, kept + 1)]]
    assert np.array_equal(seen[1][0], np.hstack([seen[0][0], seen[0][1], seen[0][1]]))


def test_nb_svm_is_an_svm_on_columns_that_each_class_scales_by_its_own_ratios(tmp_path):
    task = planted(2, dialogues=False)
    texts, model = texts_of(task.corpus, tmp_path), LinearSVM(LinearSVM.Params(bayes=True, c=0.01), task.heads)
    model.fit(texts, task.labels, None)
    matrix = model.design(texts).sparse().toarray()
    for label, weights in enumerate(model.class_weights()[:, 2:].T):
        own = task.labels[:, 1] == label
        scales = np.append(squared_scales(matrix[own].sum(0)[:, None], matrix.sum(0)[:, None])[:-1] ** 0.5, 1)
        theirs = LinearSVC(C=0.01, fit_intercept=False).fit(matrix * scales, own).decision_function(matrix * scales)
        assert np.abs(matrix @ weights / 4 - theirs).max() < 0.05
