import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from atc.cli import options
from atc.errors import AtcError
from atc.extras import require_extra
from atc.server.settings import Settings

_TOKEN = "ATC_TOKEN"


def serve(
    run: options.ModelPath,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 opens it to other machines.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    token: Annotated[
        str | None, typer.Option(metavar="TEXT", help=f"Require it. Others can see it here, but not in {_TOKEN}.")
    ] = None,
    token_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Require the token in this file.")] = None,
    allow_host: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Answer to this name too.")] = None,
    max_body: Annotated[int, typer.Option(min=1, help="Bytes in a request.")] = Settings.max_body,
    max_rows: Annotated[int, typer.Option(min=1, help="Rows in a request.")] = Settings.max_rows,
    max_queue: Annotated[int, typer.Option(min=1, help="Requests under way at once.")] = Settings.max_queue,
    batch_size: Annotated[int, typer.Option(min=1, help="Rows in a batch; 1 for no batching.")] = Settings.batch_size,
    model: options.ModelName = "stack",
    plugins: options.Plugins = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
) -> None:
    """Answer over HTTP with a run or a bundle, and show a page to try it."""
    require_extra("serve", "fastapi", "uvicorn")
    from atc.deploy.predictor import Predictor
    from atc.server import process
    from atc.server.app import create_app

    token, predictor = _token(token, token_file), Predictor(run, model, plugins or (), workers, device)
    with process.listen(host, port) as listener:
        hosts = process.allowed_hosts(listener, host, allow_host or [])
        app = create_app(predictor, Settings(hosts, token, max_body, max_rows, max_queue, batch_size))
        server, notices = process.make_server(app), predictor.notices
        process.warm_up(predictor)
        process.stop_on_signals(server)
        if not (token or process.is_loopback(listener)):
            notices.append(f"Anyone who can reach this port can use the model. Set {_TOKEN} to require a token.")
        print(*notices, f"Serving {run} at {process.url(listener)}", sep="\n", file=sys.stderr, flush=True)
        server.run([listener])


def _token(given: str | None, file: Path | None) -> str | None:
    """An empty one is refused, since a variable that a script failed to set would leave the server open."""
    if given is not None and file:
        raise AtcError("Give --token or --token-file, not both.")
    token = file.read_text("utf-8-sig", "replace") if file else os.environ.get(_TOKEN) if given is None else given
    if token is not None and not re.fullmatch(r"\s*[!-~]+\s*", token):
        raise AtcError("The token must be one or more ASCII letters, digits or marks, with no space.")
    return token and token.strip()
