"""Under `label_delay`, a run reads twice: its own days, and those whose labels have come."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.labels import label_key
from evenhand.pipeline.counting import Counted
from evenhand.policy.summaries import MATURED
from evenhand.readers.joins.table import Match
from evenhand.rows.account import Remarks
from evenhand.rows.normalising import Normalised
from evenhand.rows.population import Population
from evenhand.rows.scan import Scan
from evenhand.rows.validation import Validation


def labelled_like(normalised: Normalised, own: Population) -> Normalised:
    """The matured days' groups and strata in the spellings of the run's own days."""
    population, renamed = normalised.population, {}
    for name in [*(a.name for a in own.attributes if len(a.columns) == 1), *own.counted_by]:
        usual = {label_key(label): label for label in own.contingency[name].cat.categories}
        labels = population.contingency[name].cat
        spellings = [usual.get(label_key(label), label) for label in labels.categories]
        renamed[name] = labels.rename_categories(spellings)
    attributes = [
        replace(
            mine,
            doubtful=tuple(dict.fromkeys(mine.doubtful + theirs.doubtful)),
            mixed=tuple(dict.fromkeys(mine.mixed + theirs.mixed)),
        )
        for mine, theirs in zip(own.attributes, population.attributes, strict=True)
    ]
    population = replace(population.relabelled(**renamed), attributes=attributes)
    return replace(normalised, population=population)


def counted_together(own: Counted, matured: Counted) -> Counted:
    """The run's own days, with the matured ones beside them and a study's products from those."""
    context, later = own.context, matured.context
    context = replace(
        context,
        parameters=context.parameters.model_copy(
            update={"attributes": later.parameters.attributes}
        ),
        populations={**context.populations, **later.populations},
        summaries={**context.summaries, **later.summaries},
        made={**later.made, **context.made},
        joins=joins_together(context.joins, later.joins),
    )
    record = matured.products.entries["matured"]
    remarks = matured.account.remarks.apart_from(own.account.remarks)
    lead = f"Among the decisions of {record.period}: "
    dated = Remarks(
        tuple(lead + text for text in remarks.warnings),
        tuple(lead + text for text in remarks.notes),
        tuple(hole.model_copy(update={"period": MATURED}) for hole in remarks.holes),
    )
    account, products = own.account.remarking(dated), matured.products + own.products
    return replace(own, context=context, account=account, products=products)


def scanned_together(own: Scan, matured: Scan) -> Scan:
    inputs = {day: [*own.inputs.get(day, ()), *files] for day, files in matured.inputs.items()}
    shared = own.shared_values | matured.shared_values
    return replace(own, inputs=own.inputs | inputs, shared_values=shared)


def validated_together(own: Validation, matured: Validation) -> Validation:
    """Of the matured days, the rules that they broke and those on columns that only they have."""
    columns = {result.column for result in own.results}
    more = [r for r in matured.results if not r.success or r.column not in columns]
    return Validation([*own.results, *more])


def without_labels(own: Counted, why: str) -> Counted:
    warning = f"No decisions are old enough for their labels, or the labels are absent. {why}"
    return replace(own, account=own.account.remarking(Remarks(warnings=(warning,))))


def joins_together(own: Sequence[Match], matured: Sequence[Match]) -> list[Match]:
    """A table that both read has the match rate of the run's own days."""
    joined = {join.data for join in own}
    return [*own, *(join for join in matured if join.data not in joined)]
