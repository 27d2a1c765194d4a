"""Secondary suppression by Gaussian elimination (Langsrud, 2024).

A figure is a sum over a cell's atoms. A protected cell can be worked out from others exactly when
its row of zeros and ones lies in the span of theirs. The elimination is Cholesky's, on the rows'
products, which leaves each row's squared distance from that span.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from evenhand.statistics.pairs import Flags

_IN_SPAN = 1e-6
_BLOCK = 64  # Rows that share one matrix product.


def safe_to_show(candidates: csr_array, protected: Sequence[csr_array]) -> Flags:
    """Take each candidate in turn, unless it would put a protected row in the span of those taken.

    >>> cells = csr_array([[1.0, 1, 1], [1, 0, 0], [0, 1, 0]])
    >>> safe_to_show(cells, [csr_array([[0.0, 0, 1]])]).tolist()
    [True, True, False]
    """
    wanted = candidates.shape[0]
    is_safe = np.ones(wanted, dtype=bool)
    rows = _at_risk(candidates, vstack(protected, format="csr"))
    if rows.shape[0] == wanted:
        return is_safe
    distances = rows[wanted:].sum(axis=1)
    factor, rank = np.zeros((min(wanted, rows.shape[1]), rows.shape[0])), 0
    for start in range(0, wanted, _BLOCK):
        block, earlier, later = slice(start, min(start + _BLOCK, wanted)), rank, factor[:, start:]
        products = (rows[block] @ rows[start:].T).toarray() - factor[:rank, block].T @ later[:rank]
        for place, row in enumerate(products):
            row -= later[earlier:rank, place] @ later[earlier:rank]
            if row[place] < _IN_SPAN:
                continue
            row /= np.sqrt(row[place])
            nearer = distances - row[wanted - start :] ** 2
            if nearer.min() < _IN_SPAN:
                is_safe[start + place] = False
            else:
                later[rank], rank, distances = row, rank + 1, nearer
    return is_safe


def _at_risk(candidates: csr_array, protected: csr_array) -> csr_array:
    """The candidates and then the protected rows that they could give, over merged atoms.

    Atoms that are in the same candidates cannot be told apart, so a row that parts them is safe.
    """
    signatures = np.random.default_rng(0).random(candidates.shape[0]) @ candidates
    _, first, alike, sizes = np.unique(
        signatures, return_index=True, return_inverse=True, return_counts=True
    )
    shares = csr_array((1 / sizes[alike], (np.arange(len(alike)), alike)))
    held = protected @ shares
    parted = held.sum(axis=1) - held.power(2).sum(axis=1) > 0.1 / sizes.max()
    return vstack([candidates, protected[~parted & (held.sum(axis=1) > 0)]], format="csr")[:, first]
