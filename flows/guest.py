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
_NO_PROXY = {"no_proxy", "NO_PROXY"}

_lock = threading.Lock()
_found: list[dict[str, str]] = []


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


@contextmanager
def loopback_unproxied() -> Iterator[None]:
    """Prefect's clients take their proxy from the environment, and make no exception for loopback.

    The exception lasts while any thread needs it: the last to leave restores what the first found.
    """
    with _lock:
        _found.append({name: os.environ[name] for name in _NO_PROXY if name in os.environ})
        proxies = getproxies()
        listed = proxies.pop("no", "")
        if proxies and listed != "*":
            os.environ.update(dict.fromkeys(_NO_PROXY, f"{listed},{_LOOPBACK}".lstrip(",")))
    try:
        yield
    finally:
        with _lock:
            os.environ.update(before := _found.pop())
            for name in _NO_PROXY - before.keys():
                os.environ.pop(name, None)
