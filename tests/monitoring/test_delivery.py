import json
import logging
import threading
from datetime import timedelta
from urllib.parse import unquote_plus

import pandas as pd
import pytest
import requests

from evenhand.errors import RefusedError
from evenhand.monitoring.delivery import report_event, send_alerts
from evenhand.monitoring.messages import check_message
from evenhand.pipeline.ownership import load_owners
from support.nights import EMPTY, FAIL, PASS, hired
from support.services import Webhook


class Killed(BaseException):
    pass


def tell(nights, *messages):
    for message in messages:
        report_event(nights.store, nights.audit, "crash", message)


def report_check(store, audit, check):
    report_event(store, audit, "failure", check_message(check.view), check.folder.run_id)


def texts(alerts):
    return [alert["message"].partition("\n")[0] for alert in alerts]


def test_an_alert_can_be_acted_on_alone(nights, webhook):
    def by_job(cooks):
        jobs = {"cook": hired(Female=cooks), "clerk": PASS}
        return pd.concat(rows.assign(job=job) for job, rows in jobs.items())

    link = "https://audits.example/{name}/{run}/report.html"
    nights.run(1, by_job(0.49), name="new hires", strata="job", notify=webhook.url, report_url=link)
    run = nights.run(2, by_job(0.1)).folder.run_id
    (alert,) = webhook.alerts
    opening, finding, _, _, report = alert["message"].splitlines()
    assert opening == "new hires fails on the data of 2026-01-02."
    assert finding.startswith("The selection rate of Female (sex) fails. 30.0% of women")
    assert "That is 0.60 times the rate" in finding
    assert "95% interval is 0.57 to 0.63." in finding
    assert "The gap is clearest where job is cook, at 0.20 (0.17 to 0.23)." in finding
    assert "worse off" not in finding.lower()
    assert "It was 0.99 on 2026-01-01. The gap in selection rate for women concen" in finding
    assert report == f"Report: https://audits.example/new%20hires/{run}/report.html"


@pytest.mark.parametrize(("positive_is", "harmed"), [("good", "Female"), ("bad", "Male")])
def test_an_alert_says_who_is_worse_off_in_the_audits_own_words(nights, positive_is, harmed):
    wording = {"positive": "flagged", "people": "claimants"}
    (alert,) = nights.run(1, FAIL, positive_is=positive_is, wording=wording).manifest["alerts"]
    rates = "30.0% of Female claimants were flagged, against 50.0% of Male claimants."
    assert rates in alert["message"]
    assert f"Worse off: {harmed} claimants." in alert["message"]
    assert nights.open[0].worse_off == harmed


def test_a_new_model_version_that_hurts_one_group_is_named_on_its_first_night(nights):
    old = hired(9000).assign(version="v1")
    nights.run(1, old, strata="version")
    both = pd.concat([old, hired(1000, Female=0.25).assign(version="v2")])
    (alert,) = nights.run(2, both).manifest["alerts"]
    assert "of Female (sex) where version is v2 fails." in alert["message"]
    assert "That is 0.50 times" in alert["message"]
    assert "Over all rows it was 1.00 on 2026-01-01." in alert["message"]
    assert (nights.alerts(3, both), nights.alerts(4, old)) == ([], [])


def test_an_alert_says_that_an_acceptance_has_expired(nights):
    known = {"attribute": "sex", "group": "Female", "metric": "pp", "reason": "Known."}
    run = nights.run(1, FAIL, policy={"accept": [known | {"until": "2020-01-01"}]})
    assert "Its acceptance expired on 2020-01-01." in run.manifest["alerts"][0]["message"]


def test_a_blocked_check_names_its_candidate_and_reason(nights, webhook):
    rows = FAIL.assign(new=FAIL.hired, good=FAIL.hired)
    columns = {"prediction": "hired", "count": "n", "target": "good", "candidate": "new"}
    check = nights.publish(1, rows, kind="check", columns=columns, notify=webhook.url)
    report_check(nights.store, nights.audit, check)
    message = webhook.alerts[0]["message"]
    assert message.startswith("The candidate for hiring, the column new, is blocked.")
    assert "Female (sex) fails." in message
    assert "That is 0.60 times" in message
    assert message.endswith(f"Run: {check.folder.run_id}")


def test_a_blocked_check_tells_of_each_test_once_and_links_its_report(nights, webhook):
    rows = pd.concat(FAIL.assign(new=FAIL.hired, good=FAIL.hired, job=job) for job in "abc")
    columns = {"prediction": "hired", "count": "n", "target": "good", "candidate": "new"}
    nights.edit(columns=columns, strata="job", notify=webhook.url, report_url="https://x/{run}")
    check = nights.publish(1, rows, kind="check")
    report_check(nights.store, load_owners(nights.edit(schedule="mistyped")), check)
    message = webhook.alerts[0]["message"]
    assert message.count("The selection rate of Female") == 1
    assert "it fails in 2 more of the strata" in message
    assert message.endswith(f"Report: https://x/{check.folder.run_id}")


def test_a_later_telling_does_not_pass_off_old_figures_as_the_latest(nights, webhook):
    for number, rows in enumerate([PASS, FAIL, hired(Female=0.1)], 1):
        nights.run(number, rows)
    nights.edit(notify=webhook.url)
    send_alerts(nights.store, nights.audit)
    latest, first = webhook.alerts[0]["message"].split(" From its first alert: ")
    assert "is 0.20 times" in latest
    assert first.startswith("It was 1.00 on 2026-01-01.")


def test_each_destination_gets_its_own_kinds(nights, webhook):
    with Webhook() as pager:
        nights.edit(notify=[webhook.url, {"url": pager.url, "on": ["failure", "crash"]}])
        runs = [nights.run(number, rows) for number, rows in enumerate([EMPTY, FAIL, PASS], 1)]
    assert (webhook.kinds, pager.kinds) == (["refusal", "failure", "recovery"], ["failure"])
    assert nights.status.unsent_alerts == 0
    assert runs[0].manifest["audit"]["notify"][1] == {
        "url": "json://...",
        "on": ["failure", "crash"],
    }


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"notify": {"url": "json://x/secret", "on": "failures"}}, "notify.on"),
        ({"notify": {"url": "json://x/secret", "remind": 7}}, "a number and a unit"),
        ({"notify": "slak://secret/b/c"}, "entry 1 is not an Apprise URL"),
        ({"notify": "json://x/secret, slak://b"}, "entry 1 is not an Apprise URL"),
        ({"report_url": "https://x/{day}"}, "{name} and {run}"),
    ],
)
def test_a_mistake_in_where_alerts_go_is_refused(nights, settings, words):
    with pytest.raises(RefusedError, match=words) as refusal:
        nights.run(1, PASS, **settings)
    assert "secret" not in str(refusal.value)


def test_a_problem_that_stays_open_is_told_again_where_that_was_asked_for(nights, webhook):
    def after(days):
        def age(state):
            for problem in state.open.values():
                problem.told = {to: when - timedelta(days) for to, when in problem.told.items()}

        send_alerts(nights.store, nights.audit, age)
        return len(webhook.alerts)

    with Webhook() as once:
        nights.run(1, FAIL, notify=[{"url": webhook.url, "remind": "7d"}, once.url])
        assert [after(6), after(1), after(6)] == [1, 2, 2]
        webhook.is_down = True
        assert [after(7), after(7)] == [2, 2]
        webhook.is_down = False
        assert after(0) == 3
        nights.run(2, PASS)
    assert after(7) == 4
    assert texts(webhook.alerts)[1] == "Still open, since 2026-01-01, and last seen on 2026-01-01:"
    assert once.kinds == ["failure", "recovery"]


def test_a_destination_that_is_added_hears_of_what_is_open(nights, webhook):
    nights.run(1, FAIL)
    for number in (2, 3):
        nights.run(number, FAIL, notify=webhook.url)
    assert webhook.kinds == ["failure"]


def test_a_destination_that_was_taken_out_while_dead_hears_when_it_is_put_back(nights, webhook):
    webhook.is_down = True
    nights.run(1, FAIL, notify=webhook.url)
    webhook.is_down = False
    for notify in ([], webhook.url, [], webhook.url):
        nights.edit(notify=notify)
        send_alerts(nights.store, nights.audit)
    assert webhook.kinds == ["failure"]


def test_a_groups_name_cannot_mention_or_link(nights, webhook):
    nights.run(1, FAIL.replace({"Female": "<!channel> [x](y) @here"}), notify=webhook.url)
    message = webhook.alerts[0]["message"]
    assert "channel" in message
    assert not any(markup in message for markup in ("<!", "](", "@here"))


@pytest.mark.parametrize("limit", [32_768, 1_000], ids=["known", "not known"])
def test_an_alert_too_long_for_its_service_is_cut_and_holds_up_no_other(nights, webhook, limit):
    webhook.refuses = lambda alert: len(alert["message"]) > limit
    nights.edit(notify=webhook.url)
    tell(nights, "long " * 10_000, "short")
    long, short = webhook.alerts
    assert long["message"].endswith("…")
    assert texts([short]) == ["short"]


def test_a_dead_target_among_several_brings_the_others_no_repeat(nights, webhook):
    def of(topic):
        return texts(alert for alert in webhook.alerts if alert["topic"] == topic)

    webhook.refuses = lambda alert: alert["topic"] == "dead"
    nights.edit(notify=f"ntfy://127.0.0.1:{webhook.server_port}/one/dead/two?mode=private")
    tell(nights, "first", "second")
    assert (of("one"), of("two"), of("dead")) == (["first", "second"],) * 2 + ([],)
    webhook.refuses = lambda alert: (alert["topic"], texts([alert])) == ("dead", ["first"])
    send_alerts(nights.store, nights.audit)
    assert of("dead") == []
    webhook.refuses = lambda alert: False
    tell(nights, "third")
    assert of("one") == of("two") == of("dead") == ["first", "second", "third"]


def test_a_dead_url_in_one_entry_brings_the_other_no_repeat(nights, webhook):
    with Webhook() as dead:
        dead.is_down = True
        nights.edit(notify=f"{dead.url}, {webhook.url}")
        tell(nights, "first", "second")
        nights.edit(notify=webhook.url)
        tell(nights, "third")
    assert texts(webhook.alerts) == ["first", "second", "third"]


def test_a_kill_while_sending_repeats_nothing_that_had_gone(nights, webhook, monkeypatch):
    from apprise.plugins.custom_json import NotifyJSON

    def send(service, body, **options):
        if body.startswith("third"):
            raise Killed
        return real(service, body, **options)

    webhook.is_down, real = True, NotifyJSON.send
    nights.edit(notify=webhook.url)
    tell(nights, "first", "second", "third")
    webhook.is_down = False
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(NotifyJSON, "send", send)
        send_alerts(nights.store, nights.audit)
    send_alerts(nights.store, nights.audit)
    assert texts(webhook.alerts) == ["first", "second", "third"]


def test_the_hosts_loggers_stay_as_they_were_and_never_get_the_url(nights, webhook, caplog):
    def log_from_the_host(alert):
        assert threading.current_thread() is not threading.main_thread()
        logging.getLogger("urllib3").warning("the host's own request")

    caplog.set_level(1)
    webhook.refuses = log_from_the_host
    nights.edit(notify=webhook.url)
    tell(nights, "first")
    logging.getLogger("apprise").info("afterwards")
    loud = [record for record in caplog.records if record.name.startswith(("apprise", "urllib3"))]
    assert [record.message for record in loud] == ["the host's own request", "afterwards"]
    assert {logging.getLogger(name).level for name in ("apprise", "urllib3")} == {logging.NOTSET}
    assert not caplog.handler.filters


@pytest.fixture
def posted(monkeypatch):
    """What Apprise would post to any service. Nothing leaves the process."""
    bodies = []

    def post(_session, method, url, data=None, json=None, **options):
        bodies.append(str(data or json))
        answer = requests.Response()
        answer.status_code, answer._content = 200, b'{"ok": true, "requestId": "1"}'
        return answer

    monkeypatch.setattr(requests.Session, "request", post)
    return bodies


PAGERDUTY = "pagerduty://routing@key"


@pytest.mark.parametrize(
    "url",
    [
        "workflows://teams.invalid/workflow/signature",
        f"discord://{'1' * 24}/{'t' * 64}",
        f"wxteams://{'t' * 80}",
        "tgram://123456789:abcdefg_hijklmnop/100",
        f"twilio://AC{'a' * 32}:{'b' * 32}@15551230000/15551230001",
        PAGERDUTY,
    ],
    ids=lambda url: url.partition(":")[0],
)
@pytest.mark.parametrize("length", [100, 925, 1900, 5000])
def test_the_link_is_whole_however_a_service_escapes_and_cuts(nights, posted, url, length):
    nights.edit(notify=url, report_url="https://audits.example/{name}/{run}/report.html")
    run = "20260103T020004.118220Z_2026-01-02"
    report_event(nights.store, nights.audit, "failure", ("0.6 (a_b) <c>. " * 400)[:length], run)
    sent = unquote_plus(posted[-1]).replace("\\", "")
    assert f"https://audits.example/hiring/{run}/report.html" in sent


@pytest.mark.parametrize(
    ("url", "actions"),
    [
        (PAGERDUTY, ["trigger"]),
        (f"{PAGERDUTY}?action=map&dedup=hiring", ["trigger", "resolve"]),
        ("opsgenie://key", [None]),
        ("jira://key", [None]),
    ],
)
def test_a_recovery_closes_an_incident_or_is_not_sent_to_a_pager(nights, posted, url, actions):
    nights.run(1, FAIL, notify=url)
    assert nights.alerts(2, PASS) == ["recovery"]
    assert [json.loads(body).get("event_action") for body in posted] == actions
    assert nights.status.unsent_alerts == 0
