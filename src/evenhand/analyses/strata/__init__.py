"""The policy's comparisons within strata, where a pooled gap can vanish or turn around."""

from collections.abc import Iterator

from evenhand.analyses.analysis import Analysis, Tables
from evenhand.analyses.strata import section
from evenhand.analyses.strata.tables import STRATA_COLUMNS, stratified_tests
from evenhand.audit_file.schema import Audit
from evenhand.document.blocks import Section
from evenhand.document.view import View
from evenhand.rows.needs import Needs
from evenhand.store.manifest import Basis, Kind


class Strata(Analysis):
    name = "strata"
    tables = {"strata": STRATA_COLUMNS}

    strata: str | None = None
    """A column to compare groups within, such as the department."""

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(self.strata) and kind == "audit"

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        return Needs(count_by={"stratum": self.strata})

    def compute(self, summaries: Tables, basis: Basis) -> Tables:
        return {"strata": stratified_tests(summaries["counts"], basis.attributes, basis.policy)}

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Within strata", list(section.strata(view)))
