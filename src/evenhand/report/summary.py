"""What a run was about and what it came to, apart from its findings."""

from dataclasses import replace

from evenhand.policy.summaries import BASELINE, CANDIDATE
from evenhand.policy.tables import grouped
from evenhand.report import wording
from evenhand.report.blocks import Item
from evenhand.report.view import View
from evenhand.rows.cutoff import Cutoff
from evenhand.rows.shortlist import Shortlist
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.manifest import Manifest, RowCounts

_DECISIONS = {
    "promote": "The candidate model may go into use.",
    "block": "The candidate model should not go into use.",
    "inconclusive": "The evidence is not enough to promote the candidate model.",
}
_EXCLUSIONS = {
    "preview": "that are previews or tests of the survey",
    "outside_window": "outside the window",
    "no_time": "with no date",
    "filtered": "that “where” filters out",
    "no_weight": "with a weight of 0",
    "day_in_another_file": "on a day that another file holds",
    "skipped_scale": "who skipped a whole scale",
    "no_prediction": "with no prediction",
    "withdrawn": "who left at a stage, as by withdrawing",
    "no_candidate": "with no prediction from the candidate",
    "no_score": "with no score",
    "champion_trained_on": "on whom the champion may have trained",
    "champion_cannot_score": "whom the champion cannot score",
    "refused": "because the run was refused",
}


def headline(manifest: Manifest) -> Item:
    if manifest.verdict is None or manifest.run_parameters is None:
        return Item("The data was refused, so nothing was tested.", mark="refused")
    if manifest.promotion:
        decision = manifest.promotion.decision
        text = _DECISIONS[decision]
        if decision == "promote" and manifest.judgements[CANDIDATE].accepted:
            text += " That rests on an accepted gap, which remains."
        return Item(text, " ".join(manifest.promotion.deciding), decision)
    judgement, band = manifest.judgements[BASELINE], wording.band(manifest.run_parameters.policy)
    failed = wording.counted(len(judgement.failures), "test finds", "tests find")
    what = "a disparity" if manifest.audit["columns"].get("amount") else "a ratio of rates"
    sentences = {
        "fail": f"{failed} {what} outside the band of {band}, with a gap that chance does not "
        "explain.",
        "pass": judgement.reasons[0],
        "inconclusive": f"The data cannot show that every group lies inside the band of {band}.",
    }
    if manifest.audit["columns"].get("pair"):
        sentences["fail"] = f"{failed} a gap that neither chance nor the policy allows."
        sentences["inconclusive"] = "The pairs cannot show that the group makes no difference."
    return Item(sentences[manifest.verdict], mark=manifest.verdict)


def candidate_name(check: Manifest) -> str:
    column = check.audit["columns"].get("candidate")
    name = f"the column {column}" if column else "the retrained model"
    tags = ", ".join(f"{key}={value}" for key, value in check.tags.items())
    return f"{name} ({tags})" if tags else name


def reasons(view: View) -> list[Item]:
    """What the headline and the findings leave unsaid."""
    judgement, promotion = view.judgement, view.manifest.promotion
    texts = [*(hole.missing(view.policy) for hole in judgement.holes), *judgement.remarks]
    if promotion:
        rest = " ".join(promotion.otherwise)
        texts += [f"Also weighed, and not enough to change the decision: {rest}"] if rest else []
    return [Item(text) for text in dict.fromkeys(texts)]


def scope(view: View) -> str:
    policy = view.policy
    rates = wording.series([ALL_METRICS[code].rate_name for code in policy.all_metrics])
    attributes = wording.series([attribute.name for attribute in view.parameters.attributes])
    other = f"{'any other' if policy.compare == 'all' else 'the privileged'} group's"
    limits = (
        f"A group's {name} should be {low:.4g} to {high:.4g} times {other}."
        if low > 0
        else f"A group's {name} should be within {view.phrases.money(high)} of {other}."
        for (low, high), codes in grouped(policy.all_metrics, policy.band_for).items()
        for name in [" and ".join(codes) if ALL_METRICS[codes[0]].is_of_amounts else "rate"]
    )
    most = f"Matched pairs should flip by at most {100 * policy.max_flips:g}%, net."
    flips = [most] if "flips" in view.stored else []
    return " ".join([f"Tested: {rates}, by {attributes}.", *limits, *flips])


def warnings(view: View) -> list[Item]:
    """What puts the verdict in another light."""
    breaches = (row for row in view.rows("validation") if row.message and row.severity != "error")
    texts = [*view.manifest.warnings, *(row.message for row in breaches)]
    return [Item(text, mark="warning") for text in dict.fromkeys(texts)]


def exclusions(rows: RowCounts) -> dict[str, int]:
    excluded = rows.excluded.items()
    return {_EXCLUSIONS.get(reason, reason.replace("_", " ")): n for reason, n in excluded}


def rows_sentence(view: View) -> str:
    manifest = view.manifest
    rows, left_out = manifest.rows, [f"{n:,} {why}" for why, n in exclusions(manifest.rows).items()]
    of_rows = f"{rows.audited:,} rows of " if rows.people != rows.audited else ""
    sentence = f"Audited {of_rows}{view.phrases.people(rows.people)}."
    if left_out:
        sentence += f" Left out of the {rows.received:,} rows received: {wording.series(left_out)}."
    if view.rows_tested != rows.audited:
        sentence += f" The verdict rests on the {view.rows_tested:,} rows held out."
    if matured := view.matured:
        sentence += (
            f" Outcomes come later, so whatever needs them is of {matured.period}: "
            f"{view.phrases.people(matured.rows.people)}."
        )
    elif manifest.matured:
        sentence += f" Outcomes come later, so only decisions up to {manifest.last_day} count."
    return sentence


def taken_as_unknown(manifest: Manifest) -> str:
    labels = [
        f"“{label}” in {attribute} ({wording.counted(n, 'row')})"
        for attribute, own in manifest.taken_as_unknown.items()
        for label, n in own.items()
    ]
    return f"Taken as unknown, and not as a group: {wording.series(labels)}." if labels else ""


def privacy(view: View) -> str:
    """What is withheld. Empty if nothing."""
    if not (cells := view.manifest.withheld):
        return ""
    few = f"under {view.manifest.mask_below:,} people"
    one = ", or with over half its total in one person" if view.phrases.amount else ""
    kinds = {
        f"{{}} of {few}{one}": cells.small,
        f"the error rates of {{}}, where they would rest on {few}": cells.thin,
        "{} from which those could be worked out": cells.further,
    }
    parts = [kind.format(wording.counted(n, "cell")) for kind, n in kinds.items() if n]
    withheld = "; ".join(parts) or f"a few figures of {few}"
    return (
        f"Every figure is exact. Withheld: {withheld}. A cell is a group, or its part in a "
        "stratum. The verdict counts everyone. Joining small groups under `merge`, or "
        "`mask_below: 0`, would free them."
    )


def period(manifest: Manifest) -> str:
    """The days that a run is about, if it is about any."""
    first, last = manifest.first_day, manifest.last_day
    return f"{first} to {last}" if first != last else str(last or manifest.date or "")


def meaning_of_positive(manifest: Manifest) -> str:
    columns, cutoff = (
        manifest.audit["columns"],
        manifest.run_parameters and manifest.run_parameters.cutoff,
    )
    if amount := columns.get("amount"):
        return (
            f"The amount is {amount}, and more of it is {manifest.audit['more_is']} for the person."
        )
    given, ranked = columns["prediction"] or columns["score"], None
    if manifest.median_score is not None:
        decision = f"{given} is above the median, {manifest.median_score:.12g}"
    elif manifest.audit.get("stages"):
        decision = "every stage was passed"
    elif columns["prediction"]:
        decision = f"{given} is “{manifest.positive}”"
    elif cutoff:
        decision = f"{given} is {cutoff}"
    elif columns["score"]:
        decision = f"{given} is {(ranked := Shortlist(**manifest.audit['threshold']))}, or tied"
    else:
        decision = f"the model trained in this run predicts “{manifest.positive}”"
    if columns["candidate"] and manifest.kind == "check":
        if (own := manifest.audit.get("candidate_threshold")) is not None:
            cutoff = replace(cutoff or Cutoff(own), value=own)
        positive = cutoff or ranked or f"“{manifest.positive}”"
        champion = f" (for the champion, that {decision})" if given else ""
        decision = f"{columns['candidate']} is {positive}{champion}"
    elif given and manifest.kind == "check":
        decision = f"the model trained in this run selects (for the champion, that {decision})"
    outcome = f"A positive outcome means that {columns['target']} is “{manifest.positive}”. "
    side = manifest.run_parameters and manifest.run_parameters.positive_is
    stance = (
        f", which is {side} for the person."
        if side
        else ". The audit does not say whether that is good or bad, so this report takes no side."
    )
    return (
        f"{outcome if columns['target'] else ''}A positive decision means that {decision}{stance}"
    )
