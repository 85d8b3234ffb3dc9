"""Read a checkpoint's tensors by name, whatever prefix its model class gave them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

import atc
from atc_plugins.encoders.hub import Checkpoint

_PREFIX = re.compile(r"^(bert|roberta|electra|nezha|albert|distilbert|model)\.")


def _read(path: Path, name: str) -> Tensor:
    # Mapped anew each time, the file's pages leave the process once their tensor has been copied.
    tensor: Tensor = safe_open(path, "pt").get_tensor(name)
    return tensor


@contextmanager
def reading_weights() -> Iterator[None]:
    try:
        yield
    except (SafetensorError, UnpicklingError):
        raise atc.AtcError("the encoder's weights are damaged. If git cloned its folder, run `git lfs pull`") from None


@reading_weights()
def tensor_readers(checkpoint: Checkpoint) -> dict[str, Callable[[], Tensor]]:
    """By the names that the checkpoint itself uses."""
    readers: dict[str, Callable[[], Tensor]] = {}
    for path in checkpoint.weight_files:
        if path.suffix == ".safetensors":
            readers |= {name: partial(_read, path, name) for name in safe_open(path, "pt").keys()}  # noqa: SIM118
        else:
            # `weights_only` admits tensors and nothing that could run.
            tensors = torch.load(path, "cpu", weights_only=True)
            readers |= {name: partial(tensors.get, name) for name in tensors}
    return readers


def _plain(name: str) -> str:
    return _PREFIX.sub("", name).replace(".gamma", ".weight").replace(".beta", ".bias")


class Weights:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._readers = {_plain(name): reader for name, reader in tensor_readers(checkpoint).items()}
        self.in_use: dict[str, Tensor] = {}
        """Views of the parameters that were built from it, which follow what is loaded into those."""

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise atc.AtcError(f'the encoder\'s weights lack "{name}", so they do not match its config.json')
        return self._readers[name]().float()

    def linear(self, *names: str) -> nn.Linear:
        """Several named layers become one, with their outputs side by side."""
        weight, bias = (torch.cat([self[f"{name}.{part}"] for name in names]) for part in ("weight", "bias"))
        layer = nn.Linear(weight.shape[1], len(weight), device="meta")
        layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
        self._note(layer, *names)
        return layer

    def _note(self, module: nn.Module, *names: str) -> None:
        for part, tensor in module.state_dict().items():
            self.in_use |= {f"{name}.{part}": own for name, own in zip(names, tensor.chunk(len(names)), strict=True)}

    def norm(self, name: str, epsilon: float) -> nn.LayerNorm:
        layer = nn.LayerNorm(len(self[f"{name}.weight"]), epsilon)
        layer.load_state_dict({part: self[f"{name}.{part}"] for part in ("weight", "bias")})
        self._note(layer, name)
        return layer

    def table(self, *names: str) -> nn.Embedding:
        """The first of the named tables that exists."""
        name = next((name for name in names if f"{name}.weight" in self), names[0])
        table: nn.Embedding = nn.Embedding.from_pretrained(self[f"{name}.weight"], freeze=False)
        self._note(table, name)
        return table
