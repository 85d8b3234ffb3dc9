import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch

import atc
from atc.plugin.planted import planted
from atc.plugin.state import folder_bytes
from atc.plugin.store import FeatureStore
from atc_plugins.encoders import bert, masked_lm, pooling
from atc_plugins.encoders.engine import build_slice
from atc_plugins.encoders.features import Pooled, Pretraining, Trunk
from atc_plugins.encoders.hub import Checkpoint
from atc_plugins.encoders.packing import Packs, lay_out
from atc_plugins.encoders.presets import PRESETS, repository
from atc_plugins.encoders.source import Encoder
from atc_plugins.encoders.tokenizer import Tokenizer
from atc_plugins.finetune import Finetune
from atc_plugins.neural.loop import trained_tensors


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    made = {}

    def folder(family):
        if family not in made:
            place = tmp_path_factory.mktemp(family)
            made[family] = tiny.write_nezha(place) if family == "nezha" else tiny.write_encoder(place, family)
        return made[family]

    return folder


def source(folder, **settings):
    return Encoder(**{"encoder": str(folder), "revision": None, "max_tokens": 32} | settings)


def texts_of(corpus, folder, **settings):
    store = FeatureStore(folder / "features", folder / "cache", corpus.digest, corpus, **settings)
    return store.texts(corpus, atc.Window())


def random_dialogues(seed, **settings):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 14, 6)
    lengths = random.choice([0, 1, 3, 6, 12, 70], sizes.sum(), p=[0.05, 0.2, 0.3, 0.3, 0.1, 0.05])
    text = [" ".join(random.choice(tiny.VOCABULARY[5:21], length)) for length in lengths]
    return atc.Corpus(text, dialogue=np.repeat(np.arange(6), sizes).tolist(), **settings)


@pytest.mark.parametrize("family", tiny.SHAPES)
def test_every_architecture_matches_transformers_whole_and_from_cached_states(folders, family):
    import transformers

    reference = transformers.AutoModel.from_pretrained(folders(family)).eval()
    reference = reference.get_encoder() if reference.config.is_encoder_decoder else reference
    ids = torch.randint(5, 60, (2, 12), generator=torch.Generator().manual_seed(0))
    real = torch.arange(12) < torch.tensor([[12], [7]])
    inputs = (ids, torch.zeros_like(ids), real[:, None])
    checkpoint = Checkpoint(folders(family))
    with torch.no_grad():
        expected = reference(input_ids=ids, attention_mask=real.long(), output_hidden_states=True).hidden_states
        first, second, top = build_slice(checkpoint, 0, 3, {}).eval()(*inputs, None, [1, 2, 3])
        [restarted] = build_slice(checkpoint, 2, 3, {}).eval()(*inputs, second, [3])
    assert torch.allclose(first[real], expected[1][real], atol=1e-4)
    assert torch.allclose(second[real], expected[2][real], atol=1e-4)
    assert torch.allclose(restarted[real], top[real], atol=1e-4)


@pytest.mark.parametrize("family", [*tiny.SHAPES, "nezha"])
def test_a_trimmed_checkpoint_gives_the_same_states_and_holds_no_higher_layer(folders, tmp_path, family):
    whole, ids = Checkpoint(folders(family)), torch.arange(5, 17)[None]
    [asset] = source(whole.folder).lower_layers(1)
    asset.write(tmp_path)
    inputs = (ids, torch.zeros_like(ids), ids[:, None] > 0, None, [1])
    with torch.no_grad():
        assert torch.equal(*(build_slice(one, 0, 1, {}).eval()(*inputs)[0] for one in (whole, Checkpoint(tmp_path))))
    assert 0.8 * asset.size() < folder_bytes(tmp_path) <= asset.size()
    # ALBERT's layers are all one.
    if family != "albert":
        with pytest.raises(atc.AtcError, match="weights lack"):
            build_slice(Checkpoint(tmp_path), 0, 2, {})


@pytest.mark.parametrize("layout", ["bare", "published"])
def test_nezha_matches_its_reference(folders, layout):
    expected = tiny.nezha_expected()
    ids, real = torch.tensor(expected["input_ids"]), torch.tensor(expected["attention_mask"]).bool()
    types = torch.tensor(expected["token_type_ids"]) if "token_type_ids" in expected else torch.zeros_like(ids)
    network = build_slice(Checkpoint(tiny.NEZHA if layout == "bare" else folders("nezha")), 0, 2, {}).eval()
    with torch.no_grad():
        states = network(ids, types, real[:, None], None, [0, 1, 2])
    for ours, theirs in zip(states, torch.tensor(expected["hidden_states"]), strict=True):
        assert torch.allclose(ours[real], theirs[real], atol=1e-4)


@pytest.mark.parametrize("family", [*tiny.SHAPES, "nezha"])
@pytest.mark.parametrize("layers", [1, "all"])
def test_every_architecture_fine_tunes(folders, tmp_path, family, layers):
    task = planted(1, dialogues=False)
    params = Finetune.Params(
        encoder=str(folders(family)), layers=layers, learning_rate=5e-3, epochs=1, max_tokens=32, batch_size=256
    )
    model, texts = Finetune(params, task.heads), texts_of(task.corpus, tmp_path)
    model.fit(texts[:300], task.labels[:300], None)
    assert (model.predict(texts[300:]).argmax(1) == task.labels[300:, 0]).mean() > 0.8


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("max_after", [None, 0])
def test_packing_gives_every_token_one_owner_and_keeps_dialogues_apart(folders, seed, max_after):
    corpus = random_dialogues(seed, max_after=max_after)
    packs = Packs(**lay_out(corpus, source(folders("bert"))))
    assert np.diff(packs.starts).max() <= 32
    for row, tokens in enumerate(Tokenizer(Checkpoint(folders("bert"))).encode(corpus.text)):
        spans = packs.spans[(packs.spans[:, 1] == row) & (packs.spans[:, 5] == 1)]
        read = [n for pack, _, start, end, *_ in spans for n in packs.ids[packs.starts[pack] :][start:end]]
        assert read == (tokens or [3])
    for pack in range(len(packs.starts) - 1):
        assert len({corpus.dialogue[row] for row in packs.spans[packs.spans[:, 0] == pack, 1]}) == 1


def test_a_long_pair_is_chunked_and_nothing_is_cut(folders):
    corpus = atc.Corpus(["red " * 50], second=["blue " * 90 + "great"])
    packs = Packs(**lay_out(corpus, source(folders("bert"))))
    assert np.diff(packs.starts).max() <= 32
    assert tiny.VOCABULARY.index("great") in packs.ids
    assert (packs.ids == tiny.VOCABULARY.index("red")).sum() >= 50


def test_truncating_keeps_the_start_and_the_end(folders):
    corpus = atc.Corpus(["red " * 20 + "road " * 50 + "blue " * 20, "great house"])
    packs = Packs(**lay_out(corpus, source(folders("bert"), truncate=16)))
    words = [tiny.VOCABULARY[n] for n in packs.ids if n > 4]
    assert (len(words), list(dict.fromkeys(words))) == (18, ["red", "blue", "great", "house"])


def test_kept_layers_give_the_states_that_the_whole_encoder_has_there(folders, tmp_path):
    texts = texts_of(atc.Corpus(["the old road", "great"]), tmp_path)
    whole, kept = (texts.feature(Pooled(encoder=source(folders("bert"), keep_layers=n)))["vectors"] for n in (None, 2))
    np.testing.assert_allclose(kept[-1], whole[0], atol=0.05)
    assert np.abs(kept[-1] - whole[-1]).max() > 0.05


def test_texts_encoded_apart_compare_alike_in_either_order(folders, tmp_path):
    texts = texts_of(atc.Corpus(["old road", "great", "red"], second=["great", "old road", "red"]), tmp_path)
    vectors = texts.feature(Pooled(encoder=source(folders("bert")), apart=True))["vectors"][-1]
    differences = np.split(vectors, 2, 1)[0]
    np.testing.assert_allclose(vectors[0], vectors[1], atol=0.05)
    assert differences[2].max() < 0.05 < differences[0].max()


def test_the_end_of_a_long_document_reaches_its_vector(folders, tmp_path):
    corpus = atc.Corpus(["the road " * 60 + ending for ending in ("great great", "awful awful")])
    vectors = texts_of(corpus, tmp_path).feature(Pooled(encoder=source(folders("bert"))))["vectors"]
    assert np.abs(vectors[:, 0] - vectors[:, 1]).max() > 0.01


@pytest.mark.parametrize("family", ["bert", "nezha", "deberta-v2"])
@pytest.mark.parametrize("max_after", [0, None])
def test_later_turns_reach_a_vector_only_without_max_after(folders, tmp_path, family, max_after):
    corpus = random_dialogues(1, max_after=max_after)
    early = np.arange(len(corpus)) - corpus.bounds[0] < 3
    changed = replace(
        corpus,
        text=[t if keep else "blue " * (n % 9) for n, (t, keep) in enumerate(zip(corpus.text, early, strict=True))],
    )
    feature = Pooled(encoder=source(folders(family), precision="fp32"))
    before, after = (texts_of(one, tmp_path).feature(feature)["vectors"][:, early] for one in (corpus, changed))
    assert (np.abs(before - after).max() < 0.02) == (max_after == 0)


@pytest.mark.parametrize("family", ["bert", "mpnet"])
@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_vectors_are_the_same_from_the_trunk_and_with_any_number_of_threads(folders, tmp_path, family, precision):
    corpus, encoder = random_dialogues(2), source(folders(family), precision=precision)
    plain = texts_of(corpus, tmp_path / "plain").feature(Pooled(encoder=encoder))["vectors"]
    shared = texts_of(corpus, tmp_path / "shared", threads=3)
    shared.feature(Trunk(encoder=encoder, depth=2))
    assert np.array_equal(plain, shared.feature(Pooled(encoder=encoder))["vectors"])
    assert any(name.startswith("Trunk") for name in shared.source.usage.transforming)


def test_the_cache_refuses_to_outgrow_its_cap(folders, tmp_path):
    texts = texts_of(random_dialogues(0), tmp_path, cap_bytes=1000)
    with pytest.raises(atc.AtcError, match=r"GB beside .* over cache_gb"):
        texts.feature(Trunk(encoder=source(folders("bert")), depth=2))


def test_the_cache_makes_room_by_dropping_other_texts(folders, tmp_path):
    trunk = Trunk(encoder=source(folders("bert")), depth=2)
    size = texts_of(random_dialogues(0), tmp_path).feature(trunk)["states"].nbytes
    texts_of(replace(random_dialogues(0), language="en"), tmp_path, cap_bytes=1.9 * size).feature(trunk)
    assert len(list(tmp_path.glob("cache/Trunk-*"))) == 1


def test_the_cache_key_covers_the_precision_that_the_hardware_allows(folders, tmp_path, monkeypatch):
    texts, trunk = texts_of(random_dialogues(0), tmp_path), Trunk(encoder=source(folders("bert")), depth=2)
    keys = set()
    for capable in (True, False):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda capable=capable: {"avx512_bf16": capable})
        keys.add(texts.source.values_folder(trunk, texts.corpus))
    assert len(keys) == 2


def test_a_very_long_text_is_encoded_in_groups_with_the_same_result(folders, tmp_path, monkeypatch):
    corpus = atc.Corpus(["the old road " * 99 + "great", "awful " * 200])
    params = Finetune.Params(encoder=str(folders("bert")), max_tokens=32, precision="fp32", learning_rate=1e-2)
    monkeypatch.setattr(bert, "_DROPOUT", 0)
    outcomes = []
    for most in (8192, 64):
        monkeypatch.setattr(pooling, "MOST_TOKENS", most)
        model, texts = Finetune(params, planted(1, dialogues=False).heads), texts_of(corpus, tmp_path / str(most))
        model.fit(texts, np.array([[1], [0]]), None)
        outcomes.append((model.predict(texts), texts.feature(Pooled(encoder=params.source))["vectors"]))
    assert all(np.allclose(*pair, atol=5e-3) for pair in zip(*outcomes, strict=True))


def test_shared_layers_are_stored_once(folders):
    assert len(trained_tensors(build_slice(Checkpoint(folders("albert")), 1, 3, {}))) == 12


def test_further_pretraining_learns_and_changes_the_vectors(folders, tmp_path):
    (tmp_path / "more.txt").write_text("we saw the old house\n" * 600)
    texts = texts_of(planted(1, dialogues=True).corpus, tmp_path)
    plain = source(folders("bert"))
    further = source(folders("bert"), pretrain_epochs=4, pretrain_text=str(tmp_path / "more.txt"))
    losses = texts.fitted(Pretraining(encoder=further))["losses"]
    assert np.mean(losses[-4:]) < np.mean(losses[:4]) - 0.05
    assert not np.array_equal(*(texts.feature(Pooled(encoder=one))["vectors"] for one in (plain, further)))


def test_pretraining_reads_both_files_of_further_text_and_is_priced_by_them(folders, tmp_path, monkeypatch):
    files = {name: tmp_path / f"{name}.txt" for name in ("pretrain_text", "unlabelled")}
    files["pretrain_text"].write_text("red road\n\n")
    files["unlabelled"].write_text("blue\u00a0house\n" * 3, "utf-8-sig")
    read, texts = [], texts_of(atc.Corpus(["we saw"]), tmp_path)
    monkeypatch.setattr(masked_lm, "lay_out", lambda corpus, own: read.extend(corpus.text) or lay_out(corpus, own))
    monkeypatch.setattr(Encoder, "layer_seconds", lambda *_, **__: 1)
    plain = Finetune.Params(encoder=str(folders("bert")), unlabelled=str(files["unlabelled"]))
    further = plain.model_copy(update={"pretrain_epochs": 1, "pretrain_text": str(files["pretrain_text"])})
    assert (plain.reads_unlabelled(), plain.source.further_text, further.reads_unlabelled()) == (False, [], True)
    texts.fitted(feature := Pretraining(encoder=further.source))
    assert read == ["we saw", "red road", *["blue house"] * 3]
    assert feature.cost(texts, "cpu") > 5 * Pretraining(encoder=source(plain.encoder, pretrain_epochs=1)).cost(
        texts, "cpu"
    )
    files["pretrain_text"].write_text("red", "utf-16")
    with pytest.raises(atc.AtcError, match=r"pretrain_text\.txt is not UTF-8"):
        texts_of(texts.corpus, tmp_path / "again").fitted(feature)


@pytest.mark.parametrize("padding", [0, 1, 3])
def test_robertas_positions_start_after_its_padding_id_and_no_pack_outruns_them(tmp_path, monkeypatch, padding):
    import transformers

    shape = tiny.SHAPES["roberta"] | {"pad_token_id": padding, "max_position_embeddings": 48}
    monkeypatch.setitem(tiny.SHAPES, "roberta", shape)
    encoder, ids = source(tiny.write_encoder(tmp_path, "roberta"), max_tokens=256), torch.arange(5, 17)[None]
    with torch.no_grad():
        [ours] = build_slice(encoder.checkpoint, 0, 3, {}).eval()(ids, 0 * ids, ids[:, None] > 0, None, [3])
        assert torch.allclose(ours, transformers.AutoModel.from_pretrained(tmp_path)(ids)[0], atol=1e-4)
    texts = texts_of(atc.Corpus(["red " * length for length in range(38, 48)]), tmp_path)
    assert np.isfinite(texts.feature(Pooled(encoder=encoder))["vectors"]).all()


@pytest.mark.parametrize(
    ("family", "file", "content", "cause"),
    [
        ("bert", "config.json", "{", "config.json is damaged"),
        ("bert", "config.json", '{"model_type": "model2vec"}', "config.json gives no number of layers"),
        ("bert", "tokenizer.json", "{", "tokenizer.json is damaged"),
        ("bert", "model.safetensors", "version 1", "git lfs pull"),
        ("mpnet", "model.safetensors", "version 1", "git lfs pull"),
        ("nezha", "pytorch_model.bin", "version 1", "git lfs pull"),
    ],
)
def test_a_folder_that_holds_no_encoder_is_refused_with_its_cause(folders, tmp_path, family, file, content, cause):
    (shutil.copytree(folders(family), tmp_path / "encoder") / file).write_text(content)
    with pytest.raises(atc.AtcError, match=cause):
        encoder = source(tmp_path / "encoder")
        texts_of(atc.Corpus(["red"]), tmp_path).feature(Trunk(encoder=encoder, depth=encoder.depth))


def test_a_tokenizer_that_does_not_fit_its_model_is_refused(tmp_path):
    tiny.write_tokenizer(tmp_path)
    (tmp_path / "config.json").write_text('{"vocab_size": 21128}')
    with pytest.raises(atc.AtcError, match="does not fit"):
        Tokenizer(Checkpoint(tmp_path))


@pytest.mark.parametrize("family", ["albert", "nezha"])
def test_a_plain_vocabulary_is_read_as_berts_whatever_the_model_type(tmp_path, family):
    (tmp_path / "vocab.txt").write_text("\n".join(tiny.VOCABULARY), "utf-8")
    (tmp_path / "config.json").write_text(f'{{"model_type": "{family}", "vocab_size": {len(tiny.VOCABULARY)}}}')
    assert Tokenizer(Checkpoint(tmp_path)).encode(["天气"]) == [[*map(tiny.VOCABULARY.index, "天气")]]


def test_of_two_mask_tokens_mpnets_is_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(tiny, "VOCABULARY", [*tiny.VOCABULARY, "<mask>"])
    tiny.write_tokenizer(tmp_path)
    (tmp_path / "config.json").write_text(f'{{"vocab_size": {len(tiny.VOCABULARY)}}}')
    assert tiny.VOCABULARY[Tokenizer(Checkpoint(tmp_path)).mask] == "<mask>"


def test_a_spelled_out_special_token_stays_text(folders):
    assert 3 not in Tokenizer(Checkpoint(folders("bert"))).encode(["red [SEP] blue"])[0]


def test_presets_follow_the_language_and_never_substitute():
    assert repository("roberta", "zh") == "hfl/chinese-roberta-wwm-ext"
    assert repository("roberta-large", "en") == "FacebookAI/roberta-large"
    assert repository(None, "fr") == "FacebookAI/xlm-roberta-base"
    assert repository("someone/model", "en") == "someone/model"
    with pytest.raises(atc.Skip, match="zh only"):
        repository("nezha", "en")
    assert all(name.split("-")[0] in Path(repo).name.lower() for name, by in PRESETS.items() for repo in by.values())
