"""The settings that turn a table into groups, outcomes and decisions."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from evenhand.errors import suggestion
from evenhand.labels import INTERSECTION_JOINER, label_key
from evenhand.limits import MAX_ATTRIBUTES, MAX_JOINS
from evenhand.readers.headers import name_key
from evenhand.readers.joins.table import Join, ReadSettings
from evenhand.readers.options import ReadOptions
from evenhand.rows.batch import unknown_in
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.funnel import LAST_STAGE, Funnel
from evenhand.rows.protected import Protected
from evenhand.rows.shortlist import Shortlist
from evenhand.rows.where import Condition
from evenhand.settings import Label, Settings, Several

COUNT_TABLE_COLUMNS = ("model", "stratum", "day", "actual", "predicted", "candidate_predicted", "n")


class Columns(Settings):
    """Which column of the data plays which part."""

    target: str | None = None
    """What really happened. Without it, selection rates alone are tested."""
    prediction: str | None = None
    """The label that the model gave."""
    score: str | None = None
    """The number that the model gave."""
    amount: str | None = None
    """A decision that is a number, such as pay or a price. `target` is then the true number."""
    candidate: str | None = None
    """A retrained model's labels, scores or amounts, for `evenhand check`."""
    id: str | None = None
    """Who the row is about. Rows with one id are one person."""
    time: str | None = None
    """When the decision was made."""
    count: str | None = None
    """How many people the row stands for."""
    weight: str | None = None
    """A sampling weight."""
    cluster: Several[str] = ()
    """A unit above the person, such as a household, whose members may resemble each other.
    Several columns make one key."""
    design_stratum: str | None = None
    """A survey's sampling stratum. Clusters are taken within it."""
    pair: str | None = None
    """What rows share that are alike but for the group, such as one CV under two names."""

    @model_validator(mode="before")
    @classmethod
    def _a_pair_is_a_cluster(cls, given: Any) -> Any:
        pair = isinstance(given, dict) and not given.get("cluster") and given.get("pair")
        return given | {"cluster": pair} if pair else given

    @field_validator("cluster", mode="before")
    @classmethod
    def _null_is_no_cluster(cls, given: object) -> object:
        return () if given is None else given

    @property
    def sampled_by(self) -> tuple[str, ...]:
        """The design stratum, and then the cluster's columns."""
        return tuple(dict.fromkeys(filter(None, [self.design_stratum, *self.cluster])))


class Below(Settings):
    below: float
    """A row is predicted positive when its score is less than this."""


class Spec(ReadSettings):
    """How rows are read."""

    join: Several[Join] = Field((), max_length=MAX_JOINS)
    """Tables whose columns are added to the data's rows."""
    where: dict[str, Condition] = {}
    """Audit only the rows with these values: a list, {not: [...]}, or {min: ..., max: ...}."""
    columns: Columns = Columns()
    positive: Several[Label] = ()
    """The label, or labels, that count as the positive outcome. An amount needs none."""
    positive_is: Literal["good", "bad"] | None = None
    """Whether a positive decision is good or bad for the person."""
    more_is: Literal["good", "bad"] | None = None
    """Whether a higher amount is good or bad for the person."""
    log_amount: bool = False
    """Compare the logarithms of the amounts, so that gaps are in percent."""
    negative: Several[Label] = ()
    """All the other labels, where there is more than one."""
    unknown: dict[str, Several[Label]] | Several[Label] = ()
    """Values that mean "not known": a list for every column, or a list under each column's name."""
    categorical: Several[str] = ()
    """Columns of numbers that are codes, for `controls`, `search` and a model's features."""
    numeric: Several[str] = ()
    """Columns of numbers that are quantities."""
    stages: Funnel | None = None
    """The stages of the decision: a column for each, or the `column` of the furthest reached."""
    threshold: float | Below | Shortlist | None = None
    """A row is predicted positive when its score is at least this, `below` it, or in the `top`."""
    candidate_threshold: float | None = None
    """The cut-off of a candidate's scores, on the same side as `threshold`, and by default that."""
    protected: dict[str, Protected] = Field(min_length=1, max_length=MAX_ATTRIBUTES)
    intersections: tuple[tuple[str, ...], ...] = Field((), max_length=MAX_ATTRIBUTES)

    @property
    def timezone(self) -> str:
        return "UTC"

    @property
    def read_options(self) -> ReadOptions:
        return self.read_options_in(self.timezone)

    @property
    def cutoff(self) -> Cutoff | None:
        if isinstance(self.threshold, Below):
            return Cutoff(self.threshold.below, "below")
        return Cutoff(self.threshold) if isinstance(self.threshold, float) else None

    @property
    def shortlist(self) -> Shortlist | None:
        return self.threshold if isinstance(self.threshold, Shortlist) else None

    @property
    def decided_by(self) -> list[str]:
        """The columns of the stages, or the one that says which list a row is on."""
        within = [self.shortlist.within] if self.shortlist and self.shortlist.within else []
        return list(self.stages.columns) if self.stages else within

    @property
    def candidate_cutoff(self) -> Cutoff | Shortlist | None:
        """None if the candidate gives labels."""
        if self.candidate_threshold is None:
            return self.cutoff or self.shortlist
        return replace(self.cutoff or Cutoff(0), value=self.candidate_threshold)

    @property
    def cuts_at_median(self) -> bool:
        return bool(self.columns.score) and not self.columns.prediction and self.threshold is None

    @property
    def named_labels(self) -> tuple[str, ...]:
        return *self.positive, *self.negative

    @property
    def outcome_columns(self) -> dict[str, str]:
        """Each column of labels, by its name in the count table."""
        columns = self.columns
        roles = {
            "actual": columns.target,
            "predicted": None if self.stages and self.stages.column else columns.prediction,
            "candidate_predicted": None if self.candidate_cutoff else columns.candidate,
        }
        return {role: column for role, column in roles.items() if column and not columns.amount}

    @property
    def amount_columns(self) -> dict[str, str]:
        """Each column of amounts, by its name among a row's values."""
        columns = self.columns
        roles = {
            "amount": columns.amount,
            "truth": columns.target,
            "candidate_amount": columns.candidate,
        }
        return {role: column for role, column in roles.items() if column and columns.amount}

    @property
    def attribute_names(self) -> list[str]:
        return [*self.protected, *map(INTERSECTION_JOINER.join, self.intersections)]

    def column_of(self, attribute: str) -> str:
        """Of several indicators, the first."""
        return self.columns_of(attribute)[0]

    def columns_of(self, attribute: str) -> list[str]:
        """All that an attribute's groups are read from."""
        given = self.protected[attribute]
        own = (given.indicators or given.probabilities).values()
        return [
            *(own or [given.birth_date or given.column or attribute]),
            *given.override,
            *filter(None, [given.area]),
        ]

    @property
    def group_columns(self) -> list[str]:
        return [column for name in self.protected for column in self.columns_of(name)]

    def is_numeric(self, column: str) -> bool:
        """Whether it is declared to hold quantities, and so no codes."""
        return name_key(column) in map(name_key, self.numeric)

    def is_positive(self, label: str) -> bool:
        return label_key(label) in map(label_key, self.positive)

    @model_validator(mode="before")
    @classmethod
    def _the_last_stage_decides(cls, given: Any) -> Any:
        with suppress(ValidationError, LookupError, TypeError):  # Each key's own check will say.
            funnel = Funnel.model_validate(given["stages"])
            columns = {"prediction": funnel.columns[-1]} | (given.get("columns") or {})
            positive = {"positive": funnel.order[-1]} if funnel.column else {}
            return positive | given | {"columns": columns}
        return given

    @model_validator(mode="after")
    def _check_across_keys(self) -> Self:
        if mistakes := list(self.mistakes()):
            raise ValueError("\n  ".join(mistakes))
        return self

    def mistakes(self) -> Iterator[str]:
        """What is wrong between keys that are each right."""
        columns = self.columns
        if not (self.positive or columns.amount):
            yield "positive: this key is required"
        if (self.more_is or self.log_amount) and not columns.amount:
            yield "`more_is` and `log_amount` need `columns.amount`"
        if self.threshold is not None and not columns.score:
            yield "`threshold` needs `columns.score`"
        if self.threshold is not None and columns.prediction:
            other = "stages" if self.stages else "columns.prediction"
            yield f"give exactly one of `{other}` and `threshold`"
        if columns.target and columns.target in (columns.prediction, columns.score, columns.amount):
            yield "`columns.target` is also the prediction. Leave it out if there is no true label"
        if columns.count and columns.id:
            yield "`columns.count` cannot go with `columns.id`: a row is one person, or several"
        unknown = [unknown_in(self.unknown, column) for column in self.outcome_columns.values()]
        if any(map(self.is_positive, sum(unknown, self.negative))):
            yield "`positive` is also listed under `negative` or `unknown`"
        if {*map(name_key, self.categorical)} & {*map(name_key, self.numeric)}:
            yield "a column is listed under both `categorical` and `numeric`"
        yield from self._attribute_mistakes()
        yield from self._design_mistakes()

    def _design_mistakes(self) -> Iterator[str]:
        columns, stages = self.columns, self.stages
        others = columns.count or columns.weight or columns.amount
        if columns.pair and (others or columns.sampled_by != (columns.pair,)):
            yield "`columns.pair` cannot go with `count`, `weight`, `amount` or other clusters"
        if stages and columns.prediction != stages.columns[-1]:
            yield "`stages` give the decision. Remove `columns.prediction`"
        if stages and len({*map(label_key, stages.order)}) < len(stages.order):
            yield "stages: one is listed twice"

    def _attribute_mistakes(self) -> Iterator[str]:
        for name in self.protected:
            is_taken = self.stages and name == LAST_STAGE
            if name.casefold() in COUNT_TABLE_COLUMNS or name.startswith("_") or is_taken:
                yield (
                    f"protected: the name {name!r} is reserved. "
                    f"Choose another, and add `column: {name}` under it"
                )
        for parts in self.intersections:
            if len(set(parts)) < max(len(parts), 2):
                yield "intersections: each is a list of two or more attributes: [[race, sex]]"
        for name in dict.fromkeys(sum(self.intersections, ())):
            if name not in self.protected:
                yield f"{name!r} is not under `protected`. {suggestion(name, self.protected)}"
        if len(set(self.attribute_names)) < len(self.attribute_names):
            yield "intersections: one is listed twice, or is named like an attribute"
