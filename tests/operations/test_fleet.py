"""Audit files that come, break, are mended and go while they are served."""

from datetime import UTC, datetime, timedelta

import pytest

from evenhand.flows.fleet import Fleet
from evenhand.monitoring.catch_up import note_if_missed
from evenhand.monitoring.delivery import send_alerts
from evenhand.status.audits import present_statuses
from support.audits import write_audit
from support.nights import FAIL, PASS, Nights


def served(nights):
    fleet = Fleet([nights.folder], nights.store, print)
    fleet.load()
    return fleet


def problems(nights, now=None):
    statuses = present_statuses(nights.store, now or datetime.now(UTC))
    return {status.name: status.problems for status in statuses}


def test_an_audit_that_has_yet_to_run_has_its_metrics(nights):
    nights.edit()
    served(nights)
    assert problems(nights) == {"hiring": []}


@pytest.mark.parametrize("damage", ["{name: [", "", "name: other\npolcy: {}"])
def test_a_file_that_is_broken_is_refused_under_its_last_name_and_owners(nights, webhook, damage):
    nights.run(1, PASS, notify=webhook.url)
    write_audit(nights.folder, file="spare.yaml", name="spare")
    fleet = Fleet([nights.edit(), nights.folder], nights.store, print)
    fleet.load()
    nights.edit().write_text(damage)
    for _ in range(2):
        fleet.load()
    assert (problems(nights), webhook.kinds) == ({"hiring": ["refusal"], "spare": []}, ["refusal"])
    nights.edit()
    fleet.load()
    assert (problems(nights)["hiring"], webhook.kinds) == ([], ["refusal", "recovery"])


def test_a_served_file_that_an_edit_has_emptied_is_not_taken_for_a_contract(nights):
    path = nights.edit()
    write_audit(nights.folder, file="spare.yaml", name="spare")
    fleet = served(nights)
    path.write_text("name: hiring")
    fleet.load()
    assert problems(nights)["hiring"] == ["refusal"]


def test_after_a_restart_the_store_knows_the_name_and_the_owners(nights, webhook, monkeypatch):
    monkeypatch.setenv("TEAM", webhook.url)
    nights.run(1, FAIL, notify="${TEAM}")
    nights.edit().write_text("\t{[")
    served(nights)
    assert problems(nights) == {"hiring": ["failure", "refusal"]}
    nights.edit()
    served(nights)
    assert (problems(nights), webhook.kinds) == ({"hiring": ["failure"]}, ["failure", "refusal"])


def test_a_new_file_with_a_yaml_error_tells_the_owners_that_it_names(nights, webhook):
    fleet = served(Nights(nights.edit().parent))
    text = f"name: loans\ndata: [oops\nnotify:\n  - {webhook.url}\n"
    (nights.folder / "new.yaml").write_text(text)
    (nights.folder / "torn.yaml").write_text("name: [")
    fleet.load()
    assert problems(nights) == {"hiring": [], "loans": ["refusal"], "torn.yaml": ["refusal"]}
    assert "new.yaml is not valid YAML" in webhook.alerts[0]["message"]
    (nights.folder / "torn.yaml").unlink()
    fleet.load()
    assert problems(nights)["torn.yaml"] == []


def test_a_copy_with_the_same_name_does_not_stop_the_audit_that_is_served(nights):
    first = nights.edit()
    fleet = served(nights)
    write_audit(nights.folder, file="a copy.yaml")
    fleet.load()
    assert list(fleet.audits) == [first]
    assert problems(nights) == {"hiring": [], "a_copy.yaml": ["refusal"]}


def test_a_name_that_belongs_to_a_file_elsewhere_is_not_served(tmp_path):
    first, second = (Nights(tmp_path / name, out=tmp_path / "runs") for name in "ab")
    first.run(1, FAIL)
    second.edit()
    assert "belongs to" in str(*served(second).refusals.values())
    assert problems(first) == {"hiring": ["failure"], "audit.yaml": ["refusal"]}


def test_a_folder_that_empties_has_not_retired_its_audits(nights, webhook):
    path = nights.edit(notify=webhook.url)
    fleet = served(nights)
    path.unlink()
    fleet.load()
    assert (problems(nights), webhook.kinds) == ({"hiring": ["refusal"]}, ["refusal"])


def test_an_audit_is_overdue_by_its_present_schedule(nights):
    nights.run(1, PASS, schedule={"cron": "* * * * *"})
    later = datetime.now(UTC) + timedelta(days=1)
    assert problems(nights, later) == {"hiring": ["overdue"]}
    nights.edit(schedule=None)
    store, audit = nights.store, nights.audit
    send_alerts(store, audit, lambda state: note_if_missed(store, audit, later, state))
    assert problems(nights, later) == {"hiring": []}
