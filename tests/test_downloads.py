import hashlib
import http.server
import json
import socket
import threading
import time

import pytest
import tiny


@pytest.fixture
def server():
    """Serves `server.files` on the loopback address, and notes each path asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            served.asked.append(path)
            content = served.files.get(path, b"")
            self.send_response(200 if path in served.files else 404)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("X-Repo-Commit", "c" * 40)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    served = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    served.files, served.asked, served.url = {}, [], f"http://127.0.0.1:{served.server_port}"
    threading.Thread(target=served.serve_forever, args=(0.05,), daemon=True).start()
    yield served
    served.shutdown()
    served.server_close()


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def remote(project, monkeypatch):
    """Points the recipe at a URL, and returns the bytes that it pins."""
    monkeypatch.setenv("ATC_DOWNLOADS", str(project / "downloads"))

    def point(url):
        content = (project / "train.csv").read_bytes()
        source = {"path": "set/far.csv", "url": f"{url}/far.csv", "sha256": hashlib.sha256(content).hexdigest()}
        project.recipe(data={"train": source})
        return content

    return point


def test_a_table_is_downloaded_once_with_its_size_shown(project, server, remote):
    server.files["/far.csv"] = content = remote(server.url)
    assert f"{len(content) / 1000:.1f} kB" in project.atc("run", "recipe.yaml").stderr
    project.atc("run", "recipe.yaml")
    assert server.asked == ["/far.csv"]


def test_a_download_with_another_checksum_is_not_kept(project, server, remote):
    server.files["/far.csv"] = remote(server.url) + b"tampered"
    assert "checksum" in project.refusal("run", "recipe.yaml")
    assert not list((project / "downloads").iterdir())


def test_an_unreachable_url_names_the_file_and_where_to_put_it(project, closed_port, remote):
    content = remote(closed_port)
    message = project.refusal("run", "recipe.yaml")
    assert all(part in message for part in (f"{closed_port}/far.csv", "save it as set", "--data-dir"))
    (project / "mine").mkdir()
    (project / "mine" / "far.csv").write_bytes(content)
    project.atc("run", "recipe.yaml", "--data-dir", "mine")


def hub(project, url, offline="0"):
    return {
        "HF_ENDPOINT": url,
        "HF_HUB_OFFLINE": offline,
        "HF_HOME": str(project / "hub"),
        "HF_HUB_CACHE": str(project / "hub"),
    }


def test_an_unreachable_hub_is_a_skip_and_a_mirror_is_used_on_the_rerun(project, server, closed_port):
    project.recipe(models={"linear": {}, "probe": {"params": {"encoder": "someone/tiny"}}})
    started = time.monotonic()
    shown = project.atc("run", "recipe.yaml", **hub(project, closed_port)).stdout
    assert time.monotonic() - started < 60
    assert "probe skipped: someone/tiny cannot be downloaded" in shown

    files = {path.name: path.read_bytes() for path in tiny.write_nezha(project / "tiny").iterdir()}
    info = {"id": "someone/tiny", "sha": "c" * 40, "siblings": [{"rfilename": name} for name in files]}
    for revision, about in (("main", ""), ("c" * 40, f"/revision/{'c' * 40}")):
        server.files |= {f"/someone/tiny/resolve/{revision}/{name}": content for name, content in files.items()}
        server.files[f"/api/models/someone/tiny{about}"] = json.dumps(info).encode()
    project.atc("run", "recipe.yaml", **hub(project, server.url, offline="1"))
    assert "HF_HUB_OFFLINE" in project.board()["probe"]["cause"]
    assert not server.asked

    project.atc("run", "recipe.yaml", **hub(project, server.url))
    assert project.board()["probe"]["params"]["revision"] == "c" * 40
    project.atc("predict", "runs/recipe", "test.csv", "--model", "probe", **hub(project, closed_port))


def test_a_wrong_checkpoint_name_fails_but_a_refused_preset_is_skipped(project, server):
    project.recipe(models={"linear": {}, "probe": {"params": {"encoder": "robreta-base"}}, "roberta": {}})
    project.atc("run", "recipe.yaml", status=1, **hub(project, server.url))
    board = project.board()
    assert (board["probe"]["status"], board["roberta"]["status"]) == ("failed", "skipped")
    assert 'Did you mean "roberta-base"?' in board["probe"]["cause"]
