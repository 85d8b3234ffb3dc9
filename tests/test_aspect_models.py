"""BiSRU with attention, GCAE, syntax-aware attention, and the encoders' attention pooling and target spans."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
from corpora import THINGS, fitted, reviews, terms, texts_of

import atc
from atc.data.task import load_task
from atc.recipe.load import load_recipe
from atc.recipe.shipped import SHIPPED
from atc_plugins.bisru import BiSRU
from atc_plugins.finetune import Finetune
from atc_plugins.gcae import GCAE
from atc_plugins.lstm import LSTM
from atc_plugins.neural.layers import ContextHead
from atc_plugins.neural.sru import BiSRULayer, scan
from atc_plugins.probe import Probe
from atc_plugins.syntax_attention import SyntaxAttention
from atc_plugins.words.attention import BiSRUReader, Correlation
from atc_plugins.words.gated import gated_maximum
from atc_plugins.words.parses import FAR, _parser, tree_distances
from atc_plugins.words.syntax import SyntaxReader, syntax_attention

SMALL = {"embedding": 16, "hidden": 16, "learning_rate": 0.02, "dropout": 0, "characters": 0, "epochs": 4}
VARIANTS = {
    "queries": 2,
    "attention_layer": 3,
    "top_positions": 2,
    "mixing": "each",
    "rest_token": True,
    "correlation": True,
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return str(tiny.write_encoder(tmp_path_factory.mktemp("encoder"), "bert"))


def real(*lengths):
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def reader(**params):
    return BiSRUReader(5, 3, BiSRU.Params(hidden=2, **params))


def heeded(model, texts, row, head):
    """The word of a row that weighs most in a head's explanation."""
    proba = model.predict(texts[[row]])
    [weights] = model.explain(texts[[row]], np.stack([proba[:, block].argmax(1) for block in model.heads.blocks], 1))
    words = texts.corpus.text[row].split()
    return words[np.add.reduceat(weights[head], np.cumsum([0] + [len(word) + 1 for word in words[:-1]])).argmax()]


def test_the_scan_agrees_with_a_loop_at_every_length():
    for steps in range(1, 20):
        cells, links = torch.randn(steps, 2), torch.rand(steps - 1, 2)
        onward, backward, scanned = cells.clone(), cells.clone(), [cells.clone(), cells.clone()]
        for t in range(steps - 1):
            onward[t + 1] += links[t] * onward[t]
            backward[-t - 2] += links[-t - 1] * backward[-t - 1]
        scan(scanned[0], links, onward=True)
        scan(scanned[1], links, onward=False)
        assert torch.allclose(torch.stack(scanned), torch.stack([onward, backward]), atol=1e-5)


def test_the_sru_follows_its_equations():
    layer, states = BiSRULayer(3, 2), torch.randn(7, 1, 3)
    value, forget, reset = layer.value(states), layer.forget(states).sigmoid(), layer.reset(states).sigmoid()
    output = layer(states, real(7).T[..., None])
    for units, steps in ((slice(0, 2), range(7)), (slice(2, 4), range(6, -1, -1))):
        cell = 0
        for t in steps:
            cell = forget[t] * cell + (1 - forget[t]) * value[t]
            expected = reset[t] * cell.tanh() + (1 - reset[t]) * value[t]
            assert torch.allclose(output[t, :, units], expected[:, units], atol=1e-6)


def test_the_srus_own_gradient_is_right():
    # With more inputs than products, a wrong gradient of any product shows in the inputs'.
    layer, states = BiSRULayer(6, 1).double(), torch.randn(6, 2, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda states: layer(states, real(6, 3).T[..., None]), states)


def test_padding_on_either_side_changes_no_state_in_either_direction():
    layer, states = BiSRULayer(3, 2), 9 * torch.randn(12, 1, 3)
    mask = ((torch.arange(12) >= 3) & (torch.arange(12) < 8))[:, None, None]
    assert torch.allclose(layer(states, mask)[3:8], layer(states[3:8], mask[3:8]), atol=1e-5)


@pytest.mark.parametrize(
    "params", [{}, {"mixing": "learned"}, VARIANTS, *({k: v} for k, v in VARIANTS.items())], ids=str
)
def test_every_attention_variant_ignores_padding_and_trains_all_its_weights(params):
    network, vectors = reader(**params), torch.randn(2, 7, 5)
    pooled, attention = network(vectors, real(7, 4), {})
    assert pooled.shape == (2, 3, network.size)
    assert torch.allclose(pooled[1:], network(vectors[1:, :4], real(4), {})[0], atol=1e-5)
    assert not torch.allclose(attention[0, :, 0], attention[0, :, 1])
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    for _ in range(2):
        (network(vectors, real(7, 4), {})[0] * torch.randn_like(pooled)).sum().backward()
        optimizer.step()
    assert [name for name, weights in network.named_parameters() if not weights.grad.any()] == []


def test_attention_is_a_softmax_of_each_querys_scores_over_the_chosen_layers():
    vectors, mask = torch.randn(1, 6, 5), real(6)
    for mixing, queries in (("last", 1), ("last", 2), ("learned", 1), ("each", 1)):
        network = reader(mixing=mixing, queries=queries, layers=2)
        low = network.layers[0](vectors.transpose(0, 1), mask.T[..., None])
        top = network.layers[1](low, mask.T[..., None])
        if mixing == "learned":
            network.mix.data = torch.tensor([0.75, 0.25]).log()
        views = {"last": [top], "learned": [0.75 * low + 0.25 * top], "each": [low, top]}[mixing]
        expected = [
            ((own @ states.T).softmax(1) @ states).view(3, -1)
            for own, states in zip(
                network.queries.weight.chunk(len(views)), map(network.norm, torch.cat(views, 1).unbind(1)), strict=True
            )
        ]
        assert torch.allclose(network(vectors, mask, {})[0][0], torch.cat(expected, 1), atol=1e-5)


def test_each_aspect_has_its_own_layer_before_its_query():
    network, vectors = reader(attention_layer=4), torch.randn(1, 6, 5)
    before = network(vectors, real(6), {})[1]
    network.inner[0].weight.data[4:8] *= 3
    assert (network(vectors, real(6), {})[1] != before).any(1).tolist() == [[False, True, False]]


def test_hard_attention_keeps_the_top_positions():
    soft, hard, vectors = reader(), reader(top_positions=2), torch.randn(1, 6, 5)
    hard.load_state_dict(soft.state_dict())
    top, kept = soft(vectors, real(6), {})[1].topk(2, 1), hard(vectors, real(6), {})[1]
    expected = torch.zeros_like(kept).scatter(1, top.indices, top.values / top.values.sum(1, keepdim=True))
    assert torch.allclose(kept, expected, atol=1e-6)


def test_attention_rests_on_the_end_token_where_an_aspect_is_not_mentioned(tmp_path):
    task = reviews()
    model, texts, accuracy = fitted(BiSRU, task, tmp_path, **SMALL, rest_token=True)
    assert accuracy > 0.9
    on_words = np.array([weights.sum(1) for weights in model.explain(texts[:40], task[2][:40])])
    assert on_words[task[2][:40] == 0].mean() < on_words[task[2][:40] > 0].mean() - 0.1
    network = reader(rest_token=True)
    assert (network(torch.randn(1, 6, 5), real(6), {})[1].sum(1) < 0.999).all()


def test_correlation_lets_one_aspects_vector_reach_the_others():
    layer, vectors = Correlation(4, 3), torch.randn(2, 3, 4, requires_grad=True)
    torch.nn.init.normal_(layer.attention.out_proj.weight)
    layer(vectors)[0, 0].sum().backward()
    assert vectors.grad.any(2).tolist() == [[True] * 3, [False] * 3]


def test_tied_heads_share_a_classifier_only_if_their_classes_are_the_same():
    heads = atc.Heads([atc.Head("a", ("x", "y")), atc.Head("b", ("x", "z")), atc.Head("c", ("x", "y"))])
    head = ContextHead(3, 1, heads, 0, tied=True)
    torch.nn.init.zeros_(head.vectors.weight), torch.nn.init.zeros_(head.vectors.bias)
    first, second, third = head(torch.randn(1, 1, 3), torch.zeros(1, 1)).view(3, 2)
    assert torch.equal(first, third)
    assert (first != second).all()


def test_the_gated_maximum_and_its_gradient_follow_the_equation():
    inputs, mask = [torch.randn(2, n, 4, requires_grad=True) for n in (6, 6, 3)], real(6, 2)
    sentiment, gate, aspects = inputs
    gated = sentiment[:, None] * (gate[:, None] + aspects[:, :, None]).relu()
    expected, ours = gated.masked_fill(~mask[:, None, :, None], -torch.inf).amax(2), gated_maximum(*inputs, mask)[0]
    assert torch.allclose(ours, expected)
    assert all(map(torch.allclose, *(torch.autograd.grad(one.sum(), inputs) for one in (ours, expected))))


@pytest.mark.parametrize("kind", [GCAE, SyntaxAttention])
def test_aspect_models_learn_categories_from_the_keywords_that_lightgbm_finds(tmp_path, kind):
    model, texts, accuracy = fitted(kind, reviews(), tmp_path, **SMALL | {"characters": 3, "learning_rate": 0.007})
    assert model.keywords == {thing: [thing] for thing in THINGS}
    assert accuracy > 0.9
    alone = np.concatenate([model.predict(texts[[row]]) for row in range(12)])
    assert np.allclose(alone, model.predict(texts[:12]), atol=1e-5)


@pytest.mark.parametrize("kind", [GCAE, SyntaxAttention])
def test_aspect_models_tell_two_terms_of_one_sentence_apart(tmp_path, kind):
    corpus, heads, labels = terms()
    # Without the term's repetition, only its span can tell.
    own = {"reach": 1} if kind is SyntaxAttention else {"lstm": False, "epochs": 8}
    assert fitted(kind, (replace(corpus, second=None), heads, labels), tmp_path, **SMALL | own)[2] > 0.9


def test_listed_keywords_replace_found_ones_and_mistakes_are_named(tmp_path):
    task, quick = reviews(40), SMALL | {"epochs": 1}
    model = fitted(GCAE, task, tmp_path, **quick, keywords={"road": ["Today saw", "lane"]}, absent="none")[0]
    assert (model.keywords["road"], model.keywords["house"][0]) == (["today", "saw"], "house")
    with pytest.raises(atc.AtcError, match='no keyword of "road" occurs'):
        fitted(GCAE, task, tmp_path, **quick, keywords={"road": ["lane"]})
    with pytest.raises(atc.AtcError, match=r'"raod", which is no head.*"road"'):
        fitted(GCAE, task, tmp_path, **quick, keywords={"raod": ["street"]})
    with pytest.raises(atc.AtcError, match='"house" has no such class'):
        fitted(GCAE, task, tmp_path, **quick, absent=-2)


def test_an_aspect_model_needs_vectors_of_the_words_themselves():
    with pytest.raises(ValueError, match="embedding or characters must be above 0"):
        GCAE.Params(embedding=0, characters=0, bayes=True)


def test_listed_keywords_are_cleaned_like_the_text(tmp_path):
    _, heads, labels = reviews(8)
    task = atc.Corpus(["车 isn't here"] * 8, language="en", simplify=True), heads, labels
    model = fitted(GCAE, task, tmp_path, **SMALL, keywords={"house": ["車"], "road": ["isn\u2019t"]})[0]
    assert model.keywords == {"house": ["车"], "road": ["isn't"]}


def test_a_word_model_reads_the_words_around_a_target_in_a_long_text(tmp_path):
    text = " ".join("abcdefghijklmnopqrst")
    corpus = atc.Corpus([text] * 3, language="en", target=[(0, 1), (20, 23), (38, 39)])
    model, texts = GCAE(GCAE.Params(max_tokens=6), terms(1)[1]), texts_of(corpus, tmp_path)
    [band], *_ = model.inputs(texts)
    words = np.array(["", "", *texts.fitted(model.params.sequences)["vocabulary"]])[band["ids"]]
    assert ["".join(row[-5:]) for row in words] == ["abcde", "jklmn", "pqrst"]
    assert words[band["target"]].tolist() == [*"aklt"]


def test_syntax_weights_halve_with_each_edge_and_stop_at_the_reach():
    scores, distances = torch.randn(1, 6, 1), torch.tensor([2, 1, 0, 3, 4, 1])[None, :, None]
    mask = torch.tensor([[True] * 5 + [False]])
    expected = scores.tanh().exp() * torch.tensor([0.5, 1, 0, 0.25, 0, 0])[:, None]
    assert torch.allclose(syntax_attention(scores, distances, mask, 3), expected / expected.sum())


def test_tree_distances_agree_with_shortest_paths():
    from scipy.sparse import csgraph

    random, sizes = np.random.default_rng(0), [7, 0, 9, 4]
    starts = np.cumsum([0, *sizes])
    parent = np.array(
        [start + random.integers(max(1, n)) for start, size in zip(starts, sizes, strict=False) for n in range(size)]
    )
    paths = csgraph.shortest_path(np.eye(len(parent))[parent], directed=False)
    rows = np.array([3, 1, 2])
    nodes = np.where(np.arange(9) < np.array(sizes)[rows, None], starts[rows, None] + np.arange(9), -1)
    sources = random.random((3, 9, 4)) < 0.2
    found = tree_distances({"starts": starts, "parent": parent}, rows, nodes, sources, 2)
    for row, step, aspect in np.ndindex(found.shape):
        own = nodes[row, sources[row, :, aspect] & (nodes[row] >= 0)]
        nearest = paths[nodes[row, step], own].min(initial=FAR) if nodes[row, step] >= 0 else FAR
        assert found[row, step, aspect] == (nearest if nearest <= 2 else FAR)


def test_attention_keeps_to_a_keywords_neighbours_and_is_plain_without_one(tmp_path):
    keywords = {thing: [thing] for thing in THINGS}
    model, texts, _ = fitted(
        SyntaxAttention, reviews(20), tmp_path, **SMALL | {"epochs": 1}, reach=1, keywords=keywords
    )
    text = "we saw great house today again"
    # "house" hangs on "we" and carries "again", so the tree and the word order disagree.
    parse = [(0, -1), (3, 0), (7, 1), (13, 0), (19, 1), (25, 3)]
    new = texts.source.texts(atc.Corpus([text], language="en", parse=[parse]), atc.Window())
    [weights] = model.explain(new, np.zeros((1, 2), int))
    assert (weights[:, [start for start, _ in parse]] > 0).tolist() == [[1, 0, 0, 0, 0, 1], [1] * 6]


def test_gcae_weighs_words_for_the_class_of_each_head_alone(tmp_path):
    model, texts, _ = fitted(GCAE, reviews(20), tmp_path, **SMALL | {"epochs": 1})
    classes = np.zeros((1, len(model.heads)), int)
    [before] = model.explain(texts[[0]], classes)
    classes[0, 0] = 1
    [after] = model.explain(texts[[0]], classes)
    assert not np.allclose(before[0], after[0])
    assert np.array_equal(before[1:], after[1:])


def test_the_syntax_penalty_is_the_weighted_sum_of_u_and_r():
    params = SyntaxAttention.Params(hidden=2, aspect_embeddings=3, reconstruction=0.7, orthogonality=0.2)
    network, vectors = SyntaxReader(SimpleNamespace(size=4, joint=4), params), torch.randn(6, 5, 4)
    torch.nn.init.normal_(table := network.embeddings)
    target = (torch.arange(5) < 2).expand(6, 5)
    network(vectors, real(*[5] * 6), {"target": target, "distances": torch.ones(6, 5, 1)})
    c = (vectors[:, :2].mean(1) + vectors.mean(1)) / 2
    cosines = torch.cosine_similarity(network.choose(c).softmax(1) @ table, c)
    unit = table / table.norm(dim=1, keepdim=True)
    u, r = -cosines.clamp(min=1e-7).log(), ((unit @ unit.T - torch.eye(3)) ** 2).sum()
    assert torch.allclose(network.penalty, (0.7 * u + 0.2 * r).sum(), rtol=1e-4)


def test_the_syntax_penalty_is_trained(tmp_path):
    tables = [
        fitted(SyntaxAttention, terms(12), tmp_path, **SMALL, reconstruction=weight, orthogonality=weight)[0]._weights
        for weight in (0, 1)
    ]
    assert not torch.allclose(*(weights["reader.embeddings"] for [weights] in tables))


def test_without_a_parse_syntax_attention_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    corpus, heads, labels = terms(12)
    with pytest.raises(atc.Skip, match=r"spaCy is not installed; name a column in data\.parse"):
        fitted(SyntaxAttention, (replace(corpus, parse=None), heads, labels), tmp_path)


def test_spacy_parses_the_words_that_atc_split_even_those_that_cleaning_drops(tmp_path):
    pytest.importorskip("en_core_web_sm")
    corpus = atc.Corpus(
        ["", "The very old waiter was rude."], language="en", segmenter=atc.Segmenter(stop_words=("very",))
    )
    trees = texts_of(corpus, tmp_path).feature(SyntaxAttention.Params().trees)
    assert trees["node"].tolist() == [-1, -1, 0, 2, 3, 4, 5, 6]
    assert trees["parent"].tolist() == [3, 2, 3, 4, 4, 4, 4]


@pytest.mark.parametrize(("dropped", "kept"), [(("sehr",), [0, 2, 3, 4]), ((), [0, 1, 2, 3, 4])])
def test_a_parsers_tree_is_tied_to_the_words_that_atc_split(tmp_path, monkeypatch, dropped, kept):
    def pipe(documents, batch_size):
        """Each word hangs on the next."""
        for words in documents:
            tokens = [SimpleNamespace(i=n) for n in range(len(words))]
            yield [SimpleNamespace(i=t.i, head=tokens[min(t.i + 1, len(words) - 1)]) for t in tokens]

    parsers = {"de_core_news_sm": SimpleNamespace(vocab=None, pipe=pipe)}
    monkeypatch.setitem(sys.modules, "spacy", SimpleNamespace(load=lambda name, exclude: parsers[name]))
    monkeypatch.setitem(sys.modules, "spacy.tokens", SimpleNamespace(Doc=lambda _, words: words))
    corpus = atc.Corpus(["", "Ein sehr alter Mann.", "ja"], language="de", segmenter=atc.Segmenter(stop_words=dropped))
    try:
        trees = texts_of(corpus, tmp_path).feature(SyntaxAttention.Params().trees)
    finally:
        _parser.cache_clear()
    assert trees["node"].tolist() == [-1, -1, *kept, -1, 5]
    assert trees["parent"].tolist() == [1, 2, 3, 4, 4, 5]


@pytest.mark.parametrize("kind", [LSTM, BiSRU, GCAE, SyntaxAttention, Finetune])
def test_each_option_alone_changes_what_a_model_learns(tmp_path, encoder, kind):
    options = {"denoise": True, "class_weights": True, "drop_words": 0.3, "adversarial": 1, "topics": 3}
    options |= {"shuffle_words": 1, "shuffle_sentences": 1, "tied_heads": True}
    if kind is Finetune:
        base = {"encoder": encoder, "layers": "all", "learning_rate": 0.02, "precision": "fp32", "epochs": 1}
    else:
        base = SMALL | {"characters": 2, "vector_epochs": 1, "states_size": 4, "epochs": 2}
        options |= {"vectors": "skipgram", "character_vectors": "skipgram", "characters": 0, "states": encoder}
        options |= {"bayes": True}
    corpus, heads, labels = reviews(12)
    # The tiny encoder has no full stop.
    task = replace(corpus, text=[text.replace(".", "?") for text in corpus.text]), heads, labels

    def learned(**change):
        model, texts, _ = fitted(kind, task, tmp_path, **base | change)
        return model.predict(texts)

    assert np.array_equal(plain := learned(), learned())
    assert [name for name, value in options.items() if np.allclose(plain, learned(**{name: value}), 0, 1e-6)] == []


def test_shuffling_is_refused_where_it_could_not_do_what_it_says(tmp_path, encoder):
    corpus, heads, labels = terms(8)
    with pytest.raises(atc.AtcError, match=r"with data\.target"):
        fitted(Finetune, (corpus, heads, labels), tmp_path, encoder=encoder, layers="all", shuffle_words=0.5)
    bare = replace(corpus, segmenter=atc.Segmenter(punctuation=False))
    with pytest.raises(atc.AtcError, match="punctuation: false"):
        fitted(LSTM, (bare, heads, labels), tmp_path, shuffle_sentences=0.5)


@pytest.mark.parametrize("kind", [LSTM, BiSRU, GCAE, SyntaxAttention])
def test_every_representation_and_option_serves_every_word_model(tmp_path, encoder, kind):
    words = {"vectors": "skipgram", "characters": 3, "character_vectors": "skipgram", "vector_epochs": 1}
    words |= {"states": encoder, "states_size": 4, "bayes": True, "topics": 3, "precision": "auto"}
    options = {"denoise": True, "class_weights": True, "drop_words": 0.1, "shuffle_words": 0.5, "adversarial": 0.1}
    model, texts, _ = fitted(kind, reviews(16), tmp_path, **SMALL | words | options | {"epochs": 1})
    model.save(tmp_path)
    loaded = kind(model.params, model.heads)
    loaded.load(tmp_path)
    assert np.array_equal(loaded.predict(texts), model.predict(texts))


@pytest.mark.parametrize("kind", [Probe, Finetune])
def test_attention_pooling_gives_each_head_its_own_words_in_any_chunk(tmp_path, encoder, kind):
    random = np.random.default_rng(0)
    signs, labels = (("awful", "great"), ("red", "blue")), random.integers(2, size=(120, 2))
    rows = [" ".join(random.permutation([signs[0][a], signs[1][b], *["we", "saw"] * 8])) for a, b in labels]
    task = atc.Corpus(rows, language="en"), atc.Heads(atc.Head(own[0], own) for own in signs), labels
    own = {"layers": 1, "learning_rate": 5e-3, "attention_size": 32, "epochs": 4} if kind is Finetune else {}
    model, texts, accuracy = fitted(kind, task, tmp_path, encoder=encoder, max_tokens=16, pooling="attention", **own)
    assert accuracy > 0.9
    # Chance is one word in 18. A tuned layer may copy the sign to other tokens, which then serve as well.
    least = 0.2 if kind is Finetune else 0.4
    for head, words in enumerate(signs):
        assert np.mean([heeded(model, texts, row, head) in words for row in range(40)]) >= least


@pytest.mark.parametrize(("kind", "own"), [(Probe, {"c": 30}), (Finetune, {"layers": 1, "learning_rate": 5e-3})])
def test_encoders_pool_the_target_span_however_far_into_the_text(tmp_path, encoder, kind, own):
    labels = np.random.default_rng(0).integers(2, size=(80, 1))
    # One text for all rows, and no second text: the span is all that differs.
    text = "we saw " * 20 + "red blue"
    targets = [(140, 143) if label else (144, 148) for [label] in labels]
    corpus = atc.Corpus([text] * 80, language="en", target=targets)
    task = corpus, atc.Heads([atc.Head("colour", ("blue", "red"))]), labels
    assert fitted(kind, task, tmp_path, encoder=encoder, max_tokens=16, **own)[2] == 1


@pytest.mark.parametrize("labelled", [True, False])
def test_the_aspects_recipe_reads_the_official_layout(tmp_path, labelled):
    aspects = load_recipe(SHIPPED / "aspects.yaml").recipe.data.label

    def write(name, cell):
        # A byte-order mark, an id, and reviews that hold line breaks and come inside a second pair of quotes.
        rows = (f'{n},"""第{n}次來，\n菜很好吃""",' + ",".join(cell(n + k) for k in range(20)) for n in range(40))
        (tmp_path / name).write_text("\n".join([",".join(["id", "content", *aspects]), *rows]), "utf-8-sig")

    write("trainingset.csv", lambda n: str(n % 4 - 2))
    write("testa.csv", lambda n: str(n % 4 - 2) * labelled)
    settings = ["data.train=trainingset.csv", "data.test=testa.csv", "data.id=id"]
    task = load_task(load_recipe(SHIPPED / "aspects.yaml", settings), tmp_path)
    assert [(head.name, head.classes) for head in task.heads] == [(name, ("-2", "-1", "0", "1")) for name in aspects]
    assert np.array_equal(task.labels, np.add.outer(range(40), range(20)) % 4)
    assert np.array_equal(task.test_labels, task.labels) if labelled else task.test_labels is None
    assert task.test.corpus.text[7].strip('"') == "第7次来， 菜很好吃"
