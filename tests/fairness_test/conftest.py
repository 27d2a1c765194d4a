import pandas as pd
import pytest

from support.shared import ROOT


@pytest.fixture(scope="session")
def compas():
    """The arguments that test the COMPAS example by sex."""
    return {
        "data": ROOT / "examples/compas/predictions.csv",
        "protected": "Gender",
        "target": "TwoYrRecidivism",
        "predictions": "Predicted",
        "privileged": "Male",
        "count": "n",
    }


@pytest.fixture(scope="session")
def groups():
    """Build the arguments that test groups, given each one's tn, fp, fn and tp."""

    def build(people):
        rows = [
            (group, cell // 2, cell % 2, n)
            for group, cells in people.items()
            for cell, n in enumerate(cells)
        ]
        data = pd.DataFrame(rows, columns=["group", "y", "guess", "n"])
        return {
            "data": data,
            "protected": "group",
            "target": "y",
            "predictions": "guess",
            "count": "n",
        }

    return build
