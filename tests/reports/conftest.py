import html
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest

import evenhand
from evenhand.pipeline.result import AuditResult, RunRefusedError
from evenhand.report.pages import render_reports

CELLS = [("no", "no"), ("no", "yes"), ("yes", "no"), ("yes", "yes")]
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
    result: AuditResult

    @property
    def view(self):
        return self.result.view

    @cached_property
    def files(self):
        return {name: content.decode() for name, content in render_reports(self.view).items()}

    @property
    def html(self):
        return self.files["report.html"]

    @property
    def markdown(self):
        return self.files["report.md"]

    @property
    def text(self):
        return text_of(self.html)

    @property
    def opening(self):
        return text_of(self.html.partition("<nav")[0])

    @property
    def public_summary(self):
        return text_of(self.result.to_html("summary"))


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2])).split())


def count_table(groups, **columns):
    """From each group's tn, fp, fn and tp."""
    rows = [
        {"team": group, "good": actual, "hired": predicted, "n": n, **columns}
        for group, people in groups.items()
        for (actual, predicted), n in zip(CELLS, people, strict=True)
        if n
    ]
    return pd.DataFrame(rows)


def make_run(groups, **settings):
    """An audit of groups or of a count table, whose first group is the privileged one."""
    counts = groups if isinstance(groups, pd.DataFrame) else count_table(groups)
    given = {
        "name": "hiring",
        "columns": {"target": "good", "prediction": "hired", "count": "n"},
        "positive": "yes",
        "protected": {"team": counts["team"].iloc[0]},
        "wording": {"people": "applicants", "positive": "hired", "outcome": "succeeded"},
    }
    return Made(evenhand.audit(counts, **given | settings))


@pytest.fixture(scope="session")
def counts():
    return count_table


@pytest.fixture(scope="session")
def made():
    return make_run


@pytest.fixture(scope="session")
def checked(tmp_path_factory):
    """A check on rows of team, good, hired, new and n."""

    def check(rows, policy="{}", **options):
        audit = tmp_path_factory.mktemp("check") / "audit.yaml"
        audit.write_text(
            "name: hiring\ndata: rows.csv\npositive: yes\nprotected: {team: A}\n"
            f"columns: {{target: good, prediction: hired, count: n}}\npolicy: {policy}\n"
        )
        return Made(evenhand.check(audit, candidate="new", data=rows, out=None, **options))

    return check


@pytest.fixture(scope="session")
def propublica():
    """ProPublica's published confusion matrices, at a decile score of 5."""
    groups = {"Caucasian": (1139, 349, 461, 505), "African-American": (990, 805, 532, 1369)}
    return make_run(
        groups,
        policy={"metrics": ["fprp"]},
        description="Broward County, for a test.",
        positive_is="bad",
        wording={"people": "defendants", "positive": "flagged", "outcome": "reoffended"},
    )


@pytest.fixture(scope="session")
def refused():
    with pytest.raises(RunRefusedError) as refusal:
        make_run(count_table({"A": (5, 5, 5, 5)}, hired="maybe"), protected={"<age>": "A"})
    return Made(refusal.value.result)


@pytest.fixture(scope="session")
def hostile_names():
    return HOSTILE


@pytest.fixture(scope="session")
def hostile():
    groups = {"A": (300, 200, 200, 300)} | dict.fromkeys(HOSTILE, (450, 50, 450, 50))
    return make_run(
        groups,
        impact_table={"summary": {"tool": HOSTILE[1], "source": HOSTILE[0]}},
        description=HOSTILE[0],
        wording={"people": HOSTILE[0]},
    )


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
    return Made(result)
