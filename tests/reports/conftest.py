import html
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import evenhand
from evenhand.analyses import ANALYSES
from evenhand.document.view import View
from evenhand.pipeline.analyses import audit_model
from evenhand.pipeline.judging import tests_of as policy_tests
from evenhand.pipeline.judging import verdicts_of
from evenhand.policy.attributes import Attribute
from evenhand.render.report import render_reports
from evenhand.settings import parse_settings
from evenhand.store.manifest import MANIFEST, Basis, Manifest, RowCounts, seal, sha256
from evenhand.store.run_folder import new_run_id
from evenhand.store.store import Store
from evenhand.store.tables import to_parquet

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
CELLS = [(False, False), (False, True), (True, False), (True, True)]
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=https://example.invalid/a onerror=alert(1)>',
    "**bold** | [link](https://example.invalid) `code` _it_ ~~x~~ $x$ &amp;",
    "1. www.example.invalid a@example.invalid",
    "{{ 7 * 7 }} [red]x[/red]",
    "女性",
    "نساء",
    "W" * 200,
]


@dataclass
class Made:
    manifest: Manifest
    tables: dict

    @property
    def view(self):
        return View(self.manifest, self.tables)

    @property
    def html(self):
        return render_reports(self.view)["report.html"].decode()

    @property
    def markdown(self):
        return render_reports(self.view)["report.md"].decode()

    @property
    def text(self):
        body = self.html.partition("<body>")[2]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())

    def publish(self, out):
        files = {f"{name}.parquet": to_parquet(table) for name, table in self.tables.items()}
        outputs = {name: sha256(content) for name, content in files.items()}
        files[MANIFEST] = seal(self.manifest.model_copy(update={"outputs": outputs}))
        store = Store(str(out))
        with store.lock(self.manifest.name):
            return store.publish(self.manifest.name, self.manifest.run_id, files)


def count_table(groups, **columns):
    """From each group's tn, fp, fn and tp."""
    rows = [
        {"team": group, "actual": actual, "predicted": predicted, "n": n}
        for group, people in groups.items()
        for (actual, predicted), n in zip(CELLS, people, strict=True)
        if n
    ]
    table = pd.DataFrame(rows).astype({"team": "str", "actual": "boolean"})
    return table.assign(**{"model": "baseline", "stratum": None, "day": None, **columns})


def make_run(groups, *, facts=None, tables=None, days_ago=0, **settings):
    """A run on groups or on a count table, whose first group is the privileged one."""
    counts = groups if isinstance(groups, pd.DataFrame) else count_table(groups)
    privileged, first_model = counts["team"].iloc[0], counts["model"].iloc[0]
    given = {
        "name": "hiring",
        "data": "rows.csv",
        "columns": {"target": "good", "prediction": "hired"},
        "positive": "yes",
        "protected": {"team": {"privileged": privileged}},
    }
    audit = parse_settings(audit_model(), given | settings, "The test's audit")
    kind = "audit" if first_model == "baseline" else "check"
    analyses = [each.of(audit) for each in ANALYSES if each.of(audit).applies(audit, kind)]
    analyses = [each for each in analyses if not each.summaries]  # The others need rows.
    made = {each.name: each.model_dump(mode="json") for each in analyses} | {"study": {}}
    basis = Basis.of(audit, [Attribute("team", ("team",), privileged)], NOW, analyses=made)
    outputs = [each.compute({"counts": counts}, basis) for each in analyses]
    tested = {name: table for tables in outputs for name, table in tables.items()}
    tested["tests"] = policy_tests(outputs, basis)
    people = int(counts["n"][counts["model"] == first_model].sum())
    when = NOW - timedelta(days=days_ago)
    verdicts = verdicts_of(tested["tests"], {"counts": counts}, basis)
    known = {
        "kind": kind,
        "name": audit.name,
        "run_id": new_run_id(when, kind, True, when.date()),
        "description": audit.description,
        "status": "completed",
        "rows": RowCounts(received=people, audited=people, people=people, excluded={}),
        "date": when.date(),
        "positive": "yes",
        "mask_below": audit.mask_below,
        "basis": basis,
        "recorded": True,
        "history_key": "key",
        "audit": audit.model_dump(mode="json"),
        "seed": 0,
        "versions": {"evenhand": "1"},
        "started_at": when,
        "finished_at": when,
        **verdicts,
    }
    return Made(Manifest(**known | (facts or {})), {"counts": counts, **tested, **(tables or {})})


@pytest.fixture(scope="session")
def counts():
    return count_table


@pytest.fixture(scope="session")
def made():
    return make_run


@pytest.fixture(scope="session")
def now():
    return NOW


@pytest.fixture(scope="session")
def propublica():
    """ProPublica's published confusion matrices, at a decile score of 5."""
    groups = {"Caucasian": (1139, 349, 461, 505), "African-American": (990, 805, 532, 1369)}
    return make_run(groups, policy={"metrics": ["fprp"]}, description="Synthetic, for a test.")


@pytest.fixture(scope="session")
def refused():
    def build(**settings):
        facts = {"status": "refused", "verdict": None, "basis": None, "judgements": {}}
        facts["refusal"] = "The data breaks its contract:\n- Column 'age' is <missing>."
        return Made(make_run({"A": (5, 5, 5, 5)}, facts=facts, **settings).manifest, {})

    return build


@pytest.fixture(scope="session")
def hostile_names():
    return HOSTILE


@pytest.fixture(scope="session")
def hostile():
    groups = {"A": (300, 200, 200, 300)} | dict.fromkeys(HOSTILE, (450, 50, 450, 50))
    return make_run(groups, impact_table=True, description=HOSTILE[0])


@pytest.fixture(scope="session")
def studied():
    """A tree and its mitigation. The group `few` has 3 of the measured rows."""
    random = np.random.default_rng(0)
    teams = np.repeat(["a", "b", "few"], [1200, 1200, 12]).astype(object)
    actual = np.arange(teams.size) % 3 == 0
    skill = random.normal(1.5 * actual - (teams == "b"))
    result = evenhand.audit(
        pd.DataFrame({"team": teams, "skill": skill, "good": actual}),
        name="hiring",
        columns={"target": "good"},
        positive=True,
        protected={"team": "a"},
        model={"features": ["skill"], "grid": {"max_depth": [3]}},
        mitigation={"sensitive": "team", "repeats": 6, "in_sample": True, "alternatives": True},
    )
    return Made(result.view.manifest, dict(result.view.frames))
