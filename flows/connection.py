"""Starting flows, on the user's Prefect server or, without one, on a temporary one."""

import datetime as dt
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

from evenhand.audit_file.schedule import parse_day
from evenhand.audit_file.secrets import as_parameter
from evenhand.errors import EvenhandError, RefusedError
from evenhand.flows.guest import load_prefect, loopback_unproxied
from evenhand.flows.server import Server, temporary_server
from evenhand.pipeline.job import make_job
from evenhand.pipeline.loading import load_audit
from evenhand.pipeline.recording import run_job
from evenhand.pipeline.result import RunResult
from evenhand.progress import report_progress
from evenhand.urls import without_credentials


def run(
    audit: str | Path,
    *,
    data: str | Path | None = None,
    date: dt.date | str | None = None,
    out: str | Path = "runs",
    record: bool = False,
    dask: str | None = None,
    prefect: bool = True,
) -> RunResult:
    """Run an audit file as a Prefect flow, as `evenhand run` does.

    Args:
        audit: The path of an audit file.
        data: A path or URL to use in place of the audit file's data.
        date: The day to audit.
        out: The folder or URL that keeps the runs.
        record: Let a run on other `data` into history, alerts and status.
        dask: The address of a Dask scheduler, whose workers then share the work.
        prefect: False leaves Prefect out, as --no-prefect does, for a scheduler of your own.

    Returns:
        The run, whatever its verdict.

    Raises:
        RefusedError: Where it was the data that was refused, its `result` is the run that says why.
    """
    day = None if date is None else parse_day(str(date))
    out, data = as_parameter(out), None if data is None else as_parameter(data)
    if dask and not prefect:
        raise RefusedError("A Dask cluster is reached through Prefect. Leave out one of the two.")
    with warnings.catch_warnings():  # Libraries add filters as they load.
        file = load_audit(audit, alerts=not data, own_data=not data)
        if not prefect:
            return run_job(make_job("audit", file, out=out, day=day, data=data, record=record))
        with connected():
            from evenhand.flows.audit import audit_flow

            return audit_flow(str(file.path), out, day, data, record, dask)


def configured_api() -> str | None:
    """The server named by the environment, a profile or a prefect.toml."""
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


@contextmanager
def connected() -> Iterator[None]:
    with ExitStack() as stack:
        # Asking Prefect for its settings takes a while, in which a server can get going.
        server = (
            None if os.environ.get("PREFECT_API_URL") else stack.enter_context(temporary_server())
        )
        report_progress("start")
        if configured_api():
            stack.close()
            server = None
        load_prefect()
        import_module("evenhand.flows.audit")
        with using(server):
            require_answer()
            yield


@contextmanager
def using(server: Server | None) -> Iterator[None]:
    """Send Prefect's work to a server of our own, or else to the configured one."""
    load_prefect()
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import temporary_settings

    with ExitStack() as stack:
        stack.enter_context(loopback_unproxied())
        if server:
            server.wait()
            address = {"api.url": f"{server.url}/api", "api.auth_string": server.password}
            stack.enter_context(temporary_settings({**address, "api.key": None}))  # type: ignore[dict-item]
        try:
            yield
        finally:  # What is still queued would be sent at exit, to a proxy or a server that is gone.
            # On a thread, because under a notebook's event loop these would not wait.
            with ThreadPoolExecutor() as threads:
                for queue in (APILogWorker, EventsWorker):
                    threads.submit(queue.drain_all, timeout=10)


def require_answer() -> None:
    from prefect.client.orchestration import get_client
    from prefect.exceptions import PrefectHTTPStatusError

    where = f"The Prefect server at {without_credentials(configured_api() or '')}"
    try:
        with get_client(sync_client=True) as client:
            client.hello().raise_for_status()
    except PrefectHTTPStatusError as error:
        raise EvenhandError(
            f"{where} answers {error.response.status_code}. Check PREFECT_API_URL, and "
            "PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
        ) from None
    except Exception:
        raise EvenhandError(
            f"{where} does not answer. Start it, or unset PREFECT_API_URL to use a temporary one."
        ) from None
