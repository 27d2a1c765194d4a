"""What is wanted of the data beyond groups, days and outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from evenhand.limits import MAX_HELD_CELLS
from evenhand.rows.guards import Guard

_FEWEST_COLUMNS = 10  # A row that is held has costs of its own.


@dataclass(frozen=True)
class Needs:
    """Needs add up. With none, rows are only counted, in the same memory at any size."""

    count_by: Mapping[str, str | None] = field(default_factory=dict)
    """Further columns of the count table, and the data's column of labels behind each."""
    score: bool = False
    """Whether `Rows` has `y_score`. Past a budget, such rows wait in a private temporary file."""
    covariates: tuple[str, ...] = ()
    """Columns for `Rows.covariates`. With any, all rows are held in memory, as one batch."""
    most_rows: tuple[tuple[int, str], ...] = ()
    """Limits on the audited rows, each with its refusal. Reading stops at the first one passed."""
    guards: tuple[Guard, ...] = ()
    explanatory: tuple[tuple[str, str], ...] = ()
    """The covariates that must be codes or quantities, each with the key that lists it."""

    @classmethod
    def holding(cls, columns: tuple[str, ...], key: str) -> "Needs":
        """The covariates that an audit file's `key` lists, within the limit on their cells."""
        most = MAX_HELD_CELLS // max(len(columns), _FEWEST_COLUMNS)
        refusal = (
            f"`{key}` holds its columns in memory, and the limit for {len(columns)} of them is "
            f"{most:,} rows. List fewer columns, or audit a sample or a shorter window."
        )
        explanatory = tuple((column, key) for column in columns)
        return cls(covariates=columns, most_rows=((most, refusal),), explanatory=explanatory)

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(
            {**self.count_by, **other.count_by},
            self.score or other.score,
            tuple(dict.fromkeys(self.covariates + other.covariates)),
            self.most_rows + other.most_rows,
            self.guards + other.guards,
            self.explanatory + other.explanatory,
        )
