"""The process of a `Worker`. It ends when `serve` does.

Run as ``python -m evenhand.flows.worker_process LINE [debug]``.
"""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from uuid import UUID

from evenhand.errors import whole_traceback
from evenhand.flows.worker import FIRST_RUN
from evenhand.plain_text import terminal_text


def main(line: Connection, debug: bool) -> None:
    os.set_inheritable(line.fileno(), False)
    runs: SimpleQueue[str] = SimpleQueue()
    runs.put(os.environ.pop(FIRST_RUN))
    threading.Thread(target=_listen, args=(line, runs), daemon=True).start()
    gc.disable()  # Loading the libraries makes millions of objects and no garbage.
    from evenhand.flows.connection import using

    with using(None):
        from prefect import get_client
        from prefect.exceptions import Abort, Pause
        from prefect.flow_engine import run_flow

        from evenhand.flows.serving import flow_of

        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
        with get_client(sync_client=True) as client:
            while run_id := runs.get():
                try:
                    run = client.read_flow_run(UUID(run_id))
                    run_flow(flow_of(client, run), run)
                except (Exception, Abort, Pause) as error:  # Prefect has recorded it.
                    if debug:
                        print(terminal_text(whole_traceback(error)), file=sys.stderr)
                line.send_bytes(b"")
    gc.freeze()


def _listen(line: Connection, runs: SimpleQueue[str]) -> None:
    """`serve` holds the other end of the line, which closes even if it is killed."""
    with suppress(EOFError, OSError):
        while True:
            runs.put(line.recv_bytes().decode())
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), "debug" in sys.argv[2:])
