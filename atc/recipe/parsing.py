"""Parse YAML, refusing at once what would take long or swell."""

import re
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError

from atc.errors import AtcError

MAX_BYTES = 1_000_000
MAX_VALUES = 20_000
MAX_DEPTH = 12
_LOOKALIKES = ("\u00a0".encode(), "：".encode())


def too_deep(place: str) -> AtcError:
    return AtcError(f"{place} nests its values more than {MAX_DEPTH} deep.")


def too_many(place: str) -> AtcError:
    return AtcError(
        f"{place} has more than {MAX_VALUES:,} values or {MAX_BYTES:,} characters, counting what its aliases repeat. "
        "A long list of words can be a file of its own."
    )


def parse_yaml(source: bytes, place: str) -> Any:
    try:
        _refuse_large(source, place)
        return YAML().load(source)
    except AtcError:
        raise
    # For a tag that does not suit its value, the library lets through whatever the conversion raises.
    except Exception as error:
        if not isinstance(error, MarkedYAMLError) or not (mark := error.problem_mark or error.context_mark):
            cause = str(error).partition("\n")[0][:200]
            raise AtcError(f"{place} is not UTF-8 YAML: {cause}") from None
        cause = " ".join(filter(None, (error.context, error.problem)))[:400]
        if "'\\t'" in cause:
            cause = "a tab cannot indent YAML; use spaces"
        elif any(lookalike in source for lookalike in _LOOKALIKES):
            cause += ". The text has a no-break space or a full-width colon; YAML needs plain ones around keys"
        raise AtcError(f"{place}, line {mark.line + 1}: {cause}.") from None


def _refuse_large(source: bytes, place: str) -> None:
    """Measure the document as it would be with its aliases written out, while it is read and before it is built."""
    values = characters = 0
    anchors: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    for event in YAML().parse(source):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            values += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, earlier_values, earlier_characters = opened.pop()
            anchors[anchor] = values - earlier_values, characters - earlier_characters
        elif isinstance(event, events.ScalarEvent | events.AliasEvent):
            if isinstance(event, events.ScalarEvent):
                anchors[event.anchor] = 1, len(event.value)
                # Python reads a hexadecimal number of any length, and then refuses to print it.
                if re.match(r"[-+]?0[xob]\w{1000}", event.value):
                    raise AtcError(f"{place}, line {event.start_mark.line + 1}: this number is too long.")
            elif any(event.anchor == anchor for anchor, *_ in opened):
                raise AtcError(f"{place}, line {event.start_mark.line + 1}: this alias stands inside its own anchor.")
            more_values, more_characters = anchors.get(event.anchor, (0, 0))
            values, characters = values + more_values, characters + more_characters
        if len(opened) > MAX_DEPTH:
            raise too_deep(place)
        if values > MAX_VALUES or characters > MAX_BYTES:
            raise too_many(place)
