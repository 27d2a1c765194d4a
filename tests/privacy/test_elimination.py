import numpy as np
import pytest
from scipy.sparse import csr_array

from evenhand.disclosure.elimination import safe_to_show


def by_ranks(candidates, protected):
    """The definition: take each row unless a protected one then adds nothing to the rank."""
    taken = []
    for row in candidates:
        rank = np.linalg.matrix_rank([*taken, row])
        is_safe = all(np.linalg.matrix_rank([*taken, row, each]) > rank for each in protected)
        taken += [row] * is_safe
        yield is_safe


@pytest.mark.parametrize("seed", range(8))
def test_it_withholds_what_it_must_and_no_more(seed, monkeypatch):
    monkeypatch.setattr("evenhand.disclosure.elimination._BLOCK", 7)
    random = np.random.default_rng(seed)
    candidates = (random.random((40, 30)) < 0.12).astype(float)
    protected = np.eye(30)[:4] + np.eye(30)[random.integers(4, 30, 4)] * (seed % 2)
    found = safe_to_show(csr_array(candidates), [csr_array(protected)])
    assert found.tolist() == list(by_ranks(candidates, protected))
    assert not found.all()
