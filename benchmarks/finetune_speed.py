"""Ten folds of `finetune` at its default depth, against one fold of the transformers Trainer, in English."""

import tempfile
from pathlib import Path

import numpy as np
from setting import ccl_task, parser, recipe, run_atc
from sklearn.metrics import roc_auc_score
from trainer_baseline import trainer_fold

from atc.report.runs import Run
from atc_plugins.finetune import Finetune

arguments = parser(__doc__)
arguments.add_argument("--baseline", type=Path, default=Path("runs/trainer.npz"), help="kept here, and reused")
options = arguments.parse_args()
task, encoder, epochs = ccl_task("en", options.data_dir), "FacebookAI/roberta-base", Finetune.Params().epochs
held = np.flatnonzero(task.folds == 0)

if not options.baseline.exists():
    proba, seconds = trainer_fold(task, encoder, 0, epochs)
    options.baseline.parent.mkdir(exist_ok=True)
    np.savez(options.baseline, proba=proba, seconds=seconds, held=held, epochs=epochs)
baseline = np.load(options.baseline)
if baseline["epochs"] != epochs or not np.array_equal(baseline["held"], held):
    raise SystemExit(f"{options.baseline} is for other epochs or folds; delete it.")

with tempfile.TemporaryDirectory() as folder:
    settings = ["models=[]", f"models.finetune.params.encoder={encoder}", "tuning.trials=0"]
    settings += ["data.test=null", "data.test_labels=null"]
    command = ["run", recipe("en"), "--out", folder, *(part for setting in settings for part in ("--set", setting))]
    seconds, _ = run_atc(*command, data_dir=options.data_dir)
    ours = Run(Path(folder)).results.oof.proba["finetune"][held, 1]

labels, dialogue, theirs = task.labels[held, 0], task.train.dialogue[held], baseline["proba"]
members = [np.flatnonzero(dialogue == number) for number in np.unique(dialogue)]
gaps = []
for draw in np.random.default_rng(0).integers(len(members), size=(1000, len(members))):
    rows = np.concatenate([members[number] for number in draw])
    gaps.append(roc_auc_score(labels[rows], ours[rows]) - roc_auc_score(labels[rows], theirs[rows]))
projected = 10 * baseline["seconds"]
print(f"== Trainer: {baseline['seconds']:.0f} s for one fold, {projected:.0f} s projected for ten")
print(f"== atc: {seconds:.0f} s for ten, {projected / seconds:.0f} times as fast")
print(f"== AUC on that fold: atc {roc_auc_score(labels, ours):.3f}, Trainer {roc_auc_score(labels, theirs):.3f}")
print("== difference, 95% of resamples of dialogues: {:+.3f} to {:+.3f}".format(*np.percentile(gaps, [2.5, 97.5])))
