import json
from datetime import UTC, date, datetime

import jsonschema
import pytest

from evenhand.audit_file.schedule import Schedule, last_complete_day, parse_day_range
from evenhand.audit_file.yaml_file import read_yaml
from evenhand.errors import RefusedError
from evenhand.pipeline.json_schema import json_schema
from evenhand.pipeline.loading import load_audit
from support.audits import HIRING, write_audit
from support.shared import ROOT

TYPED = """\
name: hiring
data: data.csv
columns: {prediction: hired}
positive: yes
protected:
  code: 007
  country: {privileged: NO}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_stay_as_typed_in_any_encoding(tmp_path, encoding):
    (tmp_path / "a.yaml").write_text(TYPED.replace("\n", "\r\n"), encoding=encoding)
    audit = load_audit(tmp_path / "a.yaml").audit
    assert audit.positive == ("yes",)
    assert [p.privileged for p in audit.protected.values()] == ["007", "NO"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"protectd": {}}, "Did you mean 'protected'"),
        ({"policy": {"metrix": ["pp"]}}, "Did you mean 'metrics'"),
        ({"positive": None}, "positive: this key is required"),
        ({"threshold": 5}, "exactly one of"),
        ({"columns": {"score": "s"}}, "exactly one of"),
        ({"columns": {"prediction": "p", "count": "n", "id": "id"}}, "`columns.count` cannot go"),
        ({"columns": {"prediction": "p"}, "policy": {"metrics": "eo"}}, "without `columns.target`"),
        ({"columns": {"target": "y"}, "model": {"features": ["Y"]}}, "is the target"),
        ({"intersections": [["sex", "race"]]}, "'race' is not under `protected`"),
        ({"mitigation": {"sensitive": "sex"}}, "needs scores"),
        ({"protected": {"model": "A"}}, "column: model"),
        ({"protected": {"age": {"privileged": "young", "bands": 40}}}, "'40 and over'"),
        ({"protected": ["sex"]}, "as in protected: {sex: Male}"),
        ({"impact_table": {"summary": True}}, "used:\n  impact_table.summary: give a block"),
        ({"window": "30d"}, "needs `columns.time`"),
        ({"window": 30}, "as in 30d"),
        ({"schedule": {"cron": "nightly"}}, "five fields"),
        ({"schedule": {"cron": "0 2 * * *", "timezone": "Mars"}}, "IANA"),
        ({"name": "../up"}, "name:"),
        ({"data": "${EVENHAND_UNSET}"}, "is not set"),
        ({"contract": "absent.yaml"}, "Cannot read"),
    ],
)
def test_a_mistake_is_named(tmp_path, settings, words):
    with pytest.raises(RefusedError) as refusal:
        load_audit(write_audit(tmp_path, **settings))
    assert words in str(refusal.value)


def bomb():
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["a0: &a0 [x]", *lines])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * 300_000, "larger than the limit"),
        ("a: " + "[" * 5000 + "]" * 5000, "nests deeper"),
        (bomb(), "fewer aliases"),
        ("a: &a [*a]", "fewer aliases"),
        ("a: hunter22\na: hunter22", "line 2"),
        ("a:\n\t- hunter22", "line 2"),
        ("a: !!python/object/apply:os.getcwd []", "line 1"),
        ("", "no `key: value`"),
    ],
    ids=lambda value: value[:20],
)
def test_unsound_yaml_is_refused_without_quoting_it(tmp_path, text, words):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(RefusedError, match=words) as refusal:
        read_yaml(tmp_path / "a.yaml")
    assert "hunter22" not in str(refusal.value)


def test_secrets_are_used_but_not_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK", "slack://secret1/secret2/secret3")
    settings = {
        "data": "postgresql://ann:secret4@db/hr?sslpassword=secret5",
        "query": "select 1",
        "notify": ["${HOOK}", "json://host/secret6"],
    }
    file = load_audit(write_audit(tmp_path, **settings))
    assert file.audit.notify[0].url == "slack://secret1/secret2/secret3"
    assert file.stored["notify"] == ["${HOOK}", "json://..."]
    assert file.stored["data"] == "postgresql://db/hr"
    assert "secret" not in json.dumps(file.stored) + repr(file).replace(str(tmp_path), "")
    assert file.stored["policy"]["band"] == [0.8, 1.25]


def test_the_audited_day_follows_the_time_zone():
    moment = datetime(2026, 3, 10, 2, tzinfo=UTC)
    assert last_complete_day(moment, "UTC") == date(2026, 3, 9)
    assert last_complete_day(moment, "America/New_York") == date(2026, 3, 8)


def test_only_scheduled_days_are_due():
    weekdays = Schedule(cron="0 2 * * 1-5")
    thursday, wednesday = date(2026, 1, 1), date(2026, 1, 7)
    assert [day.day for day in weekdays.days_due(thursday, wednesday)] == [4, 5, 6]


def test_a_range_of_days():
    assert [day.day for day in parse_day_range("2026-02-27..2026-03-01")] == [27, 28, 1]
    with pytest.raises(RefusedError, match="runs forwards"):
        parse_day_range("2026-03-01..2026-02-01")


@pytest.mark.parametrize("kind", ["audit", "contract"])
def test_the_published_schema_is_current_and_fits_the_examples(kind):
    schema = json.loads((ROOT / "docs" / f"{kind}.schema.json").read_text())
    assert schema == json_schema(kind), f"run: evenhand schema {kind} > docs/{kind}.schema.json"
    examples = list(ROOT.glob(f"examples/*/{kind}.yaml"))
    assert examples
    for example in examples:
        jsonschema.validate(read_yaml(example), schema)


def test_the_schema_takes_short_forms_and_refuses_unknown_keys():
    short = HIRING | {"protected": {"sex": "Male"}, "positive": 1, "policy": {"metrics": "pp"}}
    jsonschema.validate(short, json_schema("audit"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(HIRING | {"protectd": {}}, json_schema("audit"))
