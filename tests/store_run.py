"""Store a run in the current format for `test_formats.py`. An archive that has been released is never made again."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import tiny
from project import DATA, FILLER, Project

from atc.run.manifest import FORMAT

COLUMNS = ["id", "review", "term", "parse", "mood", "tags"]
WORDS = {"embedding": 4, "hidden": 4, "character_embedding": 2, "epochs": 2, "learning_rate": 0.05}
ENCODER = {"encoder": "./tiny", "max_tokens": 48, "precision": "fp32"}
PARAMS = {
    "naive_bayes": {},
    "linear": {},
    "linear_svm": {},
    "overlap": {},
    "bisru": WORDS | {"characters": 3, "bayes": True, "mixing": "learned", "rest_token": True, "correlation": True},
    "gcae": WORDS | {"filters": 4, "vectors": "skipgram", "topics": 2, "checkpoints": 2},
    "syntax_attention": WORDS | {"aspect_embeddings": 2, "states": "./tiny", "states_size": 4, "denoise": True},
    "probe": ENCODER,
    "finetune": ENCODER | {"layers": 1, "epochs": 1, "pooling": "attention", "attention_size": 4},
}
SMALL = WORDS | {"precision": "fp32", "vector_epochs": 1}
ZOO = {
    "gru": SMALL | {"elmo": "mix", "elmo_size": 4, "elmo_epochs": 1},
    "textcnn": SMALL,
    "lstm_cnn": SMALL | {"filters": 4},
    "textrcnn": SMALL,
    "dpcnn": SMALL,
    "bilinear_cnn": SMALL | {"factors": 2},
    "attention_bilstm": SMALL | {"tag_size": 2},
    "transformer": SMALL | {"attention_heads": 2, "max_tokens": 16},
    "elmo_transformer": SMALL | {"attention_heads": 2, "max_tokens": 16, "elmo_size": 4, "elmo_epochs": 1},
    "cascade_forest": {"trees": 3, "topics": 4},
    "linear_svm": {"bayes": True},
}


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


def store(archive, models):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        tiny.write_encoder(project / "tiny", "bert")
        project.table("train.csv", reviews(120, 0), COLUMNS)
        project.table("test.csv", reviews(30, 1), COLUMNS)
        columns = {"id": "id", "text": "review", "target": "term", "parse": "parse", "label": ["mood", "tags"]}
        project.recipe(
            data=dict.fromkeys(DATA) | columns | {"separator": ";", "language": "en"},
            cleaning={"simplify": True, "punctuation": False, "stop_words": ["the"]},
            metric="macro_f1",
            folds=3,
            ensembles=["mean", "weighted", "greedy"],
            models={name: {"params": params} for name, params in models.items()},
        )
        project.atc("run", "recipe.yaml", "--out", "run")
        shutil.rmtree(project / "run/cache")
        shutil.copyfile(project / "test.csv", project / "run/test.csv")
        shutil.make_archive(archive.with_suffix(""), "zip", project / "run")


if __name__ == "__main__":
    for name, models in ((f"run-format-{FORMAT}.zip", PARAMS), (f"run-format-{FORMAT}-zoo.zip", ZOO)):
        if (path := Path(__file__).parent / "data" / name).exists():
            print(f"{name} is stored already.")
        else:
            store(path, models)
