"""Train the two language models, on a CPU each on a thread of its own, from wherever they were interrupted."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

import atc
from atc_plugins.elmo.files import write_whole
from atc_plugins.elmo.network import BOUNDARY, SIDES, UNKNOWN, Direction, Memory
from atc_plugins.neural.device import find_device, has_bf16, one_thread, threads_for
from atc_plugins.neural.loop import clip_gradients, rate_at

UNROLL = 30
CHECKPOINT_SECONDS = 30.0
_MOST_LANES = 64
_LEAST_STEPS_AN_EPOCH = 200
_LEARNING_RATE = 1e-2
_WARMUP = 0.03
# Rarer words are read, but predicted as unknown.
_TARGETS = 30_000
_CUTOFFS = (400, 1600, 4000, 9000, 17_000)
_HELD_SHARE, _MOST_HELD = 20, 1000
# LSTMs take up where they left off, so they must also learn to start from nothing.
_FORGETTING = 0.1

Ids = NDArray[np.int32]


class _Predictor(nn.Module):
    """One direction under an adaptive softmax."""

    def __init__(self, words: int, size: int) -> None:
        super().__init__()
        self.direction, self.norm = Direction(size), nn.LayerNorm(size)
        self.words = max(3, min(words, _TARGETS))
        cutoffs = [cutoff for cutoff in _CUTOFFS if cutoff < self.words] or [self.words - 1]
        self.softmax = nn.AdaptiveLogSoftmaxWithLoss(size, self.words, cutoffs, min(1.25, size**0.2), head_bias=True)

    def forward(self, vectors: Tensor, targets: Tensor, memory: Memory | None) -> tuple[Tensor, Memory]:
        states, memory = self.direction(vectors, memory)
        top = self.norm(states[-1]).flatten(0, 1)
        return self.softmax(top, targets.where(targets < self.words, UNKNOWN).flatten()).loss, memory


class _Side:
    """Unlike a `Session`, it carries memory from batch to batch, and can resume at any step."""

    def __init__(self, name: str, rows: list[Ids], table: Tensor, epochs: int, folder: Path) -> None:
        rows = [row[::-1] for row in rows] if name == SIDES[1] else rows
        held = min(len(rows) // _HELD_SHARE, _MOST_HELD)
        self.held, self.rows, self.table, self.epochs = rows[:held], rows[held:], table, epochs
        self.network = _Predictor(*table.shape).to(table.device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), betas=(0.9, 0.98), fused=True)
        self.file, self.bf16 = folder / f"{name}.checkpoint", has_bf16(table.device)
        self.steps, self.done, self.recent = 0, 0.0, math.log(self.network.words)
        self.memory: Memory | None = None

    def _lanes(self, rows: list[Ids]) -> Tensor:
        """`[steps, lanes]`: the texts end to end, with a boundary between them."""
        stream = np.concatenate([part for row in rows for part in ([BOUNDARY], row)] + [[BOUNDARY]])
        lanes = int(np.clip(len(stream) // (UNROLL * _LEAST_STEPS_AN_EPOCH), 1, _MOST_LANES))
        return torch.as_tensor(stream[: len(stream) // lanes * lanes].reshape(lanes, -1).T.copy(), dtype=torch.int64)

    def _loss(self, lanes: Tensor, start: int, memory: Memory | None) -> tuple[Tensor, Memory]:
        ids = lanes[start : start + UNROLL + 1].to(self.table.device)
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=self.bf16):
            outcome: tuple[Tensor, Memory] = self.network(self.table[ids[:-1]], ids[1:], memory)
        return outcome

    def _batches(self) -> Iterator[tuple[Tensor, int]]:
        """Those that are still to do. An epoch's order depends on its number alone."""
        for epoch in range(self.epochs):
            lanes = self._lanes([self.rows[n] for n in np.random.default_rng(epoch).permutation(len(self.rows))])
            starts = range(0, len(lanes) - 1, UNROLL)
            for start in starts[max(0, self.steps - epoch * len(starts)) :]:
                self.done = (self.steps + 0.5) / (self.epochs * len(starts))
                yield lanes, start
                self.steps += 1

    def train(self, peers: "list[_Side]") -> float:
        """Returns the perplexity of the held-out texts; NaN if the corpus is too small to spare any."""
        with one_thread():
            self._restore()
            saved = time.monotonic()
            for lanes, start in self._batches():
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._save()
                    saved = time.monotonic()
                self._step(lanes, start)
                activity = f"pretraining ELMo, perplexity {math.exp(self.recent):,.0f}"
                atc.report_progress(activity, sum(peer.done for peer in peers) / len(peers))
            self.done = 1.0
            self._save()
            return self._perplexity() if self.held else math.nan

    def _step(self, lanes: Tensor, start: int) -> None:
        kept = np.random.default_rng(self.steps).random((lanes.shape[1], 1)) >= _FORGETTING
        keep = torch.as_tensor(kept, device=self.table.device)
        memory = self.memory and [pair and (pair[0] * keep, pair[1] * keep) for pair in self.memory]
        loss, self.memory = self._loss(lanes, start, memory)
        self.optimizer.zero_grad(set_to_none=False)
        loss.backward()
        if not clip_gradients(self.network, self.table.device):
            raise FloatingPointError("pretraining ELMo diverged")
        peak = _LEARNING_RATE * min(1, 128 / self.table.shape[1]) ** 0.5
        self.optimizer.param_groups[0]["lr"] = peak * rate_at(self.done, _WARMUP)
        self.optimizer.step()
        self.recent += 0.05 * (loss.item() - self.recent)

    def _perplexity(self) -> float:
        lanes, memory, total = self._lanes(self.held), None, 0.0
        with torch.no_grad():
            for start in range(0, len(lanes) - 1, UNROLL):
                loss, memory = self._loss(lanes, start, memory)
                total += loss.item() * min(UNROLL, len(lanes) - 1 - start)
        return math.exp(total / (len(lanes) - 1))

    def _save(self) -> None:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for number, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{name}": value for name, value in state.items()}
        for number, pair in enumerate(self.memory or ()):
            tensors |= {f"memory/{number}/{n}": value for n, value in enumerate(pair or ())}
        tensors |= {"steps": torch.tensor(self.steps), "recent": torch.tensor(self.recent)}
        write_whole(self.file, save({name: value.cpu().clone() for name, value in tensors.items()}))

    def _restore(self) -> None:
        # A cluster of rare words that no batch has met yet has the same state as it will after a restart.
        for parameter in self.network.parameters():
            parameter.grad = torch.zeros_like(parameter)
        try:
            tensors = load_file(self.file, str(self.table.device))
        except (FileNotFoundError, SafetensorError):
            return
        tree: dict[str, Any] = {}
        for name, value in tensors.items():
            *path, last = name.split("/")
            branch = tree
            for part in path:
                branch = branch.setdefault(part, {})
            branch[last] = value
        self.network.load_state_dict(tree["network"])
        state = {int(number): values for number, values in tree.get("optimizer", {}).items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        self.memory = [(pair["0"], pair["1"]) for _, pair in sorted(tree.get("memory", {}).items())] or None
        self.steps, self.recent = int(tree["steps"]), float(tree["recent"])


def pretrain(
    rows: list[Ids], table: NDArray[np.float16], epochs: int, work: atc.Work
) -> tuple[dict[str, NDArray[Any]], list[float]]:
    """The weights of an `Embedder`, and each side's held-out perplexity."""
    assert work.folder
    rows = [rows[n] for n in np.random.default_rng(0).permutation(len(rows))]
    vectors = torch.tensor(table, dtype=torch.float32, device=find_device(work.device))
    # A model may ask for this feature after it has seeded torch.
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        sides = [_Side(name, rows, vectors, epochs, work.folder) for name in SIDES]
    with ThreadPoolExecutor(threads_for(vectors.device, work.threads)) as threads:
        perplexities = list(threads.map(lambda side: side.train(sides), sides))
    weights = {
        f"sides.{number}.{name}": value.cpu().half().numpy()
        for number, side in enumerate(sides)
        for name, value in side.network.direction.state_dict().items()
    }
    return {"table": table, **weights}, perplexities
