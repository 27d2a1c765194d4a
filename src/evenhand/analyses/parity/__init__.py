"""Every metric of every group, and the policy's tests."""

from collections.abc import Iterator

from evenhand.analyses.analysis import Analysis, Tables
from evenhand.analyses.parity import section
from evenhand.analyses.parity.tables import OVERALL_COLUMNS, PARITY_COLUMNS, measure_parity
from evenhand.document.blocks import Section
from evenhand.document.view import View
from evenhand.policy.confusion import without_joint
from evenhand.policy.tests_table import TESTS, tests_of_parity
from evenhand.store.manifest import Basis


class Parity(Analysis):
    name = "parity"
    tables = {"parity": PARITY_COLUMNS, "overall": OVERALL_COLUMNS}

    def compute(self, summaries: Tables, basis: Basis) -> Tables:
        counts = without_joint(summaries["counts"])
        parity, overall = measure_parity(counts, basis.attributes, basis.policy, basis.prior)
        return {"parity": parity, "overall": overall, TESTS: tests_of_parity(parity)}

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Champion and candidate", list(section.comparison(view)))
        yield Section("Parity against the band", list(section.parity_plot(view)))

    def appendices(self, view: View) -> Iterator[Section]:
        yield Section("What could not be decided", list(section.undecided_tests(view)))
        yield Section("All metrics", list(section.metric_tables(view)))
