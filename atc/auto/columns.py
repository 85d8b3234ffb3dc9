"""Work out what a table's columns mean, or stop and name the option that would say."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from atc.auto.profiles import Profile
from atc.data.column_names import is_named, text_rank
from atc.data.table import Table, normal
from atc.errors import AtcError

_SECOND_TEXT_WORDS = 3.5


@dataclass
class Roles:
    """`keys` are a recipe's column keys; those that the user gave stay. `notices` explain the rest."""

    table: Table
    keys: dict[str, Any]
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        table = self.table
        self._profiles = {
            name: Profile(name, [row[position] for row in table.rows])
            for position, name in enumerate(table.columns)
            if name
        }
        for role, given in self.keys.items():
            names = [table.columns[table.position(name)] for name in ([given] if isinstance(given, str) else given)]
            self.keys[role] = names[0] if isinstance(given, str) else names

    @property
    def _taken(self) -> set[str]:
        return {name for names in self.keys.values() for name in ([names] if isinstance(names, str) else names)}

    def _free(self, test: Callable[[Profile], object] = bool) -> list[Profile]:
        return [profile for name, profile in self._profiles.items() if name not in self._taken and test(profile)]

    def _named(self, role: str, test: Callable[[Profile], object] = bool) -> None:
        found = self._free(lambda profile: is_named(profile.name, role) and profile.counts and test(profile))
        if role not in self.keys and len(found) == 1:
            self.keys[role] = found[0].name

    def _stop(self, what: str, option: str, candidates: Sequence[Profile]) -> AtcError:
        names = [profile.name for profile in candidates]
        cause = f"could be {' or '.join(map(repr, names[:12]))}" if names else "is not among its columns, it seems"
        return AtcError(
            f"{self.table.name}: the {what} {cause}. Name it with {option} COLUMN, or several with {option} for each."
            f"\nColumns: {', '.join(name[:40] for name in self.table.columns[:40])}"
        )

    def infer(self) -> None:
        self._named("dialogue", lambda profile: not profile.is_unique and not profile.words > 2)
        if "dialogue" in self.keys:
            self._named("speaker")
            self._named("order", lambda profile: all(re.fullmatch(r"\d+(\.0+)?", cell) for cell in profile.counts))
        self._named("group", lambda profile: len(profile.counts) >= 20 and not profile.is_unique)
        self._named("fold", lambda profile: 3 <= len(profile.counts) <= 100)
        texts = [self._profiles[name] for name in self.keys.get("text", ())] or self._texts()
        if len(texts) and not self.keys.keys() & {"pair", "dialogue", "speaker"}:
            self._target(min(texts, key=_importance))
        texts = [text for text in texts if text.name != self.keys.get("target")]
        self.keys["label"] = self.keys.get("label") or [profile.name for profile in self._labels(texts)]
        if "text" not in self.keys:
            self._choose_texts([text for text in texts if text.name not in self._taken])
        if "id" not in self.keys and (ids := self._free(lambda p: is_named(p.name, "id") and p.is_unique)):
            self.keys["id"] = min(ids, key=lambda profile: normal(profile.name) != "id").name
        for name in (*self.keys["text"], *filter(None, map(self.keys.get, ("pair", "speaker")))):
            if self._leaks(self._profiles[name]):
                self.notices.append(f'"{name}" seems to give the label away, so its scores may not hold on new rows.')

    @property
    def separator(self) -> str | None:
        return next(filter(None, (self._profiles[name].separator for name in self.keys["label"])), None)

    @property
    def summary(self) -> str:
        roles = [
            f"{role}: {names if isinstance(names, str) else ', '.join(names)}" for role, names in self.keys.items()
        ]
        unused = [profile.name for profile in self._free()]
        return "; ".join(roles + [f"not used: {', '.join(unused)}"] * bool(unused))

    def _texts(self) -> list[Profile]:
        possible = self._free(lambda p: p.counts and not is_named(p.name, "id", "label", "likely label", "split"))
        wordy = [profile for profile in possible if profile.is_language or is_named(profile.name, "text")]
        sure = [
            profile
            for profile in wordy
            if (is_named(profile.name, "text", "second") and (profile.words >= 3 or not profile.repeats))
            or (profile.words >= _SECOND_TEXT_WORDS and not profile.repeats)
        ]
        return (
            sure
            or sorted(wordy, key=lambda profile: (text_rank(profile.name), -profile.words, -len(profile.counts)))[:1]
        )

    def _target(self, text: Profile) -> None:
        def is_inside(term: Profile) -> bool:
            pairs = zip(term.cells, text.cells, strict=True)
            return term is not text and all(
                cell.strip() and cell.strip().lower() in whole.lower() for cell, whole in pairs
            )

        self._named("target", is_inside)
        if "target" in self.keys:
            edges = {role: self._free(lambda p: is_named(p.name, role)) for role in ("start", "end")}  # noqa: B023
            if all(len(found) == 1 for found in edges.values()):
                self.keys |= {role: found[0].name for role, found in edges.items()}

    def _labels(self, texts: list[Profile]) -> list[Profile]:
        others = self._free(lambda profile: profile not in texts)
        named = [profile for profile in others if is_named(profile.name, "label")]
        likely = [profile for profile in others if is_named(profile.name, "likely label")]
        possible = [p for p in others if len(p.classes) > 1 and not is_named(p.name, "id", "split", "record")]
        found = named or list(dict.fromkeys([*likely, *possible]))
        # A class's name and its number are one label.
        if all(one.decides(found[0]) and found[0].decides(one) for one in found[1:]) and found:
            return [max(found, key=lambda profile: (profile in likely, profile.is_language))]
        # One column a label, or a column an aspect.
        alike = [p for p in others if p in found or (len(p.classes) == 1 and p.counts.total() < len(p.cells))]
        if len(alike) > 1 and not named:
            widest = max((profile.classes for profile in alike), key=len)
            if all(profile.classes and profile.classes <= widest for profile in alike):
                return alike
        # In a small table, a label's values may hardly repeat.
        if not found and len(rest := [p for p in others if not is_named(p.name, "id") and p.counts]) == 1:
            return rest
        raise self._stop("label", "--label", found)

    def _leaks(self, profile: Profile) -> bool:
        return any(profile.gives_away(self._profiles[name]) for name in self.keys["label"])

    def _choose_texts(self, texts: list[Profile]) -> None:
        if not texts:
            raise self._stop("text", "--text", [])
        leaking = [text for text in texts if len(texts) > 1 and self._leaks(text)]
        main = min(texts, key=_importance)
        if main in leaking and (len(leaking) == len(texts) or text_rank(main.name) < 2):
            leaking.remove(main)
        self.notices += [f'"{text.name}" gives the label away, so it is not an input.' for text in leaking]
        names = [text.name for text in texts if text not in leaking]
        if len(names) == 2 and not self.keys.keys() & {"pair", "target"} and _is_pair(*names):
            self.keys["pair"] = names.pop()
        self.keys["text"] = names


def _importance(profile: Profile) -> tuple[int, float]:
    return text_rank(profile.name), -profile.words


def _is_pair(first: str, second: str) -> bool:
    """Two names that differ in a number or a letter, or a question and what answers it."""
    stems = {re.sub(r"\d|\b(a|b|left|right|first|second)\b", "", normal(name)).strip() for name in (first, second)}
    return len(stems) == 1 or is_named(second, "second") or stems == {"question", "sentence"}
