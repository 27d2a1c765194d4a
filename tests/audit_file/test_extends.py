import json

import pytest

import evenhand
from evenhand.audit_file.yaml_file import audit_paths, extend, read_yaml
from evenhand.errors import RefusedError
from evenhand.flows.fleet import Fleet
from evenhand.pipeline.loading import load_audit
from evenhand.store.store import Store
from support.audits import HIRING, applicants, write_audit


def read_extended(path):
    return {key: v for key, v in extend(read_yaml(path), path).items() if key != "extends"}


def write(path, **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(keys))
    return path


def test_mappings_merge_and_the_nearest_file_wins(tmp_path):
    write(tmp_path / "firm.yaml", policy={"metrics": ["pp", "eo"], "confidence": 0.9}, window="7d")
    write(tmp_path / "team.yaml", extends="firm.yaml", policy={"confidence": 0.99}, seed=1)
    own = write(tmp_path / "a.yaml", extends="team.yaml", policy={"metrics": ["fpr"]}, window=None)
    assert read_extended(own) == {"policy": {"metrics": ["fpr"], "confidence": 0.99}, "seed": 1}


def test_a_path_starts_from_the_file_that_wrote_it(tmp_path, monkeypatch):
    monkeypatch.setenv("NEAR", "near.csv")
    monkeypatch.setenv("FAR", "postgresql://host/people")
    kept = ["/srv/a.csv", "~/a.csv", "s3://bucket/a.csv", "${FAR}", "${UNSET}"]
    joins = [{"data": data, "on": "id"} for data in ["${NEAR}", *kept]]
    write(tmp_path / "firm/base.yaml", contract=["rules.yaml"], join=joins)
    write(tmp_path / "policy.yaml", extends="firm/base.yaml", data="log/{date}/")
    merged = read_extended(write(tmp_path / "team/a.yaml", extends="../policy.yaml"))
    assert (merged["data"], merged["contract"]) == ("../log/{date}/", ["../firm/rules.yaml"])
    assert [join["data"] for join in merged["join"]] == ["../firm/${NEAR}", *kept]


@pytest.mark.parametrize(
    ("extends", "words"),
    [
        ("a.yaml", "circle: a.yaml > a.yaml"),
        ("sub/back.yaml", "circle: a.yaml > back.yaml > a.yaml"),
        ("0.yaml", "more than 10 files deep"),
        ("absent.yaml", "a.yaml extends a file that cannot be used. Cannot read"),
        (["1.yaml"], "the path of one file"),
    ],
)
def test_what_cannot_be_extended_is_refused(tmp_path, extends, words):
    write(tmp_path / "sub/back.yaml", extends="../a.yaml")
    for depth in range(12):
        write(tmp_path / f"{depth}.yaml", extends=f"{depth + 1}.yaml")
    with pytest.raises(RefusedError, match=words):
        read_extended(write(tmp_path / "a.yaml", extends=extends))


def test_a_shared_policy_decides_the_verdict(tmp_path):
    policy = write(tmp_path / "policy.yaml", policy={"band": [0.3, 3]}, notify="json://127.0.0.1")
    settings = {key: HIRING[key] for key in ("columns", "positive", "protected")}
    assert evenhand.audit(applicants(0.3), **settings).verdict == "fail"
    assert evenhand.audit(applicants(0.3), extends=policy, **settings).verdict == "pass"
    stored = load_audit(write_audit(tmp_path, extends="policy.yaml")).stored
    assert (stored["extends"], stored["policy"]["band"]) == ("policy.yaml", [0.3, 3])


def test_a_folder_has_audits_beside_shared_files_and_broken_ones_stop_no_other(tmp_path):
    shared = {key: value for key, value in HIRING.items() if key != "name"}
    write(tmp_path / "shared.yaml", **shared, schedule={"cron": "0 2 * * *"})
    write(tmp_path / "unused.yaml", policy={"metrics": "pp"})
    write(tmp_path / "contract.yaml", rows={"min": 1})
    write(tmp_path / "suite.yaml", name="suite", expectations=[])
    write(tmp_path / ".git/copy.yaml", **HIRING)
    write(tmp_path / "team/good.YML", extends="../shared.yaml", name="good")
    write(tmp_path / "misspelt.yaml", extends="shared.yaml", name="misspelt", polcy={})
    write(tmp_path / "nameless.yaml", extends="shared.yaml", nmae="nameless")
    for twin in ("twin1", "twin2"):
        write(tmp_path / f"{twin}.yaml", extends="shared.yaml", name="twin")
    (tmp_path / "torn.yaml").write_text("name: [")
    store = Store(str(tmp_path / ".runs"))
    fleet = Fleet([tmp_path, tmp_path / "team/good.YML"], store, print)
    fleet.load()
    assert {a.name: a.schedule.cron for a in fleet.audits.values()} == {"good": "0 2 * * *"}
    refused = {path.stem for path in fleet.refusals}
    assert refused == {"misspelt", "nameless", "twin1", "twin2", "torn"}
    (tmp_path / "empty").mkdir()
    with pytest.raises(RefusedError, match="holds no audit file"):
        audit_paths(tmp_path / "empty")
