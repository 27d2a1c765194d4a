"""A process that runs the flow runs that `serve` hands it, one after another.

Loading the libraries costs more than a small audit does, so runs that are due together share it.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any
from uuid import UUID

from evenhand.errors import whole_traceback
from evenhand.plain_text import terminal_text


class Worker:
    """`serve`'s end of the process. `line` is readable when its run has ended, or it has."""

    def __init__(self, environment: Mapping[str, str], debug: bool) -> None:
        self.runs_taken = 0
        self.line, other_end = Pipe()
        with other_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(other_end.fileno()), str(debug)],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **environment},
                pass_fds=[other_end.fileno()],
                start_new_session=True,  # So that it can be ended with all that it starts.
            )

    def take(self, flow: Any, run_id: UUID) -> None:
        self.runs_taken += 1
        with suppress(OSError):  # If it has died, its line says so.
            self.line.send((f"{flow.fn.__module__}:{flow.fn.__name__}", run_id))

    def has_survived(self) -> bool:
        """Once `line` is readable: whether it can take another run."""
        with suppress(EOFError, OSError):
            return bool(self.line.recv())
        return False

    def dismiss(self) -> None:
        """Have it send its last logs and end."""
        with suppress(OSError):
            self.line.send(None)
        threading.Thread(target=self._clear_up, daemon=True).start()

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.line.close()

    def _clear_up(self) -> None:
        wait([self.line])
        self.kill()


def _work(line: Connection, debug: bool) -> None:
    os.set_inheritable(line.fileno(), False)
    runs: SimpleQueue[tuple[str, UUID] | None] = SimpleQueue()
    threading.Thread(target=_listen, args=(line, runs), daemon=True).start()
    gc.set_threshold(200_000)  # Loading the libraries makes millions of objects and no garbage.
    from evenhand.flows.connection import using

    with using(None):
        from prefect import get_client
        from prefect.exceptions import Abort, Pause
        from prefect.flow_engine import run_flow

        with get_client(sync_client=True) as client:
            for flow, run_id in iter(runs.get, None):
                try:
                    run_flow(resolve_name(flow), client.read_flow_run(run_id))
                except (Exception, Abort, Pause) as error:  # Prefect has recorded it.
                    if debug:
                        print(terminal_text(whole_traceback(error)), file=sys.stderr)
                line.send(True)


def _listen(line: Connection, runs: SimpleQueue[Any]) -> None:
    """`serve` holds the other end of the line, which closes even if it is killed."""
    with suppress(EOFError, OSError):
        while True:
            runs.put(line.recv())
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _work(Connection(int(sys.argv[1])), sys.argv[2] == "True")
