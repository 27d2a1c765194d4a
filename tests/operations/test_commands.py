"""`validate`, `prune` and `--no-prefect`, from the command line."""

import json
import resource
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest

import evenhand
from evenhand.pipeline.verify import verify_run
from evenhand.store import store
from support.audits import Workspace, applicants, scored, write_audit
from support.nights import FAIL, PASS, day, hired
from support.services import Webhook, environment

MODEL = {
    "columns": {"target": "good", "id": "id"},
    "model": {"features": ["skill"], "estimator": "logistic_regression"},
}


@pytest.fixture
def here(tmp_path, monkeypatch, capsys):
    """A workspace with no Prefect server."""
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path, capsys)


def test_validate_needs_no_data_and_no_secrets(here):
    secrets = {"data": "${WAREHOUSE}", "query": "select 1", "notify": ["${A}", "slack://${B}"]}
    write_audit(here.path, **secrets, join={"data": "${PEOPLE}", "on": "id"})
    done = here.cli("validate", ".")
    assert (done.code, done.out) == (0, "audit.yaml: hiring is valid.\n")
    assert list(here.path.iterdir()) == [here.path / "audit.yaml"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"extends": "absent.yaml"}, "extends a file that cannot be used"),
        ({"schedule": {"cron": "0 2 30 2 *"}}, "schedule.cron"),
        ({"policy": {"band": [1.25, 0.8]}}, "band"),
        ({"notify": "slak://${TOKEN}"}, "not an Apprise URL"),
        ({"contract": "absent.yaml"}, "absent.yaml"),
        ({"contract": {"expectations": [{"type": "expect_colum_to_exist"}]}}, "expect_colum_"),
        ({"name": "GOOD"}, "the same `name`"),
    ],
)
def test_validate_names_the_file_and_its_mistake(here, settings, words):
    write_audit(here.path, file="bad.yaml", **settings)
    write_audit(here.path, file="good.yaml", name="good")
    done = here.cli("validate", ".", "--json")
    (bad,) = (record for record in done.records if record["path"] == "bad.yaml")
    assert (done.code, bad["valid"]) == (2, False)
    assert words in bad["error"]
    assert "bad.yaml" in done.err


def test_a_test_is_sent_to_each_destination(here, webhook, monkeypatch):
    with Webhook() as dead:
        dead.is_down = True
        write_audit(here.path, notify=[dead.url, {"url": "${TEAM}", "on": "drift"}])
        assert "${TEAM}" in here.cli("validate", ".", "--send-test").err
        monkeypatch.setenv("TEAM", webhook.url)
        done = here.cli("validate", ".", "--send-test")
    assert (done.code, webhook.kinds) == (1, ["test"])
    assert "entry 1 did not take" in done.err
    assert webhook.TOKEN not in done.out + done.err


def test_a_test_with_no_destination_says_so(here):
    write_audit(here.path)
    assert "no test was sent" in here.cli("validate", ".", "--send-test").out


def test_a_run_without_prefect_never_loads_it_and_has_history_and_alerts(tmp_path, webhook):
    write_audit(tmp_path, applicants(0.3).assign(new=applicants().hired), notify=webhook.url)
    code = """import sys
from evenhand.cli.main import main
runs = [main(["run", "audit.yaml", "--no-prefect", "--strict"]) for _ in range(2)]
check = main(["check", "audit.yaml", "--no-prefect", "--candidate", "new"])
print(runs, check, main(["status"]), "prefect" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert (printed.splitlines()[-1], webhook.kinds) == ("[1, 1] 1 1 False", ["failure"])


def test_the_tables_are_the_same_with_and_without_prefect(workspace):
    flags = ([], ["--no-prefect"])
    one, other = (workspace.run(applicants(0.3), *each).manifest["outputs"] for each in flags)
    tables = [name for name in one if name.endswith(".parquet")]
    assert [one[name] for name in tables] == [other[name] for name in tables] != []
    assert evenhand.run("audit.yaml", prefect=False).verdict == "fail"


def test_a_refusal_without_prefect_is_recorded_and_told(here, webhook):
    done = here.run(applicants()[:0], "--no-prefect", notify=webhook.url)
    assert (done.code, done.manifest["status"], webhook.kinds) == (2, "refused", ["refusal"])


def days_kept(nights):
    return [(run.day - day(0)).days for run in nights.store.runs("hiring")]


def prune(here, *flags):
    return here.cli("prune", "--out", "runs", "--keep", "1d", *flags)


def test_prune_keeps_what_drift_and_an_open_problem_need(here, nights):
    runs = {-300: PASS, -299: FAIL, -298: PASS, -200: FAIL, -199: FAIL, -198: hired(Female=0.41)}
    for number, rows in (runs | dict.fromkeys([-127, -126, 1], hired(Female=0.41))).items():
        nights.run(number, rows)
    before = nights.open
    assert len(prune(here, "--dry-run", "--json").manifest["removed"]) == 5
    assert len(days_kept(nights)) == 9
    assert "removed 5 runs" in prune(here).out
    assert (days_kept(nights), nights.open) == ([-200, -199, -126, 1], before)


def test_prune_keeps_the_champion(here, monkeypatch):
    checks = [
        here.run(scored(n, 4000, shift, 4000 * n), "--no-prefect", command="check", **MODEL).folder
        for n, shift in enumerate([0, 0, 2, 2])
    ]
    decisions = [json.loads((run / "manifest.json").read_text())["decision"] for run in checks]
    assert decisions == ["promote", "promote", "block", "block"]
    later = datetime(2999, 1, 1, tzinfo=UTC)
    monkeypatch.setattr("evenhand.cli.prune.datetime", type("", (), {"now": lambda zone: later}))
    assert prune(here).code == 0
    assert sorted(here.path.glob("runs/hiring/*")) == checks[1::2]


def test_a_prune_that_is_killed_leaves_every_run_whole(here, nights, monkeypatch):
    def die_half_way(folder, ignore_errors=False):
        if not ignore_errors:
            (folder / "counts.parquet").unlink()
            raise KeyboardInterrupt
        real(folder, ignore_errors)

    for number in (-300, -299, 1):
        nights.run(number, PASS)
    real = shutil.rmtree
    with monkeypatch.context() as patch:
        patch.setattr(store.shutil, "rmtree", die_half_way)
        assert prune(here).code == 3
    assert [verify_run(run.location).problems for run in nights.store.runs("hiring")] == [[], []]
    assert (prune(here).code, days_kept(nights), nights.open) == (0, [1], [])
    assert not list(here.path.glob("runs/.evenhand/**/*.parquet"))


@pytest.mark.parametrize("keep", ["400", "0d", "a year"])
def test_prune_refuses_an_age_that_is_unclear(here, keep):
    assert here.cli("prune", "--keep", keep).code == 2


def test_a_full_temporary_folder_is_named(tmp_path):
    def fill_at_64_kib():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))

    people = applicants(each=20_000)
    people[["id", "sex"]].to_csv(tmp_path / "people.csv", index=False)
    write_audit(tmp_path, people.drop(columns="sex"), join={"data": "people.csv", "on": "id"})
    code = "from evenhand.readers import spill; spill.MEMORY_BYTES = 0; import evenhand.__main__"
    done = subprocess.run(
        [sys.executable, "-c", code, "run", "audit.yaml", "--no-prefect"],
        cwd=tmp_path,
        env=environment(TMPDIR=str(tmp_path)),
        preexec_fn=fill_at_64_kib,
        capture_output=True,
        text=True,
    )
    assert f"the temporary folder, {tmp_path}, which TMPDIR" in done.stderr


@pytest.mark.parametrize("lost", ["run", "manifest", "run and state"])
def test_a_check_is_refused_where_the_store_shows_that_there_was_a_champion(here, lost):
    def check(seed, shift=0):
        rows = scored(seed, 4000, shift, 4000 * seed)
        return here.run(rows, "--no-prefect", command="check", **MODEL)

    champion = check(0).folder
    if lost == "run and state":  # As in a store of an earlier release.
        assert check(1, shift=2).manifest["decision"] == "block"
        shutil.rmtree(here.path / "runs/.evenhand")
    (champion / "manifest.json").unlink() if lost == "manifest" else shutil.rmtree(champion)
    for seed in (2, 3):
        done = check(seed)
        assert (done.code, champion.name in done.err) == (2, True)
