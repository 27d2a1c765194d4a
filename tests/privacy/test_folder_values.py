import pytest

import evenhand
from support.audits import applicants


def test_a_file_that_cannot_be_read_does_not_give_away_its_folders_value(tmp_path):
    for name in ("Other", "Someone"):
        (tmp_path / f"data/patient={name}").mkdir(parents=True)
    applicants().to_parquet(whole := tmp_path / "data/patient=Other/a.parquet")
    (tmp_path / "data/patient=Someone/a.parquet").write_bytes(whole.read_bytes()[:500])
    settings = {"columns": {"prediction": "hired"}, "positive": "yes", "protected": {"sex": "Male"}}
    with pytest.raises(evenhand.RefusedError, match=r"patient=…/a\.parquet.*--debug") as refusal:
        evenhand.audit(tmp_path / "data", out=tmp_path / "runs", **settings)
    stored = [path.read_bytes() for path in (tmp_path / "runs").rglob("*") if path.is_file()]
    assert stored
    assert not any(b"Someone" in content for content in stored)
    assert "patient=Someone" in str(refusal.value.__cause__)
