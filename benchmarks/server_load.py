"""`atc serve` under a bounded load on loopback, with and without batching.

Each client keeps one connection, and sends its next request once it has the answer to the last. Every answer is
checked afterwards against what `atc.load` gives for that request alone.
"""

import argparse
import json
import random
import re
import selectors
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path

import numpy as np

import atc
from atc.data.readers import read_table
from atc.run.folder import RunFolder
from atc.server.settings import Settings

WARM_UP_SECONDS = 1
# What a batch's other rows may move a probability by, in bf16.
TOLERANCE = 0.05


@contextmanager
def server(model, batch_size):
    command = [sys.executable, "-m", "atc", "serve", model, "--port", "0", "--batch-size", str(batch_size)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(int(found[1]) for line in process.stderr if (found := re.match(r"Serving .*:(\d+)$", line)))
        finally:
            process.terminate()
    assert process.returncode == 0


def encoded(rows):
    body = json.dumps({"rows": rows, "dialogue": True}).encode()
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n"
    return head.format(len(body)).encode() + body


def load(port, requests, clients, seconds):
    """Each answer's request number, time sent, time received and bytes. Plain sockets leave the cores to the server."""
    answers, numbers, started = [], cycle(range(len(requests))), time.perf_counter()
    with selectors.DefaultSelector() as selector, ExitStack() as stack:

        def send(connection, state):
            state[:] = next(numbers), time.perf_counter() - started, b""
            connection.sendall(requests[state[0]])

        for _ in range(clients):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            send(connection, selector.register(connection, selectors.EVENT_READ, []).data)
        while selector.get_map():
            ready = selector.select(60)
            assert ready, "the server stopped answering"
            for (connection, _, _, state), _ in ready:
                received = connection.recv(1 << 16)
                assert received, "the server closed a connection"
                state[2] += received
                head, found, body = state[2].partition(b"\r\n\r\n")
                if found and len(body) == int(re.search(rb"content-length: (\d+)", head)[1]):
                    answers.append((state[0], state[1], now := time.perf_counter() - started, state[2]))
                    if now < WARM_UP_SECONDS + seconds:
                        send(connection, state)
                    else:
                        selector.unregister(connection)
    return answers


def gap(response, expected):
    """How far an answer's confidence is from the probability that its label should have."""
    predictions = json.loads(response.partition(b"\r\n\r\n")[2])["predictions"]
    return max(abs(one["confidence"] - proba[one["label"]]) for one, proba in zip(predictions, expected, strict=True))


def report(answers, expected):
    good = [(number, response) for number, _, _, response in answers if response.startswith(b"HTTP/1.1 200")]
    gaps = np.array([gap(response, expected[number]) for number, response in good])
    # How often the check would notice an answer that belongs to another request.
    noticed = np.mean([gap(response, expected[number - 1]) > TOLERANCE for number, response in good])
    times = np.array([(sent, received) for _, sent, received, _ in answers if sent >= WARM_UP_SECONDS])
    rate = len(times) / (times.max() - times.min())
    median, p99 = np.percentile(1000 * np.diff(times), [50, 99])
    print(
        f"{rate:,.0f} requests a second, median {median:.1f} ms, p99 {p99:.1f} ms; of {len(answers):,} answers, "
        f"{len(answers) - len(good)} errors and {(gaps > TOLERANCE).sum()} mixed up "
        f"(largest gap {gaps.max():.1g}; {noticed:.0%} of swaps would show)"
    )
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a run or a bundle with one label a row")
    parser.add_argument("table", type=Path)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--rows", type=int, default=1, help="consecutive rows in a request, as one dialogue")
    parser.add_argument("--requests", type=int, default=500, help="how many different ones")
    given = parser.parse_args()
    columns = RunFolder(given.model).manifest().columns
    table = read_table(given.table, columns.names)
    cells = {name: table[name] for name in columns.inputs if name not in (columns.dialogue, columns.order)}
    rows = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
    starts = random.Random(0).choices(range(len(rows) - given.rows + 1), k=given.requests)
    requests, model, rates = [rows[start : start + given.rows] for start in starts], atc.load(given.model), []
    expected = [model.predict_proba(request, dialogue=True) for request in requests]
    for name, batch_size in (("without batching", 1), ("with batching", Settings.batch_size)):
        with server(given.model, batch_size) as port:
            answers = load(port, [*map(encoded, requests)], given.clients, given.seconds)
        print(f"{name}: ", end="")
        rates.append(report(answers, expected))
    print(f"batching: {rates[1] / rates[0]:.1f} times")


if __name__ == "__main__":
    main()
