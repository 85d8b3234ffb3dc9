"""A pretrained ELMo as one safetensors file, which other runs can name."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

import atc

FILE_NAME = "elmo.safetensors"
_KEY = "atc-elmo-1"


def write_whole(path: Path, content: bytes) -> None:
    """Written by Python, a full disk is the OSError that a run knows how to report."""
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)


def write_model(model: dict[str, Any], path: Path) -> None:
    about = {name: value for name, value in model.items() if name != "weights"}
    write_whole(path, save(model["weights"], {_KEY: json.dumps(about)}))


def read_model(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "numpy") as file:
            return {**json.loads((file.metadata() or {})[_KEY]), "weights": file.get_tensors()}
    except (SafetensorError, KeyError, OSError):
        cause = f"{path.name}, which is not an ELMo that atc saved" if path.exists() else f"{path}, which is missing"
        raise atc.AtcError(
            f"elmo_from is {cause}. Name the {FILE_NAME} under pretrained/ in the run that trained it, without a `*`"
        ) from None
