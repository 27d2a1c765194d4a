import os
import shutil
import tempfile

import pytest
from hypothesis import settings

from evenhand.flows.connection import using
from evenhand.flows.server import temporary_server
from support.audits import Workspace
from support.nights import Nights
from support.services import Webhook

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Tests never reach a developer's own Prefect server or profile.
for name in [name for name in os.environ if name.startswith("PREFECT_API")]:
    del os.environ[name]
_PREFECT_HOME = tempfile.TemporaryDirectory(prefix="evenhand-tests-")
os.environ["PREFECT_HOME"] = _PREFECT_HOME.name


@pytest.fixture(scope="session")
def prefect_server():
    """One real server for all the tests that run flows."""
    with temporary_server() as server:
        server.wait()
        yield server


@pytest.fixture
def workspace(prefect_server, tmp_path, monkeypatch, capsys):
    """A folder to write audits in, and the command line, run in this process against the server."""
    for name, value in prefect_server.client_settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    with using(prefect_server):
        yield Workspace(tmp_path, capsys)


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed.")
    no_network = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=no_network)
