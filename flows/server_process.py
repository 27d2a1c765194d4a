"""A Prefect server on a socket that its parent opened. It ends when its parent does.

Run as ``python -m evenhand.flows.server_process SOCKET temporary|lasting``.
"""

import asyncio
import gc
import os
import shutil
import signal
import socket
import sys
import threading
import time
from typing import Any

_SECONDS_TO_STOP = 8


def main(descriptor: int, is_temporary: bool) -> None:
    threading.Thread(target=_end_with_parent, args=(is_temporary,), daemon=True).start()
    gc.disable()  # Start-up makes millions of objects and no garbage.
    import uvicorn
    from prefect.server.api.server import create_app
    from sqlalchemy.exc import OperationalError

    app: Any = create_app(ephemeral=is_temporary, final=True)
    app.api_app.add_exception_handler(OperationalError, _ask_again_soon)
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))
    with asyncio.Runner() as loop:
        if is_temporary:
            loop.run(_create_tables())
        loop.run(server.serve([socket.socket(fileno=descriptor)]))


async def _ask_again_soon(_request: Any, error: Any) -> Any:
    """When two writes meet in SQLite, Prefect's client would sleep for 2 to 32 s."""
    from starlette.responses import Response

    if not error.orig.sqlite_errorname.startswith("SQLITE_BUSY"):
        raise error
    return Response(None, 503, {"Retry-After": "0.05", "Prefect-Maintenance": "true"})


async def _create_tables() -> None:
    """An empty database can be made as it should be, without replaying years of migrations."""
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    database = provide_database_interface()
    async with (await database.engine()).begin() as connection:
        for table in database.Base.metadata.tables.values():
            await connection.execute(CreateTable(table))
            for index in table.indexes:  # Prefect declares some twice.
                await connection.execute(CreateIndex(index, if_not_exists=True))


def _end_with_parent(is_temporary: bool) -> None:
    """The parent holds the other end of standard input, which closes even if it is killed."""
    os.read(sys.stdin.fileno(), 1)
    if is_temporary:
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    else:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_SECONDS_TO_STOP)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "temporary")
