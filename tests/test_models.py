import json
import multiprocessing
import re
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from corpora import texts_of
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

import atc
from atc.plugin import check
from atc.plugin.discovery import discover
from atc.plugin.planted import planted
from atc_plugins.fasttext import FastText
from atc_plugins.heads.design import Design
from atc_plugins.heads.logistic import class_weights, fit_logistic
from atc_plugins.heads.ridge import fit_ridge
from atc_plugins.overlap import Overlap
from atc_plugins.text import ngrams
from atc_plugins.text.ngrams import TfIdf

WORDS = {"embedding": 16, "hidden": 16, "layers": 1, "epochs": 2, "learning_rate": 0.02, "dropout": 0.1}
CLASSIC = WORDS | {"learning_rate": 0.01, "dropout": 0, "validations": 0, "precision": "fp32"}
ONE_PASS = {"epochs": 1, "learning_rate": 0.03}
TRANSFORMER = WORDS | {"attention_heads": 2, "learning_rate": 0.01, "vector_epochs": 1, "precision": "fp32"}
# The check makes ten fits. Random encoders need more of a push than pretrained ones.
QUICK = {
    "lstm": WORDS,
    "gru": CLASSIC | ONE_PASS,
    "textcnn": CLASSIC | {"kernels": [2]},
    "lstm_cnn": CLASSIC | {"filters": 16},
    "textrcnn": CLASSIC,
    "dpcnn": CLASSIC | {"layers": 2},
    "bilinear_cnn": CLASSIC | {"kernels": [2], "character_embedding": 8, "factors": 8},
    "attention_bilstm": CLASSIC | {"character_embedding": 8, "characters": 2, "tag_size": 4} | ONE_PASS,
    "cascade_forest": {"trees": 3, "inner_folds": 2, "levels": 2, "topics": 16, "row_share": 1},
    "transformer": TRANSFORMER,
    "elmo_transformer": TRANSFORMER | {"embedding": 0, "elmo_size": 16, "elmo_epochs": 1, "elmo": "mix", "epochs": 3},
    "bisru": WORDS,
    "gcae": WORDS | {"filters": 32, "characters": 0, "epochs": 3, "learning_rate": 0.01},
    "syntax_attention": WORDS | {"characters": 0},
    "finetune": {"learning_rate": 5e-3, "epochs": 4, "layers": 1},
    "encoder_student": {"learning_rate": 5e-3, "epochs": 2, "layers": 1},
    "sequence": {"learning_rate": 0.01, "epochs": 8},
}


@pytest.fixture
def _warm_reload(monkeypatch):
    """The check reloads a model in a new process. Copied from one that has only imported, it starts seconds sooner."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "atc.plugin.check", "scipy.sparse", "torch"])

    def run(command, input, **_):
        process = context.Process(target=check._reload, args=json.loads(input))
        process.start()
        process.join()
        return SimpleNamespace(returncode=process.exitcode, stderr="Reloading failed.")

    monkeypatch.setattr(check, "subprocess", SimpleNamespace(run=run))


@pytest.mark.usefixtures("_warm_reload")
@pytest.mark.parametrize(
    ("name", "params"),
    # `overlap` reads pairs only, and most of the checks give it single texts. The other differs in its defaults only.
    [(name, {}) for name in discover().models if name not in ("overlap", "elmo_transformer_paper")]
    + [("probe", {"head": "ridge"}), ("probe", {"head": "relu"}), ("linear_svm", {"bayes": True})],
)
def test_every_built_in_keeps_the_contract(tmp_path, name, params):
    model = discover().model(name)
    if "encoder" in model.Params.model_fields:
        encoder = tiny.write_nezha(tmp_path) if name == "nezha" else tiny.write_encoder(tmp_path, "bert")
        params = params | {"encoder": str(encoder), "max_tokens": 48}
        params |= {"c": 30} if "c" in model.Params.model_fields else {}
    atc.check_plugin(model, **QUICK.get(name, {}) | params)


def test_jieba_gets_chinese_only():
    assert atc.Segmenter().split(["我们喜欢Café, привет don't"]) == [["我们", "喜欢", "café", ",", "привет", "don't"]]
    assert atc.Segmenter().split(["我们 ok"], "characters") == [["我", "们", "ok"]]


@pytest.mark.filterwarnings("ignore")
def test_words_are_those_of_jieba():
    import jieba

    original = jieba.Tokenizer()
    (original.FREQ, original.total), original.initialized = original.gen_pfdict(original.get_dict_file()), True
    words = np.random.default_rng(0).choice([*original.FREQ][::997], (100, 6))
    texts = ["〇々㐀㐁我们的𠀀𠀁房间", *(re.sub("[^\u4e00-\u9fd5]", "", "".join(row)) for row in words)]
    assert atc.Segmenter().split(texts) == [*map(original.lcut, texts)]


def test_a_dictionary_keeps_its_words_whole_for_its_own_corpus_only():
    text = "我们的房间很干净"
    assert atc.Segmenter(("房间很 5000 n",)).split([text]) == [["我们", "的", "房间很", "干净"]]
    assert atc.Segmenter().split([text]) == [["我们", "的", "房间", "很", "干净"]]


def test_few_rows_get_the_same_tfidf_as_many(tmp_path, monkeypatch):
    corpus = planted(2, dialogues=False).corpus
    corpus.text[0] = corpus.text[-1] = ""
    searched = texts_of(corpus, tmp_path / "searched").feature(TfIdf(max_ngrams=60))["matrix"]
    monkeypatch.setattr(ngrams, "_MOST_SEARCHED", 0)
    indexed = texts_of(corpus, tmp_path / "indexed").feature(TfIdf(max_ngrams=60))["matrix"]
    for part in ("data", "indices", "indptr"):
        assert np.array_equal(getattr(searched, part), getattr(indexed, part))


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
        proba = task.heads.softmax(design @ class_weights(logistic[fold]))
        for block, column in zip(task.heads.blocks, task.labels.T, strict=True):
            theirs = LogisticRegression(C=0.5, tol=1e-8, max_iter=999).fit(matrix[rows, :-1], column[rows])
            assert np.abs(proba[:, block] - theirs.predict_proba(matrix[:, :-1])).max() < 0.02
        theirs = Ridge(2.0).fit(matrix[rows, :-1], task.labels[rows, 0]).predict(matrix[:, :-1])
        assert np.abs(matrix @ ridge[fold][:, 1] / 2.5 - theirs).max() < 0.02


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_design_knows_the_squares_of_its_columns(tmp_path, kind):
    task = planted(1, dialogues=False)
    features = np.random.default_rng(0).normal(size=(len(task.labels), 12)).clip(0).astype(np.float32)
    design = Design(texts_of(task.corpus, tmp_path), kind(features), 0.5, 0.5)
    matrix = design @ np.eye(design.width, dtype=np.float32)
    assert np.allclose(design.column_squares(), (matrix**2).sum(0), rtol=1e-4)


def test_logistic_heads_converge_quickly_on_columns_that_all_follow_the_constant(tmp_path, monkeypatch):
    task, random = planted(1, dialogues=False), np.random.default_rng(0)
    features = 0.5 + random.normal(size=(len(task.labels), 40)) / 6 + task.labels / 24
    design = Design(texts_of(task.corpus, tmp_path), features.astype(np.float32), 0.5, 0)
    monkeypatch.setattr("atc_plugins.heads.logistic.MAX_ITERATIONS", 8)
    proba = task.heads.softmax(design @ class_weights(fit_logistic(design, task.heads, task.labels[None], 1.0)[0]))
    theirs = LogisticRegression(tol=1e-8, max_iter=999).fit(features, task.labels[:, 0])
    assert np.abs(proba - theirs.predict_proba(features)).max() < 0.02


def test_fasttext_reads_its_own_markup_as_text(tmp_path):
    task = planted(1, dialogues=False)
    texts = texts_of(atc.Corpus([f"</s> __label__7\n{text}" for text in task.corpus.text]), tmp_path)
    model = FastText(FastText.Params(epochs=30), task.heads)
    model.fit(texts, task.labels, None)
    assert (model.predict(texts).argmax(1) == task.labels[:, 0]).mean() > 0.95


def test_overlap_tells_a_pair_that_repeats_itself_and_skips_single_texts(tmp_path):
    task = planted(1, dialogues=False)
    first = task.corpus.text
    second = [first[row - 1 + label] for row, [label] in enumerate(task.labels)]
    model = Overlap(Overlap.Params(), task.heads)
    with pytest.raises(atc.Skip, match=r"data\.pair"):
        model.fit(texts_of(task.corpus, tmp_path), task.labels, None)
    texts = texts_of(atc.Corpus(first, second), tmp_path)
    model.fit(texts[:270], task.labels[:270], None)
    assert (model.predict(texts[270:]).argmax(1) == task.labels[270:, 0]).mean() > 0.95
