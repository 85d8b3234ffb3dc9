"""The endpoints."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

import atc
from atc.data.dataset import Dataset
from atc.data.table import normal
from atc.deploy.answers import Answers
from atc.deploy.explanation import explain
from atc.deploy.inputs import input_table
from atc.deploy.members import Unparsed
from atc.deploy.predictor import Predictor
from atc.errors import AtcError, suggest
from atc.report import explanations
from atc.report.sheet import printable_lines
from atc.server import messages
from atc.server.batching import Batcher
from atc.server.guard import Guard, Refusal, json_response
from atc.server.settings import EXPLAINED_CHARACTERS, Settings

_PAGE = {"/": ("page.html", "html"), "/page.js": ("page.js", "javascript"), "/page.css": ("page.css", "css")}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": messages.Problem, "description": cause}
    for status, cause in {
        400: "The host name is not allowed, or the body cannot be read",
        401: "The token is missing or wrong",
        408: "The body came too slowly",
        413: "The body, its rows or its text are over their limit",
        415: "The body is not declared as JSON",
        422: "The request does not fit the model",
        500: "The model failed on this request",
        503: "The queue is full",
    }.items()
}
_ROLES = ("pair", "target", "start", "end", "parse", "dialogue", "speaker", "order")
_REQUIRED = ("text", "pair", "target")


@contextmanager
def _bad_request() -> Iterator[None]:
    try:
        yield
    except AtcError as error:
        raise Refusal(422, str(error).replace("the request, line ", "the request, row ", 1)) from None


def _only(**given: Any) -> Any:
    if len(found := [value for value in given.values() if value is not None]) != 1:
        raise Refusal(422, f"Give exactly one of {', '.join(given)}.")
    return found[0]


class Endpoints:
    def __init__(self, predictor: Predictor, settings: Settings) -> None:
        self._predictor, self._settings, self._columns = predictor, settings, predictor.manifest.columns
        self._answers, self._batcher = Answers(predictor.heads), Batcher(predictor.predict, settings.batch_size)
        self._roles = dict.fromkeys(self._columns.text, "text")
        self._roles |= {column: role for role in _ROLES if (column := getattr(self._columns, role))}
        self._spelled = {normal(column): column for column in self._roles}

    @contextmanager
    def _model_failure(self) -> Iterator[None]:
        """The cause may name the server's files, or quote a plugin's code, so it goes to the log."""
        try:
            yield
        except Unparsed:
            raise Refusal(422, f'This server has no parser, so each row needs "{self._columns.parse}".') from None
        except Exception as error:
            cause = str(error) if isinstance(error, AtcError) else traceback.format_exc()
            logging.getLogger("uvicorn.error").error(printable_lines(cause))
            raise Refusal(500, "The model failed on this request. The server's log has the cause.") from None

    def _row(self, number: int, row: str | messages.Row) -> messages.Row:
        """Its cells that the model reads. Other rows having a text must not hide that this one lacks it."""
        if isinstance(row, str):
            row = {self._columns.text[0]: row}
        cells = {column: cell for key, cell in row.items() if (column := self._spelled.get(normal(key)))}
        # As in a table, the exact name wins over another spelling of it.
        cells |= {column: row[column] for column in self._roles if column in row}
        for column, role in self._roles.items():
            if role in _REQUIRED and column not in cells:
                hint = suggest(column, [*row][:100], "It has")
                raise AtcError(f'Row {number} has no "{column}". A row has {", ".join(self._columns.inputs)}.\n{hint}')
            if isinstance(cells.get(column), dict):
                raise AtcError(f'Row {number}: "{column}" is an object, but must be a text or a number.')
        return cells

    def _dataset(self, rows: list[Any], dialogue: bool = False) -> Dataset:
        rows = [self._row(number, row) for number, row in enumerate(rows, 1)]
        return self._predictor.dataset(input_table("the request", rows, self._columns, dialogue=dialogue))

    async def predict(self, request: messages.PredictRequest) -> Response:
        """Labels for texts or rows. A dialogue is made of the rows of one request only."""
        rows = _only(text=request.text, texts=request.texts, rows=request.rows)
        if not (rows := [rows] if isinstance(rows, str) else rows):
            return json_response({"predictions": []})
        if len(rows) > self._settings.max_rows:
            raise Refusal(413, f"The request has {len(rows):,} rows, over the limit of {self._settings.max_rows:,}.")
        with _bad_request():
            cutoffs = None if request.precision is None else self._predictor.cutoffs(request.precision)
            dataset = self._dataset(rows, request.dialogue)
        with self._model_failure():
            found, answers = (await self._batcher.predict(dataset.corpus))[dataset.table_order], self._answers
        columns = {"label": answers.labels(found, cutoffs), "confidence": answers.confidences(found)}
        if request.proba:
            columns["proba"] = answers.probabilities(found)
        by_row = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return json_response({"predictions": by_row})

    async def explain(self, request: messages.ExplainRequest) -> Response:
        """The words behind one prediction."""
        with _bad_request():
            corpus = self._dataset([_only(text=request.text, row=request.row)]).corpus
        if sum(map(len, (*corpus.text, *(corpus.second or ()), *(corpus.speaker or ())))) > EXPLAINED_CHARACTERS:
            raise Refusal(413, f"The text is over the limit of {EXPLAINED_CHARACTERS:,} characters for explaining.")
        with self._model_failure():
            found, heads = await self._batcher.alone(lambda: explain(self._predictor, corpus)), self._predictor.heads
        with _bad_request():
            shown = explanations.shown_heads(heads, found, request.head)
        records = explanations.records(heads, found, shown)
        for head, record in zip(shown, records, strict=True):
            record["parts"] = [{"text": text, "weight": weight} for text, weight in found.shaded(head)]
        return json_response({"explanations": records})

    async def model(self) -> messages.Description:
        """What the model reads and answers, and the server's limits."""
        return messages.Description(
            name=self._predictor.manifest.name,
            model=self._predictor.model,
            inputs=self._roles,
            labels=list(self._predictor.heads.columns),
            classes=self._answers.classes,
            limits={name: getattr(self._settings, name) for name in ("max_body", "max_rows", "max_queue")},
        )

    async def health(self) -> messages.Health:
        """The model is loaded. This answers however full the queue is, and needs no token."""
        return messages.Health()


async def _invalid(_: Request, error: Exception) -> Response:
    """In one sentence, and without the input, which FastAPI's own answer repeats."""
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        cause = f"{first['ctx']['error'].removesuffix(' at')} at character {first['loc'][-1] + 1:,}"
        return json_response({"detail": f"The body is not valid JSON: {cause}."}, 422)
    return json_response({"detail": f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}."}, 422)


async def _refused(_: Request, error: Exception) -> Response:
    assert isinstance(error, Refusal)
    return error.response


def _page(name: str, kind: str) -> Callable[[], Response]:
    content = files(__package__).joinpath(name).read_bytes()
    return lambda: Response(content, headers=_PAGE_HEADERS, media_type=f"text/{kind}")


def create_app(predictor: Predictor, settings: Settings) -> Guard:
    # FastAPI's pages of documentation load their scripts from other sites.
    app = FastAPI(title="atc", version=atc.__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.add_exception_handler(RequestValidationError, _invalid)
    app.add_exception_handler(Refusal, _refused)
    endpoints = Endpoints(predictor, settings)
    guarded: dict[str, Any] = {"security": [{"token": []}]} if settings.token else {}
    post = partial(app.post, responses=_REFUSALS, openapi_extra=guarded)
    post("/predict", operation_id="predict", response_model=messages.Predictions)(endpoints.predict)
    post("/explain", operation_id="explain", response_model=messages.Explanations)(endpoints.explain)
    app.get("/model", operation_id="model", responses={401: _REFUSALS[401]}, openapi_extra=guarded)(endpoints.model)
    app.get("/health", operation_id="health")(endpoints.health)
    app.head("/health", include_in_schema=False)(endpoints.health)
    for path, page in _PAGE.items():
        app.get(path, include_in_schema=False)(_page(*page))
    if guarded:
        # The guard checks the token before the body is read, so FastAPI only has to describe it.
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return Guard(app, settings)
