"""The errors that atc shows as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class AtcError(Exception):
    """Something that the user can put right; the message gives cause and remedy."""


class Skip(AtcError):
    """A model cannot run here and now, through no fault of the recipe. The run still succeeds."""


class MissingParse(Skip):
    """A model needs a dependency parse, the table has none, and `lacking` would be needed to make one."""

    def __init__(self, lacking: str) -> None:
        self.cause = f"it needs a dependency parse, and {lacking} is not installed"
        super().__init__(f"{self.cause}; name a column in data.parse, or install the extra `parse` and a spaCy model")


def suggest(given: str, valid: Iterable[str], kind: str) -> str:
    """Name the valid choice nearest to `given`, then list the choices under the title `kind`."""
    by_fold = {name.casefold(): name for name in valid}
    names = list(by_fold.values())
    nearest = difflib.get_close_matches(given.casefold(), by_fold, n=1, cutoff=0.5)
    hint = f'Did you mean "{by_fold[nearest[0]]}"? ' if nearest else ""
    listed = ", ".join(name[:40] for name in names[:40]) + (", ..." if len(names) > 40 else "")
    return f"{hint}{kind}: {listed or 'none'}"
