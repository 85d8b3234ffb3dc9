"""What each option adds or costs on the reviews: one change a row, one fit a row, scored on held-out training rows."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from reviews import Reviews, parser
from worker_environment import restart_as_a_worker

import atc


class Variant(NamedTuple):
    """`params` change the model's, and `settings` the recipe's keys."""

    params: dict
    settings: tuple = ()


def each(**changes):
    return [Variant({name: value}) for name, value in changes.items()]


def groups(vectors):
    """Each group's model, the changes that make its base, and its variants."""
    stopped = {"validations": 3, "stop_on": "f1"}
    keywords = {"service_parking_convenience": ["停车", "车位"]}
    return {
        "bisru": (
            "bisru",
            {},
            [
                *each(seed=1, queries=2, attention_layer=8, top_positions=8, mixing="learned"),
                *each(mixing="each", layers=3, rest_token=False, correlation=False),
                *each(characters=3, bayes=True, topics=80, tied_heads=False, class_weights=False, denoise=True),
                *each(states=None, drop_words=0),
                Variant(stopped),
                Variant(stopped | {"checkpoints": 7}),
            ],
        ),
        # With states, each cleaning row would encode the corpus again, and shuffled words would keep their context.
        "bisru without states": (
            "bisru",
            {"states": None, "embedding": 64, "layers": 1},
            [
                *each(shuffle_sentences=0.5, shuffle_words=0.5, vectors="skipgram"),
                *(each(vectors=str(vectors.resolve())) if vectors else ()),
                Variant({"characters": 3, "character_vectors": "skipgram"}),
                Variant({}, ("cleaning.simplify=false",)),
                Variant({}, ("cleaning.punctuation=false",)),
                Variant({}, ("cleaning.stop_words=[的, 了, 是, 我, 也, 在, 就, 和, 啊, 吧]",)),
                Variant({}, ("cleaning.dictionary=[性价比, 停车位, 上菜速度, 服务态度, 大众点评]",)),
            ],
        ),
        "probe": ("probe", {}, each(pooling="mean")),
        "syntax_attention": ("syntax_attention", {}, [Variant({"reconstruction": 0, "orthogonality": 0})]),
        "gcae": ("gcae", {}, each(lstm=True, final_convolution=False, characters=7, keywords=keywords)),
    }


@cache
def _reviews(settings):
    return Reviews(OPTIONS, settings)


def measured(name, base, variant):
    """The scores and the processor seconds of one fit, or why it cannot be made."""
    reviews = _reviews(variant.settings)
    try:
        model = reviews.model(name, **base | variant.params)
    except atc.Skip as cause:
        return str(cause)
    started = time.process_time()
    proba = reviews.held_out(reviews.fit(model, reviews.task.labels))
    seconds = time.process_time() - started
    return reviews.scores(proba), seconds


arguments = parser(__doc__)
arguments.add_argument("--vectors", type=Path, help="a file of Chinese word vectors, for one more row")
arguments.add_argument("--groups", nargs="+", choices=groups(None), default=list(groups(None)))
arguments.add_argument("--workers", type=int, default=2)
OPTIONS = arguments.parse_args()

if __name__ == "__main__":
    restart_as_a_worker()
    with ProcessPoolExecutor(OPTIONS.workers, multiprocessing.get_context("spawn")) as pool:
        rows = []
        for group in OPTIONS.groups:
            name, base, variants = groups(OPTIONS.vectors)[group]
            submit = partial(pool.submit, measured, name, base)
            rows.append((f"**{group}**", first := submit(Variant({})), first))
            for variant in variants:
                changes = [f"{key}: {value}".lower() for key, value in variant.params.items()]
                changes += [setting.partition("=[")[0].replace("=", ": ") for setting in variant.settings]
                rows.append((", ".join(f"`{change}`" for change in changes), submit(variant), first))
        print("| Change | Macro-F1 | Against its base | Without class biases | Log-loss | Seconds |")
        print("|---|--:|--:|--:|--:|--:|")
        for title, own, first in rows:
            if isinstance(own.result(), str):
                print(f"| {title} | skipped: {own.result()} | | | | |", flush=True)
                continue
            (f1, plain, loss), seconds = own.result()
            gain = "" if own is first else f"{f1 - first.result()[0].f1:+.3f}"
            print(f"| {title} | {f1:.3f} | {gain} | {plain:.3f} | {loss:.3f} | {seconds:.0f} |", flush=True)
