"""Starting a Prefect server of our own: on loopback, behind a password, and never an orphan."""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

from evenhand.errors import EvenhandError, RefusedError
from evenhand.flows.guest import loopback_unproxied
from evenhand.store.store import write_whole
from evenhand.tasks import NO_TELEMETRY

_HOST = "127.0.0.1"
_SECONDS_TO_ANSWER = 300
_SECONDS_TO_STOP = 30
_LOG = "server.log"
PASSWORD_FILE = "password"


@dataclass(frozen=True)
class Server:
    port: int
    password: str = field(repr=False)
    """As Prefect wants it: ``user:password``."""
    home: Path
    is_starting: bool = False

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self.port}"

    @property
    def client_settings(self) -> dict[str, str]:
        return {"PREFECT_API_URL": f"{self.url}/api", "PREFECT_API_AUTH_STRING": self.password}

    def answers(self) -> bool:
        """The socket is open from the start, so this waits for a server that is not up yet."""
        connection = HTTPConnection(_HOST, self.port, timeout=_SECONDS_TO_ANSWER)
        with closing(connection), suppress(OSError, HTTPException):
            connection.request("GET", "/api/health")
            return bool(connection.getresponse().read())
        return False

    def wait(self) -> None:
        if self.answers():
            return
        if not self.is_starting:
            raise EvenhandError(
                f"No server answers at {self.url}. Start `evenhand serve`, or give its --port."
            )
        last_words = (self.home / _LOG).read_text(errors="replace").strip().splitlines()[-3:]
        raise EvenhandError("\n".join(["Prefect's server did not start.", *last_words]))


def new_password() -> str:
    return f"evenhand:{secrets.token_urlsafe(24)}"


def own_server(port: int) -> Server:
    """The server of `evenhand serve` at this port, running or not. Its password is made once."""
    prefect_home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    home = prefect_home.absolute() / f"evenhand-{port}"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if given := os.environ.get("PREFECT_API_AUTH_STRING"):
        return Server(port, given, home)
    if not (home / PASSWORD_FILE).exists():
        write_whole(home / PASSWORD_FILE, new_password().encode(), 0o600)
    return Server(port, (home / PASSWORD_FILE).read_text().strip(), home)


@contextmanager
def temporary_server() -> Iterator[Server]:
    """A server that is still starting, and that leaves nothing behind."""
    settings = {
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }
    with (
        TemporaryDirectory(prefix="evenhand-prefect-", ignore_cleanup_errors=True) as home,
        _server(Server(0, new_password(), Path(home)), "temporary", settings) as server,
    ):
        yield server


def lasting_server(wanted: Server) -> AbstractContextManager[Server]:
    """A server with its scheduler and UI, whose database stays in its home."""
    settings = {
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(wanted.home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "2",
        # SQLite has one writer at a time, and by default each event of each task is a write.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "300",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "2",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "300",
    }
    return _server(wanted, "lasting", settings)


@contextmanager
def _server(wanted: Server, kind: str, settings: dict[str, str]) -> Iterator[Server]:
    try:
        listener = socket.create_server((_HOST, wanted.port))
    except (OSError, OverflowError):
        raise RefusedError(f"Port {wanted.port} cannot be used. Give another --port.") from None
    server = replace(wanted, port=listener.getsockname()[1], is_starting=True)
    with loopback_unproxied():
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    environment = {
        **inherited,
        **NO_TELEMETRY,
        **server.client_settings,
        **settings,
        "PREFECT_HOME": str(server.home),
        "PREFECT_SERVER_API_AUTH_STRING": server.password,
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": server.url,
    }
    with listener, (server.home / _LOG).open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "evenhand.flows.server_process", str(listener.fileno()), kind],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=server.home,
            env=environment,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C must reach the flow first, so that it can report.
        )
    try:
        yield server
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_SECONDS_TO_STOP)  # It ends when its input is closed.
        process.kill()
        process.wait()
