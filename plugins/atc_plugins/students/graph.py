"""An encoder student as an ONNX graph, whose inputs are what a Hugging Face tokenizer gives."""

import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

import atc
from atc_plugins.encoders.engine import build_slice
from atc_plugins.encoders.packing import token_limit
from atc_plugins.encoders.source import Encoder
from atc_plugins.encoders.tokenizer import load_tokenizer

Head = tuple[NDArray[np.float32], NDArray[np.float32]]
# It decides which runtimes can load the graph, and torch's default moves with its releases.
_OPSET = 20


class _Graph(nn.Module):
    """One sequence a row. It pools as `pooling.py` does: the mean over the row's span, and its first token."""

    def __init__(self, encoder: Encoder, depth: int, head: Head) -> None:
        super().__init__()
        self.encoder = build_slice(encoder.checkpoint, 0, depth, {})
        self.weights, self.bias = (nn.Parameter(torch.tensor(part)) for part in head)
        marks = load_tokenizer(encoder.checkpoint)
        self.first, self.separator = len(marks.head), marks.middle[0]

    def forward(self, ids: Tensor, types: Tensor, mask: Tensor, target: Tensor | None = None) -> Tensor:
        [states] = self.encoder(ids, types, mask[:, None] > 0, None, [self.encoder.stop])
        states = functional.layer_norm(states, states.shape[-1:])
        if target is None:
            steps, before_end = torch.arange(ids.shape[1]), (ids == self.separator).long().cumsum(1) == 0
            target = (before_end & (steps > self.first)) | (steps == self.first)
        span = target.float()
        mean = (span[:, None] @ states)[:, 0] / span.sum(1, keepdim=True).clamp(min=1)
        return torch.cat([mean, states[:, 0]], 1) @ self.weights + self.bias


def _inputs(file: Path, corpus: atc.Corpus, limit: int) -> tuple[dict[str, NDArray[np.int64]], atc.Rows]:
    """Made as a program without atc would make them, for the rows that fit one sequence."""
    tokenizer = tokenizers.Tokenizer.from_file(str(file))
    tokenizer.encode_special_tokens = True
    encoded = tokenizer.encode_batch(
        list(zip(corpus.text, corpus.second, strict=True)) if corpus.second else corpus.text
    )
    cells = {
        "input_ids": [one.ids for one in encoded],
        "token_type_ids": [one.type_ids for one in encoded],
        "attention_mask": [one.attention_mask for one in encoded],
    }
    if corpus.target:
        cells["target_mask"] = [
            [part == 0 and start < stop and end > first for part, (start, end) in zip(one.sequence_ids, one.offsets)]  # noqa: B905
            for one, (first, stop) in zip(encoded, corpus.target, strict=True)
        ]
    fitting = np.flatnonzero([sum(one.attention_mask) < limit for one in encoded])
    return {name: np.array(rows, np.int64)[fitting] for name, rows in cells.items()}, fitting


def write_graph(
    folder: Path, encoder: Encoder, depth: int, head: Head, texts: atc.Texts
) -> tuple[dict[str, NDArray[Any]], atc.Texts]:
    """Returns inputs to check it with, and the texts that they stand for."""
    limit, corpus = min(token_limit(encoder), encoder.truncate or encoder.max_tokens), texts.corpus
    tokenizer = tokenizers.Tokenizer.from_str(load_tokenizer(encoder.checkpoint).to_json())
    tokenizer.enable_truncation(limit)
    tokenizer.enable_padding()
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    # Shortened, so that even a table of long documents has rows to check with.
    ends = [max(limit // 3, end) for _, end in corpus.target or [(0, 0)] * len(corpus)]
    cut = [text[:end] for text, end in zip(corpus.text, ends, strict=True)]
    corpus = replace(corpus, text=cut, second=corpus.second and [text[: limit // 3] for text in corpus.second])
    inputs, rows = _inputs(folder / "tokenizer.json", corpus, limit)
    if not len(rows):
        raise atc.AtcError(f"no row fits {limit} tokens, so the ONNX graph cannot be checked; raise max_tokens")

    # Sizes above 1, which the exporter would take to be fixed.
    example = tuple(torch.ones(2, 8, dtype=torch.int64) for _ in inputs)
    axes = {0: torch.export.Dim("rows"), 1: torch.export.Dim("tokens", max=limit)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Graph(encoder, depth, head).eval(),
            example,
            folder / "model.onnx",
            input_names=list(inputs),
            output_names=["logits"],
            dynamic_shapes=[axes] * len(inputs),
            opset_version=_OPSET,
            external_data=False,
            optimize=False,
            verbose=False,
        )
    return inputs, replace(texts, corpus=corpus, rows=rows)
