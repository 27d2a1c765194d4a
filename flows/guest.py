"""Using Prefect in someone else's process, whose logging and environment stay as they are."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from urllib.request import getproxies

_LOOPBACK = "127.0.0.1,localhost,::1"
_NO_PROXY = ("no_proxy", "NO_PROXY")


def load_prefect() -> None:
    """Import Prefect so that its log goes to its server alone.

    Left to itself, it takes over the root logger and closes every handler that is open.
    """
    if "prefect.main" in sys.modules:
        return
    from prefect.logging import configuration
    from prefect.logging.handlers import APILogHandler
    from prefect.settings import get_current_settings

    # It has no setting for this. With a configuration on record, it does not try again later.
    set_up, configuration.setup_logging = configuration.setup_logging, lambda incremental=None: {}
    try:
        import_module("prefect.main")
    finally:
        configuration.setup_logging = set_up
    configuration.PROCESS_LOGGING_CONFIG["version"] = 1

    prefect = logging.getLogger("prefect")
    prefect.setLevel(prefect.level or get_current_settings().logging.level)
    prefect.addHandler(logging.NullHandler())
    prefect.propagate = False
    for runs in ("flow_runs", "task_runs"):
        prefect.getChild(runs).addHandler(APILogHandler())


class _ProxyBypass:
    """Prefect's clients take their proxy from the environment, and make no exception for loopback.

    The exception lasts while any thread needs it.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: dict[str, str | None] = {}

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._add()
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._remove()

    def _add(self) -> None:
        proxies = getproxies()
        listed = proxies.pop("no", "")
        if proxies and listed != "*":
            self._before = {name: os.environ.get(name) for name in _NO_PROXY}
            os.environ.update(dict.fromkeys(_NO_PROXY, f"{listed},{_LOOPBACK}".lstrip(",")))

    def _remove(self) -> None:
        while self._before:
            name, value = self._before.popitem()
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


loopback_unproxied = _ProxyBypass()
