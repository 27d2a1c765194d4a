"""What a reader must know first. The report opens with it, and the terminal prints it."""

from evenhand.document import wording
from evenhand.document.blocks import Item
from evenhand.document.view import View
from evenhand.policy.confusion import BASELINE
from evenhand.statistics.metrics import ALL_METRICS
from evenhand.store.manifest import Manifest

_DECISIONS = {
    "promote": "The candidate model may go into use.",
    "block": "The candidate model should not go into use.",
    "inconclusive": "The evidence is not enough to promote the candidate model.",
}
_EXCLUSIONS = {
    "outside_window": "outside the window",
    "no_time": "with no date",
    "filtered": "that “where” filters out",
    "no_weight": "with a weight of 0",
    "day_in_another_file": "on a day that another file holds",
    "skipped_scale": "who skipped a whole scale",
    "no_prediction": "with no prediction",
    "no_candidate": "with no prediction from the candidate",
    "no_label": "with no actual label",
    "no_score": "with no score",
    "champion_trained_on": "on whom the champion may have trained",
    "champion_cannot_score": "whom the champion cannot score",
    "refused": "because the run was refused",
}


def headline(manifest: Manifest) -> Item:
    if manifest.verdict is None or manifest.basis is None:
        return Item("The data was refused, so nothing was tested.", mark="refused")
    if manifest.decision:
        return Item(_DECISIONS[manifest.decision], mark=manifest.decision)
    judgement, band = manifest.judgements[BASELINE], wording.band(manifest.basis.policy)
    failed = wording.counted(len(judgement.failures), "test shows", "tests show")
    sentences = {
        "fail": f"{failed} a gap outside the band of {band}, by more than chance explains.",
        "pass": judgement.reasons[0],
        "inconclusive": f"The data cannot show that every group lies inside the band of {band}.",
    }
    return Item(sentences[manifest.verdict], mark=manifest.verdict)


def decision_reasons(manifest: Manifest) -> list[Item]:
    return [Item(reason) for reason in manifest.promotion.reasons] if manifest.promotion else []


def caveats(view: View) -> list[Item]:
    """The judgement's reasons, but for the one that the headline and findings have given."""
    judgement = view.judgement
    return [Item(reason) for reason in judgement.reasons[judgement.verdict != "inconclusive" :]]


def remedies(manifest: Manifest) -> list[Item]:
    """What each method did, with its figures only where it helped."""
    return [
        Item(found.sentence if found.helped else f"{found.sentence.partition(': ')[0]}.")
        for found in manifest.conclusions.values()
    ]


def scope(view: View) -> str:
    rates = wording.series([ALL_METRICS[code].rate_name for code in view.policy.all_metrics])
    attributes = wording.series([attribute.name for attribute in view.basis.attributes])
    return (
        f"Tested: {rates}, by {attributes}. The band is {wording.band(view.policy)} times the "
        "privileged group's rate."
    )


def shifts(view: View) -> list[Item]:
    return [
        Item(row.reason, mark="drift" if row.kind == "parity" else "change")
        for row in view.rows("drift")
        if row.drifted
    ]


def warnings(view: View) -> list[Item]:
    """What puts the verdict in another light."""
    texts = [*view.manifest.warnings]
    texts += [
        f"Within strata, the gap between {row.group} and {row.privileged} points the other way "
        "from the pooled gap."
        for row in view.rows("strata")
        if row.reversed
    ]
    texts += [
        f"In the scale {row.scale}, the key of {row.suspect_items} is probably wrong: "
        "the answers run against the rest of the scale."
        for row in view.rows("reliability")
        if row.suspect_items
    ]
    if features := view.manifest.protected_features:
        texts.append(
            f"The model has protected data among its features ({wording.series(features)}), "
            "so every decision made with it can depend on the group, under any method."
        )
    texts += [
        row.message for row in view.rows("validation") if row.message and row.severity != "error"
    ]
    return [*shifts(view), *(Item(text, mark="warning") for text in dict.fromkeys(texts))]


def exclusions(manifest: Manifest) -> dict[str, int]:
    excluded = manifest.rows.excluded.items()
    return {_EXCLUSIONS.get(reason, reason.replace("_", " ")): n for reason, n in excluded}


def rows_sentence(manifest: Manifest) -> str:
    rows, left_out = manifest.rows, [f"{n:,} {why}" for why, n in exclusions(manifest).items()]
    sentence = f"Audited {wording.people(rows.audited)}."
    if left_out:
        sentence += f" Left out of the {rows.received:,} received: {wording.series(left_out)}."
    if manifest.split and manifest.split.trained:
        sentence += f" The verdict rests on the {manifest.split.measured:,} who were held out."
    return sentence


def people_tested(manifest: Manifest) -> int:
    """The rows behind the verdict: the held-out ones of a model that was trained, or else all."""
    split = manifest.split
    return (
        split.measured
        if split and (split.trained or manifest.format_version == 1)
        else manifest.rows.audited
    )


def period(manifest: Manifest) -> str:
    """The days that a run is about, if it is about any."""
    first, last = manifest.first_day, manifest.last_day
    return f"{first} to {last}" if first != last else str(last or manifest.date or "")


def meaning_of_positive(manifest: Manifest) -> str:
    columns, cutoff = manifest.audit["columns"], manifest.basis and manifest.basis.cutoff
    given = columns["prediction"] or columns["score"]
    if columns["candidate"] and manifest.kind == "check":
        given = f"{columns['candidate']} (for the champion, {given})"
    if manifest.median_score is not None:
        decision = f"{given} is above the median, {manifest.median_score:.12g}"
    elif columns["prediction"]:
        decision = f"{given} is “{manifest.positive}”"
    elif cutoff:
        decision = f"{given} is {cutoff}"
    else:
        decision = f"the model trained in this run predicts “{manifest.positive}”"
    outcome = f"A positive outcome means that {columns['target']} is “{manifest.positive}”. "
    return f"{outcome if columns['target'] else ''}Predicted positive means that {decision}."
