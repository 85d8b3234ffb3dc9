"""What a recipe may say. Every key is described here; docs/recipes.md is checked against it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Form = Literal["blocks", "alone", "joined", "pair"]
Method = Literal["logistic", "mean", "weighted", "greedy"]
MAX_WINDOW = 32


def without_region(language: str) -> str:
    return language.lower().replace("_", "-").partition("-")[0]


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    units = {"h": 3600, "m": 60, "s": 1, "": 1}
    part = r"(\d+(?:\.\d+)?)\s*(?:(h(?:ou)?rs?|h|min(?:ute)?s?|m|sec(?:ond)?s?|s)\s*|$)"
    if not re.fullmatch(f"(?:{part})+", text := value.strip().lower()):
        raise ValueError("write a duration such as 90s, 10m or 1h30m")
    return sum(float(number) * units[unit[:1]] for number, unit in re.findall(part, text))


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _spelled(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


Duration = Annotated[float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)]
Names = Annotated[list[str], BeforeValidator(listed, json_schema_input_type=str | list[str])]
Keyword = Annotated[str, BeforeValidator(_lower)]
Language = Annotated[Keyword, AfterValidator(without_region)]
# A name becomes part of a file name.
Name = Annotated[str, Field(pattern=r"^\w[\w.\- ]*$", max_length=80)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Range(Section):
    """Values to search: the numbers from `low` to `high`, or a list of `choices`."""

    low: int | float | None = Field(None, description="The smallest value.")
    high: int | float | None = Field(None, description="The largest value.")
    log: bool = Field(False, description="Search on a logarithmic scale.")
    choices: list[Any] | None = Field(None, min_length=1, description="The values to try.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.choices is not None:
            if self.low is not None or self.high is not None:
                raise ValueError("give either choices, or low and high")
        elif self.low is None or self.high is None:
            raise ValueError("a range needs both low and high, or choices")
        elif self.low > self.high:
            raise ValueError("low must not exceed high")
        elif self.log and self.low <= 0:
            raise ValueError("a log range needs low above 0")
        return self

    @property
    def extremes(self) -> list[Any]:
        return self.choices or [self.low, self.high]


def _turn_range(value: Any) -> Range:
    if isinstance(value, list):
        value = {"choices": value}
    elif not isinstance(value, dict | Range):
        value = {"choices": [value]}
    turns = Range.model_validate(value)
    if not all(type(count) is int and 0 <= count <= MAX_WINDOW for count in turns.extremes):
        raise ValueError(f"a window is a whole number of turns from 0 to {MAX_WINDOW}, or a range of them")
    return turns


Turns = Annotated[Range, BeforeValidator(_turn_range, json_schema_input_type=int | list[int] | Range)]


class Source(Section):
    """A table. A bare string is short for its `path`."""

    path: str = Field(min_length=1, description="The file or folder, under `--data-dir` or beside the recipe.")
    member: str | None = Field(None, description="The table's name inside a zip file.")
    sheet: str | None = Field(None, description="The sheet of a workbook that has several.")
    encoding: str | None = Field(None, description="The text encoding; detected if left out.")
    header: bool | None = Field(None, description="Whether the table has a header; detected if left out.")
    url: str | None = Field(None, pattern=r"^https?://", description="Where to download the file if it is not found.")
    sha256: Annotated[Keyword, Field(pattern=r"^[0-9a-f]{64}$")] | None = Field(
        None, description="The file's checksum; required with `url`."
    )

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        if self.url and not self.sha256:
            raise ValueError("a url needs a sha256 beside it")
        return self


def _source(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


File = Annotated[Source, BeforeValidator(_source, json_schema_input_type=str | Source)]


class Unlabelled(Source):
    """A table of texts, or a file with one a line. A bare string is short for its `path`."""

    text: Names | None = Field(None, description="Its text column; else the one that `data.text` names.")


class Columns(Section):
    """What the columns of a table mean."""

    text: Names = Field(min_length=1, description="The text column; several are joined with a space.")
    label: Names = Field(min_length=1, description="The label column; each of several is a head of its own.")
    pair: str | None = Field(None, description="A second text to read beside the first.")
    id: str | None = Field(None, description="Row ids, for `test_labels` and the submission file.")
    group: str | None = Field(None, description="Rows that share a value stay in one fold.")
    dialogue: str | None = Field(None, description="Rows that share a value are the turns of one dialogue.")
    speaker: str | None = Field(None, description="Who speaks the turn.")
    order: str | None = Field(None, description="Numbers or ISO times that order turns; else file order.")
    fold: str | None = Field(None, description="Your own folds, in place of `folds`.")
    target: str | None = Field(None, description="The term in the text that the label is about.")
    start: str | None = Field(
        None, description="Where the term starts, in words or characters from 0; else it is found."
    )
    end: str | None = Field(None, description="The word or character after the term's last.")
    parse: str | None = Field(None, description="For each word, the word it depends on, from 1; 0 for the root.")

    @property
    def inputs(self) -> list[str]:
        """The columns that new rows must have."""
        return [*self.text, *filter(None, (self.pair, self.target, self.dialogue, self.speaker, self.order))]

    @property
    def bare(self) -> str | None:
        """The only input, if there is just one; a file of plain lines can then stand for it."""
        return self.text[0] if len(self.inputs) == 1 else None

    @property
    def names(self) -> list[str]:
        """Every column that is named."""
        values = (getattr(self, role) for role in Columns.model_fields)
        return [name for value in values if value for name in listed(value)]


class Data(Columns):
    """The tables and their columns."""

    train: File = Field(description="The training table. Rows with an empty label are not trained on.")
    test: File | None = Field(None, description="A table to predict, and to score if it has labels.")
    test_labels: File | None = Field(None, description="The test labels, if kept apart; joined on `id`.")
    unlabelled: Annotated[Unlabelled, BeforeValidator(_source, json_schema_input_type=str | Unlabelled)] | None = Field(
        None, description="More text to pretrain on: a table, whose key `text` names its column, or lines."
    )
    positive: Annotated[str, BeforeValidator(_spelled, json_schema_input_type=str | int | bool)] | None = Field(
        None, description="The positive one of two classes; else `1`, `true` or `yes`, else the rarer."
    )
    separator: str | None = Field(None, min_length=1, description="What joins several labels in one cell, such as `;`.")
    language: Language = Field("auto", description="`zh`, `en`, any other code, or `auto`. `zh-CN` counts as `zh`.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.test_labels and not (self.test and self.id):
            raise ValueError("test_labels needs test and id beside it")
        if self.order and not self.dialogue:
            raise ValueError("order needs dialogue beside it")
        if (self.start or self.end) and not (self.start and self.end and self.target):
            raise ValueError("start and end need each other, and target, beside them")
        if (self.target and self.pair) or ((self.target or self.parse) and (self.dialogue or self.speaker)):
            raise ValueError("a target or a parse goes with single texts, not with pairs or dialogues")
        if len({label.casefold() for label in self.label}) < len(self.label):
            raise ValueError("a label column is named twice")
        others = (self.pair, self.target, self.speaker, self.group, self.dialogue)
        inputs = {name.casefold() for name in (*self.text, *others) if name}
        for label in self.label:
            if label.casefold() in inputs:
                raise ValueError(f'"{label}" is a label, so it cannot also be an input or group the rows')
        return self


class Cleaning(Section):
    """What is done to every text, in training and in prediction alike."""

    simplify: bool = Field(False, description="Turn traditional Chinese characters into simplified ones.")
    punctuation: bool = Field(True, description="`false` drops punctuation from the words.")
    stop_words: str | list[str] = Field([], description="Words to drop: a list, or a file with one a line.")
    dictionary: str | list[str] = Field(
        [], description="Words that jieba must keep whole: a list, or a file in its format."
    )


class Context(Section):
    """How a turn is shown together with its neighbours."""

    form: Form = Field("blocks", description="`blocks`, `alone`, `joined` or `pair`.")
    speaker_prefix: bool = Field(True, description="Write each turn as `speaker:text`.")
    before: Turns = Field(Range(low=0, high=5), description="Earlier turns: a number, or a range to search.")
    after: Turns = Field(Range(low=0, high=5), description="Later turns: a number, or a range to search.")
    max_after: int | None = Field(
        None, ge=0, description="No prediction may depend on more later turns than this; 0 for live use."
    )


class Tuning(Section):
    """The search over each model's parameters and window."""

    trials: int | None = Field(None, ge=0, description="Trials a model; else its plugin's. 0 turns it off.")
    folds: int | None = Field(None, ge=1, description="Folds that score a trial; else the plugin's number.")
    sample: int | None = Field(None, ge=50, description="Rows to tune on, in whole groups; else the plugin's.")
    metric: Keyword | None = Field(None, description="What trials compete on; else calibrated log-loss.")


class Learner(Section):
    plugin: Keyword | None = Field(None, description="The plugin, if the model's name is not a plugin's.")
    params: dict[str, Any] = Field({}, description="A value pins a parameter; a range or list is searched.")
    form: Form | None = Field(None, description="Replaces `context.form`.")
    before: Turns | None = Field(None, description="Replaces `context.before`.")
    after: Turns | None = Field(None, description="Replaces `context.after`.")


class Size(Section):
    """A cheaper form of a model."""

    params: dict[str, Any] = Field({}, description="Replace these of the model's parameters.")
    folds: int | None = Field(None, ge=2, description="Replaces the model's `folds`.")


class ModelEntry(Learner):
    """One row of the leaderboard."""

    folds: int | None = Field(None, ge=2, description="Merge the run's folds into this many, which costs less.")
    smaller: list[Size] = Field([], description="Cheaper forms, best first; a time budget takes the first that fits.")
    share: float = Field(1, gt=0, le=1, description="The most of a time budget that it may take while others wait.")
    tuning: Tuning = Field(Tuning(), description="Replaces keys of the recipe's `tuning`.")
    seeds: int = Field(1, ge=1, le=100, description="Fit each fold this many times and average.")
    predictions: File | None = Field(None, description="Someone else's probabilities, in place of a plugin.")
    enabled: bool = Field(True, description="`false` leaves the model out, unless `--models` names it.")


class WindowSearch(Learner):
    """A search of windows with a cheap stand-in model, whose winner other models inherit."""

    plugin: Keyword = Field(description="The stand-in's plugin.")
    heirs: Names = Field([], description="The models that take the winning window.")
    method: Literal["grid", "optuna"] = Field("grid", description="Try every window, or let Optuna choose.")
    trials: int = Field(12, ge=1, description="Windows to try with `method: optuna`.")
    seeds: int = Field(5, ge=1, le=100, description="Runs a window, at most one for each fold to hold out.")
    sample: int = Field(4000, ge=50, description="Rows to search on, in whole groups.")
    metric: Keyword | None = Field(None, description="What windows compete on; else calibrated log-loss.")


class Recipe(Section):
    """A task, and the models to try on it."""

    extends: str | None = Field(None, description="A recipe file whose keys this one adds to and replaces.")
    name: Name | None = Field(None, description="Names the run folder; else the recipe's file name does.")
    note: str | None = Field(None, description="Printed under the leaderboard.")
    data: Data = Field(description="The tables and their columns.")
    metric: Keyword | None = Field(
        None, description="What to rank by; else accuracy, or macro_f1 for several heads or skewed classes."
    )
    folds: int = Field(10, ge=3, le=100, description="The number of folds. Left out, it is less for a tiny table.")
    holdout: float | None = Field(None, ge=0.05, le=0.5, description="One split that holds out this share, not folds.")
    seed: int = Field(0, ge=0, lt=2**31, description="Decides folds, trials and initial weights.")
    cleaning: Cleaning = Field(Cleaning(), description="What is done to every text.")
    context: Context = Field(Context(), description="How a turn is shown together with its neighbours.")
    tuning: Tuning = Field(Tuning(), description="The search over each model's parameters and window.")
    window_search: WindowSearch | None = Field(None, description="A window search with a stand-in model.")
    plugins: Names = Field([], description="Python files that announce models or metrics.")
    models: dict[Name, ModelEntry] = Field({}, description="The models by name; a list of names will do.")
    ensembles: list[Method] = Field(
        [],
        description="Any of `logistic`, `mean`, `weighted`, `greedy`, to rank beside the stack, which may choose them.",
    )
    class_biases: bool = Field(True, description="Shift the classes of a head of three or more to suit the metric.")
    time_budget: Duration | None = Field(None, description="Plan the run to take no longer, such as `10m`.")
    budget_order: Literal["cheapest", "listed"] = Field(
        "cheapest", description="The order in which a budget admits models: `cheapest` first, or as `listed`."
    )
    job_timeout: Duration = Field(6 * 3600, description="A model fails if one job takes more seconds than this.")
    cache_gb: float = Field(20, gt=0, description="The most gigabytes that the run's feature cache may take.")
