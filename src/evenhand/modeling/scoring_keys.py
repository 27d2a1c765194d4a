"""A scale's settings and its instrument, resolved into one scoring key."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from evenhand.audit_file.schema import Audit
from evenhand.audit_file.study import ScaleSettings
from evenhand.data_contracts.instruments import INSTRUMENTS, Instrument
from evenhand.errors import RefusedError, listing
from evenhand.labels import label_text
from evenhand.rows.batch import unknown_in


@dataclass(frozen=True)
class ScoringKey:
    """How one scale is scored. Items are named by their columns."""

    name: str
    items: tuple[str, ...]
    low: float
    high: float
    reverse: tuple[str, ...]
    denominator: Literal["answered", "all"]
    min_answered: float
    answers: Mapping[str, float]
    missing: tuple[str, ...]
    subscales: Mapping[str, tuple[str, ...]]

    @property
    def scores(self) -> dict[str, tuple[str, ...]]:
        """The items behind the scale's own score, and behind each subscale's."""
        return {self.name: self.items, **self.subscales}


def scoring_keys(scales: Mapping[str, ScaleSettings]) -> tuple[ScoringKey, ...]:
    """A key for each scale. An instrument used twice prefixes its subscales: `before_GF`."""
    uses = Counter(scale.instrument for scale in scales.values())
    keys = tuple(
        _key(name, scale, prefix=f"{name}_" if uses[scale.instrument] > 1 else "")
        for name, scale in scales.items()
    )
    names = Counter([*scales, *(name for key in keys for name in key.subscales)])
    if shared := [name for name, times in names.items() if times > 1]:
        raise RefusedError(
            f"scales: {listing(shared)} is also a subscale of an instrument. Rename that scale."
        )
    return keys


def _key(name: str, scale: ScaleSettings, prefix: str) -> ScoringKey:
    def columns(numbers: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(scale.items[number - 1] for number in numbers)

    # A scale of the user's own always has its range, and takes nothing from an instrument.
    instrument = Instrument(len(scale.items), 0, 0)
    if scale.instrument is not None:
        instrument = INSTRUMENTS[scale.instrument]
        _check_fit(name, scale, instrument)
    low, high = scale.range or (instrument.low, instrument.high)
    outside = [
        answer
        for answer, number in scale.answers.items()
        if not (low <= number <= high or label_text(number) in scale.missing)
    ]
    if outside:
        raise RefusedError(
            f"scales.{name}.answers: {listing(outside)} lies outside the range {low:g} to "
            f"{high:g}. Correct it, or list it under `missing`."
        )
    return ScoringKey(
        name=name,
        items=scale.items,
        low=low,
        high=high,
        reverse=columns(instrument.reverse) if scale.reverse is None else scale.reverse,
        denominator=scale.denominator,
        min_answered=scale.min_answered or 0.0,
        answers=scale.answers,
        missing=scale.missing,
        subscales={prefix + part: columns(items) for part, items in instrument.subscales.items()},
    )


def _check_fit(name: str, scale: ScaleSettings, instrument: Instrument) -> None:
    if len(scale.items) != instrument.items:
        raise RefusedError(
            f"scales.{name}.items: {scale.instrument} has {instrument.items} items, and "
            f"{len(scale.items)} are listed. List them all, in the questionnaire's order."
        )
    if scale.range and scale.range[1] - scale.range[0] != instrument.high - instrument.low:
        raise RefusedError(
            f"scales.{name}.range: {scale.instrument} runs from {instrument.low} to "
            f"{instrument.high}, and a range may only shift that. For other answers, leave out "
            "`instrument` and list the items to `reverse`."
        )


def scoring_keys_of(audit: Audit) -> tuple[ScoringKey, ...]:
    """The scoring keys, for which the audit's `unknown` values mean no answer."""
    keys = scoring_keys(audit.scales)
    unknown = {k.name: [u for i in k.items for u in unknown_in(audit.unknown, i)] for k in keys}
    return tuple(
        replace(key, missing=(*key.missing, *dict.fromkeys(unknown[key.name]))) for key in keys
    )


def raw_features(audit: Audit) -> list[str]:
    """The model's features that are columns of the data."""
    scales = {name for key in scoring_keys_of(audit) for name in key.scores}
    return [name for name in audit.model.features if name not in scales] if audit.model else []
