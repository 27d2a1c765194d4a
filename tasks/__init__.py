"""Prefect tasks: thin, one library call each.

Prefect reads these settings as it is imported, so they are made before any module here loads.
"""

import os

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
os.environ.update(NO_TELEMETRY)
