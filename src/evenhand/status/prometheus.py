"""Every audit's status as Prometheus metrics. They hold only what a reader may see."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, time

from prometheus_client import generate_latest, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric

from evenhand.errors import RefusedError, recordable_errors
from evenhand.status.audits import KINDS, AuditStatus, present_statuses
from evenhand.store.store import Store

_MOST_STRATA = 50
_TEST = ["attribute", "group", "against", "metric", "column", "stratum"]
_METRICS = {
    "parity": ("A policy test's parity in the latest run.", _TEST),
    "parity_lower": ("The lower bound of its interval.", _TEST),
    "parity_upper": ("The upper bound of its interval.", _TEST),
    "verdict": ("1 for the latest run's verdict, and 0 for the others.", ["verdict"]),
    "rows": ("The rows of the latest run.", ["stage"]),
    "open_problems": ("Problems that have not been seen to end.", ["kind"]),
    "problem_since_timestamp_seconds": ("The day on which the oldest of them began.", ["kind"]),
    "unsent_alerts": ("Alerts that a destination has not yet taken.", []),
    "last_run_timestamp_seconds": ("When the last run was recorded.", []),
}

Sample = tuple[str, list[str], float]


class StatusCollector:
    """Reads the store at each scrape, so one that cannot be read fails the scrape."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        families = {
            name: GaugeMetricFamily(f"evenhand_{name}", meaning, labels=["audit", *labels])
            for name, (meaning, labels) in _METRICS.items()
        }
        with recordable_errors():  # The server prints whatever fails a scrape.
            statuses = list(present_statuses(self._store, datetime.now(UTC)))
        for status in statuses:
            for name, labels, value in (*_of_audit(status), *_of_latest_run(status)):
                families[name].add_metric([status.name, *labels], value)
        yield from families.values()


def metrics_text(store: Store) -> str:
    return generate_latest(StatusCollector(store)).decode()


@contextmanager
def serve_metrics(store: Store, port: int, host: str = "127.0.0.1") -> Iterator[int]:
    """Answer scrapes from a thread. Yields the port, which the system chooses if given 0."""
    try:
        server, _ = start_http_server(port, host, StatusCollector(store))
    except (OSError, OverflowError):
        raise RefusedError(
            f"The metrics cannot be served on {host}:{port}. Choose another --metrics-port."
        ) from None
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()


def _of_audit(status: AuditStatus) -> Iterator[Sample]:
    for kind in KINDS:
        since = [problem.began for problem in status.open if problem.status == kind]
        yield "open_problems", [kind], len(since)
        if since:
            began = datetime.combine(min(since), time(), UTC)
            yield "problem_since_timestamp_seconds", [kind], began.timestamp()
    yield "unsent_alerts", [], status.unsent_alerts
    if status.last_run_at:
        yield "last_run_timestamp_seconds", [], status.last_run_at.timestamp()


def _of_latest_run(status: AuditStatus) -> Iterator[Sample]:
    if not (latest := status.latest):
        return
    for verdict in ("pass", "fail", "inconclusive", "refused"):
        yield "verdict", [verdict], verdict == (latest.verdict or "refused")
    yield "rows", ["received"], latest.rows.received
    yield "rows", ["audited"], latest.rows.audited
    # A series for each of thousands of strata would swamp Prometheus.
    tests = status.nights[-1].tests
    strata = [test for test in tests if test.column and test.verdict == "fail"]
    for test in [*(test for test in tests if not test.column), *strata[:_MOST_STRATA]]:
        labels = [getattr(test, name) or "" for name in _TEST]
        figures = {
            "parity": test.parity,
            "parity_lower": test.parity_lb,
            "parity_upper": test.parity_ub,
        }
        yield from ((name, labels, value) for name, value in figures.items() if value is not None)
