import pandas as pd
import pytest


@pytest.fixture(scope="session")
def confusion():
    """Build a count table of `team` from each group's tn, fp, fn and tp."""

    def build(groups, **columns):
        cells = [(False, False), (False, True), (True, False), (True, True)]
        rows = [
            {"team": group, "actual": actual, "predicted": predicted, "n": n}
            for group, people in groups.items()
            for (actual, predicted), n in zip(cells, people, strict=True)
            if n
        ]
        table = pd.DataFrame(rows).astype({"team": "str", "actual": "boolean"})
        return table.assign(**{"model": "baseline", "stratum": None, "day": None, **columns})

    return build


@pytest.fixture(scope="session")
def selection(confusion):
    """Build a count table without labels from each group's selected and all people."""

    def build(groups, **columns):
        table = confusion({g: (n - x, x, 0, 0) for g, (x, n) in groups.items()}, **columns)
        return table.assign(actual=table["actual"].mask([True] * len(table)))

    return build
