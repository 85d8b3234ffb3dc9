"""Store bundles in the current format for `test_formats.py`. An archive that has been released is never made again."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from stored import ARCHIVES, exported, stored_run

import atc
from atc.run.bundle import FORMAT


def store(archive):
    with tempfile.TemporaryDirectory() as runs, tempfile.TemporaryDirectory() as kept:
        dialogues, reviews = (stored_run(version, Path(runs, str(version))) for version in (1, 2))
        encoder = {"encoder": str(next(reviews.glob("files/*/tiny"))), "precision": "fp32", "keep_layers": 2}
        for name, run, options in (
            ("stack", reviews, {"prune": False}),
            ("ngram-dialogues", dialogues, {"student": "ngram"}),
            ("ngram-reviews", reviews, {"student": "ngram"}),
            ("encoder", reviews, {"student": "encoder", "settings": encoder | {"learning_rate": 5e-3}}),
        ):
            exported(run, bundle := Path(kept, name), test=run / "test.csv", **options)
            shutil.copyfile(run / "test.csv", bundle.with_suffix(".csv"))
            np.savez(bundle.with_suffix(".npz"), **vars(atc.load(bundle).prediction(run / "test.csv")))
        shutil.make_archive(archive.with_suffix(""), "zip", kept)


if __name__ == "__main__":
    path = ARCHIVES / f"bundle-format-{FORMAT}.zip"
    if path.exists():
        sys.exit(f"{path.name} is stored already.")
    store(path)
