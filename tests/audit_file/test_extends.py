import json

import pytest

from evenhand.audit_file.extends import read_extended
from evenhand.errors import RefusedError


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
