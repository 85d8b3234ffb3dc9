"""Find the file that a recipe names, downloading it if need be."""

import hashlib
import os
from pathlib import Path

from atc.errors import AtcError, suggest
from atc.recipe.schema import Source

TIMEOUT_SECONDS = 8


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def locate(source: Source, folder: Path, data_dir: Path | None) -> Path:
    """Look under `data_dir`, then under `folder` (the recipe's), then among downloads."""
    wanted = Path(source.path).expanduser()
    places = [data_dir / wanted, data_dir / wanted.name] if data_dir else []
    places.append(folder / wanted)
    for path in places:
        if path.is_dir() and not source.sha256:
            return path
        if path.is_file():
            if source.sha256 and sha256(path) != source.sha256:
                raise AtcError(f"{path} does not have the checksum that the recipe pins. Fetch it again.")
            return path
    if source.url:
        return _download(source, places[0])
    nearby = sorted(path.name for place in places for path in place.parent.glob("*.*"))
    looked = " or ".join(map(str, dict.fromkeys(places)))
    raise AtcError(f"there is no file {looked}.\n{suggest(wanted.name, nearby, 'Files there')}")


def _download(source: Source, place: Path) -> Path:
    import pooch

    name = Path(source.path).name
    pooch.get_logger().setLevel("WARNING")
    try:
        path = pooch.retrieve(
            source.url,
            known_hash=f"sha256:{source.sha256}",
            fname=f"{str(source.sha256)[:12]}-{name}",
            path=os.environ.get("ATC_DOWNLOADS") or pooch.os_cache("atc"),
            downloader=pooch.HTTPDownloader(progressbar=_Bar(name), timeout=TIMEOUT_SECONDS),
        )
    except ValueError:
        cause = "what came back has another checksum"
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"the server answered {status}" if status else error.strerror or "the server is out of reach"
    else:
        return Path(path)
    raise AtcError(
        f"{name} could not be downloaded: {cause}.\nFetch {source.url}\n"
        f"and save it as {place}, or name its folder with --data-dir."
    )


class _Bar:
    """A progress bar with a download's name and size, in the shape that pooch drives."""

    def __init__(self, name: str) -> None:
        from rich import progress
        from rich.console import Console

        self.total = 0
        self._progress = progress.Progress(
            progress.TextColumn("Downloading {task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(),
            console=Console(stderr=True),
        )
        self._task = self._progress.add_task(name)

    def update(self, size: int) -> None:
        self._progress.start()
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        if self.total:
            self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.stop()
