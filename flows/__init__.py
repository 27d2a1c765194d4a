"""Prefect flows, which only put tasks in order, and the means to start them."""

import evenhand.tasks  # noqa: F401 (turns telemetry off before Prefect loads)
