import json
import re
from inspect import signature
from itertools import pairwise
from pathlib import Path

import jsonschema
import pytest
from project import FILLER
from ruamel.yaml import YAML

import atc
from atc.auto import fitting
from atc.plugin import hooks
from atc.plugin.discovery import discover
from atc.recipe import schema
from atc.recipe.json_schema import schema_text
from atc.recipe.load import load_recipe
from atc.run.entries import model_entry

ROOT = Path(__file__).parent.parent
SECTIONS = {
    "Top level": schema.Recipe,
    "`data`": schema.Data,
    "A table: `train`, `test`, `test_labels`, `predictions`": schema.Source,
    "`cleaning`": schema.Cleaning,
    "`context`": schema.Context,
    "`tuning`": schema.Tuning,
    "A model under `models`": schema.ModelEntry,
    "An item of `smaller`": schema.Size,
    "`window_search`": schema.WindowSearch,
    "A range": schema.Range,
}
INTERNAL = ["fits_folds_together", "defines"]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def key_table(section):
    def default(field):
        value = field.default
        if field.is_required():
            return "required"
        if isinstance(value, schema.Range):
            return f"{value.low} to {value.high}"
        return f"`{json.dumps(value).strip(chr(34))}`" if isinstance(value, int | float | str) else ""

    rows = (f"| `{name}` | {default(field)} | {field.description} |" for name, field in section.model_fields.items())
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows])


@pytest.mark.parametrize("title", SECTIONS)
def test_the_recipe_reference_matches_the_schema(title):
    assert f"### {title}\n\n{key_table(SECTIONS[title])}\n" in page("recipes.md")


def test_the_json_schema_is_current_and_knows_good_from_bad():
    assert page("recipe.schema.json") == schema_text()
    validator = jsonschema.Draft202012Validator(json.loads(schema_text()))
    # `fit` holds the list of models that `atc fit` chooses from, and no recipe.
    recipes = [path for path in ROOT.glob("recipes/**/*.yaml") if path.parent.name != "fit"]
    for text in (*(path.read_text("utf-8") for path in recipes), "time_budget: 10m"):
        validator.validate(YAML(typ="safe").load(text))
    assert not validator.is_valid({"models": {"linear": {"parms": {}}}})


def test_the_reference_example_is_a_valid_recipe(tmp_path):
    (tmp_path / "example.yaml").write_text(blocks("recipes.md", "yaml")[0])
    loaded = load_recipe(tmp_path / "example.yaml")
    assert model_entry(loaded, discover(), "small", loaded.recipe.models["small"]).space["head"].choices == [
        "ridge",
        "relu",
    ]


def test_the_tutorials_plugins_pass_the_check_and_run_together(project):
    files = [project / f"tutorial{number}.py" for number in range(4)]
    for file, code in zip(files, blocks("plugins.md", "python"), strict=True):
        file.write_text(code)
    registry = discover(files)
    for name in registry.files:
        atc.check_plugin(registry.model(name))
    project.recipe(plugins=[file.name for file in files], models=list(registry.files), metric="cost", folds=3)
    project.atc("run", "recipe.yaml")
    board = project.board()
    assert all(board[name]["oof"] < board["majority"]["oof"] for name in ("svm", "centroids", "letters"))


def test_the_python_page_runs_as_it_is_written(project, monkeypatch):
    cues = {"billing": "refund", "delivery": "parcel", "NA": "hello"}
    project.table(
        "tickets.csv",
        [[f"I want a {cue} {one} {two}", category] for category, cue in cues.items() for one, two in pairwise(FILLER)],
        ["body", "category"],
    )
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(fitting, "candidate_models", lambda *_: {"naive_bayes": {}})
    names = {"__name__": "__main__"}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["tickets"]["predicted"].equals(names["tickets"]["category"])
    assert min(names["scores"]) == 1
    assert "presence" in [row["model"] for row in names["model"].leaderboard() if row["status"] == "ok"]


def test_every_argument_and_method_of_the_python_api_is_documented():
    arguments = [name for call in (atc.fit, atc.load, atc.TextClassifier) for name in signature(call).parameters]
    names = [*arguments, *(name for name in vars(atc.Trained) if name[0] != "_")]
    assert [name for name in names if not re.search(rf"[`(]{name}\b", page("python.md"))] == []


def test_every_hook_public_name_and_model_is_documented():
    names = [f"atc.{name}" for name in dir(atc)] + [name for name in dir(hooks) if name.startswith("atc_")]
    assert [name for name in names if name not in page("plugins.md") + page("python.md")] == []
    assert [name for name in vars(atc.Model) if name[0] != "_" and f"`{name}" not in page("plugins.md")] == INTERNAL
    assert [name for name in discover().models if f"`{name}`" not in page("models.md")] == []


def test_links_between_pages_lead_somewhere():
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text("utf-8")):
            assert (path.parent / target).exists(), (path, target)
