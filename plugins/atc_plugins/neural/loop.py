"""The one training loop: warm-up and decay, accumulation, FGM, early stopping, and smaller batches on demand."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import atc
from atc_plugins.neural.device import Splitter, find_device, has_bf16
from atc_plugins.neural.model import NeuralParams

Loss = Callable[[atc.Rows], Tensor]
# A checkpoint that weighs less than this beside the best is not worth its time.
_LEAST_SHARE = 0.02


class Perturbation(nn.Module):
    """Put this where a network's input vectors pass, for `adversarial` to push and `drop_words` to zero them."""

    watching = False
    drop = 0.0
    seen: list[Tensor]
    kept: list[Tensor | int]
    pushes: list[Tensor]

    def forward(self, vectors: Tensor) -> Tensor:
        if self.watching and self.pushes:
            return vectors * self.kept.pop(0) + self.pushes.pop(0)
        kept: Tensor | int = 1
        if self.training and self.drop:
            kept = torch.rand(*vectors.shape[:-1], 1, device=vectors.device) >= self.drop
            vectors = vectors * kept
        if not self.watching:
            return vectors
        self.kept.append(kept)
        self.seen.append(torch.zeros_like(vectors, requires_grad=True))
        return vectors + self.seen[-1]


class Check(NamedTuple):
    """How the network does on the dev fold."""

    loss: float
    f1: float


Checkpoint = tuple[dict[str, Tensor], float]
"""Weights, and their share of the model's probabilities."""


def to_device(value: Any, device: torch.device) -> Any:
    if isinstance(value, dict):
        return {name: to_device(item, device) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_device(item, device) for item in value]
    return torch.as_tensor(value, device=device) if isinstance(value, np.ndarray | Tensor) else value


def trained_tensors(network: nn.Module) -> dict[str, Tensor]:
    """What training can change, each tensor once. Frozen parameters come back with the network itself."""
    stored = network.state_dict().keys()
    tensors = {name: parameter.detach() for name, parameter in network.named_parameters() if parameter.requires_grad}
    return tensors | {name: buffer for name, buffer in network.named_buffers() if name in stored}


def rate_at(done: float, warmup: float) -> float:
    """The share of the peak learning rate: it rises from zero over `warmup`, and falls to zero at the end."""
    return done / warmup if done < warmup else (1 - done) / (1 - warmup)


def clip_gradients(network: nn.Module, device: torch.device) -> bool:
    """Whether they are finite."""
    return bool(nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=device.type != "mps").isfinite())


class Session:
    """A network on its device. `done` is the share of its training that lies behind it."""

    def __init__(self, network: nn.Module, seed: int, device: str, *, mixed_precision: bool) -> None:
        self.device = find_device(device)
        self.network: Any = network.to(self.device)
        self.done = 0.0
        self.repeating = False
        """Whether the loss is asked for the last batch again, to be pushed this time."""
        self._random = np.random.default_rng(seed)
        self._compact = mixed_precision
        self._bf16 = mixed_precision and has_bf16(self.device)
        self._splitter = Splitter(self.device)

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._bf16)

    def forward(self, inputs: Sequence[Any]) -> Tensor:
        with self._precision():
            output: Tensor = self.network(*to_device(inputs, self.device))
        return output

    def call(self, method: Callable[..., Tensor], inputs: Sequence[Any]) -> Tensor:
        """Another method of the network, at rest."""
        self.network.eval()
        with torch.no_grad(), self._precision():
            return method(*to_device(inputs, self.device)).float().cpu()

    def weights(self) -> dict[str, Tensor]:
        return {
            name: tensor.to(
                "cpu", torch.bfloat16 if self._compact and tensor.ndim > 1 else None, copy=True
            ).contiguous()
            for name, tensor in trained_tensors(self.network).items()
        }

    def restore(self, weights: dict[str, Tensor]) -> None:
        if weights.keys() != trained_tensors(self.network).keys():
            raise atc.AtcError("the saved weights do not match the network. Was the plugin changed since?")
        self.network.load_state_dict(weights, strict=False)

    def predict(self, batches: list[atc.Rows], inputs: Callable[[atc.Rows], Sequence[Any]]) -> Tensor:
        """Logits in the order of the positions."""
        self.network.eval()

        def attempt(batch: atc.Rows, pieces: int) -> Tensor:
            return torch.cat([self.forward(inputs(piece)).float().cpu() for piece in np.array_split(batch, pieces)])

        # One autocast block for all batches converts each weight once.
        with torch.no_grad(), self._precision():
            logits = torch.cat([self._splitter.run(len(batch), partial(attempt, batch)) for batch in batches])
        return logits[np.argsort(np.concatenate(batches))]

    def train(
        self,
        params: NeuralParams,
        batches: Callable[[np.random.Generator], list[atc.Rows]],
        loss: Loss,
        check: Callable[[], Check] | None = None,
        rate_scale: Callable[[str], float] = lambda _: 1.0,
    ) -> list[Checkpoint]:
        """Minimise `loss`, a sum over a batch's rows. Returns the best checkpoint, or the last few by their F1."""
        for point in self._points("drop_words") if params.drop_words else ():
            point.drop = params.drop_words
        recent: deque[tuple[dict[str, Tensor], float]] = deque(maxlen=params.checkpoints)
        least, stale = math.inf, 0
        for _ in self._validations(params, batches, loss, self._optimizer(params, rate_scale)):
            if check and params.epochs * params.validations > 1:
                found = check()
                badness = found.loss if params.stop_on == "loss" else -found.f1
                least, stale = min(least, badness), 0 if badness < least else stale + 1
                if params.checkpoints > 1 or not stale:
                    recent.append((self.weights(), found.f1))
                if stale >= params.patience:
                    break
        recent = recent or deque([(self.weights(), 0.0)])
        shares = atc.score_weights([f1 for _, f1 in recent])
        kept = [n for n in np.argsort(-shares, kind="stable") if shares[n] >= _LEAST_SHARE * shares.max()]
        return [(recent[n][0], float(shares[n] / shares[kept].sum())) for n in kept]

    def _validations(
        self,
        params: NeuralParams,
        batches: Callable[[np.random.Generator], list[atc.Rows]],
        loss: Loss,
        optimizer: torch.optim.Optimizer,
    ) -> Iterator[None]:
        """Train, and pause `validations` times an epoch."""
        for epoch in range(params.epochs):
            order = batches(self._random)
            steps = [order[start : start + params.accumulation] for start in range(0, len(order), params.accumulation)]
            # Dividing by the mean size weighs every row alike, however full its batch is.
            rows = sum(map(len, order)) / len(steps)
            for numbers in filter(len, np.array_split(range(len(steps)), params.validations or 1)):
                self.network.train()
                for number in numbers.tolist():
                    self.done = done = (epoch + (number + 0.5) / len(steps)) / params.epochs
                    for group in optimizer.param_groups:
                        group["lr"] = group["peak"] * rate_at(done, params.warmup)
                    self._gradients(steps[number], lambda batch: loss(batch) / rows, params.adversarial)  # noqa: B023
                    self._step(optimizer)
                    atc.report_progress("training", done)
                yield

    def _points(self, option: str) -> list[Perturbation]:
        if points := [module for module in self.network.modules() if isinstance(module, Perturbation)]:
            return points
        raise atc.AtcError(f"`{option}` needs a Perturbation module in the network.")

    def _optimizer(self, params: NeuralParams, rate_scale: Callable[[str], float]) -> torch.optim.Optimizer:
        groups = defaultdict(list)
        for name, parameter in self.network.named_parameters():
            if parameter.requires_grad:
                groups[rate_scale(name), parameter.ndim > 1].append(parameter)
        settings = [
            {"params": members, "peak": params.learning_rate * scale, "weight_decay": params.weight_decay * is_matrix}
            for (scale, is_matrix), members in groups.items()
        ]
        return torch.optim.AdamW(settings, fused=True)

    def _step(self, optimizer: torch.optim.Optimizer) -> None:
        if not clip_gradients(self.network, self.device):
            raise FloatingPointError("training diverged; lower learning_rate")
        self._splitter.run(1, lambda _: optimizer.step())

    def _gradients(self, step: list[atc.Rows], loss: Loss, push: float) -> None:
        def attempt(pieces: int) -> None:
            self.network.zero_grad()
            for batch in step:
                for piece in np.array_split(batch, min(pieces, len(batch))):
                    if push:
                        self._adversarial(piece, loss, push)
                    else:
                        loss(piece).backward()

        self._splitter.run(max(map(len, step)), attempt)

    def _adversarial(self, batch: atc.Rows, loss: Loss, push: float) -> None:
        points = self._points("adversarial")
        try:
            for point in points:
                point.watching, point.seen, point.kept, point.pushes = True, [], [], []
            loss(batch).backward()
            for point in points:
                slopes = [torch.zeros_like(seen) if seen.grad is None else seen.grad for seen in point.seen]
                length = nn.utils.get_total_norm(slopes).clamp_min(1e-12)
                point.pushes = [push * slope / length for slope in slopes]
            self.repeating = True
            loss(batch).backward()
        finally:
            self.repeating = False
            for point in points:
                point.watching, point.seen, point.kept, point.pushes = False, [], [], []
