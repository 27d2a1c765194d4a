import subprocess
import sys

import pytest

from support.shared import ROOT

HEAVY = ["prefect", "great_expectations", "sklearn", "fairlearn", "matplotlib"]


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "from evenhand.cli.main import build_parser; build_parser()",
            [*HEAVY, "pandas", "pydantic"],
        ),
        (
            "import evenhand; [getattr(evenhand, name) for name in evenhand.__all__]",
            HEAVY[:2],
        ),
        ("import evenhand.pipeline.verify, evenhand.status.page", HEAVY),
        ("import evenhand.flows.audit", HEAVY[1:]),
    ],
)
def test_only_what_is_needed_is_loaded(code, unwanted):
    script = f"import sys; {code}; print([name for name in {unwanted} if name in sys.modules])"
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).strip() == "[]"
    )
