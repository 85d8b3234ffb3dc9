"""The time that a neural model takes to fit twenty aspects, against one, on one core."""

from reviews import Reviews, parser
from setting import timed
from worker_environment import restart_as_a_worker

import atc

arguments = parser(__doc__)
arguments.add_argument("--models", nargs="+", default=["bisru", "gcae", "syntax_attention"])
arguments.add_argument("--epochs", type=int, default=3)
options = arguments.parse_args()
restart_as_a_worker()
reviews = Reviews(options)
heads, labels = reviews.task.heads, reviews.task.labels


def seconds(name, count, epochs):
    """No fit stops early, so that both do the same number of passes."""
    model = reviews.model(name, atc.Heads(list(heads)[:count]), epochs=epochs, patience=1000)
    return timed(lambda: reviews.fit(model, labels[:, :count]))[1]


print(f"| Model | 1 aspect | {len(heads)} aspects | Ratio |\n|---|---|---|---|")
for name in options.models:
    try:
        # The first fit pays for imports, and for features that a model asks for only as it trains.
        _, one, every = (seconds(name, *sizes) for sizes in ((1, 1), (1, options.epochs), (len(heads), options.epochs)))
    except atc.Skip as cause:
        print(f"| `{name}` | skipped: {cause} | | |", flush=True)
    else:
        print(f"| `{name}` | {one:.1f} s | {every:.1f} s | {every / one:.2f} |", flush=True)
