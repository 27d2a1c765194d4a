"""The short way to an analysis: name some measures of each row, and metrics of those."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.audit_file.schema import Audit
from evenhand.disclosure.schema import Schema, groups
from evenhand.policy.comparisons import Comparisons, rates_of
from evenhand.policy.family import judge_family
from evenhand.policy.summaries import Summaries, measured_stats
from evenhand.policy.tables import Tables, grouped, to_frame
from evenhand.report import wording
from evenhand.report.blocks import Entry, Item, Section, Table
from evenhand.report.view import View
from evenhand.rows.moments import moments_table
from evenhand.rows.rows import Rows
from evenhand.statistics.metrics import ALL_METRICS, Metric, register
from evenhand.statistics.pairs import Floats
from evenhand.store.manifest import Kind, RunParameters

_COLUMNS = {
    **dict.fromkeys(["model", "attribute", "group", "privileged", "metric"], "str"),
    "group_size": "int64",
    **dict.fromkeys(["rate", "rate_lb", "rate_ub", "rate_se"], "float64"),
    **dict.fromkeys(["parity", "parity_lb", "parity_ub", "p_value", "p_adjusted"], "float64"),
    **dict.fromkeys(["verdict", "reason"], "str"),
}


class Measured(Analysis):
    """It applies where the policy names one of its `metrics`, which are then tested like any other.

    The measures are added up by group, with the rows' weights and units, as `<name>_sums`. The
    estimates are the table `<name>`.
    """

    metrics: ClassVar[tuple[Metric, ...]] = ()
    every_model = True

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for metric in cls.metrics:
            register(metric)
        cls.summaries = {f"{cls.name}_sums": Schema(), **cls.summaries}
        cls.tables = {cls.name: Schema(_COLUMNS, groups("group", "privileged")), **cls.tables}
        if any(metric.needs_labels for metric in cls.metrics):
            cls.days = "by metric"

    @abstractmethod
    def measures(self, rows: Rows) -> Mapping[str, Floats]:
        """Each row's numbers, by the names that the metrics use. None may be missing."""

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return any(metric.code in audit.policy.all_metrics for metric in self.metrics)

    def summarise(self, context: Context) -> Tables:
        return {f"{self.name}_sums": moments_table(context.population, measures=self.measures)}

    def compute(self, summaries: Summaries, parameters: RunParameters) -> Output:
        sums, policy = summaries.tables[f"{self.name}_sums"], parameters.policy
        stats = {attribute: measured_stats(sums, attribute) for attribute in parameters.attributes}
        parts = (rates_of(a, own, metric) for a, own in stats.items() for metric in self.metrics)
        compared = Comparisons.joined(parts, policy.conf_level)
        family = judge_family(compared, policy, summaries.rows, parameters.positive_is)
        rows = family.rows | {"model": summaries.key.model}
        return Output({self.name: to_frame([rows], _COLUMNS)}, [family])

    def sections(self, view: View) -> Iterator[Section]:
        own = (row for row in view.rows(self.name) if row.model == view.model)
        header = ["Group", "People", "Value", "Parity", "Verdict"]
        for code, rows in grouped(own, lambda row: row.metric).items():
            body: list[list[Entry]] = [
                [
                    f"{row.group} ({row.attribute})",
                    f"{row.group_size:,}",
                    wording.estimate(row.rate, row.rate_lb, row.rate_ub, wording.number),
                    wording.estimate(row.parity, row.parity_lb, row.parity_ub),
                    Item(detail=row.reason or "", mark=row.verdict or ""),
                ]
                for row in rows
            ]
            title = wording.capitalised(ALL_METRICS[code].rate_name)
            yield Section(
                title, [Table(f"{title} by group", header, body, view.withheld_note(self.name))]
            )
