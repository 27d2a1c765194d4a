"""A process that runs the flow runs that `serve` hands it, one after another.

Loading the libraries costs more than a small audit does, so runs that are due together share it.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prefect.client.schemas.objects import FlowRun

FIRST_RUN = "PREFECT__FLOW_RUN_ID"
"""The variable in which Prefect's own workers, too, tell a process its flow run."""


class Worker:
    """`serve`'s end of the process. `line` is readable when its run has ended, or it has."""

    def __init__(self, run: "FlowRun", environment: Mapping[str, str], debug: bool) -> None:
        self.run, self.runs_taken = run, 1
        self.line, other_end = Pipe()
        program = [sys.executable, "-P", "-m", "evenhand.flows.worker_process"]
        with other_end:
            self._process = subprocess.Popen(
                [*program, str(other_end.fileno()), *["debug"] * debug],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **environment, FIRST_RUN: str(run.id)},
                pass_fds=[other_end.fileno()],
                start_new_session=True,  # So that it can be ended with all that it starts.
            )

    def take(self, run: "FlowRun") -> None:
        self.run, self.runs_taken = run, self.runs_taken + 1
        self._send(str(run.id))

    def has_survived(self) -> bool:
        """Once `line` is readable: whether it can take another run."""
        try:
            self.line.recv_bytes()
        except (EOFError, OSError):
            return False
        return True

    def dismiss(self) -> None:
        """Have it send its last logs and end."""
        self._send("")

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.line.close()

    def _send(self, message: str) -> None:
        with suppress(OSError):  # If it has died, its line says so.
            self.line.send_bytes(message.encode())
