"""Leverage in a weighted regression on several factors, each with very many levels."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from evenhand.statistics.pairs import Flags, Floats

Codes = NDArray[np.intp]

_MOST_ENTRIES = 2_000_000
_RANK_TOLERANCE = 1e-12


def leverage(
    factors: Sequence[Codes], weights: Floats, wanted: Flags, widest: int
) -> Floats | None:
    """The hat matrix's diagonal for one unit of weight in each `wanted` row; 0 in the others.

    Each factor numbers its levels from 0, with no gap. The largest is absorbed (Frisch and Waugh),
    and the other factors' levels fall into connected blocks, which are solved apart. None if a
    block that matters has more than `widest` levels.
    """
    absorbed, *others = sorted(factors, key=lambda codes: -codes.max())
    sizes = np.bincount(absorbed, weights)
    found: Floats = np.where(wanted, 1 / sizes[absorbed], 0)
    if not others:
        return found
    design = sparse.hstack([_indicators(codes) for codes in others], format="csr")
    weighted = sparse.diags_array(weights) @ design
    sums = _indicators(absorbed).T.tocsr() @ weighted
    means = sparse.diags_array(1 / sizes) @ sums

    links = sparse.block_array([[None, sums], [sums.T, None]])
    blocks = connected_components(links, directed=False)[1]
    block_of_row, block_of_level = blocks[absorbed], blocks[len(sizes) :]
    widths = np.bincount(block_of_level)
    needed = np.unique(block_of_row[wanted])
    if widths[needed].max(initial=0) > widest:
        return None
    for batch in _batches(needed, widths):
        levels = np.flatnonzero(np.isin(block_of_level, batch))
        levels = levels[np.argsort(block_of_level[levels], kind="stable")]
        own, own_means = design[:, levels], means[:, levels]
        gram = own.T @ weighted[:, levels] - own_means.T @ sums[:, levels]
        root = _inverse_root(gram, widths[batch], scale=own.T @ weights)
        rows = np.flatnonzero(wanted & np.isin(block_of_row, batch))
        for part in np.array_split(rows, 1 + len(rows) * root.shape[1] // _MOST_ENTRIES):
            found[part] += np.square((own[part] - own_means[absorbed[part]]) @ root).sum(axis=1)
    return found


def _indicators(codes: Codes) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def _batches(blocks: Codes, widths: Codes) -> Iterator[Codes]:
    """Blocks of about one width, few enough to hold as dense matrices."""
    powers = np.ceil(np.log2(widths[blocks]))
    for power in np.unique(powers):
        alike = blocks[powers == power]
        step = max(1, _MOST_ENTRIES // 4 ** int(power))
        yield from (alike[start : start + step] for start in range(0, len(alike), step))


def _inverse_root(gram: sparse.sparray, widths: Codes, scale: Floats) -> Floats:
    """For each block of a block-diagonal matrix, L with L L' its pseudo-inverse; stacked.

    `scale` is each level's weight, against which an eigenvalue counts as rounding error.
    """
    starts = np.cumsum(widths) - widths
    block = np.repeat(np.arange(len(widths)), widths)
    place = np.arange(len(block)) - starts[block]
    entries = gram.tocoo()
    dense = np.zeros((len(widths), widths.max(), widths.max()))
    dense[block[entries.row], place[entries.row], place[entries.col]] = entries.data
    values, vectors = np.linalg.eigh(dense)
    is_zero = values <= _RANK_TOLERANCE * np.add.reduceat(scale, starts)[:, None]
    vectors /= np.sqrt(np.where(is_zero, np.inf, values))[:, None, :]
    return np.asarray(vectors[block, place])
