"""The loss over all heads, with softened class weights and label denoising."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import atc

# Until each share of the training: how far the likeliest class may lead the given one.
_SCHEDULE = ((0.2, 1.0), (0.3, 0.3), (0.4, 0.2), (np.inf, 0.1))


def denoising_threshold(done: float) -> float:
    return next(threshold for until, threshold in _SCHEDULE if done < until)


def softened_weights(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """The softmax of the smallest count over each count, at a mean of 1. Classes with no rows are passed over."""
    present, weights = counts > 0, np.ones(len(counts))
    if present.any():
        raised = np.exp(counts[present].min() / counts[present])
        weights[present] = raised / raised.mean()
    return weights


def leniency(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """The factor on the threshold of each class, since a model doubts a rare class even where it is right."""
    return np.asarray(np.sqrt(counts.max(initial=1) / counts.clip(1)))


def log_probabilities(heads: atc.Heads, logits: Tensor) -> Tensor:
    """`[rows, heads, most classes]`."""
    sizes, logits = [head.size for head in heads], logits.float()
    if len(set(sizes)) > 1:
        real = torch.arange(max(sizes)) < torch.tensor(sizes)[:, None]
        padded = logits.new_full((len(logits), real.numel()), -1e4)
        logits = padded.index_copy(1, real.flatten().nonzero()[:, 0].to(logits.device), logits)
    return logits.view(len(logits), len(heads), -1).log_softmax(2)


class Objective:
    """Cross-entropy, summed over rows and averaged over heads. `dropped` marks what denoising last left out."""

    def __init__(self, heads: atc.Heads, labels: atc.Labels, *, weighted: bool = False, denoise: bool = False) -> None:
        self._heads, self._labels, self._denoise = heads, labels, denoise
        self._weights, self._leniency = (labels >= 0).astype(np.float32), np.ones(labels.shape, np.float32)
        self.dropped = np.zeros(labels.shape, bool)
        for index, (head, column) in enumerate(zip(heads, labels.T, strict=True)):
            counts = np.bincount(column[column >= 0], minlength=head.size)
            self._weights[:, index] *= softened_weights(counts)[column] if weighted else 1
            self._leniency[:, index] = leniency(counts)[column]

    def __call__(self, logits: Tensor, positions: atc.Rows, done: float | None = 0) -> Tensor:
        """`done` is the share of the training that has passed. With None, the same labels stay dropped."""
        logs, labels = log_probabilities(self._heads, logits), self._labels[positions]
        given = logs.gather(2, torch.as_tensor(labels.clip(0), device=logits.device)[..., None])[..., 0]
        if self._denoise and done is not None:
            lead = (logs.amax(2).exp() - given.exp()).detach().cpu().numpy()
            self.dropped[positions] = (lead > denoising_threshold(done) * self._leniency[positions]) & (labels >= 0)
        weights = torch.as_tensor(self._weights[positions] * ~self.dropped[positions], device=logits.device)
        return -(given * weights).sum() / len(self._heads)


def macro_f1(heads: atc.Heads, logits: Tensor, labels: atc.Labels) -> float:
    """The mean over heads, and over the classes that occur or are predicted."""
    scores = []
    for head, true, given in zip(heads, labels.T, log_probabilities(heads, logits).argmax(2).numpy().T, strict=True):
        true, given = true[true >= 0], given[true >= 0]
        right, either = (
            np.bincount(rows, minlength=head.size) for rows in (true[true == given], np.append(true, given))
        )
        scores += [(2 * right[either > 0] / either[either > 0]).mean()] if len(true) else []
    return float(np.mean(scores or [0]))
