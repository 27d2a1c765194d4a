"""Scales, training and mitigation. Its `stages` come first, and make the models' rows."""

from collections.abc import Iterator

from evenhand.analyses.analysis import Analysis, Context, Output
from evenhand.analyses.study import alternatives_section, mitigation_section, model_section
from evenhand.analyses.study.columns import TABLES
from evenhand.audit_file.schema import Audit
from evenhand.report.blocks import Section
from evenhand.report.view import View
from evenhand.rows.guards import has_values
from evenhand.rows.needs import Needs
from evenhand.scales.guards import answer_guards
from evenhand.scales.of_audit import keys_of, raw_features
from evenhand.store.manifest import Kind


class Study(Analysis):
    name = "study"
    days = "matured"
    tables = TABLES

    def mistakes(self, audit: Audit) -> Iterator[str]:
        if audit.mitigation and audit.mitigation.alternatives and not audit.model:
            yield (
                "`mitigation.alternatives` trains models, so it needs `model`. To build on a "
                "model from elsewhere, move `columns.score` into `model.features`"
            )
        if audit.mitigation and not audit.policy.tested_metrics:
            yield (
                "`mitigation` changes decisions, but `policy.metrics` tests only the scores. "
                "Add a rate to it, such as pp"
            )
        if audit.columns.weight and (audit.model or audit.mitigation):
            yield (
                "`columns.weight` cannot go with `model` or `mitigation`, which count every row "
                "alike. Remove it for the study, and audit the decisions with it afterwards"
            )

    def applies(self, audit: Audit, kind: Kind) -> bool:
        return bool(audit.scales or audit.model or audit.mitigation)

    def needs(self, audit: Audit, kind: Kind) -> Needs:
        keys, features = keys_of(audit), raw_features(audit)
        names = [*(item for key in keys for item in key.items), *features]
        if audit.mitigation and audit.columns.score:
            names.append(audit.columns.score)
        if names and audit.columns.id:
            names.append(audit.columns.id)
        return Needs(
            score=bool(audit.mitigation),
            covariates=tuple(names),
            guards=(*(g for key in keys for g in answer_guards(key)), *map(has_values, features)),
        )

    def run(self, context: Context) -> Output:
        from evenhand.analyses.study import comparisons

        audit, models, tables = context.audit, context.models, {}
        if "improvement" in context.made:
            tables["changes"] = comparisons.changes_table(audit, models)
            tables["methods"] = comparisons.methods_table(audit, models)
        if (tried := context.made.get("alternatives")) is not None:
            rows = context.population.whole()
            tables["alternatives"] = comparisons.alternatives_table(audit, rows, tried)
        return Output(tables)

    def sections(self, view: View) -> Iterator[Section]:
        yield Section("Mitigation", list(mitigation_section.mitigation(view)))
        yield Section("Group-blind alternatives", list(alternatives_section.alternatives(view)))

    def appendices(self, view: View) -> Iterator[Section]:
        yield Section("Scales", list(model_section.scales(view)))
        yield Section("The model", list(model_section.trained_model(view)))
