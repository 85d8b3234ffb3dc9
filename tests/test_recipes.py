import pytest
from command import atc

from atc.data.task import load_task
from atc.errors import AtcError
from atc.plugin.discovery import discover
from atc.recipe.load import load_recipe
from atc.recipe.schema import Range
from atc.recipe.shipped import SHIPPED, copy_recipe
from atc.run.entries import learner_entry, model_entry

BASE = "data:\n  train: train.csv\n  text: line\n  label: funny\n  dialogue: scene\n"


def load(project, text, *settings):
    (project / "r.yaml").write_text(text, "utf-8")
    return load_recipe(project / "r.yaml", settings)


def entries(loaded):
    return {name: model_entry(loaded, discover(), name, model) for name, model in loaded.recipe.models.items()}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (BASE + "fold: 5\n", 6, ['Did you mean "folds"?']),
        (BASE.replace("label", "lable"), 4, ["data.lable", 'Did you mean "label"?']),
        (BASE.replace("funny", "funy"), 4, ['data.label is "funy"', "train.csv", 'Did you mean "funny"?']),
        (BASE.replace("train.csv", "trian.csv"), 2, ['Did you mean "train.csv"?']),
        (BASE + "folds: 2\n", 6, ["greater than or equal to 3"]),
        (BASE + "folds: 90\n", 6, ["needs 90 independent", "has only 60"]),
        (BASE + "context:\n  form: pairs\n", 7, ['Did you mean "pair"?']),
        (BASE + "context:\n  before: -1\n", 7, ["from 0 to 32"]),
        (BASE + "time_budget: soon\n", 6, ["90s"]),
        (BASE + "models:\n  - linear\n  - lightgmb\n", 8, ['Did you mean "lightgbm"?']),
        (BASE + "models:\n  linear:\n    parms: {}\n", 8, ['Did you mean "params"?']),
        (BASE + "models:\n  lightgbm:\n    params:\n      leafs: 3\n", 9, ['Did you mean "leaves"?']),
        (BASE + "models:\n  linear:\n    params:\n      c: {low: -1, high: 2}\n", 9, ["greater than 0"]),
        (BASE + "models:\n  linear:\n    params:\n      c: {low: 3, high: 2}\n", 9, ["low must not exceed"]),
        (BASE + "models:\n  probe:\n    params:\n      encoder: ./nowhere\n", 9, ["missing"]),
        (BASE + "tuning:\n  metric: acc\nmodels: [linear]\n", 7, ["Did you mean"]),
        (BASE + "models:\n  linear: {c: 3}\n", 7, ["go under `params`"]),
        (BASE.replace("  dialogue: scene", "context: {before: 2}\nmodels: [linear]"), 5, ["needs dialogues"]),
        (BASE + "  group: funny\n", 1, ['"funny" is a label']),
        (BASE + "models:\n  probe:\n    params: {pretrain_text: test.csv}\n", 8, ["pretrain_epochs"]),
        (BASE + "models:\n  probe:\n    params: {pretrain_text: no.txt, pretrain_epochs: 1}\n", 8, ["missing"]),
        (BASE + "models:\n  probe:\n    params: {pooling: attention, apart: true}\n", 8, ["apart"]),
        (BASE + "models:\n  lstm:\n    params: {validations: 0, checkpoints: 3}\n", 8, ["validations must"]),
        (BASE + "models:\n  finetune:\n    params: {validations: 0, stop_on: f1}\n", 8, ["validations must"]),
        (BASE + "models:\n  lstm:\n    params: {character_vectors: skipgram}\n", 8, ["characters is at least 1"]),
        (BASE + "seed: 1\nseed: 2\n", 7, ["duplicate key"]),
        (BASE + "context:\n\tform: pair\n", 7, ["tab"]),
        (BASE + "extends: r.yaml\n", 6, ["leads back"]),
    ],
)
def test_a_mistake_gets_file_line_cause_and_nearest_name(project, text, line, words):
    with pytest.raises(AtcError) as error:
        loaded = load(project, text)
        entries(loaded)
        load_task(loaded)
    assert f"r.yaml, line {line}:" in str(error.value)
    assert all(word in str(error.value) for word in words)


def test_a_mistake_stops_the_run_before_anything_is_written(project):
    project.recipe(models={"linear": {}, "lightgbm": {"params": {"leaves": 1}}})
    assert "models.lightgbm.params.leaves" in atc(project, "run", "recipe.yaml", status=2)
    assert not (project / "runs").exists()


def test_extending_merges_keys_and_keeps_each_files_folder(project):
    (project / "base.yaml").write_text(BASE + "name: base\nmodels:\n  linear: {params: {c: 3}}\n  lstm:\n")
    (project / "sub").mkdir()
    (project / "sub" / "child.yaml").write_text(
        "extends: ../base.yaml\nmodels:\n  linear: {params: {words: 1}}\n  lstm: {enabled: false}\n"
    )
    loaded = load_recipe(project / "sub" / "child.yaml")
    assert loaded.recipe.models["linear"].params == {"c": 3, "words": 1}
    assert not loaded.recipe.models["lstm"].enabled
    assert loaded.name == "child"
    assert len(load_task(loaded).rows) == len(project.train)


def test_a_mistake_in_an_extended_recipe_names_that_file(project):
    (project / "base.yaml").write_text(BASE + "folds: many\n")
    with pytest.raises(AtcError, match=r"base\.yaml, line 6: folds"):
        load(project, "extends: base.yaml\nseed: 1\n")


@pytest.mark.parametrize("code", ["zh-CN", "zh_TW", "ZH-Hans-CN"])
def test_a_language_with_a_region_is_that_language(project, code):
    assert load_task(load(project, f"{BASE}  language: {code}\n"), None).train.corpus.language == "zh"


def test_yaml_is_read_as_people_mean_it(project):
    loaded = load(project, BASE + "  language: no\ntime_budget: 1h30m\nmodels: {lstm: {params: {learning_rate: 2e-5}}}")
    assert (loaded.recipe.data.language, loaded.recipe.time_budget) == ("no", 5400)
    assert entries(loaded)["lstm"].default.params["learning_rate"] == 2e-5


def test_set_replaces_a_key_and_takes_the_blame(project):
    assert load(project, BASE + "models: [linear]", "models.linear.params.c=4").recipe.models["linear"].params == {
        "c": 4
    }
    with pytest.raises(AtcError, match=r"--set tuning.trails=3: .*\n.*trials"):
        load(project, BASE, "tuning.trails=3")


def test_a_key_can_be_added_to_a_bare_file_name(project):
    loaded = load(project, BASE, "data.train.encoding=latin-1")
    assert (loaded.recipe.data.train.encoding, len(load_task(loaded).rows)) == ("latin-1", len(project.train))


def test_a_value_pins_and_a_range_replaces(project):
    params = "{c: {low: 5, high: 9}, context_weight: 0.2, words: [1, 2]}"
    entry = entries(load(project, BASE + f"models:\n  linear: {{before: 2, after: [0, 3], params: {params}}}"))[
        "linear"
    ]
    assert entry.space == {
        "c": Range(low=5, high=9),
        "words": Range(choices=[1, 2]),
        "window.after": Range(choices=[0, 3]),
    }
    assert isinstance(entry.space["c"].low, float)
    assert (entry.default.params["c"], entry.default.params["context_weight"], entry.default.window) == (5, 0.2, (2, 0))


def test_a_probe_with_attention_searches_only_what_it_reads(project):
    def space(pooling):
        model = f"models:\n  probe: {{before: 0, after: 0, params: {{pooling: {pooling}}}}}"
        return entries(load(project, BASE + model))["probe"].space

    assert space("attention") == {"layer": Range(choices=["low", "middle", "top"])}
    assert space("[attention, mean]").keys() == {"layer", "head", "c", "context_weight", "pooling"}


def test_max_after_binds_every_window(project):
    loaded = load(project, BASE + "context: {max_after: 0}\nmodels: {lightgbm: {after: 3}, lstm: }")
    for entry in entries(loaded).values():
        assert entry.default.window.after == 0
        assert "window.after" not in entry.space


@pytest.mark.parametrize("name", [path.stem for path in SHIPPED.glob("*.yaml")])
def test_every_shipped_recipe_can_be_copied_and_is_valid(tmp_path, name):
    loaded = load_recipe(copy_recipe(name, tmp_path))
    assert entries(loaded)
    if search := loaded.recipe.window_search:
        assert learner_entry(loaded, discover(), ("window_search",), search).space


def test_the_sample_is_large_enough_and_says_what_it_is(tmp_path):
    loaded = load_recipe(copy_recipe("humor", tmp_path))
    corpus = load_task(loaded).train.corpus
    assert (len(corpus) >= 800, len(set(corpus.dialogue)) >= 60, corpus.language) == (True, True, "zh")
    assert "model-written and model-labelled" in loaded.recipe.note


def test_init_never_overwrites_an_edited_recipe(tmp_path):
    copy_recipe("humor", tmp_path).write_text("mine")
    with pytest.raises(AtcError, match="exists and differs"):
        copy_recipe("humor", tmp_path)
    assert (tmp_path / "humor.yaml").read_text() == "mine"
