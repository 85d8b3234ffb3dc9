"""The one training loop: warm-up and decay, accumulation, FGM, early stopping, and smaller batches on demand."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import atc
from atc_plugins.neural.device import Splitter, find_device, has_bf16, release
from atc_plugins.neural.model import NeuralParams

Loss = Callable[[atc.Rows], Tensor]


class Perturbation(nn.Module):
    """Put this where a network's input vectors pass, and the `adversarial` parameter pushes them (FGM)."""

    watching = False
    seen: list[Tensor]
    pushes: list[Tensor]

    def forward(self, vectors: Tensor) -> Tensor:
        if not self.watching:
            return vectors
        if self.pushes:
            return vectors + self.pushes.pop(0)
        self.seen.append(torch.zeros_like(vectors, requires_grad=True))
        return vectors + self.seen[-1]


def heads_loss(heads: atc.Heads, logits: Tensor, labels: atc.Labels) -> Tensor:
    """Cross-entropy, summed over rows and averaged over heads. Unannotated labels add nothing."""
    targets = torch.tensor(labels, device=logits.device)
    losses = [
        functional.cross_entropy(logits[:, block].float(), targets[:, head], ignore_index=-1, reduction="sum")
        for head, block in enumerate(heads.blocks)
    ]
    return torch.stack(losses).mean()


def to_device(value: Any, device: torch.device) -> Any:
    if isinstance(value, list | tuple):
        return [to_device(item, device) for item in value]
    return torch.as_tensor(value, device=device) if isinstance(value, np.ndarray | Tensor) else value


def trained_tensors(network: nn.Module) -> dict[str, Tensor]:
    """What training can change, each tensor once. Frozen parameters come back with the network itself."""
    stored = network.state_dict().keys()
    tensors = {name: parameter.detach() for name, parameter in network.named_parameters() if parameter.requires_grad}
    return tensors | {name: buffer for name, buffer in network.named_buffers() if name in stored}


class Session:
    """A network on its device. Leaving the `with` block frees both."""

    def __init__(self, build: Callable[[], nn.Module], seed: int, device: str, *, mixed_precision: bool) -> None:
        torch.manual_seed(seed)
        self.device = find_device(device)
        self.network = build().to(self.device)
        self._random = np.random.default_rng(seed)
        self._compact = mixed_precision
        self._bf16 = mixed_precision and has_bf16(self.device)
        self._splitter = Splitter(self.device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        del self.network
        release(self.device)

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._bf16)

    def forward(self, inputs: Sequence[Any]) -> Tensor:
        with self._precision():
            output: Tensor = self.network(*to_device(inputs, self.device))
        return output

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
        dev_loss: Callable[[], float] | None = None,
        rate_scale: Callable[[str], float] = lambda _: 1.0,
    ) -> None:
        """Minimise `loss`, a sum over a batch's rows, and end with the weights that had the least `dev_loss`."""
        optimizer = self._optimizer(params, rate_scale)
        best, best_loss, stale = None, math.inf, 0
        for epoch in range(params.epochs):
            self.network.train()
            order = batches(self._random)
            steps = [order[start : start + params.accumulation] for start in range(0, len(order), params.accumulation)]
            # Dividing by the mean size weighs every row alike, however full its batch is.
            rows = sum(map(len, order)) / len(steps)
            for number, step in enumerate(steps):
                done = (epoch + (number + 0.5) / len(steps)) / params.epochs
                rate = done / params.warmup if done < params.warmup else (1 - done) / (1 - params.warmup)
                for group in optimizer.param_groups:
                    group["lr"] = group["peak"] * rate
                self._gradients(step, lambda batch: loss(batch) / rows, params.adversarial)  # noqa: B023
                self._step(optimizer)
                atc.report_progress("training", done)
            if dev_loss and params.epochs > 1:
                if (current := dev_loss()) < best_loss:
                    best, best_loss, stale = self.weights(), current, 0
                elif (stale := stale + 1) >= params.patience:
                    break
        if best:
            self.restore(best)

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
        if not nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=self.device.type != "mps").isfinite():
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
        points = [module for module in self.network.modules() if isinstance(module, Perturbation)]
        if not points:
            raise atc.AtcError("`adversarial` needs a Perturbation module in the network.")
        try:
            for point in points:
                point.watching, point.seen, point.pushes = True, [], []
            loss(batch).backward()
            for point in points:
                slopes = [torch.zeros_like(seen) if seen.grad is None else seen.grad for seen in point.seen]
                length = nn.utils.get_total_norm(slopes).clamp_min(1e-12)
                point.pushes = [push * slope / length for slope in slopes]
            loss(batch).backward()
        finally:
            for point in points:
                point.watching, point.seen, point.pushes = False, [], []
