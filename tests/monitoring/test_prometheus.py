import json
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack
from datetime import UTC, datetime

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from evenhand.cli.main import main
from evenhand.errors import RefusedError
from evenhand.status.prometheus import metrics_text, serve_metrics
from evenhand.store.store import Store
from support.nights import EMPTY, FAIL, PASS
from support.shared import ROOT

RULES = ROOT / "deployments" / "prometheus-rules.yml"
AWKWARD = 'Fe"male\\ {x}'

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="Prometheus is not installed.",
)


def get(port, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/{path}") as answer:
        return answer.read().decode()


def value(text, name, **labels):
    (found,) = (
        sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"evenhand_{name}" and labels.items() <= sample.labels.items()
    )
    return found


def test_status_prints_the_metrics(nights, capsys):
    test = nights.run(2, FAIL.replace({"Female": AWKWARD})).table("tests").iloc[0]
    assert main(["status", "--out", nights.store.root, "--prometheus"]) == 0
    text, labels = capsys.readouterr().out, {"audit": "hiring", "group": AWKWARD, "against": "Male"}
    figures = [value(text, name, **labels) for name in ("parity_lower", "parity", "parity_upper")]
    assert figures == [test.parity_lb, pytest.approx(0.6), test.parity_ub]
    assert [value(text, "verdict", verdict=verdict) for verdict in ("pass", "fail")] == [0, 1]
    assert [value(text, "open_problems", kind=kind) for kind in ("failure", "crash")] == [1, 0]
    began = datetime(2026, 1, 2, tzinfo=UTC).timestamp()
    assert value(text, "problem_since_timestamp_seconds") == began
    assert value(text, "rows", stage="audited") == 4000
    assert 0 < datetime.now(UTC).timestamp() - value(text, "last_run_timestamp_seconds") < 600


def test_the_server_is_on_loopback_and_follows_the_store(nights):
    with serve_metrics(nights.store, 0) as port:
        sockets = psutil.Process().net_connections()
        assert {one.laddr.ip for one in sockets if one.laddr.port == port} == {"127.0.0.1"}
        assert "hiring" not in get(port, "metrics")
        nights.run(1, EMPTY)
        assert value(get(port, "metrics"), "verdict", verdict="refused") == 1
        with pytest.raises(RefusedError, match="another --metrics-port"), ExitStack() as stack:
            stack.enter_context(serve_metrics(nights.store, port))


def test_a_store_that_cannot_be_read_fails_the_scrape(nights):
    nights.run(1, PASS)
    state = nights.folder / "runs/.evenhand/audits/hiring/state.json"
    state.unlink()
    state.mkdir()
    with serve_metrics(nights.store, 0) as port, pytest.raises(urllib.error.HTTPError, match="500"):
        get(port, "metrics")


def test_a_store_that_vanishes_fails_the_scrape_even_if_a_run_makes_its_folder_again(nights):
    nights.run(1, FAIL)
    served = nights.store
    served.mark()
    with serve_metrics(served, 0) as port:
        (nights.folder / "runs").rename(nights.folder / "aside")
        for _ in range(2):
            with pytest.raises(urllib.error.HTTPError, match="500"):
                get(port, "metrics")
            nights.run(2, PASS)
        shutil.rmtree(nights.folder / "runs")
        (nights.folder / "aside").rename(nights.folder / "runs")
        assert value(get(port, "metrics"), "open_problems", kind="failure") == 1


def test_a_scrape_reads_no_more_for_a_longer_history(nights, monkeypatch):
    def requests():
        store, asked = nights.store, []
        with monkeypatch.context() as patch:
            for owner, name in ((type(store.system), "cat_file"), (Store, "_list")):
                real = getattr(owner, name)
                patch.setattr(owner, name, lambda *a, real=real: asked.append(a[1]) or real(*a))
            text = metrics_text(store)
        assert f"{store.root}/hiring" not in asked, "the runs are not listed"
        return len(asked), value(text, "parity", group="Female")

    nights.run(5, PASS)
    assert requests() == (2 + 3, 1)
    for number in (6, 7, 8, 9):
        nights.run(number, FAIL)
    assert requests() == (2 + 3, pytest.approx(0.6))
    nights.run(2, PASS)
    assert requests() == (2 + 5, pytest.approx(0.6))


def test_a_failed_scrape_logs_no_librarys_message(nights, monkeypatch, capfd):
    secret = "token=MARKED"

    def refuse(_store):
        raise OSError(secret)

    monkeypatch.setattr(type(nights.store), "audit_names", refuse)
    with serve_metrics(nights.store, 0) as port, pytest.raises(urllib.error.HTTPError, match="500"):
        get(port, "metrics")
    log = capfd.readouterr().err
    assert "OSError" in log
    assert secret not in log


@needs_prometheus
def test_promtool_accepts_the_metrics(nights, capsys):
    nights.run(1, FAIL.replace({"Female": AWKWARD}))
    main(["status", "--out", nights.store.root, "--prometheus"])
    text = capsys.readouterr().out
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


@needs_prometheus
@pytest.mark.parametrize(
    ("series", "values", "minute", "alert"),
    [
        ('up{job="evenhand"}', "1x70", 70, None),
        ('up{job="evenhand"}', "1 0x3 1x9", 10, None),
        ('up{job="evenhand"}', "1 0x9", 7, "Down"),
        ('up{job="other"}', "1x9", 7, "Down"),
        ('evenhand_open_problems{kind="failure"}', "0 0", 1, None),
        ('evenhand_open_problems{kind="failure"}', "0 2", 1, "AuditFails"),
        ('evenhand_open_problems{kind="overdue"}', "0 1", 1, "AuditIsNotRunning"),
        ('evenhand_open_problems{kind="data_change"}', "0 1", 1, "AuditHasShifted"),
        ('evenhand_open_problems{kind="failure"}', "1 1 stale", 60, "AuditFails"),
        ("evenhand_unsent_alerts", "0x9 stale", 12, None),
        ("evenhand_unsent_alerts", "0x9 stale", 20, "AuditIsGone"),
        ("evenhand_unsent_alerts", "1x70", 30, None),
        ("evenhand_unsent_alerts", "1x70", 70, "AlertsAreStuck"),
    ],
)
def test_each_rule_fires_when_it_should(tmp_path, series, values, minute, alert):
    given = {series: values} | ({} if "up" in series else {'up{job="evenhand"}': "1x70"})
    firing = [{"labels": f'{{alertname="Evenhand{alert}"}}', "value": 1}] if alert else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in given.items()],
        "promql_expr_test": [{"expr": query, "eval_time": f"{minute}m", "exp_samples": firing}],
    }
    (tmp_path / "case.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [case]}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "case.yml"], check=True)
