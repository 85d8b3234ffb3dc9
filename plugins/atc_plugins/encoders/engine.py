"""Build a slice of an encoder, and run a frozen one over a corpus."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import atc
from atc_plugins.encoders.architectures import architecture_of
from atc_plugins.encoders.hub import Checkpoint
from atc_plugins.encoders.network import NoLayers, Slice
from atc_plugins.encoders.packing import Packs
from atc_plugins.encoders.pooling import pack_groups, pool_rows, pool_spans, pooling_weights
from atc_plugins.neural.device import Splitter, find_device, one_thread, release, threads_for
from atc_plugins.neural.loop import to_device

# A CPU is fastest while a batch's activations stay in its cache.
BATCH_TOKENS = {"cpu": 512, "cuda": 8192, "mps": 4096}
_FEWEST_TOKENS = 128


def build_slice(checkpoint: Checkpoint, start: int, stop: int, trained: Mapping[str, NDArray[Any]]) -> Slice:
    """`trained` holds weights that replace the checkpoint's."""
    if start == stop > 0:
        return NoLayers(start, stop)
    if names := architecture_of(checkpoint.config):
        from atc_plugins.encoders.bert import BertSlice

        network: Slice = BertSlice(checkpoint, names, start, stop)
    else:
        from atc_plugins.encoders.adapted import AdaptedSlice

        network = AdaptedSlice(checkpoint, start, stop)
    network.load_state_dict({name: torch.as_tensor(array) for name, array in trained.items()}, strict=False)
    return network


def frozen(network: Slice, device: str, *, bf16: bool) -> Slice:
    network.freeze(torch.bfloat16 if bf16 else torch.float32, find_device(device))
    return network


def stored_states(states: NDArray[np.int16], places: atc.Rows) -> Tensor:
    """NumPy has no bf16, so the cache holds its bits."""
    return torch.from_numpy(states[places]).view(torch.bfloat16)


def _threads(work: atc.Work, count: int) -> AbstractContextManager[ThreadPoolExecutor]:
    """New threads take a while to spread over the cores, so many small calls keep theirs. A fork has none of them."""
    if work.kept is None:
        return ThreadPoolExecutor(count)
    return nullcontext(work.kept.setdefault((ThreadPoolExecutor, count, os.getpid()), ThreadPoolExecutor(count)))


def encode(
    network: Slice,
    packs: Packs,
    work: atc.Work,
    *,
    lower: NDArray[np.int16] | None = None,
    states: NDArray[np.int16] | None = None,
    taps: Sequence[int] = (),
    vectors: NDArray[np.floating] | None = None,
    sides: Sequence[dict[int, float]] = (),
    only: atc.Rows | None = None,
) -> None:
    """Run a frozen slice over every row, or `only` some, from the `lower` states if given. Fill `states` with the top
    layer's token states, or `vectors[taps, rows]` with pooled ones, followed by those of the neighbours in `sides`.

    Each thread runs whole batches on one core, which scales better than splitting every product, and gives the
    same numbers however many threads there are.
    """
    device = find_device(work.device)
    splitter = Splitter(device)

    @torch.inference_mode()
    def attempt(rows: atc.Rows, batch: atc.Rows, pieces: int) -> int:
        places, real = packs.padded(batch)
        by_span, by_row = to_device(pooling_weights(packs.spans_in(batch), rows, real.shape, sides), device)
        spans = []
        for group in pack_groups(real.shape, pieces):
            given = None if lower is None else stored_states(lower, places[group])
            inputs = to_device((*packs.inputs(places[group], real[group]), given), device)
            outputs = network(*inputs, taps or [network.stop])
            if states is None:
                spans.append([pool_spans(output, by_span[group]) for output in outputs])
            else:
                bits = outputs[-1].to("cpu", torch.bfloat16).view(torch.int16).numpy()
                states[places[group][real[group]]] = bits[real[group]]
        if vectors is not None:
            for tap, groups in enumerate(zip(*spans, strict=True)):
                vectors[tap, rows] = pool_rows(groups, by_row).cpu().numpy()
        return int(real.sum())

    def run(rows: atc.Rows) -> int:
        batch = packs.owned_by(rows)
        return splitter.run(len(batch), partial(attempt, rows, batch))

    wanted = np.arange(len(packs.first_pack)) if only is None else np.unique(only)
    tokens = BATCH_TOKENS[device.type]
    if device.type == "cpu":
        # A few rows in one batch would all be padded to the longest, and leave the other cores idle.
        tokens = min(tokens, max(_FEWEST_TOKENS, len(packs.ids) // 3))
    batches = [wanted[batch] for batch in packs.batches(wanted, tokens)]
    with one_thread(), _threads(work, threads_for(device, work.threads)) as threads:
        for done in accumulate((threads.map if len(batches) > 1 else map)(run, batches)):
            atc.report_progress("encoding", min(1, done / len(packs.ids)))
    if device.type != "cpu" and work.kept is None:
        network.cpu()
        release(device)
