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

from evenhand.flows.busy import RetryWhenBusy

_SECONDS_TO_STOP = 8


def main(descriptor: int, is_temporary: bool) -> None:
    threading.Thread(target=_end_with_parent, args=(is_temporary,), daemon=True).start()
    gc.disable()  # Start-up makes millions of objects and no garbage.
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=is_temporary, final=True)
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    config = uvicorn.Config(RetryWhenBusy(app), log_level="error", timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    asyncio.run(_serve(server, socket.socket(fileno=descriptor), is_temporary))


async def _serve(server: Any, listener: socket.socket, is_temporary: bool) -> None:
    if is_temporary:
        await _create_tables()
    await server.serve([listener])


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
