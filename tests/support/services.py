"""Servers and processes that tests start on loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BIN = Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.2)
    return found


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def environment(**settings):
    """This process's, without any Prefect server."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_API")}
    return inherited | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | settings


@contextmanager
def running(*command, log, **options):
    """A process that writes to the file `log`, and is stopped on the way out."""
    with Path(log).open("ab") as file:
        process = subprocess.Popen(
            [str(part) for part in command], stdout=file, stderr=file, **options
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


class Webhook(ThreadingHTTPServer):
    """Takes Apprise's JSON alerts, unless it `is_down` or its owner `refuses` one."""

    TOKEN = "hook-token-5f2c9a"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.alerts, self.is_down = [], False
        self.refuses = lambda alert: False
        self.url = f"json://127.0.0.1:{self.server_port}/{self.TOKEN}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def kinds(self):
        return [alert["title"].rpartition(": ")[2] for alert in self.alerts]

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_refused = self.server.is_down or self.server.refuses(alert)
        if not is_refused:
            self.server.alerts.append(alert)
        self.send_response(503 if is_refused else 200)
        self.end_headers()

    def log_message(self, *arguments):
        pass
