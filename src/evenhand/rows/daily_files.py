"""A window over daily files, each of which may hold its own day or repeat earlier ones."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.errors import RefusedError
from evenhand.rows.reading import FILE_DAY

# A snapshot may have lost a few of the rows that an earlier one had.
_ALIKE = 0.8
# Up to either of these, a day's rows in a second file are taken for late arrivals.
_LATE_SHARE, _LATE_ROWS = 0.2, 30


def repeated_rows(labels: pd.DataFrame) -> NDArray[np.bool_]:
    """The rows of earlier files, if the newest is a snapshot that holds them all; else none."""
    days = labels[["day", FILE_DAY]].astype("datetime64[s]").assign(n=labels["n"])
    sizes = days.pivot_table("n", "day", FILE_DAY, aggfunc="sum", fill_value=0)
    if (sizes.iloc[:, -1] >= _ALIKE * sizes.max(axis=1)).all():
        return np.asarray(days[FILE_DAY] != sizes.columns[-1])
    second, first = np.sort(sizes.to_numpy())[:, -2:].T
    if (twice := second > np.maximum(_LATE_SHARE * first, _LATE_ROWS)).any():
        raise RefusedError(
            f"Two daily files hold many rows of {sizes.index[twice][0]:%Y-%m-%d}, so they "
            "may be the same people. If they are, shorten `window` to the days that one file "
            "holds. If they are not, name their folder in `data`, without {date}."
        )
    return np.zeros(len(labels), dtype=bool)
