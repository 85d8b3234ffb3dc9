"""The requests and answers, as OpenAPI describes them."""

from typing import Any

from pydantic import BaseModel, Field

Row = dict[str, Any]
_BY_COLUMN = "With several label columns, an object with one for each."


class PredictRequest(BaseModel, extra="forbid", strict=True):
    """Exactly one of `text`, `texts` and `rows`."""

    text: str | None = Field(None, examples=["My card has not arrived"])
    texts: list[str] | None = Field(None, fail_fast=True)
    rows: list[Row] | None = Field(None, fail_fast=True, description="By the columns that /model lists as `inputs`.")
    dialogue: bool = Field(False, description="The texts or rows are the turns of one dialogue, in order.")
    proba: bool = Field(False, description="Add every class's probability.")
    precision: float | None = Field(None, description="Answer only where this percentage of answers is right.")


class Answer(BaseModel):
    label: Any = Field(description=f"A list for a column that joins labels; null where it abstains. {_BY_COLUMN}")
    confidence: float | dict[str, float] = Field(description=f"The probability of the label. {_BY_COLUMN}")
    proba: dict[str, float] | dict[str, dict[str, float]] | None = Field(None, description="By class, if asked for.")


class Predictions(BaseModel):
    predictions: list[Answer] = Field(description="One a text or row, in their order.")


class ExplainRequest(BaseModel, extra="forbid", strict=True):
    """Exactly one of `text` and `row`."""

    text: str | None = Field(None, examples=["My card has not arrived"])
    row: Row | None = None
    head: str | None = Field(None, description="Only this aspect or label.")


class Words(BaseModel):
    text: str
    weight: float


class Reason(BaseModel):
    head: str
    predicted: str
    confidence: float
    method: str
    words: list[Words] = Field(description="Those that speak most for the prediction.")
    against: list[Words]
    parts: list[Words] = Field(description="The whole cleaned text, each part with a weight from -1 to 1.")


class Explanations(BaseModel):
    explanations: list[Reason]


class Description(BaseModel):
    name: str
    model: str
    inputs: dict[str, str] = Field(description="The columns of a row, each with its role.")
    labels: list[str] = Field(description="The label columns.")
    classes: list[Any] | dict[str, list[Any]] = Field(description=_BY_COLUMN)
    limits: dict[str, int]


class Health(BaseModel):
    status: str = "ok"


class Problem(BaseModel):
    detail: str
