import numpy as np
import pytest

from evenhand.statistics.slices import Slices, count_slices, meets


@pytest.mark.parametrize("rows", [50, 40_000])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_every_slice_is_counted_as_by_filtering(rows, depth):
    rng, sizes = np.random.default_rng(depth), [2, 3, 0, 1, 4, 2, 2]
    columns = [rng.integers(0, size + 1, rows) for size in sizes]
    cell, weights = rng.integers(0, 3, rows), rng.random(rows)
    slices = Slices(sizes, depth)
    counts = slices.count(columns, cell, 3, weights)
    assert counts.shape[1] == len({slices[i] for i in range(len(slices))})
    assert len(slices) == count_slices(sizes, depth)
    for index in rng.choice(len(slices), 60):
        inside = meets(slices[index], columns)
        assert counts[:, index] == pytest.approx(np.bincount(cell[inside], weights[inside], 3))
