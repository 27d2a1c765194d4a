import errno
import os

import pandas as pd
import pytest

from evenhand.pipeline.verify import _agrees
from evenhand.store.manifest import MANIFEST, seal, sha256
from evenhand.store.run_folder import RunFolder
from evenhand.store.tables import to_parquet
from support.audits import applicants


@pytest.fixture
def run(workspace):
    rows = applicants(0.3).assign(q1=2)
    return workspace.run(rows, scales={"s": {"items": ["q1"], "range": [1, 5]}}).folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def reseal(run, **changes):
    """What someone who knows the format would do after editing a run."""
    manifest = RunFolder.open(str(run)).manifest
    outputs = {name: sha256((run / name).read_bytes()) for name in manifest.outputs}
    (run / MANIFEST).write_bytes(seal(manifest.model_copy(update={"outputs": outputs, **changes})))


def forge_parity(run):
    (run / "parity.parquet").write_bytes(
        to_parquet(pd.read_parquet(run / "parity.parquet").assign(p_value=0.5))
    )
    reseal(run)


@pytest.mark.parametrize(
    ("tamper", "code", "words"),
    [
        (lambda run: (run / "report.md").write_text("All is well."), 1, "report.md has changed"),
        (lambda run: (run / "counts.parquet").unlink(), 1, "counts.parquet is missing"),
        (lambda run: (run / ".extra").touch(), 1, ".extra was added"),
        (
            lambda run: edit(run / MANIFEST, '"seed": 0', '"seed": 1'),
            1,
            "manifest.json has changed",
        ),
        (lambda run: (run / MANIFEST).write_text("{"), 1, "damaged"),
        (lambda run: (run / MANIFEST).unlink(), 1, "manifest.json is missing"),
        (forge_parity, 1, "parity.parquet does not follow from the counts"),
        (lambda run: reseal(run, verdict="pass"), 1, "verdict does not follow"),
        (lambda run: (run / "scores.parquet").unlink(), 0, "deleted, which is allowed"),
        (
            lambda run: edit(run / MANIFEST, '"format_version": 3', '"format_version": 4'),
            2,
            "Upgrade",
        ),
    ],
)
def test_verify(workspace, run, tamper, code, words):
    tamper(run)
    outcome = workspace.cli("verify", run)
    assert outcome.code == code
    assert words in outcome.out + outcome.err


def test_a_full_disk_leaves_no_run_raises_an_alert_and_the_next_run_works(
    workspace, webhook, monkeypatch
):
    flush, calls = os.fsync, []

    def fill_up(descriptor):
        calls.append(descriptor)
        if len(calls) > 2:
            raise OSError(errno.ENOSPC, "")
        flush(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        outcome = workspace.run(applicants(), notify=webhook.url)
    assert (outcome.code, webhook.kinds) == (3, ["crash"])
    assert "No space left" in outcome.err
    assert not list(workspace.path.glob("runs/**/*.parquet"))
    assert workspace.run(applicants()).manifest["verdict"] == "pass"


def test_an_error_of_zero_verifies_however_it_was_rounded():
    stored = pd.DataFrame({"rate_se": [0.02, 3e-9]})
    assert _agrees(stored, pd.DataFrame({"rate_se": [0.02, 0]}))
    assert not _agrees(stored, pd.DataFrame({"rate_se": [0.02001, 0]}))
