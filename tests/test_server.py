import asyncio
import json
import re
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from unittest import mock

import jsonschema
import numpy as np
import pytest
from project import COLUMNS
from serving import Client, served

from atc.cli.serve import _token, serve
from atc.data.texts import Corpus
from atc.deploy.predictor import Prediction, Predictor
from atc.errors import AtcError, MissingParse
from atc.run.folder import RunFolder
from atc.server import process, settings
from atc.server.batching import Batcher


@pytest.fixture(scope="module")
def predictor(finished):
    return Predictor(finished / "runs/recipe", "linear", workers=1)


@pytest.fixture(scope="module")
def client(predictor):
    with served(predictor, max_body=20_000, max_rows=50) as client:
        yield client


def test_a_dialogue_gives_context_and_may_be_spelled_in_three_ways(client):
    turns = ["the red house", "we saw the road"]
    answers = client.predictions(texts=turns, dialogue=True, proba=True)
    rows = [{"LINE": text, "scene": 7, "turn": n, "who": None, "other": {"a": 1}} for n, text in enumerate(turns)]
    assert client.predictions(rows=rows[::-1], proba=True) == answers[::-1]
    both = [{"line": text, "Line": "great"} for text in turns]
    assert client.predictions(rows=both, dialogue=True, proba=True) == answers
    [alone] = client.predictions(text=turns[1], proba=True)
    assert alone["proba"]["1"] < answers[1]["proba"]["1"]
    assert client.predictions(texts=[]) == []


def test_an_explanation_is_the_commands(client, finished):
    command = finished.atc("explain", "runs/recipe", "a great day", "--json", "--model", "linear")
    [found] = client("/explain", {"text": "a great day"}).body["explanations"]
    parts = {part["text"]: part["weight"] for part in found.pop("parts")}
    assert ("".join(part for part in parts if part != " "), parts["great"]) == ("agreatday", 1)
    assert [found] == json.loads(command.stdout)


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/predict", {}, 422, "exactly one of text, texts, rows"),
        ("/predict", {"text": "a", "texts": ["b"]}, 422, "exactly one"),
        ("/predict", {"txet": "a"}, 422, "txet"),
        ("/predict", {"texts": ["a", 1]}, 422, "texts.1"),
        ("/predict", {"texts": ["a", "b"]}, 422, 'no column "scene".*`dialogue`'),
        (
            "/predict",
            {"rows": [{"line": "a"}, {"lien": "b"}], "dialogue": True},
            422,
            '(?s)Row 2 has no "line".*"lien"',
        ),
        ("/predict", {"rows": [{"line": {"a": 1}}]}, 422, "is an object"),
        ("/predict", {"rows": [{"\ud83d": "a"}]}, 422, 'no "line"'),
        ("/predict", {"rows": [{"line": "a", "turn": "soon"}]}, 422, 'row 1: "turn" is "soon"'),
        ("/predict", {"text": "a", "precision": 95}, 422, "Abstaining needs"),
        ("/predict", b'{"text": ', 422, "not valid JSON: Expecting value at character 10"),
        ("/predict", b"\xff\xfe\xfd", 400, "body"),
        ("/predict", b"[" * 19_000, 400, "body"),
        ("/predict", {"texts": ["a"] * 51}, 413, "limit of 50"),
        ("/predict", {"text": "a" * 20_000}, 413, "20,000 bytes"),
        ("/predict", [b" " * 15_000] * 2, 413, "20,000 bytes"),
        ("/explain", {"text": "a" * 10_001}, 413, "10,000 characters"),
        ("/explain", {"row": {"line": "a", "who": "a" * 10_000}}, 413, "10,000 characters"),
        ("/explain", {"text": "a", "head": "fun"}, 422, 'Did you mean "funny"'),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_told_its_fault(client, path, body, status, message):
    reply = client(path, body)
    assert reply.status == status
    assert re.search(message, reply.body["detail"])


def test_rows_that_lack_a_needed_parse_are_told_so(finished, monkeypatch):
    manifest = RunFolder(finished / "runs/recipe").manifest()
    manifest.columns = manifest.columns.model_copy(update={"parse": "heads"})
    monkeypatch.setattr(RunFolder, "manifest", lambda _: manifest)
    monkeypatch.setattr("atc.data.texts.Texts.feature", mock.Mock(side_effect=MissingParse("spaCy")))
    with served(Predictor(finished / "runs/recipe", "linear", workers=1)) as client:
        for path in ("/predict", "/explain"):
            reply = client(path, {"text": "a"})
            assert (reply.status, '"heads"' in reply.body["detail"]) == (422, True)


def test_a_variable_meant_for_other_servers_is_ignored(monkeypatch):
    monkeypatch.setenv("WEB_CONCURRENCY", "auto")
    assert process.make_server(None).config.workers == 1


def test_any_text_is_answered(client):
    assert len(client.predictions(texts=["", "\0\x1b[2J", "\ud83d", "🙂" * 500], dialogue=True)) == 4
    assert client("/explain", {"text": ""}).status == 200


def test_a_body_that_is_too_large_is_refused_before_it_is_sent(client):
    assert client("/predict", b"", content_length=10**12).status == 413


def test_a_body_that_never_comes_frees_its_place(client, monkeypatch):
    monkeypatch.setattr(settings, "BODY_SECONDS", 0.01)
    assert client("/predict", b"{", content_length=10).status == 408


def test_a_page_of_another_site_gets_no_answer(client):
    assert client("/predict", {"text": "a"}, content_type="text/plain").status == 415
    assert "access-control-allow-origin" not in client("/model", origin="http://other.example").headers
    for host in ("other.example", "localhost.other.example:80", "127.0.0.1@other.example", ""):
        assert client("/model", host=host).status == 400
    for host in ("localhost", "LOCALHOST:8000", "[::1]", "[::1]:8000", "proxy.example", "front.example", "[fd00::1]"):
        assert client("/model", host=host).status == 200


def test_the_token_guards_all_that_tells_of_the_model(predictor):
    with served(predictor, token="s3cret") as client:
        for path, body in (("/predict", {"text": "a"}), ("/explain", {"text": "a"}), ("/model", None)):
            for wrong in ("", "Bearer ", "Bearer s3cre", "Bearer s3crett", "Basic s3cret", "Bearer é"):
                assert client(path, body, authorization=wrong).status == 401
            assert client(path, body, authorization="bearer s3cret").status == 200
        assert client("/health").body == {"status": "ok"}
        # A body would take a place in the queue.
        assert client("/health", b"", content_length=10).status == 401
        with client.connect() as probe:
            probe.request("HEAD", "/health")
            assert probe.getresponse().status == 200
        description = client("/openapi.json").body
        assert description["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
        assert "funny" not in json.dumps(description) + client("/").body


def test_a_token_comes_from_the_environment_or_a_file_and_is_never_empty(tmp_path, monkeypatch):
    monkeypatch.delenv("ATC_TOKEN", raising=False)
    (file := tmp_path / "token").write_bytes(b"\xef\xbb\xbffiled\r\n")
    assert (_token(None, None), _token(None, file)) == (None, "filed")
    monkeypatch.setenv("ATC_TOKEN", "set")
    assert (_token(None, None), _token("given", None)) == ("set", "given")
    monkeypatch.setenv("ATC_TOKEN", "")
    with pytest.raises(AtcError, match="one or more"):
        _token(None, None)


def test_openapi_describes_the_answers_that_are_given(client):
    description = client("/openapi.json").body
    for path, body in {
        "/predict": {"text": "a", "proba": True},
        "/explain": {"text": "great"},
        "/model": None,
        "/health": None,
    }.items():
        [operation] = description["paths"][path].values()
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        validator = jsonschema.Draft202012Validator(schema | {"components": description["components"]})
        validator.validate(client(path, body).body)
        assert not validator.is_valid([])


def test_the_page_loads_nothing_from_elsewhere_and_writes_no_markup(client):
    page = client("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    for name in re.findall(r'(?:src|href)="(?!data:)(.*?)"', page.body):
        assert client(f"/{name}").status == 200
    assert not re.search(r"HTML|https?:", files("atc.server").joinpath("page.js").read_text("utf-8"))


def batched(corpora, size=100):
    """Sends them at once to a model that answers with each text's number and its dialogue's length."""
    calls = []

    def predict(corpus):
        calls.append(len(corpus))
        first, stop = corpus.bounds
        return Prediction(np.array([float(text) for text in corpus.text]), stop - first)

    async def together():
        batcher = Batcher(predict, size)
        return await asyncio.gather(*map(batcher.predict, corpora), return_exceptions=True)

    return asyncio.run(together()), calls


def test_waiting_requests_share_a_batch_but_no_dialogue():
    answers, calls = batched([Corpus([f"{n}.1", f"{n}.2", f"{n}.3"], dialogue=[0, 0, n % 2]) for n in range(5)], 10)
    assert calls == [9, 6]
    assert [answer.proba.tolist() for answer in answers] == [[n + 0.1, n + 0.2, n + 0.3] for n in range(5)]
    assert [answer.predicted.tolist() for answer in answers] == [*[[3, 3, 3], [2, 2, 1]] * 2, [3, 3, 3]]


def test_a_request_that_fails_the_model_fails_no_other():
    answers, _ = batched([Corpus([text]) for text in "012x456"])
    assert isinstance(answers.pop(3), ValueError)
    assert [answer.proba.item() for answer in answers] == [0, 1, 2, 4, 5, 6]


def test_rows_with_and_without_a_parse_are_not_joined():
    assert batched([Corpus(["1"]), Corpus(["2"]), Corpus(["3"], parse=[[(0, -1)]]), Corpus(["4"])])[1] == [2, 1, 1]


def test_many_clients_get_their_own_answers(client, project):
    scenes = [
        [dict(zip(COLUMNS, row, strict=True)) | {"scene": 0} for row in project.test if row[1] == str(n)]
        for n in range(16)
    ]

    def confidences(rows):
        return [answer["confidence"] for answer in client.predictions(rows=rows)]

    with ThreadPoolExecutor(16) as threads:
        together = list(threads.map(confidences, scenes))
    assert together == [pytest.approx(confidences(rows), abs=1e-4) for rows in scenes]


def test_a_full_queue_refuses_at_once_and_a_failure_tells_nothing_of_the_server(predictor, monkeypatch):
    busy, free = threading.Event(), threading.Event()

    def stuck(corpus):
        busy.set()
        free.wait(60)
        raise (AtcError if corpus.text == ["a"] else MemoryError)("/secret/path")

    monkeypatch.setattr(predictor, "predict", stuck)
    with served(predictor, max_queue=1) as client, ThreadPoolExecutor(1) as thread:
        first = thread.submit(client, "/predict", {"text": "a"})
        busy.wait(60)
        refused, health = client("/predict", {"text": "b"}), client("/health")
        free.set()
        assert (refused.status, refused.headers["retry-after"], health.status) == (503, "1", 200)
        assert (first.result().status, "secret" in first.result().body["detail"]) == (500, False)
        assert "log has the cause" in client("/predict", {"text": "c"}).body["detail"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_the_command_listens_on_loopback_and_answers_what_it_has_begun_before_it_stops(finished):
    server = finished.start("serve", "runs/recipe", "--model", "linear", "--port", "0", ATC_TOKEN="t")
    try:
        client = Client(int(re.fullmatch(r"Serving .* at http://127.0.0.1:(\d+)\n", server.stderr.readline())[1]))
        assert client("/model").status == 401
        with client.connect() as begun, client.connect() as idle:
            headers = {"Content-Type": "application/json", "Content-Length": 13, "Authorization": "Bearer t"}
            begun.request("POST", "/predict", b'{"text": ', headers)
            idle.request("GET", "/health")
            idle.getresponse().read()
            server.send_signal(signal.SIGTERM)
            assert idle.sock.recv(1) == b""
            begun.send(b'"a"}')
            assert begun.getresponse().status == 200
        assert (server.communicate(timeout=60), server.returncode) == (("", ""), 0)
    finally:
        server.kill()


def test_a_port_in_use_and_a_missing_extra_get_a_remedy(finished, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(AtcError, match=r"in use.*--port"):
        process.listen("127.0.0.1", taken.getsockname()[1])
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(AtcError, match=r"needs uvicorn.*\n.* -m pip install .?atc-automl\[serve\]"):
        serve(finished / "runs/recipe")
