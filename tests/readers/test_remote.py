"""Real servers that fail as busy ones do."""

import asyncio
import threading
from contextlib import contextmanager

import fsspec
import pandas as pd
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.utils import send_file

from evenhand.errors import DataAbsentError, DataNotReadyError
from evenhand.readers.source import open_source

pytestmark = pytest.mark.slow

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>SECRET</Message></Error>"


class Flaky:
    """Answers as `app` does, but for the request whose turn is `failing`, and those after it."""

    def __init__(self, app):
        self.app, self.requests, self.failing, self.drops = app, 0, None, False

    def __call__(self, environ, start_response):
        self.requests += 1
        if self.failing is None or self.requests <= self.failing:
            return self.app(environ, start_response)
        if self.drops:
            content = b"".join(self.app(environ, start_response))
            environ["werkzeug.socket"].settimeout(0.01)
            return [content[: len(content) // 2]]
        start_response("503 Slow Down", [("Content-Length", str(len(SLOW_DOWN)))])
        return [SLOW_DOWN]


@contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()


@pytest.fixture
def s3(monkeypatch):
    app = Flaky(DomainDispatcherApplication(create_backend_app))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with serving(app) as endpoint:
        once = {"retries": {"total_max_attempts": 1}}
        settings = {"endpoint_url": endpoint, "key": "k", "secret": "s", "config_kwargs": once}
        monkeypatch.setitem(fsspec.config.conf, "s3", settings)
        system = fsspec.filesystem("s3")
        system.retries = 1
        system.mkdir("audits")
        system.pipe("audits/log/a.csv", b"y\n1\n")
        system.pipe("audits/log/day=2/b.parquet", pd.DataFrame({"y": [0]}).to_parquet())
        yield app
        app.failing = None
        system.rm("audits", recursive=True)


def read_all(url):
    source = open_source(url, ["y"])
    cells = source.read()["y"].cast("string").to_pylist()
    source.fingerprints()
    source.check_unchanged()
    return cells


def test_s3(s3):
    source = open_source("s3://audits/log", ["y"])
    assert read_all("s3://audits/log") == read_all("s3://audits/log/") == ["1", "0"]
    assert read_all("s3://audits/log/*.csv") == read_all("s3://audits/log/a.csv") == ["1"]
    assert source.fingerprints()[0]["path"] == "s3://audits/log/a.csv"
    fsspec.filesystem("s3").pipe("audits/log/a.csv", b"y\n0\n")
    with pytest.raises(DataNotReadyError, match="changed"):
        source.check_unchanged()
    with pytest.raises(DataAbsentError):
        open_source("s3://audits/tomorrow", ["y"])


@pytest.mark.parametrize(
    ("path", "drops"), [("log/a.csv", False), ("log/*/*.parquet", False), ("log/day=2", True)]
)
def test_a_busy_store_is_tried_again_and_is_never_damaged_or_empty(s3, monkeypatch, path, drops):
    s3.requests, s3.drops = 0, drops
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda _: sleep(0))  # s3fs waits between its own tries.
    read_all(f"s3://audits/{path}")
    for turn in range(s3.requests):
        s3.requests, s3.failing = 0, turn
        with pytest.raises(DataNotReadyError, match="out of reach") as refusal:
            read_all(f"s3://audits/{path}")
        assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize(("status", "absent"), [("404 Not Found", True), ("503 Busy", False)])
def test_a_busy_web_server_is_not_a_missing_file(status, absent):
    def app(environ, start_response):
        start_response(status, [("Content-Length", "0")])
        return []

    with serving(app) as address, pytest.raises(DataNotReadyError) as refusal:
        open_source(f"{address}/a.csv", ["y"])
    assert isinstance(refusal.value, DataAbsentError) == absent


def test_a_file_on_a_web_server(tmp_path):
    (tmp_path / "a.csv").write_text("y\n1\n")

    def app(environ, start_response):
        return send_file(tmp_path / "a.csv", environ)(environ, start_response)

    with serving(app) as address:
        assert read_all(f"{address}/a.csv") == read_all(f"{address}/a.csv?token=1") == ["1"]
