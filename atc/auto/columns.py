"""Work out what a table's columns mean, or stop and name the option that would say."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from atc.auto.profiles import Profile
from atc.data.classes import plain_number
from atc.data.column_names import is_named, stem, text_rank
from atc.data.spans import read_targets
from atc.data.table import Table, normal
from atc.errors import AtcError
from atc.recipe.schema import Columns, listed

# More distinct numbers, dates or codes than this are a measurement rather than a scale.
_SCALE = 12
_LEAST_GROUPS = 20
_LARGE_FAMILY = 10
_OFTEN = 0.5


@dataclass
class Roles:
    """`keys` are a recipe's column keys; those that the user gave stay. `notices` explain the rest.

    What the `test` table lacks is no input, and is the likeliest label.
    """

    table: Table
    keys: dict[str, Any]
    test: Table | None = None
    notices: list[str] = field(default_factory=list)
    separator_given: bool = False

    def __post_init__(self) -> None:
        table = self.table
        self._profiles = {
            name: Profile(name, [row[position] for row in table.rows])
            for position, name in enumerate(table.columns)
            if name
        }
        for role, given in self.keys.items():
            names = [table.columns[table.position(name)] for name in listed(given)]
            self.keys[role] = names[0] if isinstance(given, str) else names
        self._given = set(self.keys)

    def infer(self) -> None:
        self._dialogue()
        self._named("group", lambda profile: len(profile.counts) >= _LEAST_GROUPS and not profile.is_unique)
        self._named("fold", lambda profile: 3 <= len(profile.counts) <= 100)
        texts = self._of("text") or self._texts()
        if not texts:
            raise self._stop("text", [])
        main = min(texts, key=_importance)
        self._target(main)
        self.keys["label"] = self.keys.get("label") or [profile.name for profile in self._labels(texts)]
        if "group" not in self._given and self.keys.get("group") in self.keys["label"]:
            del self.keys["group"]
        if "text" not in self.keys:
            self._choose_texts([text for text in texts if text.name not in self._taken])
        if self._is_plain:
            # The same text under several aspects is a question about each.
            self._named("pair", lambda p: p.is_language and self._in_test(p) and not main.decides(p), like="target")
        ids = self._free(lambda p: is_named(p.name, "id") and p.is_unique and self._in_test(p))
        if "id" not in self.keys and ids:
            self.keys["id"] = min(ids, key=lambda profile: normal(profile.name) != "id").name
        self._review(main)
        if not self.separator_given:
            self.notices += [
                f'"{label.name}" seems to join several labels in a cell. If a cell is one class, pass --separator none.'
                for label in self._of("label")
                if label.separator
            ]

    @property
    def separator(self) -> str | None:
        return next(filter(None, (profile.separator for profile in self._of("label"))), None)

    @property
    def summary(self) -> str:
        roles = [f"{role}: {', '.join(listed(self.keys[role]))}" for role in Columns.model_fields if role in self.keys]
        unused = [profile.name for profile in self._free()]
        return "; ".join(roles + [f"not used: {', '.join(unused)}"] * bool(unused))

    @property
    def _taken(self) -> set[str]:
        return {name for names in self.keys.values() for name in listed(names)}

    @property
    def _is_plain(self) -> bool:
        return not self.keys.keys() & {"pair", "target", "dialogue", "speaker"}

    def _of(self, *roles: str) -> list[Profile]:
        return [self._profiles[name] for role in roles for name in listed(self.keys.get(role, []))]

    def _free(self, test: Callable[[Profile], object] = bool) -> list[Profile]:
        taken = self._taken
        return [profile for name, profile in self._profiles.items() if name not in taken and test(profile)]

    def _in_test(self, profile: Profile) -> bool:
        return self.test is None or profile.name in self.test

    def _named(self, role: str, test: Callable[[Profile], object] = bool, like: str | None = None) -> None:
        if role not in self.keys:
            found = self._free(lambda p: is_named(p.name, like or role) and p.counts and test(p))
            self.keys |= {role: found[0].name} if len(found) == 1 else {}

    def _stop(self, role: str, candidates: Sequence[Profile]) -> AtcError:
        names = [f'"{profile.name[:40]}"' for profile in candidates[:12]]
        cause = f"the {role} could be {' or '.join(names)}" if names else f"no column looks like the {role}"
        return AtcError(
            f"{self.table.name}: {cause}. Name it with --{role} COLUMN, or several with --{role} for each."
            f"\nColumns: {', '.join(name[:40] for name in self.table.columns[:40])}"
        )

    def _dialogue(self) -> None:
        def divides(profile: Profile) -> bool:
            return profile.is_full and 3 <= len(profile.counts) < len(profile.cells) and self._in_test(profile)

        if "target" not in self.keys:
            self._named("dialogue", lambda profile: divides(profile) and profile.words <= 2)
            if "speaker" in self.keys or self._free(lambda profile: is_named(profile.name, "speaker")):
                for like in ("thread", "id"):
                    self._named("dialogue", lambda p: divides(p) and p.is_in_runs and not _is_label_name(p), like)
        if "dialogue" in self.keys:
            self._named("speaker", self._in_test)
            self._named("order", lambda p: _is_whole_numbers(p) and self._in_test(p))

    def _texts(self) -> list[Profile]:
        def could_be_text(profile: Profile) -> bool:
            if is_named(profile.name, "label", "id"):
                return is_named(profile.name, "target") and profile.is_prose and not profile.separator
            return bool(profile.counts) and not is_named(profile.name, "likely label", "split", "time")

        possible = self._free(could_be_text)
        wordy = [profile for profile in possible if profile.is_language or text_rank(profile.name) == 0]
        sure = [
            profile
            for profile in wordy
            if profile.is_prose
            or (is_named(profile.name, "text", "second") and (profile.words >= 3 or not profile.repeats))
            # One text of a pair may stand beside many others.
            or (profile.words >= 3 and is_named(profile.name, "question", "answer"))
        ]
        for pair in combinations(wordy, 2):
            if _are_numbered(*pair) and (is_named(stem(pair[0].name), "text") or min(p.words for p in pair) >= 3):
                sure += pair
        named = [profile for profile in possible if is_named(profile.name, "text")]
        ranked = sorted(wordy or named, key=lambda p: (text_rank(p.name), p.repeats and p.words < 3, -p.words))
        return [profile for profile in wordy if profile in sure] or ranked[:1]

    def _target(self, text: Profile) -> None:
        def is_term(term: Profile) -> bool:
            others = self._free(lambda other: other not in (term, text) and (_is_label_name(other) or other.classes))
            cells = zip(term.cells, text.cells, strict=True)
            inside = term.is_full and all(cell.strip().lower() in whole.lower() for cell, whole in cells)
            return term is not text and inside and bool("label" in self.keys or others)

        if self._is_plain:
            self._named("target", is_term)
        if "target" in self.keys:
            self._named("start", _is_whole_numbers)
            self._named("end", _is_whole_numbers)

    def _labels(self, texts: list[Profile]) -> list[Profile]:
        others = self._free(lambda profile: profile not in texts)
        named = [profile for profile in others if is_named(profile.name, "label")]
        likely = [profile for profile in others if profile.counts and is_named(profile.name, "likely label")]
        varied = [p for p in others if len(p.classes) > 1 and not is_named(p.name, "id", "split")]
        if not named and (lacking := [p for p in dict.fromkeys([*likely, *varied]) if not self._in_test(p)]):
            likely, varied = [p for p in likely if p in lacking], [p for p in varied if p in lacking]
        rivals = [
            profile
            for profile in varied
            if not is_named(profile.name, "time", "record")
            and (not likely or profile.is_language or len(profile.classes) <= _SCALE)
        ]
        # With no better candidate, a column named "group" may hold the classes.
        spare = [] if "group" in self._given else self._of("group")
        unlikely = [profile for profile in [*varied, *spare] if not is_named(profile.name, "time")]
        found = named or list(dict.fromkeys([*likely, *rivals])) or unlikely
        if found and all(one.mirrors(found[0]) for one in found[1:]):
            return [max(found, key=lambda profile: (profile in likely, profile.is_language))]
        if not named and len(alike := _alike(others)) > 1:
            # Among a few columns one odd one may be the label; beside a large or well-named family it is a note.
            odd = [profile for profile in found if profile not in alike]
            members = [profile for profile in alike if profile in likely]
            enough = len(alike) >= (3 if members == alike else _LARGE_FAMILY) * len(odd)
            if enough and (members == alike or not likely or (len(alike) > 3 and not odd)):
                self.notices += [f'"{p.name}" could also be the label. If it is, name it with --label.' for p in odd]
                return alike
        # In a small table, a label's values may hardly repeat.
        rest = [p for p in others if p.counts and not p.is_unique and not is_named(p.name, "id", "split", "time")]
        if not found and len(rest) == 1:
            return rest
        raise self._stop("label", found)

    def _choose_texts(self, texts: list[Profile]) -> None:
        main = min(texts, key=_importance, default=None)
        if main is None:
            raise self._stop("text", [])
        causes = {text: self._objection(text, texts) for text in texts if len(texts) > 1}
        if len(texts) == 1 or all(causes.values()) or text_rank(main.name) == 0:
            causes[main] = None
        self.notices += [
            f'"{text.name}" {cause}, so it is not an input. To use it, name each text with --text.'
            for text, cause in causes.items()
            if cause
        ]
        texts = [text for text in texts if not causes[text]]
        if len(texts) == 2 and not self.keys.keys() & {"pair", "target"}:
            texts.sort(key=lambda text: is_named(text.name, "second", "answer"))
            if _is_pair(*texts):
                self.keys["pair"] = texts.pop().name
        self.keys["text"] = [text.name for text in texts]

    def _objection(self, text: Profile, texts: list[Profile]) -> str | None:
        """Why one of several texts should be no input."""
        if self.test and not self._in_test(text):
            return f"is not in {self.test.name}"
        if text.is_serial and not all(other.is_serial for other in texts):
            return "looks like an id"
        is_answer = is_named(text.name, "answer")
        paired = any(_is_pair(text, other) or _is_pair(other, text) for other in texts if other is not text)
        # Telling words are no leak in what is plainly the thing to classify.
        plain = is_named(text.name, "heading") or text_rank(text.name) < 2 or (paired and not is_answer)
        # But one word that settles every row is a tag, unless it stands in the body or in one of a pair.
        is_body = text is min(texts, key=_importance) and not is_named(text.name, "heading")
        exempt = plain and (is_body or paired)
        for label in self._of("label"):
            spelled = text.states(label) if plain or is_body else text.states(label, _OFTEN)
            if spelled or (not exempt and text.gives_away(label, one_word=plain)):
                return "gives the label away"
        if is_named(text.name, "afterwards") or (is_answer and not paired):
            return "may have been written once the label was known"
        return None

    def _review(self, main: Profile) -> None:
        """Take back what was chosen by its name but does not fit the rest, and warn of what the user insists on."""

        def drop(role: str, cause: str) -> None:
            if role in self.keys and role not in self._given:
                self.notices.append(f'"{self.keys.pop(role)}" {cause}, so it is not used.')

        labels = self._of("label")
        if any(label.decides(group) for group in self._of("group") for label in labels):
            drop("group", "would keep each class in one fold")
        if any(speaker.states(label) for speaker in self._of("speaker") for label in labels):
            drop("speaker", "gives the label away")
        units = [*(self._of("dialogue") or [main]), *self._of("group")]
        if any(not fold.is_full or not all(unit.decides(fold) for unit in units) for fold in self._of("fold")):
            drop("fold", "has gaps, or parts rows that belong in one fold")
        if self.keys.keys() & {"start", "end"} and not self._has_spans():
            for role in ("start", "end"):
                drop(role, "does not point at the target")
        for text in self._of("text", "pair", "speaker"):
            tagged = is_named(text.name, "heading") and any(text.gives_away(one, one_word=True) for one in labels)
            often = text is not main and any(text.states(label, _OFTEN) for label in labels)
            if tagged or often or any(map(text.states, labels)):
                self.notices.append(f'"{text.name}" seems to give the label away, so scores may not hold on new rows.')

    def _has_spans(self) -> bool:
        try:
            read_targets(self.table, Columns(**self.keys), self.table.joined(self.keys["text"]), str)
        except AtcError:
            return False
        return self.keys.keys() >= {"start", "end"}


def _importance(profile: Profile) -> tuple[bool, int, float]:
    return is_named(profile.name, "afterwards", "answer"), text_rank(profile.name), -profile.words


def _is_label_name(profile: Profile) -> bool:
    return is_named(profile.name, "label", "likely label")


def _is_whole_numbers(profile: Profile) -> bool:
    return profile.is_full and all(plain_number(cell).isdecimal() for cell in profile.counts)


def _alike(profiles: list[Profile]) -> list[Profile]:
    """The most columns that share one short scale, or that each hold only a tick: a column for each label or aspect."""
    scaled = [
        profile
        for profile in profiles
        if not profile.separator
        and (1 < len(profile.classes) <= _SCALE or (len(profile.classes) == 1 and not profile.is_full))
    ]
    families = (
        [profile for profile in scaled if profile.classes <= scale and 2 * len(profile.classes) >= len(scale)]
        for scale in dict.fromkeys(profile.classes for profile in scaled)
    )
    return max(families, key=len, default=[])


def _are_numbered(first: Profile, second: Profile) -> bool:
    """Without a header every column is numbered, so only texts of like length count."""
    shorter, longer = sorted((first.words, second.words))
    return stem(first.name) == stem(second.name) and (stem(first.name) != "column" or longer < 2.5 * shorter)


def _is_pair(first: Profile, second: Profile) -> bool:
    answered = is_named(second.name, "answer") or normal(second.name) == "sentence"
    return (
        _are_numbered(first, second)
        or is_named(second.name, "second", "target")
        or (is_named(first.name, "question") and answered)
    )
