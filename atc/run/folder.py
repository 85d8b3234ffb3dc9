"""The run folder: plain data under relative names, written by one run at a time. A bundle opens as one."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from atc.errors import AtcError
from atc.plugin.seals import discard
from atc.plugin.state import PARTIAL, write_file
from atc.run import bundle
from atc.run.manifest import FORMAT, Manifest

LOCK = "atc.lock"
MARKER = "atc-run.txt"
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        if name in ("results", "data"):
            self.refuse_bundle()
        return self.path / name

    def refuse_bundle(self) -> None:
        if self.is_bundle:
            raise AtcError(f"{self.path} is a bundle, which holds no training rows or results. Name the run instead.")

    @property
    def is_bundle(self) -> bool:
        return bundle.is_bundle(self.path)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Create the folder or take it over from an earlier run, and hold its lock."""
        from filelock import FileLock, Timeout

        if self.path.exists() and not (self / MARKER).exists() and (self.path.is_file() or any(self.path.iterdir())):
            raise AtcError(f"{self.path} already holds something that is not a run. Choose another --out.")
        if (self / "run.json").exists():
            self._check_format((self / "run.json").read_bytes())
        self.path.mkdir(parents=True, exist_ok=True)
        (self / MARKER).write_text("A run of atc. `atc leaderboard` on this folder shows it.\n", "utf-8")
        try:
            # A watcher takes the lock for an instant, to see whether it is free.
            held = FileLock(self / LOCK, timeout=1).acquire()
        except Timeout:
            raise AtcError(f"Another atc is running in {self.path}. Wait for it, or choose another --out.") from None
        with held:
            self._sweep()
            try:
                yield
            finally:
                self._sweep()

    @property
    def in_progress(self) -> bool:
        from filelock import FileLock, Timeout

        if not (self / "status.json").exists():
            return False
        try:
            with FileLock(self / LOCK, timeout=0):
                return False
        except Timeout:
            return True
        except OSError:
            return False

    def _sweep(self) -> None:
        (self / "status.json").unlink(missing_ok=True)
        for leftover in (*self.path.glob(f"{PARTIAL}*"), *self.path.glob(f"*/{PARTIAL}*")):
            if leftover.is_dir():
                shutil.rmtree(leftover, ignore_errors=True)
            else:
                leftover.unlink(missing_ok=True)

    def _check_format(self, content: bytes) -> None:
        try:
            version = json.loads(content)["format"]
        except (ValueError, KeyError, TypeError):
            return
        if version not in range(1, FORMAT + 1):
            raise AtcError(f"{self.path} has format {version}, but this atc reads formats up to {FORMAT}. Upgrade atc.")

    def _hints(self) -> str:
        hints = " Unpack it first." * (self.path.suffix.lower() in _ARCHIVES and self.path.is_file())
        for title, mark in (("Runs", "run.json"), ("Bundles", bundle.INDEX)):
            if found := {
                str(path.parent) for place in (self.path, self.path.parent) for path in place.glob(f"*/{mark}")
            }:
                hints += f"\n{title} nearby: {', '.join(sorted(found)[:10])}"
        return hints

    def manifest(self) -> Manifest:
        if self.is_bundle:
            return bundle.read_manifest(self.path)
        if not (self / "run.json").is_file():
            if (self / MARKER).exists():
                raise AtcError(f"The run in {self.path} has not finished. The same command resumes it.")
            raise AtcError(f"{self.path} is not a run folder or a bundle.{self._hints()}")
        content = (self / "run.json").read_bytes()
        self._check_format(content)
        try:
            return Manifest.model_validate_json(content)
        except ValidationError:
            raise AtcError(f"{self / 'run.json'} is damaged. The command that made the run repairs it.") from None

    def publish(self, manifest: Manifest) -> None:
        write_file(self / "run.json", manifest.model_dump_json(indent=1))
        for results in (self / "results").iterdir():
            if results.name != manifest.results:
                with suppress(OSError):
                    discard(results)
