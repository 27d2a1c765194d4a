"""Seeded sequences of whatever can happen to an audit, against a plain account of the rules."""

import random
import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import pandas as pd
import pytest

from evenhand.monitoring import delivery
from evenhand.pipeline import publish
from evenhand.pipeline.examine import examine
from evenhand.pipeline.job import make_job
from evenhand.pipeline.stages import StageRunner
from evenhand.store.store import Store
from support.nights import EMPTY, Nights, day, hired
from support.services import Webhook

GROUPS = ("Female", "Other")
KINDS = ("failure", "refusal", "crash")
RATES = {"pass": 0.5, "fail": 0.3, "unsure": 0.41}
DAMAGE = {
    "dropped": lambda rows, hit: rows[~hit],
    "blanked": lambda rows, hit: rows.assign(sex=rows["sex"].mask(hit), n=rows["n"].mask(hit, 50)),
    "one left": lambda rows, hit: pd.concat([rows[~hit], rows[hit][:1].assign(n=1)]),
}
OUTCOMES = [*((a, b) for a in RATES for b in ("pass", "fail", *DAMAGE)), "refused"]
ACCEPT = {"attribute": "sex", "group": "Other", "metric": "pp", "reason": "Known.", "down_to": 0.1}


class Killed(BaseException):
    pass


@dataclass
class Rules:
    """For each problem, the days that showed it and whether it is open."""

    days: dict = field(default_factory=dict)
    open: dict = field(default_factory=dict)
    owes_recovery: bool = False
    news: list = field(default_factory=list)

    def show(self, problem, on):
        known = self.days.setdefault(problem, set())
        if problem in self.open:
            self.open[problem] |= {on} - known
        elif on not in known:
            self.open[problem], self.owes_recovery = {on}, True
            self.news.append(problem)

    def clear(self, problem, on):
        if problem in self.open and on >= max(self.open[problem]):
            self.days[problem] |= self.open.pop(problem)
            return True
        self.open.get(problem, set()).discard(on)
        return False

    def complete(self, results, on):
        is_edited = False
        for problem, result in {"refusal": "pass", "crash": "pass", **results}.items():
            if result == "pass":
                self.clear(problem, on)
            if result == "accepted":
                is_edited = self.clear(problem, on)
            if result == "fail":
                self.show(problem, on)
            else:
                self.days.get(problem, set()).discard(on)
        self.news += ["edit"] * is_edited
        if self.owes_recovery and not self.open:
            self.owes_recovery = False
            self.news += ["recovery"] * (not is_edited)


@pytest.fixture(scope="module")
def examined(tmp_path_factory):
    """Each outcome, with and without an acceptance, examined once."""
    nights, found = Nights(tmp_path_factory.mktemp("outcomes")), {}
    accept = [ACCEPT | {"until": date.today() + timedelta(9)}]  # noqa: DTZ011
    for accepts in (False, True):
        path = nights.edit(policy={"accept": accept * accepts})
        for outcome in OUTCOMES:
            rates = dict(zip(GROUPS, map(RATES.get, outcome), strict=False))
            rows = (
                EMPTY if outcome == "refused" else hired(**rates | {"Other": rates["Other"] or 0.5})
            )
            if damage := DAMAGE.get(outcome[1]):
                rows = damage(rows, rows["sex"] == "Other")
            rows.to_csv(nights.folder / f"{day(1)}.csv", index=False)
            job = make_job("audit", str(path), out=nights.store.root, day=day(1))
            found[outcome, accepts] = examine(job, StageRunner())
    return found


def on_day(found, on, store):
    moved = replace(found, job=replace(found.job, day=on, store=store))
    if not found.counted:
        return moved
    context = replace(found.counted.context, day=on)
    return replace(moved, counted=replace(found.counted, context=context))


def kill(*arguments):
    raise Killed


def publish_and_kill(*arguments, publish=Store.publish):
    publish(*arguments)
    raise Killed


def heard(webhook):
    """The problems that each alert told of, in order."""
    told = []
    for kind, alert in zip(webhook.kinds, webhook.alerts, strict=True):
        groups = [
            g for g in GROUPS if re.search(rf"rate of {g}[\w ]* \(sex\) fails", alert["message"])
        ]
        told += groups if kind == "failure" else [kind]
    return told


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in range(1, 14))]
)
def test_status_is_clear_only_when_nothing_is_open_and_each_problem_is_told_once(
    seed, examined, nights, monkeypatch
):
    monkeypatch.setattr(publish, "render_reports", lambda view: {})
    chance, rules, latest, accepts = random.Random(seed), Rules(), 1, False
    with ExitStack() as stack:
        hooks = [stack.enter_context(Webhook()) for _ in range(2)]
        nights.edit(notify=[{"url": hook.url, "on": [*KINDS, "recovery"]} for hook in hooks])
        store, audit = nights.store, nights.audit
        for _ in range(40):
            hooks[1].is_down ^= chance.random() < 0.2
            accepts ^= chance.random() < 0.1
            latest += chance.choice([0, 1, 1, 2])
            on = day(latest - chance.choice([0, 0, 0, 1, 3]))
            outcome = chance.choice(
                [*OUTCOMES, *[("pass", "pass"), ("pass", "fail")] * 5, *["refused", "crashed"] * 2]
            )
            killed = chance.choice(
                [*[None] * 7, "before the run", "after the run", "before sending"]
            )

            if outcome == "crashed":
                delivery.report_crash(store, audit, "Out of memory.", on)
                rules.show("crash", on)
            else:
                with monkeypatch.context() as patch, suppress(Killed):
                    if killed == "before the run":
                        patch.setattr(Store, "publish", kill)
                    if killed == "after the run":
                        patch.setattr(Store, "publish", publish_and_kill)
                    publish.publish_run(on_day(examined[outcome, accepts], on, store))
                    if not killed:
                        delivery.send_alerts(store, audit)
                if killed == "before the run":
                    pass
                elif outcome == "refused":
                    rules.show("refusal", on)
                else:
                    results = dict(zip(GROUPS, outcome, strict=True))
                    is_accepted = accepts and results["Other"] != "pass"
                    rules.complete(results | ({"Other": "accepted"} if is_accepted else {}), on)

            problems = [one for one in nights.open if one.kind in KINDS]
            began = {one.subject.group or one.kind: one.began for one in problems}
            assert began.keys() == rules.open.keys()
            assert all(began[problem] in days for problem, days in rules.open.items())
            for hook in hooks:
                assert heard(hook) == rules.news[: len(heard(hook))]
        hooks[1].is_down = False
        delivery.send_alerts(store, audit)
    assert heard(hooks[0]) == heard(hooks[1]) == rules.news
    assert len(rules.news) > 5
