"""The report on scales, training and mitigation. The stages of `modeling` make its tables."""

from collections.abc import Iterator

from evenhand.analyses.analysis import Analysis
from evenhand.analyses.study import alternatives_section, mitigation_section, model_section
from evenhand.analyses.study.columns import TABLES
from evenhand.audit_file.schema import Audit
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.store.manifest import Kind


class Study(Analysis):
    name = "study"
    days = "matured"
    tables = TABLES

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.scales or audit.model or audit.mitigation)

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Mitigation", list(mitigation_section.mitigation(view)))
        yield Section("Group-blind alternatives", list(alternatives_section.alternatives(view)))

    def appendices(self, view: View) -> Iterator[Section]:
        yield Section("Scales", list(model_section.scales(view)))
        yield Section("The model", list(model_section.trained_model(view)))
