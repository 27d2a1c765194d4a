"""An audit's counts per day, read from its run folders."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenhand.audit_file.schema import Audit
from evenhand.errors import RefusedError
from evenhand.labels import label_key
from evenhand.monitoring.history_key import shares_history, threshold_of
from evenhand.policy.attributes import Attribute
from evenhand.policy.summaries import (
    BASELINE,
    EXCLUDED,
    MATURED,
    group_stats,
    moments_at,
    stats_at,
    units_in,
)
from evenhand.policy.tables import Tables
from evenhand.readers.joins.table import Match
from evenhand.rows.protected import is_no_answer
from evenhand.statistics.design_effects import Moments
from evenhand.statistics.group_stats import GroupStats
from evenhand.statistics.pairs import Floats
from evenhand.store.manifest import Manifest
from evenhand.store.run_folder import RunFolder
from evenhand.store.store import Store
from evenhand.store.tables import to_arrow

# Looking no further back keeps a night's cost the same after years of runs.
HISTORY_DAYS = 128
DAY_MOMENTS = "day_moments"
"""Where rows have weights or share units: each day's moments."""
DAY_AMOUNTS = "day_amounts"
NONE_EXCLUDED = pd.DataFrame(columns=["day"])


@dataclass(frozen=True)
class History:
    """The baseline's counts by day. The last day is tonight."""

    counts: pd.DataFrame
    runs: Mapping[date, Manifest] = field(default_factory=dict)
    """The latest run about each earlier day."""
    sampled_days: frozenset[date] = frozenset()
    """Days of which only a held-out part was counted."""
    threshold_edit: str = ""
    """A sentence on the latest edit, if the days were not all decided at one threshold."""
    damaged: Sequence[str] = ()
    """The ids of runs that could not be read."""
    set_aside: Manifest | None = None
    """The latest run whose counts were defined otherwise."""
    moments: Tables = field(default_factory=dict)
    """`DAY_MOMENTS` and `DAY_AMOUNTS`, of the days that have any."""
    excluded: Mapping[date, pd.DataFrame] = field(default_factory=dict)
    """The rows that holes took, on the days whose runs kept them."""

    @cached_property
    def days(self) -> list[date]:
        return sorted(self.counts["day"].unique())

    def by_day(self, attribute: Attribute) -> GroupStats:
        """Each group's decisions on each day, at their effective size where rows are unequal."""
        stats = group_stats(
            self.counts, attribute, pd.Index(self.days).get_indexer(self.counts["day"])
        )
        if not self.moments:
            return stats
        # A group's spelling may differ from night to night.
        keys = pd.MultiIndex.from_product(
            [[attribute.name], list(map(label_key, stats.groups)), self.days],
            names=["attribute", "group", "day"],
        ).to_frame(index=False)
        folded = {n: t.assign(group=t["group"].map(label_key)) for n, t in self.moments.items()}
        shape = stats.sizes.shape

        def by_day(moments: Moments) -> Moments:
            return moments.regrouped(lambda field: field.reshape(shape + field.shape[1:]))

        if DAY_AMOUNTS in folded:
            amounts = stats_at(folded[DAY_AMOUNTS], keys)
            stats = replace(stats, amounts=replace(amounts, moments=by_day(amounts.design)))
        if DAY_MOMENTS not in folded:
            return stats
        found, people = moments_at(
            folded[DAY_MOMENTS], keys, units := units_in(folded[DAY_MOMENTS])
        )
        is_simple = people == 0
        moments = Moments.of_counts(stats.sums.reshape(len(keys), -1), units).regrouped(
            lambda simple, own: np.where(is_simple, simple.T, own.T).T, found
        )
        persons = np.where(is_simple, stats.sizes.ravel(), people).reshape(shape)
        return replace(stats, moments=by_day(moments), persons=persons)

    def left_out(self, attribute: str, stats: GroupStats) -> Floats:
        """By group and day, the rows that holes took; NaN on a day whose run did not say."""
        rows, keys = np.full(stats.sizes.shape, np.nan), list(map(label_key, stats.groups))
        for at, day in enumerate(self.days):
            if (own := self.excluded.get(day)) is not None:
                rows[:, at] = 0
                if len(own):
                    sizes = own["n"].groupby(own[attribute].map(label_key, "ignore")).sum()
                    rows[:, at] = sizes.reindex(keys, fill_value=0)
        return rows

    def match_rates(
        self, tonight: Sequence[Match], last_day: date, audit: Audit
    ) -> dict[str, pd.DataFrame]:
        """`day`, `matched` and `rows`, by the join's name."""
        by_day = {day: run.joins for day, run in sorted(self.runs.items())} | {last_day: tonight}
        # A row is in a window for many nights, and must not count as new on each of them.
        nights = audit.window.days if audit.window else 1
        return {
            join.data: pd.DataFrame(
                (
                    (day, then.matched / nights, then.rows / nights)
                    for day, joins in by_day.items()
                    for then in joins
                    if then.data == join.data
                ),
                columns=["day", "matched", "rows"],
            )
            for join in tonight
        }


@dataclass(frozen=True)
class _Run:
    counts: pa.Table
    day: date | None
    threshold: float | None
    is_sampled: bool = False
    moments: Tables = field(default_factory=dict)
    matured: frozenset[date] = frozenset()
    """Under `label_delay`, the days that it has with their labels."""
    excluded: pd.DataFrame | None = None

    def rows_by_day(self) -> dict[date, int]:
        sums = self.counts.group_by("day", use_threads=False).aggregate([("n", "sum")]).to_pydict()
        return {day: n for day, n in zip(sums["day"], sums["n_sum"], strict=True) if day}


@dataclass(frozen=True)
class _Version:
    """One run's rows of one day."""

    run: _Run
    rows: int
    may_be_partial: bool
    """A day's file may bring a few late rows of other days."""
    is_stray: bool

    def gives_way_to(self, day: date, about: date | None, threshold: float | None) -> bool:
        """Whether an older run, which was `about` some day, may know this day better."""
        if threshold != self.run.threshold:  # A window decides its old days anew after an edit.
            return day != self.run.day
        return self.may_be_partial and day == about

    def lacks_labels(self, day: date, threshold: float | None) -> bool:
        is_whole = day in self.run.matured and not self.may_be_partial
        return not is_whole and threshold == self.run.threshold


def read_history(
    store: Store,
    audit: Audit,
    tonight: pd.DataFrame,
    last_day: date,
    moments: Tables | None = None,
    matured: Collection[date] = (),
    excluded: pd.DataFrame = NONE_EXCLUDED,
) -> History:
    """Each day up to `last_day`, from the latest run that has the whole of it."""
    days = {last_day - timedelta(days=age) for age in range(HISTORY_DAYS)}
    threshold = audit.cutoff.value if audit.cutoff else None
    own = _Run(
        to_arrow(tonight),
        last_day,
        threshold,
        False,
        dict(moments or {}),
        frozenset(matured),
        excluded,
    )
    chosen = {day: version for day, version in _versions(own, audit) if day in days}
    runs: dict[date, Manifest] = {}
    damaged, set_aside = [], None
    for folder in reversed(store.runs(audit.name)):
        if folder.day is None or folder.day < min(days) or not folder.is_published:
            continue
        try:
            manifest = folder.manifest
            if manifest.verdict and not shares_history(manifest, audit):
                set_aside = set_aside or manifest
            elif manifest.verdict:
                runs.setdefault(folder.day, manifest)
                chosen |= _better_versions(folder, audit, days, chosen)
        except RefusedError:
            damaged.append(folder.run_id)
    kept = {day: version.run for day, version in sorted(chosen.items()) if not version.is_stray}
    designs = defaultdict(list)
    for day, run in kept.items():
        for name, table in run.moments.items():
            designs[name].append(table[table["day"] == day])
    return History(
        _stacked(kept, own, audit),
        runs={day: run for day, run in runs.items() if day < last_day},
        sampled_days=frozenset(day for day, run in kept.items() if run.is_sampled),
        threshold_edit=_threshold_edit(kept),
        damaged=damaged,
        set_aside=set_aside,
        moments={name: pd.concat(own, ignore_index=True) for name, own in designs.items()},
        excluded={
            day: run.excluded[run.excluded["day"] == day]
            for day, run in kept.items()
            if run.excluded is not None and day not in run.matured
        },
    )


def _better_versions(
    folder: RunFolder, audit: Audit, days: set[date], chosen: Mapping[date, _Version]
) -> dict[date, _Version]:
    manifest = folder.manifest
    if not (manifest.first_day and manifest.last_day):
        return {}
    threshold = threshold_of(manifest, audit)
    wanted = {
        day
        for day in days
        if manifest.first_day <= day <= manifest.last_day
        if day not in chosen or chosen[day].gives_way_to(day, folder.day, threshold)
    }
    # A day that was run again since has no labels in its own run. Tonight's rows always stand.
    matured = manifest.matured
    labelled = {
        day
        for day in days - {max(days)}
        if matured and matured.first_day <= day <= matured.last_day
        if day not in chosen or chosen[day].lacks_labels(day, threshold)
    }
    wanted |= labelled
    better = {}
    for day, older in _versions(_stored(folder, audit, threshold), audit) if wanted else ():
        newer = chosen.get(day)
        is_alike = newer and newer.run.threshold == threshold and day not in labelled
        if newer and is_alike and newer.rows >= older.rows:
            older = replace(newer, may_be_partial=False, is_stray=False)
        if day in wanted and not (newer and older.is_stray):
            better[day] = older
    return better


def _stored(folder: RunFolder, audit: Audit, threshold: float | None) -> _Run:
    def table(name: str) -> pa.Table:
        counts = folder.arrow_table(name)
        return counts.filter(pc.equal(counts["model"], BASELINE))

    manifest, counts = folder.manifest, table("counts")
    is_sampled = not audit.model and pc.sum(counts["n"]).as_py() < manifest.rows.audited
    stored = (name for name in (DAY_MOMENTS, DAY_AMOUNTS) if f"{name}.parquet" in manifest.outputs)
    moments = {name: folder.table(name) for name in stored}
    matured: list[date] = []
    if f"{MATURED}_counts.parquet" in manifest.outputs:
        later = table(f"{MATURED}_counts")
        matured = later["day"].unique().drop_null().to_pylist()
        own = counts.filter(pc.invert(pc.is_in(counts["day"], pa.array(matured, pa.date32()))))
        counts = pa.concat_tables([own, later.cast(own.schema)])
    excluded = (
        NONE_EXCLUDED if manifest.run_parameters and manifest.run_parameters.earns_passes else None
    )
    if f"{EXCLUDED}.parquet" in manifest.outputs:
        excluded = table(EXCLUDED).to_pandas()
    return _Run(counts, folder.day, threshold, is_sampled, moments, frozenset(matured), excluded)


def _versions(run: _Run, audit: Audit) -> Iterator[tuple[date, _Version]]:
    rows = run.rows_by_day()
    busiest = max(rows.values(), default=0)
    most_matured = max(run.matured & rows.keys(), key=rows.__getitem__, default=None)
    for day, n in rows.items():
        is_other = day not in (run.day, most_matured) and not audit.window
        is_quiet = 2 * n < busiest
        is_stray = is_other and audit.is_dated and is_quiet
        yield day, _Version(run, n, is_other and (audit.is_dated or is_quiet), is_stray)


def _threshold_edit(runs: Mapping[date, _Run]) -> str:
    edit, before = "", None
    for day, run in runs.items():
        if before not in (None, run.threshold):
            edit = f"The threshold was changed from {before:.12g} to {run.threshold:.12g} on {day}."
        before = run.threshold
    return edit


def _stacked(runs: Mapping[date, _Run], own: _Run, audit: Audit) -> pd.DataFrame:
    """The counts, with each group spelt as it last was, and read as it would be tonight."""
    by_run: dict[int, tuple[_Run, list[date]]] = {id(own): (own, [])}
    for day, run in reversed([*runs.items()]):
        by_run.setdefault(id(run), (run, []))[1].append(day)
    parts = [_on_days(run.counts, days, own.counts.schema) for run, days in by_run.values()]
    counts = pa.concat_tables(parts, promote_options="default").to_pandas(
        types_mapper={pa.bool_(): pd.BooleanDtype()}.get
    )
    for name, settings in audit.protected.items():
        first: dict[str, str] = {}
        answers = [g for g in counts[name].dropna().unique() if not is_no_answer(g, settings)]
        usual = {each: first.setdefault(label_key(each), each) for each in answers}
        counts[name] = counts[name].map(usual).astype("str")
    return counts


def _on_days(counts: pa.Table, days: list[date], like: pa.Schema) -> pa.Table:
    shared = pa.schema(column for column in like if column.name in counts.column_names)
    rows = counts.filter(pc.is_in(counts["day"], pa.array(days, pa.date32())))
    return rows.select(shared.names).cast(shared)
