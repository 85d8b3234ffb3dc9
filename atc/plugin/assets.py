"""Files from outside a run that a model reads to predict, such as a pretrained encoder."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict


class Asset(BaseModel):
    """Subclass this. `name` is the value of an `atc.File` parameter, which in a bundle becomes the copy's path."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str

    def write(self, folder: Path) -> None:
        """Put what is needed of it into `folder`, which exists."""
        raise NotImplementedError(f"{type(self).__name__} must define write(self, folder).")

    def size(self) -> int:
        """About how many bytes `write` writes."""
        raise NotImplementedError(f"{type(self).__name__} must define size(self).")

    def covers(self, other: "Asset") -> bool:
        """Whether a model that needs `other` can do with this one."""
        return self == other
