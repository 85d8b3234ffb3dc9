"""Find an encoder's files: in a folder, in Hugging Face's cache, or on the hub."""

import errno
import json
import os
import re
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

import atc
from atc_plugins.encoders.presets import PRESETS, PUBLISHED

TIMEOUT_SECONDS = 5
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "merges.txt", "*.index.json")
_outages: list[Exception] = []


@dataclass(frozen=True)
class Checkpoint:
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / "config.json").read_bytes()))
        except (ValueError, TypeError):
            raise atc.AtcError("the encoder's config.json is damaged") from None

    def setting(self, *names: str, default: Any = None) -> Any:
        config = self.config
        return next((config[name] for name in names if config.get(name) is not None), default)

    def count(self, of: str, *names: str) -> int:
        if not isinstance(value := self.setting(*names), int):
            raise atc.AtcError(f"the encoder's config.json gives no number of {of}; atc needs a Transformer for text")
        return value

    @property
    def depth(self) -> int:
        return self.count("layers", "encoder_layers", "num_hidden_layers", "n_layers", "n_layer", "num_layers")

    @property
    def size(self) -> int:
        return self.count("units", "hidden_size", "d_model", "dim", "n_embd")

    @property
    def attention_heads(self) -> int:
        return self.count("heads", "encoder_attention_heads", "num_attention_heads", "n_heads", "n_head", "num_heads")

    @property
    def weight_files(self) -> list[Path]:
        return next(filter(None, (sorted(self.folder.glob(pattern)) for pattern in _WEIGHTS)), [])

    @property
    def has_weights(self) -> bool:
        """Shards are named like `model-00001-of-00003`."""
        shards = [re.search(r"-of-(\d+)", file.name) for file in self.weight_files]
        return bool(shards) and len(shards) >= max(int(shard[1]) if shard else 1 for shard in shards)

    @property
    def missing(self) -> str | None:
        """What it lacks besides weights."""
        if not (self.folder / "config.json").is_file():
            return "config.json"
        return None if any(any(self.folder.glob(pattern)) for pattern in _VOCABULARIES) else "a tokenizer"


def find_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """A folder as it is; else the cached copy, without asking the hub; else a download of all but the weights."""
    if Path(name).is_absolute():
        # A bundle keeps each revision of a hub model in a folder of its own.
        checkpoint = Checkpoint(Path(name, revision) if revision and Path(name, revision).is_dir() else Path(name))
    else:
        checkpoint = _cached(name, revision) or _download(name, revision, weights=False)
    if checkpoint.missing:
        raise atc.AtcError(f"the encoder {Path(name).name} lacks {checkpoint.missing}")
    return checkpoint


def fetch_weights(name: str, checkpoint: Checkpoint) -> bool:
    """Whether they had to be downloaded."""
    if checkpoint.has_weights:
        return False
    if Path(name).is_absolute() or not _download(name, checkpoint.folder.name, weights=True).has_weights:
        raise atc.AtcError(f"the encoder {Path(name).name} lacks model.safetensors or pytorch_model.bin")
    return True


def _cached(name: str, revision: str | None) -> Checkpoint | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:
        raise atc.AtcError(f'"{name}" is neither a folder nor the name of a model on the hub') from None
    checkpoint = Checkpoint(Path(config).parent) if isinstance(config, str) else None
    return checkpoint if checkpoint and not checkpoint.missing else None


def _download(name: str, revision: str | None, *, weights: bool) -> Checkpoint:
    import huggingface_hub

    try:
        # Once the hub has failed to answer, the next encoder does not wait for it again.
        if _outages:
            raise _outages[0]
        info = huggingface_hub.HfApi().model_info(name, revision=revision, timeout=TIMEOUT_SECONDS)
        files = [file.rfilename for file in info.siblings or () if "/" not in file.rfilename]
        large = next(filter(None, ([f for f in files if fnmatch(f, pattern)] for pattern in _WEIGHTS)), [])
        small = [file for file in files if any(fnmatch(file, pattern) for pattern in _VOCABULARIES + _SETTINGS)]
        # The config comes last, so that an interrupted download never passes for a whole one.
        for file in (*(large if weights else small), "config.json"):
            path = huggingface_hub.hf_hub_download(name, file, revision=revision, tqdm_class=_progress(name))
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        _outages.extend([error] * ("Timeout" in type(error).__name__))
        raise _explain(name, error) from None
    return Checkpoint(Path(path).parent)


def _explain(name: str, error: Exception) -> atc.AtcError:
    from huggingface_hub import is_offline_mode

    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404) and name not in PUBLISHED:
        choices = atc.suggest(name, PUBLISHED if "/" in name else PRESETS, "").partition("? ")
        hint = f". {choices[0]}?" if choices[1] else ""
        return atc.AtcError(f'the hub has no encoder "{name}" that you may read (HTTP {status}){hint}')
    if is_offline_mode():
        return atc.Skip(f"{name} is not downloaded, and HF_HUB_OFFLINE is set")
    hub = "the mirror in HF_ENDPOINT" if os.environ.get("HF_ENDPOINT") else "the hub"
    cause = f"answered HTTP {status}" if status else f"is out of reach ({type(error).__name__})"
    return atc.Skip(f"{name} cannot be downloaded: {hub} {cause}")


def _progress(name: str) -> Any:
    from tqdm import tqdm

    class Progress(tqdm):  # type: ignore[misc]
        def __init__(self, *_: Any, total: int | None = None, initial: int = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float = 1) -> None:
            self.n += n
            if self.total and self.total > 1e6:
                atc.report_progress(f"downloading {Path(name).name}, {self.total / 1e6:,.0f} MB,", self.n / self.total)

    return Progress
