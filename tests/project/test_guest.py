"""Using evenhand from Python leaves the host's process as it was."""

import json
import subprocess
import sys

import pytest

from support.audits import scored, write_audit
from support.services import environment, free_port

HOST = """
import csv, json, logging, os, sys, warnings

logging.basicConfig(filename="host.log", filemode="w", level=logging.INFO, format="%(message)s")
THEIRS = ["", "uvicorn", "fastapi", "urllib3", "apprise", "distributed", "great_expectations",
          "fairlearn", "matplotlib", "httpx", "tornado", "py.warnings"]


def state():
    found = {
        "filters": warnings.filters,
        "showwarning": warnings.showwarning,
        "csv": csv.field_size_limit(),
        "excepthook": sys.excepthook,
        "logging": (logging.root.manager.disable, logging.getLoggerClass()),
        **{f"${name}": value for name, value in os.environ.items()},
    }
    for logger in map(logging.getLogger, THEIRS):
        handlers = [h for h in logger.handlers if not isinstance(h, logging.NullHandler)]
        found[logger.name] = logger.level, handlers, logger.propagate, logger.disabled
    return {key: repr(value) for key, value in found.items()}


def note(step):
    global before
    after = state()
    for key in before.keys() | after.keys():
        if before.get(key) != after.get(key):
            changes[key] = step, after.get(key)
    before = after


before, changes = state(), {}
import evenhand
columns = {"target": "good", "score": "skill"}
settings = {"positive": "yes", "protected": {"sex": "Male"}, "threshold": 0}
evenhand.parity_table("data.csv", **columns, **settings)
note("parity_table")
study = {"sensitive": "sex", "repeats": 2}
evenhand.audit("data.csv", columns=columns, mitigation=study, **settings).to_html()
note("audit")
evenhand.model_fairness("data.csv", protected="sex", target="good", predictions="hired")
note("model_fairness")
evenhand.fit_rule([0.1, 0.9, 0.2, 0.8] * 20, [0, 1, 0, 1] * 20, list("aabb") * 20)
note("fit_rule")
assert evenhand.run("audit.yaml").verdict == "fail"
note("run")
try:
    evenhand.run("audit.yaml", dask="not://an address")
except evenhand.RefusedError:
    note("run on a cluster")
evenhand.check("audit.yaml", candidate="skill")
note("check")
logging.info("still heard")
print(json.dumps(changes))
"""
TELEMETRY = {
    "$DO_NOT_TRACK",
    "$GX_ANALYTICS_ENABLED",
    "$PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY",
    "$PREFECT_SERVER_ANALYTICS_ENABLED",
}
# scikit-learn sets these as it loads, or two OpenMP libraries in one process could abort it.
ALLOWED = {*TELEMETRY, "$KMP_DUPLICATE_LIB_OK", "$KMP_INIT_AT_FORK"}


@pytest.mark.slow
def test_the_host_keeps_its_environment_loggers_filters_and_limits(
    tmp_path, prefect_server, webhook
):
    rule = {"type": "expect_column_mean_to_be_between"}
    contract = {"expectations": [rule | {"kwargs": {"column": "skill", "max_value": 9}}]}
    (tmp_path / "contract.yaml").write_text(json.dumps(contract))
    write_audit(
        tmp_path,
        scored(0, shift=1).assign(
            hired=["yes", "no"] * 1000, remark=["long\n" * 50_000] + [""] * 1999
        ),
        columns={"target": "good", "score": "skill"},
        threshold=0,
        contract="contract.yaml",
        notify=webhook.url,
    )
    # Nothing listens at the proxy, so a request that went there would fail.
    proxied = {
        "HTTP_PROXY": f"http://127.0.0.1:{free_port()}",
        "NO_PROXY": "example.org",
        "no_proxy": "",
    }
    done = subprocess.run(
        [sys.executable, "-c", HOST],
        cwd=tmp_path,
        env=environment(**prefect_server.client_settings, **proxied),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    changes = json.loads(done.stdout)
    assert {key: change for key, change in changes.items() if key not in ALLOWED} == {}, changes
    assert webhook.kinds == ["failure"]
    log = (tmp_path / "host.log").read_text()
    assert log.endswith("still heard\n")
    assert webhook.TOKEN not in log
