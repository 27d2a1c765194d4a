"""Every audit's status as Prometheus metrics. They hold only what a reader may see."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric

from evenhand.errors import RefusedError
from evenhand.monitoring.status import AuditStatus, audit_statuses
from evenhand.store.store import Store


class StatusCollector:
    """Asks for the statuses at each scrape, so a store that cannot be read fails the scrape."""

    def __init__(self, statuses: Callable[[], Sequence[AuditStatus]]) -> None:
        self._statuses = statuses

    def collect(self) -> Iterator[Metric]:
        problems = GaugeMetricFamily(
            "evenhand_open_problems", "Problems not yet seen to end.", labels=["audit", "kind"]
        )
        for status in self._statuses():
            for kind in status.problems:
                problems.add_metric([status.name, kind], 1)
        yield problems


def metrics_text(statuses: Sequence[AuditStatus]) -> str:
    return generate_latest(_registry(lambda: statuses)).decode()


@contextmanager
def serve_metrics(store: Store, port: int, host: str = "127.0.0.1") -> Iterator[int]:
    """Answer scrapes from a thread. Yields the port, which the system chooses if given 0."""
    registry = _registry(lambda: audit_statuses(store, datetime.now(UTC)))
    try:
        server, thread = start_http_server(port, host, registry)
    except (OSError, OverflowError):
        raise RefusedError(
            f"The metrics cannot be served on {host}:{port}. Choose another --metrics-port."
        ) from None
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


def _registry(statuses: Callable[[], Sequence[AuditStatus]]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(StatusCollector(statuses))
    return registry
