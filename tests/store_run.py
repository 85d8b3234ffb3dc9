"""Store a run in the current format for `test_formats.py`. An archive that has been released is never made again."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from project import DATA, FILLER, Project

from atc.run.manifest import FORMAT

COLUMNS = ["id", "review", "term", "parse", "mood", "tags"]
# The models whose files this format changes, and one more to stack them with.
MODELS = ["linear", "mine"]


def reviews(count, seed):
    """The word before the term mostly gives the mood, and the colours are the tags. Each word hangs on the last."""
    random, rows = np.random.default_rng(seed), []
    for number in range(count):
        mood, colours = random.choice(3, p=[0.15, 0.55, 0.3]), random.choice(["red", "blue", "green"], 2)
        cue = ["awful", "small", "great"][mood if random.random() < 0.8 else random.integers(3)]
        words = [*random.choice(FILLER[:6], 3), cue, term := random.choice(["house", "road"]), *colours, "天氣", "!"]
        parse = " ".join(map(str, range(len(words))))
        rows.append([number, " ".join(words), term, parse, mood - 1, ";".join(sorted(set(colours)))])
    return rows


def store(archive):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.atc("plugin", "new", "mine")
        project.table("train.csv", reviews(120, 0), COLUMNS)
        project.table("test.csv", reviews(30, 1), COLUMNS)
        columns = {"id": "id", "text": "review", "target": "term", "parse": "parse", "label": ["mood", "tags"]}
        project.recipe(
            data=dict.fromkeys(DATA) | columns | {"separator": ";", "language": "en"},
            cleaning={"simplify": True, "punctuation": False, "stop_words": ["the"]},
            metric="macro_f1",
            folds=3,
            ensembles=["mean", "weighted", "greedy"],
            plugins=["mine.py"],
            models=MODELS,
        )
        project.atc("run", "recipe.yaml", "--out", "run")
        shutil.rmtree(project / "run/cache")
        shutil.copyfile(project / "test.csv", project / "run/test.csv")
        shutil.make_archive(archive.with_suffix(""), "zip", project / "run")


if __name__ == "__main__":
    if (path := Path(__file__).parent / "data" / f"run-format-{FORMAT}.zip").exists():
        print(f"{path.name} is stored already.")
    else:
        store(path)
