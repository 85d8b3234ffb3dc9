"""Change a tenth of the training labels at random, and count how many of them denoising finds."""

import numpy as np
from reviews import Reviews, parser
from worker_environment import restart_as_a_worker

arguments = parser(__doc__)
arguments.add_argument("--model", default="bisru")
arguments.add_argument("--share", type=float, default=0.1)
options = arguments.parse_args()
restart_as_a_worker()
reviews, random = Reviews(options), np.random.default_rng(0)
task, train = reviews.task, np.append(reviews.split.train, reviews.split.dev)

planted = np.zeros(task.labels.shape, bool)
planted[train] = (random.random(planted[train].shape) < options.share) & (task.labels[train] >= 0)
sizes = np.array([head.size for head in task.heads])
noisy = np.where(planted, (task.labels + random.integers(1, sizes, planted.shape)) % sizes, task.labels)

print(f"{planted.sum():,} of {(task.labels[train] >= 0).sum():,} training labels were changed.\n")
print("| Labels | `denoise` | Dropped | Of the planted, found | Of the dropped, planted | Held-out macro-F1 |")
print("|---|---|---|---|---|---|")
for name, labels, denoise in (("planted", noisy, True), ("planted", noisy, False), ("as given", task.labels, True)):
    model = reviews.fit(reviews.model(options.model, denoise=denoise, validations=0), labels)
    found = sum(planted[np.searchsorted(task.rows, row), head] for row, head in model.doubted)
    shares = f"{found / planted.sum():.1%} | {found / max(1, len(model.doubted)):.1%}"
    shares = shares if denoise and labels is noisy else "|"
    score = reviews.scores(reviews.held_out(model)).f1
    print(f"| {name} | {str(denoise).lower()} | {len(model.doubted):,} | {shares} | {score:.3f} |", flush=True)
