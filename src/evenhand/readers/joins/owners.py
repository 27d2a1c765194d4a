"""Which table each column is taken from."""

from collections.abc import Collection, Sequence

from evenhand.errors import RefusedError
from evenhand.readers.headers import name_key
from evenhand.readers.joins.table import JoinedTable

DATA = -1


def owners_of(
    wanted: Sequence[str],
    in_data: Collection[str],
    tables: Sequence[JoinedTable],
    in_tables: Sequence[Collection[str]],
) -> dict[str, int]:
    """The place of each column's table, or `DATA`. A column that is nowhere is left out."""
    keys = {name_key(column) for table in tables for column in table.on}
    owners = {}
    for column in wanted:
        having = [n for n, table in enumerate(tables) if offers(table, column, in_tables[n])]
        listing_it = [n for n in having if tables[n].columns is not None]
        rivals = listing_it or [DATA] * (column in in_data) + having
        if len(rivals) > 1 and name_key(column) not in keys:
            one, other = ("the data" if n == DATA else tables[n].name for n in rivals[:2])
            raise RefusedError(
                f"Both {one} and {other} have a column {column!r}. Under the join of {other}, "
                "list the `columns` that are to be taken from it."
            )
        if rivals:
            owners[column] = rivals[0]
    return owners


def offers(table: JoinedTable, column: str, has: Collection[str]) -> bool:
    name = name_key(column)
    is_shared_key = any(name_key(ours) == name == name_key(its) for ours, its in table.on.items())
    is_listed = table.columns is None or name in map(name_key, table.columns)
    return column in has and is_listed and not is_shared_key
