"""A copy of a checkpoint without the layers and heads that are never run."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import atc
from atc_plugins.encoders.hub import Checkpoint, find_checkpoint
from atc_plugins.encoders.tokenizer import load_tokenizer

if TYPE_CHECKING:
    from torch import Tensor

_LAYER = re.compile(r"(?:^|\.)(?:layer|layers|block|h)\.(\d+)\.")
_HEAD = re.compile(
    r"(\w+\.)?(decoder|pooler|cls|lm_head|lm_loss|(pre_)?classifier|classification_head|(\w+_)?predictions|vocab_\w+)\."
)
# A tensor's line in the file's header.
_HEADER_BYTES = 160


def is_read(name: str, count: int) -> bool:
    """Whether running the lowest `count` layers reads a tensor of this name."""
    return not _HEAD.match(name) and not ((layer := _LAYER.search(name)) and int(layer[1]) >= max(1, count))


def lower_tensors(checkpoint: Checkpoint, count: int) -> dict[str, "Tensor"]:
    from atc_plugins.encoders.weights import tensor_readers

    return {name: read() for name, read in tensor_readers(checkpoint).items() if is_read(name, count)}


def write_checkpoint(folder: Path, original: Checkpoint, tensors: dict[str, "Tensor"]) -> None:
    """The config stays whole, since the layers that models read are reckoned from its depth."""
    from safetensors.torch import save

    folder.mkdir(exist_ok=True)
    config = {name: value for name, value in original.config.items() if name != "_name_or_path"}
    (folder / "config.json").write_text(json.dumps(config), "utf-8")
    (folder / "tokenizer.json").write_text(load_tokenizer(original).to_json(), "utf-8")
    # Tied tensors share their memory, which safetensors refuses.
    own = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    (folder / "model.safetensors").write_bytes(save(own, {"format": "pt"}))


@lru_cache(maxsize=32)
def _size(checkpoint: Checkpoint, count: int) -> int:
    weights = sum(tensor.nbytes + _HEADER_BYTES for tensor in lower_tensors(checkpoint, count).values())
    return weights + len(json.dumps(checkpoint.config)) + len(load_tokenizer(checkpoint).to_json().encode())


class LowerLayers(atc.Asset):
    """An encoder's tokenizer, embeddings and lowest `count` layers."""

    revision: str | None
    count: int

    @property
    def _checkpoint(self) -> Checkpoint:
        return find_checkpoint(self.name, self.revision)

    def write(self, folder: Path) -> None:
        write_checkpoint(folder / (self.revision or ""), self._checkpoint, lower_tensors(self._checkpoint, self.count))

    def size(self) -> int:
        return _size(self._checkpoint, self.count)

    def covers(self, other: atc.Asset) -> bool:
        if not isinstance(other, LowerLayers):
            return False
        return (self.name, self.revision) == (other.name, other.revision) and self.count >= other.count
