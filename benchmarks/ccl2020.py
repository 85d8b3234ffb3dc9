"""Run both CCL2020 recipes from the command line, and add up their scores. Other options go to `atc run`."""

from pathlib import Path

import numpy as np
from setting import parser, recipe, run_atc

from atc.ensemble.bootstrap import interval
from atc.report.runs import Run

QUICK = {"zh": "linear,lightgbm,xlm-r-large", "en": "linear,lightgbm,bart"}

arguments = parser(__doc__)
arguments.add_argument("--out", type=Path, required=True, help="times mean something only if this is new")
arguments.add_argument("--seeds", type=int, nargs="+", default=[0])
arguments.add_argument("--quick", action="store_true", help="only the two classic models and one large probe")
options, others = arguments.parse_known_args()

totals = []
for seed in options.seeds:
    runs = []
    for language in ("zh", "en"):
        out = options.out / f"{language}-{seed}"
        command = ["run", recipe(language), "--out", out, "--seed", seed, *others]
        command += ["--models", QUICK[language]] if options.quick else []
        seconds, memory = run_atc(*command, data_dir=options.data_dir)
        again, shown = run_atc(*command, data_dir=options.data_dir)[0], run_atc("leaderboard", out)[0]
        print(
            f"== {language}: {seconds:.0f} s, {memory:.1f} GB; again {again:.1f} s; leaderboard {shown:.2f} s",
            flush=True,
        )
        runs.append(Run(out))
    totals.append([])
    for part in ("oof", "test"):
        rows, metric = [getattr(run.results, part) for run in runs], runs[0].metric()
        zh, en = (one.score(metric, "stack") for one in rows)
        # The languages are independent, so their resamples are paired at random.
        draws = [np.random.default_rng(n).permutation(one.resampled(metric, "stack")) for n, one in enumerate(rows)]
        low, high = interval(sum(draws))
        print(
            f"== seed {seed}, {part}: zh {zh:.3f} + en {en:.3f} = {zh + en:.3f} ({low:.3f} to {high:.3f})", flush=True
        )
        totals[-1].append(zh + en)
print("== mean over seeds: oof {:.3f}, test {:.3f}".format(*np.mean(totals, 0)))
