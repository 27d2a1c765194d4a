"""Every metric of every group, and the policy's tests."""

from collections.abc import Iterator
from functools import partial

from evenhand.analyses.analysis import Analysis, Tables
from evenhand.analyses.parity import section
from evenhand.analyses.parity.tables import OVERALL_COLUMNS, PAIRS_COLUMNS, measure_parity
from evenhand.policy.comparisons import PARITY_COLUMNS
from evenhand.policy.confusion import JOINT, without_joint
from evenhand.policy.paired import with_movements
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.store.manifest import RunParameters


class Parity(Analysis):
    name = "parity"
    days = "by metric"
    tables = {"parity": PARITY_COLUMNS, "pairs": PAIRS_COLUMNS, "overall": OVERALL_COLUMNS}

    def compute(self, summaries: Tables, parameters: RunParameters) -> Tables:
        counts, attributes, policy = summaries["counts"], parameters.attributes, parameters.policy
        movements = None
        if len(joint := counts[counts["model"] == JOINT]) and parameters.format_version > 1:
            movements = partial(
                with_movements, joint, summaries.get("joint_moments"), attributes, policy
            )
        return measure_parity(
            without_joint(counts),
            attributes,
            policy,
            parameters.prior,
            summaries.get("moments"),
            parameters.positive_is,
            movements,
        )

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Champion and candidate", list(section.comparison(view)))
        yield Section("Parity against the band", list(section.parity_plot(view)))

    def appendices(self, view: View) -> Iterator[Section]:
        yield Section("What could not be decided", list(section.undecided_tests(view)))
        yield Section("All metrics", list(section.metric_tables(view)))
