"""Listen, serve, and stop."""

import gc
import os
import re
import signal
import socket
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from atc.deploy.inputs import input_table
from atc.deploy.predictor import Predictor
from atc.errors import AtcError
from atc.server.guard import host_name
from atc.server.settings import SHUTDOWN_SECONDS


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server((str(address[0]), port), family=family)
    except (socket.gaierror, UnicodeError):
        raise AtcError(f'"{host}" is not an address of this machine. Try --host 127.0.0.1.') from None
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise AtcError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None
    # Connections inherit it. asyncio sets it only for sockets of its own, and without it an answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def allowed_hosts(listener: socket.socket, host: str, further: list[str]) -> frozenset[str] | None:
    """The names by which other machines know this one cannot be guessed, so there any will do unless some are given."""
    if not (is_loopback(listener) or further):
        return None
    # People give the address as their browser shows it.
    further = [re.sub(r"^\w+://|/.*", "", name) for name in further]
    return frozenset(map(host_name, ("localhost", "127.0.0.1", "::1", listener.getsockname()[0], host, *further)))


def url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def warm_up(predictor: Predictor) -> None:
    """Models load on first use. So the first request is quick, and a model that cannot load stops the start."""
    columns = predictor.manifest.columns
    # Two characters make a segmenter load its dictionary, which other languages do without.
    word = "你好" if predictor.manifest.language == "zh" else "1"
    row = dict.fromkeys(columns.inputs, "0") | dict.fromkeys(filter(None, (*columns.text, columns.target)), word)
    if columns.parse:
        row[columns.parse] = "0" + " 1" * (len(columns.text) - 1)
    predictor.predict(predictor.dataset(input_table("a first row", [row], columns)).corpus)
    # Else each full collection walks the libraries' million objects, and every waiting request with it.
    gc.freeze()


def make_server(app: ASGIApp) -> uvicorn.Server:
    """It logs no requests, and believes no header about their origin."""
    config = uvicorn.Config(
        app,
        # Else WEB_CONCURRENCY is read, which hosts set for servers of several processes.
        workers=1,
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def stop_on_signals(server: uvicorn.Server) -> None:
    """uvicorn raises its signal again once it has stopped. Being asked to stop is how a server succeeds."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
