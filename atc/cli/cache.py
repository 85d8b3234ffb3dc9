from typing import Annotated

import typer

from atc.cli.options import RunPath, print_sheets


def cache(run: RunPath, clear: Annotated[bool, typer.Option("--clear", help="Delete it.")] = False) -> None:
    """Show the size of a run's feature cache, or clear it. The run still predicts without it."""
    from collections import Counter

    from atc.plugin.seals import discard
    from atc.plugin.state import folder_bytes
    from atc.report.sheet import Sheet
    from atc.run.folder import MARKER, RunFolder

    folder = RunFolder(run)
    folder.refuse_bundle()
    if not (folder / MARKER).exists():
        folder.manifest()
    sizes: Counter[str] = Counter()
    for path in (folder / "cache").glob("[A-Z]*-*"):
        sizes[path.name.rpartition("-")[0]] += folder_bytes(path)
    if clear:
        with folder.claim():
            if (folder / "cache").exists():
                discard(folder / "cache")
        print(f"Freed {sizes.total() / 1e6:,.1f} MB.")
    else:
        rows = [[kind, f"{size / 1e6:,.1f}"] for kind, size in (*sizes.most_common(), ("total", sizes.total()))]
        print_sheets([Sheet(f"Cache of {run}", ["feature", "MB"], rows)])
