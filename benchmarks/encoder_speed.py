"""Encoding against `SentenceTransformer.encode`, and ten folds' prediction against one forward pass.

Each side runs in a process of its own, on all cores, with its model loaded.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from setting import ccl_task, fresh_texts, parser, timed

import atc
from atc.run.forks import WORKER_ENVIRONMENT
from atc.run.pool import core_count
from atc_plugins.encoders.engine import build_slice, encode, frozen
from atc_plugins.encoders.features import Pooled
from atc_plugins.encoders.packing import Packs, lay_out
from atc_plugins.encoders.source import Encoder
from atc_plugins.finetune import Finetune
from atc_plugins.neural.device import has_bf16

ENCODERS = ("sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base")
BF16 = has_bf16(torch.device("cpu")) and "--fp32" not in sys.argv
DTYPE = torch.bfloat16 if BF16 else torch.float32


def workloads(corpus, name):
    """Single turns, and runs of twelve turns. No text repeats, and neither side cuts any."""
    turns = list(dict.fromkeys(corpus.text))
    long = [text for start in range(0, len(turns), 12) if len(text := " ".join(turns[start : start + 12])) < 620]
    scale = 4 if "MiniLM" in name else 1
    return {"short": turns[: 1000 * scale], "long": long[: 80 * scale]}


def best_of_two(action):
    return min(timed(action)[1] for _ in range(2))


def sentence_transformers(corpus):
    from sentence_transformers import SentenceTransformer

    for name in ENCODERS:
        model = SentenceTransformer(name)
        for kind, texts in workloads(corpus, name).items():
            yield f"{name} {kind}", best_of_two(lambda: model.encode(texts))  # noqa: B023


def engine(corpus):
    work = atc.Work(core_count(), "cpu", np.zeros, lambda _: False)
    for name in ENCODERS:
        encoder = Encoder(encoder=name, revision=None, max_tokens=256)
        encoder.fetch()
        depth, size = encoder.checkpoint.depth, encoder.checkpoint.size
        network = frozen(build_slice(encoder.checkpoint, 0, depth, {}), "cpu", bf16=BF16)
        for kind, texts in workloads(corpus, name).items():

            def run(texts=texts, encoder=encoder, network=network, depth=depth, size=size):
                packs = Packs(**lay_out(atc.Corpus(texts), encoder))
                encode(network, packs, work, taps=[depth], vectors=np.empty((1, len(texts), 2 * size), np.float16))
                return np.diff(packs.starts)

            lengths = run()
            yield f"{name} {kind}", best_of_two(run)
            yield (f"{name} {kind} operations", float(depth * (24 * size**2 * lengths + 4 * size * lengths**2).sum()))


def ceiling(_):
    """The best rate of one core over several large products, times the cores."""
    rates = []
    for rows, inner, columns in itertools.product((512, 2048), (768, 2048), (768, 2048)):
        left, right = torch.randn(rows, inner, dtype=DTYPE), torch.randn(columns, inner, dtype=DTYPE)
        kernels = [partial(torch.mm, left, right.T), partial(torch.mm, left, right.T.contiguous())]
        if BF16:
            packed = torch.ops.mkldnn._reorder_linear_weight(right, rows)
            kernels.append(partial(torch.ops.mkldnn._linear_pointwise, left, packed, None, "none", [], ""))
        rates += [2 * rows * inner * columns / min(timed(kernel)[1] for _ in range(8)) for kernel in kernels]
    yield "operations", max(rates) * core_count()


def folds(corpus):
    """On one core: the trunk and ten tuned tops, against transformers' pass over the same packs."""
    import transformers

    corpus = replace(corpus, **{part: getattr(corpus, part)[:1500] for part in ("text", "speaker", "dialogue")})
    params, heads = Finetune.Params(encoder=ENCODERS[1], epochs=1), atc.Heads([atc.Head("label", ("0", "1"))])
    model = Finetune(params, heads)
    with fresh_texts(corpus, Finetune.window) as texts:
        packs = Packs.of(texts, params.source)
        trunk = timed(lambda: texts.feature(params.trunk))[1]
        model.fit(texts[:20], np.arange(20)[:, None] % 2, None)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder))
            yield "atc", trunk + timed(lambda: [(model.load(Path(folder)), model.predict(texts)) for _ in range(10)])[1]
    with fresh_texts(corpus) as texts:
        yield "own", timed(lambda: texts.feature(Pooled(encoder=params.source)))[1]
    plain = transformers.AutoModel.from_pretrained(ENCODERS[1], dtype=DTYPE)

    @torch.inference_mode()
    def forward():
        for rows in packs.batches(np.arange(len(corpus)), 1024):
            places, real = packs.padded(packs.owned_by(rows))
            plain(input_ids=torch.tensor(packs.ids[places]), attention_mask=torch.tensor(real))

    yield "plain", best_of_two(forward)


def measure(side, environment):
    command = [sys.executable, *sys.argv, "--side", side.__name__]
    output = subprocess.run(command, env=os.environ | environment, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


arguments = parser(__doc__)
arguments.add_argument("--side", help="measure one side only, and print JSON")
arguments.add_argument("--fp32", action="store_true", help="compare encoding only, as without bf16")
options = arguments.parse_args()
if options.side:
    print(json.dumps(dict(globals()[options.side](ccl_task("en", options.data_dir).train.corpus))))
    sys.exit()
theirs, ours = measure(sentence_transformers, {}), measure(engine, WORKER_ENVIRONMENT)
limit = measure(ceiling, WORKER_ENVIRONMENT)["operations"]
print(f"== ceiling in {DTYPE}: {limit / 1e9:.0f} GFLOPS")
for case, seconds in theirs.items():
    share = ours[f"{case} operations"] / ours[case] / limit
    print(f"== {case}: {ours[case]:.2f} s against {seconds:.2f} s, {seconds / ours[case]:.1f} times; {share:.0%} of it")
if not options.fp32:
    cost = measure(folds, WORKER_ENVIRONMENT)
    for side, name in (("plain", "transformers'"), ("own", "atc's own")):
        print(f"== ten folds {cost['atc']:.1f} s, {name} pass {cost[side]:.1f} s: {cost['atc'] / cost[side]:.2f} times")
